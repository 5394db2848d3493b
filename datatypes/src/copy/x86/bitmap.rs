//! A dense ascending list of small blocks, as a bitmap: each cache line is compressed or expanded in one step.

use super::{Cpu, avx512};
use crate::copy::block::LINE;
use crate::copy::loops::Bodies;
use crate::layout::{Origins, Repeat};

/// The bytes that one bit stands for.
pub const WORD: usize = 4;
/// The words of a vector, and so the bits of one step.
pub const WORDS: usize = LINE / WORD;
/// With fewer blocks than this in a line on average, moving each by itself is as fast.
const BLOCKS_PER_LINE: usize = 3;

pub struct Bitmap {
    /// One bit for each word from the loop's origin on, after `WORDS` clear ones and before some more.
    bits: Vec<u16>,
}

impl Bitmap {
    pub fn new(repeat: &Repeat, cpu: Cpu) -> Option<Bitmap> {
        let (Origins::Near(offsets), Cpu::Avx512, true) = (&repeat.origins, cpu, repeat.body.is_run()) else {
            return None;
        };
        let len = repeat.body.size;
        let span = usize::try_from(*offsets.last()?).ok()? + len;
        let follows =
            |pair: &[i32]| i64::from(pair[1]) - i64::from(pair[0]) >= len as i64 && pair[1] % WORD as i32 == 0;
        if span / LINE * BLOCKS_PER_LINE > offsets.len()
            || !len.is_multiple_of(WORD)
            || !offsets.windows(2).all(follows)
        {
            return None;
        }
        let mut bits = vec![0; span / LINE + 4];
        for first in offsets.iter().map(|&offset| offset as usize / WORD + WORDS) {
            (first..first + len / WORD).for_each(|bit| bits[bit / WORDS] |= 1 << (bit % WORDS));
        }
        Some(Bitmap { bits })
    }

    pub unsafe fn run<const PACK: bool>(&self, bodies: Bodies) -> usize {
        let Bodies { at, origins, which, packed, size } = bodies;
        let (first, end) = (origins.get(which.start) as usize, origins.get(which.end - 1) as usize + size);
        // Steps start at the cache line of the first block.
        let skipped = at.wrapping_add(first).addr() % LINE / WORD;
        let (bit, words) = (WORDS + first / WORD - skipped, skipped + (end - first) / WORD);
        let (line, steps) = (at.wrapping_add(first).wrapping_sub(skipped * WORD), words.div_ceil(WORDS));
        let masks = Masks {
            pairs: &self.bits[bit / WORDS..][..steps + 1],
            shift: bit % WORDS,
            first: u16::MAX << skipped,
            last: u16::MAX >> (steps * WORDS - words),
        };
        // SAFETY: the caller's promise; the masks name just the words of these bodies, and a bitmap needs AVX-512.
        unsafe { avx512::bitmap::<PACK>(line, masks, packed) };
        which.len()
    }
}

/// A range of a bitmap, which need not start or end at one of its words.
pub struct Masks<'a> {
    /// Each two neighbours hold one mask, from bit `shift` on.
    pairs: &'a [u16],
    shift: usize,
    /// The bits of the first mask, and of the last, that are inside the range.
    first: u16,
    last: u16,
}

impl Masks<'_> {
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(u16)) {
        let mask = |pair: &[u16]| ((u32::from(pair[0]) | u32::from(pair[1]) << WORDS) >> self.shift) as u16;
        let (last, mut inside) = (self.pairs.len() - 2, self.first);
        for pair in self.pairs[..=last].windows(2) {
            visit(mask(pair) & inside);
            inside = u16::MAX;
        }
        visit(mask(&self.pairs[last..]) & inside & self.last);
    }
}

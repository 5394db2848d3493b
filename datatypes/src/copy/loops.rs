//! The copy loops, each generic over the kind of block that it copies.

use std::ops::Range;

use super::block::{Block, LINE};
use crate::layout::{Origins, Sequence};

/// How many cache lines ahead a loop prefetches. Measured on Ice Lake with data in the last-level cache: 8 to 48 are
/// alike on dense data, but beyond 16 a stride of a power of two evicts its own prefetches.
pub const LINES_AHEAD: usize = 16;

/// A prefetch never faults, and does not count as a memory access.
#[inline(always)]
pub fn prefetch(at: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it takes any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(at.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction takes any address and changes nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
    }
}

/// Pairs of an address in memory and an address in the packed buffer.
pub trait Loop {
    /// Moves one block at each.
    unsafe fn run<const PACK: bool>(self, block: impl Block);
}

/// Whole bodies of one loop of a layout, or the same part of each.
#[derive(Clone)]
pub struct Bodies<'a> {
    /// The place of the body whose origin is 0.
    pub at: *mut u8,
    pub origins: &'a Origins,
    pub which: Range<usize>,
    pub packed: *mut u8,
    /// The packed size of a body.
    pub size: usize,
}

impl Bodies<'_> {
    /// The same places, if they are a fixed distance apart.
    #[inline(always)]
    pub fn strided(&self) -> Option<Strided> {
        let Origins::Strided { stride, .. } = *self.origins else { return None };
        let at = self.at.wrapping_offset(self.origins.get(self.which.start));
        Some(Strided { at, packed: self.packed, step: Step { count: self.which.len(), stride, size: self.size } })
    }
}

impl Loop for Bodies<'_> {
    #[inline(always)]
    unsafe fn run<const PACK: bool>(self, block: impl Block) {
        if let Some(strided) = self.strided() {
            // SAFETY: the caller's promise.
            return unsafe { strided.run::<PACK>(block) };
        }
        let Bodies { at, origins, mut which, mut packed, size } = self;
        if let Origins::Near(offsets) = origins {
            let later = offsets.get(which.start + prefetch_distance(size)..).unwrap_or_default();
            for (now, soon) in offsets[which.clone()].as_chunks::<4>().0.iter().zip(later.as_chunks::<4>().0) {
                for (&now, &soon) in now.iter().zip(soon) {
                    block.prefetch::<PACK>(at.wrapping_offset(soon as isize), packed);
                    // SAFETY: the caller's promise.
                    unsafe { block.transfer::<PACK>(at.wrapping_offset(now as isize), packed) };
                    packed = packed.wrapping_add(size);
                }
                which.start += 4;
            }
        }
        for body in which {
            // SAFETY: the caller's promise.
            unsafe { block.transfer::<PACK>(at.wrapping_offset(origins.get(body)), packed) };
            packed = packed.wrapping_add(size);
            prevent_unrolling();
        }
    }
}

/// Emits nothing, but keeps the compiler from unrolling a loop or making it a call. There are hundreds of these loops.
#[inline(always)]
pub fn prevent_unrolling() {
    // SAFETY: it is no instruction.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}

#[inline(always)]
fn prefetch_distance(size: usize) -> usize {
    (LINES_AHEAD >> size.div_ceil(LINE).next_power_of_two().ilog2()).max(1)
}

/// `count` places, `stride` apart in memory and `size` apart when packed.
#[derive(Clone, Copy)]
pub struct Step {
    pub count: usize,
    pub stride: isize,
    pub size: usize,
}

pub struct Strided {
    pub at: *mut u8,
    pub packed: *mut u8,
    pub step: Step,
}

impl Loop for Strided {
    #[inline(always)]
    unsafe fn run<const PACK: bool>(self, block: impl Block) {
        let Strided { mut at, mut packed, step: Step { count, stride, size } } = self;
        // Lines that are a multiple of 512 bytes apart share few sets of the cache, which hold little.
        let shares_cache_sets = u32::from(stride % 512 == 0);
        let ahead = match stride.unsigned_abs() {
            ..LINE => stride.signum() * (LINES_AHEAD * LINE) as isize,
            _ => stride.wrapping_mul((prefetch_distance(size) >> shares_cache_sets).max(1) as isize),
        };
        // SAFETY: the caller's promise.
        let transfer = |at: *mut u8, packed: *mut u8, index: usize| unsafe {
            block.transfer::<PACK>(at.wrapping_offset(stride.wrapping_mul(index as isize)), packed.add(size * index));
        };
        // Longer blocks go one by one: the prefetches of four would come in too large a burst.
        let fours = if size > 2 * LINE { 0 } else { count / 4 };
        for _ in 0..fours {
            // Where blocks share lines the hardware keeps up, and prefetching them measured slower.
            if stride.unsigned_abs() > LINE / 2 || size > LINE / 8 {
                for index in 0..4 {
                    let place = at.wrapping_offset(stride.wrapping_mul(index as isize).wrapping_add(ahead));
                    block.prefetch::<PACK>(place, packed.wrapping_add(size * index));
                }
            }
            transfer(at, packed, 0);
            transfer(at, packed, 1);
            transfer(at, packed, 2);
            transfer(at, packed, 3);
            (at, packed) = (at.wrapping_offset(stride.wrapping_mul(4)), packed.wrapping_add(4 * size));
            prevent_unrolling();
        }
        for _ in 4 * fours..count {
            block.prefetch::<PACK>(at.wrapping_offset(ahead), packed);
            transfer(at, packed, 0);
            (at, packed) = (at.wrapping_offset(stride), packed.wrapping_add(size));
            prevent_unrolling();
        }
    }
}

/// Two strided loops, one inside the other.
pub struct Plane {
    pub at: *mut u8,
    pub packed: *mut u8,
    pub outer: Step,
    pub inner: Step,
}

impl Loop for Plane {
    #[inline(always)]
    unsafe fn run<const PACK: bool>(self, block: impl Block) {
        let Plane { mut at, mut packed, outer, inner } = self;
        let ahead = outer.stride.wrapping_mul(LINES_AHEAD as isize / 4);
        for _ in 0..outer.count {
            block.prefetch::<PACK>(at.wrapping_offset(ahead), packed);
            let (mut place, mut slot) = (at, packed);
            let mut transfer = || {
                // SAFETY: the caller's promise.
                unsafe { block.transfer::<PACK>(place, slot) };
                (place, slot) = (place.wrapping_offset(inner.stride), slot.wrapping_add(inner.size));
            };
            for _ in 0..inner.count / 2 {
                transfer();
                transfer();
                prevent_unrolling();
            }
            if inner.count % 2 == 1 {
                transfer();
            }
            (at, packed) = (at.wrapping_offset(outer.stride), packed.wrapping_add(outer.size));
        }
    }
}

/// Whole runs, of different lengths, of a sequence.
pub struct Runs<'a> {
    pub at: *mut u8,
    pub sequence: &'a Sequence,
    pub which: Range<usize>,
    pub packed: *mut u8,
}

impl Runs<'_> {
    /// Calls `transfer` with the place in memory, the packed place and the length of each.
    #[inline(always)]
    pub fn each(self, transfer: impl Fn(*mut u8, *mut u8, usize)) {
        let Runs { at, sequence: Sequence { offsets, starts, .. }, which, mut packed } = self;
        let mut later = offsets.get(which.start + LINES_AHEAD / 2..).unwrap_or_default().iter();
        for (&offset, ends) in offsets[which.clone()].iter().zip(starts[which.start..].windows(2)) {
            if let Some(&soon) = later.next() {
                prefetch(at.wrapping_offset(soon));
            }
            transfer(at.wrapping_offset(offset), packed, ends[1] - ends[0]);
            packed = packed.wrapping_add(ends[1] - ends[0]);
        }
    }
}

//! Where a rank's pieces lie in an aggregator's window, in the form in which that is sent.
//!
//! A pattern is a list of cells of two 32-bit numbers. A run is one cell: its offset and its length. A loop is the cells
//! (count, 0) and (stride, cells of the body), and then its body. So a regular view takes a few cells, however many
//! pieces it has. A pattern comes from a peer: what reads one checks it, and gives `None` if it is malformed.

use ringmesh_datatypes::{Datatype, Outline};

use crate::view::Pieces;

type Cell = [u8; 8];

/// The most bytes of pattern that one byte of data can need: a run of its own, and half a loop for each level.
pub const MOST_PER_BYTE: usize = 3 * size_of::<Cell>();

fn cell(first: u32, second: u32) -> Cell {
    (u64::from(first) | u64::from(second) << 32).to_le_bytes()
}

fn numbers(cell: Cell) -> (usize, usize) {
    let both = u64::from_le_bytes(cell);
    (both as u32 as usize, (both >> 32) as usize)
}

/// Appends the pattern of `pieces`, which lie in the window that starts at file offset `base`. Returns the bitwise or of
/// its offsets, lengths and strides, which tells what power of two divides them all.
pub fn append(pieces: Pieces, base: usize, patterns: &mut Vec<u8>) -> usize {
    let mut writer = Writer { patterns, shift: pieces.origin().wrapping_sub(base), bits: 0 };
    pieces.outline(&mut writer);
    writer.bits
}

struct Writer<'a> {
    patterns: &'a mut Vec<u8>,
    shift: usize,
    bits: usize,
}

impl Outline for Writer<'_> {
    #[inline]
    fn run(&mut self, at: isize, len: usize) {
        let at = self.shift.wrapping_add_signed(at);
        self.bits |= at | len;
        self.patterns.extend_from_slice(&cell(at as u32, len as u32));
    }

    fn repeat(&mut self, count: usize, stride: isize, body: impl FnOnce(&mut Self)) {
        self.bits |= stride as usize;
        self.patterns.extend_from_slice([cell(count as u32, 0), Cell::default()].as_flattened());
        let start = self.patterns.len();
        body(self);
        let cells = (self.patterns.len() - start) / size_of::<Cell>();
        self.patterns[start - size_of::<Cell>()..start].copy_from_slice(&cell(stride as u32, cells as u32));
    }
}

/// `count` runs of `len` bytes, `stride` apart. None of the three is 0, and the runs do not overlap.
#[derive(Clone, Copy)]
pub struct Runs {
    pub at: usize,
    pub len: usize,
    pub stride: usize,
    pub count: usize,
}

impl Runs {
    /// From the first byte to past the last.
    #[inline(always)]
    fn span(self) -> std::ops::Range<usize> {
        self.at..self.at + (self.count - 1) * self.stride + self.len
    }

    /// The same, counted in units of `1 << shift` bytes.
    #[inline(always)]
    fn scaled(self, shift: u32) -> Option<Runs> {
        let scaled = Runs { at: self.at >> shift, len: self.len >> shift, stride: self.stride >> shift, ..self };
        (scaled.len > 0).then_some(scaled)
    }
}

#[inline(always)]
fn for_each(pattern: &[u8], mut visit: impl FnMut(Runs) -> Option<()>) -> Option<()> {
    walk(pattern.as_chunks().0, 0, 0, &mut visit)
}

fn walk(mut cells: &[Cell], shift: usize, depth: usize, visit: &mut impl FnMut(Runs) -> Option<()>) -> Option<()> {
    while let Some(&first) = cells.split_off_first() {
        let (at, len) = numbers(first);
        if len > 0 {
            visit(Runs { at: shift + at, len, stride: len, count: 1 })?;
            continue;
        }
        let (count, (stride, body)) = (at, numbers(*cells.split_off_first()?));
        let body = cells.split_off(..body)?;
        if count == 0 || body.is_empty() || depth > Datatype::MAX_DEPTH || shift + count * stride > 1 << 32 {
            return None;
        }
        match (body.len(), numbers(body[0])) {
            (1, (at, len)) if (1..=stride).contains(&len) => visit(Runs { at: shift + at, len, stride, count })?,
            _ => (0..count).try_for_each(|turn| walk(body, shift + turn * stride, depth + 1, visit))?,
        }
    }
    Some(())
}

/// Calls `action` with `len`, as a constant where it is a usual one, so that the loop in it is compiled for that length.
#[inline(always)]
fn with_constant(len: usize, mut action: impl FnMut(usize)) {
    match len {
        1 => action(1),
        2 => action(2),
        4 => action(4),
        8 => action(8),
        16 => action(16),
        24 => action(24),
        32 => action(32),
        _ => action(len),
    }
}

/// Copies all of `data` to its places in `window`.
pub fn scatter(pattern: &[u8], mut data: &[u8], window: &mut [u8]) -> Option<()> {
    for_each(
        pattern,
        #[inline(always)]
        |runs| {
            let (places, packed) = (window.get_mut(runs.span())?, data.split_off(..runs.count * runs.len)?);
            with_constant(
                runs.len,
                #[inline(always)]
                |len| {
                    for run in 0..runs.count {
                        places[run * runs.stride..][..len].copy_from_slice(&packed[run * len..][..len]);
                    }
                },
            );
            Some(())
        },
    )
    .filter(|()| data.is_empty())
}

/// Fills `data` from its places in `window`.
pub fn gather(pattern: &[u8], window: &[u8], mut data: &mut [u8]) -> Option<()> {
    for_each(
        pattern,
        #[inline(always)]
        |runs| {
            let (places, packed) = (window.get(runs.span())?, data.split_off_mut(..runs.count * runs.len)?);
            with_constant(
                runs.len,
                #[inline(always)]
                |len| {
                    for run in 0..runs.count {
                        packed[run * len..][..len].copy_from_slice(&places[run * runs.stride..][..len]);
                    }
                },
            );
            Some(())
        },
    )
    .filter(|()| data.is_empty())
}

/// Sets to 1 the marks of a pattern that has been scattered. Each mark stands for `1 << shift` bytes.
pub fn mark(pattern: &[u8], shift: u32, marks: &mut [u8]) -> Option<()> {
    for_each(
        pattern,
        #[inline(always)]
        |runs| {
            let runs = runs.scaled(shift)?;
            let places = marks.get_mut(runs.span())?;
            with_constant(
                runs.len,
                #[inline(always)]
                |len| {
                    (0..runs.count).for_each(|run| places[run * runs.stride..][..len].fill(1));
                },
            );
            Some(())
        },
    )
}

/// How many bytes of a pattern that has been gathered lie before offset `end` of the window.
pub fn bytes_before(pattern: &[u8], end: usize) -> usize {
    let mut bytes = 0;
    for_each(pattern, |Runs { at, len, stride, count }| {
        let reach = end.checked_sub(at)?;
        bytes += (reach / stride * len + (reach % stride).min(len)).min(count * len);
        Some(())
    });
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn any_cells_are_refused_or_move_exactly_the_data(
            cells in vec([prop_oneof![4 => 0..6u32, 1 => Just(u32::MAX)], prop_oneof![4 => 0..3u32, 1 => Just(u32::MAX)]], 0..6),
            len in 0..8usize,
        ) {
            let pattern: Vec<u8> = cells.iter().flat_map(|&[first, second]| cell(first, second)).collect();
            let (mut window, mut marks, mut data) = ([0; 32], [0; 32], vec![0; len]);
            let accepted = scatter(&pattern, &vec![1; len], &mut window).is_some();
            prop_assert_eq!(gather(&pattern, &window, &mut data).is_some(), accepted);
            if accepted {
                prop_assert_eq!((mark(&pattern, 0, &mut marks), bytes_before(&pattern, 32)), (Some(()), len));
                prop_assert_eq!((marks, data), (window, vec![1; len]));
            }
        }
    }
}

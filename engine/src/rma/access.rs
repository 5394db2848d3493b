//! What an operation does, and to which bytes.

use std::ops::Range;

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::{Basic, Datatype};

/// What one reservation can cover. Lines are counted from the start of a rank's part.
pub const LINE: usize = 128;
/// The most bytes that are worked on under a latch, or in one frame.
pub(crate) const STEP: usize = 64 << 10;
/// The size of a line's version where it follows a value.
pub(crate) const VERSION: usize = size_of::<u64>();

/// The unit in which an accumulate is atomic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element {
    /// The type of the value.
    pub basic: Basic,
    /// The type of the index that follows it, in a pair.
    pub index: Option<Basic>,
    /// The value is made of IEEE binary128 numbers, and `basic` is the `long double` type of the same size.
    pub is_quadruple: bool,
}

impl Element {
    /// The packed size.
    #[inline]
    pub fn size(self) -> usize {
        self.basic.size() + self.index.map_or(0, Basic::size)
    }

    /// Whether atomic instructions update it in shared memory. Floats have none that adds, and are what programs
    /// accumulate in bulk: under a latch one costs no more, and a row of them can take the vector loop.
    #[inline(always)]
    pub(crate) fn is_word(self) -> bool {
        use Basic::*;
        self.index.is_none() && matches!(self.basic, Byte | Bool | I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64)
    }
}

impl From<Basic> for Element {
    #[inline]
    fn from(basic: Basic) -> Self {
        Self { basic, index: None, is_quadruple: false }
    }
}

/// What an accumulate does to each element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Nothing. It has no operand.
    Read,
    /// Stores the operand.
    Replace,
    /// Combines the element with the operand.
    Combine(Op),
}

impl Effect {
    /// The loop of a combination, if it is one and has a meaning for the element.
    pub(crate) fn kernel(self, element: Element) -> Option<Kernel> {
        match (self, element.index) {
            (Self::Read | Self::Replace | Self::Combine(Op::Average), _) => None,
            (Self::Combine(op), None) if element.is_quadruple => Kernel::quadruple(op, element.basic),
            (Self::Combine(op), None) => Kernel::new(op, element.basic),
            (Self::Combine(op), Some(index)) => Kernel::located(op, element.basic, index),
        }
    }

    /// Whether it has a meaning for the element.
    #[inline(always)]
    pub fn suits(self, element: Element) -> bool {
        match (self, element.index) {
            (Self::Read | Self::Replace, _) => true,
            // The commonest case is spared the look-up.
            (Self::Combine(Op::Sum), None) if !element.is_quadruple => {
                !matches!(element.basic, Basic::Byte | Basic::Bool)
            }
            _ => self.kernel(element).is_some(),
        }
    }
}

/// An operation. Each takes an operand and gives a result, as packed bytes; either may be empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Put,
    Get,
    Accumulate(Element, Effect),
    /// An accumulate whose result is the old elements.
    Fetch(Element, Effect),
    /// The operand is the new value and the expected one; the result is the old value.
    CompareSwap(Basic),
    /// The result is the value and its line's version.
    LoadLinked,
    /// The operand is the value and the expected version; the result is one byte, 1 if it was stored.
    StoreConditional,
}

impl Operation {
    /// The lengths of the operand and of the result, for `len` bytes of the window.
    #[inline]
    pub fn lengths(self, len: usize) -> (usize, usize) {
        match self {
            Self::Accumulate(_, Effect::Read) => (0, 0),
            Self::Put | Self::Accumulate(..) => (len, 0),
            Self::Get | Self::Fetch(_, Effect::Read) => (0, len),
            Self::Fetch(..) => (len, len),
            Self::CompareSwap(_) => (2 * len, len),
            Self::LoadLinked => (0, len + VERSION),
            Self::StoreConditional => (len + VERSION, 1),
        }
    }

    /// The bytes that no step may separate.
    pub fn unit(self) -> usize {
        if let Self::Accumulate(element, _) | Self::Fetch(element, _) = self { element.size() } else { 1 }
    }

    /// Where the operand and the result of the step that starts `done` bytes in lie, and how long that step is.
    #[inline]
    pub fn step(self, done: usize, total: usize) -> (Range<usize>, Range<usize>, usize) {
        let len = if total - done <= STEP { total - done } else { STEP - STEP % self.unit() };
        let (operand, result) = self.lengths(len);
        let range = |len: usize| if len == 0 { 0..0 } else { done..done + len };
        (range(operand), range(result), len)
    }

    /// Why it cannot be done to `region`, bounds apart. The caller and the target both ask.
    pub fn check(self, region: Region, reservations: bool) -> Option<String> {
        let len = region.len;
        match self {
            Self::Put | Self::Get => None,
            Self::Accumulate(element, effect) | Self::Fetch(element, effect) => match effect {
                Effect::Combine(op) if !effect.suits(element) => {
                    Some(format!("a window cannot take the {} of {}", op.name(), element.basic.name()))
                }
                _ => (!len.is_multiple_of(element.size()))
                    .then(|| format!("{len} bytes are no whole number of elements of {} bytes", element.size())),
            },
            _ if region.layout.is_some() || !(1..=LINE).contains(&len) => {
                Some(format!("the value has {len} bytes, but must have from 1 to {LINE}, in a row"))
            }
            Self::CompareSwap(_) => None,
            _ if !reservations => Some("the window was not created for reservations".into()),
            _ => (region.offset as usize % LINE + len > LINE).then(|| {
                format!(
                    "the {len} bytes at offset {} cross a multiple of {LINE}: no one line holds them",
                    region.offset
                )
            }),
        }
    }
}

/// Bytes of one part.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    /// Of the first byte or, with a layout, of what its displacements count from.
    pub offset: isize,
    /// Where in the layout's packed stream the bytes start.
    pub start: usize,
    pub len: usize,
    /// A type with gaps, and how many elements of it the whole operation has.
    pub layout: Option<(&'a Datatype, usize)>,
}

impl<'a> Region<'a> {
    #[inline]
    pub fn bytes(offset: isize, len: usize) -> Self {
        Self { offset, start: 0, len, layout: None }
    }

    /// Figures that overflow give a region that lies in no window.
    pub fn typed(offset: isize, count: usize, datatype: &'a Datatype) -> Self {
        let len = count.saturating_mul(datatype.size());
        match datatype.byte_range(count).and_then(|_| datatype.contiguous_offset(count)) {
            Some(first) => Self::bytes(offset.saturating_add(first), len),
            None => Self { offset, start: 0, len, layout: Some((datatype, count)) },
        }
    }

    /// The offsets between which the bytes lie; with a layout, those of the whole operation.
    #[inline]
    pub fn reach(self) -> Option<Range<usize>> {
        let range = match self.layout {
            None => 0..isize::try_from(self.len).ok()?,
            Some((datatype, count)) => datatype.byte_range(count)?,
        };
        let at = |displacement: isize| usize::try_from(self.offset.checked_add(displacement)?).ok();
        Some(at(range.start)?..at(range.end)?)
    }

    /// `len` of its bytes from `start` on. They must be among them.
    #[inline]
    pub fn slice(self, start: usize, len: usize) -> Self {
        match self.layout {
            None => Self::bytes(self.offset + start as isize, len),
            Some(_) => Self { start: self.start + start, len, ..self },
        }
    }

    /// Where a step that starts `done` bytes in should end, so that it cuts no line in two. It ends after a whole
    /// number of `unit`s in any case.
    pub fn end_of_step(self, done: usize, unit: usize) -> usize {
        let longest = done + STEP - STEP % unit;
        if self.len <= longest {
            return self.len;
        }
        let (first, mut lines) = (longest - LINE, Vec::with_capacity(LINE + 1));
        self.slice(first, LINE + 1)
            .for_each_run(|offset, len| lines.extend((offset..offset + len).map(|byte| byte / LINE)));
        let between_lines = |end: &usize| end.is_multiple_of(unit) && lines[end - first - 1] != lines[end - first];
        (first + 1..=longest).rev().find(between_lines).unwrap_or(longest)
    }

    /// Visits the offset and length of each run, for a region that has a reach.
    pub fn for_each_run(self, mut visit: impl FnMut(usize, usize)) {
        match self.layout {
            None => visit(self.offset as usize, self.len),
            Some((datatype, _)) => datatype.for_each_run(self.start, self.len, |displacement, len| {
                visit((self.offset + displacement) as usize, len);
                true
            }),
        }
    }
}

/// The bytes of some rank's part that an operation works on.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub(crate) rank: u32,
    pub(crate) region: Region<'a>,
}

impl<'a> Target<'a> {
    /// `len` bytes in a row. In a window of attached memory, an offset is an address.
    #[inline]
    pub fn bytes(rank: u32, offset: isize, len: usize) -> Self {
        Self { rank, region: Region::bytes(offset, len) }
    }

    /// `count` elements of `datatype`.
    pub fn typed(rank: u32, offset: isize, count: usize, datatype: &'a Datatype) -> Self {
        Self { rank, region: Region::typed(offset, count, datatype) }
    }

    /// The length in packed bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.region.len
    }

    /// At most its first `len` packed bytes.
    #[inline]
    pub fn first(self, len: usize) -> Self {
        Self { region: Region { len: len.min(self.region.len), ..self.region }, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_ends_between_two_lines() {
        for (offset, unit) in [(0, 1), (1, 1), (64, 8), (127, 1), (8, 12)] {
            let (region, mut done) = (Region::bytes(offset, 5 * STEP / unit * unit), 0);
            while done < region.len {
                let end = region.end_of_step(done, unit);
                assert!(done < end && end <= done + STEP && end % unit == 0);
                assert!(
                    end == region.len || unit == 12 || (offset as usize + end).is_multiple_of(LINE),
                    "{offset} + {end}"
                );
                done = end;
            }
        }
    }
}

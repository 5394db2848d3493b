//! The array descriptor of gfortran 8 and later, and the memory that one describes.

use smallvec::SmallVec;

/// What gfortran passes for a dummy argument of assumed rank. `rank` dimensions follow it.
#[repr(C)]
pub struct Header {
    base: *mut u8,
    offset: isize,
    element_size: usize,
    version: i32,
    rank: u8,
    type_code: u8,
    attribute: i16,
    /// The bytes in a stride of 1. It exceeds the element's size for one component of an array of structures.
    span: isize,
}

#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// A descriptor that the program has passed. Only the compiler makes one, so it is valid.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Descriptor(*const Header);

/// `count` equal blocks, `stride` bytes apart.
#[derive(Clone, Copy)]
pub struct Level {
    pub count: usize,
    pub stride: isize,
}

/// Runs of contiguous bytes, in array element order.
pub struct Section {
    pub base: *mut u8,
    pub run: usize,
    /// From the innermost.
    pub levels: SmallVec<[Level; 3]>,
}

impl Descriptor {
    #[inline]
    fn parts(&self) -> (&Header, &[Dimension]) {
        // SAFETY: see the type; it lives as long as the call.
        unsafe { (&*self.0, std::slice::from_raw_parts(self.0.add(1).cast(), (*self.0).rank.into())) }
    }

    /// The address of the first element.
    #[inline]
    pub fn base(self) -> *mut u8 {
        self.parts().0.base
    }

    pub fn element_size(self) -> usize {
        self.parts().0.element_size
    }

    /// A quick test for the usual buffers. It misses some contiguous ones, which [`Self::section`] then recognises.
    #[inline]
    pub fn is_plainly_contiguous(self) -> bool {
        let (header, dimensions) = self.parts();
        let mut expected = 1;
        let follows_on = |dimension: &Dimension| {
            let matches = dimension.stride == expected;
            expected = expected.wrapping_mul(dimension.len());
            matches
        };
        dimensions.is_empty() || (header.span == header.element_size as isize && dimensions.iter().all(follows_on))
    }

    /// `None` if the base address says all: the array is contiguous, empty, or of assumed size.
    pub fn section(self) -> Option<Section> {
        let (header, dimensions) = self.parts();
        if dimensions.is_empty() { None } else { header.section(dimensions) }
    }
}

impl Dimension {
    /// Negative for the last dimension of an array of assumed size.
    #[inline]
    fn len(&self) -> isize {
        self.upper.wrapping_sub(self.lower).wrapping_add(1)
    }
}

impl Header {
    fn section(&self, dimensions: &[Dimension]) -> Option<Section> {
        let span = if self.span == 0 { self.element_size as isize } else { self.span };
        let mut section = Section { base: self.base, run: self.element_size, levels: SmallVec::new() };
        for dimension in dimensions {
            let stride = dimension.stride.wrapping_mul(span);
            match dimension.len() {
                ..=0 => return None,
                1 => {}
                count if section.levels.is_empty() && stride == section.run as isize => section.run *= count as usize,
                count => section.levels.push(Level { count: count as usize, stride }),
            }
        }
        (section.run > 0 && !section.levels.is_empty()).then_some(section)
    }
}

impl Section {
    pub fn bytes(&self) -> usize {
        self.levels.iter().fold(self.run, |bytes, level| bytes * level.count)
    }

    /// Copies the elements to `packed`, or from it.
    ///
    /// # Safety
    /// The array is still alive, and `packed` has room for [`Self::bytes`].
    pub unsafe fn copy(&self, packed: *mut u8, direction: Direction) {
        // A run of known size is copied by one move, not by a call.
        let walk = match self.run {
            4 => walk::<4>,
            8 => walk::<8>,
            16 => walk::<16>,
            _ => walk::<0>,
        };
        // SAFETY: the caller's promise.
        unsafe { walk(self.base, &self.levels, self.run, packed, direction) };
    }
}

#[derive(Clone, Copy)]
pub enum Direction {
    Pack,
    Unpack,
}

/// Returns where the packed bytes end. `RUN` is `run`, or 0 for any length.
unsafe fn walk<const RUN: usize>(
    start: *mut u8,
    levels: &[Level],
    run: usize,
    mut packed: *mut u8,
    direction: Direction,
) -> *mut u8 {
    let Some((outer, inner)) = levels.split_last() else { return packed };
    let run = if RUN == 0 { run } else { RUN };
    let blocks = (0..outer.count as isize).map(|index| start.wrapping_offset(index * outer.stride));
    if !inner.is_empty() {
        // SAFETY: each block is a part of what the caller promised.
        return blocks.fold(packed, |packed, block| unsafe { walk::<RUN>(block, inner, run, packed, direction) });
    }
    for block in blocks {
        // SAFETY: likewise.
        unsafe {
            match direction {
                Direction::Pack => packed.copy_from_nonoverlapping(block, run),
                Direction::Unpack => packed.copy_to_nonoverlapping(block, run),
            }
        }
        packed = packed.wrapping_add(run);
    }
    packed
}

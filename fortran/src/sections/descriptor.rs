//! What compilers pass for a dummy argument of assumed rank. Only the compiler makes a descriptor, so it is valid.

use smallvec::SmallVec;

use super::section::{Level, Section};

/// An array of any type and rank, or a scalar.
pub trait Descriptor: Copy {
    /// The address of the first element.
    fn base(self) -> *mut u8;

    fn element_size(self) -> usize;

    /// The length and the stride in bytes of each. The last length of an array of assumed size is negative.
    fn dimensions(&self) -> impl Iterator<Item = (isize, isize)>;

    /// A quick test for the usual buffers. It misses some, which [`Self::section`] then finds to be contiguous.
    #[inline]
    fn is_plainly_contiguous(self) -> bool {
        let mut run = self.element_size() as isize;
        self.dimensions().all(|(len, stride)| std::mem::replace(&mut run, stride.wrapping_mul(len)) == stride)
    }

    /// `None` if the base address says all: the array is contiguous, empty, of assumed size, or not allocated.
    fn section(self) -> Option<Section> {
        let mut section = Section { base: self.base(), run: self.element_size(), levels: SmallVec::new() };
        if section.base.is_null() || section.run == 0 {
            return None;
        }
        for (len, stride) in self.dimensions() {
            match len {
                ..=0 => return None,
                1 => {}
                _ if section.levels.is_empty() && stride == section.run as isize => section.run *= len as usize,
                _ => section.levels.push(Level { count: len as usize, stride }),
            }
        }
        (!section.levels.is_empty()).then_some(section)
    }
}

/// The three numbers of each dimension, which follow the header in both formats.
///
/// # Safety
/// `header` points to a descriptor of this rank.
#[inline]
unsafe fn dimensions_after<'a, Header>(header: *const Header, rank: u8) -> &'a [[isize; 3]] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(header.add(1).cast(), rank.into()) }
}

/// The own format of gfortran 8 and later, for procedures that are not `BIND(C)`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Gfortran(*const GfortranHeader);

#[repr(C)]
struct GfortranHeader {
    base: *mut u8,
    offset: isize,
    element_size: usize,
    version: i32,
    rank: u8,
    type_and_attribute: [u8; 3],
    /// The bytes in a stride of 1. It exceeds the element's size for one component of an array of structures.
    span: isize,
}

impl Gfortran {
    #[inline]
    fn header(&self) -> &GfortranHeader {
        // SAFETY: see the module; it lives as long as the call.
        unsafe { &*self.0 }
    }
}

impl Descriptor for Gfortran {
    #[inline]
    fn base(self) -> *mut u8 {
        self.header().base
    }

    #[inline]
    fn element_size(self) -> usize {
        self.header().element_size
    }

    #[inline]
    fn dimensions(&self) -> impl Iterator<Item = (isize, isize)> {
        let header = self.header();
        // SAFETY: see the module.
        unsafe { dimensions_after(self.0, header.rank) }.iter().map(|&[stride, lower, upper]| {
            let span = if header.span == 0 { header.element_size as isize } else { header.span };
            (upper.wrapping_sub(lower).wrapping_add(1), stride.wrapping_mul(span))
        })
    }
}

/// `CFI_cdesc_t`, for procedures that are `BIND(C)`. The standard fixes the place of the base address and of the
/// element's size. The rest is as gfortran and LLVM's flang have it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Cfi(*const CfiHeader);

#[repr(C)]
struct CfiHeader {
    base: *mut u8,
    element_size: usize,
    version: i32,
    rank: u8,
    type_and_attribute: [u8; 3],
}

impl Cfi {
    #[inline]
    fn header(&self) -> &CfiHeader {
        // SAFETY: see the module; it lives as long as the call.
        unsafe { &*self.0 }
    }
}

impl Descriptor for Cfi {
    #[inline]
    fn base(self) -> *mut u8 {
        self.header().base
    }

    #[inline]
    fn element_size(self) -> usize {
        self.header().element_size
    }

    #[inline]
    fn dimensions(&self) -> impl Iterator<Item = (isize, isize)> {
        // SAFETY: see the module.
        unsafe { dimensions_after(self.0, self.header().rank) }.iter().map(|&[_lower, len, stride]| (len, stride))
    }
}

//! Checked parts of slices.

use std::any::type_name;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;

use super::{Items, Receivable, Region, Sendable, Sink, Source};
use crate::{Basic, Datatype, Error, Order};

/// Some elements of a slice of `T`, in some order: a range, a stride, a list, a block, or any [`Datatype`].
///
/// It borrows nothing, so it can be made once and applied to many slices with [`view`](Self::view) and
/// [`view_mut`](Self::view_mut), which check that it fits.
#[derive(Clone, Debug)]
pub struct Selection<T> {
    part: Part,
    /// The least length of a slice that holds it.
    needs: usize,
    /// A byte that it names twice.
    overlap: OnceLock<Option<isize>>,
    element: PhantomData<T>,
}

/// `count` items from the element `start` on. Without a datatype, the items are the slice's own elements.
#[derive(Clone, Debug)]
struct Part {
    start: usize,
    count: usize,
    datatype: Option<Datatype>,
}

impl Part {
    fn region<T: Sendable>(&self, slice: *const T) -> Region<'_> {
        let base = slice.wrapping_add(self.start);
        match &self.datatype {
            Some(of) => {
                Region { base: base.cast_mut().cast(), count: self.count, items: Items::Typed(Cow::Borrowed(of)) }
            }
            None => Region::of(base, self.count),
        }
    }
}

impl<T: Sendable> Selection<T> {
    fn new(start: usize, count: usize, datatype: Option<Datatype>, needs: usize) -> Self {
        Selection { part: Part { start, count, datatype }, needs, overlap: OnceLock::new(), element: PhantomData }
    }

    /// The elements in `range`.
    ///
    /// MPI: `MPI_Type_contiguous`.
    pub fn range(range: Range<usize>) -> Result<Self, Error> {
        Ok(Selection::new(range.start, length_of(&range)?, None, range.end))
    }

    /// Every `step`-th element of `range`, from its start.
    ///
    /// MPI: `MPI_Type_vector`.
    pub fn strided(range: Range<usize>, step: usize) -> Result<Self, Error> {
        if step == 0 {
            return Err(Error::InvalidArgument("a stride cannot be 0".into()));
        }
        let count = length_of(&range)?.div_ceil(step);
        let datatype = Datatype::vector(count, 1, signed(if count > 1 { step } else { 1 })?, T::datatype())?;
        Ok(Selection::new(range.start, 1, Some(datatype), range.end))
    }

    /// The elements at `indices`, in that order. To send, an index may occur more than once.
    ///
    /// MPI: `MPI_Type_create_indexed_block`.
    pub fn indices(indices: &[usize]) -> Result<Self, Error> {
        let displacements = indices.iter().map(|&index| signed(index)).collect::<Result<Vec<_>, _>>()?;
        let datatype = Datatype::indexed_block(1, &displacements, T::datatype())?;
        Ok(Selection::new(0, 1, Some(datatype), indices.iter().max().map_or(0, |last| last + 1)))
    }

    /// A block of a row-major array of the given `shape`, with one range of indices for each dimension.
    ///
    /// MPI: `MPI_Type_create_subarray`.
    pub fn block(shape: &[usize], ranges: &[Range<usize>]) -> Result<Self, Error> {
        let lengths = ranges.iter().map(length_of).collect::<Result<Vec<_>, _>>()?;
        let starts: Vec<_> = ranges.iter().map(|range| range.start).collect();
        let datatype = Datatype::subarray(shape, &lengths, &starts, Order::C, T::datatype())?;
        Ok(Selection::new(0, 1, Some(datatype), shape.iter().fold(1, |all, &size| size.saturating_mul(all))))
    }

    /// `count` elements of `datatype`, whose displacements count from the slice's element `start`.
    ///
    /// It is an error if an entry lies on padding of `T`, or if `T` is a number other than `u8` and an entry is
    /// neither that number nor [`Basic::Byte`].
    pub fn typed(start: usize, count: usize, datatype: &Datatype) -> Result<Self, Error> {
        let bytes = datatype.byte_range(count).ok_or(Error::Overflow("selection"))?;
        if bytes.is_empty() {
            return Ok(Selection::new(start, 0, None, start));
        }
        let origin = signed(start.saturating_mul(size_of::<T>()))?;
        let end = origin.checked_add(bytes.end).ok_or(Error::Overflow("selection"))?;
        if origin + bytes.start < 0 {
            let before = (origin + bytes.start).unsigned_abs();
            return Err(Error::OutOfBounds(format!("the datatype reaches {before} bytes before the slice's start")));
        }
        check_entries::<T>(count, datatype)?;
        Ok(Selection::new(start, count, Some(datatype.clone()), end.unsigned_abs().div_ceil(size_of::<T>())))
    }

    /// This part of `slice`, to send. It is an error if it reaches outside the slice.
    pub fn view<'a>(&self, slice: &'a [T]) -> Result<View<'a, T>, Error> {
        self.check_length(slice.len())?;
        Ok(View { slice, part: self.part.clone() })
    }

    /// This part of `slice`, to receive into. It is an error if it reaches outside the slice, or names a byte twice.
    pub fn view_mut<'a>(&self, slice: &'a mut [T]) -> Result<ViewMut<'a, T>, Error> {
        self.check_writable(slice.len())?;
        Ok(ViewMut { slice, part: self.part.clone() })
    }

    /// This part of `length` elements in another process, checked as for a view. The base is an offset among them.
    #[doc(hidden)]
    pub fn region_within(&self, length: usize, writable: bool) -> Result<Region<'_>, Error> {
        if writable { self.check_writable(length) } else { self.check_length(length) }?;
        Ok(self.part.region(std::ptr::null::<T>()))
    }

    fn check_writable(&self, length: usize) -> Result<(), Error> {
        // First, because the search for an overlap may take time and memory in proportion to the bytes spanned.
        self.check_length(length)?;
        let Part { start, count, datatype } = &self.part;
        match self.overlap.get_or_init(|| datatype.as_ref()?.overlap(*count)) {
            Some(byte) => Err(Error::Overlap(byte + (start * size_of::<T>()) as isize)),
            None => Ok(()),
        }
    }

    fn check_length(&self, length: usize) -> Result<(), Error> {
        if self.needs <= length {
            return Ok(());
        }
        Err(Error::OutOfBounds(format!("the selection needs a slice of {} elements, but it has {length}", self.needs)))
    }
}

/// Checks that `count` elements of `datatype`, which are not empty, can be laid over a slice of `T`.
fn check_entries<T: Sendable>(count: usize, datatype: &Datatype) -> Result<(), Error> {
    let (name, entries) = (type_name::<T>(), datatype.signature(count).basic);
    if T::BASIC.is_some_and(|own| own != Basic::U8 && ![Some(own), Some(Basic::Byte)].contains(&entries)) {
        let entries = entries.map_or("mixed types", Basic::name);
        return Err(Error::Mismatch(format!("a datatype of {entries} does not describe a slice of {name}")));
    }
    if !datatype.lies_on_data_of(count, T::datatype()) {
        return Err(Error::Mismatch(format!("the datatype names bytes that are no data of {name}, such as padding")));
    }
    Ok(())
}

fn length_of(range: &Range<usize>) -> Result<usize, Error> {
    let backwards = || Error::InvalidArgument(format!("the range {range:?} ends before it starts"));
    range.end.checked_sub(range.start).ok_or_else(backwards)
}

fn signed(index: usize) -> Result<isize, Error> {
    isize::try_from(index).map_err(|_| Error::Overflow("selection"))
}

/// A part of a slice to send, made by [`Selection::view`].
#[derive(Clone, Debug)]
pub struct View<'a, T> {
    slice: &'a [T],
    part: Part,
}

/// A part of a slice to receive into or to send, made by [`Selection::view_mut`].
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    slice: &'a mut [T],
    part: Part,
}

// SAFETY: the selection checked that the part lies inside the slice, on data of `T`.
unsafe impl<T: Sendable> Source for View<'_, T> {
    type Element = T;

    fn region(&self) -> Result<Region<'_>, Error> {
        Ok(self.part.region(self.slice.as_ptr()))
    }
}

// SAFETY: as for `View`.
unsafe impl<T: Sendable> Source for ViewMut<'_, T> {
    type Element = T;

    fn region(&self) -> Result<Region<'_>, Error> {
        Ok(self.part.region(self.slice.as_ptr()))
    }
}

// SAFETY: the selection also checked that the part names no byte twice, and any bytes make a valid `T`.
unsafe impl<T: Receivable> Sink for ViewMut<'_, T> {
    fn region_mut(&mut self) -> Result<Region<'_>, Error> {
        Ok(self.part.region(self.slice.as_mut_ptr()))
    }
}

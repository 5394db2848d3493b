//! Anything to send, and anything to receive into.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::{Receivable, Sendable};
use crate::{Basic, Datatype, Error};

/// What a [`Region`] is an array of.
#[derive(Clone, Debug)]
pub enum Items<'a> {
    /// Entries of one type in a row.
    Basic(Basic),
    /// Elements of a datatype.
    Typed(Cow<'a, Datatype>),
}

/// The memory of a [`Source`] or a [`Sink`], as the runtime takes it.
#[derive(Clone, Debug)]
pub struct Region<'a> {
    /// What displacements count from. It may be written through only if a [`Sink`] gave it.
    pub base: *mut u8,
    /// How many items there are.
    pub count: usize,
    /// What they are.
    pub items: Items<'a>,
}

impl Region<'_> {
    /// `count` values in a row. Numbers, and arrays of them, cost no allocation and no atomic operation.
    #[inline]
    pub(super) fn of<T: Sendable>(base: *const T, count: usize) -> Region<'static> {
        let base = base.cast_mut().cast();
        match T::BASIC {
            Some(basic) => Region { base, count: count * (size_of::<T>() / basic.size()), items: Items::Basic(basic) },
            None => Region { base, count, items: Items::Typed(Cow::Borrowed(T::datatype())) },
        }
    }

    /// The datatype of one item.
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        match &self.items {
            Items::Basic(basic) => basic.datatype(),
            Items::Typed(datatype) => datatype,
        }
    }

    /// The addresses from its first byte to its last.
    pub fn address_range(&self) -> Range<usize> {
        let offsets = self.datatype().byte_range(self.count).unwrap_or_default();
        self.base.addr().wrapping_add_signed(offsets.start)..self.base.addr().wrapping_add_signed(offsets.end)
    }

    /// The bytes of data, which is the length of the message.
    #[inline]
    pub fn size(&self) -> usize {
        match &self.items {
            Items::Basic(basic) => self.count * basic.size(),
            Items::Typed(datatype) => self.count * datatype.size(),
        }
    }
}

/// Anything to send: a value, an array, a slice, a `Vec`, a string, a [`View`](super::View), an `ndarray` array.
///
/// # Safety
/// The bytes of the region's type map must be initialised, and must stay readable and unchanged until `self` is
/// moved, dropped or borrowed mutably. Their number must fit in an `isize`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "a value, an array, a slice, a `Vec` or a view can, if its elements are `Sendable`"
)]
pub unsafe trait Source {
    /// The type of the elements that the data lies in.
    type Element: Sendable;

    /// Where the data lies.
    fn region(&self) -> Result<Region<'_>, Error>;
}

/// Anything to receive into: a [`Source`] that is mutable and whose elements are [`Receivable`].
///
/// # Safety
/// The region's type map must name no byte twice. Any values may be written to those bytes, and read back, until
/// `self` is moved, dropped or borrowed again.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received into",
    note = "a mutable value, array, slice, `Vec` or view can, if its elements are `Receivable`"
)]
pub unsafe trait Sink: Source {
    /// Where the data goes.
    fn region_mut(&mut self) -> Result<Region<'_>, Error>;
}

// SAFETY: `Sendable` vouches for the bytes.
unsafe impl<T: Sendable> Source for T {
    type Element = T::Item;

    #[inline]
    fn region(&self) -> Result<Region<'_>, Error> {
        Ok(Region::of(self, 1))
    }
}

// SAFETY: `Receivable` vouches for the bytes.
unsafe impl<T: Receivable> Sink for T {
    #[inline]
    fn region_mut(&mut self) -> Result<Region<'_>, Error> {
        Ok(Region::of(&raw mut *self, 1))
    }
}

macro_rules! sources {
    ($(<$($generic:ident)?> $buffer:ty => $element:ty,)*) => {$(
        // SAFETY: it is a slice, or holds one, and `Sendable` vouches for the bytes.
        unsafe impl<$($generic: Sendable)?> Source for $buffer {
            type Element = $element;

            #[inline]
            fn region(&self) -> Result<Region<'_>, Error> {
                Ok(Region::of(self.as_ptr(), self.len()))
            }
        }
    )*};
}

sources! {
    <T> [T] => T,
    <T> &[T] => T,
    <T> &mut [T] => T,
    <T> Vec<T> => T,
    <T> Box<[T]> => T,
    <T> Arc<[T]> => T,
    <> str => u8,
    <> &str => u8,
    <> String => u8,
}

macro_rules! sinks {
    ($($buffer:ty),*) => {$(
        // SAFETY: it is a slice, or the only way to one, and `Receivable` vouches for the bytes.
        unsafe impl<T: Receivable> Sink for $buffer {
            #[inline]
            fn region_mut(&mut self) -> Result<Region<'_>, Error> {
                Ok(Region::of(self.as_mut_ptr(), self.len()))
            }
        }
    )*};
}

sinks!([T], &mut [T], Vec<T>, Box<[T]>);

/// Appends the data of `source` to `out`, as it would be sent: in order, with no gaps and no header.
///
/// MPI: `MPI_Pack`.
pub fn pack(source: &(impl Source + ?Sized), out: &mut Vec<u8>) -> Result<(), Error> {
    let region = source.region()?;
    let size = region.size();
    out.try_reserve(size).map_err(|_| Error::InvalidArgument(format!("pack: no memory for {size} bytes")))?;
    // SAFETY: `Source` vouches for the region, and `pack` initialises the `size` bytes just reserved.
    unsafe {
        region.datatype().pack(region.base, 0, out.as_mut_ptr().add(out.len()), size);
        out.set_len(out.len() + size);
    }
    Ok(())
}

/// Fills `sink` from the start of `packed`, and returns the bytes that are left. The reverse of [`pack`].
///
/// MPI: `MPI_Unpack`.
pub fn unpack<'a>(packed: &'a [u8], sink: &mut (impl Sink + ?Sized)) -> Result<&'a [u8], Error> {
    let region = sink.region_mut()?;
    let size = region.size();
    let Some((data, rest)) = packed.split_at_checked(size) else {
        return Err(Error::InvalidArgument(format!("unpack: {size} bytes are needed but {} given", packed.len())));
    };
    // SAFETY: `Sink` vouches for the region, which is borrowed mutably and so apart from `data`.
    unsafe { region.datatype().unpack(region.base, 0, data.as_ptr(), size) };
    Ok(rest)
}

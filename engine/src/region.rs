//! Makes buffers of the values and slices of safe Rust.

use ringmesh_datatypes::{Items, Region, Sendable, Sink, Source};

use crate::{Buffer, Result};

/// The data of `source`.
///
/// # Safety
/// No operation may store into the buffer, and `source` must stay borrowed and in its place until all that were given
/// the buffer have ended.
#[inline(always)]
pub unsafe fn readable(source: &(impl Source + ?Sized)) -> Result<Buffer> {
    // SAFETY: `Source` vouches for the region for as long as the caller promises.
    Ok(unsafe { of_region(&source.region()?) })
}

/// The data of `sink`.
///
/// # Safety
/// `sink` must stay mutably borrowed and in its place until all operations that were given the buffer have ended.
#[inline(always)]
pub unsafe fn writable(sink: &mut (impl Sink + ?Sized)) -> Result<Buffer> {
    // SAFETY: `Sink` vouches for the region for as long as the caller promises.
    Ok(unsafe { of_region(&sink.region_mut()?) })
}

/// The data of `region`.
///
/// # Safety
/// As for [`Buffer::typed`].
#[inline(always)]
pub unsafe fn of_region(region: &Region) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe {
        match &region.items {
            Items::Basic(basic) => Buffer::of(region.base, region.count, *basic),
            Items::Typed(datatype) => Buffer::typed(region.base, region.count, datatype),
        }
    }
}

/// The bytes that one `T` takes in a message.
#[inline]
pub fn packed_size<T: Sendable>() -> usize {
    if T::BASIC.is_some() { size_of::<T>() } else { T::datatype().size() }
}

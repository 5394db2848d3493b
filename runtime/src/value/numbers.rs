//! Recognises lists of numbers by their types, which serde would pass one number at a time.
//!
//! The comparisons are of constants, so an optimised build keeps only the branch that applies.

use std::any::TypeId;
use std::marker::PhantomData;
use std::{ptr, slice};

use bytemuck::Pod;
use ringmesh_engine::lists;

use crate::{Basic, Receivable, Result};

/// The first `Some` that `$function` gives for a type of number.
macro_rules! for_any_number {
    ($function:ident $arguments:tt) => {
        for_any_number!($function $arguments: u8 i8 u16 i16 u32 i32 u64 i64 usize isize u128 i128 f32 f64)
    };
    ($function:ident $arguments:tt: $($number:ty)*) => { None$(.or_else(|| $function::<$number> $arguments))* };
}

/// The type and the bytes of the numbers, if `value` is a `Vec` or a slice of them, or a reference to one.
#[inline(always)]
pub fn as_numbers<T: ?Sized>(value: &T) -> Option<(Basic, &[u8])> {
    // SAFETY: the three describe `value`, which the result borrows.
    unsafe { bytes_of_any(typeid::of::<T>(), ptr::from_ref(value).cast(), size_of_val(value)) }
}

/// # Safety
/// `value` points to `size` bytes that hold a value of the type `id`, and stay borrowed for `'a`.
#[inline]
unsafe fn bytes_of_any<'a>(id: TypeId, value: *const u8, size: usize) -> Option<(Basic, &'a [u8])> {
    // SAFETY: the caller's promise.
    unsafe { for_any_number!(bytes_of(id, value, size)) }
}

/// # Safety
/// As for [`bytes_of_any`].
#[inline]
unsafe fn bytes_of<'a, N: Pod + Receivable>(id: TypeId, value: *const u8, size: usize) -> Option<(Basic, &'a [u8])> {
    // SAFETY: each cast is to the type of `id`, which may differ only in the lifetime of a reference that outlives
    // `'a`.
    let numbers: &[N] = unsafe {
        match id {
            _ if id == TypeId::of::<[N]>() => slice::from_raw_parts(value.cast(), size / size_of::<N>()),
            _ if id == TypeId::of::<Vec<N>>() => &*value.cast::<Vec<N>>(),
            _ if id == TypeId::of::<&[N]>() => *value.cast::<&[N]>(),
            _ if id == TypeId::of::<&Vec<N>>() => *value.cast::<&Vec<N>>(),
            _ => return None,
        }
    };
    Some((N::BASIC?, bytemuck::cast_slice(numbers)))
}

/// A `Vec` of any type of number.
pub trait NumberList {
    /// Replaces the numbers by those of `bytes`, which must be whole.
    fn copy_from(&mut self, bytes: &[u8]);
    /// Replaces the numbers by zeros that take up to `len` bytes, and gives those bytes. See [`lists::zeroed`].
    fn zeroed(&mut self, len: usize, source: u32, size_limit: usize) -> Result<&mut [u8]>;
}

impl<N: Pod + Receivable> NumberList for Vec<N> {
    fn copy_from(&mut self, bytes: &[u8]) {
        *self = bytes.chunks_exact(size_of::<N>()).map(bytemuck::pod_read_unaligned).collect();
    }

    fn zeroed(&mut self, len: usize, source: u32, size_limit: usize) -> Result<&mut [u8]> {
        *self = lists::zeroed(len / size_of::<N>(), source, size_limit)?;
        Ok(bytemuck::cast_slice_mut(self))
    }
}

/// A `T` that is known to be a `Vec` of numbers.
pub struct NumberVec<T> {
    list: Box<dyn NumberList>,
    known_as: PhantomData<T>,
}

impl<T> NumberVec<T> {
    /// An empty one, if `T` is a `Vec` of this type.
    #[inline]
    pub fn of(basic: Basic) -> Option<Self> {
        Some(Self { list: any_empty_list(typeid::of::<T>(), basic)?, known_as: PhantomData })
    }

    pub fn list(&mut self) -> &mut (dyn NumberList + 'static) {
        &mut *self.list
    }

    pub fn into_inner(self) -> T {
        // SAFETY: the box holds a value of the same type id, and a `Vec` of numbers has no lifetime.
        *unsafe { Box::from_raw(Box::into_raw(self.list).cast::<T>()) }
    }
}

#[inline]
fn any_empty_list(id: TypeId, basic: Basic) -> Option<Box<dyn NumberList>> {
    for_any_number!(empty_list(id, basic))
}

#[inline]
fn empty_list<N: Pod + Receivable>(id: TypeId, basic: Basic) -> Option<Box<dyn NumberList>> {
    (id == TypeId::of::<Vec<N>>() && N::BASIC == Some(basic)).then(|| Box::new(Vec::<N>::new()) as _)
}

//! Pointer arguments. Each knows its parameter's name, for messages.

use std::cell::Cell;
use std::slice;

use super::constants::*;
use crate::errors::{Error, Result};

/// Nothing is mapped below this address, and the standard's special addresses all lie there.
const FIRST_PAGE: usize = 4096;

#[cold]
pub(super) fn null_pointer(name: &str) -> Error {
    Error::new(ERR_ARG, format!("{name} is a null pointer"))
}

/// A variable of the caller's.
pub type Out<T> = &'static Cell<T>;

/// # Safety
/// `pointer` is null or valid, as the module describes.
#[inline(always)]
pub(super) unsafe fn out<T>(pointer: *mut T, name: &'static str) -> Result<Out<T>> {
    // SAFETY: the caller's promise; a `Cell<T>` is laid out as a `T`.
    unsafe { pointer.cast::<Cell<T>>().as_ref() }.ok_or_else(|| null_pointer(name))
}

/// A variable that a nonblocking call sets when it completes, on whichever thread completes it.
pub struct Deferred(Out<i32>);

// SAFETY: the standard has the program leave the variable alone until the request is complete, which it is once.
unsafe impl Send for Deferred {}
// SAFETY: as above.
unsafe impl Sync for Deferred {}

impl Deferred {
    /// The variable must be the program's own, so not of a translated kind.
    pub fn new(variable: Out<i32>) -> Self {
        Deferred(variable)
    }

    pub fn set(&self, value: i32) {
        self.0.set(value);
    }
}

/// An array that the call reads. Its length comes from other arguments.
#[derive(Clone, Copy)]
pub struct Array<T> {
    start: *const T,
    pub name: &'static str,
}

impl<T> Array<T> {
    /// # Safety
    /// `start` is null or valid, as the module describes.
    pub(super) unsafe fn new(start: *const T, name: &'static str) -> Self {
        Array { start, name }
    }

    /// For comparison with special addresses such as `MPI_UNWEIGHTED`.
    pub fn address(&self) -> usize {
        self.start as usize
    }

    /// `len` must be the length that the standard gives this parameter.
    #[inline]
    pub fn slice(&self, len: usize) -> Result<&'static [T]> {
        match len {
            0 => Ok(&[]),
            _ if self.address() < FIRST_PAGE => Err(null_pointer(self.name)),
            // SAFETY: the promise made to `new`.
            _ => Ok(unsafe { slice::from_raw_parts(self.start, len) }),
        }
    }
}

/// An array that the call may write.
#[derive(Clone, Copy)]
pub struct ArrayOut<T: 'static>(Array<T>);

impl<T: Copy> ArrayOut<T> {
    /// # Safety
    /// `start` is null or valid, as the module describes.
    pub(super) unsafe fn new(start: *mut T, name: &'static str) -> Self {
        ArrayOut(Array { start, name })
    }

    pub fn address(&self) -> usize {
        self.0.address()
    }

    /// `len` must not exceed the length that the standard gives this parameter.
    #[inline]
    pub fn cells(&self, len: usize) -> Result<&'static [Cell<T>]> {
        Array { start: self.0.start.cast::<Cell<T>>(), name: self.0.name }.slice(len)
    }

    /// Writes the values that fit in `capacity` elements.
    pub fn write(&self, values: &[T], capacity: usize) -> Result<()> {
        self.cells(values.len().min(capacity))?.iter().zip(values).for_each(|(cell, value)| cell.set(*value));
        Ok(())
    }
}

impl<T> From<ArrayOut<T>> for Array<T> {
    fn from(array: ArrayOut<T>) -> Self {
        array.0
    }
}

/// An array of counts or displacements, of either width.
#[derive(Clone, Copy)]
pub enum Counts {
    Int(Array<i32>),
    Large(Array<i64>),
}

impl Counts {
    pub fn name(&self) -> &'static str {
        match self {
            Counts::Int(array) => array.name,
            Counts::Large(array) => array.name,
        }
    }

    /// `index` must be below the length that the standard gives this parameter.
    #[inline(always)]
    pub fn get(self, index: usize) -> Result<i64> {
        Ok(match self {
            Counts::Int(array) => array.slice(index + 1)?[index].into(),
            Counts::Large(array) => array.slice(index + 1)?[index],
        })
    }

    pub fn to_vec(self, len: usize) -> Result<Vec<i64>> {
        Ok(match self {
            Counts::Int(array) => array.slice(len)?.iter().map(|&count| count.into()).collect(),
            Counts::Large(array) => array.slice(len)?.to_vec(),
        })
    }
}

impl From<Array<i32>> for Counts {
    fn from(array: Array<i32>) -> Self {
        Counts::Int(array)
    }
}

impl From<Array<i64>> for Counts {
    fn from(array: Array<i64>) -> Self {
        Counts::Large(array)
    }
}

/// A count of the caller's, of either width.
#[derive(Clone, Copy)]
pub enum CountOut {
    Int(Out<i32>),
    Large(Out<i64>),
}

impl CountOut {
    pub fn get(self) -> i64 {
        match self {
            CountOut::Int(count) => count.get().into(),
            CountOut::Large(count) => count.get(),
        }
    }

    /// Stores `MPI_UNDEFINED` if there is no value, or if it does not fit.
    pub fn set(self, value: impl Into<Option<usize>>) {
        let value = value.into();
        match self {
            CountOut::Int(count) => count.set(value.and_then(|value| value.try_into().ok()).unwrap_or(UNDEFINED)),
            CountOut::Large(count) => {
                count.set(value.and_then(|value| value.try_into().ok()).unwrap_or(UNDEFINED.into()));
            }
        }
    }
}

impl From<Out<i32>> for CountOut {
    fn from(count: Out<i32>) -> Self {
        CountOut::Int(count)
    }
}

impl From<Out<i64>> for CountOut {
    fn from(count: Out<i64>) -> Self {
        CountOut::Large(count)
    }
}

/// A `void *`: a buffer, a value that the library only hands back, or the address of a variable.
#[derive(Clone, Copy)]
pub struct Address {
    value: usize,
    pub name: &'static str,
}

impl Address {
    /// # Safety
    /// `pointer` is valid for what the call does with it, as the module describes.
    #[inline(always)]
    pub(super) unsafe fn new(pointer: *mut u8, name: &'static str) -> Self {
        Address { value: pointer as usize, name }
    }

    pub fn value(self) -> usize {
        self.value
    }

    pub fn pointer(self) -> *mut u8 {
        self.value as *mut u8
    }

    pub fn is_in_place(self) -> bool {
        self.value == IN_PLACE
    }

    /// Whether there can be memory here: not for null, `MPI_IN_PLACE` and their like.
    pub fn may_be_mapped(self) -> bool {
        self.value >= FIRST_PAGE
    }

    /// The address of a block that the caller described by its displacement.
    pub fn offset(self, bytes: isize) -> Address {
        Address { value: self.value.wrapping_add_signed(bytes), ..self }
    }

    /// For a parameter that is declared `void *` but is the address of a pointer.
    pub fn pointer_variable(self) -> Result<Out<usize>> {
        // SAFETY: the promise made to `new`.
        unsafe { out(self.pointer().cast(), self.name) }
    }

    /// For a parameter that is the address of a string.
    pub fn text(self) -> super::Text {
        // SAFETY: the promise made to `new`.
        unsafe { super::Text::new(self.pointer(), self.name) }
    }

    /// For a parameter that is the address of room for a string.
    pub fn text_out(self) -> super::TextOut {
        // SAFETY: the promise made to `new`.
        unsafe { super::TextOut::new(self.pointer(), self.name) }
    }

    /// For a parameter that is the address of untyped bytes.
    pub fn bytes(self) -> ArrayOut<u8> {
        // SAFETY: the promise made to `new`.
        unsafe { ArrayOut::new(self.pointer(), self.name) }
    }
}

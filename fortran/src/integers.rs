//! Integers whose value or width differs between the languages.

use crate::{Integer, c, elements};

/// `MPI_UNDEFINED` stays.
fn from_one(index: i32) -> i32 {
    if index < 0 { index } else { index + 1 }
}

/// Receives a position in an array of requests.
pub struct Position<'a>(&'a Integer, i32);

impl<'a> Position<'a> {
    #[inline]
    pub fn new(variable: &'a Integer) -> Self {
        Position(variable, c::UNDEFINED)
    }

    #[inline]
    pub fn as_ptr(&mut self) -> *mut i32 {
        &mut self.1
    }
}

impl Drop for Position<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(from_one(self.1));
    }
}

/// Converts the positions that `MPI_Waitsome` or its like has stored, and passes on the code that it returned.
pub unsafe fn count_from_one(indices: *mut i32, count: &Integer, code: i32) -> i32 {
    if code == c::SUCCESS || code == c::ERR_IN_STATUS {
        // SAFETY: the call has just written this many.
        unsafe { elements(indices, count.get().into()) }.iter().for_each(|index| index.set(from_one(index.get())));
    }
    code
}

/// Displacements for the functions that MPI-3 removed, which take them as default integers.
pub fn widened(values: &[Integer]) -> Vec<i64> {
    values.iter().map(|value| value.get().into()).collect()
}

/// Receives an address from such a function. Only its low half fits, which still gives the right differences.
pub struct Narrowed<'a>(&'a Integer, i64);

impl<'a> Narrowed<'a> {
    pub fn new(variable: &'a Integer) -> Self {
        Narrowed(variable, 0)
    }

    pub fn as_ptr(&mut self) -> *mut i64 {
        &mut self.1
    }
}

impl Drop for Narrowed<'_> {
    fn drop(&mut self) {
        self.0.set(self.1 as i32);
    }
}

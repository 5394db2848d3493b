//! Arrays of handles, or of integers that may be constants, in the ABI that the program called.

use std::cell::Cell;

use super::{Abi, ArrayOut, Out, Translated};
use crate::errors::Result;

/// An array that the call reads or writes. Its length comes from other arguments.
pub enum Values<K: Translated> {
    Standard(ArrayOut<K::Value>),
    Mpich(ArrayOut<K::Mpich>),
}

/// The elements of [`Values`].
pub enum Elements<K: Translated> {
    Standard(&'static [Cell<K::Value>]),
    Mpich(&'static [Cell<K::Mpich>]),
}

impl<K: Translated> Values<K> {
    /// # Safety
    /// `start` is null or valid, as the module describes.
    #[inline(always)]
    pub(super) unsafe fn new(start: *mut u8, name: &'static str, abi: Abi) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            match abi {
                Abi::Standard => Values::Standard(ArrayOut::new(start.cast(), name)),
                Abi::Mpich => Values::Mpich(ArrayOut::new(start.cast(), name)),
            }
        }
    }

    /// `len` must not exceed the length that the standard gives this parameter.
    #[inline]
    pub fn elements(self, len: usize) -> Result<Elements<K>> {
        Ok(match self {
            Values::Standard(array) => Elements::Standard(array.cells(len)?),
            Values::Mpich(array) => Elements::Mpich(array.cells(len)?),
        })
    }

    /// For comparison with special addresses such as `MPI_ERRCODES_IGNORE`.
    pub fn address(self) -> usize {
        match self {
            Values::Standard(array) => array.address(),
            Values::Mpich(array) => array.address(),
        }
    }

    pub fn to_vec(self, len: usize) -> Result<Vec<K::Value>> {
        Ok(self.elements(len)?.iter().collect())
    }

    /// Writes the values that fit in `capacity` elements.
    pub fn write(self, values: &[K::Value], capacity: usize) -> Result<()> {
        match self {
            Values::Standard(array) => array.write(values, capacity),
            Values::Mpich(array) => array.write(&values.iter().copied().map(K::to_mpich).collect::<Vec<_>>(), capacity),
        }
    }
}

impl<K: Translated> Elements<K> {
    #[inline(always)]
    pub fn get(self, index: usize) -> K::Value {
        match self {
            Elements::Standard(cells) => cells[index].get(),
            Elements::Mpich(cells) => K::from_mpich(cells[index].get()),
        }
    }

    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = K::Value> {
        let len = match self {
            Elements::Standard(cells) => cells.len(),
            Elements::Mpich(cells) => cells.len(),
        };
        (0..len).map(move |index| self.get(index))
    }

    /// The index of the first element from `start` on that is `wanted`.
    #[inline(always)]
    pub fn position(self, start: usize, wanted: impl Fn(K::Value) -> bool) -> Option<usize> {
        let found = match self {
            Elements::Standard(cells) => cells[start..].iter().position(|cell| wanted(cell.get())),
            Elements::Mpich(cells) => cells[start..].iter().position(|cell| wanted(K::from_mpich(cell.get()))),
        };
        found.map(|found| start + found)
    }

    /// Lets `action` treat one element as a variable, which it must not keep.
    #[inline(always)]
    pub fn update<R>(self, index: usize, action: impl FnOnce(Out<K::Value>) -> R) -> R {
        let stand_in = Cell::new(self.get(index));
        // SAFETY: like every wrapper, the variable is used only for as long as the call that was given it.
        let outcome = action(unsafe { &*std::ptr::from_ref(&stand_in) });
        match self {
            Elements::Standard(cells) => cells[index].set(stand_in.get()),
            Elements::Mpich(cells) => cells[index].set(K::to_mpich(stand_in.get())),
        }
        outcome
    }
}

// Deriving these would demand them of `K`.
impl<K: Translated> Copy for Values<K> {}
impl<K: Translated> Copy for Elements<K> {}

impl<K: Translated> Clone for Values<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: Translated> Clone for Elements<K> {
    fn clone(&self) -> Self {
        *self
    }
}

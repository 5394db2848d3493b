//! Translation between MPICH's ABI and the standard one, whose values are the only ones that the library uses.
//!
//! Handles that are made at run time are the same in both, so only constants are translated.

use super::constants::*;
use super::{DatatypeHandle, Handle};

/// The ABI that a program called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Abi {
    Standard,
    Mpich,
}

/// A kind of handle or integer whose constants differ between the ABIs. The tables generate the implementations.
pub trait Translated: 'static {
    type Value: Copy + PartialEq;
    type Mpich: Copy;
    /// A value that no call produces.
    const UNSET: Self::Value;

    fn from_mpich(value: Self::Mpich) -> Self::Value;
    fn to_mpich(value: Self::Value) -> Self::Mpich;
}

impl Abi {
    /// An integer as the program knows it.
    #[inline(always)]
    pub fn encode<K: Translated<Value = i32, Mpich = i32>>(self, value: i32) -> i32 {
        if self == Abi::Standard { value } else { K::to_mpich(value) }
    }

    /// An integer of the program's as the library knows it.
    #[inline(always)]
    pub fn decode<K: Translated<Value = i32, Mpich = i32>>(self, value: i32) -> i32 {
        if self == Abi::Standard { value } else { K::from_mpich(value) }
    }

    /// The value of any handle as the program knows it. An `int` handle is the low half, in registers and in memory.
    pub fn encode_handle(self, value: usize) -> usize {
        if self == Abi::Standard { value } else { kind::handle_to_mpich(value) as usize }
    }

    /// The handle that the program knows as this `int`.
    pub fn decode_handle<K: super::Kind>(self, value: i32) -> Handle<K> {
        if self == Abi::Standard { Handle::new(value as usize) } else { K::from_mpich_int(value) }
    }
}

/// The kinds of `table/kinds.txt`.
pub mod kind {
    use super::super::*;
    use super::{FROM_MPICH_ERRORS, TO_MPICH_ERRORS, datatype_from_mpich, shift_added_code};

    include!(concat!(env!("OUT_DIR"), "/kinds.rs"));
}

const TO_MPICH_ERRORS: i64 = (MPICH_ERR_LASTCODE - ERR_LASTCODE) as i64;
const FROM_MPICH_ERRORS: i64 = -TO_MPICH_ERRORS;

/// The codes that a program adds follow `MPI_ERR_LASTCODE`, which differs. Rotating them keeps every value distinct.
fn shift_added_code(code: i32, by: i64) -> i32 {
    let (first, end) = (i64::from(ERR_LASTCODE), i64::from(i32::MAX) + 1);
    if code < ERR_LASTCODE { code } else { (first + (i64::from(code) - first + by).rem_euclid(end - first)) as i32 }
}

/// One look-up, because every message passes here. The low byte tells MPICH's named datatypes apart, except for
/// the pairs, which the top bit does.
#[inline(always)]
fn datatype_from_mpich(value: i32) -> DatatypeHandle {
    const fn slot(value: i32) -> usize {
        (value as u32 & 0x7f | value as u32 >> 24 & 0x80) as usize
    }
    static SLOTS: [(i32, u32); 256] = {
        let (mut slots, mut index) = ([(0, 0); 256], 0);
        while index < kind::DATATYPES.len() {
            let (mpich, standard) = kind::DATATYPES[index];
            assert!(slots[slot(mpich)].0 == 0, "two datatypes share a slot");
            slots[slot(mpich)] = (mpich, standard);
            index += 1;
        }
        slots
    };
    let (mpich, standard) = SLOTS[slot(value)];
    Handle::new(if mpich == value { standard } else { value as u32 } as usize)
}

/// `MPI_IN_PLACE` and `MPI_BUFFER_AUTOMATIC` are 1 and 2 in one ABI, and -1 and -2 in the other. They change places,
/// because an empty Rust or Julia array may well lie at address 1.
#[inline(always)]
pub(super) fn swap_special_address(address: *mut u8) -> *mut u8 {
    let is_special = (address as usize).wrapping_add(BUFFER_AUTOMATIC) <= 2 * BUFFER_AUTOMATIC;
    if is_special { (address as usize).wrapping_neg() as *mut u8 } else { address }
}

/// A stand-in, with the standard ABI's value, for a variable of MPICH's ABI. Dropping it stores what the call set.
pub(super) struct StandIn<K: Translated> {
    variable: *mut K::Mpich,
    initial: K::Value,
    value: K::Value,
}

impl<K: Translated> StandIn<K> {
    /// For a variable that may be uninitialized, and so is not read.
    ///
    /// # Safety
    /// `variable` is null or valid until this is dropped.
    #[inline(always)]
    pub unsafe fn output(variable: *mut K::Mpich) -> Self {
        StandIn { variable, initial: K::UNSET, value: K::UNSET }
    }

    /// # Safety
    /// As for [`StandIn::output`].
    #[inline(always)]
    pub unsafe fn inout(variable: *mut K::Mpich) -> Self {
        // SAFETY: the caller's promise.
        let value = unsafe { variable.as_ref() }.map_or(K::UNSET, |&value| K::from_mpich(value));
        StandIn { variable, initial: value, value }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> *mut K::Value {
        if self.variable.is_null() { std::ptr::null_mut() } else { &raw mut self.value }
    }
}

impl<K: Translated> Drop for StandIn<K> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.value != self.initial {
            // SAFETY: the promise made on creation; the value of a null variable cannot have changed.
            unsafe { self.variable.write(K::to_mpich(self.value)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loses_nothing<K: Translated<Value = i32, Mpich = i32>>() {
        let near = |middle: i32| middle - 1100..=middle + 1100;
        for value in [0, ERR_LASTCODE, MPICH_ERR_LASTCODE, i32::MAX - 1100].into_iter().flat_map(near) {
            assert_eq!(K::from_mpich(K::to_mpich(value)), value);
            assert_eq!(K::to_mpich(K::from_mpich(value)), value);
        }
    }

    /// Otherwise a value that is invalid in MPICH's ABI could be taken for a constant of the standard's.
    #[test]
    fn no_two_integers_get_the_same_value() {
        loses_nothing::<kind::Rank>();
        loses_nothing::<kind::Error>();
        loses_nothing::<kind::Keyval>();
        loses_nothing::<kind::ThreadLevel>();
        loses_nothing::<kind::Amode>();
        loses_nothing::<kind::Assertion>();
    }

    #[test]
    fn added_error_codes_follow_the_last_code_of_each_abi() {
        assert_eq!(kind::Error::to_mpich(ERR_LASTCODE + 1), 0x4000_0000);
    }
}

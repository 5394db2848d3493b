//! Atomic instructions on words of 1, 2, 4 or 8 bytes. Values are little-endian, as on every supported target.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;

use crate::rma::{Effect, Element};

/// An aligned word of a part.
#[derive(Clone, Copy)]
pub enum Word<'a> {
    One(&'a AtomicU8),
    Two(&'a AtomicU16),
    Four(&'a AtomicU32),
    Eight(&'a AtomicU64),
}

impl Word<'_> {
    /// Whether a word of this size can lie there.
    #[inline(always)]
    pub fn fits(address: usize, size: usize) -> bool {
        matches!(size, 1 | 2 | 4 | 8) && address & (size - 1) == 0
    }

    /// # Safety
    /// It [fits](Self::fits), and the memory stays valid while the word is used.
    #[inline(always)]
    pub unsafe fn at(address: usize, size: usize) -> Self {
        let pointer = ptr::with_exposed_provenance_mut::<u8>(address);
        // SAFETY: the caller's promise.
        unsafe {
            match size {
                8 => Self::Eight(AtomicU64::from_ptr(pointer.cast())),
                4 => Self::Four(AtomicU32::from_ptr(pointer.cast())),
                2 => Self::Two(AtomicU16::from_ptr(pointer.cast())),
                _ => Self::One(AtomicU8::from_ptr(pointer)),
            }
        }
    }

    #[inline(always)]
    fn size(self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Two(_) => 2,
            Self::Four(_) => 4,
            Self::Eight(_) => 8,
        }
    }

    #[inline(always)]
    fn load(self) -> u64 {
        match self {
            Self::One(word) => word.load(Acquire).into(),
            Self::Two(word) => word.load(Acquire).into(),
            Self::Four(word) => word.load(Acquire).into(),
            Self::Eight(word) => word.load(Acquire),
        }
    }

    #[inline(always)]
    fn store(self, value: u64) {
        match self {
            Self::One(word) => word.store(value as u8, Release),
            Self::Two(word) => word.store(value as u16, Release),
            Self::Four(word) => word.store(value as u32, Release),
            Self::Eight(word) => word.store(value, Release),
        }
    }

    #[inline(always)]
    fn swap(self, value: u64) -> u64 {
        match self {
            Self::One(word) => word.swap(value as u8, SeqCst).into(),
            Self::Two(word) => word.swap(value as u16, SeqCst).into(),
            Self::Four(word) => word.swap(value as u32, SeqCst).into(),
            Self::Eight(word) => word.swap(value, SeqCst),
        }
    }

    #[inline(always)]
    fn add(self, value: u64) -> u64 {
        match self {
            Self::One(word) => word.fetch_add(value as u8, SeqCst).into(),
            Self::Two(word) => word.fetch_add(value as u16, SeqCst).into(),
            Self::Four(word) => word.fetch_add(value as u32, SeqCst).into(),
            Self::Eight(word) => word.fetch_add(value, SeqCst),
        }
    }

    /// Returns what the word held.
    #[inline(always)]
    pub fn compare_swap(self, expected: u64, new: u64) -> u64 {
        fn either<T: Into<u64>>(outcome: Result<T, T>) -> u64 {
            outcome.unwrap_or_else(|seen| seen).into()
        }
        match self {
            Self::One(word) => either(word.compare_exchange(expected as u8, new as u8, SeqCst, SeqCst)),
            Self::Two(word) => either(word.compare_exchange(expected as u16, new as u16, SeqCst, SeqCst)),
            Self::Four(word) => either(word.compare_exchange(expected as u32, new as u32, SeqCst, SeqCst)),
            Self::Eight(word) => either(word.compare_exchange(expected, new, SeqCst, SeqCst)),
        }
    }

    /// Applies an effect to a word that is one element, and returns what it held. `None` if it has no meaning.
    #[inline(always)]
    pub fn update(self, basic: Basic, effect: Effect, operand: u64) -> Option<u64> {
        use Basic::*;
        Some(match (effect, basic) {
            (Effect::Read, _) => self.load(),
            (Effect::Replace, _) => self.swap(operand),
            (Effect::Combine(Op::Sum), I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64) => self.add(operand),
            _ => self.combine(&effect.kernel(Element::from(basic))?, self.load(), operand),
        })
    }

    /// Combines each element in the word with the operand's, guessing that it holds `old`. Returns what it did hold.
    fn combine(self, kernel: &Kernel, mut old: u64, operand: u64) -> u64 {
        loop {
            let mut new = 0u64;
            let (into, count) = ((&raw mut new).cast(), self.size() / kernel.element_size());
            // SAFETY: the elements take no more than the eight bytes that each variable has.
            unsafe { kernel.combine(into, (&raw const old).cast(), (&raw const operand).cast(), count, [false; 3]) };
            match self.compare_swap(old, new) {
                seen if seen == old => return old,
                seen => old = seen,
            }
        }
    }
}

/// The value of up to eight bytes.
#[inline(always)]
fn value(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(whole) => u64::from_le_bytes(whole),
        Err(_) => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

#[inline(always)]
fn set(bytes: &mut [u8], value: u64) {
    match <&mut [u8; 8]>::try_from(&mut *bytes) {
        Ok(whole) => *whole = value.to_le_bytes(),
        Err(_) => bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new),
    }
}

/// Elements in a row, each of which is a word. Small ones are handled eight bytes at a time.
pub struct Row<'a> {
    address: usize,
    len: usize,
    element: usize,
    memory: PhantomData<&'a AtomicU8>,
}

impl<'a> Row<'a> {
    /// The most bytes of one row.
    pub const LONGEST: usize = 512;

    /// # Safety
    /// As for [`Word::at`], for each element in the `len` bytes, which are a whole number of them.
    pub unsafe fn at(address: usize, len: usize, element: usize) -> Self {
        Self { address, len, element, memory: PhantomData }
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(Word<'a>, std::ops::Range<usize>)) {
        let mut done = 0;
        while done < self.len {
            let address = self.address + done;
            // SAFETY: the word is whole elements of the row, and aligned.
            unsafe {
                if self.len - done >= 8 && Word::fits(address, 8) {
                    visit(Word::at(address, 8), done..done + 8);
                    done += 8;
                } else {
                    visit(Word::at(address, self.element), done..done + self.element);
                    done += self.element;
                }
            }
        }
    }

    pub fn load(&self, old: &mut [u8]) {
        self.for_each(|word, place| set(&mut old[place], word.load()));
    }

    pub fn store(&self, new: &[u8]) {
        self.for_each(|word, place| word.store(value(&new[place])));
    }

    pub fn swap(&self, new: &[u8], old: &mut [u8]) {
        self.for_each(|word, place| set(&mut old[place.clone()], word.swap(value(&new[place]))));
    }

    /// Computes on a snapshot with the vector loop, and then only has to install each word.
    pub fn combine(&self, kernel: &Kernel, operand: &[u8], old: &mut [u8]) {
        let mut new = [0; Self::LONGEST];
        let (new, operand, old) = (&mut new[..self.len], &operand[..self.len], &mut old[..self.len]);
        self.load(old);
        let count = self.len / kernel.element_size();
        // SAFETY: each slice has just been cut to the length of the row.
        unsafe { kernel.combine(new.as_mut_ptr(), old.as_ptr(), operand.as_ptr(), count, [false; 3]) };
        self.for_each(|word, place| {
            let expected = value(&old[place.clone()]);
            let seen = word.compare_swap(expected, value(&new[place.clone()]));
            if seen != expected {
                set(&mut old[place.clone()], word.combine(kernel, seen, value(&operand[place])));
            }
        });
    }
}

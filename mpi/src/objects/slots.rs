//! Gives values handles that are checked by one look-up.
//!
//! A handle is 31 bits: the tag of its kind, a generation, and an index. The generation changes whenever a slot is
//! reused, so a freed handle stays invalid until its slot has been used 16 more times.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

use crate::abi::{ERR_NO_MEM, Handle, Kind};
use crate::errors::{Error, Result};

const INDEX_BITS: u32 = 23;
const GENERATION_BITS: u32 = 4;
const TAG_SHIFT: u32 = INDEX_BITS + GENERATION_BITS;
const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;
const GENERATION_MASK: u32 = ((1 << GENERATION_BITS) - 1) << INDEX_BITS;

/// [`Slots::insert_fresh`] takes turns among at least this many slots.
const ROTATING_SLOTS: usize = 4096;

struct Slot<T> {
    /// The handle of the present value, or of the next.
    handle: u32,
    value: Option<T>,
}

/// Values of one kind, by handle.
pub struct Slots<K, T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    /// Where in `vacant` [`Slots::insert_fresh`] last took a slot.
    rotation: usize,
    kind: PhantomData<K>,
}

impl<K: Kind, T> Slots<K, T> {
    /// The values that handles of this kind may have.
    pub const HANDLES: Range<i32> = (K::TAG << TAG_SHIFT) as i32..((K::TAG + 1) << TAG_SHIFT) as i32;

    pub const fn new() -> Self {
        Slots { slots: Vec::new(), vacant: Vec::new(), rotation: 0, kind: PhantomData }
    }

    #[inline(always)]
    pub fn insert(&mut self, make: impl FnOnce(Handle<K>) -> T) -> Result<Handle<K>> {
        let index = match self.vacant.pop() {
            Some(index) => index,
            None => self.grow()?,
        };
        let slot = &mut self.slots[index as usize];
        let handle = Handle::new(slot.handle as usize);
        // The slot is vacant, so there is nothing to drop; saying so keeps that code off the fast path.
        std::mem::forget(slot.value.replace(make(handle)));
        Ok(handle)
    }

    /// Inserts under a handle that `is_held` does not claim, and that has not been given out for a long time. This is
    /// for values whose handles the program may use after it has freed them.
    pub fn insert_fresh(&mut self, value: T, is_held: impl Fn(Handle<K>) -> bool) -> Result<Handle<K>> {
        let mut fewest = ROTATING_SLOTS;
        loop {
            while self.vacant.len() < fewest {
                let index = self.grow()?;
                self.vacant.push(index);
            }
            let last = self.vacant.len() - 1;
            self.rotation = (self.rotation + 1) % last;
            if !is_held(Handle::new(self.slots[self.vacant[self.rotation] as usize].handle as usize)) {
                self.vacant.swap(self.rotation, last);
                return self.insert(|_| value);
            }
            fewest = self.vacant.len() + 1;
        }
    }

    #[cold]
    fn grow(&mut self) -> Result<u32> {
        let index = self.slots.len() as u32;
        if index > INDEX_MASK {
            return Err(Error::new(ERR_NO_MEM, format!("all {index} {} handles are in use", K::NOUN)));
        }
        self.slots.push(Slot { handle: K::TAG << TAG_SHIFT | index, value: None });
        Ok(index)
    }

    #[inline(always)]
    pub fn find(&self, handle: Handle<K>) -> Option<&T> {
        let slot = self.slots.get(handle.value() & INDEX_MASK as usize)?;
        slot.value.as_ref().filter(|_| slot.handle as usize == handle.value())
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle<K>) -> Result<&T> {
        self.find(handle).ok_or_else(|| handle.invalid())
    }

    #[inline(always)]
    fn slot_mut(&mut self, handle: Handle<K>) -> Option<&mut Slot<T>> {
        self.slots.get_mut(handle.value() & INDEX_MASK as usize).filter(|slot| slot.handle as usize == handle.value())
    }

    #[inline(always)]
    pub fn get_mut(&mut self, handle: Handle<K>) -> Result<&mut T> {
        self.slot_mut(handle).and_then(|slot| slot.value.as_mut()).ok_or_else(|| handle.invalid())
    }

    #[inline(always)]
    pub fn take(&mut self, handle: Handle<K>) -> Option<T> {
        let slot = self.slot_mut(handle)?;
        let (value, old) = (slot.value.take()?, slot.handle);
        slot.handle = old & !GENERATION_MASK | (old + (1 << INDEX_BITS)) & GENERATION_MASK;
        // Growing the list may unwind, and guarding the value against that would cost the fast path a copy of it.
        let value = ManuallyDrop::new(value);
        self.vacant.push(old & INDEX_MASK);
        Some(ManuallyDrop::into_inner(value))
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle<K>) -> Result<T> {
        self.take(handle).ok_or_else(|| handle.invalid())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{CommKind, GroupKind};

    #[test]
    fn a_freed_handle_stays_invalid_when_its_slot_is_reused() {
        let mut slots = Slots::<CommKind, u32>::new();
        let first = slots.insert(|_| 0).unwrap();
        slots.remove(first).unwrap();
        for value in 1..16 {
            let handle = slots.insert(|_| value).unwrap();
            assert!(slots.get(first).is_err() && slots.remove(first).is_err());
            assert!(i32::try_from(handle.value()).is_ok());
            assert_eq!(slots.remove(handle).unwrap(), value);
        }
    }

    #[test]
    fn fresh_handles_do_not_repeat_for_a_long_time() {
        let (mut slots, mut seen) = (Slots::<CommKind, ()>::new(), std::collections::HashSet::new());
        for turn in 0..100_000 {
            // At first no handle is held, and later all that were ever given out are.
            let handle = slots.insert_fresh((), |handle| turn > 50_000 && seen.contains(&handle.value())).unwrap();
            assert!(seen.insert(handle.value()), "turn {turn}");
            slots.remove(handle).unwrap();
        }
    }

    #[test]
    fn foreign_values_are_refused() {
        let (mut comms, mut groups) = (Slots::<CommKind, ()>::new(), Slots::<GroupKind, ()>::new());
        let (comm, group) = (comms.insert(|_| ()).unwrap(), groups.insert(|_| ()).unwrap());
        assert!(comms.get(comm).is_ok());
        for value in [0, group.value(), comm.value() + 1, comm.value() | 1 << 40, usize::MAX] {
            assert!(comms.get(Handle::new(value)).is_err());
        }
    }
}

//! The table of operations. Unlike a general slab it builds an entry in place, which a burst of receives feels.

use std::ops::{Index, IndexMut};

use super::message::Key;
use super::operation::{Body, Operation, Owner};
use super::{Request, Status};

/// A vacant entry is a finished operation that no request names.
const VACANT: Operation = Operation {
    request: Request(u64::MAX),
    key: Key { context: 0, peer: 0, tag: 0 },
    owner: Owner::Nobody,
    body: Body::Done(Ok(Status::CANCELLED)),
};

#[derive(Default)]
pub(crate) struct Operations {
    entries: Vec<Operation>,
    vacant: Vec<u32>,
    serial: u32,
}

impl Operations {
    /// `body` is made last, so that it can be written straight into the table.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, owner: Owner, body: impl FnOnce() -> Body) -> &Operation {
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.serial = self.serial.wrapping_add(1).max(1);
        let entry = &mut self.entries[slot as usize];
        (entry.request, entry.key, entry.owner) = (Request(u64::from(self.serial) << 32 | u64::from(slot)), key, owner);
        // A vacant entry owns nothing.
        std::mem::forget(std::mem::replace(&mut entry.body, body()));
        entry
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let len = self.entries.len();
        self.entries.resize_with((2 * len).max(32), || VACANT);
        self.vacant.reserve(self.entries.len());
        self.vacant.extend((len as u32 + 1..self.entries.len() as u32).rev());
        len as u32
    }

    pub fn remove(&mut self, slot: usize) -> Operation {
        self.vacant.push(slot as u32);
        std::mem::replace(&mut self.entries[slot], VACANT)
    }

    /// Frees an entry whose body is a success, and so owns nothing.
    #[inline(always)]
    pub fn remove_succeeded(&mut self, slot: usize) {
        self.entries[slot].request = VACANT.request;
        self.vacant.push(slot as u32);
    }

    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<&Operation> {
        self.entries.get(slot)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: usize) -> Option<&mut Operation> {
        self.entries.get_mut(slot)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Operation)> {
        self.entries.iter().enumerate().filter(|(slot, entry)| entry.request.slot() == *slot)
    }
}

impl Index<usize> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, slot: usize) -> &Operation {
        &self.entries[slot]
    }
}

impl IndexMut<usize> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut Operation {
        &mut self.entries[slot]
    }
}

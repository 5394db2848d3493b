//! Handles that stay safe to use after, and while, another thread frees them.
//!
//! A handle is a slot's index below a serial number that is never used again. Slots are never freed.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use ringmesh_engine::{Error, ErrorKind, Result};

use crate::error::{invalid, lock};

const CHUNK: usize = 64;
const CHUNKS: usize = 2048;
const SLOTS: usize = CHUNK * CHUNKS;

/// One for all tables, so that a stream is never taken for a communicator.
static SERIAL: AtomicUsize = AtomicUsize::new(1);

/// `ecclComm_t`, `topsStream_t` or `topsEvent_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub const NULL: Self = Self(0);
}

/// On cache lines of its own, since ranks may be threads.
#[repr(align(128))]
struct Slot<T> {
    /// The handle that names it, or 0.
    handle: AtomicUsize,
    /// Whether it has a user. That one leaves by a plain store; only further ones pay for counting.
    in_use: AtomicBool,
    further_users: AtomicU32,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: the value is written only while no handle names the slot and no user that saw one is left.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

struct Vacancies {
    freed: Vec<usize>,
    never_used: usize,
}

pub struct Table<T> {
    /// What it holds, for errors.
    noun: &'static str,
    chunks: [OnceLock<Box<[Slot<T>; CHUNK]>>; CHUNKS],
    vacancies: Mutex<Vacancies>,
}

/// Keeps a value in its slot. Hold it only across calls that whoever removes the value can bring to an end.
pub struct Guard<'a, T> {
    slot: &'a Slot<T>,
    first: bool,
}

impl<T> Table<T> {
    pub const fn new(noun: &'static str) -> Self {
        let vacancies = Mutex::new(Vacancies { freed: Vec::new(), never_used: 0 });
        Self { noun, chunks: [const { OnceLock::new() }; CHUNKS], vacancies }
    }

    pub fn insert(&self, value: T) -> Result<Handle> {
        let mut vacancies = lock(&self.vacancies);
        let index = match vacancies.freed.pop() {
            Some(index) => index,
            None if vacancies.never_used < SLOTS => {
                vacancies.never_used += 1;
                vacancies.never_used - 1
            }
            None => return Err(Error::new(ErrorKind::System, format!("{SLOTS} {}s exist already", self.noun))),
        };
        let empty = |_| Slot { handle: 0.into(), in_use: false.into(), further_users: 0.into(), value: None.into() };
        let slot = &self.chunks[index / CHUNK].get_or_init(|| Box::new(std::array::from_fn(empty)))[index % CHUNK];
        let handle = SERIAL.fetch_add(1, Relaxed) * SLOTS + index;
        // SAFETY: the slot is vacant.
        unsafe { *slot.value.get() = Some(value) };
        // Pairs with the load in `get`.
        slot.handle.store(handle, Release);
        Ok(Handle(handle))
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Result<Guard<'_, T>> {
        let slot = self.slot(handle)?;
        // In one order with those of `remove`: either it sees this user, or this user sees that the handle is gone.
        let first = !slot.in_use.swap(true, SeqCst);
        if !first {
            slot.further_users.fetch_add(1, SeqCst);
        }
        let guard = Guard { slot, first };
        if slot.handle.load(SeqCst) == handle.0 { Ok(guard) } else { Err(self.unknown(handle)) }
    }

    /// Makes the handle stale, calls `evict`, waits for the value's users, and takes it out.
    pub fn remove(&self, handle: Handle, evict: impl FnOnce(&T)) -> Result<T> {
        let guard = self.get(handle)?;
        let slot = guard.slot;
        slot.handle.compare_exchange(handle.0, 0, SeqCst, SeqCst).map_err(|_| self.unknown(handle))?;
        evict(&guard);
        drop(guard);
        while slot.in_use.load(SeqCst) || slot.further_users.load(SeqCst) != 0 {
            thread::sleep(Duration::from_micros(200));
        }
        // SAFETY: the users have left, and later ones will see that the handle is gone.
        let value = unsafe { (*slot.value.get()).take() };
        lock(&self.vacancies).freed.push(handle.0 % SLOTS);
        value.ok_or_else(|| self.unknown(handle))
    }

    #[inline(always)]
    fn slot(&self, handle: Handle) -> Result<&Slot<T>> {
        let chunk = self.chunks[handle.0 % SLOTS / CHUNK].get().filter(|_| handle != Handle::NULL);
        chunk.map(|chunk| &chunk[handle.0 % CHUNK]).ok_or_else(|| self.unknown(handle))
    }

    #[cold]
    fn unknown(&self, handle: Handle) -> Error {
        match handle {
            Handle::NULL => invalid(format!("the {} is null", self.noun)),
            _ => invalid(format!("{:#x} is no {}: it has been freed, or never was one", handle.0, self.noun)),
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `get` hands out a guard only after seeing the handle, and from then on the value stays.
        unsafe { (*self.slot.value.get()).as_ref().unwrap_unchecked() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Both pair with the loads in `remove`.
        if self.first {
            self.slot.in_use.store(false, Release);
        } else {
            self.slot.further_users.fetch_sub(1, Release);
        }
    }
}

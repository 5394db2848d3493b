//! Requests: the names of operations in progress, and how those ended.

use std::ops::{Index, IndexMut};
use std::task::Waker;

use crate::{Error, Result};

/// Names an operation. A stale one names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub(crate) u64);

impl Request {
    /// Stands for any operation that succeeded at once and has nothing to tell.
    pub const COMPLETE: Self = Self(0);
    const VACANT: Self = Self(u64::MAX);

    #[inline(always)]
    fn slot(self) -> usize {
        self.0 as u32 as usize
    }

    /// It counts the operations of an engine, from 1, and wraps around.
    pub(crate) fn serial(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// What a finished operation has to tell. Only `cancelled` has meaning for other operations than receives and probes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The message's tag.
    pub tag: i32,
    /// How many packed bytes were stored; for a probe, how many were sent.
    pub bytes: usize,
    /// How many packed bytes were sent.
    pub sent: usize,
    /// What the sender gave to [`Buffer::with_type_tag`](crate::Buffer::with_type_tag), or 0.
    pub type_tag: u32,
    /// The operation was cancelled before it matched.
    pub cancelled: bool,
    /// The message was longer than the buffer, and the rest was dropped.
    pub truncated: bool,
}

/// Who learns that an operation has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// Whoever holds the request. The entry stays until its outcome is taken.
    Caller,
    /// The entry is freed when the operation ends.
    Nobody,
    /// A larger operation of a higher layer, which knows it by this token.
    Parent(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Pending,
    /// Still pending, but a wait for it returns the entry's error.
    Interrupted,
    Done,
}

pub(crate) struct Entry<B> {
    pub request: Request,
    pub owner: Owner,
    phase: Phase,
    pub status: Status,
    error: Option<Error>,
    waker: Option<Waker>,
    /// What the layer that runs the operation keeps. It is the default once that has ended.
    pub body: B,
}

/// The table of requests. Unlike a general slab it builds an entry in place, which a burst of receives feels.
#[derive(Default)]
pub(crate) struct Requests<B> {
    entries: Vec<Entry<B>>,
    vacant: Vec<u32>,
    serial: u32,
    /// How many operations have not ended, and how many have.
    pub pending: usize,
    pub finished: u64,
    /// How many entries have a waker.
    pub wakers: usize,
    /// A waker may be the user's code, so it is neither called nor dropped here, under the engine's lock.
    pub to_wake: Vec<Waker>,
}

impl<B: Default> Requests<B> {
    /// `body` is made last, so that it can be written straight into the table.
    #[inline(always)]
    pub fn begin(&mut self, owner: Owner, body: impl FnOnce() -> B) -> Request {
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.serial = self.serial.wrapping_add(1).max(1);
        self.pending += 1;
        let (entry, request) =
            (&mut self.entries[slot as usize], Request(u64::from(self.serial) << 32 | u64::from(slot)));
        (entry.request, entry.owner, entry.phase, entry.status) = (request, owner, Phase::Pending, Status::default());
        // The body of a vacant entry owns nothing.
        std::mem::forget(std::mem::replace(&mut entry.body, body()));
        request
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let len = self.entries.len();
        self.entries.resize_with((2 * len).max(32), || Entry {
            request: Request::VACANT,
            owner: Owner::Nobody,
            phase: Phase::Done,
            status: Status::default(),
            error: None,
            waker: None,
            body: B::default(),
        });
        self.vacant.reserve(self.entries.len());
        self.vacant.extend((len as u32 + 1..self.entries.len() as u32).rev());
        len as u32
    }

    /// The entry of an operation that has not ended.
    #[inline(always)]
    pub fn get(&self, request: Request) -> Option<&Entry<B>> {
        self.entries.get(request.slot()).filter(|entry| entry.request == request && entry.phase != Phase::Done)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, request: Request) -> Option<&mut Entry<B>> {
        self.entries.get_mut(request.slot()).filter(|entry| entry.request == request && entry.phase != Phase::Done)
    }

    /// All operations that have not ended. This walks the whole table.
    pub fn iter(&self) -> impl Iterator<Item = &Entry<B>> {
        self.entries.iter().filter(|entry| entry.phase != Phase::Done)
    }

    /// Whether a wait for it would return.
    #[inline(always)]
    pub fn is_ready(&self, request: Request) -> bool {
        self.get(request).is_none_or(|entry| entry.phase != Phase::Pending)
    }

    /// Ends a pending operation with the status in its entry, or with `error`.
    #[inline(always)]
    pub fn finish(&mut self, request: Request, error: Option<Error>) {
        let entry = &mut self.entries[request.slot()];
        (entry.phase, entry.body) = (Phase::Done, B::default());
        self.pending -= 1;
        self.finished += 1;
        if entry.owner == Owner::Caller {
            entry.error = error;
        } else {
            (entry.request, entry.error) = (Request::VACANT, None);
            self.vacant.push(request.slot() as u32);
        }
        if entry.waker.is_some() {
            self.replace_waker(request, None);
        }
    }

    /// Has waits for a pending operation return `error`, until it is resumed.
    pub fn interrupt(&mut self, request: Request, error: Error) {
        let entry = &mut self.entries[request.slot()];
        (entry.phase, entry.error) = (Phase::Interrupted, Some(error));
        self.finished += 1;
        self.replace_waker(request, None);
    }

    /// Undoes [`Self::interrupt`], for an operation that has not ended.
    #[inline]
    pub fn resume(&mut self, request: Request) {
        let entry = &mut self.entries[request.slot()];
        (entry.phase, entry.error) = (Phase::Pending, None);
    }

    /// What a wait returns, if it would. With `free`, the request of an operation that has ended becomes stale.
    #[inline(always)]
    pub fn outcome(&mut self, request: Request, free: bool) -> Option<Result<Status>> {
        let Some(entry) = self.entries.get_mut(request.slot()).filter(|entry| entry.request == request) else {
            return Some(Ok(Status::default()));
        };
        let error = match entry.phase {
            Phase::Pending => return None,
            Phase::Done if free => {
                entry.request = Request::VACANT;
                self.vacant.push(request.slot() as u32);
                entry.error.take()
            }
            _ => entry.error.clone(),
        };
        Some(error.map_or(Ok(entry.status), Err))
    }

    /// Frees an operation that has ended, if it succeeded and `accept` takes its status.
    #[inline(always)]
    pub fn free_if(&mut self, request: Request, accept: impl FnOnce(&Status) -> bool) -> bool {
        let Some(entry) = self.entries.get_mut(request.slot()).filter(|entry| entry.request == request) else {
            return accept(&Status::default());
        };
        let frees = entry.phase == Phase::Done && entry.error.is_none() && accept(&entry.status);
        if frees {
            entry.request = Request::VACANT;
            self.vacant.push(request.slot() as u32);
        }
        frees
    }

    /// Lets an operation go on by itself, and frees it when it ends.
    pub fn detach(&mut self, request: Request) {
        match self.get_mut(request) {
            Some(entry) => entry.owner = Owner::Nobody,
            None => _ = self.outcome(request, true),
        }
    }

    /// The operations that have a waker.
    pub fn awaited(&self) -> impl Iterator<Item = Request> {
        self.iter().filter(|entry| entry.waker.is_some()).map(|entry| entry.request)
    }

    /// Has `waker` woken when a wait for the operation would return. An earlier one is woken now.
    pub fn set_waker(&mut self, request: Request, waker: Waker) {
        if self.is_ready(request) { self.to_wake.push(waker) } else { self.replace_waker(request, Some(waker)) }
    }

    /// Wakes whoever waits for a pending operation.
    pub fn wake(&mut self, request: Request) {
        self.replace_waker(request, None);
    }

    /// Takes back a waker of the engine's own.
    pub fn clear_waker(&mut self, request: Request, waker: &Waker) {
        let taken = self.get_mut(request).and_then(|entry| entry.waker.take_if(|set| set.data() == waker.data()));
        self.wakers -= usize::from(taken.is_some());
    }

    #[cold]
    fn replace_waker(&mut self, request: Request, waker: Option<Waker>) {
        self.wakers += usize::from(waker.is_some());
        if let Some(earlier) = std::mem::replace(&mut self.entries[request.slot()].waker, waker) {
            self.wakers -= 1;
            self.to_wake.push(earlier);
        }
    }
}

impl<B> Index<Request> for Requests<B> {
    type Output = Entry<B>;

    #[inline(always)]
    fn index(&self, request: Request) -> &Entry<B> {
        &self.entries[request.slot()]
    }
}

impl<B> IndexMut<Request> for Requests<B> {
    #[inline(always)]
    fn index_mut(&mut self, request: Request) -> &mut Entry<B> {
        &mut self.entries[request.slot()]
    }
}

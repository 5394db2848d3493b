//! Keeps the calls on a communicator in the order in which they were made, though streams run some of them later.
//!
//! Calls start in that order, which is what pairs them across ranks. A collective also waits until the queued
//! collectives before it have ended, so it may use their results whatever their streams.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::Error;
use crate::progress::this_thread;

/// A place in the order, for calls that start together.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    earlier: u64,
    /// `None` if these calls include no collective.
    earlier_collectives: Option<u64>,
}

#[derive(Default)]
struct Turns {
    taken: u64,
    started: u64,
    collectives_taken: u64,
    collectives_ended: u64,
    /// The communicator is revoked: every call fails at once, so none need wait.
    cancelled: bool,
    waiters: usize,
    failure: Option<Error>,
}

impl Turns {
    fn next(&self, collective: bool) -> Turn {
        Turn { earlier: self.taken, earlier_collectives: collective.then_some(self.collectives_taken) }
    }

    fn admits(&self, turn: Turn) -> bool {
        self.started >= turn.earlier && self.collectives_ended >= turn.earlier_collectives.unwrap_or(0)
    }
}

#[derive(Default)]
pub(crate) struct Order {
    /// The turns that have not ended. While there is none, a call pays one load.
    open: AtomicUsize,
    /// The thread whose turn it is, or 0.
    starter: AtomicUsize,
    turns: Mutex<Turns>,
    changed: Condvar,
}

impl Order {
    /// Holds a call back until those that were queued before it are out of its way.
    #[inline(always)]
    pub fn give_way(&self, collective: bool) {
        // Pairs with the subtraction in `ended`.
        if self.open.load(Ordering::Acquire) != 0 {
            self.give_way_slowly(collective);
        }
    }

    #[cold]
    fn give_way_slowly(&self, collective: bool) {
        if self.starter.load(Ordering::Relaxed) != this_thread() {
            let turn = self.lock().next(collective);
            self.wait_until(|turns| turns.admits(turn));
        }
    }

    /// Takes the next place. [`Self::begin`], [`Self::started`] and [`Self::ended`] must follow.
    pub fn take_turn(&self, collective: bool) -> Turn {
        let mut turns = self.lock();
        let turn = turns.next(collective);
        turns.taken += 1;
        turns.collectives_taken += u64::from(collective);
        self.open.fetch_add(1, Ordering::Relaxed);
        turn
    }

    /// Waits for the turn. Until [`Self::started`], this thread's calls are not held back.
    pub fn begin(&self, turn: Turn) {
        self.wait_until(|turns| turns.admits(turn));
        self.starter.store(this_thread(), Ordering::Relaxed);
    }

    pub fn started(&self) {
        self.starter.store(0, Ordering::Relaxed);
        self.change(|turns| turns.started += 1);
    }

    pub fn ended(&self, turn: Turn) {
        self.change(|turns| {
            turns.collectives_ended += u64::from(turn.earlier_collectives.is_some());
            self.open.fetch_sub(1, Ordering::Release);
        });
    }

    /// Waits until all queued calls have ended, or are sure to fail.
    pub fn drain(&self) {
        self.wait_until(|_| self.open.load(Ordering::Relaxed) == 0);
    }

    /// Whether no call is queued.
    pub fn is_idle(&self) -> bool {
        self.open.load(Ordering::Acquire) == 0
    }

    pub fn cancel(&self) {
        self.change(|turns| turns.cancelled = true);
    }

    /// Keeps the first failure of a call that had already returned.
    pub fn note_failure(&self, error: &Error) {
        self.lock().failure.get_or_insert_with(|| error.clone());
    }

    pub fn failure(&self) -> Option<Error> {
        self.lock().failure.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Turns)) {
        let mut turns = self.lock();
        change(&mut turns);
        // Notifying costs a system call even if nobody listens.
        if turns.waiters > 0 {
            self.changed.notify_all();
        }
    }

    fn wait_until(&self, ready: impl Fn(&Turns) -> bool) {
        let mut turns = self.lock();
        turns.waiters += 1;
        let waited = self.changed.wait_while(turns, |turns| !turns.cancelled && !ready(turns));
        waited.unwrap_or_else(PoisonError::into_inner).waiters -= 1;
    }
}

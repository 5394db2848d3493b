//! A caller inside the engine: taking the lock, and what must be done outside it.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use smallvec::SmallVec;

use super::lock::Guard;
use super::{Shared, State, trace};
use crate::collective::UserWork;
use crate::{Call, Error, ErrorKind, Reducer};

thread_local! {
    /// Set on the threads of [`Engine::spawn`](crate::Engine::spawn). A user's operation runs only on the user's own.
    pub(crate) static IS_EXTRA_CALLER: Cell<bool> = const { Cell::new(false) };
}

/// The engine, locked by a caller. It is two words, so that it stays in registers.
pub(crate) struct Entered<'a> {
    pub(super) shared: &'a Shared,
    state: Guard<'a, State>,
}

/// What may run the user's code, and so has to wait until the lock is released.
pub(super) struct Deferred(SmallVec<[Waker; 4]>, SmallVec<[Reducer; 2]>);

impl Deferred {
    /// A panic must not unwind through a call whose operations still use the caller's buffers.
    pub fn run(self) {
        self.0.into_iter().for_each(|waker| _ = catch_unwind(AssertUnwindSafe(|| waker.wake())));
        self.1.into_iter().for_each(|reducer| _ = catch_unwind(AssertUnwindSafe(|| drop(reducer))));
    }
}

impl State {
    #[inline(always)]
    pub(super) fn has_deferred(&self) -> bool {
        !self.messages.requests.to_wake.is_empty() || !self.collectives.to_drop.is_empty()
    }

    pub(super) fn take_deferred(&mut self) -> Deferred {
        Deferred(self.messages.requests.to_wake.drain(..).collect(), self.collectives.to_drop.drain(..).collect())
    }
}

impl Shared {
    /// Enters for something that starts no operation and waits for none.
    #[inline(always)]
    pub fn enter_quietly(&self) -> Entered<'_> {
        let mut entered = Entered { shared: self, state: self.state.lock().unwrap_or_else(|| self.reentered()) };
        entered.note_entry();
        entered.attend_if_asked();
        entered
    }

    #[inline(always)]
    pub fn enter(&self, call: Call) -> Entered<'_> {
        let mut entered = self.enter_quietly();
        entered.messages.changes += 1;
        if self.trace.is_some() {
            trace::begin(call.name);
        }
        entered
    }

    #[cold]
    fn reentered(&self) -> ! {
        self.abort_job(1, "it made a call from a signal handler that had interrupted another call")
    }
}

impl Entered<'_> {
    #[inline(always)]
    fn note_entry(&self) {
        // Only the lock's holder writes it.
        self.shared.entries.store(self.shared.entries.load(Relaxed) + 1, Relaxed);
    }

    #[inline(always)]
    pub(super) fn attend_if_asked(&mut self) {
        if self.shared.attention.load(Relaxed) {
            self.shared.attention.store(false, Relaxed);
            self.attend();
        }
    }

    /// Lets go of the lock while `away` runs.
    #[inline]
    pub fn unlocked<R>(&mut self, away: impl FnOnce() -> R) -> R {
        let deferred = self.has_deferred().then(|| self.take_deferred());
        let outcome = self.state.unlocked(|| {
            deferred.into_iter().for_each(Deferred::run);
            away()
        });
        self.note_entry();
        outcome
    }

    /// Lets other threads have the lock, and other processes the core.
    #[inline]
    pub fn yield_now(&mut self) {
        let platform = &self.shared.platform;
        self.affinity.before_yield();
        self.unlocked(|| platform.yield_now());
    }

    /// Runs the steps that wait for a user's operation, and what can follow them.
    #[inline(always)]
    pub fn run_user_ops(&mut self) {
        if self.collectives.has_user_work() {
            self.run_due_user_ops();
        }
    }

    fn run_due_user_ops(&mut self) {
        if IS_EXTRA_CALLER.get() {
            let State { sleepers, messages, .. } = &mut *self.state;
            return sleepers.wake_callers(&mut messages.requests.to_wake);
        }
        while let Some(mut work) = self.collectives.take_user_work() {
            let outcome = self.run_user_work(&mut work);
            let state = &mut *self.state;
            state.collectives.finish_user_work(work, &mut state.messages);
            state.follow_up();
            outcome.unwrap_or_else(|panic| resume_unwind(panic));
        }
    }

    /// Runs a user's operation outside the lock. A panic revokes its communicator, and is the caller's to resume.
    pub fn run_user_work(&mut self, work: &mut UserWork) -> std::thread::Result<()> {
        self.messages.flush();
        self.unlocked(|| catch_unwind(AssertUnwindSafe(|| work.run()))).inspect_err(|_| {
            let text = format!("a reduction panicked on rank {}", self.shared.book.own());
            self.revoke(work.communicator, Error::new(ErrorKind::Aborted, text), true);
        })
    }

    #[cold]
    fn leave_slowly(&mut self) {
        let State { sleepers, messages, .. } = &mut *self.state;
        sleepers.hand_over(messages.requests.wakers > 0, &mut messages.requests.to_wake);
        if self.has_deferred() {
            let deferred = self.take_deferred();
            self.state.unlocked(|| deferred.run());
        }
        if self.shared.trace.is_some() {
            trace::end(self.shared);
        }
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.sleepers.any()
            || self.messages.requests.wakers > 0
            || self.has_deferred()
            || self.shared.trace.is_some()
        {
            self.leave_slowly();
        }
    }
}

impl Deref for Entered<'_> {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Entered<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

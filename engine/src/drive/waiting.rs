//! A caller inside the engine, and how it waits: spin, yield, sleep.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::lock::Guard;
use super::sleepers::Bell;
use super::trace::Span;
use super::{Look, Shared};
use crate::fault::{Awaited, Vigil};
use crate::message::Linger;
use crate::state::State;
use crate::{Call, Error, ErrorKind, Request, Result, Status};

/// A peer on its own core answers within this, unless it is busy with something else.
const SPIN: Duration = Duration::from_micros(20);
/// Waking a sleeper takes tens of microseconds, so waits well above that lose little by it.
const YIELD: Duration = Duration::from_millis(1);
/// Among more ranks than cores one yield can last long, so there the yields are counted instead.
const CROWDED_YIELDS: u32 = 200;
/// Reading the clock costs as much as several passes.
const PASSES_PER_CLOCK: u32 = 16;

/// The engine, locked by a caller.
pub(crate) struct Entered<'a> {
    shared: &'a Shared,
    state: Guard<'a, State>,
    span: Option<Box<Span>>,
}

impl Shared {
    /// Enters for something that a trace does not show.
    #[inline(always)]
    pub fn enter_quietly(&self) -> Entered<'_> {
        let mut entered = Entered { shared: self, state: self.state.lock(), span: None };
        entered.changes += 1;
        entered.note_entry();
        entered.attend_if_asked();
        entered
    }

    #[inline(always)]
    pub fn enter(&self, call: Call) -> Entered<'_> {
        let mut entered = self.enter_quietly();
        if self.trace.is_some() {
            entered.span = Some(Span::begin(call.name));
        }
        entered
    }
}

/// What a waiter does after a pass in which nothing moved.
enum Pause {
    Spin,
    Yield,
    Sleep,
}

#[derive(Default)]
struct Pace {
    passes: u32,
    since: Option<Instant>,
    idle: Duration,
}

impl Pace {
    #[inline]
    fn next(&mut self, crowded: bool) -> Pause {
        self.passes += 1;
        if crowded {
            return if self.passes <= CROWDED_YIELDS { Pause::Yield } else { Pause::Sleep };
        }
        if self.passes.is_multiple_of(PASSES_PER_CLOCK) || self.idle >= SPIN {
            self.idle = self.since.get_or_insert_with(Instant::now).elapsed();
        }
        match self.idle {
            idle if idle < SPIN => Pause::Spin,
            idle if idle < YIELD => Pause::Yield,
            _ => Pause::Sleep,
        }
    }
}

impl Entered<'_> {
    /// How this caller may wait on one link for a moment, outside [`Self::wait_until`], where a trace does not see it.
    #[inline(always)]
    pub fn linger(&self) -> Linger {
        self.shared.linger
    }

    #[inline]
    fn note_entry(&self) {
        // Only the lock's holder writes it.
        self.shared.entries.store(self.shared.entries.load(Relaxed) + 1, Relaxed);
    }

    #[inline(always)]
    fn attend_if_asked(&mut self) {
        if self.shared.attention.load(Relaxed) {
            self.shared.attention.store(false, Relaxed);
            self.attend();
        }
    }

    /// Waits for an operation and frees its request.
    #[inline(always)]
    pub fn wait(&mut self, call: Call, request: Request) -> Result<Status> {
        self.flush();
        let outcome = match self.outcome(request, true) {
            Some(outcome) => outcome,
            None => self.wait_for(Call { name: call.name, location: call.location }, request),
        };
        outcome.map_err(|error| error.in_call(call, self.rank))
    }

    fn wait_for(&mut self, call: Call, request: Request) -> Result<Status> {
        self.wait_until(call, Awaited::Requests(&[request]), |state| state.is_done(request));
        self.outcome(request, true).unwrap_or(Ok(Status::default()))
    }

    /// Drives the engine until `done`. That must also become true when what is awaited fails.
    pub fn wait_until(&mut self, call: Call, awaited: Awaited, mut done: impl FnMut(&mut State) -> bool) {
        // A plan needs no buffering. A program that sends before it receives might, so its peers are soon served too.
        let patient = self.is_collective(awaited);
        let first_look = if matches!(awaited, Awaited::Requests(_)) { Look::Expected } else { Look::All };
        let began = self.span.is_some().then(Instant::now);
        let (mut look, mut pace, mut vigil) = (first_look, Pace::default(), None);
        loop {
            let (activity, finished) = (self.activity(), self.finished);
            self.progress(look);
            self.attend_if_asked();
            if done(&mut self.state) {
                break;
            }
            if self.shared.state.is_wanted() {
                self.step_aside();
            }
            if self.activity() != activity {
                pace = Pace::default();
                look = if self.finished == finished { look } else { first_look };
                continue;
            }
            match pace.next(self.shared.crowded) {
                Pause::Spin => std::hint::spin_loop(),
                Pause::Yield => {
                    // A peer that shares a core needs a few turns before it can be expected to fetch.
                    if !self.shared.crowded || pace.passes > CROWDED_YIELDS / 4 {
                        self.stop_lending();
                    }
                    look = if patient || (self.shared.crowded && pace.passes < 8) { look } else { Look::All };
                    self.step_aside();
                }
                Pause::Sleep => {
                    let vigil = vigil.get_or_insert_with(|| self.state.begin_vigil(call, awaited));
                    self.sleep(vigil, &mut done);
                    if self.finished != finished {
                        pace = Pace::default();
                    }
                }
            }
        }
        if let Some(vigil) = vigil {
            self.end_vigil(vigil);
        }
        if let (Some(span), Some(began)) = (&mut self.span, began) {
            span.waited(began.elapsed(), self.state.last_sender.take());
        }
    }

    /// Lets other threads have the lock, and other processes the core.
    #[inline]
    pub fn step_aside(&mut self) {
        let activity = self.activity();
        self.sleepers.wake_if_behind(activity);
        self.home.before_yield();
        self.state.unlocked(thread::yield_now);
        self.note_entry();
    }

    #[cold]
    fn sleep(&mut self, vigil: &mut Vigil, done: &mut dyn FnMut(&mut State) -> bool) {
        let until = self.keep_vigil(vigil);
        if !self.settle() || done(&mut self.state) {
            return;
        }
        let bell = match self.sleepers.spare.pop().map_or_else(Bell::new, Ok) {
            Ok(bell) => bell,
            Err(error) => {
                return self
                    .fail_all(Error::new(ErrorKind::System, format!("cannot wait: {error}; raise `ulimit -n`")));
            }
        };
        let (activity, descriptor) = (self.activity(), self.mesh.descriptor());
        let until = until.into_iter().chain(self.faults.next_deadline()).min();
        self.sleepers.add(&bell, activity);
        self.sleepers.callers += 1;
        self.state.unlocked(|| bell.sleep(Some(descriptor), until));
        self.note_entry();
        self.sleepers.callers -= 1;
        self.sleepers.remove(&bell);
        self.sleepers.spare.push(bell);
        if self.sleepers.is_empty() {
            self.mesh.announce_waking();
        }
        self.mesh.poll();
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.state.sleepers.is_empty() {
            self.state.sleepers.wake();
        }
        if let Some(span) = self.span.take() {
            span.end(self.shared);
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

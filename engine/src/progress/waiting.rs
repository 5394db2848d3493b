//! How a caller waits, and how it polls.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::affinity::this_core;
use super::pacing::{Idling, KEPT_TURNS, OVERSUBSCRIBED_YIELDS, Pace};
use super::sleepers::Sleeper;
use super::watchdog::{Awaited, Watch};
use super::{Entered, IS_EXTRA_CALLER, Look, State};
use crate::platform::Pacing;
use crate::{Call, Error, ErrorKind, Request, Result, Status};

/// A wait that has had to sleep.
struct LongWait {
    watch: Watch,
    sleeper: Arc<Sleeper>,
}

impl Entered<'_> {
    /// Waits for an operation and frees its request.
    #[inline(always)]
    pub fn wait(&mut self, call: Call, request: Request) -> Result<Status> {
        self.messages.flush();
        let outcome = match self.messages.requests.outcome(request, true) {
            Some(outcome) => outcome,
            None => self.wait_for(Call { name: call.name, location: call.location }, request),
        };
        outcome.map_err(|error| error.in_call(call, self.shared.book.own()))
    }

    fn wait_for(&mut self, call: Call, request: Request) -> Result<Status> {
        self.wait_until_ready(call, request);
        self.messages.requests.outcome(request, true).unwrap_or(Ok(Status::default()))
    }

    pub fn wait_until_ready(&mut self, call: Call, request: Request) {
        self.wait_until(call, Awaited::Requests(&[request]), None, |state| state.messages.requests.is_ready(request));
    }

    /// One pass for a caller that polls. If that finds nothing, a rank that shares its core gives way.
    #[inline]
    pub fn poll(&mut self) {
        let before = self.messages.activity();
        self.progress(Look::All);
        self.run_user_ops();
        if self.shared.pacing != Pacing::Spin && self.messages.activity() == before {
            self.announce_if_oversubscribed(false);
            self.yield_now();
            self.announce_if_oversubscribed(true);
        }
    }

    /// Tells the peers whether this rank `works` on its core or waits.
    #[inline]
    fn announce_if_oversubscribed(&mut self, works: bool) {
        if let Some(core) = self.affinity.current_core() {
            self.messages.mesh.announce_core(core, works);
        }
    }

    /// Makes progress until `done`, which must also become true when what is awaited fails. False at the deadline.
    pub fn wait_until(
        &mut self,
        call: Call,
        awaited: Awaited,
        deadline: Option<Instant>,
        mut done: impl FnMut(&mut State) -> bool,
    ) -> bool {
        let (shared, platform) = (self.shared, &*self.shared.platform);
        let first_look = if matches!(awaited, Awaited::Requests(_)) { Look::Expected } else { Look::All };
        let (mut look, mut pace, mut long_wait) = (first_look, Pace::default(), None);
        let mut began = shared.trace.is_some().then(|| platform.now());
        let is_done = loop {
            let (activity, finished) = (self.messages.activity(), self.messages.requests.finished);
            self.progress(look);
            self.run_user_ops();
            self.attend_if_asked();
            if done(self) {
                break true;
            } else if deadline.is_some_and(|deadline| deadline <= platform.now()) {
                break false;
            }
            if shared.state.is_wanted() || self.has_deferred() {
                self.yield_now();
            }
            if self.messages.activity() != activity {
                pace = Pace::default();
                look = if self.messages.requests.finished == finished { look } else { first_look };
                continue;
            }
            match pace.next(shared.pacing, platform, &self.contention) {
                Idling::Spin => std::hint::spin_loop(),
                Idling::Yield => {
                    began.get_or_insert_with(|| platform.now());
                    // A peer that shares a core needs a few turns before it can be expected to act.
                    let turns = if shared.pacing == Pacing::Yield { pace.passes } else { u32::MAX };
                    if turns > OVERSUBSCRIBED_YIELDS / 4 {
                        self.messages.recall_single_copies();
                    }
                    // A plan needs no buffering. A program that sends before it receives might, so its peers are served.
                    if turns >= 8 && !self.is_collective(awaited) {
                        look = Look::All;
                    }
                    if self.spins_for_senders(awaited, turns) {
                        continue;
                    }
                    self.yield_now();
                    pace.after_yield(platform, &mut self.contention);
                    self.avoid_core_of_senders();
                }
                Idling::Sleep => {
                    began.get_or_insert_with(|| platform.now());
                    if self.avoid_core_of_senders() {
                        continue;
                    }
                    self.sleep(&mut long_wait, (call, awaited), deadline, &mut done);
                    if self.messages.requests.finished != finished {
                        pace = Pace::default();
                    }
                }
            }
        };
        if let Some(began) = began {
            self.end_wait(began, long_wait);
        }
        is_done
    }

    fn spins_for_senders(&mut self, awaited: Awaited, turns: u32) -> bool {
        let Some(core) = self.affinity.current_core() else { return false };
        self.messages.mesh.announce_core(core, false);
        let is_last = turns < KEPT_TURNS
            && matches!(awaited, Awaited::Requests(&[request]) if self.collectives.is_last_of_core(request, &self.messages));
        let senders = self.messages.expected();
        self.keeps_core(senders, is_last, |state| {
            state.collectives.has_new_post() || senders.iter().any(|&peer| !state.messages.mesh.is_surely_empty(peer))
        })
    }

    /// Where each rank could have a core, one that finds itself on that of a rank that it waits for moves away: there it
    /// would spin while the other cannot run. True if it has moved.
    fn avoid_core_of_senders(&mut self) -> bool {
        let Some(core) = self.contention.yield_has_switched().then(this_core).flatten() else { return false };
        let State { messages, affinity, .. } = &mut **self;
        messages.mesh.announce_core(core, false);
        let is_shared = messages.expected().iter().any(|&peer| messages.mesh.is_on_same_core(peer));
        is_shared && affinity.leave(core, |next| messages.mesh.announce_core(next, false))
    }

    fn is_collective(&self, awaited: Awaited) -> bool {
        let is_collective =
            |request| self.messages.requests.get(request).is_some_and(|entry| entry.body.key.is_collective());
        matches!(awaited, Awaited::Requests(&[request]) if is_collective(request))
    }

    fn end_wait(&mut self, began: Instant, long_wait: Option<LongWait>) {
        let (waited, sender) = (self.platform.now() - began, self.messages.last_sender.take());
        self.watchdog.time_waiting += waited;
        self.announce_if_oversubscribed(true);
        if self.shared.trace.is_some() {
            super::trace::waited(waited, sender);
        }
        if let Some(LongWait { watch, sleeper }) = long_wait {
            self.watchdog.end(watch);
            self.sleepers.leave(sleeper);
        }
    }

    #[cold]
    fn sleep(
        &mut self,
        long_wait: &mut Option<LongWait>,
        (call, awaited): (Call, Awaited),
        deadline: Option<Instant>,
        done: &mut dyn FnMut(&mut State) -> bool,
    ) {
        let platform = &*self.shared.platform;
        if long_wait.is_none() {
            let State { sleepers, messages, .. } = &mut **self;
            match sleepers.join(platform, &mut messages.requests.to_wake) {
                Ok(sleeper) => {
                    *long_wait = Some(LongWait { watch: self.begin_watch(call, awaited, deadline.is_some()), sleeper })
                }
                Err(error) => {
                    self.fail_all(Error::new(ErrorKind::System, format!("cannot wait: {error}; raise `ulimit -n`")))
                }
            }
        }
        let Some(LongWait { watch, sleeper }) = long_wait else { return };
        let next_check = self.check_watch(watch);
        if !self.prepare_to_sleep() || (self.collectives.has_user_work() && !IS_EXTRA_CALLER.get()) || done(self) {
            return;
        }
        let (waker, until) =
            (Waker::from(sleeper.clone()), [next_check, deadline, self.retry_at].into_iter().flatten().min());
        let State { sleepers, messages, .. } = &mut **self;
        let pending = |request: &&Request| !messages.requests.is_ready(**request);
        let requests =
            smallvec::SmallVec::<[Request; 4]>::from_iter(awaited.requests().iter().filter(pending).copied());
        requests.iter().for_each(|&request| messages.requests.set_waker(request, waker.clone()));
        let place = sleepers.add(waker.clone(), &mut messages.requests.to_wake);
        self.unlocked(|| sleeper.sleep(place.is_none(), until));
        requests.iter().for_each(|&request| self.messages.requests.clear_waker(request, &waker));
        self.sleepers.remove(place, &waker);
        if !self.sleepers.has_watcher() {
            self.messages.mesh.announce_waking();
        }
        self.messages.mesh.poll();
    }
}

//! The progress thread, which advances transfers and answers the coordinator while the callers are away.
//!
//! A busy caller never signals it, which would cost a system call. The thread looks in at each tick instead.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Wake;
use std::time::{Duration, Instant};

use super::Polled;
use super::sleepers::{Sleeper, ThreadIs};
use super::watchdog::REPORT_AFTER;
use super::{Shared, State, membarrier};
use crate::Call;
use crate::platform::{PROGRESS_THREAD, Pacing, Task};

/// A tick takes a few microseconds from a busy caller, and a caller is away for up to two before the thread steps in.
const TICK: Duration = Duration::from_millis(2);
/// Where ranks take turns on a core, a caller that seems away is more often just waiting for its turn.
const OVERSUBSCRIBED_TICK: Duration = Duration::from_millis(8);
/// A turn comes round more slowly with each further rank of a core, and the ticks of thousands would fill that core.
const TICK_PER_RANK_OF_A_CORE: Duration = Duration::from_micros(500);
/// A process that had threads at its start registers for the biased lock only once it has been busy for this long.
const TICKS_BEFORE_REGISTERING: u64 = 20;

/// Stops its thread when dropped.
pub(crate) struct ProgressThread {
    sleeper: Arc<Sleeper>,
    stop: Arc<AtomicBool>,
    join: Mutex<Option<Task>>,
}

impl ProgressThread {
    pub fn start(shared: &Arc<Shared>) -> io::Result<Self> {
        let (sleeper, stop) = (Sleeper::new(&*shared.platform)?, Arc::new(AtomicBool::new(false)));
        shared.enter_quietly().sleepers.thread_waker = Some(sleeper.clone().into());
        let (own_shared, own_sleeper, own_stop) = (shared.clone(), sleeper.clone(), stop.clone());
        let join =
            shared.platform.spawn(PROGRESS_THREAD, Box::new(move || run(&own_shared, &own_sleeper, &own_stop)))?;
        Ok(Self { sleeper, stop, join: Mutex::new(Some(join)) })
    }

    pub fn stop(&self) {
        let join = self.join.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(join) = join {
            self.stop.store(true, Relaxed);
            self.sleeper.wake_by_ref();
            join();
        }
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(shared: &Shared, sleeper: &Sleeper, stop: &AtomicBool) {
    let host = shared.book.world().host(shared.book.own());
    let tick = match shared.pacing {
        Pacing::Yield => OVERSUBSCRIBED_TICK.max(TICK_PER_RANK_OF_A_CORE * (host.ranks / host.cores.max(1))),
        _ => TICK,
    };
    let (mut is, mut until, mut seen) = (ThreadIs::Ticking, None, shared.entries.load(Relaxed));
    let mut busy_ticks = 0u64;
    loop {
        let is_tick = match is {
            ThreadIs::Ticking => !sleeper.sleep(false, Some(shared.platform.now() + tick)),
            ThreadIs::Woken => false,
            ThreadIs::Watching | ThreadIs::Parked => {
                sleeper.sleep(is == ThreadIs::Watching, until);
                false
            }
        };
        if stop.load(Relaxed) {
            return;
        }
        let callers_were_here = || shared.entries.load(Relaxed) != seen;
        // At a tick it keeps off the lock of a busy caller. Otherwise it has been asked to look.
        let state = if is_tick && callers_were_here() { None } else { shared.state.lock_in_background(!is_tick) };
        let Some(mut state) = state else {
            seen = shared.entries.load(Relaxed);
            shared.attention.store(true, Relaxed);
            busy_ticks += 1;
            if busy_ticks == TICKS_BEFORE_REGISTERING && shared.pacing != Pacing::Sleep {
                membarrier::register();
            }
            continue;
        };
        (is, until) = state.stand_in(callers_were_here());
        (state.sleepers.thread, seen) = (is, shared.entries.load(Relaxed));
        let deferred = state.take_deferred();
        drop(state);
        deferred.run();
        if is == ThreadIs::Woken && shared.state.is_wanted() {
            shared.platform.yield_now();
        }
    }
}

impl State {
    /// Makes progress if no caller does. Returns what the thread does next, and until when.
    fn stand_in(&mut self, callers_are_busy: bool) -> (ThreadIs, Option<Instant>) {
        self.watchdog.polls.ask_for_samples();
        let is_wanted = std::mem::take(&mut self.sleepers.thread_is_wanted) || self.messages.requests.wakers > 0;
        if self.sleepers.callers > 0 {
            return (ThreadIs::Parked, None);
        }
        if callers_are_busy && !is_wanted {
            self.messages.mesh.announce_waking();
            return (ThreadIs::Ticking, None);
        }
        // It is not the watcher until the last look has found nothing.
        self.sleepers.thread = ThreadIs::Woken;
        if !self.prepare_to_sleep() {
            return (ThreadIs::Woken, None);
        }
        // A future must be polled for its user's operation to run.
        self.collectives.awaiting_user().for_each(|request| self.messages.requests.wake(request));
        if self.messages.requests.wakers == 0 {
            return (ThreadIs::Watching, self.retry_at);
        }
        self.sample_poll(Call::named("await"), Polled::Futures);
        if self.has_events() {
            return (ThreadIs::Woken, None);
        }
        (ThreadIs::Watching, self.retry_at.into_iter().chain([self.platform.now() + REPORT_AFTER]).min())
    }

    /// Has the progress thread step in now rather than after a tick or two.
    pub fn hand_over(&mut self) {
        self.sleepers.thread_is_wanted = true;
        self.sleepers.wake_thread(&mut self.messages.requests.to_wake);
    }
}

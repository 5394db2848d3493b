//! The watchdog: times long waits, and reports them to the coordinator, which alone can see a cycle.

use std::time::{Duration, Instant};

use ringmesh_bootstrap::{RankState, Settings, Timer, Up};
use slab::Slab;
use smallvec::SmallVec;

use super::State;
use super::polling::Polls;
use super::report::in_words;
use crate::message::{ANY, Key};
use crate::{Call, Error, ErrorKind, Request};

/// A wait in which nothing has happened for this long is reported.
pub(super) const REPORT_AFTER: Duration = Duration::from_millis(500);
/// After a timeout, the coordinator has this long to give its verdict with everyone's state.
const VERDICT_TIME: Duration = Duration::from_secs(5);
/// The kernel gives no signal when a socket's last bytes have been acknowledged.
const DELIVERY_POLL: Duration = Duration::from_millis(2);
/// How often links with unacknowledged bytes are asked whether their peers still answer.
const LINK_CHECK: Duration = Duration::from_secs(1);

/// What a caller waits for.
#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    /// Any of these operations.
    Requests(&'a [Request]),
    /// That all frames have been delivered.
    Delivery,
}

impl<'a> Awaited<'a> {
    pub(super) fn requests(self) -> &'a [Request] {
        if let Self::Requests(requests) = self { requests } else { &[] }
    }
}

/// A caller that has had to sleep.
pub(super) struct Waiter {
    pub call: Call,
    pub since: Instant,
    /// Empty for [`Awaited::Delivery`].
    pub requests: SmallVec<[Request; 1]>,
    /// It will stop waiting by itself.
    pub has_deadline: bool,
    /// The user's limit on one call.
    pub timeout: Option<Timer>,
}

#[derive(Default)]
pub(crate) struct Watchdog {
    /// The program promised that only one of its threads calls at a time, so a waiting one cannot be freed by another.
    pub one_caller: bool,
    /// The threads that a face has started beside those.
    pub extra_callers: usize,
    /// No operation is ever cancelled, so one that needs a rank that has left is lost, whatever other threads do.
    pub never_cancels: bool,
    /// The sum of the waits that went beyond spinning.
    pub time_waiting: Duration,
    pub(super) waiters: Slab<Waiter>,
    pub(super) polls: Polls,
    timeout: Option<Duration>,
    host_timeout: Duration,
    /// When [`State::check_links`] next looks.
    link_check_at: Option<Instant>,
}

/// The timers of one waiter.
pub(super) struct Watch {
    slot: usize,
    epoch: u64,
    /// `None` once the present standstill has been reported.
    report_at: Option<Instant>,
    /// Runs once the coordinator has been told of a timeout.
    verdict: Option<Timer>,
}

impl Watchdog {
    pub fn new(settings: &Settings) -> Self {
        Self { timeout: settings.timeout, host_timeout: settings.host_timeout, ..Self::default() }
    }

    pub(super) fn end(&mut self, watch: Watch) {
        self.waiters.remove(watch.slot);
    }
}

impl State {
    pub(super) fn begin_watch(&mut self, call: Call, awaited: Awaited, has_deadline: bool) -> Watch {
        let since = self.platform.now();
        let timeout = self.watchdog.timeout.map(|limit| Timer::start(since, limit));
        let slot = self.watchdog.waiters.insert(Waiter {
            call,
            since,
            requests: awaited.requests().into(),
            has_deadline,
            timeout,
        });
        // A new wait is a new epoch.
        self.messages.changes += 1;
        Watch { slot, epoch: self.messages.epoch(), report_at: Some(since + REPORT_AFTER), verdict: None }
    }

    /// Does what is due, and returns when to be called again.
    pub(super) fn check_watch(&mut self, watch: &mut Watch) -> Option<Instant> {
        let now = self.platform.now();
        let timed_out = self.watchdog.waiters[watch.slot].timeout.as_mut().is_some_and(|timer| timer.expired(now));
        if std::mem::replace(&mut watch.epoch, self.messages.epoch()) != watch.epoch {
            watch.report_at = Some(now + REPORT_AFTER);
        }
        if watch.report_at.take_if(|due| *due <= now).is_some() {
            self.collectives.check_all_unexpected(&self.messages);
            self.fail_waits_for_finalized();
            self.report(Up::LongWait);
            if !self.coordinator.is_connected() {
                self.judge_alone();
                watch.report_at = Some(now + REPORT_AFTER);
            }
        }
        if timed_out && watch.verdict.is_none() && self.coordinator.is_connected() {
            self.report(Up::LongWait);
            watch.verdict = Some(Timer::start(now, VERDICT_TIME));
        } else if timed_out
            && watch.verdict.as_mut().is_none_or(|verdict| verdict.expired(now))
            && let RankState::Waiting(wait) = self.rank_state()
        {
            let text = format!("timed out after {:.1} s {}", wait.waited.as_secs_f64(), in_words(&wait));
            self.fail_all(Error::new(ErrorKind::Stuck, text));
        }
        let link_check = self.check_links(now);
        let waiter = &self.watchdog.waiters[watch.slot];
        let timer = watch.verdict.or(waiter.timeout).map(|timer| timer.deadline());
        let delivery = waiter.requests.is_empty().then(|| now + DELIVERY_POLL);
        [watch.report_at, timer, link_check, delivery].into_iter().flatten().min()
    }

    /// Breaks the links whose bytes have had no answer for the host timeout; TCP would go on for a quarter of an hour.
    /// Returns when to be called again.
    pub(super) fn check_links(&mut self, now: Instant) -> Option<Instant> {
        let due = *self.watchdog.link_check_at.get_or_insert(now + LINK_CHECK);
        if due <= now {
            let is_sending = self.messages.mesh.break_silent_links(self.watchdog.host_timeout);
            self.watchdog.link_check_at = is_sending.then(|| now + LINK_CHECK);
        }
        self.watchdog.link_check_at
    }

    /// After a standstill, fails the communicators that wait for a rank that has finalized and whose frames are all in.
    fn fail_waits_for_finalized(&mut self) {
        let messages = &self.messages;
        let is_gone =
            |key: &Key| key.peer != ANY && messages.peers.has_finalized(key.peer) && !self.is_draining(key.peer);
        let keys = messages.requests.iter().filter(|entry| self.watchdog.never_cancels && entry.body.is_transfer());
        for key in Vec::from_iter(keys.map(|entry| entry.body.key).filter(is_gone)) {
            let peers = &self.messages.peers;
            let text = format!(
                "{} destroyed its communicator while {} waits for it",
                peers.name_and_host(key.peer),
                peers.name(peers.own())
            );
            self.revoke(key.communicator(), Error::new(ErrorKind::PeerLost, text), true);
        }
    }

    /// With no coordinator, a rank can still tell that it waits only for itself or for ranks that have left.
    fn judge_alone(&mut self) {
        let peers = &self.messages.peers;
        let cannot_help = |number: &u32| {
            let peer = peers.book.index_of(peers.in_own_job(*number));
            peer.is_some_and(|peer| peer == peers.own() || self.messages.is_closed(peer))
        };
        if let RankState::Waiting(wait) = self.rank_state()
            && wait.certain
            && wait.needs.iter().chain(&wait.also).all(cannot_help)
        {
            let text = format!("deadlock {}: every other rank that could help has finalized", in_words(&wait));
            self.fail_all(Error::new(ErrorKind::Stuck, text));
        }
    }
}

//! What the coordinator knows of one rank.

use std::time::{Duration, Instant};

use super::{Activity, Exit, RankRow, words};
use crate::control::{RankState, Traffic, Wait};
use crate::settings::LONGEST;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// It has not asked to join, and may never: not every program uses the library.
    Starting,
    /// It waits for the others' cards.
    Joining,
    Active,
    Finalized,
    /// It went without finalizing, and the others have not been told yet.
    Leaving,
    /// It exited with 0 without finalizing. That fails the job only if a rank waits for it.
    Exited,
    Lost,
}

/// A wait, and for how long it is known to have lasted, on the coordinator's logical clock.
#[derive(Debug)]
pub(super) struct Observed {
    pub wait: Wait,
    pub received: Instant,
    /// It had begun by then.
    pub since: u64,
    /// It still lasted after then.
    pub confirmed: u64,
    /// Since when the rank has been seen waiting, with no frame sent or received.
    pub still_since: Instant,
}

impl Observed {
    pub fn waited(&self, now: Instant) -> Duration {
        self.wait.waited + now.saturating_duration_since(self.received)
    }
}

#[derive(Debug)]
pub(super) struct RankRecord {
    pub host: String,
    pub pid: Option<u32>,
    pub phase: Phase,
    /// When it entered its phase.
    pub changed: Option<Instant>,
    pub exit: Option<Exit>,
    /// The logical time at which it entered `Finalized` or `Exited`.
    pub left_at: u64,
    pub skips_final_barrier: bool,
    pub vanished: bool,
    pub stopped: bool,
    /// Its channel closed while it was joining.
    pub closed_in_init: bool,
    /// It belongs to a spawned world that has not started, and perhaps never will.
    pub is_being_spawned: bool,
    /// The wait that a verdict has ended, which it may still report.
    pub failed_epoch: Option<u64>,
    pub timeout: Option<Duration>,
    pub observed: Option<Observed>,
    /// When the probe that it has yet to answer was sent.
    pub probed: Option<u64>,
    /// Sorted by peer.
    traffic: Vec<Traffic>,
}

impl RankRecord {
    pub fn new(host: String) -> RankRecord {
        RankRecord {
            host,
            pid: None,
            phase: Phase::Starting,
            changed: None,
            exit: None,
            left_at: 0,
            skips_final_barrier: false,
            vanished: false,
            stopped: false,
            closed_in_init: false,
            is_being_spawned: false,
            failed_epoch: None,
            timeout: None,
            observed: None,
            probed: None,
            traffic: Vec::new(),
        }
    }

    pub fn enter(&mut self, phase: Phase, now: Instant) {
        (self.phase, self.changed, self.observed, self.probed) = (phase, Some(now), None, None);
    }

    /// Its final report may arrive after its exit status.
    pub fn may_report(&self, state: &RankState) -> bool {
        self.phase == Phase::Active || (self.phase == Phase::Leaving && *state == RankState::Finalized)
    }

    pub fn update(
        &mut self,
        now: Instant,
        clock: u64,
        state: RankState,
        mut traffic: Vec<Traffic>,
        answers_probe: bool,
    ) {
        traffic.sort_unstable_by_key(|counts| counts.peer);
        let (probed, before) = (self.probed.take_if(|_| answers_probe), self.observed.take());
        match state {
            RankState::Computing => {}
            RankState::Finalized => {
                self.enter(Phase::Finalized, now);
                self.left_at = clock;
            }
            RankState::Waiting(wait) if self.failed_epoch == Some(wait.epoch) => {}
            RankState::Waiting(mut wait) => {
                wait.waited = wait.waited.min(LONGEST);
                let before = before.filter(|_| self.traffic == traffic);
                let still_since = before.as_ref().map_or(now, |before| before.still_since);
                let (since, confirmed) = match before.filter(|before| before.wait.epoch == wait.epoch) {
                    Some(before) => (before.since, probed.unwrap_or(before.confirmed)),
                    None => (clock, 0),
                };
                self.observed = Some(Observed { wait, received: now, since, confirmed, still_since });
            }
        }
        self.traffic = traffic;
    }

    /// Whether a probe is to be sent.
    pub fn start_probe(&mut self, clock: u64) -> bool {
        let due = self.phase == Phase::Active && self.probed.is_none();
        if due {
            self.probed = Some(clock);
        }
        due
    }

    /// Its latest wait, unless an unanswered probe casts doubt on it.
    pub fn current(&self) -> Option<&Observed> {
        self.observed.as_ref().filter(|_| self.probed.is_none())
    }

    pub fn traffic_with(&self, peer: u32) -> Traffic {
        let found = self.traffic.binary_search_by_key(&peer, |counts| counts.peer);
        found.map_or(Traffic::default(), |index| self.traffic[index])
    }

    /// Whether it has left the job in a way that fails nobody.
    pub fn has_left(&self) -> bool {
        matches!(self.phase, Phase::Finalized | Phase::Exited)
    }

    /// Whether its process has ended or is out of reach.
    pub fn is_gone(&self) -> bool {
        self.exit.is_some() || self.vanished
    }

    pub fn row(&self, rank: u32, now: Instant) -> RankRow {
        let mut row = RankRow { rank, host: self.host.clone(), pid: self.pid, ..RankRow::default() };
        row.state = match self.phase {
            Phase::Finalized => Activity::Finalized,
            _ if self.exit.is_some() => Activity::Exited,
            Phase::Leaving | Phase::Exited | Phase::Lost => Activity::Lost,
            _ if self.stopped => Activity::Stopped,
            Phase::Starting => Activity::Starting,
            Phase::Joining => Activity::Joining,
            Phase::Active if self.current().is_some() => Activity::Waiting,
            Phase::Active => Activity::Computing,
        };
        match (row.state, self.current(), self.exit) {
            (Activity::Waiting, Some(observed @ Observed { wait, .. }), _) => {
                row.call = Some(wait.call.clone());
                row.detail = Some(wait.detail.clone()).filter(|detail| !detail.is_empty());
                row.location = wait.location.clone();
                row.waits_for = wait.needs.clone();
                row.waits_for.sort_unstable();
                row.waits_for.dedup();
                row.waited_seconds = Some(observed.waited(now).as_secs_f64());
            }
            (Activity::Joining, ..) => {
                row.waited_seconds = self.changed.map(|joined| now.saturating_duration_since(joined).as_secs_f64());
            }
            (Activity::Exited, _, Some(exit)) => row.detail = Some(words::exit(exit)),
            _ => {}
        }
        row
    }
}

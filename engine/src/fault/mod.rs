//! Failure, and reports to the job's coordinator.
//!
//! A failure condemns whole communicators: their operations end with an error, and let go of their buffers first.

mod control;
mod revoke;
mod survivors;
mod vigil;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use control::end_process;
use ringmesh_bootstrap::Channel;
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
pub(crate) use vigil::{Awaited, Vigil};

use super::Error;
use super::collective::History;
use super::context::Group;

/// How many freed communicators still have their last collectives compared at the end of the job.
const REMEMBERED: usize = 8;

/// A peer whose link broke. The coordinator usually knows why, and its word decides the job's first cause.
struct Suspect {
    peer: u32,
    why: String,
    until: Instant,
}

#[derive(Default)]
pub(crate) struct Faults {
    /// `None` once it is lost, or for a lone rank.
    pub channel: Option<Arc<Channel>>,
    pub launched: bool,
    pub timeout: Option<Duration>,
    /// The user promised that only one thread calls at a time, so a waiting one cannot be freed by another.
    pub one_caller: bool,
    /// No operation is ever cancelled, so one that needs a rank that has left is lost, whatever other threads do.
    pub never_cancels: bool,
    pub finalizing: bool,
    /// Once set, every communicator fails with it, new ones too.
    pub failed: Option<Error>,
    lost: FxHashMap<u32, Error>,
    finalized: FxHashSet<u32>,
    suspects: Vec<Suspect>,
    /// When a window has something to try again.
    alarm: Option<Instant>,
    /// Communicators to fail at the end of this pass, and whether to tell their other members.
    due: Vec<(u64, Error, bool)>,
    /// Communicators that a peer failed before this rank had made them.
    early: FxHashMap<u64, Error>,
    waits: Slab<vigil::Waiting>,
    freed: VecDeque<(u64, History)>,
}

impl Faults {
    pub fn new(channel: Option<Arc<Channel>>, launched: bool, timeout: Option<Duration>) -> Self {
        Self { channel, launched, timeout, ..Self::default() }
    }

    /// Has a communicator fail once the current pass is over: in the middle of one, its operations may be in use.
    pub fn condemn(&mut self, id: u64, error: Error, tell_members: bool) {
        self.due.push((id, error, tell_members));
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.suspects.iter().map(|suspect| suspect.until).chain(self.alarm).min()
    }

    #[inline]
    pub fn set_alarm(&mut self, at: Option<Instant>) {
        self.alarm = self.alarm.into_iter().chain(at).min();
    }

    /// The error with which a new communicator is born, if any.
    pub fn error_for_new(&mut self, id: u64, group: &Group) -> Option<Error> {
        let lost =
            || self.lost.iter().find(|(peer, _)| group.rank_of(**peer).is_some()).map(|(_, error)| error.clone());
        self.failed.clone().or_else(lost).or_else(|| self.early.remove(&id))
    }

    pub fn remember(&mut self, id: u64, history: History) {
        self.freed.truncate(REMEMBERED - 1);
        self.freed.push_front((id, history));
    }
}

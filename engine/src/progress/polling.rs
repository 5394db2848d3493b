//! Notices a rank that polls in vain, so that a cycle through it can be shown.
//!
//! A poll costs one load. A few in each tick of the progress thread are sampled.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::Up;

use super::State;
use super::watchdog::REPORT_AFTER;
use crate::message::Key;
use crate::{Call, Request};

/// A program may poll several things in turn.
const SAMPLES_PER_TICK: u8 = 4;
/// A rank that has not polled for this long counts as computing again.
const LONGEST_GAP: Duration = Duration::from_secs(2);
/// Entering the call begins one, and so does its first sleep.
const EPOCHS_OF_A_WAIT: u64 = 2;

/// What a poll has looked for.
#[derive(Clone, Copy)]
pub(crate) enum Polled<'a> {
    Requests(&'a [Request]),
    Message(Key),
    /// All the requests whose futures are pending.
    Futures,
}

/// Polls between which nothing has happened.
pub(super) struct Streak {
    pub call: Call,
    pub detail: String,
    pub peers: BTreeSet<u32>,
    pub since: Instant,
    latest: Instant,
    epoch: u64,
    is_reported: bool,
}

#[derive(Default)]
pub(crate) struct Polls {
    samples_due: u8,
    streak: Option<Streak>,
}

impl Polls {
    pub(super) fn ask_for_samples(&mut self) {
        self.samples_due = SAMPLES_PER_TICK;
    }
}

impl State {
    /// Notes a poll that has found nothing.
    #[inline(always)]
    pub fn polled_in_vain(&mut self, call: Call, polled: Polled) {
        if self.watchdog.polls.samples_due > 0 {
            self.watchdog.polls.samples_due -= 1;
            self.sample_poll(call, polled);
        }
    }

    /// Notes a wait that has reached its deadline. A loop of short ones is a way to poll.
    #[cold]
    pub fn waited_in_vain(&mut self, call: Call, requests: &[Request]) {
        let epoch = self.messages.epoch();
        if let Some(streak) = self.watchdog.polls.streak.as_mut().filter(|it| epoch - it.epoch <= EPOCHS_OF_A_WAIT) {
            streak.epoch = epoch;
        }
        self.sample_poll(call, Polled::Requests(requests));
    }

    #[cold]
    pub(super) fn sample_poll(&mut self, call: Call, polled: Polled) {
        let (now, epoch) = (self.platform.now(), self.messages.epoch());
        let goes_on = |streak: &Streak| streak.epoch == epoch && now - streak.latest < LONGEST_GAP;
        let mut streak = self.watchdog.polls.streak.take().filter(goes_on).unwrap_or_else(|| {
            let (detail, peers) = Default::default();
            Streak { call, detail, peers, since: now, latest: now, epoch, is_reported: false }
        });
        streak.latest = now;
        // Most streaks are short, and are spared the description.
        if now - streak.since >= REPORT_AFTER / 2 && !streak.is_reported {
            let (peers, detail) = self.describe_poll(polled);
            (streak.call, streak.detail) = (call, detail);
            streak.peers.extend(peers);
        }
        let is_due = now - streak.since >= REPORT_AFTER && !std::mem::replace(&mut streak.is_reported, true);
        self.watchdog.polls.streak = Some(streak);
        if is_due {
            self.collectives.check_all_unexpected(&self.messages);
            self.report(Up::LongWait);
        }
        self.check_links(now);
    }

    /// The streak that this rank is in, once it has lasted.
    pub(super) fn polling(&self) -> Option<&Streak> {
        self.watchdog.polls.streak.as_ref().filter(|streak| {
            let is_current = streak.epoch == self.messages.epoch() && self.platform.now() - streak.latest < LONGEST_GAP;
            is_current && streak.is_reported && !streak.peers.is_empty()
        })
    }
}

//! When to ask the ranks what they wait for, and what follows from their answers.
//!
//! A verdict or note on waiting ranks is held back while all are probed, so that its table is fresh and complete.

use std::time::{Duration, Instant};

use super::deadlock::{self, Finding};
use super::record::Observed;
use super::{Action, Coordinator, Down, ToRank, words};
use crate::control::Wait;

/// The first wait of this length gets a note.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(60);
/// The first cycle of waits that cannot be proved a deadlock gets a note once it has stood still for this long.
const SUSPECT_AFTER: Duration = Duration::from_secs(10);
/// If a buffer limit is part of such a cycle, it is raised after this long.
const RAISE_AFTER: Duration = Duration::from_millis(500);
/// How long ranks get to answer a probe before they count as computing.
const ANSWER_TIME: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// What the present round of probes is for, and when it ends.
    pending: Option<(Check, Instant)>,
    /// A report has come since the last search for a deadlock.
    unsearched: bool,
    /// Some rank may be waiting. Otherwise a search, which looks at all ranks, would find nothing.
    any_observed: bool,
    /// No later than the time at which a wait becomes long.
    long_wait_at: Option<Instant>,
    /// When to look again at a cycle that cannot be proved.
    suspect_at: Option<Instant>,
    /// The waits that ranks have asked to have explained.
    pub questions: Vec<(u32, Wait)>,
    noted_long_wait: bool,
    noted_suspects: bool,
    noted_buffer_limit: bool,
}

#[derive(Debug)]
enum Check {
    Deadlock(Vec<u32>),
    Timeout(u32, Wait),
    LongWait,
    Suspects,
    Questions,
}

impl Waits {
    pub fn deadline(&self) -> Option<Instant> {
        match &self.pending {
            Some((_, until)) => Some(*until),
            None => self.long_wait_at.into_iter().chain(self.suspect_at).min(),
        }
    }

    pub fn drop_pending_verdict(&mut self) {
        if self.has_pending_verdict() {
            self.pending = None;
        }
    }

    /// Whether a verdict is settled, and only its table is being gathered.
    fn has_pending_verdict(&self) -> bool {
        matches!(self.pending, Some((Check::Deadlock(_) | Check::Timeout(..), _)))
    }
}

impl Coordinator {
    /// Follows up a report of `rank`.
    pub(super) fn wait_changed(&mut self, now: Instant, rank: u32) {
        let record = &self.ranks[rank as usize];
        self.waits.any_observed |= record.observed.is_some();
        self.waits.unsearched |= self.waits.any_observed;
        let Some(observed) = &record.observed else { return };
        if !self.waits.noted_long_wait {
            self.waits.long_wait_at = self.waits.long_wait_at.into_iter().chain([becomes_long(observed)]).min();
        }
        if record.timeout.is_some_and(|timeout| observed.wait.times_out(timeout)) && !self.waits.has_pending_verdict() {
            self.begin_check(now, Check::Timeout(rank, observed.wait.clone()), &[rank]);
        }
    }

    pub(super) fn check_waits(&mut self, now: Instant) {
        while !self.ended {
            if self.waits.pending.as_ref().is_some_and(|(_, until)| now < *until) && !self.all_answered() {
                return;
            }
            self.finish_check(now);
            if std::mem::take(&mut self.waits.unsearched) {
                self.search(now);
            } else if !self.waits.questions.is_empty() {
                self.begin_check(now, Check::Questions, &[]);
            } else if self.waits.suspect_at.take_if(|due| *due <= now).is_some() {
                self.begin_check(now, Check::Suspects, &[]);
            } else if self.waits.long_wait_at.take_if(|due| *due <= now).is_some() {
                match self.longest_wait().map(|(_, observed)| becomes_long(observed)) {
                    Some(due) if due <= now => self.begin_check(now, Check::LongWait, &[]),
                    later => self.waits.long_wait_at = later,
                }
            } else {
                return;
            }
        }
    }

    /// Gives a verdict that is being held back at once, because it came before whatever has happened now.
    pub(super) fn give_pending_verdict(&mut self, now: Instant) {
        if self.waits.has_pending_verdict() {
            self.finish_check(now);
        }
    }

    /// The message just sent may end any wait, so none counts until it is reported again.
    pub(super) fn forget_waits(&mut self) {
        let waiting = self.ranks_where(|record| record.observed.is_some());
        for &rank in &waiting {
            self.ranks[rank as usize].observed = None;
        }
        self.probe(waiting);
    }

    fn search(&mut self, now: Instant) {
        self.waits.any_observed = self.ranks.iter().any(|record| record.observed.is_some());
        match deadlock::search(&self.ranks) {
            Finding::Certain(stuck) if self.throttling(&stuck).is_empty() => {
                self.begin_check(now, Check::Deadlock(stuck.clone()), &stuck);
            }
            Finding::Certain(stuck) => self.raise_buffer_limits(&stuck),
            Finding::Unconfirmed(ranks) => {
                self.probe(ranks);
                self.waits.suspect_at = self.suspects_due(&deadlock::suspects(&self.ranks));
            }
        }
    }

    /// Probes all ranks but the sorted `settled` ones, whose state is known.
    fn begin_check(&mut self, now: Instant, check: Check, settled: &[u32]) {
        self.probe((0..self.ranks.len() as u32).filter(|rank| settled.binary_search(rank).is_err()).collect());
        self.waits.pending = Some((check, now + ANSWER_TIME));
    }

    fn finish_check(&mut self, now: Instant) {
        match self.waits.pending.take() {
            None => {}
            Some((Check::Deadlock(stuck), _)) => {
                let verdict = self.deadlock_verdict(now, &stuck);
                self.fail_job(verdict);
            }
            Some((Check::Timeout(rank, wait), _)) => self.fail_job(self.timeout_verdict(now, rank, &wait)),
            Some((Check::LongWait, _)) => self.note_long_wait(now),
            Some((Check::Suspects, _)) => self.judge_suspects(now),
            Some((Check::Questions, _)) => {
                for (rank, wait) in std::mem::take(&mut self.waits.questions) {
                    let text = self.explanation(now, rank, &wait);
                    self.send(vec![rank], ToRank::Down(Down::Explanation { text }));
                }
            }
        }
    }

    fn longest_wait(&self) -> Option<(u32, &Observed)> {
        let waits = (0..).zip(&self.ranks).filter_map(|(rank, record)| Some((rank, record.current()?)));
        waits.min_by_key(|(_, observed)| becomes_long(observed)).filter(|_| !self.waits.noted_long_wait)
    }

    fn note_long_wait(&mut self, now: Instant) {
        let Some((rank, observed)) = self.longest_wait() else { return };
        if becomes_long(observed) <= now {
            let wait = Wait { waited: observed.waited(now), ..observed.wait.clone() };
            self.act(Action::Note(self.long_wait_note(now, rank, &wait)));
            self.waits.noted_long_wait = true;
        }
    }

    /// When a cycle that cannot be proved has stood still for long enough to act on it.
    fn suspects_due(&self, suspects: &[u32]) -> Option<Instant> {
        let waits = suspects.iter().filter_map(|&rank| self.ranks[rank as usize].observed.as_ref());
        let still_since = waits.map(|observed| observed.still_since).max()?;
        match self.throttling(suspects).is_empty() {
            true => (!self.waits.noted_suspects).then(|| still_since + SUSPECT_AFTER),
            false => Some(still_since + RAISE_AFTER),
        }
    }

    fn judge_suspects(&mut self, now: Instant) {
        let suspects = deadlock::suspects(&self.ranks);
        self.waits.suspect_at = self.suspects_due(&suspects);
        if self.waits.suspect_at.take_if(|due| *due <= now).is_none() {
            return;
        }
        if self.throttling(&suspects).is_empty() {
            self.act(Action::Note(self.suspects_note(now, &suspects)));
            self.waits.noted_suspects = true;
        } else {
            self.raise_buffer_limits(&suspects);
        }
    }

    /// Those of the sorted `stuck` ranks whose buffer limit keeps another of them waiting.
    fn throttling(&self, stuck: &[u32]) -> Vec<u32> {
        let wait = |rank: u32| Some(&self.ranks[rank as usize].observed.as_ref()?.wait);
        let waits_for = |sender: u32, receiver: u32| {
            stuck.binary_search(&sender).is_ok()
                && wait(sender).is_some_and(|wait| wait.needs.contains(&receiver) || wait.also.contains(&receiver))
        };
        let throttles = |&rank: &u32| wait(rank).is_some_and(|wait| wait.throttled.iter().any(|&s| waits_for(s, rank)));
        stuck.iter().copied().filter(throttles).collect()
    }

    /// Every rank is told, because a program that fills one rank's buffer usually goes on to the next.
    fn raise_buffer_limits(&mut self, stuck: &[u32]) {
        if !std::mem::replace(&mut self.waits.noted_buffer_limit, true) {
            self.act(Action::Note(format!(
                "note: only the limit on short messages that wait for a receive at {} was blocking the job. The \
                 limit is raised as needed, up to a quarter of each host's memory; receives that are posted earlier \
                 would avoid this pause",
                words::ranks(&self.throttling(stuck))
            )));
        }
        self.tell_active(Down::RaiseBufferLimit);
        self.ranks.iter_mut().for_each(|record| record.observed = None);
        self.waits.suspect_at = None;
    }
}

fn becomes_long(observed: &Observed) -> Instant {
    observed.received + LONG_WAIT.saturating_sub(observed.wait.waited)
}

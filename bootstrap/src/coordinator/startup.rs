//! The start of a job: collecting the cards, and naming the ranks that do not join.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use super::waits::LONG_WAIT;
use super::{Action, Cause, Coordinator, Phase, Policy, Verdict, words};
use crate::Timer;
use crate::control::{Card, Down, Joining, ToRank};
use crate::settings::{self, LONGEST};

#[derive(Debug, Default)]
pub(super) struct Startup {
    /// The host key and pid of the coordinator's process, if ranks may live in it.
    pub own_process: Option<(u64, u32)>,
    /// The ranks of the job's first world.
    size: usize,
    joined: BTreeMap<u32, Joining>,
    first_joined: Option<Instant>,
    /// The limit that runs out first, and the setting that gave it.
    limit: Option<(Timer, &'static str)>,
    started: bool,
    /// Why the job can never start.
    failure: Option<Verdict>,
    noted: bool,
}

impl Startup {
    /// A job with no ranks of its own has only spawned worlds.
    pub fn of(size: usize) -> Startup {
        Startup { size, started: size == 0, ..Startup::default() }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn includes(&self, rank: u32) -> bool {
        (rank as usize) < self.size
    }

    /// Whether the job has yet to start, and still may.
    pub fn is_open(&self) -> bool {
        !self.started && self.failure.is_none()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let note = self.first_joined.filter(|_| !self.noted).map(|first| first + LONG_WAIT);
        note.into_iter().chain(self.limit.map(|(timer, _)| timer.deadline())).min().filter(|_| self.is_open())
    }
}

impl Coordinator {
    pub(super) fn joined(&mut self, now: Instant, rank: u32, joining: Joining) {
        let record = &mut self.ranks[rank as usize];
        if record.phase != Phase::Starting || record.is_gone() {
            return;
        }
        record.enter(Phase::Joining, now);
        (record.pid, record.timeout) = (Some(joining.card.pid), joining.timeout);
        if record.host.is_empty() {
            record.host.clone_from(&joining.card.host);
        }
        if let Some(verdict) = self.startup.failure.clone() {
            return self.fail_joining_ranks(now, verdict);
        }
        let startup = &mut self.startup;
        let limit = match joining.join_timeout {
            Some(limit) => Some((limit, settings::JOIN_TIMEOUT)),
            None => joining.timeout.map(|limit| (limit, settings::TIMEOUT)),
        };
        let limit = limit.map(|(limit, setting)| (Timer::start(now, limit.min(LONGEST)), setting));
        startup.limit = startup.limit.into_iter().chain(limit).min_by_key(|(timer, _)| timer.remaining());
        startup.first_joined.get_or_insert(now);
        startup.joined.insert(rank, joining);
        if startup.joined.len() == startup.size {
            self.start(now);
        }
    }

    /// Whether everyone has got the cards.
    pub fn has_started(&self) -> bool {
        self.startup.started
    }

    /// Why the job can never start.
    pub fn start_failure(&self) -> Option<&Verdict> {
        self.startup.failure.as_ref()
    }

    /// Fails the ranks that wait to start, and those that come later.
    pub(super) fn cancel_start(&mut self, now: Instant, verdict: Verdict) {
        self.startup.failure = Some(verdict.clone());
        self.startup.joined.clear();
        self.fail_joining_ranks(now, verdict);
    }

    pub(super) fn check_startup(&mut self, now: Instant) {
        let Some(first) = self.startup.first_joined.filter(|_| self.startup.is_open()) else { return };
        let exited = match self.departures.any_gone() {
            true => self.ranks_where(|record| record.phase == Phase::Starting && record.is_gone()),
            false => Vec::new(),
        };
        let expired = self.startup.limit.as_mut().and_then(|(timer, setting)| timer.expired(now).then_some(*setting));
        let is_slow = first + LONG_WAIT <= now && !std::mem::replace(&mut self.startup.noted, true);
        if exited.is_empty() && expired.is_none() && !is_slow {
            return;
        }
        let waiting = words::ranks(&self.ranks_in(Phase::Joining));
        let missing = self.name(&self.ranks_in(Phase::Starting));
        let waited = words::seconds(now.saturating_duration_since(first));
        let verdict = if !exited.is_empty() {
            let what = "exited without joining the job (by MPI_Init or another init call)";
            Verdict::new(Cause::RankLeft, format!("{} {what}\nleft waiting: {waiting}", self.name(&exited)))
        } else if let Some(setting) = expired {
            let what = format!("did not join the job within {waited} ({setting})");
            Verdict::new(Cause::Timeout, format!("timeout: {missing} {what}; joined: {waiting}"))
        } else {
            return self
                .act(Action::Note(format!("note: after {waited}, {missing} had yet to join {waiting} in init")));
        };
        if self.policy == Policy::Kill {
            return self.end(1, verdict);
        }
        self.note_failure(1, None, &verdict.message);
        self.cancel_start(now, verdict);
    }

    fn fail_joining_ranks(&mut self, now: Instant, verdict: Verdict) {
        let ranks = self.ranks_in(Phase::Joining);
        for &rank in &ranks {
            self.ranks[rank as usize].enter(Phase::Lost, now);
        }
        self.send(ranks, ToRank::Down(Down::Fail(verdict)));
    }

    fn start(&mut self, now: Instant) {
        self.startup.started = true;
        let outlives_ranks = self.startup.joined.values().any(|joining| joining.leaves_last);
        let cards = with_pooled_cores(std::mem::take(&mut self.startup.joined).into_values().collect());
        let is_colocated = |card: &Card| self.startup.own_process == Some((card.host_key, card.pid));
        let colocated = (0..).zip(&cards).filter(|(_, card)| is_colocated(card)).map(|(rank, _)| rank).collect();
        let ranks = self.ranks_in(Phase::Joining);
        for &rank in &ranks {
            match self.ranks[rank as usize].closed_in_init {
                true => self.await_exit_status(now, rank),
                false => self.ranks[rank as usize].enter(Phase::Active, now),
            }
        }
        self.send_layout(ranks, cards, colocated, outlives_ranks);
    }
}

/// Another launcher may bind each rank to a core of its own. The job then has all those cores, not one.
fn with_pooled_cores(joined: Vec<Joining>) -> Vec<Card> {
    let mut pools: HashMap<u64, BTreeSet<u16>> = HashMap::new();
    for joining in &joined {
        pools.entry(joining.card.host_key).or_default().extend(&joining.bound_to);
    }
    let pooled = |card: Card| Card { cores: card.cores.max(pools[&card.host_key].len() as u32), ..card };
    joined.into_iter().map(|joining| pooled(joining.card)).collect()
}

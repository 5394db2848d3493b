//! The start of a job: collecting the cards, and missing the ranks that bring none.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use super::waits::LONG_WAIT;
use super::{Action, Coordinator, Phase, Policy, words};
use crate::control::{Card, Down, Joining, ToRank};
use crate::settings::{self, LONGEST};

#[derive(Debug, Default)]
pub(super) struct RollCall {
    /// The host key and pid of the coordinator's process, if ranks may live in it.
    pub home: Option<(u64, u32)>,
    joined: BTreeMap<u32, Joining>,
    first_joined: Option<Instant>,
    /// When the first rank loses patience, and the setting that says so.
    limit: Option<(Instant, &'static str)>,
    /// Why the job can never start.
    failure: Option<String>,
    noted: bool,
}

impl Coordinator {
    pub(super) fn joined(&mut self, now: Instant, rank: u32, joining: Joining) {
        let member = &mut self.members[rank as usize];
        if member.phase != Phase::Starting || member.is_gone() {
            return;
        }
        member.enter(Phase::Joining, now);
        (member.pid, member.timeout) = (Some(joining.card.pid), joining.timeout);
        if member.host.is_empty() {
            member.host.clone_from(&joining.card.host);
        }
        if let Some(message) = self.roll_call.failure.clone() {
            return self.turn_away(now, message);
        }
        let call = &mut self.roll_call;
        let limit = match joining.join_timeout {
            Some(limit) => Some((limit, settings::JOIN_TIMEOUT)),
            None => joining.timeout.map(|limit| (limit, settings::TIMEOUT)),
        };
        let limit = limit.map(|(limit, setting)| (now + limit.min(LONGEST), setting));
        call.limit = call.limit.into_iter().chain(limit).min();
        call.first_joined.get_or_insert(now);
        call.joined.insert(rank, joining);
        if call.joined.len() == self.members.len() {
            self.start(now);
        }
    }

    /// Whether everyone has got the cards.
    pub(crate) fn has_started(&self) -> bool {
        self.roll_call.failure.is_none() && self.members.iter().all(|member| member.phase != Phase::Starting)
    }

    /// Why the job can never start.
    pub(crate) fn start_failure(&self) -> Option<&str> {
        self.roll_call.failure.as_deref()
    }

    /// Whether the job has yet to start, and still may.
    pub(super) fn is_calling_roll(&self) -> bool {
        self.roll_call.failure.is_none() && self.members.iter().any(|member| member.phase == Phase::Starting)
    }

    /// Fails the ranks that wait to start, and those that come later.
    pub(super) fn cancel_start(&mut self, now: Instant, message: String) {
        self.roll_call.failure = Some(message.clone());
        self.roll_call.joined.clear();
        self.turn_away(now, message);
    }

    pub(super) fn roll_call_deadline(&self) -> Option<Instant> {
        let call = &self.roll_call;
        let note = call.first_joined.filter(|_| !call.noted).map(|first| first + LONG_WAIT);
        note.into_iter().chain(call.limit.map(|(limit, _)| limit)).min().filter(|_| !call.joined.is_empty())
    }

    pub(super) fn check_roll_call(&mut self, now: Instant) {
        let Some(first) = self.roll_call.first_joined.filter(|_| !self.roll_call.joined.is_empty()) else { return };
        let waiting = words::ranks(&self.ranks_in(Phase::Joining));
        let absconded = self.ranks_where(|member| member.phase == Phase::Starting && member.is_gone());
        let missing = self.name(&self.ranks_in(Phase::Starting));
        let waited = words::seconds(now.saturating_duration_since(first));
        let message = if !absconded.is_empty() {
            let absconded = self.name(&absconded);
            format!(
                "{absconded} exited without joining the job (by MPI_Init or another init call)\nleft waiting: {waiting}"
            )
        } else if let Some((_, setting)) = self.roll_call.limit.filter(|(limit, _)| *limit <= now) {
            format!("timeout: {missing} did not join the job within {waited} ({setting}); joined: {waiting}")
        } else {
            if first + LONG_WAIT <= now && !std::mem::replace(&mut self.roll_call.noted, true) {
                self.act(Action::Note(format!("note: after {waited}, {missing} had yet to join {waiting} in init")));
            }
            return;
        };
        if self.policy == Policy::Kill {
            return self.end(1, message);
        }
        self.outlive(1, &message);
        self.cancel_start(now, message);
    }

    fn turn_away(&mut self, now: Instant, message: String) {
        let ranks = self.ranks_in(Phase::Joining);
        for &rank in &ranks {
            self.members[rank as usize].enter(Phase::Lost, now);
        }
        self.send(ranks, ToRank::Down(Down::Fail { message }));
    }

    fn start(&mut self, now: Instant) {
        let outlives_ranks = self.roll_call.joined.values().any(|joining| joining.leaves_last);
        let cards = with_pooled_cores(std::mem::take(&mut self.roll_call.joined).into_values().collect());
        let is_housing = |card: &Card| self.roll_call.home == Some((card.host_key, card.pid));
        let housing = (0..).zip(&cards).filter(|(_, card)| is_housing(card)).map(|(rank, _)| rank).collect();
        let ranks = self.ranks_in(Phase::Joining);
        for &rank in &ranks {
            let member = &mut self.members[rank as usize];
            member.enter(if member.hung_up { Phase::Leaving } else { Phase::Active }, now);
        }
        self.send_layout(ranks, cards, housing, outlives_ranks);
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

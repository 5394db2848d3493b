//! The texts of verdicts and notes on waiting ranks.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Activity, Cause, Coordinator, Phase, Table, Verdict, words};
use crate::control::Wait;

impl Coordinator {
    pub(super) fn deadlock_verdict(&mut self, now: Instant, stuck: &[u32]) -> Verdict {
        let (table, exited) = (self.table(now), self.needed_in(Phase::Exited, stuck));
        if !exited.is_empty() {
            self.departures.likely_cause.take_if(|(rank, _)| exited.contains(rank));
            let (name, them) = (self.name(&exited), if exited.len() == 1 { "it" } else { "them" });
            let what = format!("exited without finalizing (by MPI_Finalize or its like), while others wait for {them}");
            return Verdict::new(Cause::RankLeft, format!("{name} {what}\n{table}"));
        }
        let (finalized, names) = (self.needed_in(Phase::Finalized, stuck), words::ranks(stuck));
        let text = match (stuck, finalized.as_slice()) {
            ([_], []) => format!("{names} waits for something that only it could do"),
            (_, []) => format!("{names} wait only for one another, and no message is on its way"),
            _ => format!("{} finalized, and left {names} waiting for ever", self.name(&finalized)),
        };
        Verdict::new(Cause::Deadlock, format!("deadlock: {text}\n{table}"))
    }

    pub(super) fn timeout_verdict(&self, now: Instant, rank: u32, wait: &Wait) -> Verdict {
        Verdict::new(Cause::Timeout, format!("timeout: {}", self.explanation(now, rank, wait)))
    }

    pub(super) fn explanation(&self, now: Instant, rank: u32, wait: &Wait) -> String {
        let table = self.table(now);
        format!("{}\n{table}", self.explain(&table, rank, wait))
    }

    pub(super) fn long_wait_note(&self, now: Instant, rank: u32, wait: &Wait) -> String {
        let table = self.table(now);
        let text = self.explain(&table, rank, wait);
        format!("note: {text}. The job goes on; --timeout or RINGMESH_TIMEOUT would end such a wait\n{table}")
    }

    pub(super) fn suspects_note(&self, now: Instant, suspects: &[u32]) -> String {
        format!(
            "note: possible deadlock: no other rank can end the waiting of {}, and no message is on its way. The job \
             goes on, because a rank that polls, or has other threads or streams, may still move on by itself\n{}",
            words::ranks(suspects),
            self.table(now)
        )
    }

    /// The ranks in `phase` for which any of `waiting` waits.
    fn needed_in(&self, phase: Phase, waiting: &[u32]) -> Vec<u32> {
        let waits = waiting.iter().filter_map(|&rank| self.ranks[rank as usize].observed.as_ref());
        let needed: BTreeSet<u32> = waits.flat_map(|observed| &observed.wait.needs).copied().collect();
        needed.into_iter().filter(|&rank| self.ranks.get(rank as usize).is_some_and(|r| r.phase == phase)).collect()
    }

    /// Who waits in the same call as `rank`, and who holds them up.
    fn explain(&self, table: &Table, rank: u32, wait: &Wait) -> String {
        let mut group = BTreeSet::from([rank]);
        group.extend(table.ranks.iter().filter(|row| row.call.as_ref() == Some(&wait.call)).map(|row| row.rank));
        let needed = group.iter().flat_map(|&rank| &table.ranks[rank as usize].waits_for).chain(&wait.needs);
        let awaited: BTreeSet<u32> =
            needed.copied().filter(|rank| !group.contains(rank) && (*rank as usize) < table.ranks.len()).collect();
        let (group, awaited) = (Vec::from_iter(group), Vec::from_iter(awaited));
        let (waited, call) = (words::seconds(wait.waited), &wait.call);
        let text = format!("{} {} waited {waited} in {call}", words::ranks(&group), words::have(&group));
        let is_busy = |rank: &u32| table.ranks[*rank as usize].state != Activity::Waiting;
        match awaited.as_slice() {
            [] => text,
            _ if words::is_collective(call) => {
                format!("{text}; {} {} not entered it", self.name(&awaited), words::have(&awaited))
            }
            _ if awaited.iter().all(is_busy) => format!("{text} for {}, busy elsewhere", self.name(&awaited)),
            _ => format!("{text} for {}", self.name(&awaited)),
        }
    }
}

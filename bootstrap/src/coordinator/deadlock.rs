//! The search for ranks that can never go on.
//!
//! A set of ranks is stuck if each is in a certain wait, everyone who could free it is in the set or has left the job,
//! and no frame is in flight between it and those. Reports are taken at different moments, so the set counts only once
//! every member has confirmed its wait in answer to a probe sent after the last of those waits was first reported. At
//! the moment of that probe, all of them held at once.

use super::record::{Observed, Phase, RankRecord};
use crate::control::WaitKind;

type Waits<'a> = Vec<(u32, &'a Observed)>;

pub(super) enum Finding {
    /// These ranks, in order, are stuck.
    Certain(Vec<u32>),
    /// These ranks, if any, look stuck but have yet to confirm it.
    Unconfirmed(Vec<u32>),
}

pub(super) fn search(records: &[RankRecord]) -> Finding {
    let waits = (0..).zip(records).filter_map(|(rank, record)| Some((rank, record.observed.as_ref()?)));
    let (waits, abandoned): (Waits, Waits) = waits.partition(|(_, observed)| !needs_exited_rank(records, observed));
    let is_provable = |(_, observed): &(u32, &Observed)| observed.wait.certain && !observed.wait.draining;
    let candidates = stalled(records, waits.into_iter().filter(is_provable).collect(), &abandoned);

    // Word of a departure can end a wait, as it does in an agreement.
    let departures = records.iter().filter(|record| record.has_left()).map(|record| record.left_at);
    let latest = candidates.iter().map(|(_, observed)| observed.since).chain(departures).max().unwrap_or(0);
    let is_confirmed = |(_, observed): &(u32, &Observed)| observed.confirmed > latest;
    let (confirmed, mut unconfirmed): (Waits, Waits) = candidates.into_iter().partition(is_confirmed);
    let (mut stuck, unasked): (Waits, Waits) = abandoned.into_iter().partition(is_confirmed);
    stuck.extend(closed_subset(records, confirmed, &stuck));
    unconfirmed.extend(unasked);
    if stuck.is_empty() { Finding::Unconfirmed(ranks(unconfirmed)) } else { Finding::Certain(ranks(stuck)) }
}

/// The ranks that would be stuck but for their other threads, or their freedom to stop polling.
pub(super) fn suspects(records: &[RankRecord]) -> Vec<u32> {
    let waits = (0..).zip(records).filter_map(|(rank, record)| Some((rank, record.current()?)));
    ranks(stalled(records, waits.collect(), &[]))
}

/// Such a wait never ends, whatever the rank's other threads do.
fn needs_exited_rank(records: &[RankRecord], Observed { wait, .. }: &Observed) -> bool {
    let has_exited = |&rank: &u32| records.get(rank as usize).is_some_and(|record| record.phase == Phase::Exited);
    wait.kind == WaitKind::All && !wait.draining && wait.needs.iter().any(has_exited)
}

fn ranks(waits: Waits) -> Vec<u32> {
    let mut ranks: Vec<u32> = waits.into_iter().map(|(rank, _)| rank).collect();
    ranks.sort_unstable();
    ranks
}

/// The largest subset of `waits` that neither a rank outside it nor a frame in flight could free.
fn stalled<'a>(records: &[RankRecord], waits: Waits<'a>, stuck: &[(u32, &Observed)]) -> Waits<'a> {
    let mut waits = closed_subset(records, waits, stuck);
    waits.retain(|&(rank, observed)| is_quiet(records, rank, observed));
    closed_subset(records, waits, stuck)
}

fn could_free(observed: &Observed) -> impl Iterator<Item = u32> {
    observed.wait.needs.iter().chain(&observed.wait.also).copied()
}

/// The largest subset of `waits` that only its own members, `stuck` ranks and ranks that have left could free.
fn closed_subset<'a>(records: &[RankRecord], mut waits: Waits<'a>, stuck: &[(u32, &Observed)]) -> Waits<'a> {
    let mut blocked: Vec<bool> = records.iter().map(RankRecord::has_left).collect();
    for (rank, _) in waits.iter().chain(stuck) {
        blocked[*rank as usize] = true;
    }
    loop {
        let before = waits.len();
        waits.retain(|&(rank, observed)| {
            blocked[rank as usize] = could_free(observed).all(|other| blocked.get(other as usize) == Some(&true));
            blocked[rank as usize]
        });
        if waits.len() == before {
            return waits;
        }
        // A chain of waits is then removed in two passes, whichever way it runs.
        waits.reverse();
    }
}

/// Whether no frame is in flight between `rank` and those who could free it.
fn is_quiet(records: &[RankRecord], rank: u32, observed: &Observed) -> bool {
    could_free(observed).filter(|&other| other != rank).all(|other| {
        let peer = &records[other as usize];
        let (ours, theirs) = (records[rank as usize].traffic_with(other), peer.traffic_with(rank));
        match peer.phase {
            // It gave no last counts. The waiting rank says whether its link is still open.
            Phase::Exited => true,
            // A frame to it is never answered.
            Phase::Finalized => ours.received == theirs.sent,
            _ => ours.received == theirs.sent && ours.sent == theirs.received,
        }
    })
}

//! The search for ranks that can never be freed.
//!
//! A set of ranks is stuck if each is in a certain wait, everyone who could free it is in the set or has finalized, and
//! no frame is in flight between it and those. Reports are taken at different moments, so the set counts only once every
//! member has confirmed its wait in answer to a probe sent after the last of those waits was first reported. At the
//! moment of that probe, all of them held at once.

use super::member::{Member, Observed, Phase};

pub(super) enum Finding {
    /// These ranks, in order, are stuck.
    Certain(Vec<u32>),
    /// These ranks, if any, look stuck but have yet to confirm it.
    Ask(Vec<u32>),
}

pub(super) fn search(members: &[Member]) -> Finding {
    let waits = (0..).zip(members).filter_map(|(rank, member)| Some((rank, member.observed.as_ref()?)));
    let suspects = closed_subset(members, waits.filter(|(_, observed)| observed.wait.certain).collect());
    let quiet = suspects.into_iter().filter(|&(rank, observed)| is_quiet(members, rank, observed));
    let suspects = closed_subset(members, quiet.collect());

    let latest = suspects.iter().map(|(_, observed)| observed.since).max().unwrap_or(0);
    let (confirmed, doubtful): (Vec<_>, Vec<_>) = suspects.iter().partition(|(_, o)| o.confirmed > latest);
    let ranks = |waits: Vec<(u32, &Observed)>| waits.into_iter().map(|(rank, _)| rank).collect();
    match closed_subset(members, confirmed) {
        stuck if stuck.is_empty() => Finding::Ask(ranks(doubtful)),
        stuck => Finding::Certain(ranks(stuck)),
    }
}

fn rescuers(observed: &Observed) -> impl Iterator<Item = u32> {
    observed.wait.needs.iter().chain(&observed.wait.also).copied()
}

/// The largest subset of `waits` that no rank outside it could free.
fn closed_subset<'a>(members: &[Member], mut waits: Vec<(u32, &'a Observed)>) -> Vec<(u32, &'a Observed)> {
    let mut helpless: Vec<bool> = members.iter().map(|member| member.phase == Phase::Finalized).collect();
    for (rank, _) in &waits {
        helpless[*rank as usize] = true;
    }
    loop {
        let before = waits.len();
        waits.retain(|&(rank, observed)| {
            helpless[rank as usize] = rescuers(observed).all(|other| helpless.get(other as usize) == Some(&true));
            helpless[rank as usize]
        });
        if waits.len() == before {
            waits.sort_unstable_by_key(|(rank, _)| *rank);
            return waits;
        }
        // A chain of waits then unravels in two passes, whichever way it runs.
        waits.reverse();
    }
}

fn is_quiet(members: &[Member], rank: u32, observed: &Observed) -> bool {
    rescuers(observed).filter(|&other| other != rank).all(|other| {
        let peer = &members[other as usize];
        let (ours, theirs) = (members[rank as usize].traffic_with(other), peer.traffic_with(rank));
        // A frame to a finalized rank is never answered.
        ours.received == theirs.sent && (ours.sent == theirs.received || peer.phase == Phase::Finalized)
    })
}

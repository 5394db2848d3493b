//! The launcher's part in serving PMI: barriers across hosts, and ranks that leave the others waiting. Free of I/O.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::RankSet;
use crate::link::PmiEvent;

/// The first barrier of this length gets a note.
const LONG_WAIT: Duration = Duration::from_secs(60);
/// The longest value that PMI carries.
const LONGEST_VALUE: usize = 1023;

/// What the launcher must do.
#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    /// Send the world's hosts these pairs, which ends the barrier.
    Release(Vec<(String, String)>),
    /// End the job: this rank did what the words say.
    Fail {
        rank: u32,
        status: u8,
        words: String,
    },
    Note(String),
}

/// The ranks of one world, as PMI clients.
pub(super) struct PmiWorld {
    pub ranks: Range<u32>,
    /// Between PMI's init and its finalize.
    active: BTreeSet<u32>,
    waiting: BTreeSet<u32>,
    pairs: Vec<(String, String)>,
    first_exited: Option<u32>,
    note_at: Option<Instant>,
    noted: BTreeSet<String>,
}

impl PmiWorld {
    pub(super) fn new(ranks: Range<u32>) -> PmiWorld {
        let (active, waiting, pairs, noted) = Default::default();
        PmiWorld { ranks, active, waiting, pairs, first_exited: None, note_at: None, noted }
    }

    pub(super) fn handle(&mut self, now: Instant, rank: u32, event: PmiEvent) -> Option<Outcome> {
        match event {
            PmiEvent::Initialized => _ = self.active.insert(rank),
            PmiEvent::Finalized => _ = self.active.remove(&rank),
            PmiEvent::Barrier(pairs) => {
                self.pairs.extend(pairs);
                self.waiting.insert(rank);
                self.note_at.get_or_insert(now + LONG_WAIT);
                if self.waiting.len() < self.ranks.len() {
                    return self.abandoned_barrier();
                }
                (self.waiting, self.note_at) = (BTreeSet::new(), None);
                return Some(Outcome::Release(std::mem::take(&mut self.pairs)));
            }
            PmiEvent::Aborted { status, message } => {
                // An exit status has eight bits, and a failure must not wrap round to success.
                let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
                let reason = if message.is_empty() { message } else { format!(": {message}") };
                return Some(Outcome::Fail {
                    rank,
                    status,
                    words: format!("aborted the job with status {status}{reason}"),
                });
            }
            PmiEvent::Unsupported(command) => {
                let note =
                    format!("note: rank {rank} uses another MPI library, whose PMI request '{command}' is not served");
                return self.noted.insert(command).then_some(Outcome::Note(note));
            }
        }
        None
    }

    /// For a rank that has exited with 0.
    pub(super) fn on_success(&mut self, rank: u32) -> Option<Outcome> {
        self.first_exited.get_or_insert(rank);
        if self.active.remove(&rank) && self.ranks.len() > 1 {
            let words = "exited without finalizing (by MPI_Finalize or its like)".to_owned();
            return Some(Outcome::Fail { rank, status: 1, words });
        }
        self.abandoned_barrier()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.note_at.filter(|_| !self.noted.contains("barrier"))
    }

    pub(super) fn advance(&mut self, now: Instant) -> Option<Outcome> {
        self.deadline().filter(|&due| due <= now)?;
        self.noted.insert("barrier".to_owned());
        let missing = RankSet::from_iter(self.ranks.clone().filter(|rank| !self.waiting.contains(rank))).with_noun();
        let seconds = LONG_WAIT.as_secs();
        Some(Outcome::Note(format!(
            "note: after {seconds} s, {missing} had yet to join the others in init or finalize"
        )))
    }

    fn abandoned_barrier(&self) -> Option<Outcome> {
        let rank = self.first_exited.filter(|_| !self.waiting.is_empty())?;
        let waiting = RankSet::from_iter(self.waiting.iter().copied()).with_noun();
        let words =
            format!("exited without joining the job (by MPI_Init or another init call)\nleft waiting: {waiting}");
        Some(Outcome::Fail { rank, status: 1, words })
    }
}

/// `PMI_process_mapping`, from each rank's host: `(vector,(first host,hosts,ranks on each),...)`, which the reader
/// repeats until it has all ranks. Empty if it is too long, so that the library compares host names itself.
pub(super) fn process_mapping(hosts: &[u32]) -> String {
    let mut blocks: Vec<[usize; 3]> = Vec::new();
    for run in hosts.chunk_by(|left, right| left == right) {
        match blocks.last_mut() {
            Some([first, count, each]) if *first + *count == run[0] as usize && *each == run.len() => *count += 1,
            _ => blocks.push([run[0] as usize, 1, run.len()]),
        }
    }
    let [first, count, each] = blocks[0];
    if hosts.iter().enumerate().all(|(rank, &host)| host as usize == first + rank / each % count) {
        blocks.truncate(1);
    }
    let blocks: String = blocks.iter().map(|[first, count, each]| format!(",({first},{count},{each})")).collect();
    Some(format!("(vector{blocks})")).filter(|text| text.len() <= LONGEST_VALUE).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mapping_is_as_short_as_the_placement_is_regular() {
        assert_eq!(process_mapping(&[0, 0, 1, 1, 2]), "(vector,(0,2,2),(2,1,1))");
        assert_eq!(process_mapping(&Vec::from_iter((0..9999).map(|rank| rank % 50))), "(vector,(0,50,1))");
        assert_eq!(process_mapping(&Vec::from_iter((0..999).map(|rank| rank * rank % 7))), "");
    }

    #[test]
    fn a_rank_that_exits_fails_the_barrier_whichever_comes_first() {
        let (now, barrier) = (Instant::now(), || PmiEvent::Barrier(Vec::new()));
        let (mut early, mut late) = (PmiWorld::new(0..2), PmiWorld::new(0..2));
        assert_eq!((early.on_success(1), late.handle(now, 0, barrier())), (None, None));
        for outcome in [early.handle(now, 0, barrier()), late.on_success(1)] {
            assert!(matches!(outcome, Some(Outcome::Fail { rank: 1, status: 1, .. })));
        }
    }
}

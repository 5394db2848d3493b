//! The latest collectives of each communicator, and the checks of other ranks' calls against them.

use std::collections::VecDeque;

use ringmesh_bootstrap::CollectiveCall;
use ringmesh_collectives::Algorithm;

use super::Collectives;
use super::signature::{CHECKS, CallKind, Signature};
use crate::membership::Peers;
use crate::message::{Key, Messages};
use crate::{Call, Error, ErrorKind};

/// How many calls a communicator remembers, and how many freed communicators are remembered.
const REMEMBERED: usize = 8;

#[derive(Default)]
pub(super) struct History {
    count: u64,
    latest: [(Signature, &'static str); REMEMBERED],
    pub algorithm: Option<Algorithm>,
}

/// The tag on the messages of a communicator's `sequence`th collective.
fn tag_of(sequence: u64) -> u32 {
    sequence as u32 & i32::MAX as u32
}

impl History {
    /// Notes a call and returns the tag of its messages.
    #[inline(always)]
    pub fn record(&mut self, signature: Signature, call: Call) -> u32 {
        if CHECKS {
            self.latest[self.count as usize % REMEMBERED] = (signature, call.name);
        }
        self.count += 1;
        tag_of(self.count - 1)
    }

    fn calls(&self) -> impl Iterator<Item = (u64, Signature, &'static str)> {
        (self.count.saturating_sub(REMEMBERED as u64)..self.count).map(|sequence| {
            let (signature, name) = self.latest[sequence as usize % REMEMBERED];
            (sequence, signature, name)
        })
    }
}

#[derive(Default)]
pub(super) struct Histories {
    /// By the slot of the communicator.
    pub open: Vec<History>,
    /// With their ids. The coordinator still compares them at the end of the job.
    freed: VecDeque<(u64, History)>,
}

impl Collectives {
    pub fn open(&mut self, communicator: usize) {
        self.histories.open.resize_with(self.histories.open.len().max(communicator + 1), History::default);
    }

    /// `id` is `None` if the communicator has failed.
    pub fn close(&mut self, communicator: usize, id: Option<u64>) {
        let history = std::mem::take(&mut self.histories.open[communicator]);
        if let Some(id) = id {
            self.histories.freed.truncate(REMEMBERED - 1);
            self.histories.freed.push_front((id, history));
        }
    }

    pub fn latest_algorithm(&self, communicator: usize) -> Option<Algorithm> {
        self.histories.open[communicator].algorithm
    }

    /// Notes that no call follows, so that one which another rank makes is found to disagree.
    pub fn record_end(&mut self, communicator: usize, call: Call) {
        self.histories.open[communicator].record(Signature::new(CallKind::Finalize, None, None), call);
    }

    /// The remembered calls, for the coordinator to compare across ranks.
    pub fn latest_calls(&self, messages: &Messages) -> Vec<CollectiveCall> {
        let healthy = messages.communicators.iter().filter(|(_, communicator)| communicator.error().is_none());
        let open = healthy.map(|(slot, communicator)| (communicator.id, &self.histories.open[slot]));
        let histories = open.chain(self.histories.freed.iter().map(|(id, history)| (*id, history)));
        let calls = histories.flat_map(|(communicator, history)| {
            history.calls().map(move |(sequence, signature, name)| {
                let (digest, types) = signature.digests();
                CollectiveCall { communicator, sequence, digest, types, text: signature.called_as(name) }
            })
        });
        calls.collect()
    }

    /// Compares a message that no receive wants yet with this rank's own call of that number, if it has made it.
    pub fn check_unexpected(&mut self, key: Key, arguments: [u64; 2], messages: &Messages) {
        let slot = messages.communicators.slot_of(key.context).filter(|_| CHECKS && key.is_collective());
        let own = slot.and_then(|slot| self.histories.open[slot].calls().find(|call| tag_of(call.0) == key.tag));
        let theirs = Signature(arguments);
        // The data of an exchange differs from pair to pair.
        if let Some((_, ours, _)) = own
            && !(ours.is_exchange() && theirs.is_exchange())
            && !ours.agrees_with(theirs)
        {
            self.note_mismatch(key, ours, theirs, &messages.peers);
        }
    }

    /// The same for all waiting messages, since this rank's calls may have come after them.
    pub fn check_all_unexpected(&mut self, messages: &Messages) {
        messages.unexpected().for_each(|(key, arguments)| self.check_unexpected(key, arguments, messages));
    }

    /// At the end of this rank's part in the job: a waiting message of a collective means that it skipped one.
    pub fn check_leftovers(&mut self, messages: &Messages) {
        let is_healthy =
            |key: Key| messages.communicators.find(key.context).is_some_and(|found| found.error().is_none());
        if let Some((key, theirs)) = messages.unexpected().find(|&(key, _)| key.is_collective() && is_healthy(key)) {
            self.check_unexpected(key, theirs, messages);
            self.note_mismatch(key, Signature::new(CallKind::Finalize, None, None), Signature(theirs), &messages.peers);
        }
    }

    /// The message `key` contradicts this rank's call.
    #[cold]
    pub(super) fn note_mismatch(&mut self, key: Key, ours: Signature, theirs: Signature, peers: &Peers) {
        let what = ours.difference(theirs).unwrap_or("algorithms (is RINGMESH_ALGORITHM the same on all ranks?)");
        let [own, other] = [peers.own(), key.peer].map(|peer| peers.name(peer));
        let text =
            format!("mismatched collective: the {what} differ\n  {own} called {ours}\n  {other} called {theirs}");
        self.mismatches.push((key.communicator(), Error::new(ErrorKind::Mismatch, text)));
    }
}

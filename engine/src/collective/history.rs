//! The latest collectives of each communicator.

use std::collections::{BTreeSet, VecDeque};

use ringmesh_bootstrap::CollectiveCall;
use ringmesh_collectives::Algorithm;

use super::Collectives;
use super::signature::{CHECKS, CallKind, Signature};
use super::slots::SlotUse;
use crate::Call;
use crate::message::{Key, Messages};

/// How many calls a communicator remembers, and how many freed communicators are remembered.
const REMEMBERED: usize = 8;
/// The most open communicators that one report tells of.
const MOST_REPORTED: usize = 32;

#[derive(Default)]
pub(super) struct History {
    count: u64,
    latest: [(Signature, &'static str); REMEMBERED],
    pub algorithm: Option<Algorithm>,
    /// The latest call if it was empty, as [`Signature::as_empty_call`] gives it; else 0.
    pub empty_call: u64,
    /// The blocking collective in which a thread waits.
    pub blocked_in: Option<&'static str>,
    pub slots: SlotUse,
}

/// The tag on the messages of a communicator's `sequence`th collective.
fn tag_of(sequence: u64) -> u32 {
    sequence as u32 & i32::MAX as u32
}

impl History {
    /// Notes a call, and returns the signature and the tag of its messages.
    #[inline(always)]
    pub fn record(&mut self, signature: Signature, call: Call) -> (Signature, u32) {
        let signature = signature.after(std::mem::take(&mut self.empty_call));
        if CHECKS {
            self.latest[self.count as usize % REMEMBERED] = (signature, call.name);
        }
        self.count += 1;
        (signature, tag_of(self.count - 1))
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
        let mut history = std::mem::take(&mut self.histories.open[communicator]);
        self.slots.close(&mut history.slots, id.is_none());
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

    /// The blocking collective in which a thread waits on that communicator.
    #[inline(always)]
    pub fn blocked_in(&mut self, communicator: usize) -> &mut Option<&'static str> {
        &mut self.histories.open[communicator].blocked_in
    }

    /// This rank's own call that a message belongs to, if it has made and remembers it.
    pub(super) fn own_call(&self, key: Key, messages: &Messages) -> Option<(Signature, &'static str)> {
        let slot = messages.communicators.slot_of(key.context).filter(|_| CHECKS && key.is_collective())?;
        self.histories.open[slot].calls().find(|call| tag_of(call.0) == key.tag).map(|call| (call.1, call.2))
    }

    /// The remembered calls, for the coordinator to compare across ranks. Of many communicators, it gets those with a
    /// call in progress, and then the oldest.
    pub fn latest_calls(&self, messages: &Messages) -> Vec<CollectiveCall> {
        let in_progress = self.runs.iter().filter(|run| run.request.is_some());
        let busy = in_progress.filter_map(|run| messages.communicators.slot_of(run.context));
        let mut seen = BTreeSet::new();
        let open = busy
            .chain(messages.communicators.iter().map(|(slot, _)| slot))
            .map(|slot| (&messages.communicators[slot], &self.histories.open[slot]))
            .filter(|(communicator, history)| communicator.error().is_none() && history.count > 0)
            .filter(|(communicator, _)| seen.insert(communicator.id))
            .map(|(communicator, history)| (communicator.id, history))
            .take(MOST_REPORTED);
        let histories = open.chain(self.histories.freed.iter().map(|(id, history)| (*id, history)));
        let calls = histories.flat_map(|(communicator, history)| {
            history.calls().map(move |(sequence, signature, name)| {
                let (digest, types) = signature.digests();
                CollectiveCall { communicator, sequence, digest, types, text: signature.called_as(name) }
            })
        });
        calls.collect()
    }
}

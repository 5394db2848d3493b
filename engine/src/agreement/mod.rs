//! Agreement: the members of a communicator decide on one value, although any of them may die meanwhile.
//!
//! The *leader* is the first member that has not left. The others send it their values. It combines them, proposes the
//! result, and commits once all who are left have accepted. So if anyone has decided, all the living hold that
//! proposal, and a later leader takes it over in place of a new one. A rank that has decided keeps only a count, by
//! which it tells a latecomer to commit what it holds.
//!
//! This needs that no live rank is ever taken for lost; the coordinator ends or cuts off such a rank. It costs the
//! leader four or five frames for each member, and works on a revoked communicator.

mod decision;
mod instance;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub(crate) use decision::{Absence, Decision};
use instance::{Instance, Name, Step};
use ringmesh_transport::Header;

use crate::message::{Messages, Violation, kind};
use crate::{Error, Request};

/// The context is the communicator and the tag a [`Step`]. The arguments are the agreement's number and the flags, and
/// the payload lists the absent.
pub(crate) const AGREEMENT_FRAME: u8 = kind::FIRST_FOREIGN + 8;

/// An agreement that has started.
pub(crate) struct Started {
    pub request: Request,
    /// How many its communicator had before.
    pub number: u64,
    /// Set when the request succeeds.
    pub decision: Arc<OnceLock<Decision>>,
}

/// The agreement layer of one rank.
#[derive(Default)]
pub(crate) struct Agreements {
    /// The peers that a decision has named as lost, before this rank had heard of it.
    pub losses: Vec<u32>,
    /// How many each communicator has started. It outlives the communicator, because a latecomer may.
    started: BTreeMap<u64, u64>,
    running: BTreeMap<Name, Instance>,
    /// The frames of those that this rank has yet to start.
    early: BTreeMap<Name, Vec<(u32, Step, Decision)>>,
}

impl Agreements {
    /// Joins the next agreement of the communicator in `slot`.
    pub fn start(&mut self, messages: &mut Messages, slot: usize, flags: u64) -> Started {
        let communicator = &messages.communicators[slot];
        let count = self.started.entry(communicator.id).or_default();
        let name = Name { communicator: communicator.id, number: *count };
        *count += 1;
        let (group, own) = (communicator.group.clone(), Decision::of(communicator, flags));
        let mut instance = Instance::new(messages, name, group, own);
        let started = Started { request: instance.request, number: name.number, decision: instance.decision.clone() };
        for (from, step, value) in self.early.remove(&name).unwrap_or_default() {
            instance.handle(messages, from, step, value);
        }
        instance.review(messages);
        self.running.insert(name, instance);
        self.advance(messages, name);
        started
    }

    pub fn handle(
        &mut self,
        messages: &mut Messages,
        from: u32,
        header: &Header,
        payload: &[u8],
    ) -> Result<(), Violation> {
        let [number, flags] = header.arguments;
        let name = Name { communicator: header.context, number };
        let (step, value) = Step::decode(header.tag).zip(Decision::decode(flags, payload)).ok_or("a malformed vote")?;
        if let Some(instance) = self.running.get_mut(&name) {
            instance.handle(messages, from, step, value);
            self.advance(messages, name);
        } else if messages.communicators.all_failed.is_some() {
            // It has decided nothing.
        } else if self.started.get(&name.communicator).is_none_or(|&count| count <= number) {
            self.early.entry(name).or_default().push((from, step, value));
        } else if step.awaits_commit() {
            name.send(messages, from, Step::Commit, None);
        }
        Ok(())
    }

    /// After a peer has died or finalized.
    pub fn review(&mut self, messages: &mut Messages) {
        self.running.values_mut().for_each(|instance| instance.review(messages));
        Vec::from_iter(self.running.keys().copied()).into_iter().for_each(|name| self.advance(messages, name));
    }

    pub fn fail_all(&mut self, messages: &mut Messages, error: &Error) {
        std::mem::take(self).running.into_values().for_each(|instance| instance.fail(messages, error));
    }

    fn advance(&mut self, messages: &mut Messages, name: Name) {
        if self.running.get_mut(&name).is_some_and(|instance| instance.advance(messages)) {
            self.losses.extend(self.running.remove(&name).into_iter().flat_map(|instance| instance.commit(messages)));
        }
    }
}

//! One rank's part in one agreement.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use ringmesh_transport::Header;

use super::{AGREEMENT_FRAME, Absence, Decision};
use crate::membership::{Group, hash};
use crate::message::{Key, Messages, Transfer};
use crate::request::Owner;
use crate::{Error, Request};

/// Tells an agreement from all others, the same way on all its members.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub communicator: u64,
    pub number: u64,
}

/// What a frame says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// From a leader, to a member that it has not heard from. One that has decided would otherwise never speak.
    Query,
    /// To a leader: the sender's own value.
    Value,
    /// To a leader: the proposal of an earlier one.
    EarlierProposal,
    Propose,
    Accept,
    /// Someone has decided, so the proposal that the receiver holds is the decision.
    Commit,
}

impl Step {
    pub fn decode(tag: u32) -> Option<Self> {
        use Step::*;
        [Query, Value, EarlierProposal, Propose, Accept, Commit].get(tag as usize).copied()
    }

    /// Whether its sender has not decided, and counts on an answer.
    pub fn awaits_commit(self) -> bool {
        self != Self::Commit
    }
}

impl Name {
    pub fn send(self, messages: &mut Messages, to: u32, step: Step, value: Option<&Decision>) {
        let (flags, payload) = value.map_or((0, Vec::new()), |value| (value.flags, value.encode()));
        let header = Header::new(AGREEMENT_FRAME, payload.len(), self.communicator, step as u32, [self.number, flags]);
        messages.send_frame(to, header, &payload);
    }

    /// That of a collective on no communicator: reports find the steps of such a request, and no revocation does.
    fn key(self, peer: u32) -> Key {
        Key { context: hash([self.communicator, self.number]) | 1, peer, tag: 0 }
    }
}

pub(super) struct Instance {
    pub request: Request,
    pub decision: Arc<OnceLock<Decision>>,
    name: Name,
    group: Arc<Group>,
    value: Decision,
    /// `value` is some leader's proposal, and may have been decided on.
    holds_proposal: bool,
    leader: Option<u32>,
    /// This rank leads, and waits for acceptances rather than values.
    has_proposed: bool,
    is_committed: bool,
    /// The peers whose value has come, and those that must be told of the decision.
    contributors: BTreeSet<u32>,
    undecided: BTreeSet<u32>,
    /// The peers from which a frame is due, each with the request that has their link read.
    awaited: BTreeMap<u32, Request>,
}

impl Instance {
    pub fn new(messages: &mut Messages, name: Name, group: Arc<Group>, value: Decision) -> Self {
        Self {
            request: messages.begin(name.key(messages.peers.own()), Owner::Caller, || Transfer::None),
            decision: Arc::default(),
            name,
            group,
            value,
            holds_proposal: false,
            leader: None,
            has_proposed: false,
            is_committed: false,
            contributors: BTreeSet::new(),
            undecided: BTreeSet::new(),
            awaited: BTreeMap::new(),
        }
    }

    pub fn handle(&mut self, messages: &mut Messages, from: u32, step: Step, value: Decision) {
        if step == Step::Commit {
            self.undecided.remove(&from);
            self.is_committed |= self.holds_proposal;
            return;
        }
        // Word of a departure can overtake frames, and a new leader may have been chosen since.
        if messages.peers.has_left(from) || !self.group.contains(from) {
            return;
        }
        self.undecided.insert(from);
        match step {
            Step::Value | Step::EarlierProposal if !self.has_proposed => {
                match (self.holds_proposal, step) {
                    (true, _) => {}
                    (false, Step::Value) => self.value.combine(&value),
                    (false, _) => (self.value, self.holds_proposal) = (value, true),
                }
                self.contributors.insert(from);
                self.stop_awaiting(messages, from);
            }
            Step::Propose if self.leader == Some(from) => {
                (self.value, self.holds_proposal) = (value, true);
                self.name.send(messages, from, Step::Accept, None);
            }
            Step::Accept if self.has_proposed => self.stop_awaiting(messages, from),
            _ => {}
        }
    }

    /// Takes account of who has left.
    pub fn review(&mut self, messages: &mut Messages) {
        for peer in Vec::from_iter(self.awaited.keys().copied().filter(|&peer| messages.peers.has_left(peer))) {
            self.stop_awaiting(messages, peer);
        }
        let (own, present) = (messages.peers.own(), |peer: &u32| !messages.peers.has_left(*peer));
        let leader = self.group.peers.iter().copied().find(present).unwrap_or(own);
        if self.leader.replace(leader) == Some(leader) {
        } else if leader == own {
            let silent = self.others(messages).into_iter().filter(|peer| !self.contributors.contains(peer));
            Vec::from_iter(silent).into_iter().for_each(|peer| self.ask(messages, peer, Step::Query));
        } else {
            self.ask(messages, leader, if self.holds_proposal { Step::EarlierProposal } else { Step::Value });
        }
    }

    /// Does the leader's next step, if that is due. True once the decision is certain.
    pub fn advance(&mut self, messages: &mut Messages) -> bool {
        let leads = self.leader == Some(messages.peers.own());
        if leads && self.awaited.is_empty() && !self.has_proposed && !self.is_committed {
            if !std::mem::replace(&mut self.holds_proposal, true) {
                self.note_departures(messages);
            }
            self.has_proposed = true;
            self.others(messages).into_iter().for_each(|peer| self.ask(messages, peer, Step::Propose));
        }
        self.is_committed || (leads && self.awaited.is_empty())
    }

    /// Ends with the decision. Returns the peers that it names as lost, and of whose loss this rank had not heard.
    pub fn commit(mut self, messages: &mut Messages) -> Vec<u32> {
        self.undecided.iter().for_each(|&peer| self.name.send(messages, peer, Step::Commit, None));
        self.value.absent.retain(|&rank, _| (rank as usize) < self.group.size());
        let lost = self.value.absent.iter().filter(|(_, absence)| **absence != Absence::Finalized);
        let lost = lost.map(|(&rank, _)| self.group.peers[rank as usize]);
        let news = lost.filter(|&peer| messages.peers.loss(peer).is_none()).collect();
        self.decision.get_or_init(|| self.value.clone());
        self.end(messages, None);
        news
    }

    pub fn fail(self, messages: &mut Messages, error: &Error) {
        self.end(messages, Some(error.clone()));
    }

    fn end(mut self, messages: &mut Messages, error: Option<Error>) {
        Vec::from_iter(self.awaited.keys().copied()).into_iter().for_each(|peer| self.stop_awaiting(messages, peer));
        messages.finish(self.request, error);
    }

    /// The members that are left, but for this rank.
    fn others(&self, messages: &Messages) -> Vec<u32> {
        let is_other = |peer: &u32| *peer != messages.peers.own() && !messages.peers.has_left(*peer);
        self.group.peers.iter().copied().filter(is_other).collect()
    }

    fn note_departures(&mut self, messages: &Messages) {
        for (rank, &peer) in (0..).zip(&self.group.peers).filter(|(_, peer)| messages.peers.has_left(**peer)) {
            let absence = if messages.peers.loss(peer).is_some() { Absence::Lost } else { Absence::Finalized };
            self.value.absent.entry(rank).or_insert(absence);
        }
    }

    /// Sends a frame, and awaits an answer.
    fn ask(&mut self, messages: &mut Messages, peer: u32, step: Step) {
        self.name.send(messages, peer, step, (step != Step::Query).then_some(&self.value));
        let reply = messages.begin(self.name.key(peer), Owner::Nobody, || Transfer::Reply("an agreement with"));
        self.awaited.insert(peer, reply);
    }

    fn stop_awaiting(&mut self, messages: &mut Messages, peer: u32) {
        // The loss of the peer may have ended it.
        if let Some(reply) = self.awaited.remove(&peer).filter(|&reply| messages.requests.get(reply).is_some()) {
            messages.finish(reply, None);
        }
    }
}

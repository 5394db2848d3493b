//! One collective in progress, and the interpreter of its program.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_transport::{MAX_INLINE, Sink};

use super::operands::Operands;
use super::plans::PlanKey;
use super::program::{Act, Instruction, Part, Program};
use super::relay::Relay;
use super::signature::{CHECKS, Signature};
use super::user_op::UserSteps;
use crate::data::{CopyHints, CopySink, Discard, FoldSink, PendingFold, ReceiveSink, Scratch};
use crate::membership::Group;
use crate::message::{ChildEnded, Envelope, Key, Messages, ReceiveOptions, SendOptions};
use crate::request::Owner;
use crate::{Error, Request};

/// What the caller does once a run can go no further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It returns to the program, and may not flush for a while.
    Nonblocking,
    /// It flushes and waits. So a step may poll this many times for a short message before it posts a receive.
    Blocking { polls: u32 },
    /// It starts other runs first, and then comes back. So the run pauses before its first receive.
    Pausing,
}

#[derive(Default)]
pub(super) struct Run {
    pub slot: u32,
    /// The planned program that was loaded last, what for, and its scale.
    pub planned: (Arc<Program>, PlanKey, usize),
    /// The program of an exchange, each of whose messages has the signature of its own buffer.
    pub exchange: Program,
    pub is_exchange: bool,
    pub relay: Option<Box<Relay>>,
    pub operands: Operands,
    pub element_size: usize,
    pub scratch: Scratch,
    pub group: Arc<Group>,
    pub signature: Signature,
    /// Those of its messages.
    pub context: u64,
    pub tag: u32,
    /// Added to a step's index, names the bytes that it sends.
    pub first_name: u64,
    /// The next step to start.
    pub next: u32,
    /// The steps that have started and not ended, in order.
    pub in_flight: VecDeque<u32>,
    pub user_steps: UserSteps,
    /// Only made if the run has to wait.
    pub request: Option<Request>,
    pub listed_as_ready: bool,
    /// It has failed, and ends once no user's operation is running for it.
    pub failure: Option<Error>,
}

/// Tells a step's operation from all others: the run's slot, and the step.
pub(super) fn split_token(token: u64) -> (u32, u32) {
    ((token >> 32) as u32, token as u32)
}

impl Run {
    #[inline(always)]
    pub fn program(&self) -> &Program {
        if self.is_exchange { &self.exchange } else { &self.planned.0 }
    }

    #[inline(always)]
    pub fn key(&self, rank: u32) -> Key {
        Key { context: self.context, peer: self.group.peers[rank as usize], tag: self.tag }
    }

    #[inline(always)]
    pub fn signature_of(&self, part: Part) -> Signature {
        match self.is_exchange {
            true => self.signature.with_data(&self.operands.buffers[part.buffer as usize], part.len),
            false => self.signature,
        }
    }

    fn token(&self, step: u32) -> u64 {
        u64::from(self.slot) << 32 | u64::from(step)
    }

    #[inline]
    pub fn end_step(&mut self, step: u32) {
        if self.in_flight.front() == Some(&step) {
            self.in_flight.pop_front();
        } else if let Ok(place) = self.in_flight.binary_search(&step) {
            self.in_flight.remove(place);
        }
    }

    /// Starts every step that may start. True if the run has ended.
    pub fn advance(&mut self, messages: &mut Messages, urgency: Urgency) -> bool {
        let mut polls = if let Urgency::Blocking { polls } = urgency { polls } else { 0 };
        loop {
            let step = self.next;
            let Some(Instruction { act, after }) = self.program().instructions.get(step as usize) else {
                return self.in_flight.is_empty();
            };
            if self.in_flight.front().is_some_and(|oldest| oldest < after) {
                return false;
            }
            let has_ended = match *act {
                Act::Send { to, from, same_as } => {
                    let envelope = Envelope { key: self.key(to), arguments: self.signature_of(from).0 };
                    let more = urgency != Urgency::Nonblocking || messages.in_burst(envelope.key.peer);
                    messages.send_inline(envelope.key, envelope.arguments, self.operands.view(from), more)
                        || self.start_send(messages, step, envelope, (from, same_as), more)
                }
                Act::Receive { .. } if urgency == Urgency::Pausing => return false,
                Act::Receive { .. } if self.receive_inline(messages, act, polls) => true,
                Act::Receive { .. } => {
                    self.start_receive(messages, step);
                    polls = 0;
                    false
                }
                Act::Reduce { .. } if self.operands.is_custom() => {
                    self.user_steps.due.push_back(step);
                    false
                }
                _ => {
                    self.operands.compute(act, self.group.size());
                    true
                }
            };
            if !has_ended {
                self.in_flight.push_back(step);
            }
            self.next += 1;
        }
    }

    /// True if the link took the whole message.
    #[inline(never)]
    fn start_send(
        &self,
        messages: &mut Messages,
        step: u32,
        envelope: Envelope,
        (from, same_as): (Part, Option<u32>),
        more: bool,
    ) -> bool {
        let hints = CopyHints {
            shared_as: same_as.map_or(0, |first| self.first_name + u64::from(first)),
            may_borrow: true,
            is_reduced: self.operands.reducer.is_some(),
            sender_is_busy: self.program().is_two_way,
        };
        let options = SendOptions { owner: Owner::Parent(self.token(step)), synchronous: false, more, hints };
        messages.send(envelope, &self.operands.buffer(from), options) == Request::COMPLETE
    }

    /// Does a receive if its message is short, is there, and is exactly what this rank expects.
    #[inline(always)]
    fn receive_inline(&self, messages: &mut Messages, act: &Act, polls: u32) -> bool {
        let &Act::Receive { from, into, len, folding, may_spin } = act else { return false };
        let (key, len) = (self.key(from), len * self.operands.scale);
        if len > MAX_INLINE || (folding.is_some() && self.operands.is_custom()) {
            return false;
        }
        let Some(header) = messages.peek_inline(key, if may_spin { polls } else { 0 }) else { return false };
        if header.payload_len() != len || (CHECKS && header.arguments != self.signature_of(into).0) {
            return false;
        }
        match folding.and_then(|folding| Some((folding.with, self.operands.fold(into, folding)?))) {
            _ if len == 0 => messages.receive_inline(key.peer, 0, &mut Discard),
            Some((with, fold)) => {
                messages.receive_inline(
                    key.peer,
                    len,
                    &mut FoldSink([self.operands.view(into), self.operands.view(with)], fold),
                );
            }
            None => messages.receive_inline(key.peer, len, &mut CopySink(self.operands.view(into))),
        }
        true
    }

    #[inline(never)]
    fn start_receive(&mut self, messages: &mut Messages, step: u32) {
        let Act::Receive { from, into, len, folding, .. } = self.program().instructions[step as usize].act else {
            return;
        };
        let operands = &self.operands;
        let fold = folding.and_then(|folding| Some((operands.fold(into, folding)?, operands.buffer(folding.with))));
        let buffer = match folding {
            Some(_) if fold.is_none() => self.user_steps.stage(step, len * operands.scale),
            _ => operands.buffer(into),
        };
        if let Some((signature, bytes)) = self.relay.as_ref().and_then(|relay| relay.block(step, from)) {
            let fold = fold.map(|(fold, with)| PendingFold::new(fold, with, None));
            ReceiveSink { into: buffer, fold, received: 0 }.put(&bytes);
            return messages
                .children_ended
                .push(ChildEnded { token: self.token(step), received: Some((signature.0, bytes.len())) });
        }
        messages.receive(
            self.key(from),
            &buffer,
            ReceiveOptions { owner: Owner::Parent(self.token(step)), fold, ..ReceiveOptions::PLAIN },
        );
    }
}

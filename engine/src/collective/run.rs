//! A collective that has had to wait, and the steps that it has in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use ringmesh_transport::{Post, Sink};

use super::program::{Act, Instruction, Part, Program};
use super::relay::Relay;
use super::signature::Signature;
use super::slots::{HostSlots, SlotCall};
use super::steps::Steps;
use super::user_op::UserSteps;
use crate::data::{CopyHints, PendingFold, ReceiveSink, Scratch};
use crate::membership::Group;
use crate::message::{ChildEnded, Messages, ReceiveOptions, SendOptions, Transfer};
use crate::request::Owner;
use crate::{Buffer, Error, Reducer, Request};

/// What the caller does once a run can go no further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It returns to the program, and may not flush for a while.
    Nonblocking,
    /// It flushes and waits. So a step may poll this many times for a short message before it posts a receive, and
    /// with `may_pause` first returns to the caller, who may know a cheaper way to wait.
    Blocking { polls: u32, may_pause: bool },
    /// It begins other calls first, and then comes back. So the call pauses before its first receive.
    Pausing,
}

impl Urgency {
    /// For a caller that goes on to a wait of the general kind.
    pub const WAITING: Self = Self::Blocking { polls: 0, may_pause: false };

    #[inline(always)]
    pub(super) fn will_flush(self) -> bool {
        self != Self::Nonblocking
    }

    #[inline(always)]
    pub(super) fn may_pause(self) -> bool {
        matches!(self, Self::Blocking { may_pause: true, .. })
    }

    /// Once a message has been waited for in vain, polling for another would only hold up the steps behind it.
    #[inline(always)]
    pub(super) fn stop_polling(&mut self) {
        if let Self::Blocking { polls, .. } = self {
            *polls = 0;
        }
    }
}

/// A run's own copy of its call's arguments.
#[derive(Default)]
pub(super) struct Operands {
    pub buffers: Vec<Buffer>,
    pub reducer: Option<Reducer>,
    /// What the offsets of a part are multiplied by.
    pub scale: usize,
}

impl Operands {
    #[inline(always)]
    pub fn is_custom(&self) -> bool {
        matches!(self.reducer, Some(Reducer::Custom(_)))
    }
}

#[derive(Default)]
pub(super) struct Run {
    pub index: u32,
    pub planned: Arc<Program>,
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
    pub slots: Option<(Arc<HostSlots>, SlotCall)>,
    /// It may not start before earlier calls have done with the slots.
    pub is_held: bool,
    /// While the next step waits for a slot, this tells reports and failures whose that is.
    pub fetch: Option<Request>,
    /// Only made if the run has to wait.
    pub request: Option<Request>,
    pub listed_as_ready: bool,
    /// It has failed, and ends once no user's operation is running for it.
    pub failure: Option<Error>,
}

/// Tells a step's operation from all others: the run's index, and the step.
pub(super) fn split_token(token: u64) -> (u32, u32) {
    ((token >> 32) as u32, token as u32)
}

impl Run {
    #[inline(always)]
    pub fn program(&self) -> &Program {
        if self.is_exchange { &self.exchange } else { &self.planned }
    }

    #[inline(always)]
    pub fn steps(&self) -> Steps<'_, &[Buffer]> {
        let Self { context, tag, signature, is_exchange, .. } = *self;
        let Operands { buffers, reducer, scale } = &self.operands;
        let (reducer, peers) = (reducer.as_ref(), &self.group.peers);
        let slots = self.slots.as_ref().map(|(slots, call)| (&**slots, call.number));
        Steps { buffers, reducer, scale: *scale, peers, context, tag, signature, is_exchange, slots }
    }

    fn token(&self, step: u32) -> u64 {
        u64::from(self.index) << 32 | u64::from(step)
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
    pub fn advance(&mut self, messages: &mut Messages, mut urgency: Urgency) -> bool {
        if self.is_held {
            return false;
        } else if let Some(fetch) = self.fetch.take() {
            messages.finish(fetch, None);
        }
        loop {
            let step = self.next;
            let Some(Instruction { act, after }) = self.program().instructions.get(step as usize) else {
                return self.in_flight.is_empty();
            };
            if self.in_flight.front().is_some_and(|oldest| oldest < after) {
                return false;
            }
            let has_ended = match *act {
                _ if self.steps().try_now(act, messages, urgency) => true,
                Act::Send { to, from, same_as } => self.start_send(messages, step, (to, from, same_as), urgency),
                Act::Receive { .. } => {
                    if !self.start_receive(messages, step) {
                        return false;
                    }
                    urgency.stop_polling();
                    false
                }
                _ => {
                    self.user_steps.due.push_back(step);
                    false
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
        (to, from, same_as): (u32, Part, Option<u32>),
        urgency: Urgency,
    ) -> bool {
        let hints = CopyHints {
            shared_as: same_as.map_or(0, |first| self.first_name + u64::from(first)),
            // What is reduced on arrival would be fetched into a buffer first, so a single copy saves nothing.
            may_borrow: self.operands.reducer.is_none(),
            sender_is_busy: self.program().is_two_way,
        };
        let envelope = self.steps().envelope(to, from);
        let more = urgency.will_flush() || messages.in_burst(envelope.key.peer);
        let options = SendOptions { owner: Owner::Parent(self.token(step)), synchronous: false, more, hints };
        messages.send(envelope, &self.steps().buffer(from), options) == Request::COMPLETE
    }

    /// False if the step has to be started again, once a slot has been filled.
    #[inline(never)]
    fn start_receive(&mut self, messages: &mut Messages, step: u32) -> bool {
        let Act::Receive { from, into, len, folding, fetch, .. } = self.program().instructions[step as usize].act
        else {
            return true;
        };
        let steps = self.steps();
        let (key, len) = (steps.key(from), len * steps.scale);
        let fold = folding.and_then(|folding| Some((steps.fold(into, folding)?, steps.buffer(folding.with))));
        let is_for_user = folding.is_some() && fold.is_none();
        if fetch.is_some_and(|fetch| !steps.is_posted(from, fetch)) {
            self.fetch = Some(messages.begin(key, Owner::Nobody, || Transfer::Fetch));
            return false;
        }
        let buffer = if is_for_user { self.user_steps.stage(step, len) } else { steps.buffer(into) };
        let (steps, relayed) = (self.steps(), self.relay.as_ref().and_then(|relay| relay.block(step, from)));
        let posted = fetch.and_then(|fetch| steps.fetch(messages, (from, fetch), len, 0));
        if let Some(Post { arguments, bytes }) =
            posted.or(relayed.as_ref().map(|(signature, bytes)| Post { arguments: signature.0, bytes }))
        {
            let fold = fold.map(|(fold, with)| PendingFold::new(fold, with, None));
            ReceiveSink { into: buffer, fold, received: 0 }.put(bytes);
            let ended = ChildEnded { token: self.token(step), received: Some((arguments, bytes.len())) };
            messages.children_ended.push(ended);
        } else {
            let options = ReceiveOptions { owner: Owner::Parent(self.token(step)), fold, ..ReceiveOptions::PLAIN };
            messages.receive(key, &buffer, options);
        }
        true
    }
}

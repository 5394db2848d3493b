//! The steps of a collective that need not wait: short messages whose link is ready, and local work.

use ringmesh_transport::MAX_INLINE;

use super::checked::Exchange;
use super::program::{Act, Folding, Part};
use super::run::Urgency;
use super::signature::{CHECKS, Signature};
use crate::data::{self, CopySink, Discard, Fold, FoldSink, View, WIDE};
use crate::message::{Envelope, Key, Messages};
use crate::{Buffer, Reducer};

/// The buffers that the parts of a program name.
pub(super) trait Buffers {
    fn at(&self, index: u32) -> &Buffer;
}

impl Buffers for [&Buffer; 4] {
    #[inline(always)]
    fn at(&self, index: u32) -> &Buffer {
        self[index as usize]
    }
}

impl Buffers for &[Buffer] {
    #[inline(always)]
    fn at(&self, index: u32) -> &Buffer {
        &self[index as usize]
    }
}

impl Buffers for Exchange<'_> {
    #[inline(always)]
    fn at(&self, index: u32) -> &Buffer {
        &self.sends.get(index as usize).unwrap_or_else(|| &self.receives[index as usize - self.sends.len()]).1
    }
}

/// What the steps of one call work on. It borrows the caller's arguments until a step has to wait, and then a `Run`.
pub(super) struct Steps<'a, B> {
    pub buffers: B,
    pub reducer: Option<&'a Reducer>,
    /// What the offsets of a part are multiplied by.
    pub scale: usize,
    pub peers: &'a [u32],
    /// Those of its messages.
    pub context: u64,
    pub tag: u32,
    pub signature: Signature,
    /// Each message then has the signature of its own buffer.
    pub is_exchange: bool,
}

impl<B: Buffers> Steps<'_, B> {
    #[inline(always)]
    pub fn view(&self, part: Part) -> View<'_> {
        part.view_of(self.buffers.at(part.buffer), self.scale)
    }

    #[inline(always)]
    pub fn key(&self, rank: u32) -> Key {
        Key { context: self.context, peer: self.peers[rank as usize], tag: self.tag }
    }

    #[inline(always)]
    pub fn signature_of(&self, part: Part) -> Signature {
        if self.is_exchange { self.signature.with_data(self.buffers.at(part.buffer), part.len) } else { self.signature }
    }

    #[inline(always)]
    pub fn envelope(&self, to: u32, from: Part) -> Envelope {
        Envelope { key: self.key(to), arguments: self.signature_of(from).0 }
    }

    /// How a receive reduces on arrival. A user's operation cannot.
    #[inline(always)]
    pub fn fold(&self, into: Part, Folding { with, incoming_wide, incoming_left }: Folding) -> Option<Fold> {
        let Some(&Reducer::Builtin(kernel)) = self.reducer else { return None };
        Some(Fold { kernel, wide: [into.wide, with.wide, incoming_wide], incoming_left })
    }

    /// Does a whole step, or nothing.
    #[inline(always)]
    pub fn try_now(&self, act: &Act, messages: &mut Messages, urgency: Urgency) -> bool {
        match *act {
            Act::Send { from, .. } if from.len * self.scale > MAX_INLINE => false,
            Act::Send { to, from, .. } => {
                let Envelope { key, arguments } = self.envelope(to, from);
                let more = urgency.will_flush() || messages.in_burst(key.peer);
                messages.send_inline(key, arguments, self.view(from), more)
            }
            Act::Receive { from, ref into, len, ref folding, may_spin } => {
                let polls = match urgency {
                    Urgency::Pausing => return false,
                    Urgency::Blocking { polls } if may_spin => polls,
                    _ => 0,
                };
                let (key, len) = (self.key(from), len * self.scale);
                self.has_arrived(messages, key, *into, len, polls)
                    && self.receive(messages, key.peer, into, len, folding)
            }
            Act::Copy { from, into } if from.wide == into.wide => {
                self.view(into).copy_from(self.view(from));
                true
            }
            _ => self.compute(act),
        }
    }

    /// Whether the message of a receive is short, is next in its link, and is exactly what this rank expects.
    #[inline(always)]
    pub fn has_arrived(&self, messages: &mut Messages, key: Key, into: Part, len: usize, polls: u32) -> bool {
        let expected = self.signature_of(into);
        len <= MAX_INLINE
            && (messages.peek_inline(key, polls))
                .is_some_and(|header| header.payload_len() == len && (!CHECKS || header.arguments == expected.0))
    }

    #[inline(always)]
    fn receive(&self, messages: &mut Messages, peer: u32, into: &Part, len: usize, folding: &Option<Folding>) -> bool {
        match folding {
            Some(folding) => {
                let Some(fold) = self.fold(*into, *folding) else { return false };
                messages.receive_inline(peer, len, &mut FoldSink([self.view(*into), self.view(folding.with)], fold));
            }
            None if len == 0 => messages.receive_inline(peer, 0, &mut Discard),
            None => messages.receive_inline(peer, len, &mut CopySink(self.view(*into))),
        }
        true
    }

    /// Does a step of arithmetic, unless that is a user's.
    #[inline(never)]
    fn compute(&self, act: &Act) -> bool {
        let Some(Reducer::Builtin(kernel)) = self.reducer else { return false };
        match *act {
            Act::Copy { from, into } => {
                let (narrow, wide) = if into.wide { (from, into) } else { (into, from) };
                data::convert(kernel, self.view(narrow), self.view(wide), into.wide);
            }
            Act::Reduce { left, right, into } => {
                let count = data::divide(into.len * self.scale, if into.wide { WIDE } else { kernel.element_size() });
                let operands = [self.view(into), self.view(left), self.view(right)];
                data::combine(*kernel, operands, count, [into.wide, left.wide, right.wide]);
            }
            Act::Average { data } => data::average(kernel, self.view(data), data.wide, self.peers.len()),
            Act::Send { .. } | Act::Receive { .. } => return false,
        }
        true
    }
}

//! The steps of a collective that need not wait: short messages whose link is ready, and local work.

use ringmesh_collectives::{Fetch, Slot};
use ringmesh_transport::{MAX_INLINE, Post, Sink, SlotId};

use super::checked::Exchange;
use super::program::{Act, Folding, Instruction, Part};
use super::run::Urgency;
use super::signature::{CHECKS, Signature};
use super::slots::HostSlots;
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

/// Where the bytes of a receive lie: next in the link to a peer, with their length, or in a slot.
pub(super) enum Origin<'a> {
    Link(&'a mut Messages, u32, usize),
    Slot(&'a [u8]),
}

impl Origin<'_> {
    #[inline(always)]
    pub fn drain(self, sink: &mut impl Sink) {
        match self {
            Self::Link(messages, peer, len) => messages.receive_inline(peer, len, sink),
            Self::Slot(bytes) => sink.put(bytes),
        }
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
    /// The slots of a call that uses them, and its number there.
    pub slots: Option<(&'a HostSlots, u64)>,
}

impl<B: Buffers> Steps<'_, B> {
    #[inline(always)]
    pub fn view(&self, part: Part) -> View<'_> {
        part.view_of(self.buffers.at(part.buffer), self.scale)
    }

    pub fn buffer(&self, part: Part) -> Buffer {
        self.buffers.at(part.buffer).slice(part.start * self.scale, part.len * self.scale)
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
            Act::Post { slot, from } => {
                let (slots, id) = self.slot(None, slot);
                slots.post(id, self.signature.0, self.view(from), messages);
                true
            }
            Act::Receive { from, ref into, len, ref folding, may_spin, fetch } => {
                let polls = match urgency {
                    Urgency::Pausing => return false,
                    Urgency::Blocking { polls, .. } if may_spin => polls,
                    _ => 0,
                };
                let origin = self.origin(messages, (from, fetch), *into, len * self.scale, polls);
                origin.is_some_and(|origin| self.receive(origin, into, folding))
            }
            Act::Copy { from, into } if from.wide == into.wide => {
                self.view(into).copy_from(self.view(from));
                true
            }
            _ => self.compute(act),
        }
    }

    /// Where the bytes of a receive lie, if they are few, are next in their link or in their slot, and are exactly what
    /// this rank expects.
    #[inline(always)]
    pub fn origin<'a>(
        &'a self,
        messages: &'a mut Messages,
        (from, fetch): (u32, Option<Fetch>),
        into: Part,
        len: usize,
        polls: u32,
    ) -> Option<Origin<'a>> {
        if let Some(fetch) = fetch {
            let post = self.fetch(messages, (from, fetch), len, polls)?;
            return self.is_expected(into, len, post.arguments, post.bytes.len()).then_some(Origin::Slot(post.bytes));
        }
        let key = self.key(from);
        let header = if len <= MAX_INLINE { messages.peek_inline(key, polls)? } else { return None };
        self.is_expected(into, len, header.arguments, header.payload_len())
            .then_some(Origin::Link(messages, key.peer, len))
    }

    #[inline(always)]
    fn is_expected(&self, into: Part, len: usize, signature: [u64; 2], sent: usize) -> bool {
        sent == len && (!CHECKS || signature == self.signature_of(into).0)
    }

    /// A slot of `rank`, or of this rank.
    #[inline(always)]
    pub fn slot(&self, rank: Option<u32>, slot: Slot) -> (&HostSlots, SlotId) {
        let (slots, call) = self.slots.expect("a program that has slots runs only with them");
        (slots, slots.id((call, self.tag), rank, slot))
    }

    /// Up to `len` bytes of what a rank has posted. It polls up to `polls` times for that.
    #[inline(always)]
    pub fn fetch(
        &self,
        messages: &mut Messages,
        (from, fetch): (u32, Fetch),
        len: usize,
        polls: u32,
    ) -> Option<Post<'_>> {
        let (slots, id) = self.slot(Some(from), fetch.slot);
        let post = match slots.memory.read(id) {
            Some(post) => post,
            None => slots.poll(id, polls, messages)?,
        };
        let bytes = post.bytes.get(fetch.start * self.scale..).unwrap_or_default();
        Some(Post { bytes: &bytes[..len.min(bytes.len())], ..post })
    }

    #[inline(always)]
    pub fn is_posted(&self, from: u32, fetch: Fetch) -> bool {
        let (slots, id) = self.slot(Some(from), fetch.slot);
        slots.memory.is_posted(id)
    }

    /// Whether `from` shares this rank's core, and has yet to send or post.
    #[inline(always)]
    pub fn lacks_from_own_core(&self, from: u32, fetch: Option<Fetch>, messages: &Messages) -> bool {
        let peer = self.key(from).peer;
        fetch.map_or_else(|| messages.is_yet_to_send(peer), |fetch| !self.is_posted(from, fetch))
            && messages.mesh.works_elsewhere(peer).is_none()
    }

    /// Whether the receives at the start of `steps` lack only what ranks on other cores have to send.
    pub fn lacks_none_of_own_core(&self, steps: &[Instruction], messages: &Messages) -> bool {
        let mut receives = steps.iter().take_while(|step| !matches!(step.act, Act::Send { .. } | Act::Post { .. }));
        !receives.any(
            |step| matches!(step.act, Act::Receive { from, fetch, .. } if self.lacks_from_own_core(from, fetch, messages)),
        )
    }

    #[inline(always)]
    fn receive(&self, origin: Origin, into: &Part, folding: &Option<Folding>) -> bool {
        match folding {
            Some(folding) => {
                let Some(fold) = self.fold(*into, *folding) else { return false };
                origin.drain(&mut FoldSink([self.view(*into), self.view(folding.with)], fold));
            }
            None if into.len == 0 => origin.drain(&mut Discard),
            None => origin.drain(&mut CopySink(self.view(*into))),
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
            Act::Send { .. } | Act::Post { .. } | Act::Receive { .. } => return false,
        }
        true
    }
}

//! Messages that came before their receive.

use slab::Slab;
use smallvec::SmallVec;

use super::queue::Queue;
use super::{Destination, ENVELOPE_COST, Key};
use crate::collective::Signature;
use crate::state::State;

/// How many long payload buffers are kept for reuse, since fresh memory costs a page fault per page.
const SPARES: usize = 8;
const WORTH_KEEPING: usize = 16 << 10;

pub(crate) type Bytes = SmallVec<[u8; 64]>;

pub(crate) struct Arrival {
    pub key: Key,
    pub signature: Signature,
    pub len: usize,
    /// The sender's request, if it only offered the message.
    pub offer: Option<u64>,
    /// As much of an eager message as has come.
    pub bytes: Bytes,
}

pub(crate) struct Arrivals {
    /// Also those that a matched probe has taken out of `unmatched`.
    pub all: Slab<Arrival>,
    pub unmatched: Queue<usize, false>,
    spares: Vec<Bytes>,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self { all: Slab::with_capacity(32), unmatched: Queue::default(), spares: Vec::new() }
    }
}

impl Arrivals {
    pub fn recycle(&mut self, mut bytes: Bytes) {
        if bytes.capacity() >= WORTH_KEEPING && self.spares.len() < SPARES {
            bytes.clear();
            self.spares.push(bytes);
        }
    }
}

impl State {
    /// Files a message that no receive wants yet.
    pub(super) fn hold(&mut self, key: Key, signature: Signature, len: usize, offer: Option<u64>) -> usize {
        let room = if offer.is_some() { 0 } else { len };
        let mut bytes =
            if room >= WORTH_KEEPING { self.arrivals.spares.pop().unwrap_or_default() } else { Bytes::new() };
        bytes.reserve_exact(room);
        let slot = self.arrivals.all.insert(Arrival { key, signature, len, offer, bytes });
        self.arrivals.unmatched.push(key, slot);
        self.peers[key.peer as usize].unexpected += 1;
        slot
    }

    /// Takes out a message that is no longer in `unmatched`. What is still to come of it goes to `rest`.
    pub(super) fn release(&mut self, slot: usize, rest: Destination) -> Arrival {
        let arrival = self.arrivals.all.remove(slot);
        let peer = &mut self.peers[arrival.key.peer as usize];
        peer.unexpected -= 1;
        if let Some(incoming) = &mut peer.incoming
            && matches!(incoming.destination, Destination::Arrival(filling) if filling == slot)
        {
            incoming.destination = rest;
        }
        if arrival.offer.is_none() {
            self.repay(arrival.key.peer, arrival.len + ENVELOPE_COST);
        }
        arrival
    }

    /// Drops the messages of a communicator that has failed.
    pub fn drop_arrivals(&mut self, id: u64) {
        for slot in self.arrivals.unmatched.remove_where(|key, _| key.context & !1 == id) {
            self.release(slot, Destination::Nowhere);
        }
    }
}

//! The unexpected queue: messages that came before their receive.

use ringmesh_bootstrap::maps::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::dispatch::Destination;
use super::queue::Queue;
use super::{Event, Key, Messages, Transfer, kind};
use crate::data::View;
use crate::{Request, Status};

/// How many payload buffers are kept for reuse, since fresh memory costs a page fault per page.
const SPARES: usize = 32;
const SPARE_BYTES: usize = 4 << 20;

pub(super) type Bytes = SmallVec<[u8; 64]>;

/// How a message was announced.
#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Eager,
    /// By an RTS with the sender's request. It is `throttled` if the sender only lacked credit.
    Rendezvous {
        request: u64,
        throttled: bool,
    },
    /// By such an RTS, whose data was then asked for although no receive had matched.
    Fetched {
        request: u64,
    },
    /// It was received, and then put back.
    PutBack,
}

pub(super) struct Arrival {
    pub key: Key,
    pub arguments: [u64; 2],
    pub len: usize,
    pub protocol: Protocol,
    /// As much of the payload as has come.
    pub bytes: Bytes,
    /// Its age in the queue, or 0 once a matched probe has taken it out.
    queued_as: u64,
}

#[derive(Default)]
pub(super) struct Unexpected {
    pub all: Slab<Arrival>,
    pub queue: Queue<usize, false>,
    /// Where the data of an RTS would go, by its sender and request. It has an entry until it gets a CTS for a receive,
    /// or its fetched data begins to arrive.
    pub by_rts: FxHashMap<(u32, u64), Destination>,
    spares: Vec<Bytes>,
}

impl Unexpected {
    pub fn recycle(&mut self, mut bytes: Bytes) {
        if bytes.spilled() && self.spares.len() < SPARES && bytes.capacity() * self.spares.len() <= SPARE_BYTES {
            bytes.clear();
            self.spares.push(bytes);
        }
    }
}

impl Messages {
    /// Queues a message that no receive wants yet, unless its communicator has been revoked.
    pub(super) fn hold(&mut self, key: Key, arguments: [u64; 2], len: usize, protocol: Protocol) -> Destination {
        if self.communicators.revocation(key.context).is_some() {
            return Destination::Nowhere;
        }
        let (unexpected, mut bytes) = (&mut self.unexpected, Bytes::new());
        if matches!(protocol, Protocol::Eager) && len > bytes.capacity() {
            bytes = unexpected.spares.pop().unwrap_or_default();
            bytes.reserve_exact(len);
        }
        let queued_as = unexpected.queue.next_age();
        let slot = unexpected.all.insert(Arrival { key, arguments, len, protocol, bytes, queued_as });
        unexpected.queue.push(key, slot);
        self.connections.to(key.peer).unexpected += 1;
        if let Protocol::Rendezvous { request, .. } = protocol {
            self.unexpected.by_rts.insert((key.peer, request), Destination::Unexpected(slot));
            self.fetch_if_throttled(slot);
        }
        if key.is_collective() {
            self.events.push(Event::Unexpected { key, arguments });
        }
        self.finish_probes(key, arguments, len);
        Destination::Unexpected(slot)
    }

    /// Undoes the receive `request`, which has stored a whole message in `data`. The next receive that admits the
    /// message gets it ahead of all others. Several that are put back keep the order of their receives.
    pub fn put_back(&mut self, request: Request, key: Key, arguments: [u64; 2], data: View) {
        let (len, age) = (data.len(), request.serial());
        let mut bytes = Bytes::from_elem(0, len);
        data.read(0, &mut bytes);
        let arrival = Arrival { key, arguments, len, protocol: Protocol::PutBack, bytes, queued_as: age.into() };
        let slot = self.unexpected.all.insert(arrival);
        self.connections.to(key.peer).unexpected += 1;
        if let Some(receive) = self.posted.find(key, true) {
            return self.receive_unexpected(receive, slot);
        }
        self.unexpected.queue.push_old(key, slot, age);
        self.finish_probes(key, arguments, len);
    }

    #[inline]
    fn finish_probes(&mut self, key: Key, arguments: [u64; 2], len: usize) {
        while let Some(place) = self.probes.iter().position(|&probe| self.requests[probe].body.key.admits(key)) {
            let probe = self.probes.swap_remove(place);
            self.requests[probe].status =
                Status::of_message(self.source_of(key, arguments), key.tag, arguments, len, len);
            self.finish(probe, None);
        }
    }

    /// Takes out a message that is no longer in the queue. What is still to come of its payload goes to `rest`.
    pub(super) fn release(&mut self, slot: usize, rest: Destination) -> Arrival {
        let arrival = self.unexpected.all.remove(slot);
        let connection = self.connections.to(arrival.key.peer);
        connection.unexpected -= 1;
        if let Some(incoming) = &mut connection.incoming
            && incoming.destination == Destination::Unexpected(slot)
        {
            incoming.destination = rest;
        }
        match arrival.protocol {
            Protocol::Rendezvous { request, .. } => _ = self.unexpected.by_rts.remove(&(arrival.key.peer, request)),
            Protocol::Fetched { request } => {
                self.unexpected.by_rts.entry((arrival.key.peer, request)).and_modify(|data| *data = rest);
                self.release_credit(arrival.key.peer, arrival.len);
            }
            Protocol::Eager => self.release_credit(arrival.key.peer, arrival.len),
            Protocol::PutBack => {}
        }
        arrival
    }

    /// Drops the queued messages that `unwanted` picks, given the key and whether all of the payload is here.
    pub fn drop_unexpected(&mut self, unwanted: impl Fn(Key, bool) -> bool) {
        let picked = self.unexpected.all.iter().filter(|(_, arrival)| unwanted(arrival.key, arrival.is_whole()));
        Vec::from_iter(picked.map(|(slot, _)| slot)).into_iter().for_each(|slot| _ = self.drop_if_queued(slot));
    }

    pub(super) fn drop_if_queued(&mut self, slot: usize) -> bool {
        let age = self.unexpected.all[slot].queued_as;
        if age != 0 {
            self.unexpected.queue.remove(age);
            self.release(slot, Destination::Nowhere);
        }
        age != 0
    }

    /// Describes the message that a receive with `key` would get. With `take`, only [`Self::receive_matched`] can get
    /// it.
    #[inline]
    pub fn find_unexpected(&mut self, key: Key, take: bool) -> Option<(usize, Status)> {
        let slot = self.unexpected.queue.find(key, take)?;
        if take {
            self.unexpected.all[slot].queued_as = 0;
        }
        let Arrival { key, arguments, len, .. } = self.unexpected.all[slot];
        Some((slot, Status::of_message(self.source_of(key, arguments), key.tag, arguments, len, len)))
    }

    /// An operation that ends once [`Self::find_unexpected`] would find something.
    pub fn start_probe(&mut self, key: Key) -> Request {
        let request = self.begin(key, crate::request::Owner::Caller, || Transfer::Probe);
        match self.find_unexpected(key, false) {
            Some((_, status)) => {
                self.requests[request].status = status;
                self.finish(request, None);
            }
            None => {
                self.probes.push(request);
                self.fail_if_sender_lost(request);
            }
        }
        request
    }

    /// The key and the arguments of each message that waits for its receive.
    pub fn unexpected(&self) -> impl Iterator<Item = (Key, [u64; 2])> {
        self.unexpected.all.iter().map(|(_, arrival)| (arrival.key, arrival.arguments))
    }

    /// The senders that wait only because they lack credit. One may be named several times.
    pub fn throttled(&self) -> impl Iterator<Item = u32> {
        let throttled = |arrival: &&Arrival| matches!(arrival.protocol, Protocol::Rendezvous { throttled: true, .. });
        self.unexpected.all.iter().map(|(_, arrival)| arrival).filter(throttled).map(|arrival| arrival.key.peer)
    }

    pub(super) fn fetch_throttled(&mut self) {
        let slots = Vec::from_iter(self.unexpected.all.iter().map(|(slot, _)| slot));
        slots.into_iter().for_each(|slot| self.fetch_if_throttled(slot));
    }

    fn fetch_if_throttled(&mut self, slot: usize) {
        let Arrival { key, len, protocol, .. } = self.unexpected.all[slot];
        if let Protocol::Rendezvous { request, throttled: true } = protocol
            && self.admit_beyond_window(key.peer, len)
        {
            self.unexpected.all[slot].protocol = Protocol::Fetched { request };
            self.signal(key.peer, kind::CTS, [request, 0]);
        }
    }
}

impl Arrival {
    pub fn is_whole(&self) -> bool {
        self.bytes.len() == self.len && !self.awaits_cts()
    }

    pub fn awaits_cts(&self) -> bool {
        matches!(self.protocol, Protocol::Rendezvous { .. })
    }
}

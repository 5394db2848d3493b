//! The receiving side: posting a receive, and joining it to its message.

use ringmesh_transport::{Header, Sink};

use super::{ANY, Destination, ENVELOPE_COST, Key, kind};
use crate::engine::collective::{Executor, Signature};
use crate::engine::data::Landing;
use crate::engine::operation::{Body, Inbound, Operation, Owner};
use crate::engine::state::State;
use crate::engine::{Request, Status};

/// A shared-memory frame up to this length is all there once its header is.
pub(crate) const AT_ONCE: usize = 4 << 10;
/// How often a caller with nothing else to do looks at one link before it takes the general path.
const GLANCES: u32 = 256;

impl Operation {
    /// Where the payload of this receive goes.
    #[inline]
    pub(super) fn landing<'a>(&'a mut self, executor: &'a Executor) -> Option<Landing<'a>> {
        let Body::Receive(inbound) = &mut self.body else { return None };
        let fold = match self.owner {
            Owner::Step { run, step } => executor.fold(run, step),
            _ => None,
        };
        Some(Landing { into: inbound.into.view(), fold, received: &mut inbound.received, held: &mut inbound.held })
    }
}

impl State {
    /// Posts a receive for the messages that `key` admits.
    #[inline]
    pub fn receive(&mut self, key: Key, inbound: Inbound, owner: Owner) -> Request {
        let request = self.begin(key, owner, Body::Receive(inbound));
        match self.arrivals.unmatched.find(key, true) {
            Some(slot) => self.receive_arrival(request, slot),
            None => self.posted.push(key, request),
        }
        request
    }

    /// Gives a message that came early to its receive.
    pub fn receive_arrival(&mut self, request: Request, slot: usize) {
        let arrival = &self.arrivals.all[slot];
        let agrees = self.bind(request, arrival.key, arrival.signature, arrival.len);
        let arrival = self.release(slot, if agrees { Destination::Receive(request) } else { Destination::Nowhere });
        match arrival.offer {
            _ if !agrees => {}
            Some(offer) => self.signal(arrival.key.peer, kind::ACCEPT, [offer, request.0]),
            None => {
                if let Some(mut landing) = self.operations[request.slot()].landing(&self.executor) {
                    landing.put(&arrival.bytes);
                }
                self.finish_if_whole(request);
                self.arrivals.recycle(arrival.bytes);
            }
        }
    }

    /// Notes which message a receive has matched. False if it is a step of a collective that disagrees with the sender.
    #[inline]
    pub(super) fn bind(&mut self, request: Request, message: Key, signature: Signature, len: usize) -> bool {
        if let Owner::Step { run, step } = self.operations[request.slot()].owner
            && !self.check_step(run, step, message.peer, signature, len)
        {
            return false;
        }
        if let Body::Receive(inbound) = &mut self.operations[request.slot()].body {
            let source = inbound.group.as_ref().and_then(|group| group.rank_of(message.peer));
            inbound.status =
                Status::of_message(source.unwrap_or(inbound.status.source), message.tag, len, inbound.into.len());
            inbound.sender = Some(message.peer);
        }
        true
    }

    #[inline]
    pub(super) fn finish_if_whole(&mut self, request: Request) {
        if let Body::Receive(inbound) = &self.operations[request.slot()].body
            && inbound.received == inbound.status.sent
        {
            self.last_sender = inbound.sender;
            self.finish(request, Ok(inbound.status));
        }
    }

    /// The short cut for a short message: if the next frame from `key.peer` is certain to be the one that a receive
    /// posted now would get, and is all there, returns its header. With `linger`, gives it a moment to come.
    /// The caller must then read it from the mesh and call [`State::took_at_once`], or leave it.
    #[inline(always)]
    pub fn ready_at_once(&mut self, key: Key, linger: bool) -> Option<Header> {
        let peer = self.peers.get(key.peer as usize)?;
        if peer.expecting != 0
            || peer.unexpected != 0
            || self.wildcards != 0
            || peer.incoming.is_some()
            || !self.mesh.is_shared(key.peer)
        {
            return None;
        }
        let mut glances = if linger && self.pending == 0 && self.backlog.is_empty() { GLANCES } else { 0 };
        let header = loop {
            if let Some(header) = self.mesh.peek(key.peer) {
                break header;
            }
            if glances == GLANCES {
                self.mesh.flush();
            }
            glances = glances.checked_sub(1)?;
            std::hint::spin_loop();
        };
        let tagged = header.tag == key.tag || key.tag == ANY;
        (header.kind() == kind::EAGER && header.context == key.context && tagged && header.payload_len() <= AT_ONCE)
            .then_some(header)
    }

    #[inline(always)]
    pub fn took_at_once(&mut self, from: u32, header: &Header, whole: bool) {
        let cost = header.payload_len() + ENVELOPE_COST;
        let peer = &mut self.peers[from as usize];
        peer.received += 1;
        peer.spent += cost;
        self.repay(from, cost);
        if !whole {
            self.distrust(from, "a short frame in pieces");
        }
    }

    /// Cancels a receive that has not matched, or asks to take back an offer. Anything else goes on.
    pub fn cancel(&mut self, request: Request) {
        let Some(Operation { key, body, .. }) = self.operation(request) else { return };
        let peer = key.peer;
        if matches!(body, Body::Receive(_)) {
            if !self.posted.remove_where(|_, posted| posted == request).is_empty() {
                self.finish(request, Ok(Status::CANCELLED));
            }
        } else if matches!(body, Body::Send(_)) && self.offered(peer, request).is_some() {
            if self.peers[peer as usize].gone {
                self.finish(request, Ok(Status::CANCELLED));
            }
            self.signal(peer, kind::WITHDRAW, [request.0, 0]);
        }
    }
}

impl Status {
    pub(crate) const CANCELLED: Self = Self { source: 0, tag: 0, bytes: 0, sent: 0, cancelled: true, truncated: false };

    /// For a message of `sent` bytes and a buffer of `room`.
    #[inline]
    pub(crate) fn of_message(source: u32, tag: u32, sent: usize, room: usize) -> Self {
        Self { source, tag: tag as i32, bytes: sent.min(room), sent, cancelled: false, truncated: sent > room }
    }
}

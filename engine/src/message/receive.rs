//! The receiving side: posting a receive, and joining it to its message.

use ringmesh_transport::Sink;

use super::{Destination, Key, kind};
use crate::collective::{Executor, Signature};
use crate::data::{Landing, is_beyond_caches};
use crate::operation::{Body, Inbound, Operation, Owner};
use crate::state::State;
use crate::{Request, Status};

impl Operation {
    /// Where the payload of this receive goes. `siblings` is how many like it are pending.
    #[inline]
    pub(super) fn landing<'a>(&'a mut self, executor: &'a Executor, siblings: u32) -> Option<Landing<'a>> {
        let Body::Receive(inbound) = &mut self.body else { return None };
        let (fold, footprint) = match self.owner {
            Owner::Step { run, step } => (executor.fold(run, step), executor.footprint(run, step)),
            _ => (None, inbound.status.bytes.saturating_mul(siblings as usize)),
        };
        let past_caches = is_beyond_caches(footprint);
        Some(Landing {
            into: inbound.into.view(),
            fold,
            past_caches,
            received: &mut inbound.received,
            held: &mut inbound.held,
        })
    }
}

impl State {
    /// Posts a receive for the messages that `key` admits.
    #[inline(always)]
    pub fn receive(&mut self, key: Key, inbound: impl FnOnce() -> Inbound, owner: Owner) -> Request {
        let request = self.begin_with(key, owner, || Body::Receive(inbound()));
        if self.arrivals.unmatched.is_empty() || !self.receive_early(request) {
            self.posted.push(key, request);
        }
        request
    }

    /// Gives a new receive the oldest waiting message that it admits, if there is one.
    #[inline(never)]
    fn receive_early(&mut self, request: Request) -> bool {
        let early = self.arrivals.unmatched.find(self.operations[request.slot()].key, true);
        early.map(|slot| self.receive_arrival(request, slot)).is_some()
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
                if let Some(mut landing) = self.operations[request.slot()].landing(&self.executor, 1) {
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

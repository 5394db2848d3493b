//! The receiving side: posting a receive, and joining it to its message.

use ringmesh_transport::Sink;

use super::dispatch::Destination;
use super::operation::Inbound;
use super::unexpected::{Arrival, Protocol};
use super::{ANY, Key, Messages, Transfer, kind};
use crate::data::{CopySink, Fold, PendingFold, ReceiveSink};
use crate::request::Owner;
use crate::{Buffer, Request, Status};

/// How a message is to be received.
pub(crate) struct ReceiveOptions {
    pub owner: Owner,
    /// The sender's rank in the communicator, unless the receive admits any.
    pub source: u32,
    /// How the message is reduced on arrival, and with what.
    pub fold: Option<(Fold, Buffer)>,
    /// See [`ErrorKind::PeerLostPending`](crate::ErrorKind::PeerLostPending).
    pub outlives_loss: bool,
}

impl ReceiveOptions {
    pub const PLAIN: Self = Self { owner: Owner::Caller, source: 0, fold: None, outlives_loss: false };
}

impl Messages {
    /// Posts a receive for the messages that `key` admits.
    #[inline(always)]
    pub fn receive(&mut self, key: Key, into: &Buffer, options: ReceiveOptions) -> Request {
        let request = self.begin_receive(key, into, options);
        match self.unexpected.queue.find(key, true) {
            Some(slot) => self.receive_unexpected(request, slot),
            None => self.posted.push(key, request),
        }
        self.fail_if_sender_lost(request);
        request
    }

    /// Does a whole receive with no request, if its message is in the unexpected queue and all there.
    #[inline(always)]
    pub fn receive_held(&mut self, key: Key, into: &Buffer) -> Option<Status> {
        let slot = self.unexpected.queue.find(key, false)?;
        self.unexpected.all[slot].is_whole().then(|| self.take_held(key, into))?
    }

    #[inline(never)]
    fn take_held(&mut self, key: Key, into: &Buffer) -> Option<Status> {
        let slot = self.unexpected.queue.find(key, true)?;
        let Arrival { key, arguments, len, bytes, .. } = self.release(slot, Destination::Nowhere);
        CopySink(into.view()).put(&bytes);
        self.unexpected.recycle(bytes);
        self.last_sender = Some(key.peer);
        self.flush();
        Some(Status::of_message(self.source_of(key, arguments), key.tag, arguments, len, into.len()))
    }

    /// Starts to receive the message that [`Self::find_unexpected`] has taken out of the queue.
    pub fn receive_matched(&mut self, slot: usize, into: &Buffer) -> Request {
        let Arrival { key, arguments, .. } = self.unexpected.all[slot];
        let options = ReceiveOptions { source: self.source_of(key, arguments), ..ReceiveOptions::PLAIN };
        let request = self.begin_receive(key, into, options);
        if let Some(error) = self.communicators.revocation(key.context).cloned() {
            self.release(slot, Destination::Nowhere);
            self.finish(request, Some(error));
        } else {
            self.receive_unexpected(request, slot);
            self.fail_if_sender_lost(request);
        }
        request
    }

    #[inline(always)]
    fn begin_receive(&mut self, key: Key, into: &Buffer, options: ReceiveOptions) -> Request {
        let ReceiveOptions { owner, source, fold, outlives_loss } = options;
        let posted_as = self.posted.next_age();
        let fold = fold.map(|(fold, with)| PendingFold::new(fold, with, self.spare_folds.pop()));
        let request = self.begin(key, owner, || {
            let sink = ReceiveSink { into: into.clone(), fold, received: 0 };
            Transfer::Receive(Inbound { sink, posted_as, arguments: [0; 2], outlives_loss })
        });
        self.requests[request].status.source = source;
        request
    }

    #[inline(never)]
    pub(super) fn receive_unexpected(&mut self, request: Request, slot: usize) {
        let arrival = self.release(slot, Destination::Receive(request));
        self.bind(request, arrival.key, arrival.arguments, arrival.len);
        if let Protocol::Rendezvous { request: theirs, .. } = arrival.protocol {
            return self.signal(arrival.key.peer, kind::CTS, [theirs, request.0]);
        }
        if let Transfer::Receive(inbound) = &mut self.requests[request].body.transfer {
            inbound.sink.put(&arrival.bytes);
        }
        self.finish_if_whole(request);
        self.unexpected.recycle(arrival.bytes);
    }

    /// Notes which message a receive has matched.
    #[inline(always)]
    pub(super) fn bind(&mut self, request: Request, message: Key, arguments: [u64; 2], len: usize) {
        if self.requests[request].body.key.peer == ANY {
            self.wildcards -= 1;
            self.expect(message.peer);
            self.requests.resume(request);
            self.requests[request].status.source = self.source_of(message, arguments);
        }
        let entry = &mut self.requests[request];
        let Transfer::Receive(inbound) = &mut entry.body.transfer else { return };
        (entry.body.key, inbound.posted_as, inbound.arguments) = (message, 0, arguments);
        entry.status = Status::of_message(entry.status.source, message.tag, arguments, len, inbound.sink.into.len());
    }

    #[inline(always)]
    pub(super) fn finish_if_whole(&mut self, request: Request) {
        let entry = &self.requests[request];
        if matches!(&entry.body.transfer, Transfer::Receive(inbound) if inbound.sink.received == entry.status.sent) {
            self.last_sender = Some(entry.body.key.peer);
            self.finish(request, None);
        }
    }
}

//! Ends operations that cannot succeed any more. Each lets go of its buffer first.

use super::dispatch::Destination;
use super::operation::Inbound;
use super::send::Content;
use super::{ANY, Key, Messages, Transfer};
use crate::{Error, ErrorKind, Request};

impl Messages {
    /// Fails the transfers whose key `doomed` picks.
    pub fn fail_where(&mut self, error: &Error, doomed: impl Fn(Key) -> bool) {
        let picked = self.requests.iter().filter(|entry| entry.body.is_transfer() && doomed(entry.body.key));
        Vec::from_iter(picked.map(|entry| entry.request)).into_iter().for_each(|request| self.fail(request, error));
        self.changes += 1;
    }

    fn fail(&mut self, request: Request, error: &Error) {
        let operation = &self.requests[request].body;
        match &operation.transfer {
            Transfer::Send(outbound) => {
                // A frame may be half written, so it stays, with a copy of its payload.
                for (place, frame) in self.connections.to(operation.key.peer).outgoing.iter_mut().enumerate() {
                    if let Content::Borrowed { request: borrower, offset } = frame.content
                        && borrower == request
                    {
                        if place == 0 {
                            self.mesh.recall(operation.key.peer, true);
                        }
                        let mut bytes = vec![0; frame.header.payload_len()];
                        outbound.from.view().read(offset, &mut bytes);
                        frame.content = Content::Owned(bytes);
                    }
                }
            }
            Transfer::Receive(Inbound { posted_as: 0, .. }) => {
                let incoming = self.connections.to(operation.key.peer).incoming.as_mut();
                let filling = incoming.filter(|incoming| incoming.destination == Destination::Receive(request));
                filling.into_iter().for_each(|incoming| incoming.destination = Destination::Nowhere);
            }
            Transfer::Receive(inbound) => self.posted.remove(inbound.posted_as),
            Transfer::Probe => self.probes.retain(|&probe| probe != request),
            Transfer::Fetch | Transfer::Reply(_) | Transfer::None => {}
        }
        self.finish(request, Some(error.clone()));
    }

    /// Fails a pending receive or probe that needs a peer which is lost, or might.
    #[inline(always)]
    pub(super) fn fail_if_sender_lost(&mut self, request: Request) {
        if self.peers.any_lost() {
            self.check_senders(request);
        }
    }

    /// The loss for which a receive with this key may not wait.
    #[inline]
    pub fn loss_for(&self, key: Key) -> Option<&Error> {
        match key.peer {
            _ if !self.peers.any_lost() => None,
            ANY => match self.communicators.find(key.context) {
                Some(communicator) => communicator.unacknowledged_loss(),
                // Nothing says any more who the members of a freed communicator were.
                None => self.peers.latest_loss(),
            },
            peer => self.peers.loss(peer),
        }
    }

    #[cold]
    fn check_senders(&mut self, request: Request) {
        let Some(operation) = self.requests.get(request).map(|entry| &entry.body) else { return };
        let stays = matches!(operation.transfer, Transfer::Receive(Inbound { outlives_loss: true, .. }));
        match self.loss_for(operation.key).cloned() {
            Some(error) if stays && operation.key.peer == ANY => {
                self.requests.interrupt(request, Error::new(ErrorKind::PeerLostPending, error.to_string()));
            }
            Some(error) => self.fail(request, &error),
            None => self.requests.resume(request),
        }
    }

    /// After a loss or its acknowledgement, decides anew which receives and probes from any source may wait.
    pub fn review_wildcards(&mut self) {
        let wildcards = self.requests.iter().filter(|entry| entry.body.key.peer == ANY).map(|entry| entry.request);
        Vec::from_iter(wildcards).into_iter().for_each(|request| self.check_senders(request));
    }

    /// Fails what involves a peer that has been noted as lost. Its whole messages can still be received.
    pub fn fail_peer(&mut self, peer: u32, error: &Error) {
        self.mesh.close(peer);
        self.fail_where(error, |key| key.peer == peer);
        self.close(peer);
        self.drop_unexpected(|key, is_whole| key.peer == peer && !is_whole);
        self.review_wildcards();
    }

    /// Ends the connection to a peer. Sends that only waited for room count as sent.
    pub fn close(&mut self, peer: u32) {
        self.mesh.close(peer);
        let connection = self.connections.to(peer);
        (connection.closed, connection.incoming) = (true, None);
        self.changes += 1;
        for frame in std::mem::take(&mut connection.outgoing) {
            if let Content::Borrowed { request, .. } = frame.content {
                self.finish(request, None);
            }
        }
    }
}

//! The sending side: from a buffer to frames on a link.

use ringmesh_transport::{Header, Terms};

use super::{ENVELOPE_COST, Key, kind};
use crate::collective::Signature;
use crate::data::{Payload, View};
use crate::operation::{Body, Outbound, Owner};
use crate::state::State;
use crate::{Buffer, Request, Status};

/// An accepted message goes in frames of this size, so that answers to the peer's own offers can pass between them.
const DATA_FRAME: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    /// Its peer is the receiver.
    pub key: Key,
    pub signature: Signature,
}

/// How a message is to be sent.
#[derive(Clone, Copy)]
pub(crate) struct Manner {
    /// Messages of this length or more are only offered.
    pub offer_from: usize,
    /// A flush will follow, so a short message may wait for it.
    pub more: bool,
    pub hints: Hints,
    pub owner: Owner,
}

/// A frame that waits for its link.
pub(crate) struct Outgoing {
    header: Header,
    content: Content,
}

enum Content {
    Owned(Vec<u8>),
    /// Part of a pending send's buffer.
    Lent {
        request: Request,
        offset: usize,
    },
}

/// What the transport should know about a message, to choose how it copies it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hints {
    /// Names the bytes if other peers get them too; else 0.
    pub shared_as: u64,
    /// Set if the receiver may fetch the bytes itself.
    pub lendable: Option<Terms>,
}

impl Hints {
    #[inline]
    fn payload(self, from: &Buffer, offset: usize, len: usize) -> Payload<'_> {
        let (shared_as, lendable) = ((self.shared_as != 0).then_some((self.shared_as, offset)), self.lendable);
        Payload { bytes: from.view().slice(offset, len), shared_as, lendable }
    }
}

impl State {
    /// Starts a send. It returns [`Request::COMPLETE`] if the link took the whole message.
    pub fn send(&mut self, envelope: Envelope, from: &Buffer, manner: Manner) -> Request {
        let (key, len) = (envelope.key, from.len());
        let cost = len + ENVELOPE_COST;
        if len >= manner.offer_from
            || (self.peers[key.peer as usize].credit < cost && !self.look_for_credit(key.peer, cost))
        {
            return self.offer(envelope, from, manner);
        }
        let peer = &mut self.peers[key.peer as usize];
        peer.credit -= cost;
        peer.sent += 1;
        let header = Header::new(kind::EAGER, len, key.context, key.tag, envelope.signature.0);
        if peer.outgoing.is_empty()
            && self.mesh.write(key.peer, &header, &manner.hints.payload(from, 0, len), manner.more)
        {
            return Request::COMPLETE;
        }
        self.send_later(key, header, from, manner)
    }

    fn send_later(&mut self, key: Key, header: Header, from: &Buffer, manner: Manner) -> Request {
        if self.peers[key.peer as usize].gone {
            return Request::COMPLETE;
        }
        let outbound = Outbound { from: from.clone(), hints: manner.hints, offered: false, accepted: false };
        let request = self.begin(key, manner.owner, Body::Send(outbound));
        self.enqueue(key.peer, header, Content::Lent { request, offset: 0 });
        request
    }

    #[cold]
    fn look_for_credit(&mut self, peer: u32, cost: usize) -> bool {
        self.mesh.expect(peer);
        self.pull(peer, false);
        self.peers[peer as usize].credit >= cost
    }

    fn offer(&mut self, envelope: Envelope, from: &Buffer, manner: Manner) -> Request {
        let key = envelope.key;
        let outbound = Outbound { from: from.clone(), hints: manner.hints, offered: true, accepted: false };
        let request = self.begin(key, manner.owner, Body::Send(outbound));
        let words = [from.len() as u64, request.0];
        let header = Header::new(kind::OFFER, size_of_val(&words), key.context, key.tag, envelope.signature.0);
        self.send_frame(key.peer, header, bytemuck::bytes_of(&words));
        request
    }

    /// Sends a frame that is no part of a user's buffer.
    pub fn send_frame(&mut self, to: u32, header: Header, bytes: &[u8]) {
        self.send_view(to, header, View::of(bytes), false);
    }

    /// Sends a frame, and copies its payload if the link is full. With `more`, it may wait for the next flush.
    pub fn send_view(&mut self, to: u32, header: Header, bytes: View, more: bool) {
        let peer = &mut self.peers[to as usize];
        if !peer.gone {
            peer.sent += u64::from(kind::is_counted(header.kind()));
            if !peer.outgoing.is_empty()
                || !self.mesh.write(to, &header, &Payload { bytes, shared_as: None, lendable: None }, more)
            {
                let mut copy = vec![0; bytes.len()];
                bytes.read(0, &mut copy);
                self.enqueue(to, header, Content::Owned(copy));
            }
        }
    }

    /// Sends a frame that has only arguments.
    pub fn signal(&mut self, to: u32, kind: u8, arguments: [u64; 2]) {
        self.send_frame(to, Header::new(kind, 0, 0, 0, arguments), &[]);
    }

    /// Notes that this rank no longer holds `cost` for `from`.
    #[inline(always)]
    pub(super) fn repay(&mut self, from: u32, cost: usize) {
        let peer = &mut self.peers[from as usize];
        peer.owed += cost;
        if peer.owed >= self.limits.credit / 4 {
            self.return_credit(from);
        }
    }

    #[cold]
    fn return_credit(&mut self, to: u32) {
        let peer = &mut self.peers[to as usize];
        let owed = std::mem::take(&mut peer.owed);
        peer.spent -= owed;
        self.signal(to, kind::CREDIT, [owed as u64, 0]);
    }

    /// The pending offer to `peer` that `request` names, if there is one.
    pub(super) fn offered(&mut self, peer: u32, request: Request) -> Option<&mut Outbound> {
        match self
            .operation(request)
            .filter(|operation| operation.key.peer == peer)
            .map(|operation| &mut operation.body)
        {
            Some(Body::Send(outbound)) if outbound.offered && !outbound.accepted => Some(outbound),
            _ => None,
        }
    }

    /// Queues the part of an accepted message that starts at `offset`, for the receiver's request `theirs`.
    pub(super) fn send_data(&mut self, to: u32, request: Request, theirs: u64, offset: usize, total: usize) {
        self.peers[to as usize].sent += 1;
        let header = Header::new(kind::DATA, DATA_FRAME.min(total - offset), 0, 0, [theirs, 0]);
        self.enqueue(to, header, Content::Lent { request, offset });
    }

    fn enqueue(&mut self, to: u32, header: Header, content: Content) {
        let peer = &mut self.peers[to as usize];
        peer.outgoing.push_back(Outgoing { header, content });
        if !std::mem::replace(&mut peer.listed_in_backlog, true) {
            self.backlog.push(to);
        }
    }

    /// Writes queued frames as far as the links take them.
    pub fn push_backlog(&mut self) {
        let mut index = 0;
        while let Some(&to) = self.backlog.get(index) {
            if self.push(to) {
                self.peers[to as usize].listed_in_backlog = false;
                self.backlog.remove(index);
            } else {
                index += 1;
            }
        }
    }

    /// Copies the frames that were lent to peers which are slow to fetch them.
    pub fn stop_lending(&mut self) {
        self.backlog.iter().for_each(|&to| self.mesh.stop_waiting_for(to));
    }

    /// True if nothing is left in the queue for `to`.
    fn push(&mut self, to: u32) -> bool {
        while let Some(Outgoing { header, content }) = self.peers[to as usize].outgoing.front() {
            let (header, len) = (*header, header.payload_len());
            let (bytes, lent) = match *content {
                Content::Owned(ref bytes) => {
                    (Payload { bytes: View::of(bytes), shared_as: None, lendable: None }, None)
                }
                Content::Lent { request, offset } => {
                    let Body::Send(outbound) = &self.operations[request.slot()].body else {
                        unreachable!("a send ended with its buffer lent")
                    };
                    (
                        outbound.hints.payload(&outbound.from, offset, len),
                        Some((request, offset + len, outbound.from.len())),
                    )
                }
            };
            // The pass that calls this flushes next.
            if !self.mesh.write(to, &header, &bytes, true) {
                return false;
            }
            self.peers[to as usize].outgoing.pop_front();
            self.changes += 1;
            match lent {
                Some((request, end, total)) if end < total => {
                    self.send_data(to, request, header.arguments[0], end, total);
                    // Let the other direction have its turn.
                    return false;
                }
                Some((request, ..)) => self.finish(request, Ok(Status::default())),
                None => {}
            }
        }
        true
    }

    /// Makes the queue for `to` independent of the sends that `doomed` picks. A frame may be half written, so it stays.
    pub fn unlend(&mut self, to: u32, doomed: impl Fn(Key) -> bool) {
        self.mesh.recall(to);
        for frame in &mut self.peers[to as usize].outgoing {
            if let Content::Lent { request, offset } = frame.content
                && let operation = &self.operations[request.slot()]
                && let Body::Send(outbound) = &operation.body
                && doomed(operation.key)
            {
                let mut bytes = vec![0; frame.header.payload_len()];
                outbound.from.view().read(offset, &mut bytes);
                frame.content = Content::Owned(bytes);
            }
        }
    }

    /// Ends the conversation with a peer. Sends that only waited for room count as sent.
    pub fn hang_up(&mut self, with: u32) {
        self.mesh.close(with);
        let peer = &mut self.peers[with as usize];
        (peer.gone, peer.incoming) = (true, None);
        self.changes += 1;
        for frame in std::mem::take(&mut peer.outgoing) {
            if let Content::Lent { request, .. } = frame.content {
                self.finish(request, Ok(Status::default()));
            }
        }
    }
}

//! The sending side: from a buffer to frames on a link.

use ringmesh_transport::{Header, LinkKind};

use super::operation::{Outbound, SendStage};
use super::{Key, Messages, Transfer, credit, kind};
use crate::data::{CopyHints, Payload, View};
use crate::request::Owner;
use crate::{Buffer, Request};

/// Rendezvous data goes in frames of this size, so that answers to the peer's own RTS can pass between them.
const DATA_FRAME: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    /// Its peer is the receiver.
    pub key: Key,
    /// Two words that travel with the message.
    pub arguments: [u64; 2],
}

/// How a message is to be sent.
#[derive(Clone, Copy)]
pub(crate) struct SendOptions {
    pub owner: Owner,
    /// The send ends only once a receive has matched it.
    pub synchronous: bool,
    /// A flush will follow, so a short message may wait for it.
    pub more: bool,
    pub hints: CopyHints,
}

/// A frame that waits for its link.
pub(super) struct Outgoing {
    pub header: Header,
    pub content: Content,
}

pub(super) enum Content {
    Owned(Vec<u8>),
    /// Part of a pending send's buffer.
    Borrowed {
        request: Request,
        offset: usize,
    },
}

impl Messages {
    /// Whether a receive is posted.
    pub fn is_receiving(&self) -> bool {
        !self.posted.is_empty()
    }

    /// Starts a send. It returns [`Request::COMPLETE`] if the link took the whole message.
    pub fn send(&mut self, Envelope { key, arguments }: Envelope, from: &Buffer, options: SendOptions) -> Request {
        let (len, hints) = (from.len(), options.hints);
        let begin = |messages: &mut Self, stage| {
            messages.begin(key, options.owner, || Transfer::Send(Outbound { from: from.clone(), hints, stage }))
        };
        if let Some(error) = self.peers.loss(key.peer).cloned() {
            let request = begin(self, SendStage::Queued);
            self.finish(request, Some(error));
            return request;
        }
        let is_shared = self.mesh.kind(key.peer) == LinkKind::SharedMemory;
        let is_short = !options.synchronous
            && len < self.connections.to(key.peer).credit.eager_limit(key.is_collective(), is_shared);
        if !(is_short && self.spend_credit(key.peer, len)) {
            let request = begin(self, SendStage::AwaitingCts);
            // A window shrinks as the job grows, and what a small job buffers must not be a deadlock in a large one.
            let is_throttled = is_short || (!options.synchronous && len < credit::LONGEST_EAGER);
            let words = [len as u64, request.0, is_throttled.into()];
            let header = Header::new(kind::RTS, size_of_val(&words), key.context, key.tag, arguments);
            self.send_frame(key.peer, header, bytemuck::bytes_of(&words));
            return request;
        }
        let (connection, header) =
            (self.connections.to(key.peer), Header::new(kind::EAGER, len, key.context, key.tag, arguments));
        connection.sent.add(len);
        let payload = Payload { bytes: from.view(), hints, offset: 0 };
        if connection.closed
            || (connection.outgoing.is_empty() && self.mesh.write(key.peer, &header, &payload, options.more))
        {
            return Request::COMPLETE;
        }
        let request = begin(self, SendStage::Queued);
        self.enqueue(key.peer, header, Content::Borrowed { request, offset: 0 });
        request
    }

    #[inline]
    fn spend_credit(&mut self, peer: u32, len: usize) -> bool {
        if self.connections.to(peer).credit.available < credit::cost(len) {
            self.read_credit(peer);
        }
        let available = &mut self.connections.to(peer).credit.available;
        available.checked_sub(credit::cost(len)).map(|left| *available = left).is_some()
    }

    /// Sends a frame that is no part of a user's buffer.
    pub fn send_frame(&mut self, to: u32, header: Header, bytes: &[u8]) {
        self.send_view(to, header, View::of(bytes), false);
    }

    /// Sends a frame, and copies its payload if the link is full. With `more`, it may wait for the next flush.
    pub fn send_view(&mut self, to: u32, header: Header, bytes: View, more: bool) {
        let connection = self.connections.to(to);
        if connection.closed {
            return;
        }
        if kind::is_counted(header.kind()) {
            connection.sent.add(bytes.len());
        }
        if !connection.outgoing.is_empty() || !self.mesh.write(to, &header, &Payload::plain(bytes), more) {
            let mut copy = vec![0; bytes.len()];
            bytes.read(0, &mut copy);
            self.enqueue(to, header, Content::Owned(copy));
        }
    }

    /// Sends a frame that has only arguments.
    pub fn signal(&mut self, to: u32, kind: u8, arguments: [u64; 2]) {
        self.send_frame(to, Header::new(kind, 0, 0, 0, arguments), &[]);
    }

    /// The send that `request` names, if it waits for a CTS from `peer`.
    pub(super) fn awaiting_cts(&mut self, peer: u32, request: Request) -> Option<&mut Outbound> {
        let operation = &mut self.requests.get_mut(request)?.body;
        match &mut operation.transfer {
            Transfer::Send(outbound) if outbound.stage == SendStage::AwaitingCts && operation.key.peer == peer => {
                Some(outbound)
            }
            _ => None,
        }
    }

    /// Queues the part of a message of `total` bytes that starts at `offset`. `arguments` are those of its CTS.
    pub(super) fn send_data(&mut self, to: u32, arguments: [u64; 2], offset: usize, total: usize) {
        let len = DATA_FRAME.min(total - offset);
        self.connections.to(to).sent.add(len);
        let content = Content::Borrowed { request: Request(arguments[0]), offset };
        self.enqueue(to, Header::new(kind::DATA, len, 0, 0, arguments), content);
    }

    fn enqueue(&mut self, to: u32, header: Header, content: Content) {
        let connection = self.connections.to(to);
        connection.outgoing.push_back(Outgoing { header, content });
        if !std::mem::replace(&mut connection.listed_in_backlog, true) {
            self.backlog.push(to);
        }
    }

    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Writes queued frames as far as the links take them, and flushes.
    #[inline(always)]
    pub fn push(&mut self) {
        if self.has_backlog() {
            self.push_backlog();
        }
        self.flush();
    }

    fn push_backlog(&mut self) {
        let mut backlog = std::mem::take(&mut self.backlog);
        backlog.retain(|&to| {
            let stays = !self.push_to(to);
            self.connections.to(to).listed_in_backlog = stays;
            stays
        });
        self.backlog = backlog;
    }

    /// Has the links copy the frames that were offered for a single copy to peers which are slow to fetch them.
    pub fn recall_single_copies(&mut self) {
        for &to in &self.backlog {
            // Data that a receive has asked for will be fetched, and would not fit the link anyway.
            if self.connections.to(to).outgoing.front().is_some_and(|frame| frame.header.kind() == kind::EAGER) {
                self.mesh.recall(to, false);
            }
        }
    }

    /// True if nothing is left in the queue for `to`.
    fn push_to(&mut self, to: u32) -> bool {
        while let Some(Outgoing { header, content }) = self.connections.to(to).outgoing.front() {
            let (header, len) = (*header, header.payload_len());
            let (payload, borrowed) = match *content {
                Content::Owned(ref bytes) => (Payload::plain(View::of(bytes)), None),
                Content::Borrowed { request, offset } => {
                    let Transfer::Send(Outbound { from, hints, .. }) = &self.requests[request].body.transfer else {
                        unreachable!("a send ended while a frame borrowed its buffer")
                    };
                    let payload = Payload { bytes: from.view().slice(offset, len), hints: *hints, offset };
                    (payload, Some((request, offset + len, from.len())))
                }
            };
            if !self.mesh.write(to, &header, &payload, true) {
                return false;
            }
            self.connections.to(to).outgoing.pop_front();
            self.changes += 1;
            match borrowed {
                Some((_, end, total)) if end < total => {
                    self.send_data(to, header.arguments, end, total);
                    // Let the other direction have its turn.
                    return false;
                }
                Some((request, ..)) => self.finish(request, None),
                None => {}
            }
        }
        true
    }
}

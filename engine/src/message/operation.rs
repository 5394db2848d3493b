//! What the message layer keeps for an operation, and how one begins and ends.

use super::{ANY, Key, Messages};
use crate::data::{CopyHints, ReceiveSink};
use crate::request::Owner;
use crate::{Buffer, Error, Request, Status};

#[derive(Default)]
pub(crate) struct Operation {
    /// A receive keeps its wildcards here until it matches.
    pub key: Key,
    pub transfer: Transfer,
}

#[derive(Default)]
pub(crate) enum Transfer {
    /// A higher layer runs the operation, and ends it.
    #[default]
    None,
    Send(Outbound),
    Receive(Inbound),
    /// It ends once a message is there that a receive with its key would get.
    Probe,
    /// A collective ends it once the peer has filled a slot.
    Fetch,
    /// A higher layer ends it on a frame from the peer. The text says what that is for.
    Reply(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SendStage {
    /// Its eager frame waits for the link.
    Queued,
    AwaitingCts,
    SendingData,
}

pub(crate) struct Outbound {
    pub from: Buffer,
    pub(super) hints: CopyHints,
    pub(super) stage: SendStage,
}

pub(crate) struct Inbound {
    pub(super) sink: ReceiveSink,
    /// Its place in the posted queue, or 0 once a message has matched.
    pub(super) posted_as: u64,
    /// Those of the message that has matched.
    pub(super) arguments: [u64; 2],
    /// The loss of a possible sender interrupts waits for it, and does not end it.
    pub(super) outlives_loss: bool,
}

/// An operation whose owner is [`Owner::Parent`] has succeeded.
pub(crate) struct ChildEnded {
    pub token: u64,
    /// The arguments and the length of the message, if it was a receive.
    pub received: Option<([u64; 2], usize)>,
}

impl Operation {
    /// Whether its key names a peer, or any.
    pub fn is_transfer(&self) -> bool {
        !matches!(self.transfer, Transfer::None)
    }

    /// Whether it needs frames from its peer.
    #[inline(always)]
    fn listens(&self) -> bool {
        !matches!(self.transfer, Transfer::None | Transfer::Send(Outbound { stage: SendStage::Queued, .. }))
    }
}

impl Status {
    /// For a message of `sent` bytes and a buffer of `room`.
    #[inline(always)]
    pub(crate) fn of_message(source: u32, tag: u32, arguments: [u64; 2], sent: usize, room: usize) -> Self {
        let (type_tag, truncated) = (arguments[0] as u32, sent > room);
        Self { source, tag: tag as i32, bytes: sent.min(room), sent, type_tag, cancelled: false, truncated }
    }
}

impl Messages {
    /// The sender's rank in a message's communicator. If that has been freed, only the sender's own word tells.
    pub(super) fn source_of(&self, message: Key, arguments: [u64; 2]) -> u32 {
        let communicator = self.communicators.find(message.context);
        communicator.map_or(arguments[1] as u32, |communicator| communicator.group.rank_of(message.peer).unwrap_or(0))
    }

    #[inline(always)]
    pub fn begin(&mut self, key: Key, owner: Owner, transfer: impl FnOnce() -> Transfer) -> Request {
        let request = self.requests.begin(owner, || Operation { key, transfer: transfer() });
        if self.requests[request].body.listens() {
            self.expect(key.peer);
        }
        request
    }

    #[inline(always)]
    pub(super) fn expect(&mut self, peer: u32) {
        if peer == ANY {
            return self.wildcards += 1;
        }
        let connection = self.connections.to(peer);
        connection.expecting += 1;
        if !std::mem::replace(&mut connection.listed_as_expected, true) {
            self.expected.push(peer);
        }
    }

    /// Ends a pending operation, with the status in its entry unless it failed. Nothing may still point at its buffer.
    #[inline(always)]
    pub fn finish(&mut self, request: Request, error: Option<Error>) {
        let entry = &mut self.requests[request];
        match entry.body.key.peer {
            _ if !entry.body.listens() => {}
            ANY => self.wildcards -= 1,
            peer => self.connections.to(peer).expecting -= 1,
        }
        // A child fails only together with its parent.
        if let (Owner::Parent(token), None) = (entry.owner, &error) {
            let received = match &mut entry.body.transfer {
                Transfer::Receive(inbound) => {
                    self.spare_folds.extend(inbound.sink.fold.take());
                    Some((inbound.arguments, entry.status.sent))
                }
                _ => None,
            };
            self.children_ended.push(ChildEnded { token, received });
        }
        self.requests.finish(request, error);
    }

    pub(super) fn finish_cancelled(&mut self, request: Request) {
        self.requests[request].status.cancelled = true;
        self.finish(request, None);
    }

    /// Cancels a receive or a probe that has not matched, or asks to take back an RTS. Anything else goes on.
    pub fn cancel(&mut self, request: Request) {
        let Some(Operation { key, transfer }) = self.requests.get(request).map(|entry| &entry.body) else { return };
        match *transfer {
            Transfer::Receive(Inbound { posted_as: place @ 1.., .. }) => self.posted.remove(place),
            Transfer::Probe => self.probes.retain(|&probe| probe != request),
            Transfer::Send(Outbound { stage: SendStage::AwaitingCts, .. }) if self.is_closed(key.peer) => {}
            Transfer::Send(Outbound { stage: SendStage::AwaitingCts, .. }) => {
                return self.signal(key.peer, super::kind::CANCEL, [request.0, 0]);
            }
            _ => return,
        }
        self.finish_cancelled(request);
    }
}

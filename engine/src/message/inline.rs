//! The inline path: a short message goes straight to or from its link, with no request, where that cannot change
//! which receive gets which message. Sends, receives and the steps of collectives all try it first.

use ringmesh_transport::{Header, LinkKind, MAX_INLINE, Sink};

use super::{Key, Messages, Reading, credit, kind};
use crate::data::{Payload, View};

/// After this many polls the messages of an exchange have crossed, and a peer that has not answered may be asleep.
const POLLS_BEFORE_FLUSH: u32 = 8;
/// A look at all active links takes about as long as this many polls of one.
pub(crate) const POLLS_PER_PASS: u32 = 4;
/// Reading a socket counts as this many polls of shared memory.
const SOCKET_POLL: u32 = 8;
/// While other operations are pending, a spin that ignores them is this many times shorter.
const SHORTER_IF_PENDING: u32 = 8;

impl Messages {
    /// Sends a short eager message, or does nothing. With `more`, a flush must follow.
    #[inline(always)]
    pub fn send_inline(&mut self, key: Key, arguments: [u64; 2], bytes: View, more: bool) -> bool {
        let (connection, len) = (self.connections.to(key.peer), bytes.len());
        let sent = len <= MAX_INLINE
            && connection.credit.available >= credit::cost(len)
            && connection.outgoing.is_empty()
            && self.mesh.write(
                key.peer,
                &Header::new(kind::EAGER, len, key.context, key.tag, arguments),
                &Payload::plain(bytes),
                more,
            );
        if sent {
            connection.credit.available -= credit::cost(len);
            connection.sent.add(len);
        }
        sent
    }

    /// The header of the next frame from `key.peer`, if that is all there and is the message that a receive posted now
    /// would get. It polls up to `polls` times for one. The caller may then take it with [`Self::receive_inline`].
    #[inline(always)]
    pub fn peek_inline(&mut self, key: Key, polls: u32) -> Option<Header> {
        let connection = self.connections.get(key.peer)?;
        if connection.incoming.is_some()
            || (connection.unexpected > 0 && self.unexpected.queue.find(key, false).is_some())
        {
            return None;
        }
        let header = match self.mesh.peek_whole(key.peer) {
            Some(header) => header,
            None if polls == 0 || !self.backlog.is_empty() => return None,
            None => self.spin_for(key.peer, polls)?,
        };
        let message = Key { context: header.context, peer: key.peer, tag: header.tag };
        let is_wanted = header.kind() == kind::EAGER && header.tag <= i32::MAX as u32 && key.admits(message);
        (is_wanted && self.posted.find(message, false).is_none()).then_some(header)
    }

    /// Whether a receive with so much `room` will probably get a long message. It is then better posted while it waits.
    #[inline(always)]
    pub fn expects_long(&self, peer: u32, room: usize) -> bool {
        room > MAX_INLINE && self.connections.get(peer).is_some_and(|connection| connection.sends_long)
    }

    /// How many of `polls` a caller may spend on one thing alone.
    #[inline(always)]
    pub fn polls_beside_pending(&self, polls: u32) -> u32 {
        if self.requests.pending == 0 { polls } else { polls / SHORTER_IF_PENDING }
    }

    #[inline(always)]
    fn spin_for(&mut self, from: u32, polls: u32) -> Option<Header> {
        let is_shared = self.mesh.kind(from) == LinkKind::SharedMemory;
        let (step, flush_at) = if is_shared { (1, POLLS_BEFORE_FLUSH) } else { (SOCKET_POLL, 0) };
        let (mut done, polls) = (0, self.polls_beside_pending(polls));
        while done < polls {
            if done == flush_at {
                self.flush();
            }
            if self.mesh.has_frame(from) {
                return self.mesh.peek_whole(from);
            } else if self.has_command_at(done / step) {
                break;
            }
            done += step;
            std::hint::spin_loop();
        }
        None
    }

    /// Whether a peer may be waiting for this rank to serve a window, by what shows with no system call.
    #[inline(always)]
    pub fn has_command(&mut self) -> bool {
        self.served > 0 && self.mesh.has_next_frame(|header| !Reading::NoMessages.leaves(header))
    }

    /// The same at every few polls of a spin.
    #[inline(always)]
    pub fn has_command_at(&mut self, poll: u32) -> bool {
        poll % POLLS_PER_PASS == POLLS_PER_PASS - 1 && self.has_command()
    }

    /// Whether the next frame from `peer` is short and no message, so that it may be all that stands before one.
    #[inline]
    pub fn is_behind_other_frame(&mut self, peer: u32) -> bool {
        self.mesh.peek_whole(peer).is_some_and(|header| !Reading::NoMessages.leaves(&header))
    }

    /// Whether the next message from `peer` has yet to be sent, and will come through shared memory.
    #[inline(always)]
    pub fn is_yet_to_send(&self, peer: u32) -> bool {
        let holds_none = self.connections.get(peer).is_some_and(|it| it.unexpected == 0 && it.incoming.is_none());
        holds_none && self.mesh.is_surely_empty(peer)
    }

    #[inline(always)]
    pub fn receive_inline(&mut self, from: u32, len: usize, sink: &mut impl Sink) {
        let whole = self.mesh.read(from, len, sink);
        let connection = self.connections.to(from);
        connection.received.add(len);
        connection.credit.spent += credit::cost(len);
        self.release_credit(from, len);
        if !whole {
            self.note_violation(from, "a short frame in pieces");
        }
    }
}

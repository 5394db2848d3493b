//! The short cut for short messages: straight to and from the link, with no operation, where nothing could tell.

use ringmesh_transport::{Header, Sink};

use super::{ANY, ENVELOPE_COST, Key, kind};
use crate::Status;
use crate::data::{Copying, Payload, View};
use crate::drive::current_core;
use crate::operation::{Body, Owner};
use crate::state::State;

/// This many nonblocking sends in a row reach their peer at once. Later ones may wait until the caller next waits.
const UNDELAYED: u32 = 2;
/// How often a lingering caller looks at shared memory: about ten microseconds.
const GLANCES: u32 = 256;
/// By then the messages of an exchange have crossed, and a peer that has not answered may be asleep.
const GLANCES_BEFORE_FLUSH: u32 = 8;
/// About as long as a switch between processes takes on another core.
const GLANCES_WHILE_CROWDED: u32 = 128;
/// A system call, to read a socket or to yield, counts as this many.
const SYSTEM_CALL: u32 = 8;

/// How a caller that has nothing else to do gives a message a moment to come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Linger {
    No,
    Spinning,
    Yielding,
}

impl State {
    /// Counts a nonblocking send, and says whether it is part of a burst.
    #[inline(always)]
    pub fn in_burst(&mut self, to: u32) -> bool {
        let peer = &mut self.peers[to as usize];
        peer.burst = if peer.burst_pass == self.passes { peer.burst.saturating_add(1) } else { 1 };
        peer.burst_pass = self.passes;
        peer.burst > UNDELAYED
    }

    /// Sends an eager message of at most `AT_ONCE` bytes, or does nothing. With `more`, a flush must follow.
    #[inline(always)]
    pub fn send_at_once(&mut self, to: u32, header: &Header, bytes: View, more: bool) -> bool {
        let (peer, cost) = (&mut self.peers[to as usize], bytes.len() + ENVELOPE_COST);
        let sent = peer.credit >= cost
            && peer.outgoing.is_empty()
            && self.mesh.write(to, header, &Payload { bytes, shared_as: None, lendable: None }, more);
        if sent {
            peer.credit -= cost;
            peer.sent += 1;
        }
        sent
    }

    /// The header of the next frame from `key.peer`, if that is all there and is certain to be the message that a
    /// receive posted now would get. The caller may then take it with [`State::receive_at_once`]. `unheard` is empty,
    /// or all the ranks that still have work to do for this call.
    #[inline(always)]
    pub fn ready_at_once(&mut self, key: Key, linger: Linger, unheard: &[u32]) -> Option<Header> {
        let peer = self.peers.get(key.peer as usize)?;
        if peer.expecting != 0 || peer.unexpected != 0 || self.wildcards != 0 || peer.incoming.is_some() {
            return None;
        }
        let header = match self.mesh.peek_whole(key.peer) {
            Some(header) => header,
            None if linger == Linger::No || self.pending != 0 || !self.backlog.is_empty() => return None,
            None if linger == Linger::Yielding => self.yield_for(key.peer, unheard)?,
            None => self.spin_for(key.peer)?,
        };
        (header.kind() == kind::EAGER && header.context == key.context && (header.tag == key.tag || key.tag == ANY))
            .then_some(header)
    }

    #[inline(always)]
    fn spin_for(&mut self, from: u32) -> Option<Header> {
        let (step, flush_at) = if self.mesh.is_shared(from) { (1, GLANCES_BEFORE_FLUSH) } else { (SYSTEM_CALL, 0) };
        let mut glances = 0;
        while glances < GLANCES {
            if glances == flush_at {
                self.flush();
            }
            if self.mesh.has_frame(from) {
                return self.mesh.peek_whole(from);
            }
            glances += step;
            std::hint::spin_loop();
        }
        None
    }

    /// The last rank of a core to join a collective keeps the core for a moment. If the other cores are as far, it then
    /// ends this call and begins the next in one turn, which saves a switch between processes.
    fn yield_for(&mut self, from: u32, unheard: &[u32]) -> Option<Header> {
        self.flush();
        for _ in 0..GLANCES / SYSTEM_CALL {
            let core = current_core();
            self.mesh.announce_core(core);
            let keeps_core = !unheard.is_empty() && unheard.iter().all(|&peer| self.mesh.can_spare_core(peer, core));
            for _ in 0..if keeps_core { GLANCES_WHILE_CROWDED } else { 1 } {
                if self.mesh.has_frame(from) {
                    return self.mesh.peek_whole(from);
                }
                std::hint::spin_loop();
            }
            self.home.before_yield();
            std::thread::yield_now();
        }
        None
    }

    #[inline(always)]
    pub fn receive_at_once(&mut self, from: u32, len: usize, sink: &mut impl Sink) {
        let whole = self.mesh.read(from, len, sink);
        self.account_for(from, len, whole);
    }

    #[inline(always)]
    fn account_for(&mut self, from: u32, len: usize, whole: bool) {
        let peer = &mut self.peers[from as usize];
        peer.received += 1;
        peer.spent += len + ENVELOPE_COST;
        self.repay(from, len + ENVELOPE_COST);
        if !whole {
            self.distrust(from, "a short frame in pieces");
        }
    }

    /// Completes the oldest posted receives for as long as the next frames from `from` are short messages for them.
    #[inline(always)]
    pub(super) fn pull_in_order(&mut self, from: u32) {
        while let Some((key, request)) = self.posted.oldest()
            && key.peer == from
            && key.context & 1 == 0
            && let Some(header) = self.mesh.peek_whole(from)
            && header.kind() == kind::EAGER
            && header.tag <= i32::MAX as u32
            && key.admits(Key { context: header.context, peer: from, tag: header.tag })
            && let operation = &mut self.operations[request.slot()]
            && let (Owner::Caller, Body::Receive(inbound)) = (operation.owner, &operation.body)
        {
            let len = header.payload_len();
            let status = Status::of_message(inbound.status.source, header.tag, len, inbound.into.len());
            if self.peers[from as usize].expecting > 1 {
                self.mesh.expect_burst(from);
            }
            if !self.mesh.read(from, len, &mut Copying(inbound.into.view())) {
                return self.account_for(from, len, false);
            }
            self.posted.remove_oldest();
            self.last_sender = Some(from);
            self.finish(request, Ok(status));
            self.account_for(from, len, true);
        }
    }
}

//! What the message layer keeps for each peer that it has dealt with.

use std::collections::VecDeque;

use ringmesh_transport::{AddressBook, LinkKind};

use super::Messages;
use super::burst::Bursts;
use super::credit::Credit;
use super::dispatch::Incoming;
use super::send::Outgoing;

/// Frames that could end a wait, by which the coordinator knows that none is in flight; and their payload.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub frames: u64,
    pub bytes: u64,
}

impl Count {
    #[inline(always)]
    pub(super) fn add(&mut self, bytes: usize) {
        self.frames += 1;
        self.bytes += bytes as u64;
    }
}

#[derive(Default)]
pub(super) struct Connection {
    pub credit: Credit,
    pub sent: Count,
    pub received: Count,
    /// The frames that wait for room in the link.
    pub outgoing: VecDeque<Outgoing>,
    /// The frame that is partly read, and its payload so far if it is no message.
    pub incoming: Option<Incoming>,
    pub partial: Vec<u8>,
    /// How many operations need frames from the peer.
    pub expecting: u32,
    /// How many of its messages wait for a receive.
    pub unexpected: u32,
    /// Its latest message that took the general way was too long for the inline path.
    pub sends_long: bool,
    pub bursts: Bursts,
    /// The frames received by the last call of [`Messages::is_being_read`].
    received_before: u64,
    pub listed_as_expected: bool,
    pub listed_in_backlog: bool,
    /// Nothing more will come from the peer, and nothing reaches it.
    pub closed: bool,
}

/// By peer. One that has not been dealt with costs at most a pointer.
pub(super) struct Connections {
    slots: Vec<Option<Box<Connection>>>,
    used: Vec<u32>,
    world_size: u32,
}

impl Connections {
    pub fn new(book: &AddressBook) -> Self {
        Self { slots: Vec::new(), used: Vec::new(), world_size: book.world().size() }
    }

    #[inline(always)]
    pub fn get(&self, peer: u32) -> Option<&Connection> {
        self.slots.get(peer as usize)?.as_deref()
    }

    /// Makes the entry if there is none.
    #[inline(always)]
    pub fn to(&mut self, peer: u32) -> &mut Connection {
        if self.get(peer).is_none() {
            return self.add(peer);
        }
        self.slots[peer as usize].as_deref_mut().expect("it was just found")
    }

    #[cold]
    fn add(&mut self, peer: u32) -> &mut Connection {
        self.slots.resize_with(self.slots.len().max(peer as usize + 1), || None);
        self.used.push(peer);
        let credit = Credit::new((peer < self.world_size).then_some(self.world_size));
        self.slots[peer as usize].insert(Box::new(Connection { credit, ..Connection::default() }))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Connection)> {
        self.used.iter().filter_map(|&peer| Some((peer, self.get(peer)?)))
    }
}

impl Messages {
    /// What was sent to each peer, and received from it.
    pub fn traffic(&self) -> impl Iterator<Item = (u32, Count, Count)> {
        self.connections.iter().map(|(peer, connection)| (peer, connection.sent, connection.received))
    }

    /// How many bytes it pays to have under way to a peer. Through shared memory more would only wait for the link.
    pub fn bytes_in_flight_for(&mut self, peer: u32) -> usize {
        if self.mesh.kind(peer) == LinkKind::Stream { self.connections.to(peer).credit.granted } else { 0 }
    }

    pub fn is_closed(&self, peer: u32) -> bool {
        self.connections.get(peer).is_some_and(|connection| connection.closed)
    }

    /// Whether frames from `peer` have been read since this was last asked.
    pub fn is_being_read(&mut self, peer: u32) -> bool {
        let connection = self.connections.to(peer);
        std::mem::replace(&mut connection.received_before, connection.received.frames) != connection.received.frames
    }

    /// The peers for which this rank still holds frames.
    pub fn undelivered(&self) -> impl Iterator<Item = u32> {
        let holds = |(peer, connection): &(u32, &Connection)| {
            !connection.outgoing.is_empty() || self.mesh.has_undelivered(*peer)
        };
        self.connections.iter().filter(holds).map(|(peer, _)| peer)
    }
}

//! Reads frames and decides where each goes. Nothing in a frame is trusted.

use ringmesh_transport::{Header, MAX_INLINE, Sink};

use super::operation::SendStage;
use super::unexpected::{Bytes, Protocol};
use super::{Event, Key, LONGEST_FOREIGN, Messages, Transfer, Violation, credit, kind};
use crate::Request;
use crate::data::Discard;

/// The most frames read from one peer before the others have their turn.
const TURN: usize = 128;
/// With operations pending on more peers than this, it is cheaper to look at the links that have frames.
const MOST_EXPECTED: usize = 8;

/// A whole frame of a higher layer. Its payload should go back through [`Messages::recycle`].
pub(crate) struct Frame {
    pub header: Header,
    pub payload: Vec<u8>,
}

/// Which frames are read from a link. It stops at the first other one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// All, until an operation has ended and none needs any more.
    All,
    /// All while some operation needs any. Else their receive will probably come soon, and take them without a copy.
    Needed,
    /// Those that begin no message.
    NoMessages,
    /// Those of this layer.
    NoForeign,
}

impl Reading {
    #[inline(always)]
    pub(super) fn leaves(self, header: &Header) -> bool {
        match self {
            Self::All | Self::Needed => false,
            Self::NoMessages => matches!(header.kind(), kind::EAGER | kind::RTS),
            Self::NoForeign => header.kind() >= kind::FIRST_FOREIGN,
        }
    }
}

/// A frame whose payload is being read.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
    header: Header,
    pub destination: Destination,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Destination {
    Receive(Request),
    Unexpected(usize),
    /// The frame is acted on once it is whole.
    Collected,
    Nowhere,
}

struct Append<'a>(&'a mut Bytes);

impl Sink for Append<'_> {
    fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }
}

impl Messages {
    /// Makes the frames of the peers that operations wait for visible, and returns how many such peers there are.
    /// `None` if a frame from any peer may be urgent.
    #[inline(always)]
    pub fn refresh_expected(&mut self) -> Option<usize> {
        if self.wildcards > 0 {
            return None;
        }
        let connections = &mut self.connections;
        // Most passes of a wait remove nothing, and this test costs far less than `retain`.
        if self.expected.iter().any(|&from| connections.to(from).expecting == 0) {
            self.expected.retain(|&from| {
                let connection = connections.to(from);
                connection.listed_as_expected = connection.expecting > 0;
                connection.listed_as_expected
            });
        }
        (self.expected.len() <= MOST_EXPECTED).then(|| {
            self.mesh.refresh(&self.expected);
            self.expected.len()
        })
    }

    #[inline(always)]
    pub fn expected(&self) -> &[u32] {
        &self.expected
    }

    /// Reads what `from` has sent, in case it has returned credit.
    #[cold]
    pub(super) fn read_credit(&mut self, from: u32) {
        self.mesh.refresh(&[from]);
        self.pull(from, Reading::NoForeign);
    }

    /// Reads what `from` has sent, up to the end of the first foreign frame.
    #[inline(always)]
    pub fn pull(&mut self, from: u32, reading: Reading) -> Option<Frame> {
        // Most looks find nothing.
        let may_have_news = self.connections.to(from).incoming.is_some() || !self.mesh.is_surely_empty(from);
        may_have_news.then(|| self.read_frames(from, reading))?
    }

    fn read_frames(&mut self, from: u32, reading: Reading) -> Option<Frame> {
        let finished = self.requests.finished;
        for _ in 0..TURN {
            let connection = self.connections.to(from);
            let Incoming { header, destination } = match connection.incoming {
                Some(incoming) if reading.leaves(&incoming.header) => return None,
                Some(incoming) => {
                    connection.incoming = None;
                    incoming
                }
                None if connection.expecting == 0
                    && self.wildcards == 0
                    && (reading == Reading::Needed || self.requests.finished != finished) =>
                {
                    return None;
                }
                None => {
                    let is_burst = connection.expecting > 1;
                    let header = self.mesh.peek(from).filter(|header| !reading.leaves(header))?;
                    if is_burst {
                        self.mesh.expect_burst(from);
                    }
                    let destination = self.route(from, &header).map_err(|what| self.note_violation(from, what)).ok()?;
                    Incoming { header, destination }
                }
            };
            let whole = self.read_payload(from, header.payload_len(), destination);
            let connection = self.connections.to(from);
            if !whole {
                connection.incoming = Some(Incoming { header, destination });
                return None;
            }
            if kind::is_counted(header.kind()) {
                connection.received.add(header.payload_len());
            }
            self.changes += 1;
            match destination {
                Destination::Receive(request) => self.finish_if_whole(request),
                Destination::Collected => {
                    let payload = std::mem::take(&mut connection.partial);
                    if header.kind() >= kind::FIRST_FOREIGN {
                        return Some(Frame { header, payload });
                    }
                    self.act_on(from, &header, &payload).map_err(|what| self.note_violation(from, what)).ok()?;
                    self.recycle(payload);
                }
                Destination::Unexpected(_) | Destination::Nowhere => {}
            }
        }
        None
    }

    #[inline(always)]
    fn read_payload(&mut self, from: u32, len: usize, destination: Destination) -> bool {
        match destination {
            Destination::Receive(request) => match &mut self.requests[request].body.transfer {
                Transfer::Receive(inbound) => self.mesh.read(from, len, &mut inbound.sink),
                _ => unreachable!("a receive ended in the middle of a frame"),
            },
            Destination::Unexpected(slot) => {
                self.mesh.read(from, len, &mut Append(&mut self.unexpected.all[slot].bytes))
            }
            Destination::Collected => self.mesh.read(from, len, &mut self.connections.to(from).partial),
            Destination::Nowhere => self.mesh.read(from, len, &mut Discard),
        }
    }

    pub fn recycle(&mut self, mut payload: Vec<u8>) {
        if payload.capacity() > self.spare_payload.capacity() {
            payload.clear();
            self.spare_payload = payload;
        }
    }

    /// Stops listening to a peer that has broken the protocol.
    #[cold]
    pub fn note_violation(&mut self, peer: u32, what: Violation) {
        self.mesh.close(peer);
        self.connections.to(peer).incoming = None;
        self.events.push(Event::Violation { peer, what });
    }

    #[inline(always)]
    fn route(&mut self, from: u32, header: &Header) -> Result<Destination, Violation> {
        let len = header.payload_len();
        match header.kind() {
            kind::EAGER => {
                let credit = &mut self.connections.to(from).credit;
                credit.spent += credit::cost(len);
                if credit.spent > credit.window {
                    return Err("more than its credit allows");
                }
                let destination = self.match_message(from, header, len, Protocol::Eager)?;
                if !matches!(destination, Destination::Unexpected(_)) {
                    self.release_credit(from, len);
                }
                Ok(destination)
            }
            kind::DATA => self.route_data(from, header),
            _ if len > LONGEST_FOREIGN => Err("an overlong frame"),
            _ => {
                self.connections.to(from).partial = std::mem::take(&mut self.spare_payload);
                Ok(Destination::Collected)
            }
        }
    }

    fn route_data(&mut self, from: u32, header: &Header) -> Result<Destination, Violation> {
        let (len, [theirs, ours]) = (header.payload_len(), header.arguments);
        let destination = match ours {
            0 => self.unexpected.by_rts.get(&(from, theirs)).copied().unwrap_or(Destination::Nowhere),
            _ => Destination::Receive(Request(ours)),
        };
        let fits = match destination {
            Destination::Receive(request) => match self.requests.get(request) {
                Some(entry) => matches!(&entry.body.transfer, Transfer::Receive(inbound)
                    if inbound.posted_as == 0 && entry.body.key.peer == from && len <= entry.status.sent - inbound.sink.received),
                None => true,
            },
            Destination::Unexpected(slot) => {
                self.unexpected.all[slot].len == len && !self.unexpected.all[slot].awaits_cts()
            }
            Destination::Collected | Destination::Nowhere => true,
        };
        if fits && ours == 0 {
            self.unexpected.by_rts.remove(&(from, theirs));
        }
        match destination {
            _ if !fits => Err("data that nobody asked for"),
            // Its receive has failed meanwhile.
            Destination::Receive(request) if self.requests.get(request).is_none() => Ok(Destination::Nowhere),
            _ => Ok(destination),
        }
    }

    /// Finds the receive for a message of `len` bytes, or queues the message.
    #[inline(always)]
    fn match_message(
        &mut self,
        from: u32,
        header: &Header,
        len: usize,
        protocol: Protocol,
    ) -> Result<Destination, Violation> {
        if header.tag > i32::MAX as u32 {
            return Err("a negative tag");
        }
        // It is made anew for each use: a wide copy of fields that were just stored is a store-forwarding stall.
        let key = || Key { context: header.context, peer: from, tag: header.tag };
        self.connections.to(from).sends_long = len > MAX_INLINE;
        let Some(request) = self.posted.find(key(), true) else {
            return Ok(self.hold(key(), header.arguments, len, protocol));
        };
        self.bind(request, key(), header.arguments, len);
        Ok(Destination::Receive(request))
    }

    fn act_on(&mut self, from: u32, header: &Header, payload: &[u8]) -> Result<(), Violation> {
        let [first, second] = header.arguments;
        match header.kind() {
            kind::RTS => {
                let [len, request, throttled] =
                    bytemuck::try_pod_read_unaligned::<[u64; 3]>(payload).map_err(|_| "a malformed RTS")?;
                if self.unexpected.by_rts.contains_key(&(from, request)) || len > isize::MAX as u64 {
                    return Err("a malformed RTS");
                }
                let protocol = Protocol::Rendezvous { request, throttled: throttled != 0 };
                if let Destination::Receive(ours) = self.match_message(from, header, len as usize, protocol)? {
                    self.signal(from, kind::CTS, [request, ours.0]);
                }
                self.widen_for(from, len as usize);
            }
            kind::CTS => {
                if let Some(outbound) = self.awaiting_cts(from, Request(first)) {
                    outbound.stage = SendStage::SendingData;
                    let total = outbound.from.len();
                    self.send_data(from, header.arguments, 0, total);
                }
            }
            kind::CREDIT => {
                let credit = &mut self.connections.to(from).credit;
                (credit.available, credit.granted) = (credit.available.saturating_add(first as usize), second as usize);
            }
            kind::CANCEL => {
                if let Some(&Destination::Unexpected(slot)) = self.unexpected.by_rts.get(&(from, first))
                    && self.unexpected.all[slot].awaits_cts()
                    && self.drop_if_queued(slot)
                {
                    self.signal(from, kind::CANCELLED, [first, 0]);
                }
            }
            kind::CANCELLED => {
                if self.awaiting_cts(from, Request(first)).is_some() {
                    self.finish_cancelled(Request(first));
                }
            }
            _ => return Err("an unknown kind of frame"),
        }
        Ok(())
    }
}

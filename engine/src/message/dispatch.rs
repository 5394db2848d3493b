//! Reads frames and decides where each goes. Nothing in a frame is trusted.

use ringmesh_transport::{Header, Sink};

use super::arrivals::Bytes;
use super::{ENVELOPE_COST, Key, kind};
use crate::collective::Signature;
use crate::data::Discard;
use crate::operation::Body;
use crate::state::State;
use crate::window::LONGEST_FRAME;
use crate::{Request, Status};

/// The most frames read from one peer before the others have their turn.
const TURN: usize = 128;
/// The longest payload of a frame that carries no message.
pub(crate) const LONGEST_NOTE: usize = 16 << 10;

/// A frame whose payload is being read.
pub(crate) struct Incoming {
    header: Header,
    pub destination: Destination,
}

pub(crate) enum Destination {
    Receive(Request),
    Arrival(usize),
    /// The frame is acted on once it is whole.
    Note(Vec<u8>),
    Window(Vec<u8>),
    Nowhere,
}

struct Append<'a>(&'a mut Bytes);

impl Sink for Append<'_> {
    fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }
}

impl State {
    /// Reads what `from` has sent. With `patient`, frames stay in the link while no operation needs any: their receive
    /// will probably come soon, and can then take them without a copy.
    #[inline]
    pub fn pull(&mut self, from: u32, patient: bool) {
        let finished = self.finished;
        for _ in 0..TURN {
            if self.peers[from as usize].incoming.is_none() {
                self.pull_in_order(from);
            }
            let peer = &mut self.peers[from as usize];
            let mut incoming = match peer.incoming.take() {
                Some(incoming) => incoming,
                None if peer.expecting == 0 && (patient || (self.finished != finished && self.wildcards == 0)) => {
                    return;
                }
                None => {
                    let Some(header) = self.mesh.peek(from) else { return };
                    match self.route(from, &header) {
                        Ok(destination) => Incoming { header, destination },
                        Err(what) => return self.distrust(from, what),
                    }
                }
            };
            let (len, expecting) = (incoming.header.payload_len(), self.peers[from as usize].expecting);
            let whole = match &mut incoming.destination {
                Destination::Receive(request) => {
                    match self.operations[request.slot()].landing(&self.executor, expecting) {
                        Some(mut landing) => self.mesh.read(from, len, &mut landing),
                        None => unreachable!("a receive ended in the middle of a frame"),
                    }
                }
                Destination::Arrival(slot) => {
                    self.mesh.read(from, len, &mut Append(&mut self.arrivals.all[*slot].bytes))
                }
                Destination::Note(bytes) | Destination::Window(bytes) => self.mesh.read(from, len, bytes),
                Destination::Nowhere => self.mesh.read(from, len, &mut Discard),
            };
            let peer = &mut self.peers[from as usize];
            if !whole {
                peer.incoming = Some(incoming);
                return;
            }
            peer.received += u64::from(kind::is_counted(incoming.header.kind()));
            self.changes += 1;
            match incoming.destination {
                Destination::Receive(request) => self.finish_if_whole(request),
                Destination::Note(bytes) => {
                    if let Err(what) = self.act_on(from, &incoming.header, &bytes) {
                        return self.distrust(from, what);
                    }
                }
                Destination::Window(bytes) => {
                    if let Err(what) = self.window_frame(from, &incoming.header, bytes) {
                        return self.distrust(from, what);
                    }
                }
                Destination::Arrival(_) | Destination::Nowhere => {}
            }
        }
    }

    #[inline]
    fn route(&mut self, from: u32, header: &Header) -> Result<Destination, &'static str> {
        let len = header.payload_len();
        match header.kind() {
            kind::EAGER => {
                let cost = len + ENVELOPE_COST;
                let peer = &mut self.peers[from as usize];
                peer.spent += cost;
                if peer.spent > self.limits.credit {
                    return Err("more than its credit allows");
                }
                let destination = self.match_message(from, header, len, None)?;
                if !matches!(destination, Destination::Arrival(_)) {
                    self.repay(from, cost);
                }
                Ok(destination)
            }
            kind::DATA => match self.operation(Request(header.arguments[0])).map(|operation| &operation.body) {
                Some(Body::Receive(inbound))
                    if inbound.sender == Some(from) && len <= inbound.status.sent - inbound.received =>
                {
                    Ok(Destination::Receive(Request(header.arguments[0])))
                }
                Some(Body::Receive(_)) => Err("data that nobody asked for"),
                // Its receive has failed meanwhile.
                _ => Ok(Destination::Nowhere),
            },
            kind::WINDOW if len <= LONGEST_FRAME => Ok(Destination::Window(std::mem::take(&mut self.windows.spare))),
            _ if len > LONGEST_NOTE => Err("an overlong frame"),
            _ => Ok(Destination::Note(Vec::new())),
        }
    }

    /// Finds the receive for a message of `len` bytes, or files the message.
    #[inline]
    fn match_message(
        &mut self,
        from: u32,
        header: &Header,
        len: usize,
        offer: Option<u64>,
    ) -> Result<Destination, &'static str> {
        if header.tag > i32::MAX as u32 {
            return Err("a negative tag");
        }
        let (key, signature) =
            (Key { context: header.context, peer: from, tag: header.tag }, Signature(header.arguments));
        Ok(match self.posted.find(key, true) {
            Some(request) if self.bind(request, key, signature, len) => Destination::Receive(request),
            None if self.check_early(key, signature) => Destination::Arrival(self.hold(key, signature, len, offer)),
            _ => Destination::Nowhere,
        })
    }

    fn act_on(&mut self, from: u32, header: &Header, bytes: &[u8]) -> Result<(), &'static str> {
        let [first, second] = header.arguments;
        match header.kind() {
            kind::OFFER => {
                let [len, offer] =
                    bytemuck::try_pod_read_unaligned::<[u64; 2]>(bytes).map_err(|_| "a malformed offer")?;
                if let Destination::Receive(request) = self.match_message(from, header, len as usize, Some(offer))? {
                    self.signal(from, kind::ACCEPT, [offer, request.0]);
                }
            }
            kind::ACCEPT => {
                if let Some(outbound) = self.offered(from, Request(first)) {
                    outbound.accepted = true;
                    let total = outbound.from.len();
                    self.send_data(from, Request(first), second, 0, total);
                }
            }
            kind::CREDIT => {
                let credit = &mut self.peers[from as usize].credit;
                *credit = credit.saturating_add(first as usize).min(self.limits.credit);
            }
            kind::WITHDRAW => {
                let all = &self.arrivals.all;
                for slot in
                    self.arrivals.unmatched.remove_where(|key, slot| key.peer == from && all[slot].offer == Some(first))
                {
                    self.release(slot, Destination::Nowhere);
                    self.signal(from, kind::WITHDRAWN, [first, 0]);
                }
            }
            kind::WITHDRAWN => {
                if self.offered(from, Request(first)).is_some() {
                    self.finish(Request(first), Ok(Status::CANCELLED));
                }
            }
            kind::REVOKE => self.heard_revoke(header, bytes),
            kind::GOODBYE => self.peer_finalized(from, true),
            _ => return Err("an unknown kind of frame"),
        }
        Ok(())
    }
}

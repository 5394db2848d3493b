//! Links between ranks of one process, whose bytes move only when a test says so.
//!
//! A [`Switch`] stands for the wires. Each link is a pair of bounded pipes under the same framing as TCP. What is
//! written to a pipe is in flight until [`Switch::deliver`], so the caller decides every delay and every cut.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ringmesh_bootstrap::Card;
use ringmesh_bootstrap::maps::FxHashMap;

use crate::stream::{ByteStream, StreamLink};
use crate::{AddressBook, Event, Links, Network, PeerId};

/// One direction of a link: the numbers of its writer and of its reader.
pub type Route = (u32, u32);

#[derive(Default)]
struct Pipe {
    bytes: VecDeque<u8>,
    /// How many of them the reader can see.
    delivered: usize,
    /// How many a cut has destroyed. They are never acknowledged.
    lost: usize,
    /// The writer has closed; and the reader can see that.
    closing: bool,
    closed: bool,
    /// The reader has closed, so nothing more is taken.
    refused: bool,
    /// It is in the switch's list, or its caller is delivering it.
    in_flight: bool,
}

#[derive(Default)]
struct Port {
    /// The ranks whose links have news for this one.
    signals: Vec<u32>,
    has_control_news: bool,
    stopped: bool,
}

#[derive(Default)]
struct Wires {
    capacity: usize,
    pipes: FxHashMap<Route, Pipe>,
    ports: FxHashMap<u32, Port>,
    departures: Vec<Route>,
}

impl Wires {
    fn pipe(&mut self, route: Route) -> &mut Pipe {
        self.pipes.entry(route).or_default()
    }

    fn port(&mut self, rank: u32) -> &mut Port {
        self.ports.entry(rank).or_default()
    }

    fn signal(&mut self, rank: u32, peer: u32) {
        let signals = &mut self.port(rank).signals;
        if !signals.contains(&peer) {
            signals.push(peer);
        }
    }

    fn depart(&mut self, route: Route) {
        if !std::mem::replace(&mut self.pipe(route).in_flight, true) {
            self.departures.push(route);
        }
    }

    /// The end of a link at `own` is gone.
    fn hang_up(&mut self, (own, peer): Route) {
        self.pipe((peer, own)).refused = true;
        if !std::mem::replace(&mut self.pipe((own, peer)).closing, true) {
            self.depart((own, peer));
        }
    }
}

/// The wires between the ranks of one job, which it knows by their numbers. Clones are the same switch.
#[derive(Clone)]
pub struct Switch(Arc<Mutex<Wires>>);

impl Switch {
    /// One whose pipes hold `capacity` bytes each.
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Wires { capacity, ..Wires::default() })))
    }

    /// The network of the rank that owns `book`.
    pub fn network(&self, book: Arc<AddressBook>) -> Box<dyn Network> {
        Box::new(MemoryNetwork { switch: self.clone(), own: book.id(book.own()), book, held: Vec::new() })
    }

    /// The routes on which something has been sent. One is listed again only after [`Self::deliver`] has emptied it.
    pub fn take_departures(&self) -> Vec<Route> {
        std::mem::take(&mut self.wires().departures)
    }

    /// Lets the reader see up to `most` further bytes. True if more is in flight.
    pub fn deliver(&self, route: Route, most: usize) -> bool {
        let mut wires = self.wires();
        wires.signal(route.1, route.0);
        if wires.port(route.1).stopped {
            wires.hang_up((route.1, route.0));
        }
        let pipe = wires.pipe(route);
        pipe.delivered = pipe.delivered.saturating_add(most).min(pipe.bytes.len());
        pipe.in_flight = pipe.delivered < pipe.bytes.len();
        pipe.closed = pipe.closing && !pipe.in_flight;
        pipe.in_flight
    }

    /// Breaks the link between two ranks. What is in flight is lost, and both see the end.
    pub fn cut(&self, one: u32, other: u32) {
        let mut wires = self.wires();
        for route in [(one, other), (other, one)] {
            let pipe = wires.pipe(route);
            pipe.lost += pipe.bytes.len() - pipe.delivered;
            pipe.bytes.truncate(pipe.delivered);
            wires.hang_up(route);
        }
    }

    /// Closes the links of a rank as its death would, and refuses new ones.
    pub fn disconnect(&self, rank: u32) {
        let mut wires = self.wires();
        wires.port(rank).stopped = true;
        let mut routes = Vec::from_iter(wires.pipes.keys().copied().filter(|route| route.0 == rank));
        routes.sort_unstable();
        routes.into_iter().for_each(|route| wires.hang_up(route));
    }

    /// Has the next poll of a rank's network report [`Event::Control`].
    pub fn signal_control(&self, rank: u32) {
        self.wires().port(rank).has_control_news = true;
    }

    /// Whether a poll of a rank's network would find anything.
    pub fn has_news(&self, rank: u32) -> bool {
        self.wires().ports.get(&rank).is_some_and(|port| port.has_control_news || !port.signals.is_empty())
    }

    fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct MemoryNetwork {
    switch: Switch,
    book: Arc<AddressBook>,
    own: PeerId,
    /// Ranks that have called, and are not in the address book yet.
    held: Vec<u32>,
}

impl MemoryNetwork {
    fn link(&self, peer: u32, links: &mut Links) {
        let route = (self.own.rank, self.book.id(peer).rank);
        self.switch.wires().depart(route);
        links.add(peer, Box::new(StreamLink::new(PipeEnd { switch: self.switch.clone(), route })));
    }

    fn signal(&mut self, rank: u32, links: &mut Links) {
        let Some(peer) = self.book.index_of(PeerId { rank, ..self.own }) else { return self.held.push(rank) };
        if links.lacks(peer) {
            self.link(peer, links);
        } else if links.is_closed(peer) {
            self.switch.wires().hang_up((self.own.rank, rank));
        }
        let hung_up = self.switch.wires().pipe((rank, self.own.rank)).closed;
        links.signal(peer, hung_up);
    }
}

impl Network for MemoryNetwork {
    fn dial(&mut self, peer: u32, links: &mut Links) {
        self.link(peer, links);
    }

    fn poll(&mut self, links: &mut Links) {
        let mut wires = self.switch.wires();
        let port = wires.port(self.own.rank);
        if std::mem::take(&mut port.has_control_news) {
            links.report(Event::Control);
        }
        let signals = std::mem::take(&mut port.signals);
        drop(wires);
        signals.into_iter().for_each(|rank| self.signal(rank, links));
    }

    fn resume(&mut self, links: &mut Links) {
        std::mem::take(&mut self.held).into_iter().for_each(|rank| self.signal(rank, links));
    }

    fn forget(&mut self, _: u32) {}

    fn stop(&mut self) {
        self.switch.disconnect(self.own.rank);
    }

    fn listen(&mut self, _: bool) -> ringmesh_bootstrap::Result<Card> {
        Ok(self.book.own_card().clone())
    }
}

/// One rank's end of a link.
struct PipeEnd {
    switch: Switch,
    route: Route,
}

impl ByteStream for PipeEnd {
    fn send(&mut self, runs: &[IoSlice]) -> io::Result<usize> {
        let mut wires = self.switch.wires();
        let capacity = wires.capacity;
        let pipe = wires.pipe(self.route);
        if pipe.closing || pipe.refused {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let before = pipe.bytes.len();
        runs.iter().for_each(|run| pipe.bytes.extend(&run[..run.len().min(capacity - pipe.bytes.len())]));
        let taken = pipe.bytes.len() - before;
        if taken == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        wires.depart(self.route);
        Ok(taken)
    }

    fn receive(&mut self, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
        let (mut wires, (own, peer)) = (self.switch.wires(), self.route);
        let capacity = wires.capacity;
        let pipe = wires.pipe((peer, own));
        let (len, was_full) = (room.len().min(pipe.delivered), pipe.bytes.len() == capacity);
        if len == 0 && !pipe.closed {
            return Err(ErrorKind::WouldBlock.into());
        }
        // SAFETY: the room has `len` bytes at least, and is no part of the pipe.
        unsafe { room.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(pipe.bytes.make_contiguous().as_ptr(), len) };
        pipe.bytes.drain(..len);
        pipe.delivered -= len;
        if was_full {
            wires.signal(peer, own);
        }
        Ok(len)
    }

    fn unacknowledged(&self) -> usize {
        let mut wires = self.switch.wires();
        let pipe = wires.pipe(self.route);
        pipe.lost + pipe.bytes.len() - pipe.delivered
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.switch.wires().hang_up(self.route);
    }
}

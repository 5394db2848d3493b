//! All the links of one rank.

mod polling;
mod reading;
mod writing;

use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use ringmesh_bootstrap::{Card, Contact};

use crate::AddressBook;
use crate::frame::Bounce;
use crate::huge_pages::HugePages;
use crate::link::Resources;
use crate::network::{Event, Links, Network, Slot, State};
use crate::shm::{Pool, ShmLink, Turn};

/// How a rank's links should behave.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// This host has more ranks than cores.
    pub oversubscribed: bool,
    /// A local peer may copy straight from or into this process's memory.
    pub single_copy: bool,
    /// Buffers that are copied like that again and again may be moved to huge pages.
    pub huge_pages: bool,
}

/// What carries the frames of a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    /// Nothing, or nothing yet.
    None,
    /// Shared memory, which is read with no system call.
    SharedMemory,
    /// A byte stream, such as a TCP connection.
    Stream,
}

/// One rank's links to its peers, itself included. It passes on the promises of [`Link`](crate::Link).
pub struct Mesh {
    links: Links,
    network: Box<dyn Network>,
    book: Arc<AddressBook>,
    /// The links that need a flush.
    unflushed: Vec<u32>,
    /// The peers whose links may hold chunks of the pool.
    holding: Vec<u32>,
    /// How often the active links have been looked at.
    scans: u64,
}

impl Mesh {
    /// A mesh with no link yet.
    pub fn new(book: Arc<AddressBook>, network: Box<dyn Network>, options: Options) -> io::Result<Self> {
        let (world, own) = (book.world(), book.own());
        let pool = Pool::new(world.host(own).ranks as usize, world.shares_memory(own))?;
        let turn = Turn::new(world.host(own).ranks.div_ceil(world.host(own).cores.max(1)));
        let huge_pages = HugePages::new(options.huge_pages);
        let links = Links {
            slots: (0..book.count()).map(|_| Slot::ABSENT).collect(),
            linked: Vec::new(),
            active: Vec::with_capacity(32),
            dialing: 0,
            streams: 0,
            events: Vec::new(),
            resources: Resources { options, pool, turn, bounce: Bounce::default(), huge_pages, moved: 0 },
        };
        Ok(Self { links, network, book, unflushed: Vec::with_capacity(32), holding: Vec::with_capacity(32), scans: 0 })
    }

    /// Adds a peer to the address book, or gives a known one its card. Returns its index.
    pub fn add_peer(&mut self, contact: &Contact) -> u32 {
        let peer = self.book.add(contact);
        self.links.slots.resize_with(self.book.count() as usize, || Slot::ABSENT);
        self.network.resume(&mut self.links);
        peer
    }

    /// See [`Network::listen`].
    pub fn listen(&mut self, outward: bool) -> ringmesh_bootstrap::Result<Card> {
        self.network.listen(outward)
    }

    /// Starts a link to `peer`, unless there is or was one.
    #[cold]
    pub fn connect(&mut self, peer: u32) {
        if !matches!(self.links.slots[peer as usize].state, State::Absent) {
            return;
        }
        if peer != self.book.own() {
            self.links.set(peer, State::Dialing);
            return self.network.dial(peer, &mut self.links);
        }
        match ShmLink::to_self(&self.links.resources) {
            Ok(link) => self.links.install(peer, State::Shm(Box::new(link))),
            Err(error) => self.links.report(Event::Exhausted { why: format!("cannot map memory: {error}") }),
        }
    }

    /// Ends the link to `peer` for good. That peer stays in [`Mesh::linked`].
    pub fn close(&mut self, peer: u32) {
        self.network.forget(peer);
        // Chunks that the peer has not released stay out of use: it may be alive, and read them yet.
        self.links.set(peer, State::Closed);
    }

    /// Ends all links and stops listening.
    pub fn shut_down(&mut self) {
        self.network.stop();
        (0..self.links.slots.len() as u32).for_each(|peer| self.links.set(peer, State::Closed));
    }

    /// Whether there is anything for [`Mesh::take_events`].
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.links.events.is_empty()
    }

    /// What has happened since the last call, oldest first.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.links.events)
    }

    /// The peers that have or had a link. The list only grows.
    pub fn linked(&self) -> &[u32] {
        &self.links.linked
    }

    /// What carries the frames of `peer` at present.
    #[inline]
    pub fn kind(&self, peer: u32) -> LinkKind {
        match self.links.slots[peer as usize].state {
            State::Shm(_) => LinkKind::SharedMemory,
            State::Other(_) => LinkKind::Stream,
            _ => LinkKind::None,
        }
    }

    /// Fills `room` from `address` in a peer's own memory, if the link allows a single copy.
    pub fn fetch(&mut self, peer: u32, address: usize, room: &mut [MaybeUninit<u8>]) -> bool {
        match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => link.fetch_from_peer(address, room),
            _ => false,
        }
    }

    /// Copies the bytes at `from` to `address` in a peer's own memory, if that peer [allows](Mesh::allow_writes) it and
    /// the memory `is_exposed`. False if some or all are still to be written.
    ///
    /// # Safety
    /// The peer may be a thread of this process. While `is_exposed`, that memory must be the peer's to be written.
    pub unsafe fn write_to(
        &mut self,
        peer: u32,
        from: Range<usize>,
        address: usize,
        is_exposed: impl FnOnce() -> bool,
    ) -> bool {
        match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => link.write_to_peer(from, address, is_exposed),
            _ => false,
        }
    }

    /// Lets a peer that shares memory write into this process from now on, where that is safe.
    #[inline]
    pub fn allow_writes(&mut self, peer: u32) {
        if let State::Shm(link) = &mut self.links.slots[peer as usize].state {
            link.allow_writes();
        }
    }

    /// For a rank that has just stopped exposing some memory: returns once `peer` can no longer change it.
    pub fn await_writes(&self, peer: u32) {
        if let State::Shm(link) = &self.links.slots[peer as usize].state {
            link.await_writes();
        }
    }

    /// Whether there is a link to `peer`, or one is being made.
    pub fn reaches(&self, peer: u32) -> bool {
        !matches!(self.links.slots[peer as usize].state, State::Absent | State::Closed)
    }

    /// Passes a file to a peer that shares memory. A frame must then tell it to [take](Mesh::take_file) that.
    pub fn send_file(&self, peer: u32, file: BorrowedFd) -> io::Result<()> {
        match &self.links.slots[peer as usize].state {
            State::Shm(link) => link.send_file(file),
            _ => Err(io::Error::other("their link is not through shared memory")),
        }
    }

    /// The oldest file that `peer` has passed, unless this process had no descriptor left for it.
    pub fn take_file(&mut self, peer: u32) -> Option<OwnedFd> {
        match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => link.take_file(),
            _ => None,
        }
    }

    /// Whether dropping the mesh now could lose a frame that was written to `peer`.
    pub fn has_undelivered(&self, peer: u32) -> bool {
        matches!(&self.links.slots[peer as usize].state, State::Other(link) if link.has_undelivered())
    }

    /// Ends the links that are silent for more than `limit`. Returns whether any other still holds undelivered bytes.
    pub fn break_silent_links(&mut self, limit: Duration) -> bool {
        let sending = Vec::from_iter(self.links.linked.iter().copied().filter(|&peer| self.has_undelivered(peer)));
        for &peer in &sending {
            if self.links.slots[peer as usize].link().is_some_and(|link| link.is_silent(limit)) {
                self.links
                    .give_up(peer, format!("its host has answered nothing for more than {} s", limit.as_secs_f64()));
            }
        }
        sending.into_iter().any(|peer| self.has_undelivered(peer))
    }

    /// A number that changes whenever bytes or connections move.
    #[inline]
    pub fn moved(&self) -> u64 {
        self.links.resources.moved
    }
}

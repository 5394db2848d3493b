//! All the links of one rank, and the one descriptor on which it can sleep.

mod reading;
mod writing;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use ringmesh_bootstrap::{Card, Secret};

use crate::connect::{Connector, Listeners, Site};
use crate::frame::Bounce;
use crate::huge_pages::HugePages;
use crate::shm::{Pool, ShmLink, sleep_flag};
use crate::tcp::TcpLink;

/// Who this rank is, and how it should behave.
pub struct Options {
    /// This rank.
    pub rank: u32,
    /// What every connection must prove.
    pub secret: Secret,
    /// Whether this host has more ranks than cores.
    pub crowded: bool,
    /// How long another host may stay silent.
    pub host_timeout: Duration,
}

impl Options {
    /// The payload in flight on one shared-memory link. A short window stays in the caches, but a rank that shares
    /// its core would have to be scheduled once for each.
    pub(crate) fn window(&self) -> usize {
        if self.crowded { 512 << 10 } else { 256 << 10 }
    }
}

/// Something that the layer above must deal with.
#[derive(Debug)]
pub enum Event {
    /// A link has ended after its last frame was read, or could not be made.
    Broken {
        /// The rank at its other end.
        peer: u32,
        /// The cause, with the peer as "it".
        why: String,
    },
    /// This process has run out of descriptors or memory.
    Exhausted {
        /// The cause and the cure.
        why: String,
    },
    /// The descriptor given to [`Mesh::watch`] has news.
    Watched,
}

pub(crate) enum Link {
    Absent,
    Shm(Box<ShmLink>),
    Tcp(Box<TcpLink>),
    Closed,
}

/// What a readiness token stands for.
pub(crate) enum Watched {
    Link(u32),
    Attempt(usize),
    Listener,
    Other,
}

impl From<Watched> for Token {
    fn from(watched: Watched) -> Self {
        Token(match watched {
            Watched::Link(peer) => (peer as usize) << 2,
            Watched::Attempt(key) => key << 2 | 1,
            Watched::Listener => 2,
            Watched::Other => 3,
        })
    }
}

impl From<Token> for Watched {
    fn from(Token(bits): Token) -> Self {
        match bits & 3 {
            0 => Self::Link((bits >> 2) as u32),
            1 => Self::Attempt(bits >> 2),
            2 => Self::Listener,
            _ => Self::Other,
        }
    }
}

/// One rank's links to all ranks, itself included. No method blocks.
pub struct Mesh {
    links: Vec<Link>,
    linked: Vec<u32>,
    /// Links that hold bytes for their socket, or owe their peer a wake-up.
    unflushed: Vec<u32>,
    pool: Pool,
    moved: u64,
    connector: Connector,
    poll: Poll,
    readiness: Events,
    events: Vec<Event>,
    bounce: Bounce,
    huge_pages: HugePages,
}

/// Borrows the parts of a mesh that the connector works on.
macro_rules! site {
    ($mesh:ident) => {
        &mut Site {
            registry: $mesh.poll.registry(),
            links: &mut $mesh.links,
            linked: &mut $mesh.linked,
            pool: &$mesh.pool,
            events: &mut $mesh.events,
        }
    };
}

impl Mesh {
    /// A mesh with no link yet. `cards` has one entry for each rank.
    pub fn new(options: Options, cards: Arc<[Card]>, listeners: Listeners) -> io::Result<Self> {
        let mine = &cards[options.rank as usize];
        let nearby = cards.iter().filter(|card| card.host_key == mine.host_key).count();
        let poll = Poll::new()?;
        Ok(Self {
            links: cards.iter().map(|_| Link::Absent).collect(),
            linked: Vec::new(),
            unflushed: Vec::with_capacity(32),
            pool: Pool::new(nearby, nearby > 1 && mine.local_socket.is_some())?,
            moved: 0,
            connector: Connector::new(options, cards, listeners, poll.registry())?,
            poll,
            readiness: Events::with_capacity(64),
            events: Vec::new(),
            bounce: Bounce::default(),
            huge_pages: HugePages::default(),
        })
    }

    /// Has [`Event::Watched`] raised whenever `file` becomes readable.
    pub fn watch(&self, file: BorrowedFd) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&file.as_raw_fd()), Watched::Other.into(), Interest::READABLE)
    }

    /// Starts a link; true if it is there at once.
    #[cold]
    fn connect(&mut self, peer: u32) -> bool {
        if peer != self.connector.options.rank {
            self.connector.dial(peer, site!(self));
            return false;
        }
        match ShmLink::to_self(&self.pool, self.connector.options.window()) {
            Ok(link) => {
                self.links[peer as usize] = Link::Shm(Box::new(link));
                self.linked.push(peer);
                true
            }
            Err(error) => {
                self.events.push(Event::Exhausted { why: format!("cannot map memory: {error}") });
                false
            }
        }
    }

    /// Ends the link to `peer` for good. That rank stays in [`Mesh::linked`].
    pub fn close(&mut self, peer: u32) {
        self.connector.forget(peer);
        // Chunks that the peer has not released stay out of use: it may be alive, and read them yet.
        self.links[peer as usize] = Link::Closed;
    }

    /// Ends all links and stops listening.
    pub fn shut_down(&mut self) {
        self.connector.stop();
        (0..self.links.len() as u32).for_each(|peer| self.close(peer));
    }

    /// Asks the kernel which sockets have news, and goes on with connections that are being made.
    pub fn poll(&mut self) {
        while self.poll.poll(&mut self.readiness, Some(Duration::ZERO)).is_ok() {
            let mut count = 0;
            for event in &self.readiness {
                count += 1;
                match event.token().into() {
                    Watched::Link(peer) => match &mut self.links[peer as usize] {
                        Link::Shm(link) => link.answer_bell(),
                        Link::Tcp(link) => {
                            link.hung_up |= event.is_read_closed() || event.is_error();
                            link.readable |= event.is_readable() || link.hung_up;
                        }
                        _ => {}
                    },
                    Watched::Attempt(key) => self.connector.advance(key, site!(self)),
                    Watched::Listener => self.connector.accept(site!(self)),
                    Watched::Other => self.events.push(Event::Watched),
                }
            }
            self.moved += count as u64;
            if count < self.readiness.capacity() {
                break;
            }
        }
    }

    /// Whether there is anything for [`Mesh::take_events`].
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// What has happened since the last call, oldest first.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// The ranks that have or had a link. The list only grows.
    #[inline]
    pub fn linked(&self) -> &[u32] {
        &self.linked
    }

    /// Whether frames from `peer` show themselves without a system call.
    #[inline]
    pub fn is_shared(&self, peer: u32) -> bool {
        matches!(self.links[peer as usize], Link::Shm(_))
    }

    /// Whether `peer` is linked by TCP.
    #[inline]
    pub fn is_tcp(&self, peer: u32) -> bool {
        matches!(self.links[peer as usize], Link::Tcp(_))
    }

    /// Whether a connection is being made, which only [`Mesh::poll`] advances.
    #[inline]
    pub fn is_dialing(&self) -> bool {
        self.connector.is_dialing()
    }

    /// Whether dropping the mesh now could lose a frame that was written to `peer`.
    pub fn holds_frames_for(&self, peer: u32) -> bool {
        matches!(&self.links[peer as usize], Link::Tcp(link) if link.has_unacknowledged())
    }

    /// A number that changes whenever bytes or connections move.
    #[inline]
    pub fn moved(&self) -> u64 {
        self.moved
    }

    /// Asks local peers for a wake-up on new frames and, with `blocked`, on room to write.
    /// The caller must then look at all links once more, and may sleep until [`Mesh::descriptor`] is readable.
    pub fn announce_sleep(&self, blocked: bool) {
        self.pool.view().sleep_flag().raise(sleep_flag::FRAMES | if blocked { sleep_flag::ROOM } else { 0 });
    }

    /// Takes back [`Mesh::announce_sleep`].
    pub fn announce_waking(&self) {
        self.pool.view().sleep_flag().lower();
    }

    /// Readable whenever [`Mesh::poll`] has something to do.
    pub fn descriptor(&self) -> RawFd {
        self.poll.as_raw_fd()
    }
}

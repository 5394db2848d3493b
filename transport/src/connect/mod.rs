//! Turns "I have a frame for rank 5" into a proven link: shared memory if possible, else the first address that works.
//!
//! When two ranks dial each other at once, the lower rank's connection wins.

mod attempt;
mod listeners;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{getsockopt, sockopt};
use ringmesh_bootstrap::handshake::Handshake;
use ringmesh_bootstrap::{Card, net};
use rustc_hash::FxHashMap;
use slab::Slab;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use crate::mesh::{Event, Link, Options, Watched};
use crate::shm::{PAIR_SIZE, Pool, PoolView, Segment, ShmLink, segment_size};
use crate::tcp::TcpLink;
use attempt::Attempt;
pub use listeners::Listeners;

/// Beyond this many unproven connections the oldest is dropped, so idle strangers cannot use up the descriptors.
const MOST_UNPROVEN: usize = 256;
/// A rank's own connection can be dropped among strangers, so it is tried again.
const REDIALS: u32 = 8;
const ACCEPTED: u8 = 1;
const SUPERFLUOUS: u8 = 2;

/// The state of reaching one peer.
#[derive(Default)]
struct Dial {
    over_tcp: bool,
    redials: u32,
    /// The peer has turned a connection down in favour of another.
    crossed: bool,
    /// A connection was made, and cut before the verdict.
    cut: bool,
    failures: Vec<String>,
}

/// What the connector may change in the mesh.
pub(crate) struct Site<'a> {
    pub registry: &'a Registry,
    pub links: &'a mut [Link],
    pub linked: &'a mut Vec<u32>,
    pub pool: &'a Pool,
    pub events: &'a mut Vec<Event>,
}

pub(crate) struct Connector {
    pub options: Options,
    cards: Arc<[Card]>,
    listeners: Listeners,
    attempts: Slab<Attempt>,
    dials: FxHashMap<u32, Dial>,
    serial: u64,
}

impl Connector {
    pub fn new(options: Options, cards: Arc<[Card]>, listeners: Listeners, registry: &Registry) -> io::Result<Self> {
        for listener in listeners.tcp.iter().chain(&listeners.local) {
            registry.register(&mut SourceFd(&listener.as_raw_fd()), Watched::Listener.into(), Interest::READABLE)?;
        }
        Ok(Self { options, cards, listeners, attempts: Slab::new(), dials: FxHashMap::default(), serial: 0 })
    }

    #[inline]
    pub fn is_dialing(&self) -> bool {
        !self.dials.is_empty()
    }

    /// Starts to connect to `peer`, unless that is under way.
    pub fn dial(&mut self, peer: u32, site: &mut Site) {
        if self.dials.contains_key(&peer) {
            return;
        }
        self.dials.insert(peer, Dial::default());
        let (mine, theirs) = (&self.cards[self.options.rank as usize], &self.cards[peer as usize]);
        let nearby = mine.host_key == theirs.host_key && site.pool.file().is_some();
        if let Some(address) = theirs.local_socket.as_deref().filter(|_| nearby).map(listeners::abstract_address) {
            let _ = address.and_then(|address| self.connect(peer, &address, site));
        }
        self.after_failure(peer, site);
    }

    /// Stops connecting to `peer`.
    pub fn forget(&mut self, peer: u32) {
        self.dials.remove(&peer);
        self.attempts.retain(|_, attempt| attempt.dialed.as_ref().is_none_or(|dialed| dialed.0 != peer));
    }

    /// Closes the listeners and every connection that is not a link yet.
    pub fn stop(&mut self) {
        self.listeners = Listeners::default();
        self.attempts.clear();
    }

    /// If no attempt is left for `peer`, tries the next way or gives up.
    fn after_failure(&mut self, peer: u32, site: &mut Site) {
        while !self.attempts.iter().any(|(_, attempt)| attempt.dialed.as_ref().is_some_and(|dialed| dialed.0 == peer)) {
            let Some(dial) = self.dials.get_mut(&peer).filter(|dial| !dial.crossed) else { return };
            if dial.over_tcp && (!dial.cut || dial.redials == REDIALS) {
                let host = &self.cards[peer as usize].host;
                let why = format!("no address of its host {host} answers ({})", dial.failures.join("; "));
                site.links[peer as usize] = Link::Closed;
                site.events.push(Event::Broken { peer, why });
                return self.forget(peer);
            }
            let mut next = Dial { over_tcp: true, redials: dial.redials + 1, ..Dial::default() };
            let (mine, theirs) = (&self.cards[self.options.rank as usize], &self.cards[peer as usize]);
            for address in net::worth_dialing(&theirs.addresses, mine.host_key == theirs.host_key) {
                match self.connect(peer, &address.into(), site) {
                    Ok(()) => {}
                    Err(error) if is_shortage(&error) => site.events.push(shortage(&error)),
                    Err(error) => next.failures.push(format!("{address}: {error}")),
                }
            }
            self.dials.insert(peer, next);
        }
    }

    fn connect(&mut self, peer: u32, address: &SockAddr, site: &mut Site) -> io::Result<()> {
        let socket = self.making_room(|_| Socket::new(address.domain(), Type::STREAM.nonblocking(), None))?;
        if !address.is_unix() {
            socket.set_tcp_user_timeout(Some(self.options.host_timeout))?;
        }
        match socket.connect(address) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let name = address.as_socket().map_or_else(String::new, |address| address.to_string());
        let handshake = Handshake::dial(&self.options.secret, self.options.rank, peer);
        self.track(socket, address.is_unix(), Some((peer, name)), handshake, site)
    }

    /// Accepts whatever waits at the listeners.
    pub fn accept(&mut self, site: &mut Site) {
        for local in [true, false] {
            loop {
                let accepted = self.making_room(|own| match if local { &own.local } else { &own.tcp } {
                    Some(listener) => listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC),
                    None => Err(ErrorKind::WouldBlock.into()),
                });
                match accepted {
                    Ok((socket, _)) if !local || is_same_user(&socket) => {
                        if self.attempts.len() >= MOST_UNPROVEN {
                            self.drop_oldest_stranger();
                        }
                        let handshake = Handshake::accept(&self.options.secret, self.options.rank);
                        let _ = self.track(socket, local, None, handshake, site);
                    }
                    Ok(_) => {}
                    Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::ConnectionAborted) => {}
                    Err(error) => {
                        site.events.extend(is_shortage(&error).then(|| shortage(&error)));
                        break;
                    }
                }
            }
        }
    }

    /// Runs `open` again for as long as descriptors are short and some can be found.
    fn making_room<T>(&mut self, open: impl Fn(&Listeners) -> io::Result<T>) -> io::Result<T> {
        loop {
            match open(&self.listeners) {
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    if !raise_descriptor_limit() && !self.drop_oldest_stranger() {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }

    fn drop_oldest_stranger(&mut self) -> bool {
        let strangers = self.attempts.iter().filter(|(_, attempt)| attempt.dialed.is_none());
        let oldest = strangers.min_by_key(|(_, attempt)| attempt.serial).map(|(key, _)| key);
        oldest.map(|key| self.attempts.remove(key)).is_some()
    }

    fn track(
        &mut self,
        socket: Socket,
        local: bool,
        dialed: Option<(u32, String)>,
        handshake: Handshake,
        site: &mut Site,
    ) -> io::Result<()> {
        if !local {
            socket.set_tcp_nodelay(true)?;
        }
        let token: Token = Watched::Attempt(self.attempts.vacant_key()).into();
        site.registry.register(&mut SourceFd(&socket.as_raw_fd()), token, Interest::READABLE | Interest::WRITABLE)?;
        self.serial += 1;
        let (serial, output) = (self.serial, Vec::new());
        self.attempts.insert(Attempt { socket, local, dialed, serial, rings: None, offered: false, handshake, output });
        Ok(())
    }

    /// Goes on with an attempt whose socket has signalled.
    pub fn advance(&mut self, key: usize, site: &mut Site) {
        let error = loop {
            if !self.attempts.contains(key) {
                return;
            }
            match self.step(key, site) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => break error,
                _ => return,
            }
        };
        if let Some((peer, address)) = self.attempts.try_remove(key).and_then(|attempt| attempt.dialed) {
            if let Some(dial) = self.dials.get_mut(&peer) {
                dial.cut |= matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
                dial.failures.push(format!("{address}: {error}"));
            }
            self.after_failure(peer, site);
        }
    }

    fn step(&mut self, key: usize, site: &mut Site) -> io::Result<()> {
        let attempt = &mut self.attempts[key];
        let peer = attempt.prove()?;
        if peer == self.options.rank || peer as usize >= site.links.len() {
            return Err(io::Error::other("it is no peer of this rank"));
        }
        let own_pool = site.pool.file().filter(|_| attempt.local);
        let open_pool = |file: Option<&OwnedFd>| PoolView::open(file.ok_or(ErrorKind::InvalidData)?.as_fd());
        let memory = if attempt.dialed.is_some() {
            if !attempt.offered {
                let rings = attempt.local.then(|| Segment::create(segment_size(site.pool.links()))).transpose()?;
                let files: Vec<_> = own_pool.into_iter().chain(rings.as_ref().map(|rings| rings.1.as_fd())).collect();
                attempt.send_byte(0, &files)?;
                (attempt.rings, attempt.offered) = (rings.map(|rings| rings.0), true);
            }
            let (verdict, files) = attempt.receive_byte()?;
            if verdict != ACCEPTED {
                self.attempts.remove(key);
                self.dials.entry(peer).and_modify(|dial| dial.crossed = true);
                return Ok(());
            }
            attempt.rings.take().map(|rings| open_pool(files.first()).map(|pool| (rings, pool))).transpose()?
        } else {
            let (_, files) = attempt.receive_byte()?;
            let ours_wins = self.options.rank < peer && self.dials.contains_key(&peer);
            if ours_wins || !matches!(site.links[peer as usize], Link::Absent) {
                // A closed link must look like a failure, or the peer would wait for our call for ever.
                let closed = matches!(site.links[peer as usize], Link::Closed);
                let attempt = self.attempts.remove(key);
                return if closed { Ok(()) } else { attempt.send_byte(SUPERFLUOUS, &[]) };
            }
            let memory = match (attempt.local, own_pool, files.get(1)) {
                (false, ..) => None,
                (true, Some(_), Some(rings)) => {
                    Some((Segment::open(rings.as_fd(), PAIR_SIZE)?, open_pool(files.first())?))
                }
                _ => return Err(ErrorKind::InvalidData.into()),
            };
            attempt.send_byte(ACCEPTED, own_pool.as_slice())?;
            memory
        };
        let attempt = self.attempts.remove(key);
        self.forget(peer);
        match self.link(peer, attempt, memory, site.registry) {
            Ok(link) => {
                site.links[peer as usize] = link;
                site.linked.push(peer);
            }
            Err(error) => site.events.push(shortage(&error)),
        }
        Ok(())
    }

    fn link(
        &self,
        peer: u32,
        attempt: Attempt,
        memory: Option<(Segment, PoolView)>,
        at: &Registry,
    ) -> io::Result<Link> {
        let Attempt { socket, dialed, .. } = attempt;
        let interest = if memory.is_some() { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
        at.reregister(&mut SourceFd(&socket.as_raw_fd()), Watched::Link(peer).into(), interest)?;
        if let Some((rings, pool)) = memory {
            let sides = [dialed.is_some(), dialed.is_none()];
            return Ok(Link::Shm(Box::new(ShmLink::new(rings, sides, pool, Some(socket), self.options.window()))));
        }
        // A peer that is stopped in a debugger reads nothing for long, but its kernel still answers keep-alives.
        socket.set_tcp_user_timeout(None)?;
        if self.cards[peer as usize].host_key == self.cards[self.options.rank as usize].host_key {
            // Loopback has no congestion, so an algorithm that paces its packets only costs time. Reno is always allowed.
            let _ = socket.set_tcp_congestion(b"reno");
        }
        let pause = self.options.host_timeout.clamp(KEEPALIVE_RANGE.0, KEEPALIVE_RANGE.1);
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(pause).with_interval(pause / 3).with_retries(4))?;
        Ok(Link::Tcp(Box::new(TcpLink::new(socket))))
    }
}

/// The kernel takes whole seconds, up to 32,767.
const KEEPALIVE_RANGE: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(32_767));

fn is_same_user(socket: &Socket) -> bool {
    getsockopt(socket, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
}

fn raise_descriptor_limit() -> bool {
    getrlimit(Resource::RLIMIT_NOFILE)
        .is_ok_and(|(soft, hard)| soft < hard && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok())
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC))
}

fn shortage(error: &io::Error) -> Event {
    let cure = if error.raw_os_error() == Some(libc::EMFILE) { "; raise `ulimit -n`" } else { "" };
    Event::Exhausted { why: format!("cannot open a connection: {error}{cure}") }
}

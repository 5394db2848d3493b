//! The network of a real job: shared memory where possible, else TCP, all behind one descriptor to sleep on.

mod attempt;
mod dialing;
mod linking;
mod listeners;
mod retrying;
mod tcp;

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::timerfd::TimerFd;
use ringmesh_bootstrap::handshake::Handshake;
use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_bootstrap::{Card, Settings, net};
use slab::Slab;
use socket2::Socket;

use crate::{AddressBook, Event, Links, Network};
use attempt::Attempt;
use dialing::Dial;
pub use listeners::Listeners;

/// Beyond this many unproven connections, and those that all peers may make at once, the oldest is dropped. So idle
/// strangers cannot use up the descriptors.
const MOST_UNPROVEN: usize = 256;

/// What a readiness token stands for.
enum Watched {
    Link(u32),
    Attempt(usize),
    Listener,
    Control,
    RetryTimer,
}

impl From<Watched> for Token {
    fn from(watched: Watched) -> Self {
        Token(match watched {
            Watched::Link(peer) => (peer as usize) << 2,
            Watched::Attempt(key) => key << 2 | 1,
            Watched::Listener => 2,
            Watched::Control => 3,
            Watched::RetryTimer => 1 << 2 | 3,
        })
    }
}

impl From<Token> for Watched {
    fn from(Token(bits): Token) -> Self {
        match bits & 3 {
            0 => Self::Link((bits >> 2) as u32),
            1 => Self::Attempt(bits >> 2),
            2 => Self::Listener,
            _ if bits >> 2 == 0 => Self::Control,
            _ => Self::RetryTimer,
        }
    }
}

/// A rank's listeners, and its connections until they become links.
pub struct Sockets {
    book: Arc<AddressBook>,
    settings: Settings,
    card: Card,
    poll: Poll,
    /// Taken out during a poll.
    readiness: Option<Events>,
    listeners: Listeners,
    attempts: Slab<Attempt>,
    dials: FxHashMap<u32, Dial>,
    serial: u64,
    /// Made when it is first needed.
    retry_timer: Option<TimerFd>,
}

impl Sockets {
    /// `control` is reported as [`Event::Control`] whenever it becomes readable.
    pub fn new(
        book: Arc<AddressBook>,
        listeners: Listeners,
        control: Option<BorrowedFd>,
        settings: Settings,
    ) -> io::Result<Self> {
        let (card, poll, readiness) = (book.own_card().clone(), Poll::new()?, Some(Events::with_capacity(64)));
        let (attempts, dials) = Default::default();
        let sockets =
            Self { book, settings, card, poll, readiness, listeners, attempts, dials, serial: 0, retry_timer: None };
        for listener in &sockets.listeners.sockets {
            sockets.watch(&listener.socket, Watched::Listener, Interest::READABLE)?;
        }
        control.iter().try_for_each(|control| sockets.watch(control, Watched::Control, Interest::READABLE))?;
        Ok(sockets)
    }

    /// Readable whenever [`Network::poll`] has something to do. It stays open as long as this value.
    pub fn descriptor(&self) -> RawFd {
        self.poll.as_raw_fd()
    }

    fn watch(&self, file: &impl AsRawFd, watched: Watched, interest: Interest) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&file.as_raw_fd()), watched.into(), interest)
    }

    /// Accepts whatever waits at the listeners.
    fn accept(&mut self, links: &mut Links) {
        for index in 0..self.listeners.sockets.len() {
            let local = self.listeners.sockets[index].local;
            loop {
                let flags = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
                match self.making_room(|listeners| listeners.sockets[index].socket.accept4(flags)) {
                    Ok((socket, _)) if !local || net::same_user(&socket) => {
                        // A peer dials all addresses of this rank at once.
                        let of_peers = self.book.count() as usize * self.card.addresses.len().max(1);
                        if self.attempts.len() >= MOST_UNPROVEN + of_peers {
                            self.drop_oldest_stranger();
                        }
                        let handshake = Handshake::accept(self.book.secret(), self.book.id(self.book.own()).rank);
                        let _ = self.track(socket, local, None, handshake);
                    }
                    Ok(_) => {}
                    Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::ConnectionAborted) => {}
                    Err(error) => {
                        if is_shortage(&error) {
                            links.report(shortage(&error));
                        }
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
        let is_stranger = |attempt: &Attempt| attempt.dialed.is_none() && attempt.handshake.peer().is_none();
        let strangers = self.attempts.iter().filter(|(_, attempt)| is_stranger(attempt));
        let oldest = strangers.min_by_key(|(_, attempt)| attempt.serial).map(|(key, _)| key);
        oldest.map(|key| self.attempts.remove(key)).is_some()
    }

    fn track(
        &mut self,
        socket: Socket,
        local: bool,
        dialed: Option<(u32, String)>,
        handshake: Handshake,
    ) -> io::Result<()> {
        if !local {
            socket.set_tcp_nodelay(true)?;
            tcp::keep_alive(&socket, self.settings.host_timeout)?;
        }
        self.watch(&socket, Watched::Attempt(self.attempts.vacant_key()), Interest::READABLE | Interest::WRITABLE)?;
        self.serial += 1;
        let (serial, (rings, offered, introduction, output)) = (self.serial, Default::default());
        self.attempts.insert(Attempt {
            socket,
            local,
            dialed,
            serial,
            rings,
            offered,
            deferred: None,
            introduction,
            handshake,
            output,
        });
        Ok(())
    }
}

impl Network for Sockets {
    fn dial(&mut self, peer: u32, links: &mut Links) {
        self.dials.insert(peer, Dial::default());
        if !self.begin_dialing(peer, links) {
            links.report(Event::CardNeeded { peer });
        }
    }

    fn poll(&mut self, links: &mut Links) {
        let Some(mut readiness) = self.readiness.take() else { return };
        while self.poll.poll(&mut readiness, Some(Duration::ZERO)).is_ok() {
            for event in &readiness {
                links.resources.moved += 1;
                match event.token().into() {
                    Watched::Link(peer) if event.is_read_closed() || event.is_error() => links.signal(peer, true),
                    Watched::Link(peer) if event.is_readable() => links.signal(peer, false),
                    Watched::Link(_) => {}
                    Watched::Attempt(key) => self.advance(key, links),
                    Watched::Listener => self.accept(links),
                    Watched::Control => links.report(Event::Control),
                    Watched::RetryTimer => self.retry(links),
                }
            }
            if readiness.iter().count() < readiness.capacity() {
                break;
            }
        }
        self.readiness = Some(readiness);
    }

    fn resume(&mut self, links: &mut Links) {
        let cardless = self.dials.iter().filter(|(_, dial)| dial.contact.is_none()).map(|(&peer, _)| peer);
        Vec::from_iter(cardless).into_iter().for_each(|peer| _ = self.begin_dialing(peer, links));
        let held = self.attempts.iter().filter(|(_, attempt)| attempt.introduction.is_some()).map(|(key, _)| key);
        Vec::from_iter(held).into_iter().for_each(|key| self.advance(key, links));
    }

    fn forget(&mut self, peer: u32) {
        if self.dials.remove(&peer).is_some() {
            self.attempts.retain(|_, attempt| attempt.dialed.as_ref().is_none_or(|dialed| dialed.0 != peer));
        }
    }

    fn stop(&mut self) {
        self.listeners = Listeners::default();
        self.attempts.clear();
        self.dials.clear();
    }

    fn listen(&mut self, outward: bool) -> ringmesh_bootstrap::Result<Card> {
        let before = self.listeners.sockets.len();
        if before == 0 || (outward && !self.listeners.outward) {
            self.card.addresses = self.listeners.add_tcp(&self.settings, !outward)?;
        }
        if before == 0 {
            self.listeners.add_local(&mut self.card);
        }
        for listener in &self.listeners.sockets[before..] {
            let watched = self.watch(&listener.socket, Watched::Listener, Interest::READABLE);
            watched.map_err(|error| ringmesh_bootstrap::Error::io("cannot watch a listener", &error))?;
        }
        Ok(self.card.clone())
    }
}

/// Raises the limit on open files, which is also that on descriptors in flight. False if it is at its highest.
pub fn raise_descriptor_limit() -> bool {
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

//! The service's sockets: it lets in those who prove the secret, and keeps strangers from using anything up.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::Shutdown;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};
use socket2::SockRef;

use super::connection::{Connection, Incoming};
use crate::control::{FromRank, ToRank, encode};
use crate::error::lacks_descriptors;
use crate::secret::random_bytes;
use crate::{Secret, net};

/// Connections are numbered from 1, in order of arrival, and no number is used twice.
pub(super) type Line = usize;

const LISTENER: Token = Token(0);
/// Beyond this many unproven connections, and one for each rank still to come, the oldest goes.
const MOST_STRANGERS: usize = 128;
const PROOF_TIME: Duration = Duration::from_secs(30);
const ACCEPTS_PER_TURN: usize = 32;

pub(super) enum News {
    Message(Line, u32, FromRank),
    /// A proven connection has failed or ended.
    Closed(Line, u32, io::Error),
    /// No more connections can be accepted.
    Exhausted(io::Error),
}

/// The part of the set-up that can fail, done before the thread starts.
pub(super) struct Door {
    poll: Poll,
    listener: TcpListener,
}

impl Door {
    pub fn new(listener: std::net::TcpListener) -> io::Result<Door> {
        let (poll, mut listener) = (Poll::new()?, TcpListener::from_std(listener));
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Door { poll, listener })
    }
}

pub(super) struct Switchboard {
    // Dropped before the connections: a rank that sees its own close knows that all else is closed too.
    poll: Poll,
    listener: Option<TcpListener>,
    connections: BTreeMap<Line, Connection>,
    events: Events,
    strangers: BTreeSet<Line>,
    pub ranks_to_come: usize,
    latest: Line,
    backlogged: bool,
    secret: Secret,
    salt: Rc<[u8]>,
    news: Vec<News>,
}

impl Switchboard {
    pub fn new(door: Door, secret: Secret) -> Switchboard {
        Switchboard {
            poll: door.poll,
            listener: Some(door.listener),
            connections: BTreeMap::new(),
            events: Events::with_capacity(256),
            strangers: BTreeSet::new(),
            ranks_to_come: 0,
            latest: 0,
            backlogged: false,
            secret,
            salt: encode(&ToRank::Salt(random_bytes())).into(),
            news: Vec::new(),
        }
    }

    /// Sleeps until something happens or the deadline comes.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Vec<News>> {
        let now = Instant::now();
        let busy = (self.backlogged || !self.news.is_empty()).then_some(now);
        let wake = [deadline, busy, self.oldest_stranger().map(|(_, expiry)| expiry)].into_iter().flatten().min();
        match self.poll.poll(&mut self.events, wake.map(|wake| wake.saturating_duration_since(now))) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for token in self.events.iter().map(|event| event.token()).collect::<Vec<_>>() {
            match token {
                LISTENER => self.backlogged = true,
                Token(line) => self.serve(line),
            }
        }
        self.accept();
        while let Some((line, _)) = self.oldest_stranger().filter(|(_, expiry)| *expiry <= now) {
            self.hang_up(line);
        }
        Ok(std::mem::take(&mut self.news))
    }

    pub fn send(&mut self, lines: impl IntoIterator<Item = Line>, message: &ToRank) {
        let bytes: Rc<[u8]> = encode(message).into();
        for line in lines {
            let Some(connection) = self.connections.get_mut(&line) else { continue };
            connection.queue(bytes.clone());
            // A rank that has closed may have left last words to read, so only silence counts here.
            if let (Err(error), Some(rank)) = (connection.flush(), connection.rank())
                && net::is_silence(&error)
            {
                self.news.push(News::Closed(line, rank, error));
            }
        }
    }

    pub fn watch_for_silence(&self, line: Line, host_timeout: Duration) {
        if let Some(connection) = self.connections.get(&line) {
            let _ = net::watch_for_silence(&connection.stream, host_timeout);
        }
    }

    pub fn hang_up(&mut self, line: Line) {
        drop(self.detach(line));
    }

    /// Stops serving a connection, which closes when the result is dropped.
    pub fn detach(&mut self, line: Line) -> Option<Connection> {
        self.strangers.remove(&line);
        let mut connection = self.connections.remove(&line)?;
        let _ = self.poll.registry().deregister(&mut connection.stream);
        Some(connection)
    }

    pub fn stop_listening(&mut self) {
        if let Some(mut listener) = self.listener.take() {
            let _ = self.poll.registry().deregister(&mut listener);
            // Closing alone would leave it listening in a forked child.
            let _ = SockRef::from(&listener).shutdown(Shutdown::Both);
        }
        while let Some(line) = self.strangers.pop_first() {
            self.hang_up(line);
        }
    }

    fn oldest_stranger(&self) -> Option<(Line, Instant)> {
        let line = *self.strangers.first()?;
        Some((line, self.connections.get(&line)?.opened + PROOF_TIME))
    }

    fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Some(listener) = self.listener.as_ref().filter(|_| self.backlogged) else {
                self.backlogged = false;
                return;
            };
            match listener.accept() {
                Ok((mut stream, _)) => {
                    self.latest += 1;
                    let interest = Interest::READABLE | Interest::WRITABLE;
                    let registered = self.poll.registry().register(&mut stream, Token(self.latest), interest);
                    if registered.and_then(|()| stream.set_nodelay(true)).is_ok() {
                        self.connections.insert(self.latest, Connection::new(stream, &self.secret));
                        self.strangers.insert(self.latest);
                    }
                    if self.strangers.len() > MOST_STRANGERS + self.ranks_to_come {
                        self.evict();
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.backlogged = false,
                Err(error) if lacks_descriptors(&error) && self.strangers.is_empty() => {
                    self.backlogged = false;
                    self.news.push(News::Exhausted(error));
                }
                Err(error) if lacks_descriptors(&error) => self.evict(),
                // The rest concern only the connection that was being accepted.
                Err(_) => {}
            }
        }
    }

    fn evict(&mut self) {
        if let Some(line) = self.strangers.pop_first() {
            self.hang_up(line);
        }
    }

    fn serve(&mut self, line: Line) {
        let Some(connection) = self.connections.get_mut(&line) else { return };
        let error = loop {
            match (connection.receive(), connection.rank()) {
                (Ok(Some(Incoming::Message(message))), Some(rank)) => {
                    self.news.push(News::Message(line, rank, message))
                }
                (Ok(Some(_)), _) => {
                    self.strangers.remove(&line);
                    connection.queue(self.salt.clone());
                }
                (Ok(None), _) => match connection.flush() {
                    Err(error) if net::is_silence(&error) => break error,
                    _ => return,
                },
                (Err(error), _) => break error,
            }
        };
        if let Some(rank) = connection.rank() {
            connection.reset_on_close();
            self.news.push(News::Closed(line, rank, error));
        }
        self.hang_up(line);
    }
}

impl Drop for Switchboard {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

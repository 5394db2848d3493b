//! The service's sockets: it lets in those who prove the secret, and bounds what unauthenticated connections can use.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::Shutdown;
use std::sync::Arc;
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
pub(crate) type ConnectionId = usize;

const LISTENER: Token = Token(0);
/// Beyond this many unproven connections, and one for each rank still to come, the oldest goes.
const MAX_UNAUTHENTICATED: usize = 128;
const PROOF_TIME: Duration = Duration::from_secs(30);
const ACCEPTS_PER_TURN: usize = 32;

#[expect(clippy::large_enum_variant, reason = "nearly all values are messages")]
pub(crate) enum ServerEvent {
    Message(ConnectionId, u32, FromRank),
    /// A proven connection has failed or ended.
    Closed(ConnectionId, u32, io::Error),
    /// No more connections can be accepted.
    Exhausted(io::Error),
}

/// The part of the set-up that can fail, done before the thread starts.
pub(crate) struct Listener {
    poll: Poll,
    listener: TcpListener,
}

impl Listener {
    pub fn new(listener: std::net::TcpListener) -> io::Result<Listener> {
        let (poll, mut listener) = (Poll::new()?, TcpListener::from_std(listener));
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Listener { poll, listener })
    }
}

pub(crate) struct Server {
    // Dropped before the connections: a rank that sees its own close knows that all else is closed too.
    poll: Poll,
    listener: Option<TcpListener>,
    connections: BTreeMap<ConnectionId, Connection>,
    events: Events,
    unauthenticated: BTreeSet<ConnectionId>,
    pub ranks_to_come: usize,
    latest: ConnectionId,
    backlogged: bool,
    secret: Secret,
    salt: Arc<[u8]>,
    pending: Vec<ServerEvent>,
}

impl Server {
    pub fn new(bound: Listener, secret: Secret) -> Server {
        Server {
            poll: bound.poll,
            listener: Some(bound.listener),
            connections: BTreeMap::new(),
            events: Events::with_capacity(256),
            unauthenticated: BTreeSet::new(),
            ranks_to_come: 0,
            latest: 0,
            backlogged: false,
            secret,
            salt: encode(&ToRank::Salt(random_bytes())).into(),
            pending: Vec::new(),
        }
    }

    /// Sleeps until something happens or the deadline comes.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Vec<ServerEvent>> {
        let now = Instant::now();
        let busy = (self.backlogged || !self.pending.is_empty()).then_some(now);
        let wake =
            [deadline, busy, self.oldest_unauthenticated().map(|(_, expiry)| expiry)].into_iter().flatten().min();
        match self.poll.poll(&mut self.events, wake.map(|wake| wake.saturating_duration_since(now))) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for token in self.events.iter().map(|event| event.token()).collect::<Vec<_>>() {
            match token {
                LISTENER => self.backlogged = true,
                Token(id) => self.serve(id),
            }
        }
        self.accept();
        while let Some((id, _)) = self.oldest_unauthenticated().filter(|(_, expiry)| *expiry <= now) {
            self.close(id);
        }
        Ok(std::mem::take(&mut self.pending))
    }

    pub fn send(&mut self, ids: impl IntoIterator<Item = ConnectionId>, message: &ToRank) {
        let bytes: Arc<[u8]> = encode(message).into();
        for id in ids {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            connection.queue(bytes.clone());
            // A rank that has closed may have left last words to read, so only silence counts here.
            if let (Err(error), Some(rank)) = (connection.flush(), connection.rank())
                && net::is_silence(&error)
            {
                self.pending.push(ServerEvent::Closed(id, rank, error));
            }
        }
    }

    pub fn watch_for_silence(&self, id: ConnectionId, host_timeout: Duration) {
        if let Some(connection) = self.connections.get(&id) {
            let _ = net::watch_for_silence(&connection.stream, host_timeout);
        }
    }

    pub fn close(&mut self, id: ConnectionId) {
        drop(self.detach(id));
    }

    /// Stops serving a connection, which closes when the result is dropped.
    pub fn detach(&mut self, id: ConnectionId) -> Option<Connection> {
        self.unauthenticated.remove(&id);
        let mut connection = self.connections.remove(&id)?;
        let _ = self.poll.registry().deregister(&mut connection.stream);
        Some(connection)
    }

    pub fn stop_listening(&mut self) {
        if let Some(mut listener) = self.listener.take() {
            let _ = self.poll.registry().deregister(&mut listener);
            // Closing alone would leave it listening in a forked child.
            let _ = SockRef::from(&listener).shutdown(Shutdown::Both);
        }
        while let Some(id) = self.unauthenticated.pop_first() {
            self.close(id);
        }
    }

    fn oldest_unauthenticated(&self) -> Option<(ConnectionId, Instant)> {
        let id = *self.unauthenticated.first()?;
        Some((id, self.connections.get(&id)?.opened + PROOF_TIME))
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
                        self.unauthenticated.insert(self.latest);
                    }
                    if self.unauthenticated.len() > MAX_UNAUTHENTICATED + self.ranks_to_come {
                        self.evict();
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.backlogged = false,
                Err(error) if lacks_descriptors(&error) && self.unauthenticated.is_empty() => {
                    self.backlogged = false;
                    self.pending.push(ServerEvent::Exhausted(error));
                }
                Err(error) if lacks_descriptors(&error) => self.evict(),
                // The rest concern only the connection that was being accepted.
                Err(_) => {}
            }
        }
    }

    fn evict(&mut self) {
        if let Some(id) = self.unauthenticated.pop_first() {
            self.close(id);
        }
    }

    fn serve(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let error = loop {
            match (connection.receive(), connection.rank()) {
                (Ok(Some(Incoming::Message(message))), Some(rank)) => {
                    self.pending.push(ServerEvent::Message(id, rank, message))
                }
                (Ok(Some(_)), _) => {
                    self.unauthenticated.remove(&id);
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
            self.pending.push(ServerEvent::Closed(id, rank, error));
        }
        self.close(id);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

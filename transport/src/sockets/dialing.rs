//! The ways to reach a peer, in turn: its local socket, then all its TCP addresses at once.

use std::io::{self, ErrorKind};

use ringmesh_bootstrap::handshake::Handshake;
use ringmesh_bootstrap::{Contact, net};
use socket2::{SockAddr, Socket, Type};

use super::{Sockets, is_shortage, listeners, shortage};
use crate::Links;

/// A rank's own connection can be dropped among strangers, so it is tried again.
const REDIALS: u32 = 8;

/// The state of reaching one peer.
#[derive(Default)]
pub(super) struct Dial {
    /// `None` while the address book lacks the peer's card.
    pub contact: Option<Contact>,
    /// How often its TCP addresses have been tried.
    tcp_rounds: u32,
    /// The peer has turned a connection down in favour of its own.
    pub crossed: bool,
    /// A connection was made, and cut before the verdict.
    cut: bool,
    failures: Vec<String>,
}

impl Sockets {
    /// False if the peer's card is not known yet.
    pub(super) fn begin_dialing(&mut self, peer: u32, links: &mut Links) -> bool {
        let Some(contact) = self.book.contact(peer) else { return false };
        self.dials.entry(peer).or_default().contact = Some(contact.clone());
        let shares = self.book.shares_memory(peer) && links.resources.pool.file().is_some();
        if let Some(name) = contact.card.local_socket.as_deref().filter(|_| shares)
            && let Err(error) = listeners::abstract_address(name).and_then(|at| self.connect(peer, &contact, &at))
        {
            self.note_failure(peer, "", &error);
        }
        self.try_next_way(peer, links);
        true
    }

    /// `address` is empty for the local socket.
    pub(super) fn note_failure(&mut self, peer: u32, address: &str, error: &io::Error) {
        let (own, theirs) = (self.book.own(), self.book.id(peer).rank);
        match address {
            "" => tracing::debug!("rank {own} cannot share memory with rank {theirs}, and tries TCP: {error}"),
            _ => tracing::debug!("rank {own} cannot reach rank {theirs} at {address}: {error}"),
        }
        if let Some(dial) = self.dials.get_mut(&peer) {
            dial.cut |= matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
            dial.failures.push(format!("{address}: {error}"));
        }
    }

    /// If no attempt is left for `peer`, tries the next way or gives up.
    pub(super) fn try_next_way(&mut self, peer: u32, links: &mut Links) {
        while !self.attempts.iter().any(|(_, attempt)| attempt.dialed.as_ref().is_some_and(|dialed| dialed.0 == peer)) {
            let Some(dial) = self.dials.get_mut(&peer).filter(|dial| !dial.crossed) else { return };
            let Some(contact) = dial.contact.clone() else { return };
            if dial.tcp_rounds > 0 && (!dial.cut || dial.tcp_rounds == REDIALS) {
                let why =
                    format!("no address of its host {} answers ({})", contact.card.host, dial.failures.join("; "));
                self.dials.remove(&peer);
                return links.give_up(peer, why);
            }
            *dial = Dial { contact: dial.contact.take(), tcp_rounds: dial.tcp_rounds + 1, ..Dial::default() };
            for address in net::worth_dialing(&contact.card.addresses, self.book.is_local(peer)) {
                match self.connect(peer, &contact, &address.into()) {
                    Ok(()) => {}
                    Err(error) if is_shortage(&error) => links.report(shortage(&error)),
                    Err(error) => self.note_failure(peer, &address.to_string(), &error),
                }
            }
        }
    }

    fn connect(&mut self, peer: u32, contact: &Contact, address: &SockAddr) -> io::Result<()> {
        let socket = self.making_room(|_| Socket::new(address.domain(), Type::STREAM.nonblocking(), None))?;
        if !address.is_unix() {
            socket.set_tcp_user_timeout(Some(self.settings.host_timeout))?;
        }
        match socket.connect(address) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let name = address.as_socket().map_or_else(String::new, |address| address.to_string());
        let handshake = Handshake::dial(&contact.secret, self.book.id(self.book.own()).rank, contact.rank);
        self.track(socket, address.is_unix(), Some((peer, name)), handshake)
    }
}

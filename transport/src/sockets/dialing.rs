//! The ways to reach a peer, in turn: its local socket, then all its TCP addresses at once.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use ringmesh_bootstrap::handshake::Handshake;
use ringmesh_bootstrap::{Contact, net};
use socket2::{SockAddr, Socket, Type};

use super::{Sockets, is_shortage, listeners, shortage};
use crate::Links;

/// A rank's own connection can be dropped among strangers, so it is tried again.
const REDIALS: u32 = 8;
/// A connection that has no answer for this long is made anew, since TCP's own pauses would soon outlast an outage.
pub(super) const CONNECT_TIME: Duration = Duration::from_secs(3);
/// The pause after a round that failed for a cause that may pass.
const PAUSE: Duration = Duration::from_millis(100);

/// The state of reaching one peer.
#[derive(Default)]
pub(super) struct Dial {
    /// `None` while the address book lacks the peer's card.
    pub contact: Option<Contact>,
    /// The peer has turned a connection down in favour of its own.
    pub crossed: bool,
    /// When the next round is to begin.
    pub paused_until: Option<Instant>,
    /// Why its local socket was given up.
    pub local_failure: Option<String>,
    /// When its TCP addresses were last tried, and for how long they had been tried before.
    tcp_rounds: Option<(Instant, Duration)>,
    /// How many rounds were cut before the verdict.
    cuts: u32,
    /// The address and the error of each failure of the latest round.
    failures: Vec<(String, io::Error)>,
}

impl Dial {
    fn met(&self, kinds: &[ErrorKind]) -> bool {
        self.failures.iter().any(|(_, error)| kinds.contains(&error.kind()))
    }

    /// A round that has lasted far longer than its limit shows that this process was stopped, which does not count.
    fn begin_round(&mut self, now: Instant) {
        let tried = self.tcp_rounds.map(|(latest, tried)| tried + (now - latest).min(CONNECT_TIME + 10 * PAUSE));
        self.tcp_rounds = Some((now, tried.unwrap_or_default()));
        self.failures.clear();
    }

    /// Whether the peer may yet be reached. Silence is proof only in a round that began after `host_timeout`.
    fn deserves_another_round(&mut self, tried: Duration, host_timeout: Duration) -> bool {
        if self.met(&[ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset]) {
            self.cuts += 1;
            return self.cuts < REDIALS;
        }
        let is_silent = self.failures.iter().any(|(_, error)| net::is_silence(error));
        is_silent && !self.met(&[ErrorKind::ConnectionRefused]) && tried < host_timeout
    }
}

impl Sockets {
    /// False if the peer's card is not known yet.
    pub(super) fn begin_dialing(&mut self, peer: u32, links: &mut Links) -> bool {
        let Some(contact) = self.book.contact(peer) else { return false };
        self.dials.entry(peer).or_default().contact = Some(contact.clone());
        let shares = self.book.shares_memory(peer) && links.resources.pool.file().is_some();
        if let Some(name) = contact.card.local_socket.as_deref().filter(|_| shares) {
            match listeners::abstract_address(name).and_then(|at| self.connect(peer, &contact, &at)) {
                Ok(()) => {}
                // Its backlog is full.
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.pause(peer, links),
                Err(error) => self.note_failure(peer, "", error),
            }
        }
        self.try_next_way(peer, links);
        true
    }

    /// `address` is empty for the local socket.
    pub(super) fn note_failure(&mut self, peer: u32, address: &str, error: io::Error) {
        let (own, theirs) = (self.book.own(), self.book.id(peer).rank);
        let Some(dial) = self.dials.get_mut(&peer) else { return };
        if address.is_empty() {
            tracing::debug!("rank {own} cannot share memory with rank {theirs}, and tries TCP: {error}");
            dial.local_failure = Some(error.to_string());
        } else {
            tracing::debug!("rank {own} cannot reach rank {theirs} at {address}: {error}");
            dial.failures.push((address.to_owned(), error));
        }
    }

    /// If no attempt is left for `peer`, tries the next way or gives up.
    pub(super) fn try_next_way(&mut self, peer: u32, links: &mut Links) {
        if self.attempts.iter().any(|(_, attempt)| attempt.dialed.as_ref().is_some_and(|dialed| dialed.0 == peer)) {
            return;
        }
        let is_due = |dial: &&mut Dial| !dial.crossed && dial.paused_until.is_none();
        let Some(dial) = self.dials.get_mut(&peer).filter(is_due) else { return };
        let Some(host) = dial.contact.as_ref().map(|contact| contact.card.host.clone()) else { return };
        match dial.tcp_rounds.map(|(_, tried)| dial.deserves_another_round(tried, self.settings.host_timeout)) {
            None => self.dial_addresses(peer, links),
            Some(true) => self.pause(peer, links),
            Some(false) => {
                let failures =
                    Vec::from_iter(dial.failures.iter().map(|(address, error)| format!("{address}: {error}")));
                self.dials.remove(&peer);
                links.give_up(peer, format!("no address of its host {host} answers ({})", failures.join("; ")));
            }
        }
    }

    fn pause(&mut self, peer: u32, links: &mut Links) {
        self.dials.entry(peer).or_default().paused_until = Some(Instant::now() + PAUSE);
        self.schedule_retry(links);
    }

    /// Goes on after a pause.
    pub(super) fn redial(&mut self, peer: u32, links: &mut Links) {
        match self.dials.get(&peer).map(|dial| dial.tcp_rounds) {
            Some(Some(_)) => self.dial_addresses(peer, links),
            Some(None) => _ = self.begin_dialing(peer, links),
            None => {}
        }
    }

    fn dial_addresses(&mut self, peer: u32, links: &mut Links) {
        let (dial, now) = (self.dials.entry(peer).or_default(), Instant::now());
        let Some(contact) = dial.contact.clone() else { return };
        dial.begin_round(now);
        for address in net::worth_dialing(&contact.card.addresses, self.book.is_local(peer)) {
            match self.connect(peer, &contact, &address.into()) {
                Ok(()) => {}
                Err(error) if is_shortage(&error) => links.report(shortage(&error)),
                Err(error) => self.note_failure(peer, &address.to_string(), error),
            }
        }
        self.try_next_way(peer, links);
    }

    fn connect(&mut self, peer: u32, contact: &Contact, address: &SockAddr) -> io::Result<()> {
        let socket = self.making_room(|_| Socket::new(address.domain(), Type::STREAM.nonblocking(), None))?;
        if !address.is_unix() {
            socket.set_tcp_user_timeout(Some(CONNECT_TIME))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_between_two_silent_rounds_is_no_proof() {
        let (mut dial, mut now, host_timeout) = (Dial::default(), Instant::now(), Duration::from_secs(15));
        let mut goes_on_after = |gap| {
            now += gap;
            dial.begin_round(now);
            dial.failures.push((String::new(), ErrorKind::TimedOut.into()));
            dial.deserves_another_round(dial.tcp_rounds.unwrap().1, host_timeout)
        };
        let gaps = [0, 3600, 3, 3, 3, 3].map(Duration::from_secs);
        assert_eq!(gaps.map(&mut goes_on_after), [true, true, true, true, true, false]);
    }
}

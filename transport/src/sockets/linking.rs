//! Turns a connection into a link. When two ranks dial each other at once, the lower one's connection wins.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use mio::Interest;
use mio::unix::SourceFd;

use super::attempt::Attempt;
use super::dialing::CONNECT_TIME;
use super::{Sockets, Watched, raise_descriptor_limit, shortage};
use crate::network::State;
use crate::shm::{PAIR_SIZE, Pool, PoolView, Segment, ShmLink, segment_size};
use crate::stream::StreamLink;
use crate::{Event, Links, Network, PeerId};

/// The acceptor's verdicts.
const ACCEPTED: u8 = 1;
const SUPERFLUOUS: u8 = 2;

/// A connection that both ends have agreed on: its peer and, if it is local, the rings and the peer's pool.
type Agreed = (u32, Option<(Segment, PoolView)>);

fn open_pool(file: Option<&OwnedFd>, own: &Pool) -> io::Result<PoolView> {
    PoolView::open(file.ok_or(ErrorKind::InvalidData)?.as_fd(), own.links())
}

/// Whether this user has too many descriptors in flight.
fn is_refused(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ETOOMANYREFS)
}

impl Sockets {
    /// Goes on with an attempt whose socket has signalled.
    pub(super) fn advance(&mut self, key: usize, links: &mut Links) {
        while let Some(attempt) = self.attempts.get(key) {
            let outcome = match attempt.dialed {
                Some((peer, _)) => self.advance_dialer(key, peer, links),
                None => self.advance_acceptor(key, links),
            };
            match outcome {
                Ok(None) => return,
                Ok(Some((peer, memory))) => {
                    let attempt = self.attempts.remove(key);
                    if memory.is_none() && attempt.dialed.is_some() && self.book.shares_memory(peer) {
                        links.report(self.fallback(peer));
                    }
                    self.forget(peer);
                    return self
                        .link(peer, attempt, memory, links)
                        .unwrap_or_else(|error| links.report(shortage(&error)));
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // The limit on open files is also that on descriptors in flight.
                Err(error) if is_refused(&error) && raise_descriptor_limit() => {}
                Err(error) if is_refused(&error) && self.defer(key, links) => return,
                Err(error) => {
                    if let Some((peer, address)) = self.attempts.try_remove(key).and_then(|attempt| attempt.dialed) {
                        self.note_failure(peer, &address, error);
                        self.try_next_way(peer, links);
                    }
                    return;
                }
            }
        }
    }

    fn fallback(&self, peer: u32) -> Event {
        let failure = self.dials.get(&peer).and_then(|dial| dial.local_failure.as_deref());
        let (own, theirs) = (self.book.own(), self.book.id(peer).rank);
        let cause = failure.unwrap_or("no shared segment can be made");
        Event::Fallback { why: format!("ranks {own} and {theirs} share a host but use TCP, which is slower: {cause}") }
    }

    fn advance_dialer(&mut self, key: usize, peer: u32, links: &Links) -> io::Result<Option<Agreed>> {
        let (attempt, pool) = (&mut self.attempts[key], &links.resources.pool);
        attempt.prove()?;
        if !attempt.offered {
            if !attempt.local {
                // The peer may make it a link from now on, so it must outlast any outage that a link does.
                attempt.socket.set_tcp_user_timeout(Some(2 * self.settings.host_timeout + CONNECT_TIME))?;
            }
            let rings = attempt.local.then(|| Segment::create(segment_size(pool.links()))).transpose()?;
            let own_pool = pool.file().filter(|_| attempt.local);
            let files: Vec<_> = own_pool.into_iter().chain(rings.as_ref().map(|rings| rings.1.as_fd())).collect();
            attempt.send_with_files(&self.book.id(self.book.own()).job.to_le_bytes(), &files)?;
            (attempt.rings, attempt.offered) = (rings.map(|rings| rings.0), true);
        }
        let ([verdict], files) = attempt.receive_with_files()?;
        if verdict != ACCEPTED {
            self.attempts.remove(key);
            self.dials.entry(peer).and_modify(|dial| dial.crossed = true);
            return Ok(None);
        }
        let memory = attempt.rings.take().map(|rings| open_pool(files.first(), pool).map(|pool| (rings, pool)));
        Ok(Some((peer, memory.transpose()?)))
    }

    fn advance_acceptor(&mut self, key: usize, links: &Links) -> io::Result<Option<Agreed>> {
        let attempt = &mut self.attempts[key];
        let rank = attempt.prove()?;
        let (job, files) = match attempt.introduction.take() {
            Some(introduction) => introduction,
            None => attempt.receive_with_files().map(|(job, files)| (u64::from_le_bytes(job), files))?,
        };
        let id = PeerId { job, rank };
        let Some(peer) = self.book.index_of(id) else {
            attempt.introduction = Some((job, files));
            return Ok(None);
        };
        // A closed link must look like a failure, or the peer would wait for our call for ever.
        if peer == self.book.own() || links.is_closed(peer) {
            return Err(ErrorKind::InvalidData.into());
        }
        let is_dialing = self.dials.get(&peer).is_some_and(|dial| dial.contact.is_some());
        if !links.lacks(peer) || (is_dialing && self.book.id(self.book.own()) < id) {
            self.attempts.remove(key).send_with_files(&[SUPERFLUOUS], &[])?;
            return Ok(None);
        }
        let own_pool = links.resources.pool.file().filter(|_| attempt.local);
        let memory = match (attempt.local, own_pool, files.get(1)) {
            (false, ..) => None,
            (true, Some(_), Some(rings)) => {
                Some((Segment::open(rings.as_fd(), PAIR_SIZE)?, open_pool(files.first(), &links.resources.pool)?))
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        };
        let sent = attempt.send_with_files(&[ACCEPTED], own_pool.as_slice());
        sent.inspect_err(|_| attempt.introduction = Some((job, files)))?;
        Ok(Some((peer, memory)))
    }

    fn link(
        &self,
        peer: u32,
        attempt: Attempt,
        memory: Option<(Segment, PoolView)>,
        links: &mut Links,
    ) -> io::Result<()> {
        let Attempt { socket, dialed, .. } = attempt;
        let (own, theirs, is_local) = (self.book.own(), self.book.id(peer).rank, self.book.is_local(peer));
        let interest = if memory.is_some() { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
        self.poll.registry().reregister(&mut SourceFd(&socket.as_raw_fd()), Watched::Link(peer).into(), interest)?;
        if let Some((rings, pool)) = memory {
            let link = ShmLink::new(rings, [dialed.is_some(), dialed.is_none()], pool, Some(socket), &links.resources);
            let copy = match (link.can_single_copy(), self.settings.single_copy) {
                (true, _) => "long contiguous messages may take a single copy, and all others take two",
                (false, true) => "no single copy, since that process is in another PID namespace",
                (false, false) => "no single copy, since RINGMESH_SINGLE_COPY is off",
            };
            tracing::debug!("rank {own} links to rank {theirs} by shared memory, since they share a host; {copy}");
            links.install(peer, State::Shm(Box::new(link)));
            return Ok(());
        }
        // A peer that is stopped in a debugger reads nothing for long, but its kernel still answers keep-alives.
        socket.set_tcp_user_timeout(None)?;
        if is_local {
            // Loopback has no congestion, so an algorithm that paces its packets only costs time. Reno is always allowed.
            let _ = socket.set_tcp_congestion(b"reno");
        }
        let why = match (is_local, self.settings.tcp_only) {
            (false, _) => "it is on another host",
            (true, true) => "RINGMESH_TRANSPORT is tcp",
            (true, false) if self.book.shares_memory(peer) => "shared memory failed",
            (true, false) => "one of the two offers no shared memory",
        };
        tracing::debug!(
            "rank {own} links to rank {theirs} by TCP at {}, the first address that answered, since {why}",
            socket.peer_addr().ok().and_then(|at| at.as_socket()).map_or_else(String::new, |at| at.to_string())
        );
        links.add(peer, Box::new(StreamLink::new(socket)));
        Ok(())
    }
}

//! Spreads a failure through the layers, and to other ranks.
//!
//! A revocation fails every operation of one communicator. The loss of a peer fails what involves that peer: messages
//! to and from it, receives from any source, and the collectives and windows of which it is a member.

use std::collections::BTreeSet;

use ringmesh_bootstrap::Up;
use ringmesh_transport::{Header, PeerId};

use super::State;
use crate::message::{LONGEST_FOREIGN, Reading, Violation, kind};
use crate::{Error, ErrorKind};

/// The context is a communicator that is revoked. The tag is the kind of error, and the payload its text.
const REVOKE: u8 = kind::FIRST_FOREIGN + 1;
/// Where no coordinator tells of a death: the arguments name the peer, and the payload is the cause.
const LOST: u8 = kind::FIRST_FOREIGN + 2;

/// The kinds of error that one rank passes on to others, by their number in a frame.
const PASSED_ON: [ErrorKind; 7] = [
    ErrorKind::Aborted,
    ErrorKind::Mismatch,
    ErrorKind::PeerLost,
    ErrorKind::Stuck,
    ErrorKind::System,
    ErrorKind::Revoked,
    ErrorKind::TimedOut,
];
/// The most passes in which a dead peer's last frames are read.
const LAST_READS: usize = 4096;

#[derive(Default)]
pub(super) struct Failures {
    /// The peers whose link broke, and how. The coordinator usually knows why, and its word decides the first cause.
    broken_links: Vec<(u32, String)>,
    /// Losses that a peer has told of, which are acted on between passes.
    due: Vec<(PeerId, Error)>,
    /// Who revoked which communicator. If that peer dies, it may not have told all members.
    revokers: Vec<(u32, u64)>,
}

impl Failures {
    #[inline(always)]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }
}

impl State {
    pub fn has_broken_links(&self) -> bool {
        !self.failures.broken_links.is_empty()
    }

    /// Fails the communicator `id` here and, with `tell_members`, on its other ranks. Its first error stays.
    pub fn revoke(&mut self, id: u64, error: Error, tell_members: bool) {
        if self.messages.communicators.revoke(id, &error) && tell_members {
            self.announce_revocation(id);
        }
        self.collectives.fail_where(&mut self.messages, &error, |communicator, _| communicator == id);
        self.windows.close(id, &mut self.messages);
        self.messages.fail_where(&error, |key| key.communicator() == id);
        self.messages.drop_unexpected(|key, _| key.communicator() == id);
    }

    fn announce_revocation(&mut self, id: u64) {
        let Some(communicator) = self.messages.communicators.find(id) else { return };
        let (members, Some(error)) = (communicator.group.clone(), communicator.revoked.clone()) else { return };
        let code = PASSED_ON.iter().position(|&kind| kind == error.kind()).unwrap_or(0) as u32;
        self.tell(members.peers.iter().copied(), &error, |len| Header::new(REVOKE, len, id, code, [0; 2]));
    }

    fn tell(&mut self, peers: impl IntoIterator<Item = u32>, error: &Error, header: impl Fn(usize) -> Header) {
        let (text, own) = (error.to_string(), self.messages.peers.own());
        let text = &text.as_bytes()[..text.len().min(LONGEST_FOREIGN)];
        peers
            .into_iter()
            .filter(|&peer| peer != own)
            .for_each(|peer| self.messages.send_frame(peer, header(text.len()), text));
    }

    /// Tells the peers that this rank has talked to that it sends nothing more.
    pub fn say_goodbye(&mut self) {
        for peer in self.messages.mesh.linked().to_vec() {
            self.messages.signal(peer, kind::GOODBYE, [0; 2]);
        }
    }

    /// Acts on a frame that tells of a failure or a departure.
    pub(super) fn handle_notice(&mut self, from: u32, header: &Header, text: &[u8]) -> Result<(), Violation> {
        let error = |kind| Error::new(kind, String::from_utf8_lossy(text));
        match header.kind() {
            REVOKE => {
                let id = header.context & !1;
                if self.messages.communicators.revocation(id).is_none() {
                    self.failures.revokers.push((from, id));
                    self.revoke(
                        id,
                        error(PASSED_ON.get(header.tag as usize).copied().unwrap_or(ErrorKind::Aborted)),
                        false,
                    );
                }
            }
            LOST => {
                let id = PeerId { job: header.arguments[0], rank: header.arguments[1] as u32 };
                self.failures.due.push((id, error(ErrorKind::PeerLost)));
            }
            // The link is left for the peer to close, which would otherwise take that for a failure.
            kind::GOODBYE => self.peer_finalized(from, false),
            _ => return Err("an unknown kind of frame"),
        }
        Ok(())
    }

    pub(super) fn handle_vote(&mut self, from: u32, header: &Header, payload: &[u8]) -> Result<(), Violation> {
        self.agreements.handle(&mut self.messages, from, header, payload).map(|()| self.note_agreed_losses())
    }

    fn review_agreements(&mut self) {
        self.agreements.review(&mut self.messages);
        self.note_agreed_losses();
    }

    /// An agreement can overtake the coordinator's word, and what it tells must be known when it returns.
    fn note_agreed_losses(&mut self) {
        let peers = &self.messages.peers;
        for peer in std::mem::take(&mut self.agreements.losses) {
            let error = Error::new(ErrorKind::PeerLost, format!("{} was lost", peers.name_and_host(peer)));
            self.failures.due.push((peers.book.id(peer), error));
        }
    }

    /// Fails every communicator, now and for ever.
    pub fn fail_all(&mut self, error: Error) {
        self.messages.communicators.revoke_all(&error);
        self.collectives.fail_where(&mut self.messages, &error, |_, _| true);
        self.windows.ids().into_iter().for_each(|id| self.windows.close(id, &mut self.messages));
        self.agreements.fail_all(&mut self.messages, &error);
        self.messages.fail_where(&error, |_| true);
        self.sleepers.wake_callers(&mut self.messages.requests.to_wake);
    }

    /// `is_unreachable` says that no link to the peer can be made any more.
    pub(super) fn peer_finalized(&mut self, peer: u32, is_unreachable: bool) {
        self.messages.peers.note_finalized(self.messages.peers.book.id(peer));
        self.messages.changes += 1;
        if self.forget_broken_link(peer) || is_unreachable {
            self.messages.close(peer);
        }
        self.review_agreements();
        self.sleepers.wake_callers(&mut self.messages.requests.to_wake);
    }

    fn forget_broken_link(&mut self, peer: u32) -> bool {
        self.failures.broken_links.extract_if(.., |link| link.0 == peer).count() > 0
    }

    pub(super) fn link_broke(&mut self, peer: u32, why: String) {
        let peers = &self.messages.peers;
        match peers.number(peer).filter(|_| self.coordinator.is_connected() && peer != peers.own()) {
            _ if peers.has_left(peer) => self.messages.close(peer),
            Some(number) => {
                self.coordinator.send(&Up::LinkBroken { peer: number, why: why.clone() });
                self.failures.broken_links.push((peer, why));
            }
            None => {
                let text = format!("{} has lost {}: {why}", peers.name(peers.own()), peers.name_and_host(peer));
                self.lose(peers.book.id(peer), Error::new(ErrorKind::PeerLost, text), true);
            }
        }
    }

    /// Once the coordinator is gone, this rank draws its own conclusions.
    pub(super) fn give_up_broken_links(&mut self) {
        std::mem::take(&mut self.failures.broken_links).into_iter().for_each(|(peer, why)| self.link_broke(peer, why));
    }

    pub(super) fn handle_due_losses(&mut self) {
        std::mem::take(&mut self.failures.due).into_iter().for_each(|(id, error)| self.lose(id, error, false));
    }

    /// Fails what involves a peer. With `tell_others`, all who share a communicator with it hear of it.
    pub(super) fn lose(&mut self, id: PeerId, error: Error, tell_others: bool) {
        let peer = self.messages.peers.book.index_of(id);
        if peer == Some(self.messages.peers.own()) {
            return self.fail_all(error);
        }
        peer.into_iter().for_each(|peer| self.read_last_frames(peer));
        let (true, Some(peer)) = (self.messages.peers.note_lost(id, &error), peer) else { return };
        self.forget_broken_link(peer);
        self.messages.communicators.note_lost(peer, &error);
        self.collectives.fail_where(&mut self.messages, &error, |_, group| group.contains(peer));
        for window in self.windows.ids() {
            if self.messages.communicators.find(window).is_some_and(|communicator| communicator.group.contains(peer)) {
                self.revoke(window, error.clone(), false);
            }
        }
        self.messages.fail_peer(peer, &error);
        self.review_agreements();
        for (_, revoked) in Vec::from_iter(self.failures.revokers.extract_if(.., |revoker| revoker.0 == peer)) {
            self.announce_revocation(revoked);
        }
        if tell_others {
            let groups = self.messages.communicators.iter().map(|(_, communicator)| &communicator.group);
            let others = BTreeSet::from_iter(
                groups.filter(|group| group.contains(peer)).flat_map(|group| group.peers.iter().copied()),
            );
            self.tell(others, &error, |len| Header::new(LOST, len, 0, 0, [id.job, id.rank.into()]));
        }
        self.sleepers.wake_callers(&mut self.messages.requests.to_wake);
    }

    /// What a peer delivered before it died still counts.
    fn read_last_frames(&mut self, peer: u32) {
        self.messages.mesh.poll();
        for _ in 0..LAST_READS {
            let before = self.messages.activity();
            self.pull(peer, Reading::All);
            self.collectives.advance(&mut self.messages);
            if self.messages.activity() == before {
                break;
            }
        }
    }
}

//! Finds the links that have frames, at a cost that does not grow with their number.
//!
//! A few links are *active*, and are looked at in turn. Any other signals its next frame: a socket through the
//! network, and shared memory through the doorbell.

use std::sync::atomic::Ordering::Relaxed;

use super::Mesh;
use crate::frame::Header;
use crate::link::Link;
use crate::network::State;
use crate::shm::{DOORBELLS, sleep_flag};

/// Up to this many sockets are simply read. With more, asking the kernel which are ready is cheaper.
const DIRECT_READS: usize = 2;
/// Scans that need no system call still poll the network this often, for connections that come in.
const POLL_EVERY: u64 = 256;
/// So few links stay active even when idle.
const ALWAYS_ACTIVE: usize = 3;
/// With more, those that were idle for this many scans leave the set.
const IDLE_SCANS: u64 = 32;

impl Mesh {
    /// Asks the network which links have news, and goes on with connections that are being made.
    pub fn poll(&mut self) {
        self.network.poll(&mut self.links);
    }

    /// Makes what `peers` have sent visible to [`Mesh::peek`].
    #[inline]
    pub fn refresh(&mut self, peers: &[u32]) {
        let reads = self.reads_needed(peers);
        if self.links.dialing > 0 || reads > DIRECT_READS {
            self.poll();
        } else if reads > 0 {
            peers.iter().for_each(|&peer| self.try_socket(peer));
        }
    }

    /// The same for all peers. After it, only those in [`Mesh::active`] have frames. With `thorough` it surely polls.
    pub fn refresh_all(&mut self, thorough: bool) {
        self.scans += 1;
        if self.scans.is_multiple_of(IDLE_SCANS) && self.links.active.len() > ALWAYS_ACTIVE {
            self.deactivate_idle();
        }
        if self.links.resources.pool.view().doorbell().is_rung() {
            self.answer_doorbell();
        }
        let reads = self.reads_needed(&self.links.active);
        let has_idle_sockets = self.links.streams > reads;
        if thorough
            || reads > DIRECT_READS
            || has_idle_sockets
            || self.links.dialing > 0
            || self.scans.is_multiple_of(POLL_EVERY)
        {
            self.poll();
        } else if reads > 0 {
            (0..self.links.active.len()).for_each(|index| self.try_socket(self.links.active[index]));
        }
    }

    /// Whether the next frame of any link through shared memory is `wanted`.
    #[inline(never)]
    pub fn has_next_frame(&mut self, wanted: impl Fn(&Header) -> bool) -> bool {
        if self.links.resources.pool.view().doorbell().is_rung() {
            self.answer_doorbell();
        }
        self.links.active.iter().any(|&peer| match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => link.peek_whole().is_some_and(|header| wanted(&header)),
            _ => false,
        })
    }

    /// See [`Mesh::refresh_all`].
    #[inline]
    pub fn active(&self) -> &[u32] {
        &self.links.active
    }

    #[inline]
    fn reads_needed(&self, peers: &[u32]) -> usize {
        let cost = |&peer: &u32| match self.links.slots[peer as usize].state {
            State::Shm(_) | State::Closed => 0,
            State::Other(_) => 1,
            // Only a poll accepts its connection.
            State::Absent | State::Dialing => DIRECT_READS + 1,
        };
        peers.iter().map(cost).sum()
    }

    /// Has the next read from `peer` try its socket, without waiting for a poll to say so.
    #[inline]
    pub(super) fn try_socket(&mut self, peer: u32) {
        if let State::Other(link) = &mut self.links.slots[peer as usize].state {
            link.signal(false);
            self.links.activate(peer);
        }
    }

    #[cold]
    fn deactivate_idle(&mut self) {
        let slots = &mut self.links.slots;
        self.links.active.retain(|&peer| {
            let slot = &mut slots[peer as usize];
            slot.active = slot.link().is_some_and(|link| !link.go_idle(peer % DOORBELLS));
            slot.active
        });
    }

    fn answer_doorbell(&mut self) {
        let view = self.links.resources.pool.view().clone();
        view.doorbell().answer(|bit| {
            for peer in (bit..self.links.slots.len() as u32).step_by(DOORBELLS as usize) {
                if matches!(self.links.slots[peer as usize].state, State::Shm(_)) {
                    self.links.activate(peer);
                }
            }
        });
    }

    /// Asks local peers for a wake-up on new frames and, with `blocked`, on room to write. The caller must then look at
    /// all links once more, and may sleep until the network has news.
    pub fn announce_sleep(&self, blocked: bool) {
        let wanted = sleep_flag::FRAMES | if blocked { sleep_flag::ROOM } else { 0 };
        self.links.resources.pool.view().sleep_flag().raise(wanted);
    }

    /// Takes back [`Mesh::announce_sleep`].
    pub fn announce_waking(&self) {
        self.links.resources.pool.view().sleep_flag().lower();
    }

    /// Tells the local peers on which core this rank is, and whether it `works` there or waits.
    ///
    /// The word holds `works` in its lowest bit, and above that the core's number plus 1, so that 0 names no core.
    #[inline]
    pub fn announce_core(&mut self, core: u32, works: bool) {
        self.links.resources.turn.end();
        let (announced, core) = (self.links.resources.pool.view().core(), (core + 1) << 1 | u32::from(works));
        // They read this line with every frame that they send.
        if announced.load(Relaxed) != core {
            announced.store(core, Relaxed);
        }
    }

    /// Whether a peer that shares memory works, if it has last [announced](Mesh::announce_core) another core than this
    /// rank has.
    #[inline]
    pub fn works_elsewhere(&self, peer: u32) -> Option<bool> {
        let State::Shm(link) = &self.links.slots[peer as usize].state else { return None };
        let (own, theirs) = (self.links.resources.pool.view().core().load(Relaxed), link.core());
        (theirs >> 1 != own >> 1).then_some(theirs & 1 == 1)
    }

    /// Whether another rank that shares memory has last announced the same core as this one.
    pub fn is_on_same_core(&self, peer: u32) -> bool {
        let is_local = matches!(self.links.slots[peer as usize].state, State::Shm(_));
        is_local && peer != self.book.own() && self.works_elsewhere(peer).is_none()
    }
}

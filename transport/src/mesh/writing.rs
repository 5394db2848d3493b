//! Writing frames to any kind of link.

use super::Mesh;
use crate::frame::{Header, MAX_INLINE, Source};
use crate::network::State;
use crate::shm::ShmLink;

impl Mesh {
    /// See [`Link::write`](crate::Link::write). The first write to a peer starts the link, and may have to be repeated.
    #[inline(always)]
    pub fn write(&mut self, peer: u32, header: &Header, source: &impl Source, more: bool) -> bool {
        let slot = &mut self.links.slots[peer as usize];
        let State::Shm(link) = &mut slot.state else { return self.write_any(peer, header, source, more) };
        let taken = match header.payload_len() {
            len if ShmLink::fits_cell(len) => link.write_cell(header, source, more),
            ..=MAX_INLINE if link.write_short(header, source, more) => true,
            _ => return self.write_any(peer, header, source, more),
        };
        if more && !std::mem::replace(&mut slot.unflushed, true) {
            self.unflushed.push(peer);
        }
        taken
    }

    #[inline(never)]
    fn write_any(&mut self, peer: u32, header: &Header, source: &dyn Source, more: bool) -> bool {
        match &self.links.slots[peer as usize].state {
            State::Absent => self.connect(peer),
            State::Shm(link) if self.links.resources.pool.would_grow() && link.outgrows_chunk(header.payload_len()) => {
                self.reclaim_chunks()
            }
            _ => {}
        }
        let slot = &mut self.links.slots[peer as usize];
        let Some(link) = slot.link() else { return false };
        let taken = link.write(header, source, more, &mut self.links.resources);
        if link.needs_flush() && !std::mem::replace(&mut slot.unflushed, true) {
            self.unflushed.push(peer);
        }
        if matches!(&slot.state, State::Shm(link) if link.holds_chunks()) && !std::mem::replace(&mut slot.holding, true)
        {
            self.holding.push(peer);
        }
        taken
    }

    fn reclaim_chunks(&mut self) {
        self.holding.retain(|&peer| {
            let slot = &mut self.links.slots[peer as usize];
            slot.holding = match &mut slot.state {
                State::Shm(link) => {
                    link.reclaim(&mut self.links.resources.pool);
                    link.holds_chunks()
                }
                _ => false,
            };
            slot.holding
        });
    }

    /// See [`Link::recall`](crate::Link::recall).
    pub fn recall(&mut self, peer: u32, even_if_begun: bool) {
        let recalled = self.links.slots[peer as usize].link().is_some_and(|link| link.recall(even_if_begun));
        self.links.resources.moved += u64::from(recalled);
    }

    /// Sends what the links have held back, as far as they can, and wakes local peers.
    #[inline(always)]
    pub fn flush(&mut self) {
        if !self.unflushed.is_empty() {
            self.flush_listed();
        }
    }

    fn flush_listed(&mut self) {
        let mut kept = 0;
        for index in 0..self.unflushed.len() {
            let peer = self.unflushed[index];
            let slot = &mut self.links.slots[peer as usize];
            slot.unflushed = match &mut slot.state {
                State::Shm(link) => {
                    link.announce();
                    false
                }
                State::Other(link) => !link.flush(&mut self.links.resources),
                _ => false,
            };
            self.unflushed[kept] = peer;
            kept += usize::from(slot.unflushed);
        }
        self.unflushed.truncate(kept);
    }
}

//! Reading frames from any kind of link.

use super::Mesh;
use crate::frame::{Header, MAX_INLINE, Sink};
use crate::link::Link;
use crate::network::{Event, State};
use crate::shm::ShmLink;

impl Mesh {
    /// The header of the next frame from `peer`, if that has at most [`MAX_INLINE`] bytes and all are here. It makes no
    /// system call.
    #[inline(always)]
    pub fn peek_whole(&mut self, peer: u32) -> Option<Header> {
        let header = match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => link.peek_whole(),
            State::Other(link) => link.peek_whole(),
            _ => None,
        };
        header.filter(|header| header.payload_len() <= MAX_INLINE)
    }

    /// False only if `peer` has a link on which no frame has begun to arrive. This tries its socket.
    #[inline(always)]
    pub fn has_frame(&mut self, peer: u32) -> bool {
        match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => link.peek_whole().is_some(),
            State::Other(_) => {
                self.try_socket(peer);
                self.peek(peer).is_some()
            }
            _ => true,
        }
    }

    /// Whether `peer` has a link through shared memory that is open and holds no frame.
    #[inline(always)]
    pub fn is_surely_empty(&self, peer: u32) -> bool {
        matches!(&self.links.slots[peer as usize].state, State::Shm(link) if link.is_open_and_empty())
    }

    /// Says that several frames from `peer` are about to be read.
    #[inline(always)]
    pub fn expect_burst(&self, peer: u32) {
        if let State::Shm(link) = &self.links.slots[peer as usize].state {
            link.prefetch();
        }
    }

    /// See [`Link::peek`].
    #[inline]
    pub fn peek(&mut self, peer: u32) -> Option<Header> {
        let (header, end) = match &mut self.links.slots[peer as usize].state {
            State::Shm(link) => peek_or_end(&mut **link, &mut self.links.resources),
            State::Other(link) => peek_or_end(&mut **link, &mut self.links.resources),
            _ => return None,
        };
        if let Some(why) = end {
            self.report_end(peer, why);
        }
        header
    }

    /// See [`Link::read`].
    #[inline(always)]
    pub fn read(&mut self, peer: u32, len: usize, sink: &mut impl Sink) -> bool {
        let State::Shm(link) = &mut self.links.slots[peer as usize].state else {
            return self.read_any(peer, len, sink);
        };
        if ShmLink::fits_cell(len) {
            return link.read_cell(len, sink);
        }
        (len <= MAX_INLINE && link.read_short(len, sink)) || self.read_any(peer, len, sink)
    }

    #[inline(never)]
    fn read_any(&mut self, peer: u32, len: usize, sink: &mut dyn Sink) -> bool {
        let Some(link) = self.links.slots[peer as usize].link() else { return false };
        let whole = link.read(len, sink, &mut self.links.resources);
        if !whole && let Some(why) = link.take_end() {
            self.report_end(peer, why);
        }
        whole
    }

    #[cold]
    fn report_end(&mut self, peer: u32, why: String) {
        self.links.report(Event::Broken { peer, why });
        self.close(peer);
    }
}

#[inline(always)]
fn peek_or_end(link: &mut (impl Link + ?Sized), resources: &mut crate::Resources) -> (Option<Header>, Option<String>) {
    match link.peek(resources) {
        None => (None, link.take_end()),
        header => (header, None),
    }
}

//! Reading frames from any kind of link.

use std::sync::atomic::Ordering::Relaxed;

use super::{Event, Link, Mesh};
use crate::frame::{AT_ONCE, Header, Sink};
use crate::shm::ShmLink;

impl Mesh {
    /// Like [`Mesh::peek`], but only for a frame of at most [`AT_ONCE`] bytes that has arrived whole. It makes no
    /// system call.
    #[inline(always)]
    pub fn peek_whole(&mut self, peer: u32) -> Option<Header> {
        let header = match &mut self.links[peer as usize] {
            Link::Shm(link) => link.peek(),
            Link::Tcp(link) => link.peek_whole(),
            _ => None,
        };
        header.filter(|header| header.payload_len() <= AT_ONCE)
    }

    /// False only if `peer` has a link on which no frame has begun to arrive. This tries its socket.
    #[inline(always)]
    pub fn has_frame(&mut self, peer: u32) -> bool {
        match &mut self.links[peer as usize] {
            Link::Shm(link) => link.peek().is_some(),
            Link::Tcp(link) => {
                link.readable = true;
                link.peek(&mut self.moved).is_some()
            }
            _ => true,
        }
    }

    /// Tells the local peers on which core this rank waits.
    #[inline]
    pub fn announce_core(&self, core: u32) {
        // They read this line with every frame that they send.
        if self.pool.view().core().load(Relaxed) != core {
            self.pool.view().core().store(core, Relaxed);
        }
    }

    /// Whether `peer` has no use for `core` before its next frame is here: it has sent one, or it runs elsewhere.
    #[inline]
    pub fn can_spare_core(&self, peer: u32, core: u32) -> bool {
        matches!(&self.links[peer as usize], Link::Shm(link) if link.core() != core || link.peek().is_some())
    }

    /// Says that several frames from `peer` are about to be read.
    #[inline(always)]
    pub fn expect_burst(&self, peer: u32) {
        if let Link::Shm(link) = &self.links[peer as usize] {
            link.prefetch();
        }
    }

    /// The header of the next frame from `peer`. Not to be called in the middle of a frame.
    #[inline]
    pub fn peek(&mut self, peer: u32) -> Option<Header> {
        let (header, ended) = match &mut self.links[peer as usize] {
            Link::Shm(link) => (link.peek(), link.ended.is_some()),
            Link::Tcp(link) => (link.peek(&mut self.moved), link.ended.is_some()),
            _ => return None,
        };
        if ended && header.is_none() {
            self.report_end(peer);
        }
        header
    }

    /// Gives `sink` what has arrived of the frame that [`Mesh::peek`] showed with `len` bytes; true at its end.
    #[inline(always)]
    pub fn read(&mut self, peer: u32, len: usize, sink: &mut impl Sink) -> bool {
        match &mut self.links[peer as usize] {
            Link::Shm(link) if ShmLink::is_inline(len) => link.read_inline(len, sink),
            _ => self.read_long(peer, len, sink),
        }
    }

    #[inline(never)]
    fn read_long(&mut self, peer: u32, len: usize, sink: &mut impl Sink) -> bool {
        let (done, ended) = match &mut self.links[peer as usize] {
            Link::Shm(link) => {
                let done = link
                    .read(len, sink, &mut self.bounce, &mut self.huge_pages, &mut self.moved)
                    .unwrap_or_else(|why| {
                        link.ended = Some(why.into());
                        false
                    });
                (done, link.ended.is_some())
            }
            Link::Tcp(link) => (link.read(sink, &mut self.bounce, &mut self.moved), link.ended.is_some()),
            _ => return false,
        };
        if ended && !done {
            self.report_end(peer);
        }
        done
    }

    #[cold]
    fn report_end(&mut self, peer: u32) {
        let why = match &mut self.links[peer as usize] {
            Link::Shm(link) => link.ended.take(),
            Link::Tcp(link) => link.ended.take(),
            _ => None,
        };
        self.events.extend(why.map(|why| Event::Broken { peer, why }));
        self.close(peer);
    }

    /// Makes the next read from `peer` try its socket without waiting for [`Mesh::poll`] to say so.
    #[inline]
    pub fn expect(&mut self, peer: u32) {
        if let Link::Tcp(link) = &mut self.links[peer as usize] {
            link.readable = true;
        }
    }
}

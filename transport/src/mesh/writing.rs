//! Writing frames to any kind of link.

use super::{Link, Mesh};
use crate::frame::{AT_ONCE, Header, Lendable, Source};
use crate::shm::{SMALLEST_CLAIM, ShmLink};

/// Above this, two cores that copy through the pool beat one that must pin small pages first.
const LEND_SMALL_PAGES_UP_TO: usize = 128 << 10;

/// Has a peer that sleeps woken now or, with `more`, at the next flush.
#[inline(always)]
fn announce(link: &mut ShmLink, peer: u32, more: bool, unflushed: &mut Vec<u32>) {
    if !more {
        link.announce();
    } else if !std::mem::replace(&mut link.listed, true) {
        unflushed.push(peer);
    }
}

impl Mesh {
    /// Takes as much of a frame for `peer` as it can, and returns true once it has all. Until then, the next call for
    /// that peer must offer the same frame. With `more`, a small frame may wait for [`Mesh::flush`] to save system calls.
    #[inline(always)]
    pub fn write(&mut self, peer: u32, header: &Header, source: &(impl Source + ?Sized), more: bool) -> bool {
        match &mut self.links[peer as usize] {
            Link::Shm(link) if ShmLink::is_inline(header.payload_len()) => {
                let done = link.write_inline(header, source, more);
                announce(link, peer, more, &mut self.unflushed);
                done
            }
            _ => self.write_long(peer, header, source, more),
        }
    }

    #[inline(never)]
    fn write_long(&mut self, peer: u32, header: &Header, source: &(impl Source + ?Sized), more: bool) -> bool {
        if self.pool.would_grow()
            && matches!(&self.links[peer as usize], Link::Shm(link) if link.outgrows_chunk(header.payload_len()))
        {
            for &other in &self.linked {
                if let Link::Shm(link) = &mut self.links[other as usize] {
                    link.reclaim(&mut self.pool);
                }
            }
        }
        match &mut self.links[peer as usize] {
            Link::Shm(link) => {
                let (len, crowded) = (header.payload_len(), self.connector.options.crowded);
                if len > AT_ONCE
                    // Where ranks share cores, one copy for all that read it is the least work.
                    && !(crowded && source.shared_as().is_some())
                    && link.could_lend()
                    && let Some(Lendable { address, terms }) = source.lendable()
                    && let helpful = !terms.sender_is_busy && !crowded && len >= 2 * SMALLEST_CLAIM
                    && (helpful || !terms.needs_help)
                    && (self.huge_pages.note(address, len)
                        || helpful
                        || terms.sender_is_busy
                        || len <= LEND_SMALL_PAGES_UP_TO)
                {
                    link.lend(header, address, helpful);
                    return false;
                }
                let done = link.write(header, source, &mut self.pool, &mut self.moved);
                if done {
                    announce(link, peer, more && len <= AT_ONCE, &mut self.unflushed);
                }
                done
            }
            Link::Tcp(link) => {
                let done = link.write(header, source, more, &mut self.moved);
                if link.has_unsent() && !std::mem::replace(&mut link.listed, true) {
                    self.unflushed.push(peer);
                }
                done
            }
            Link::Absent => self.connect(peer) && self.write(peer, header, source, more),
            Link::Closed => false,
        }
    }

    /// Makes sure that `peer` will not use the memory of a frame that is partly written. The next write copies it.
    pub fn recall(&mut self, peer: u32) {
        if let Link::Shm(link) = &self.links[peer as usize] {
            link.call_off_loan(true);
        }
    }

    /// Stops waiting for `peer` to begin fetching a frame. The next write copies it, which needs no peer.
    pub fn stop_waiting_for(&mut self, peer: u32) {
        if let Link::Shm(link) = &self.links[peer as usize] {
            self.moved += u64::from(link.call_off_loan(false));
        }
    }

    /// Writes out the frames that wait in user space, as far as the sockets take them, and wakes local peers.
    #[inline(always)]
    pub fn flush(&mut self) {
        if !self.unflushed.is_empty() {
            self.flush_listed();
        }
    }

    fn flush_listed(&mut self) {
        let mut index = 0;
        while let Some(&peer) = self.unflushed.get(index) {
            let flushed = match &mut self.links[peer as usize] {
                Link::Tcp(link) => {
                    link.listed = !link.flush(&mut self.moved);
                    !link.listed
                }
                Link::Shm(link) => {
                    link.announce();
                    link.listed = false;
                    true
                }
                _ => true,
            };
            if flushed {
                self.unflushed.swap_remove(index);
            } else {
                index += 1;
            }
        }
    }
}

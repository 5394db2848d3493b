//! A pool as its readers see it.
//!
//! A pool grows with the ranks of a host, and so does the number of pools that a rank reads. So that its address space
//! does not grow with their square, a reader maps of a large pool only what it is pointed at. That is usually the start.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use nix::sys::resource::{Resource, getrlimit};

use super::Segment;
use super::doorbell::Doorbell;
use super::pool::FIRST_CHUNK;
use super::sleep_flag::SleepFlag;

/// If all pools of a host together are no larger, they are mapped whole.
const SMALL_POOLS: usize = 128 << 20;
/// A power of two, and a multiple of every size of page.
const SHORTEST_PART: usize = 256 << 10;
/// The share of a limited address space that all pools may take.
const ADDRESS_SHARE: usize = 4;

#[derive(Clone)]
pub struct PoolView {
    /// Holds at least the first page.
    pub(super) head: Arc<Segment>,
    /// The part in which payload was last read, and its offset in the pool.
    part: Arc<Segment>,
    start: usize,
    size: usize,
    /// A power of two.
    longest_part: usize,
}

impl PoolView {
    pub fn whole(segment: Segment) -> Self {
        let head = Arc::new(segment);
        Self { part: head.clone(), start: 0, size: head.size(), longest_part: head.size().next_power_of_two(), head }
    }

    /// For a rank that may come to read as many pools as `links`.
    pub fn open(file: BorrowedFd, links: usize) -> io::Result<Self> {
        let whole = Self::whole(Segment::open(file, FIRST_CHUNK)?);
        // Valgrind and some emulators cannot make a second mapping.
        let head = (whole.size.saturating_mul(links) > SMALL_POOLS).then(|| whole.head.map_part(0..FIRST_CHUNK).ok());
        let Some(head) = head.flatten().map(Arc::new) else { return Ok(whole) };
        let limit = getrlimit(Resource::RLIMIT_AS).map_or(usize::MAX, |(soft, _)| soft as usize);
        let longest_part = 1 << (limit / ADDRESS_SHARE / links).max(SHORTEST_PART).ilog2();
        Ok(Self { part: head.clone(), head, longest_part, ..whole })
    }

    #[inline]
    pub fn sleep_flag(&self) -> &SleepFlag {
        // SAFETY: the segment starts with an aligned word that is only ever used as this atomic.
        unsafe { &*self.head.as_ptr().cast() }
    }

    /// The core on which the owner last was, and in the lowest bit whether it works there.
    #[inline]
    pub fn core(&self) -> &AtomicU32 {
        // SAFETY: as above, for the second word.
        unsafe { &*self.head.as_ptr().cast::<AtomicU32>().add(1) }
    }

    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        // SAFETY: it lies aligned in the first page, behind the two words above, and is made of atomics.
        unsafe { &*self.head.as_ptr().add(align_of::<Doorbell>()).cast() }
    }

    /// The bytes that a cell points at, or `None` if they lie outside the pool or cannot be mapped.
    #[inline]
    pub fn piece(&mut self, offset: usize, len: usize) -> Option<&[u8]> {
        let end = offset.checked_add(len).filter(|_| offset >= FIRST_CHUNK)?;
        if offset < self.start || end > self.start + self.part.size() {
            self.map(offset, end)?;
        }
        // SAFETY: the range is mapped, and the owner does not write to it until the cell is released.
        Some(unsafe { std::slice::from_raw_parts(self.part.as_ptr().add(offset - self.start), len) })
    }

    #[cold]
    fn map(&mut self, offset: usize, end: usize) -> Option<()> {
        let start = offset - offset % self.longest_part;
        let len = (end <= self.size).then(|| (end - start).next_power_of_two().max(SHORTEST_PART))?;
        (self.part, self.start) = (Arc::new(self.head.map_part(start..self.size.min(start + len)).ok()?), start);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_large_pool_is_read_through_a_short_mapping() {
        let size = (32 << 20) + FIRST_CHUNK;
        let (owner, file) = Segment::create(size).unwrap();
        let mut view = PoolView { longest_part: 1 << 20, ..PoolView::open(file.as_fd(), 128).unwrap() };
        assert_eq!(view.head.size() + view.part.size(), 2 * FIRST_CHUNK);
        for (mark, offset) in (1..).zip([FIRST_CHUNK, 600_000, size - 8, (1 << 20) - 4, 5 << 20, 5000]) {
            // SAFETY: the eight bytes lie in the segment.
            unsafe { owner.as_ptr().add(offset).write_bytes(mark, 8) };
            assert_eq!(view.piece(offset, 8), Some(&[mark; 8][..]));
            assert!(view.part.size() <= 2 << 20);
        }
        for (offset, len) in [(0, 8), (size - 4, 8), (usize::MAX, 8), (FIRST_CHUNK, usize::MAX - FIRST_CHUNK)] {
            assert_eq!(view.piece(offset, len), None);
        }
    }
}

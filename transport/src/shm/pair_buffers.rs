//! Pair buffers: pieces of a link's memory that belong to whichever side last received them.
//!
//! A core that has just read a cache line can write it at no cost, while the core that wrote it before would have to
//! fetch it back. So a reply travels in the buffers of the request, which halves the traffic between the caches. Where
//! more flows one way than the other, the sender runs out of pair buffers and uses its pool.

use std::sync::Arc;

use super::delivery::WATCHED;
use super::ring::PAIR_SIZE;
use super::{LINE, Segment, prefetch};

/// A short frame fits one.
pub const BUFFER: usize = crate::MAX_INLINE;
const FIRST_BUFFER: usize = PAIR_SIZE.next_multiple_of(4096);
/// Enough for all that both sides have in flight in a collective.
const MOST: usize = 128;
/// For all links of a rank.
const BUDGET: usize = 4 << 20;

/// The size of a link's segment, for a rank that may come to have so many `links`.
pub fn segment_size(links: usize) -> usize {
    FIRST_BUFFER + (BUDGET / BUFFER / links.max(1)).min(MOST) * BUFFER
}

pub struct PairBuffers {
    segment: Arc<Segment>,
    /// One bit for each buffer of this side, and of the other.
    own: u128,
    theirs: u128,
    /// Valgrind would remember uninitialised bytes that this side has sent, and blame the peer's answer for them.
    may_write: bool,
}

impl PairBuffers {
    /// Each `side` starts with half of those that the segment has room for.
    pub fn new(segment: Arc<Segment>, side: bool) -> Self {
        let count = (segment.size().saturating_sub(FIRST_BUFFER) / BUFFER).min(MOST);
        let of = |side: bool| {
            (0..count).filter(|buffer| (*buffer < count / 2) == side).fold(0, |bits, buffer| bits | 1 << buffer)
        };
        Self { segment, own: of(side), theirs: of(!side), may_write: !*WATCHED }
    }

    /// Gives a buffer away: its number, and its first `len` bytes to fill before a cell names it. It is the lowest, so that
    /// few are in use, and the pieces of a message lie in the order in which the processor fetches ahead.
    #[inline]
    pub fn give(&mut self, len: usize) -> Option<(usize, &mut [u8])> {
        let lowest = Some(self.own & self.own.wrapping_neg()).filter(|&bit| bit != 0 && self.may_write)?;
        (self.own, self.theirs) = (self.own ^ lowest, self.theirs | lowest);
        let buffer = lowest.trailing_zeros() as usize;
        // SAFETY: the buffer is mapped, and the peer comes to it only by way of a cell that is published later.
        Some((buffer, unsafe { std::slice::from_raw_parts_mut(self.start(buffer), len.min(BUFFER)) }))
    }

    /// Takes over the buffer that a cell names, and returns its first `len` bytes. `None` if the peer had no such buffer.
    #[inline]
    pub fn take(&mut self, buffer: usize, len: usize) -> Option<&[u8]> {
        let bit = (buffer < MOST && len <= BUFFER).then(|| 1 << buffer).filter(|bit| self.theirs & bit != 0)?;
        (self.own, self.theirs) = (self.own | bit, self.theirs ^ bit);
        // SAFETY: the buffer is mapped, and its last owner has given it up.
        Some(unsafe { std::slice::from_raw_parts(self.start(buffer), len) })
    }

    /// Starts to fetch the first `len` bytes of a buffer, whatever its number.
    #[inline(always)]
    pub fn prefetch(&self, buffer: usize, len: usize) {
        (0..len).step_by(LINE).for_each(|offset| prefetch::for_reading(self.start(buffer % MOST).wrapping_add(offset)));
    }

    #[inline]
    fn start(&self, buffer: usize) -> *mut u8 {
        self.segment.as_ptr().wrapping_add(FIRST_BUFFER + buffer * BUFFER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(links: usize) -> [PairBuffers; 2] {
        let segment = Arc::new(Segment::private(segment_size(links)).unwrap());
        [false, true].map(|side| PairBuffers::new(segment.clone(), side))
    }

    #[test]
    fn a_reply_travels_in_the_buffer_of_the_request() {
        let [mut answerer, mut asker] = pair(1);
        let (buffer, room) = asker.give(4).unwrap();
        room.copy_from_slice(b"ping");
        assert_eq!(answerer.take(buffer, 4), Some(&b"ping"[..]));
        assert_eq!(answerer.give(1).unwrap().0, buffer);
    }

    #[test]
    fn each_buffer_has_one_owner_and_a_rank_stays_within_its_budget() {
        for links in [1, 7, 100, 171, 512, 4096] {
            let mut given = Vec::new();
            for mut side in pair(links) {
                given.extend(std::iter::from_fn(|| side.give(usize::MAX).map(|(buffer, _)| buffer)));
            }
            given.sort();
            assert_eq!(given, Vec::from_iter(0..(BUDGET / BUFFER / links).min(MOST)));
        }
    }

    #[test]
    fn a_peer_can_name_only_its_own_buffers_and_each_once() {
        let [mut ours, mut theirs] = pair(100);
        let own = ours.own.trailing_zeros() as usize;
        let (buffer, _) = theirs.give(1).unwrap();
        for (buffer, len) in [(own, 1), (MOST - 1, 1), (MOST, 1), (usize::MAX, 1), (buffer, BUFFER + 1)] {
            assert_eq!(ours.take(buffer, len), None);
        }
        assert!(ours.take(buffer, BUFFER).is_some());
        assert_eq!(ours.take(buffer, BUFFER), None);
    }
}

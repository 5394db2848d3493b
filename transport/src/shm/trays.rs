//! Trays: pieces of a link's memory that belong to whichever side last received them.
//!
//! A core that has just read a line can write it at no cost, while the core that wrote it before would have to win it
//! back. So an answer travels in the trays of the question, which halves the traffic between the caches. Where more
//! flows one way than the other, the sender runs out of trays and uses its pool.

use std::sync::Arc;

use super::Segment;
use super::ring::PAIR_SIZE;

pub const TRAY: usize = 8 << 10;
const FIRST_TRAY: usize = PAIR_SIZE.next_multiple_of(4096);
/// Enough for all that both sides have in flight in a collective.
const MOST: usize = 128;
/// For all links of a rank.
const BUDGET: usize = 4 << 20;

/// The size of a link's segment, for a rank that may come to have so many `links`.
pub fn segment_size(links: usize) -> usize {
    FIRST_TRAY + (BUDGET / TRAY / links.max(1)).min(MOST) * TRAY
}

pub struct Trays {
    segment: Arc<Segment>,
    /// This side's trays, the warmest last.
    own: Vec<u8>,
    /// One bit for each tray of the other side.
    theirs: u128,
}

impl Trays {
    /// Each `side` starts with half of those that the segment has room for.
    pub fn new(segment: Arc<Segment>, side: bool) -> Self {
        let count = (segment.size().saturating_sub(FIRST_TRAY) / TRAY).min(MOST);
        let of = |side: bool| (0..count as u8).rev().filter(move |&tray| (usize::from(tray) < count / 2) == side);
        let mut own = Vec::with_capacity(count);
        own.extend(of(side));
        Self { segment, own, theirs: of(!side).fold(0, |bits, tray| bits | 1 << tray) }
    }

    /// Gives a tray away: its number, and its first `len` bytes to fill before a cell names it.
    #[inline]
    pub fn give(&mut self, len: usize) -> Option<(usize, &mut [u8])> {
        let tray = usize::from(self.own.pop()?);
        self.theirs |= 1 << tray;
        // SAFETY: the tray is mapped, and the peer comes to it only by way of a cell that is published later.
        Some((tray, unsafe { std::slice::from_raw_parts_mut(self.start(tray), len.min(TRAY)) }))
    }

    /// Takes over the tray that a cell names, and returns its first `len` bytes. `None` if the peer had no such tray.
    #[inline]
    pub fn take(&mut self, tray: usize, len: usize) -> Option<&[u8]> {
        if tray >= MOST || self.theirs >> tray & 1 == 0 || len > TRAY {
            return None;
        }
        self.theirs &= !(1 << tray);
        self.own.push(tray as u8);
        // SAFETY: the tray is mapped, and its last owner has given it up.
        Some(unsafe { std::slice::from_raw_parts(self.start(tray), len) })
    }

    #[inline]
    fn start(&self, tray: usize) -> *mut u8 {
        self.segment.as_ptr().wrapping_add(FIRST_TRAY + tray * TRAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(links: usize) -> [Trays; 2] {
        let segment = Arc::new(Segment::private(segment_size(links)).unwrap());
        [false, true].map(|side| Trays::new(segment.clone(), side))
    }

    #[test]
    fn an_answer_travels_in_the_tray_of_the_question() {
        let [mut asker, mut answerer] = pair(1);
        let (tray, room) = asker.give(4).unwrap();
        room.copy_from_slice(b"ping");
        assert_eq!(answerer.take(tray, 4), Some(&b"ping"[..]));
        assert_eq!(answerer.give(1).unwrap().0, tray);
    }

    #[test]
    fn each_tray_has_one_owner_and_a_rank_stays_within_its_budget() {
        for links in [1, 7, 100, 171, 512, 4096] {
            let mut given = Vec::new();
            for mut side in pair(links) {
                given.extend(std::iter::from_fn(|| side.give(usize::MAX).map(|(tray, _)| tray)));
            }
            given.sort();
            assert_eq!(given, Vec::from_iter(0..(BUDGET / TRAY / links).min(MOST)));
        }
    }

    #[test]
    fn a_peer_can_name_only_its_own_trays_and_each_once() {
        let [mut ours, mut theirs] = pair(100);
        let own = usize::from(ours.own[0]);
        let (tray, _) = theirs.give(1).unwrap();
        for (tray, len) in [(own, 1), (MOST - 1, 1), (MOST, 1), (usize::MAX, 1), (tray, TRAY + 1)] {
            assert_eq!(ours.take(tray, len), None);
        }
        assert!(ours.take(tray, TRAY).is_some());
        assert_eq!(ours.take(tray, TRAY), None);
    }
}

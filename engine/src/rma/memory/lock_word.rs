//! The shared or exclusive lock on a part.
//!
//! Ranks that map the word take and release it themselves. One that has to wait long, or does not map it, queues with
//! the part's owner. While that queue is not empty the word is marked: nobody passes the queue, and whoever frees the
//! lock tells the owner. Marking and releasing change the same word, so one of them always sees the other.

use super::sync::{AtomicU32, Ordering};

const EXCLUSIVE: u32 = 1 << 31;
const QUEUED: u32 = 1 << 30;
const SHARERS: u32 = QUEUED - 1;

/// How a part is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Together with other shared holders.
    Shared,
    /// By one holder alone.
    Exclusive,
}

#[derive(Default)]
#[repr(transparent)]
pub struct LockWord(AtomicU32);

impl LockWord {
    /// Takes the lock if it is to be had. Only the owner, for a rank in its queue, says `from_queue`.
    #[inline]
    pub fn try_take(&self, mode: LockMode, from_queue: bool) -> bool {
        let taken = |word: u32| match mode {
            _ if word & EXCLUSIVE != 0 || (word & QUEUED != 0 && !from_queue) => None,
            LockMode::Shared => (word & SHARERS < SHARERS).then_some(word + 1),
            LockMode::Exclusive => (word & SHARERS == 0).then_some(word | EXCLUSIVE),
        };
        // Pairs with the update in `release`.
        self.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, taken).is_ok()
    }

    /// True if the owner must now be told. Releasing what nobody holds does nothing.
    #[inline]
    pub fn release(&self, mode: LockMode) -> bool {
        let released = |word: u32| match mode {
            LockMode::Shared => (word & SHARERS != 0).then(|| word - 1),
            LockMode::Exclusive => Some(word & !EXCLUSIVE),
        };
        self.0
            .fetch_update(Ordering::Release, Ordering::Relaxed, released)
            .is_ok_and(|old| released(old) == Some(QUEUED))
    }

    /// For the owner, who must try to take the lock for its queue after marking it.
    pub fn mark_queued(&self, queued: bool) {
        if queued {
            self.0.fetch_or(QUEUED, Ordering::Relaxed);
        } else {
            self.0.fetch_and(!QUEUED, Ordering::Relaxed);
        }
    }

    pub fn is_exclusive(&self) -> bool {
        self.0.load(Ordering::Relaxed) & EXCLUSIVE != 0
    }
}

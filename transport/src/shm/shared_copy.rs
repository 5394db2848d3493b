//! Two cores on one single copy: the reader fetches from the front, while an idle writer delivers from the back.
//!
//! The writer's part is over when [`SharedCopy::close`] returns.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::delivery::Delivery;

/// A side claims half of what is left, so that the two end together, but enough to be worth a system call.
pub const SMALLEST_CLAIM: usize = 128 << 10;

/// What nobody has claimed yet, and how the writer's latest claim stands.
#[derive(Clone, Copy)]
struct Claims {
    front: usize,
    back: usize,
    delivering: bool,
    failed: bool,
}

impl Claims {
    const DELIVERING: u64 = 1 << 48;
    const FAILED: u64 = 1 << 49;

    fn decode(word: u64) -> Self {
        let field = |shift: u32| (word >> shift) as usize & 0xff_ffff;
        Self {
            front: field(0),
            back: field(24),
            delivering: word & Self::DELIVERING != 0,
            failed: word & Self::FAILED != 0,
        }
    }

    fn share(self) -> usize {
        let left = self.back.saturating_sub(self.front);
        (left / 2).max(SMALLEST_CLAIM).next_multiple_of(4096).min(left)
    }
}

/// One for each ring. All zero, nothing is on offer.
#[repr(C, align(64))]
pub struct SharedCopy {
    claims: AtomicU64,
    /// Where the payload goes, in the reader's memory.
    room: AtomicUsize,
    /// The writer's latest claim.
    delivery: Delivery,
}

impl SharedCopy {
    /// The reader asks for help with `len` bytes. It must [`Self::close`] before the room is used for anything else.
    pub fn open(&self, room: usize, len: usize) {
        self.room.store(room, Relaxed);
        self.claims.store((len as u64) << 24, SeqCst);
    }

    /// How many further bytes from the front are the reader's to fetch. It is 0 once all are claimed.
    pub fn claim_front(&self) -> usize {
        let claim = |word| Some(word + Claims::decode(word).share() as u64);
        self.claims.fetch_update(SeqCst, SeqCst, claim).map_or(0, |word| Claims::decode(word).share())
    }

    /// Ends the help of process `pid`. True if it has delivered all that it claimed. A revoked writer is back from its
    /// delivery before it can make another offer.
    pub fn close(&self, pid: i32) -> bool {
        while self.claim_front() > 0 {}
        let claims = || Claims::decode(self.claims.load(SeqCst));
        self.delivery.await_end(pid, || claims().delivering) && !claims().failed
    }

    /// The writer delivers some of `payload`, in its own memory, to the process that `reader` names. False if there is
    /// nothing to do.
    pub fn deliver(&self, reader: impl FnOnce() -> Option<i32>, payload: Range<usize>) -> bool {
        let word = self.claims.load(SeqCst);
        let claims = Claims::decode(word);
        let len = claims.share();
        if len == 0 || claims.failed || claims.back > payload.len() {
            return false;
        }
        let Some(pid) = reader() else { return false };
        let start = claims.back - len;
        self.delivery.prepare(self.room.load(Relaxed).wrapping_add(start), len);
        let claimed = (word - ((len as u64) << 24)) | Claims::DELIVERING;
        if self.claims.compare_exchange(word, claimed, SeqCst, Relaxed).is_ok() {
            let outcome = self.delivery.write(pid, payload.start + start..payload.start + start + len);
            self.claims
                .fetch_xor(Claims::DELIVERING | if matches!(outcome, Ok(true)) { 0 } else { Claims::FAILED }, SeqCst);
            if let Err(error) = outcome {
                tracing::debug!("cannot write to the memory of process {pid}, so it fetches this frame alone: {error}");
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = 5 * SMALLEST_CLAIM + 7;

    fn opened(room: usize) -> SharedCopy {
        let copy = SharedCopy { claims: 0.into(), room: 0.into(), delivery: Delivery::default() };
        copy.open(room, LEN);
        copy
    }

    fn own_pid() -> i32 {
        std::process::id() as i32
    }

    #[test]
    fn the_writer_delivers_exactly_what_the_reader_has_not_claimed() {
        let (payload, mut room) = (vec![7u8; LEN], vec![0u8; LEN + 1]);
        let (from, copy) = (payload.as_ptr().expose_provenance(), opened(room.as_mut_ptr().expose_provenance()));
        assert!(!copy.deliver(|| Some(own_pid()), from..from + LEN - 1), "the reader asked for more than was offered");
        let claimed = copy.claim_front();
        while copy.deliver(|| Some(own_pid()), from..from + LEN) {}
        assert_eq!(copy.claim_front(), 0);
        // A sandbox may forbid the system call. The reader must then hear of it.
        let delivered = if copy.close(own_pid()) { LEN - claimed } else { 0 };
        assert_eq!(room, [vec![0; LEN - delivered], vec![7; delivered], vec![0]].concat());
    }

    #[test]
    fn a_failed_delivery_is_reported_and_none_follows_the_close() {
        let payload = vec![7u8; LEN];
        let (from, copy) = (payload.as_ptr().expose_provenance(), opened(0));
        assert!(copy.deliver(|| Some(own_pid()), from..from + LEN));
        assert!(!copy.close(own_pid()));
        let copy = opened(0);
        assert!(copy.close(own_pid()));
        assert!(!copy.deliver(|| Some(own_pid()), from..from + LEN));
    }
}

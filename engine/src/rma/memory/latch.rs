//! A short lock that counts the writes made under it. A reservation is such a count.

use super::sync::{AtomicU64, Ordering};

const TAKEN: u64 = 1;

/// The version, shifted left, and [`TAKEN`]. At a write per nanosecond the version repeats after 292 years.
#[derive(Default)]
#[repr(transparent)]
pub struct Latch(AtomicU64);

impl Latch {
    /// Takes it if it is free, and returns the version.
    #[inline]
    pub fn try_take(&self) -> Option<u64> {
        let seen = self.0.load(Ordering::Relaxed);
        // Pairs with the store in `release`.
        let taken = || self.0.compare_exchange(seen, seen | TAKEN, Ordering::Acquire, Ordering::Relaxed).is_ok();
        (seen & TAKEN == 0 && taken()).then_some(seen >> 1)
    }

    /// For its holder. A write ends all reservations, whatever bytes it stored.
    #[inline]
    pub fn release(&self, written: bool) {
        let version = self.0.load(Ordering::Relaxed) >> 1;
        self.0.store((version + u64::from(written)) << 1, Ordering::Release);
    }
}

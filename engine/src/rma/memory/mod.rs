//! A rank's part of a window, and how operations on it keep out of each other's way.
//!
//! Nothing here waits for long. A latch may be held by a process that is stopped or dead, so after a few tries an
//! operation gives up with [`Busy`], having changed nothing, and its caller finds a way to wait that a failure can end.

mod latch;
mod lock_word;
mod part;
pub(crate) mod racy;
mod word;
mod sync {
    pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
}

use std::{hint, thread};

pub use lock_word::LockMode;
pub(crate) use part::{Atomicity, Part};

/// A latch stayed taken.
pub(crate) struct Busy;

/// Tries, then spins, then yields the core up to `yields` times: the holder may be waiting for it.
#[inline]
pub(crate) fn retry<T>(yields: u32, mut attempt: impl FnMut() -> Option<T>) -> Result<T, Busy> {
    const SPINS: u32 = 8;
    for round in 0..SPINS + yields {
        match attempt() {
            Some(value) => return Ok(value),
            None if round < SPINS => (0..1 << round.min(4)).for_each(|_| hint::spin_loop()),
            None => thread::yield_now(),
        }
    }
    Err(Busy)
}

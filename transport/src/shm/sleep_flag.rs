//! The handshake by which a rank sleeps without missing a wake-up. `tests/sleep_model.rs` runs this file under loom.

use super::sync::{AtomicU32, Ordering, fence};

/// The sleeper wants to hear of new frames.
pub const FRAMES: u32 = 1;
/// The sleeper wants to hear of room in a ring that it found full.
pub const ROOM: u32 = 2;

/// One per rank, in memory that all its local peers map.
#[repr(transparent)]
pub struct SleepFlag(pub AtomicU32);

impl SleepFlag {
    /// The owner says what it is about to sleep for. It must look at its rings once more after this.
    pub fn raise(&self, wants: u32) {
        self.0.store(wants, Ordering::Relaxed);
        // Pairs with the fence in `claim`: either the owner sees the peer's news, or the peer sees this flag.
        fence(Ordering::SeqCst);
    }

    /// The owner is awake.
    pub fn lower(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    /// A peer has just published `news`. True if that peer must now wake the owner.
    #[inline]
    pub fn claim(&self, news: u32) -> bool {
        // Pairs with the fence in `raise`.
        fence(Ordering::SeqCst);
        self.0.load(Ordering::Relaxed) & news != 0 && self.0.swap(0, Ordering::Relaxed) != 0
    }
}

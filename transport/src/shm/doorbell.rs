//! One bit for each idle link of a rank, which its writer sets with the next frame.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Peers whose indices differ by this share a bit.
pub const DOORBELLS: u32 = 64 * 64;

#[repr(C, align(128))]
pub struct Doorbell {
    /// One bit for each of the words, so that the owner polls a single line.
    summary: AtomicU64,
    words: [AtomicU64; 64],
}

impl Doorbell {
    pub fn ring(&self, bit: u32) {
        let word = bit % DOORBELLS / 64;
        self.words[word as usize].fetch_or(1 << (bit % 64), SeqCst);
        self.summary.fetch_or(1 << word, SeqCst);
    }

    #[inline]
    pub fn is_rung(&self) -> bool {
        self.summary.load(Relaxed) != 0
    }

    /// Clears the bits, and visits those that were set.
    pub fn answer(&self, mut visit: impl FnMut(u32)) {
        for word in set_bits(self.summary.swap(0, SeqCst)) {
            set_bits(self.words[word as usize].swap(0, SeqCst)).for_each(|bit| visit(64 * word + bit));
        }
    }
}

fn set_bits(word: u64) -> impl Iterator<Item = u32> {
    let remainders = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    remainders.take_while(|&rest| rest != 0).map(u64::trailing_zeros)
}

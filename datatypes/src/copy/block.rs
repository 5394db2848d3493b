//! Moving one block, by code that is specialised for its length.

use super::loops::{Loop, prefetch, prevent_unrolling};

pub const LINE: usize = 64;

/// A way to move blocks of one length.
pub trait Block: Copy {
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8);

    /// Prefetches the cache lines of a block. Out-of-order execution hides the misses of small loads, but a store
    /// that misses holds up all later ones.
    #[inline(always)]
    fn prefetch<const PACK: bool>(self, at: *const u8, _packed: *const u8) {
        if !PACK {
            prefetch(at);
        }
    }
}

/// Exactly `N` bytes.
#[derive(Clone, Copy)]
pub struct Exactly<const N: usize>;

impl<const N: usize> Block for Exactly<N> {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        let (from, to) = if PACK { (at, packed) } else { (packed, at) };
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(from, N) }
    }
}

/// From `N` to `N + M` bytes, as the first `N` and the last `M`, which is at most `N`.
#[derive(Clone, Copy)]
pub struct Ends<const N: usize, const M: usize = N>(pub usize);

impl<const N: usize, const M: usize> Block for Ends<N, M> {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        // SAFETY: both moves lie within the block.
        unsafe {
            Exactly::<N>.transfer::<PACK>(at, packed);
            Exactly::<M>.transfer::<PACK>(at.add(self.0 - M), packed.add(self.0 - M));
        }
    }
}

/// Any length, by `memcpy`.
#[derive(Clone, Copy)]
pub struct Long(pub usize);

impl Block for Long {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        let (from, to) = if PACK { (at, packed) } else { (packed, at) };
        // SAFETY: the caller's promise.
        unsafe { super::copy_bytes(from, to, self.0) }
    }

    /// Only the first lines: the hardware prefetcher fetches the rest.
    #[inline(always)]
    fn prefetch<const PACK: bool>(self, at: *const u8, _packed: *const u8) {
        for line in 0..self.0.div_ceil(LINE).min(8) {
            prefetch(at.wrapping_add(line * LINE));
            prevent_unrolling();
        }
    }
}

/// Two blocks of a struct, of which the second starts at `offset` in memory and at `start` when packed.
#[derive(Clone, Copy)]
pub struct Pair<A, B> {
    pub first: A,
    pub second: B,
    pub offset: isize,
    pub start: usize,
}

impl<A: Block, B: Block> Block for Pair<A, B> {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        // SAFETY: the caller's promise covers both blocks.
        unsafe {
            self.first.transfer::<PACK>(at, packed);
            self.second.transfer::<PACK>(at.wrapping_offset(self.offset), packed.add(self.start));
        }
    }
}

/// Runs a loop over blocks of `len` bytes, in the version for that length.
#[inline(always)]
pub unsafe fn each<const PACK: bool>(len: usize, places: impl Loop) {
    // SAFETY: the caller's promise, and each kind of block gets a length that it can move.
    unsafe {
        match len {
            0 => {}
            1 => places.run::<PACK>(Exactly::<1>),
            2 => places.run::<PACK>(Exactly::<2>),
            3 => places.run::<PACK>(Exactly::<3>),
            4 => places.run::<PACK>(Exactly::<4>),
            8 => places.run::<PACK>(Exactly::<8>),
            12 => places.run::<PACK>(Exactly::<12>),
            16 => places.run::<PACK>(Exactly::<16>),
            24 => places.run::<PACK>(Exactly::<24>),
            5..8 => places.run::<PACK>(Ends::<4>(len)),
            9..16 => places.run::<PACK>(Ends::<8>(len)),
            17..=32 => places.run::<PACK>(Ends::<16>(len)),
            33..=48 => places.run::<PACK>(Ends::<32, 16>(len)),
            49..=64 => places.run::<PACK>(Ends::<32>(len)),
            _ => places.run::<PACK>(Long(len)),
        }
    }
}

/// Moves one block of any length.
#[inline(always)]
pub unsafe fn any<const PACK: bool>(at: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and each kind of block gets a length that it can move.
    unsafe {
        match len {
            4..=8 => Ends::<4>(len).transfer::<PACK>(at, packed),
            9..=16 => Ends::<8>(len).transfer::<PACK>(at, packed),
            17..=32 => Ends::<16>(len).transfer::<PACK>(at, packed),
            _ => Long(len).transfer::<PACK>(at, packed),
        }
    }
}

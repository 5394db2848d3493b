//! Blocks of one to a few cache lines, moved inline through the widest registers.

use crate::copy::block::{Block, Exactly, LINE, Long};
use crate::copy::loops::{Bodies, Loop, prevent_unrolling};

#[target_feature(enable = "avx512f")]
pub unsafe fn by_avx512<const PACK: bool>(bodies: Bodies) {
    let block = Lines(bodies.size);
    // SAFETY: the caller's promise.
    unsafe { bodies.run::<PACK>(block) }
}

#[target_feature(enable = "avx2")]
pub unsafe fn by_avx2<const PACK: bool>(bodies: Bodies) {
    let block = Lines(bodies.size);
    // SAFETY: the caller's promise.
    unsafe { bodies.run::<PACK>(block) }
}

/// A cache line or more, a line's worth at a time.
#[derive(Clone, Copy)]
struct Lines(usize);

impl Block for Lines {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        let (mut offset, last) = (0, self.0 - LINE);
        // SAFETY: all moves lie within the block.
        unsafe {
            while offset < last {
                Exactly::<LINE>.transfer::<PACK>(at.add(offset), packed.add(offset));
                offset += LINE;
                prevent_unrolling();
            }
            Exactly::<LINE>.transfer::<PACK>(at.add(last), packed.add(last));
        }
    }

    #[inline(always)]
    fn prefetch<const PACK: bool>(self, at: *const u8, packed: *const u8) {
        Long(self.0).prefetch::<PACK>(at, packed);
    }
}

//! Hints that fetch a cache line before it is needed. They never fault, whatever the address.

use std::arch::asm;

/// Takes a line away from the other core, so that a store to it will not wait.
#[inline(always)]
pub fn for_writing(line: *const u8) {
    // SAFETY: a hint changes no memory. Processors without this instruction treat it as a no-op.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    // SAFETY: a hint changes no memory.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("prfm pstl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
}

#[inline(always)]
pub fn for_reading(line: *const u8) {
    // SAFETY: a hint changes no memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    // SAFETY: a hint changes no memory.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
}

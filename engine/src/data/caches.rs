//! What this processor's caches mean for long copies, and a copy that goes past them.

use std::sync::LazyLock;

use ringmesh_transport::Terms;

/// From here on, data does not stay in the cache that a core has to itself.
const BEYOND_OWN_CACHE: usize = 2 << 20;
/// Below this, the system call that fetches a loan costs more than the copy that it saves.
const LEND_FROM: usize = 12 << 10;
/// The same where the two copies through the shared cache are cheap.
const LEND_FROM_WITH_FAST_CACHE: usize = 256 << 10;

/// Whether this much data would only push everything else out of the caches that are worth having.
#[inline]
pub fn is_beyond_caches(footprint: usize) -> bool {
    static FROM: LazyLock<usize> = LazyLock::new(|| if has_slow_shared_cache() { 0 } else { shared_cache() / 2 });
    footprint >= BEYOND_OWN_CACHE && footprint >= *FROM
}

/// The terms on which the receiver had better fetch `len` bytes, out of `footprint`, from their sender's memory. For a
/// reduction the kernel's copy is an extra pass, which only a slow cache repays.
#[inline]
pub fn loan_terms(len: usize, footprint: usize, reduced: bool, sender_is_busy: bool) -> Option<Terms> {
    if len < LEND_FROM {
        return None;
    }
    let needs_help = is_beyond_caches(footprint);
    let pays =
        if has_slow_shared_cache() { !(reduced && needs_help) } else { !reduced && len >= LEND_FROM_WITH_FAST_CACHE };
    pays.then_some(Terms { sender_is_busy, needs_help })
}

/// On Intel's servers one core gets little more from the shared cache, or from another core, than from memory.
pub fn has_slow_shared_cache() -> bool {
    #[cfg(target_arch = "x86_64")]
    static SLOW: LazyLock<bool> =
        LazyLock::new(|| std::is_x86_feature_detected!("avx512f") && ringmesh_datatypes::is_intel());
    #[cfg(not(target_arch = "x86_64"))]
    static SLOW: &bool = &false;
    *SLOW
}

fn shared_cache() -> usize {
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").unwrap_or_default();
    size.trim().strip_suffix('K').and_then(|kib| kib.parse::<usize>().ok()).map_or(32 << 20, |kib| kib << 10)
}

/// Like `ptr::copy_nonoverlapping`, but it does not first read the lines that it overwrites.
///
/// # Safety
/// As for that.
#[cfg(target_arch = "x86_64")]
pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    let head = to.align_offset(64).min(len);
    let end = head + (len - head) / 64 * 64;
    // SAFETY: all offsets are below `len`, and the streamed stores are aligned.
    unsafe {
        std::ptr::copy_nonoverlapping(from, to, head);
        for line in (head..end).step_by(64) {
            let (from, to) = (from.add(line).cast::<__m128i>(), to.add(line).cast::<__m128i>());
            let parts = [0, 1, 2, 3].map(|part| _mm_loadu_si128(from.add(part)));
            (0..4).for_each(|part| _mm_stream_si128(to.add(part), parts[part]));
        }
        std::ptr::copy_nonoverlapping(from.add(end), to.add(end), len - end);
        _mm_sfence();
    }
}

/// Arm cores notice a stream of whole lines by themselves.
#[cfg(not(target_arch = "x86_64"))]
pub use std::ptr::copy_nonoverlapping as stream;

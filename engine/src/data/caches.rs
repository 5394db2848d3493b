//! What this processor's caches mean for long copies, and a copy that goes past them.

use std::sync::LazyLock;

/// From here on, data does not stay in the cache that a core has to itself.
const BEYOND_OWN_CACHE: usize = 2 << 20;
/// Below this, the system call of a single copy costs more than the copy that it saves.
const SINGLE_COPY_FROM: usize = 12 << 10;
/// The same where the two copies through the shared cache are cheap.
const SINGLE_COPY_FROM_WITH_FAST_CACHE: usize = 256 << 10;

/// Whether this much data would only push everything else out of the caches that are worth having.
#[inline]
pub fn is_beyond_caches(footprint: usize) -> bool {
    static FROM: LazyLock<usize> = LazyLock::new(|| if has_slow_shared_cache() { 0 } else { shared_cache() / 2 });
    footprint >= BEYOND_OWN_CACHE && footprint >= *FROM
}

/// Whether the receiver had better fetch `len` bytes from their sender's memory. For a reduction the kernel's copy is
/// an extra pass, which only a slow cache repays.
pub fn single_copy_pays(len: usize, is_reduced: bool, is_beyond_caches: bool) -> bool {
    match has_slow_shared_cache() {
        true => len >= SINGLE_COPY_FROM && !(is_reduced && is_beyond_caches),
        false => len >= SINGLE_COPY_FROM_WITH_FAST_CACHE && !is_reduced,
    }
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

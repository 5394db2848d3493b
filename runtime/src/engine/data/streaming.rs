//! Copies that go past the caches, for data that would only push everything else out of them.

use std::io::Read;
use std::sync::OnceLock;

/// From here on, data does not stay in the cache that a core has to itself.
pub const BEYOND_CACHE: usize = 2 << 20;

/// Whether stores to this much data, at least [`BEYOND_CACHE`], had better go past the caches.
pub fn streaming_pays(footprint: usize) -> bool {
    static FROM: OnceLock<usize> = OnceLock::new();
    footprint >= *FROM.get_or_init(|| if has_slow_shared_cache() { BEYOND_CACHE } else { shared_cache() / 2 })
}

/// On Intel's servers one core gets little more from the shared cache than from memory.
fn has_slow_shared_cache() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::is_x86_feature_detected!("avx512f") && read("/proc/cpuinfo").contains("GenuineIntel");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn shared_cache() -> usize {
    let size = read("/sys/devices/system/cpu/cpu0/cache/index3/size");
    size.trim().strip_suffix('K').and_then(|kib| kib.parse::<usize>().ok()).map_or(32 << 20, |kib| kib << 10)
}

/// The start of a file, or nothing.
fn read(path: &str) -> String {
    let mut text = String::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(256).read_to_string(&mut text));
    text
}

/// Like `ptr::copy_nonoverlapping`, but it does not first read the lines that it overwrites.
///
/// # Safety
/// As for that.
#[cfg(target_arch = "x86_64")]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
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
pub use std::ptr::copy_nonoverlapping as copy;

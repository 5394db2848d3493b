//! A copy that goes past the caches.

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

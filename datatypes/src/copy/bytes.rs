//! Copying a long run of bytes.
//!
//! The C library and the kernel do that with `rep movsb`. On AMD's Zen 3 it is 15 times slower than usual when the
//! destination lies 1 to 31 bytes further into its page than the source, as from any aligned buffer to one of `malloc`.

/// The lengths for which the C library may use `rep movsb`.
#[cfg(target_arch = "x86_64")]
const REP_MOVSB_LENGTHS: std::ops::RangeInclusive<usize> = 2048..=1 << 20;

/// Whether AVX2 does better than `rep movsb`. It also measured a little faster at other distances.
#[cfg(target_arch = "x86_64")]
#[inline]
fn prefers_vectors() -> bool {
    static PREFERS: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| !super::x86::is_intel() && is_x86_feature_detected!("avx2"));
    *PREFERS
}

/// Like [`std::ptr::copy`], but avoids the slow case of `rep movsb`.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if REP_MOVSB_LENGTHS.contains(&len) && prefers_vectors() && from.addr().abs_diff(to.addr()) >= len {
        // SAFETY: the caller's promise; the two do not overlap, and the processor has AVX2.
        return unsafe { by_vectors(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(from, to, len) }
}

/// At least 128 bytes. All loads of a step come before its stores, which they would otherwise seem to depend on.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn by_vectors(from: *const u8, to: *mut u8, len: usize) {
    type Step = std::mem::MaybeUninit<[std::arch::x86_64::__m256i; 4]>;
    let last = len - size_of::<Step>();
    let step = |offset: usize| {
        // SAFETY: no offset is beyond `last`.
        unsafe { to.add(offset).cast::<Step>().write_unaligned(from.add(offset).cast::<Step>().read_unaligned()) };
        super::loops::prevent_unrolling();
    };
    step(0);
    (to.align_offset(64)..last).step_by(size_of::<Step>()).for_each(step);
    step(last);
}

#[cfg(test)]
mod tests {
    use super::copy_bytes;

    #[test]
    fn it_equals_a_plain_copy_at_any_alignment_and_with_overlap() {
        let before: Vec<u8> = (0..20_000u32).map(|index| (index % 251) as u8).collect();
        for len in [0, 127, 2047, 2048, 2049, 2175, 2176, 5000] {
            for (from, to) in (0..70).flat_map(|to| [(3, 8192 + to), (8192, to), (40, to)]) {
                let (mut ours, mut plain) = (before.clone(), before.clone());
                let base = ours.as_mut_ptr();
                // SAFETY: both ranges lie in the vector.
                unsafe { copy_bytes(base.add(from), base.add(to), len) };
                plain.copy_within(from..from + len, to);
                assert!(ours == plain, "{len} bytes from {from} to {to}");
            }
        }
    }
}

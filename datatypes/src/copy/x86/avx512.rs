//! The loops for AVX-512 with byte shuffles.

use std::arch::x86_64::*;

use super::bitmap::{Masks, WORD};
use super::shuffle::{Groups, Registers, Window};
use crate::copy::block::{Block, LINE, Long};
use crate::copy::loops::{LINES_AHEAD, Runs, prefetch};

/// Runs of different lengths. A mask in place of branches on the length leaves little to mispredict.
#[target_feature(enable = "avx512bw,bmi2")]
pub unsafe fn runs<const PACK: bool>(runs: Runs) {
    // SAFETY: the caller's promise, and the mask covers just the run.
    runs.each(|at, packed, len| unsafe {
        if len <= LINE {
            let (from, to) = if PACK { (at, packed) } else { (packed, at) };
            let mask = _bzhi_u64(u64::MAX, len as u32);
            _mm512_mask_storeu_epi8(to.cast(), mask, _mm512_maskz_loadu_epi8(mask, from.cast()));
        } else {
            Long(len).transfer::<PACK>(at, packed);
        }
    });
}

/// One mask for each 64 bytes from `at` on, with a bit for each word to move.
#[target_feature(enable = "avx512f,bmi2,popcnt")]
pub unsafe fn bitmap<const PACK: bool>(mut at: *mut u8, masks: Masks, mut packed: *mut u8) {
    masks.each(|mask| {
        let count = mask.count_ones();
        let front = _bzhi_u32(u32::MAX, count) as u16;
        prefetch(at.wrapping_add(LINES_AHEAD * LINE));
        // SAFETY: the caller's promise covers the words of `mask`, and as many packed ones.
        unsafe {
            if PACK {
                let words = _mm512_maskz_loadu_epi32(mask, at.cast());
                _mm512_mask_storeu_epi32(packed.cast(), front, _mm512_mask_compress_epi32(words, mask, words));
            } else {
                let words = _mm512_maskz_loadu_epi32(front, packed.cast());
                _mm512_mask_storeu_epi32(at.cast(), mask, _mm512_mask_expand_epi32(words, mask, words));
            }
        }
        (at, packed) = (at.wrapping_add(LINE), packed.wrapping_add(count as usize * WORD));
    });
}

/// `WIDTH` is that of the moves on the packed side.
#[target_feature(enable = "avx512vbmi,avx512bw")]
pub unsafe fn shuffle<const PACK: bool, const WIDTH: usize>(windows: &[Window], groups: Groups) {
    // SAFETY: the caller's promise.
    unsafe { groups.through::<PACK, Loaded<WIDTH>>(windows) }
}

#[derive(Clone, Copy)]
struct Loaded<const WIDTH: usize> {
    offset: isize,
    mask: u64,
    order: __m512i,
}

impl<const WIDTH: usize> Registers for Loaded<WIDTH> {
    #[inline(always)]
    unsafe fn load<const PACK: bool>(window: &Window) -> Self {
        // SAFETY: each table is one vector long.
        let order = unsafe { _mm512_loadu_si512(if PACK { &window.gather } else { &window.scatter }.as_ptr().cast()) };
        Loaded { offset: window.offset, mask: window.mask, order }
    }
}

impl<const WIDTH: usize> Block for Loaded<WIDTH> {
    /// At this speed packing waits for the packed lines, which the receiving core last held.
    #[inline(always)]
    fn prefetch<const PACK: bool>(self, at: *const u8, packed: *const u8) {
        prefetch(at);
        if PACK {
            let ahead = packed.wrapping_add(LINES_AHEAD / 2 * LINE);
            // SAFETY: every processor with AVX-512 has the instruction, which takes any address and changes nothing.
            unsafe { std::arch::asm!("prefetchw [{}]", in(reg) ahead, options(nostack, readonly, preserves_flags)) };
        }
    }

    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        let at = at.wrapping_offset(self.offset).cast();
        // SAFETY: the caller's promise covers the bytes of the mask, and `WIDTH` packed ones.
        unsafe {
            if PACK {
                let bytes = _mm512_permutexvar_epi8(self.order, _mm512_maskz_loadu_epi8(self.mask, at));
                match WIDTH {
                    32 => _mm256_storeu_si256(packed.cast(), _mm512_castsi512_si256(bytes)),
                    _ => _mm512_storeu_si512(packed.cast(), bytes),
                }
            } else {
                let bytes = match WIDTH {
                    32 => _mm512_zextsi256_si512(_mm256_loadu_si256(packed.cast())),
                    _ => _mm512_loadu_si512(packed.cast()),
                };
                _mm512_mask_storeu_epi8(at, self.mask, _mm512_permutexvar_epi8(self.order, bytes));
            }
        }
    }
}

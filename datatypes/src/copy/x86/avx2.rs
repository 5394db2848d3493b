//! The loops for AVX2, whose masks and permutations work on lanes of 4 bytes.

use std::arch::x86_64::*;

use super::shuffle::{Groups, Registers, Window};
use crate::copy::block::Block;

/// `WIDTH` is that of the moves on the packed side.
#[target_feature(enable = "avx2")]
pub unsafe fn shuffle<const PACK: bool, const WIDTH: usize>(windows: &[Window], groups: Groups) {
    // SAFETY: the caller's promise.
    unsafe { groups.through::<PACK, Loaded<WIDTH>>(windows) }
}

#[derive(Clone, Copy)]
struct Loaded<const WIDTH: usize> {
    offset: isize,
    mask: __m256i,
    order: __m256i,
}

impl<const WIDTH: usize> Registers for Loaded<WIDTH> {
    #[inline(always)]
    unsafe fn load<const PACK: bool>(window: &Window) -> Self {
        let table = if PACK { &window.gather } else { &window.scatter };
        // SAFETY: the caller has AVX2, and each table has more than 8 bytes.
        unsafe {
            // The sign of each lane is its bit of the mask.
            let shifts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
            let mask = _mm256_sllv_epi32(_mm256_set1_epi32(window.mask as i32), shifts);
            Loaded { offset: window.offset, mask, order: _mm256_cvtepu8_epi32(_mm_loadl_epi64(table.as_ptr().cast())) }
        }
    }
}

impl<const WIDTH: usize> Block for Loaded<WIDTH> {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        let at = at.wrapping_offset(self.offset).cast();
        // SAFETY: the caller's promise covers the lanes of the mask, and `WIDTH` packed bytes.
        unsafe {
            if PACK {
                let lanes = _mm256_permutevar8x32_epi32(_mm256_maskload_epi32(at, self.mask), self.order);
                match WIDTH {
                    16 => _mm_storeu_si128(packed.cast(), _mm256_castsi256_si128(lanes)),
                    _ => _mm256_storeu_si256(packed.cast(), lanes),
                }
            } else {
                let lanes = match WIDTH {
                    16 => _mm256_zextsi128_si256(_mm_loadu_si128(packed.cast())),
                    _ => _mm256_loadu_si256(packed.cast()),
                };
                _mm256_maskstore_epi32(at, self.mask, _mm256_permutevar8x32_epi32(lanes, self.order));
            }
        }
    }
}

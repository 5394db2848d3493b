//! AVX2 and AVX-512 code, chosen at run time. Masked moves let it work on whole vectors without touching a gap.
//!
//! It uses no gather or scatter instruction: on Ice Lake they measured no faster than plain loads and stores.

mod avx2;
mod avx512;
mod bitmap;
mod lines;
mod shuffle;

use std::ops::Range;
use std::sync::LazyLock;

use super::block::LINE;
use super::loops::{Bodies, Runs};
use super::portable;
use crate::layout::Repeat;
use bitmap::Bitmap;
use shuffle::Shuffle;

/// Up to this length a block is moved inline; beyond it the C library's `memcpy` is as fast.
const LONGEST_INLINE: usize = 1024;

/// Whether the processor is one of Intel's.
pub fn is_intel() -> bool {
    #[allow(unused_unsafe, reason = "older compilers need it")]
    // SAFETY: every x86-64 has the instruction.
    let vendor = unsafe { std::arch::x86_64::__cpuid(0) }.ebx;
    vendor.to_le_bytes() == *b"Genu"
}

/// The instructions in use. A value proves that the processor has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    Baseline,
    /// AMD's masked stores are microcoded before Zen 4, so only Intel's are fast.
    Avx2 {
        fast_masked_stores: bool,
    },
    /// With byte shuffles: Ice Lake, Zen 4 and later, which also keep their clock rate under it.
    Avx512,
}

impl Cpu {
    #[inline]
    pub fn detect() -> Cpu {
        static BEST: LazyLock<Cpu> = LazyLock::new(|| Cpu::all_usable()[0]);
        *BEST
    }

    /// Best first.
    pub fn all_usable() -> Vec<Cpu> {
        let avx2 = is_x86_feature_detected!("avx2");
        let avx512 = is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        let all = [
            (avx512, Cpu::Avx512),
            (avx2 && is_intel(), Cpu::Avx2 { fast_masked_stores: true }),
            (avx2, Cpu::Avx2 { fast_masked_stores: false }),
            (true, Cpu::Baseline),
        ];
        all.into_iter().filter_map(|(usable, cpu)| usable.then_some(cpu)).collect()
    }

    /// Moves bodies that are one run each.
    pub unsafe fn move_blocks<const PACK: bool>(self, bodies: Bodies) {
        // SAFETY: the caller's promise, and `self` proves the instructions.
        unsafe {
            match self {
                Cpu::Avx512 if (LINE..=LONGEST_INLINE).contains(&bodies.size) => lines::by_avx512::<PACK>(bodies),
                Cpu::Avx2 { .. } if (LINE..=LONGEST_INLINE).contains(&bodies.size) => lines::by_avx2::<PACK>(bodies),
                _ => portable::move_blocks::<PACK>(bodies),
            }
        }
    }

    pub unsafe fn move_runs<const PACK: bool>(self, runs: Runs) {
        // SAFETY: the caller's promise, and `self` proves the instructions.
        unsafe { if self == Cpu::Avx512 { avx512::runs::<PACK>(runs) } else { portable::move_runs::<PACK>(runs) } }
    }
}

/// The tables by which one loop of a layout is moved a vector at a time.
pub enum VectorPlan {
    Shuffle(Shuffle),
    Bitmap(Bitmap),
}

impl VectorPlan {
    /// A plan, if there is one that beats the portable loops.
    pub fn new(repeat: &Repeat, cpu: Cpu) -> Option<VectorPlan> {
        let bitmap = || Bitmap::new(repeat, cpu).map(VectorPlan::Bitmap);
        Shuffle::new(repeat, cpu).map(VectorPlan::Shuffle).or_else(bitmap)
    }

    /// Whether it is worth starting for so many bodies.
    pub fn suits<const PACK: bool>(&self, bodies: usize) -> bool {
        match self {
            VectorPlan::Shuffle(shuffle) => shuffle.suits::<PACK>(bodies),
            VectorPlan::Bitmap(_) => true,
        }
    }

    /// How many of the first bodies the portable loops move, so that the plan starts at an aligned address.
    pub fn unaligned_prefix(&self, repeat: &Repeat, at: *const u8, which: &Range<usize>) -> usize {
        match self {
            VectorPlan::Shuffle(shuffle) => shuffle.unaligned_prefix(repeat, at, which),
            VectorPlan::Bitmap(_) => 0,
        }
    }

    /// Moves most of the bodies `which` of `repeat`, the loop that it was made for, from the first on. Returns how many.
    pub unsafe fn run<const PACK: bool>(
        &self,
        repeat: &Repeat,
        at: *mut u8,
        which: Range<usize>,
        packed: *mut u8,
    ) -> usize {
        let bodies = Bodies { at, origins: &repeat.origins, which, packed, size: repeat.body.size };
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                VectorPlan::Shuffle(shuffle) => shuffle.run::<PACK>(bodies),
                VectorPlan::Bitmap(bitmap) => bitmap.run::<PACK>(bodies),
            }
        }
    }
}

//! Floats of 16 and 8 bits: converted to f32 a batch at a time, reduced there, and rounded back.

use std::mem::MaybeUninit;

use half::f16;

use super::isa::{Combine, Isa};
use super::rules;

/// Converts `count` values. The pointers are valid for them, at any alignment, and do not overlap.
type Convert = unsafe fn(into: *mut u8, from: *const u8, count: usize);

/// Three batches stay in the L1 cache.
const BATCH: usize = 256;

#[repr(align(64))]
struct Batch(MaybeUninit<[f32; BATCH]>);

impl Batch {
    fn new() -> Batch {
        Batch(MaybeUninit::uninit())
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// The conversions of one format.
#[derive(Debug)]
pub(super) struct Narrow {
    /// The bytes of one value.
    pub size: usize,
    pub widen: Convert,
    pub round: Convert,
}

impl Narrow {
    pub fn f16(isa: Isa) -> &'static Narrow {
        match isa {
            Isa::Portable => &Narrow { size: 2, widen: widen_f16, round: round_f16 },
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512 => &Narrow { size: 2, widen: x86::widen_f16, round: x86::round_f16 },
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => &Narrow { size: 2, widen: neon::widen_f16, round: neon::round_f16 },
        }
    }

    pub fn bf16(isa: Isa) -> &'static Narrow {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => &Narrow { size: 2, widen: x86::widen_bf16, round: x86::round_bf16 },
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => &Narrow { size: 2, widen: x86::widen_bf16_512, round: x86::round_bf16_512 },
            _ => &Narrow { size: 2, widen: widen_bf16, round: round_bf16 },
        }
    }

    /// # Safety
    ///
    /// As for [`super::Kernel::combine`]; `combine` is a loop on f32.
    pub unsafe fn combine(
        &self,
        combine: Combine,
        into: *mut u8,
        operands: [*const u8; 2],
        count: usize,
        wide: [bool; 3],
    ) {
        let (mut first, mut second) = (Batch::new(), Batch::new());
        let batches = [first.start(), second.start()];
        for at in (0..count).step_by(BATCH) {
            let len = BATCH.min(count - at);
            // SAFETY: `at + len` is within the caller's `count`, and `len` fits a batch.
            unsafe {
                let [left, right] = [0, 1].map(|side| {
                    if wide[1 + side] {
                        return operands[side].add(4 * at);
                    }
                    (self.widen)(batches[side], operands[side].add(self.size * at), len);
                    batches[side].cast_const()
                });
                if wide[0] {
                    combine(into.add(4 * at), left, right, len);
                } else {
                    combine(batches[0], left, right, len);
                    (self.round)(into.add(self.size * at), batches[0], len);
                }
            }
        }
    }

    /// # Safety
    ///
    /// `data` is valid for `count` values of this format.
    pub unsafe fn divide(&self, data: *mut u8, count: usize, ranks: usize) {
        let mut batch = Batch::new();
        for at in (0..count).step_by(BATCH) {
            let len = BATCH.min(count - at);
            // SAFETY: `at + len` is within the caller's `count`, and `len` fits a batch.
            unsafe {
                (self.widen)(batch.start(), data.add(self.size * at), len);
                rules::divide::<f32>(batch.start(), len, ranks);
                (self.round)(data.add(self.size * at), batch.start(), len);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn map<A, B>(into: *mut u8, from: *const u8, count: usize, convert: impl Fn(A) -> B) {
    for index in 0..count {
        // SAFETY: within the caller's `count` values of each type.
        unsafe { into.cast::<B>().add(index).write_unaligned(convert(from.cast::<A>().add(index).read_unaligned())) }
    }
}

/// Converts `LANES` values at a time with `vector`, and the rest with `tail`.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
unsafe fn map_vectors<const LANES: usize, A, B>(
    into: *mut u8,
    from: *const u8,
    count: usize,
    vector: impl Fn(A) -> B,
    tail: Convert,
) {
    let whole = count / LANES;
    // SAFETY: the vectors and the rest make up the caller's `count` values.
    unsafe {
        map(into, from, whole, vector);
        tail(into.add(whole * size_of::<B>()), from.add(whole * size_of::<A>()), count % LANES);
    }
}

unsafe fn widen_f16(into: *mut u8, from: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { map(into, from, count, f16::to_f32_const) }
}

unsafe fn round_f16(into: *mut u8, from: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { map(into, from, count, f16::from_f32_const) }
}

#[inline(always)]
unsafe fn widen_bf16(into: *mut u8, from: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { map(into, from, count, |bits: u16| u32::from(bits) << 16) }
}

/// Free of branches, unlike the conversion in `half`, so that it is vectorised.
#[inline(always)]
unsafe fn round_bf16(into: *mut u8, from: *const u8, count: usize) {
    let round = |value: f32| {
        let bits = value.to_bits();
        let nearest_even = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
        (if value.is_nan() { bits | 0x40_0000 } else { nearest_even } >> 16) as u16
    };
    // SAFETY: the caller's promise.
    unsafe { map(into, from, count, round) }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use super::map_vectors;

    #[target_feature(enable = "f16c")]
    pub unsafe fn widen_f16(into: *mut u8, from: *const u8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { map_vectors::<8, _, _>(into, from, count, |narrow| _mm256_cvtph_ps(narrow), super::widen_f16) }
    }

    #[target_feature(enable = "f16c")]
    pub unsafe fn round_f16(into: *mut u8, from: *const u8, count: usize) {
        let round = |wide| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(wide);
        // SAFETY: the caller's promise.
        unsafe { map_vectors::<8, _, _>(into, from, count, round, super::round_f16) }
    }

    /// Compiles a portable conversion again, with more instructions to choose from.
    macro_rules! recompiled {
        ($name:ident = $portable:ident with $features:literal) => {
            #[target_feature(enable = $features)]
            pub unsafe fn $name(into: *mut u8, from: *const u8, count: usize) {
                // SAFETY: the caller's promise.
                unsafe { super::$portable(into, from, count) }
            }
        };
    }

    recompiled!(widen_bf16 = widen_bf16 with "avx2");
    recompiled!(round_bf16 = round_bf16 with "avx2");
    recompiled!(widen_bf16_512 = widen_bf16 with "avx512bw,avx512vl");
    recompiled!(round_bf16_512 = round_bf16 with "avx512bw,avx512vl");
}

/// In assembly, because the oldest Rust that we support has no f16 intrinsics.
#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::{float32x4_t, uint16x4_t};
    use std::arch::asm;

    use super::map_vectors;

    pub unsafe fn widen_f16(into: *mut u8, from: *const u8, count: usize) {
        let widen = |narrow: uint16x4_t| {
            let wide: float32x4_t;
            // SAFETY: one NEON instruction from register to register.
            unsafe {
                asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) narrow, options(pure, nomem, nostack))
            };
            wide
        };
        // SAFETY: the caller's promise.
        unsafe { map_vectors::<4, _, _>(into, from, count, widen, super::widen_f16) }
    }

    pub unsafe fn round_f16(into: *mut u8, from: *const u8, count: usize) {
        let round = |wide: float32x4_t| {
            let narrow: uint16x4_t;
            // SAFETY: one NEON instruction from register to register.
            unsafe {
                asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) wide, options(pure, nomem, nostack))
            };
            narrow
        };
        // SAFETY: the caller's promise.
        unsafe { map_vectors::<4, _, _>(into, from, count, round, super::round_f16) }
    }
}

//! One loop, compiled for each instruction set, and the choice among them at run time.

use std::mem::MaybeUninit;

use super::rules::Rule;

/// Sets `into[i] = left[i] (op) right[i]`. Its safety rules are those of [`super::Kernel::combine`].
pub(super) type Combine = unsafe fn(into: *mut u8, left: *const u8, right: *const u8, count: usize);

/// An instruction set. Only those that [`Isa::available`] gives may be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Isa {
    /// What every CPU of the architecture has.
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Isa {
    /// The fastest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        [
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, has_avx2() && has_avx512()),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx2, has_avx2()),
            #[cfg(target_arch = "aarch64")]
            (Isa::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Isa::Portable, true),
        ]
        .into_iter()
        .filter_map(|(isa, present)| present.then_some(isa))
    }

    pub fn best() -> Isa {
        Isa::available().next().unwrap_or(Isa::Portable)
    }

    pub fn combine<T: Copy, R: Rule<T>>(self) -> Combine {
        // No vector instruction helps with 128-bit values, and this way none is compiled for them.
        if const { align_of::<T>() > 8 } {
            return one_by_one::<T, R>;
        }
        match self {
            Isa::Portable => in_chunks::<T, R>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => with_avx2::<T, R>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => with_avx512::<T, R>,
            // NEON is the architecture's baseline, so the plain loop is compiled to it.
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => in_chunks::<T, R>,
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")
}

#[cfg(target_arch = "x86_64")]
fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vl")
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn with_avx2<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { in_chunks::<T, R>(into, left, right, count) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512dq,avx512vl")]
unsafe fn with_avx512<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { in_chunks::<T, R>(into, left, right, count) }
}

/// A cache line of results. Computing it apart from `into` lets the compiler vectorise although `into` may be an operand.
type Chunk = [u8; 64];

#[inline(always)]
unsafe fn in_chunks<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, count: usize) {
    let per_chunk = size_of::<Chunk>() / size_of::<T>();
    let whole = count / per_chunk * size_of::<Chunk>();
    let mut at = 0;
    // SAFETY: all offsets lie within the caller's `count` values, and each chunk is filled before it is read.
    unsafe {
        while at < whole {
            let mut chunk = MaybeUninit::<Chunk>::uninit();
            each::<T, R>(chunk.as_mut_ptr().cast(), left.add(at), right.add(at), per_chunk);
            into.add(at).cast::<MaybeUninit<Chunk>>().write(chunk);
            at += size_of::<Chunk>();
            // Or else the compiler vectorises across chunks, with gathers and scatters that are 20 times slower.
            std::hint::black_box(());
        }
        if !count.is_multiple_of(per_chunk) {
            one_by_one::<T, R>(into.add(at), left.add(at), right.add(at), count % per_chunk);
        }
    }
}

/// Shared by all instruction sets, which keeps the code small.
#[inline(never)]
unsafe fn one_by_one<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { each::<T, R>(into, left, right, count) }
}

#[inline(always)]
unsafe fn each<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, count: usize) {
    for index in 0..count {
        // SAFETY: within the caller's `count` values, and any bits are a `T`.
        unsafe {
            let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
            into.cast::<T>().add(index).write_unaligned(R::apply(left.read_unaligned(), right.read_unaligned()));
        }
    }
}

//! The arithmetic of single values.

/// A real type for which every bit pattern is a value.
pub(super) trait Number: Copy + PartialOrd {
    fn from_bool(truth: bool) -> Self;
    fn is_nonzero(self) -> bool;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
    /// `ranks` is not 0.
    fn divided(self, ranks: usize) -> Self;
}

/// `$roomy` holds both a value and a number of ranks.
macro_rules! integers {
    ($($type:ty: $roomy:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn from_bool(truth: bool) -> Self { Self::from(truth) }
            #[inline(always)]
            fn is_nonzero(self) -> bool { self != 0 }
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn least(self, other: Self) -> Self { self.min(other) }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self { self.max(other) }
            #[inline(always)]
            fn divided(self, ranks: usize) -> Self { (self as $roomy / ranks as $roomy) as Self }
        }
    )*};
}

integers!(i8: i64, u8: u64, i16: i64, u16: u64, i32: i64, u32: u64, i64: i64, u64: u64, i128: i128, u128: u128);

pub(super) trait Float: Copy + PartialOrd {
    /// Spelled out, because the bits of `NAN` are not promised.
    const QUIET_NAN: Self;
    fn unordered(self, other: Self) -> bool;

    /// Which operand's payload a NaN inherits differs between instructions, so none is kept.
    #[inline(always)]
    fn canonical(self) -> Self {
        self.unless_nan_in(self, self)
    }

    #[inline(always)]
    fn unless_nan_in(self, a: Self, b: Self) -> Self {
        if a.unordered(b) { Self::QUIET_NAN } else { self }
    }
}

// The two are the same unless the operands are -0 and +0, or unordered.
#[inline(always)]
fn lesser_both_ways<T: Float>(a: T, b: T) -> [T; 2] {
    [if a < b { a } else { b }, if b < a { b } else { a }]
}

#[inline(always)]
fn greater_both_ways<T: Float>(a: T, b: T) -> [T; 2] {
    [if a > b { a } else { b }, if b > a { b } else { a }]
}

macro_rules! floats {
    ($($type:ty: $nan:literal),*) => {$(
        impl Float for $type {
            const QUIET_NAN: Self = Self::from_bits($nan);
            #[inline(always)]
            fn unordered(self, other: Self) -> bool { self.is_nan() | other.is_nan() }
        }

        impl Number for $type {
            #[inline(always)]
            fn from_bool(truth: bool) -> Self { Self::from(truth) }
            #[inline(always)]
            fn is_nonzero(self) -> bool { self != 0.0 }
            #[inline(always)]
            fn plus(self, other: Self) -> Self { (self + other).canonical() }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { (self - other).canonical() }
            #[inline(always)]
            fn times(self, other: Self) -> Self { (self * other).canonical() }
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                let [a, b] = lesser_both_ways(self, other);
                Self::from_bits(a.to_bits() | b.to_bits()).unless_nan_in(self, other)
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                let [a, b] = greater_both_ways(self, other);
                Self::from_bits(a.to_bits() & b.to_bits()).unless_nan_in(self, other)
            }
            #[inline(always)]
            fn divided(self, ranks: usize) -> Self { (self / ranks as Self).canonical() }
        }
    )*};
}

floats!(f32: 0x7fc0_0000, f64: 0x7ff8_0000_0000_0000);

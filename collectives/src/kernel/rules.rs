//! Each operation on one pair of values, as a type, so that a loop can be compiled for it.

use super::number::Number;

/// Every bit pattern of `T` must be a value.
pub(super) trait Rule<T> {
    fn apply(left: T, right: T) -> T;
}

/// Declares `struct $name`, with `$body` as its rule for `$type`.
macro_rules! rule {
    ($name:ident $(<$number:ident>)? for $type:ty: |$left:pat_param, $right:pat_param| $body:expr) => {
        pub(super) struct $name;

        impl$(<$number: Number>)? Rule<$type> for $name {
            #[inline(always)]
            fn apply($left: $type, $right: $type) -> $type {
                $body
            }
        }
    };
}

rule!(Sum<T> for T: |a, b| a.plus(b));
rule!(Product<T> for T: |a, b| a.times(b));
rule!(Min<T> for T: |a, b| a.least(b));
rule!(Max<T> for T: |a, b| a.greatest(b));
rule!(LogicalAnd<T> for T: |a, b| T::from_bool(a.is_nonzero() & b.is_nonzero()));
rule!(LogicalOr<T> for T: |a, b| T::from_bool(a.is_nonzero() | b.is_nonzero()));
rule!(LogicalXor<T> for T: |a, b| T::from_bool(a.is_nonzero() ^ b.is_nonzero()));
rule!(BitAnd for u8: |a, b| a & b);
rule!(BitOr for u8: |a, b| a | b);
rule!(BitXor for u8: |a, b| a ^ b);
rule!(ComplexProduct<T> for [T; 2]: |[a, b], [c, d]| [a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c))]);

/// # Safety
///
/// `data` is valid for `count` values, at any alignment.
pub(super) unsafe fn divide<T: Number>(data: *mut u8, count: usize, ranks: usize) {
    for index in 0..count {
        // SAFETY: within the caller's `count` values.
        unsafe {
            let value = data.cast::<T>().add(index);
            value.write_unaligned(value.read_unaligned().divided(ranks));
        }
    }
}

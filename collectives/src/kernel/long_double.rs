//! C's `long double` and Fortran's `REAL(16)`, in software: Rust has no such types, and the build needs no C compiler.

use std::cmp::Ordering;
use std::marker::PhantomData;

use rustc_apfloat::{Float, ieee};

use super::number::Number;

/// The 80-bit format of the x87.
#[cfg(target_arch = "x86_64")]
pub(super) type LongDouble = Soft<ieee::X87DoubleExtended>;
#[cfg(not(target_arch = "x86_64"))]
pub(super) type LongDouble = Quadruple;
/// IEEE binary128.
pub(super) type Quadruple = Soft<ieee::Quad>;

/// A value of format `F` in 16 bytes. Padding is ignored when read and zero when written.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Soft<F>(u128, PhantomData<F>);

impl<F: Float> Soft<F> {
    fn new(value: F) -> Self {
        Soft(if value.is_nan() { F::NAN } else { value }.to_bits(), PhantomData)
    }

    fn get(self) -> F {
        F::from_bits(self.0 & (u128::MAX >> (128 - F::BITS)))
    }
}

impl<F: Float> PartialEq for Soft<F> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<F: Float> PartialOrd for Soft<F> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

impl<F: Float> Number for Soft<F> {
    fn from_bool(truth: bool) -> Self {
        Soft::new(F::from_u128(truth.into()).value)
    }

    fn is_nonzero(self) -> bool {
        !self.get().is_zero()
    }

    fn plus(self, other: Self) -> Self {
        Soft::new((self.get() + other.get()).value)
    }

    fn minus(self, other: Self) -> Self {
        Soft::new((self.get() - other.get()).value)
    }

    fn times(self, other: Self) -> Self {
        Soft::new((self.get() * other.get()).value)
    }

    fn least(self, other: Self) -> Self {
        Soft::new(self.get().minimum(other.get()))
    }

    fn greatest(self, other: Self) -> Self {
        Soft::new(self.get().maximum(other.get()))
    }

    fn divided(self, ranks: usize) -> Self {
        Soft::new((self.get() / F::from_u128(ranks as u128).value).value)
    }
}

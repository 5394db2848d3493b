//! The two 8-bit floats of the Open Compute Project, to and from f32.

use super::narrow::{Narrow, map};

/// An 8-bit float. A finite result that is too large becomes the largest finite value, as on GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float8 {
    /// Four bits of exponent and three of fraction. It has no infinity, and goes up to 448.
    E4M3,
    /// Five bits of exponent and two of fraction: the upper half of an f16. It goes up to 57344.
    E5M2,
}

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;
const E5M2_INFINITY: u8 = 0x7c;
const F32_FRACTION_BITS: u32 = 23;
const F32_BIAS: u32 = 127;

impl Float8 {
    /// Both, in the order of their codes.
    pub const ALL: [Float8; 2] = [Self::E4M3, Self::E5M2];

    /// The name used in messages.
    pub const fn name(self) -> &'static str {
        match self {
            Self::E4M3 => "f8e4m3",
            Self::E5M2 => "f8e5m2",
        }
    }

    /// The bits of the fraction, the exponent's bias, and the code of the largest finite value.
    const fn layout(self) -> (u32, u32, u8) {
        match self {
            Self::E4M3 => (3, 7, 0x7e),
            Self::E5M2 => (2, 15, 0x7b),
        }
    }

    const fn decode(self, code: u8) -> f32 {
        let (fraction_bits, bias, largest) = self.layout();
        let magnitude = match code & !SIGN {
            E5M2_INFINITY if matches!(self, Self::E5M2) => f32::INFINITY,
            special if special > largest => f32::NAN,
            subnormal if subnormal >> fraction_bits == 0 => {
                subnormal as f32 * power_of_two(1 - (bias + fraction_bits) as i32)
            }
            normal => f32::from_bits(
                (normal as u32 + ((F32_BIAS - bias) << fraction_bits)) << (F32_FRACTION_BITS - fraction_bits),
            ),
        };
        if code & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to nearest, ties to even.
    #[inline(always)]
    fn encode(self, value: f32) -> u8 {
        let (fraction_bits, bias, largest) = self.layout();
        let (magnitude, dropped) = (value.abs(), F32_FRACTION_BITS - fraction_bits);
        let code = if magnitude < power_of_two(1 - bias as i32) {
            // In a sum with this number, the last bit has the weight of the least subnormal.
            let shifter = power_of_two(1 + dropped as i32 - bias as i32);
            (magnitude + shifter).to_bits() - shifter.to_bits()
        } else {
            let bits = magnitude.to_bits();
            let rounded = (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
            rounded - ((F32_BIAS - bias) << fraction_bits)
        };
        let sign = (value.to_bits() >> 24) as u8 & SIGN;
        match self {
            _ if value.is_nan() => NAN,
            Self::E5M2 if value.is_infinite() => sign | E5M2_INFINITY,
            _ => sign | code.min(largest.into()) as u8,
        }
    }

    pub(super) fn conversions(self) -> &'static Narrow {
        match self {
            Self::E4M3 => &Narrow { size: 1, widen: widen::<0>, round: round::<0> },
            Self::E5M2 => &Narrow { size: 1, widen: widen::<1>, round: round::<1> },
        }
    }
}

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((F32_BIAS as i32 + exponent) as u32) << F32_FRACTION_BITS)
}

/// The value of each code, by format.
static VALUES: [[f32; 256]; 2] = {
    let (mut values, mut index) = ([[0.0; 256]; 2], 0);
    while index < 2 * 256 {
        values[index / 256][index % 256] = Float8::ALL[index / 256].decode(index as u8);
        index += 1;
    }
    values
};

unsafe fn widen<const FORMAT: usize>(into: *mut u8, from: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { map(into, from, count, |code: u8| VALUES[FORMAT][usize::from(code)]) }
}

unsafe fn round<const FORMAT: usize>(into: *mut u8, from: *const u8, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { map(into, from, count, |value: f32| Float8::ALL[FORMAT].encode(value)) }
}

#[cfg(test)]
mod tests {
    use rustc_apfloat::ieee::{Float8E4M3FN, Float8E5M2, Single};
    use rustc_apfloat::{Float, FloatConvert};

    use super::Float8;

    fn convert<From: FloatConvert<To>, To: Float>(bits: u32) -> u32 {
        From::from_bits(bits.into()).convert(&mut false).value.to_bits() as u32
    }

    fn agrees_with<Reference: FloatConvert<Single>>(format: Float8, largest: f32)
    where
        Single: FloatConvert<Reference>,
    {
        for code in 0..=u8::MAX {
            let (ours, theirs) = (format.decode(code), f32::from_bits(convert::<Reference, Single>(code.into())));
            assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()), "{code:#x}");
        }
        // Every value, every tie, and their neighbours.
        for bits in (0..1u32 << 14).flat_map(|top| [top << 18, top << 18 | 1, top << 18 | 0x3_ffff]) {
            let value = f32::from_bits(bits);
            let kept =
                if value.is_infinite() && format == Float8::E5M2 { value } else { value.clamp(-largest, largest) };
            let wanted = if value.is_nan() { 0x7f } else { convert::<Single, Reference>(kept.to_bits()) };
            assert_eq!(u32::from(format.encode(value)), wanted, "{value:e}");
        }
    }

    #[test]
    fn conversions_agree_with_software_floats() {
        agrees_with::<Float8E4M3FN>(Float8::E4M3, 448.0);
        agrees_with::<Float8E5M2>(Float8::E5M2, 57344.0);
    }
}

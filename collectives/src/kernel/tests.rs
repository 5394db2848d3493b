//! Every instruction set against the portable loops, and those against the rules.

use half::{bf16, f16};
use ringmesh_datatypes::Basic;
use rustc_apfloat::ieee;

use super::isa::Isa;
use super::long_double::Soft;
use super::number::Number;
use super::{Kernel, Op};

const NARROW: [bool; 3] = [false; 3];

fn basics() -> impl Iterator<Item = Basic> {
    (0..=u8::MAX).filter_map(Basic::from_code)
}

/// Seeded bytes with long runs of 0x00 and 0xff, so that zeros, infinities, NaNs and ties are common.
fn bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut next = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 56) as u8
    };
    let mut bytes = Vec::new();
    while bytes.len() < len {
        match next() % 6 {
            0 => bytes.extend([0; 9]),
            1 => bytes.extend([0xff; 3]),
            2 => bytes.extend([0, 0, 0, 0, 0x80, 0x7f]),
            _ => bytes.extend([next(), next(), next()]),
        }
    }
    bytes.truncate(len);
    bytes
}

fn combined(kernel: Kernel, left: &[u8], right: &[u8], wide: [bool; 3]) -> Vec<u8> {
    let size = |wide| if wide { 4 } else { kernel.element_size() };
    let count = left.len() / size(wide[1]);
    assert_eq!(right.len(), count * size(wide[2]));
    let mut into = vec![0xaa; count * size(wide[0]) + 1];
    // SAFETY: each of the three holds `count` elements.
    unsafe { kernel.combine(into.as_mut_ptr(), left.as_ptr(), right.as_ptr(), count, wide) };
    assert_eq!(into.pop(), Some(0xaa), "wrote past the end");
    into
}

fn converted(kernel: Kernel, from: &[u8], to_wide: bool) -> Vec<u8> {
    let count = from.len() / if to_wide { 2 } else { 4 };
    let mut into = vec![0; count * if to_wide { 4 } else { 2 }];
    // SAFETY: both hold `count` elements.
    unsafe { kernel.convert(into.as_mut_ptr(), from.as_ptr(), count, to_wide) };
    into
}

fn averaged(basic: Basic, sums: &[u8], wide: bool, ranks: usize) -> Vec<u8> {
    let mut data = sums.to_vec();
    let count = data.len() / if wide { 4 } else { basic.size() };
    // SAFETY: `data` holds `count` elements.
    unsafe { Kernel::new(Op::Average, basic).unwrap().average(data.as_mut_ptr(), count, wide, ranks) };
    data
}

/// One pair, repeated so that both the vector loop and its tail see it.
fn apply<const N: usize>(op: Op, basic: Basic, left: [u8; N], right: [u8; N]) -> [u8; N] {
    let all = combined(Kernel::new(op, basic).unwrap(), &left.repeat(67), &right.repeat(67), NARROW);
    assert_eq!(all, all[..N].repeat(67));
    all[..N].try_into().unwrap()
}

#[test]
fn bits_depend_on_neither_cpu_nor_alignment_nor_pieces_nor_aliasing() {
    for (op, basic) in Op::ALL.into_iter().flat_map(|op| basics().map(move |basic| (op, basic))) {
        let Some(portable) = Kernel::using(Isa::Portable, op, basic) else { continue };
        let (size, count) = (basic.size(), 601);
        let (left, right) = (bytes(size * count + 1, 1), bytes(size * count + 3, 2));
        let (left, right) = (&left[1..], &right[3..]);
        let one_by_one = left.chunks(size).zip(right.chunks(size));
        let expected: Vec<u8> = one_by_one.flat_map(|(left, right)| combined(portable, left, right, NARROW)).collect();
        for isa in Isa::available() {
            let kernel = Kernel::using(isa, op, basic).unwrap();
            assert!(combined(kernel, left, right, NARROW) == expected, "{op:?} {basic:?} {isa:?}");
            assert!(combined(kernel, right, left, NARROW) == expected, "{op:?} {basic:?} {isa:?} does not commute");
            let (mut onto_left, mut onto_right) = (left.to_vec(), right.to_vec());
            let (a, b) = (onto_left.as_mut_ptr(), onto_right.as_mut_ptr());
            // SAFETY: all hold `count` elements, and the result is exactly an operand.
            unsafe {
                kernel.combine(a, a, right.as_ptr(), count, NARROW);
                kernel.combine(b, left.as_ptr(), b, count, NARROW);
            }
            assert!(onto_left == expected && onto_right == expected, "{op:?} {basic:?} {isa:?} in place");
        }
    }
}

#[test]
fn integers_match_wide_arithmetic() {
    let signed = [Basic::I8, Basic::I16, Basic::I32, Basic::I64, Basic::I128];
    for basic in signed.into_iter().chain([Basic::U8, Basic::U16, Basic::U32, Basic::U64, Basic::U128]) {
        let size = basic.size();
        let value = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        let order = |value: &u128| if signed.contains(&basic) { value ^ 1 << (8 * size - 1) } else { *value };
        let (left, right) = (bytes(size * 300, 3), bytes(size * 300, 4));
        for op in Op::ALL.into_iter().filter(|op| !matches!(op, Op::MinLocation | Op::MaxLocation)) {
            let results = combined(Kernel::new(op, basic).unwrap(), &left, &right, NARROW);
            for ((a, b), result) in
                left.chunks(size).map(value).zip(right.chunks(size).map(value)).zip(results.chunks(size))
            {
                let expected = match op {
                    Op::Product => a.wrapping_mul(b),
                    Op::Min => std::cmp::min_by_key(a, b, order),
                    Op::Max => std::cmp::max_by_key(a, b, order),
                    Op::LogicalAnd => u128::from(a != 0 && b != 0),
                    Op::LogicalOr => u128::from(a != 0 || b != 0),
                    Op::LogicalXor => u128::from((a != 0) != (b != 0)),
                    Op::BitAnd => a & b,
                    Op::BitOr => a | b,
                    Op::BitXor => a ^ b,
                    _ => a.wrapping_add(b),
                };
                assert_eq!(result, &expected.to_le_bytes()[..size], "{op:?} {basic:?} {a} {b}");
            }
        }
    }
}

#[test]
fn nan_wins_and_zeros_are_ordered() {
    fn check<const N: usize>(basic: Basic, encode: impl Fn(f32) -> [u8; N]) {
        let nan = f32::from_bits(0x7fc0_0000);
        let cases = [
            (Op::Min, 1.0, -nan, nan),
            (Op::Max, f32::INFINITY, -nan, nan),
            (Op::Min, 0.0, -0.0, -0.0),
            (Op::Max, 0.0, -0.0, 0.0),
            (Op::Min, -3.0, 2.0, -3.0),
            (Op::Max, -3.0, 2.0, 2.0),
            (Op::Sum, 1.5, -4.0, -2.5),
            (Op::Sum, f32::INFINITY, f32::NEG_INFINITY, nan),
            (Op::Product, 1.5, -4.0, -6.0),
            (Op::LogicalAnd, 0.5, -2.0, 1.0),
            (Op::LogicalOr, 0.0, -0.0, 0.0),
        ];
        for (op, a, b, expected) in cases {
            assert_eq!(apply(op, basic, encode(a), encode(b)), encode(expected), "{op:?} {basic:?} {a} {b}");
            assert_eq!(apply(op, basic, encode(b), encode(a)), encode(expected), "{op:?} {basic:?} {b} {a}");
        }
        assert_eq!(averaged(basic, &encode(-7.5), false, 3), encode(-2.5), "{basic:?}");
    }
    check(Basic::F16, |value| f16::from_f32(value).to_ne_bytes());
    check(Basic::BF16, |value| bf16::from_f32(value).to_ne_bytes());
    check(Basic::F32, f32::to_ne_bytes);
    check(Basic::F64, |value| f64::from(value).to_ne_bytes());
    check(Basic::LongDouble, long_double);
}

/// From the formats' definitions, for normal values, zeros, infinities and the quiet NaN.
fn long_double(value: f32) -> [u8; 16] {
    let bits = u128::from(value.to_bits());
    let exponent = match bits >> 23 & 0xff {
        0 => 0,
        0xff => 0x7fff,
        biased => biased + 16383 - 127,
    };
    let (top, fraction) = (bits >> 31 << 15 | exponent, bits & 0x7f_ffff);
    let x87 = top << 64 | u128::from(exponent != 0) << 63 | fraction << 40;
    if cfg!(target_arch = "x86_64") { x87 } else { top << 112 | fraction << 89 }.to_ne_bytes()
}

#[test]
fn long_doubles_keep_all_their_digits() {
    fn sum<F: rustc_apfloat::Float>(bits: [u128; 2]) -> u128 {
        // SAFETY: a `Soft` is a `u128`.
        let [a, b] = bits.map(|bits| unsafe { std::mem::transmute_copy::<u128, Soft<F>>(&bits) });
        // SAFETY: as above.
        unsafe { std::mem::transmute_copy(&a.plus(b)) }
    }
    // 1 plus its last digit. The x87 operand has rubbish in its padding.
    let x87 = |exponent: u128| exponent << 64 | 1 << 63;
    assert_eq!(sum::<ieee::X87DoubleExtended>([x87(0x3fff) | 0xdead << 90, x87(0x3fff - 63)]), x87(0x3fff) + 1);
    assert_eq!(sum::<ieee::Quad>([0x3fff << 112, (0x3fff - 112) << 112]), (0x3fff << 112) + 1);
}

#[test]
fn complex_numbers_multiply() {
    fn check<const N: usize>(basic: Basic, encode: impl Fn(f32) -> [u8; N]) {
        let pairs = |re, im| [encode(re), encode(im)].concat().repeat(19);
        let with = |op| combined(Kernel::new(op, basic).unwrap(), &pairs(1.0, 2.0), &pairs(3.0, -4.0), NARROW);
        assert_eq!(with(Op::Product), pairs(11.0, 2.0));
        assert_eq!(with(Op::Sum), pairs(4.0, -2.0));
        assert_eq!(averaged(basic, &pairs(4.0, -2.0), false, 4), pairs(1.0, -0.5));
    }
    check(Basic::Complex32, f32::to_ne_bytes);
    check(Basic::Complex64, |value| f64::from(value).to_ne_bytes());
    check(Basic::ComplexLongDouble, long_double);
}

#[test]
fn conversions_match_half_for_every_value_and_every_tie() {
    let narrow: Vec<u8> = (0..=u16::MAX).chain(0..3).flat_map(u16::to_ne_bytes).collect();
    let lows = [0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff];
    let wide = (0..=0xffff_u32).flat_map(|high| lows.map(|low| high << 16 | low)).chain(0..3).map(f32::from_bits);
    let wide_bytes: Vec<u8> = wide.clone().flat_map(f32::to_ne_bytes).collect();
    type Format = (Basic, fn([u8; 2]) -> f32, fn(f32) -> [u8; 2]);
    let formats: [Format; 2] = [
        (Basic::F16, |bytes| f16::from_ne_bytes(bytes).to_f32(), |value| f16::from_f32(value).to_ne_bytes()),
        (Basic::BF16, |bytes| bf16::from_ne_bytes(bytes).to_f32(), |value| bf16::from_f32(value).to_ne_bytes()),
    ];
    for (basic, widen, round) in formats {
        let rounded: Vec<u8> = wide.clone().flat_map(round).collect();
        for isa in Isa::available() {
            let kernel = Kernel::using(isa, Op::Sum, basic).unwrap();
            assert!(converted(kernel, &wide_bytes, false) == rounded, "{basic:?} {isa:?}");
            for (&from, &got) in narrow.as_chunks().0.iter().zip(converted(kernel, &narrow, true).as_chunks().0) {
                let (got, expected) = (f32::from_ne_bytes(got), widen(from));
                assert!(
                    got.to_bits() == expected.to_bits() || (got.is_nan() && expected.is_nan()),
                    "{basic:?} {isa:?}"
                );
            }
        }
    }
}

#[test]
fn any_operand_and_the_result_may_be_wide() {
    for basic in [Basic::F16, Basic::BF16] {
        let kernel = Kernel::new(Op::Sum, basic).unwrap();
        let narrow = [bytes(2 * 700, 5), bytes(2 * 700, 6)];
        let wide = narrow.clone().map(|operand| converted(kernel, &operand, true));
        let sum = combined(Kernel::new(Op::Sum, Basic::F32).unwrap(), &wide[0], &wide[1], NARROW);
        for widths in (0..8).map(|bits| [bits & 1 != 0, bits & 2 != 0, bits & 4 != 0]) {
            let operand = |side: usize| if widths[1 + side] { &wide[side] } else { &narrow[side] };
            let expected = if widths[0] { sum.clone() } else { converted(kernel, &sum, false) };
            assert!(combined(kernel, operand(0), operand(1), widths) == expected, "{basic:?} {widths:?}");
        }
    }
}

#[test]
fn sixteen_bit_sums_round_once() {
    for (basic, large) in [(Basic::BF16, 256.0_f32), (Basic::F16, 2048.0)] {
        let kernel = Kernel::new(Op::Sum, basic).unwrap();
        let narrow = |value: f32| converted(kernel, &value.to_ne_bytes(), false);
        let add_one = |sum: Vec<u8>, into_wide| combined(kernel, &sum, &narrow(1.0), [into_wide, true, false]);
        let sum = [true, true, true, false].into_iter().fold(large.to_ne_bytes().to_vec(), add_one);
        assert_eq!(sum, narrow(large + 4.0));
        assert_eq!(averaged(basic, &(large + 1.0).to_ne_bytes(), true, 2), (large / 2.0 + 0.5).to_ne_bytes());
        assert!(kernel.widens() && !Kernel::new(Op::Max, basic).unwrap().widens());
    }
}

#[test]
fn integer_averages_go_toward_zero() {
    assert_eq!(averaged(Basic::I32, &(-7_i32).to_ne_bytes(), false, 2), (-3_i32).to_ne_bytes());
    assert_eq!(averaged(Basic::U64, &u64::MAX.to_ne_bytes(), false, 2), (u64::MAX / 2).to_ne_bytes());
    // More ranks than the type can count.
    assert_eq!(averaged(Basic::I8, &[0x80, 127], false, 128), [0xff, 0]);
    assert_eq!(averaged(Basic::U8, &[255], false, 256), [0]);
}

#[test]
fn locations_break_ties_by_index_and_let_nan_win() {
    let pair = |(value, index): (f64, i16)| [&value.to_ne_bytes()[..], &index.to_ne_bytes()].concat();
    let left = [(5.0, 1), (2.0, 1), (3.0, 7), (f64::NAN, 9), (f64::NAN, 4), (0.0, 1)];
    let right = [(3.0, 0), (4.0, 0), (3.0, -2), (1.0, 0), (f64::NAN, 3), (-0.0, 2)];
    for (op, from_left) in [(Op::MaxLocation, [0, 3, 5]), (Op::MinLocation, [1, 3, 5])] {
        let kernel = Kernel::located(op, Basic::F64, Basic::I16).unwrap();
        let expected: Vec<u8> =
            (0..6).flat_map(|i| pair(if from_left.contains(&i) { left[i] } else { right[i] })).collect();
        let (left, right) = (left.map(pair).concat(), right.map(pair).concat());
        assert_eq!(kernel.element_size(), 10);
        assert_eq!(combined(kernel, &left, &right, NARROW), expected);
        assert_eq!(combined(kernel, &right, &left, NARROW), expected);
    }
}

#[test]
fn meaningless_pairs_have_no_kernel() {
    let refused = [
        (Op::Sum, Basic::Byte),
        (Op::Sum, Basic::Bool),
        (Op::BitOr, Basic::F32),
        (Op::BitOr, Basic::F16),
        (Op::Max, Basic::Complex64),
        (Op::MinLocation, Basic::I32),
    ];
    assert!(refused.into_iter().all(|(op, basic)| Kernel::new(op, basic).is_none()));
    assert!(Kernel::located(Op::Sum, Basic::I32, Basic::I32).is_none());
    assert!(Kernel::located(Op::MinLocation, Basic::Complex32, Basic::I32).is_none());
    assert_eq!(apply(Op::BitXor, Basic::Bool, [2], [0]), [1]);
    assert!(Op::ALL.into_iter().all(|op| Op::from_code(op as u8) == Some(op)) && Op::from_code(13).is_none());
}

//! The data of a measurement, and what it must become, worked out without the runtime's reduction loops.

use ringmesh::{Receivable, bf16, f16};

use super::Op;

/// The data repeats after this many elements. A prime, so that a misplaced chunk does not go unseen.
pub(super) const PERIOD: usize = 251;

pub(super) trait Number: Receivable<Item = Self> + PartialEq {
    /// Wrapped or rounded.
    fn from_whole(value: i64) -> Self;
    fn average(sum: i64, ranks: usize) -> Self;
}

macro_rules! integers {
    ($($of:ty),*) => {$(
        impl Number for $of {
            fn from_whole(value: i64) -> Self {
                value as Self
            }

            fn average(sum: i64, ranks: usize) -> Self {
                (sum as Self as i64 / ranks as i64) as Self
            }
        }
    )*};
}

macro_rules! floats {
    ($($of:ty: $accumulator:ty, $round:expr;)*) => {$(
        impl Number for $of {
            fn from_whole(value: i64) -> Self {
                $round(value as $accumulator)
            }

            fn average(sum: i64, ranks: usize) -> Self {
                $round(sum as $accumulator / ranks as $accumulator)
            }
        }
    )*};
}

integers!(i8, u8, i16, u16, i32, u32, i64, u64);
floats! {
    f16: f32, f16::from_f32;
    bf16: f32, bf16::from_f32;
    f32: f32, f32::from;
    f64: f64, f64::from;
}

/// Small whole numbers, whose sums and products are exact in any order.
fn value(op: Option<Op>, rank: usize, index: usize) -> i64 {
    let mixed = ((index + 1) * (2 * rank + 3) % PERIOD) as i64;
    match op {
        Some(Op::Prod) if rank < 4 || rank == index => 1 + mixed % 3,
        Some(Op::Prod) => 1,
        _ => 1 + (mixed + rank as i64) % 100,
    }
}

/// One period of the input of `rank`.
pub(super) fn input<T: Number>(op: Option<Op>, rank: usize) -> Vec<T> {
    (0..PERIOD).map(|index| T::from_whole(value(op, rank, index))).collect()
}

/// One period of the reduction over the first `terms` of `ranks` ranks.
pub(super) fn reduced<T: Number>(op: Op, terms: usize, ranks: usize) -> Vec<T> {
    let combine = |a: i64, b: i64| match op {
        Op::Sum | Op::Avg => a + b,
        Op::Prod => a.wrapping_mul(b),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
    };
    let whole = |index| (0..terms).map(|rank| value(Some(op), rank, index)).reduce(combine).unwrap_or(0);
    (0..PERIOD).map(whole).map(|all| if op == Op::Avg { T::average(all, ranks) } else { T::from_whole(all) }).collect()
}

pub(super) fn fill<T: Copy>(data: &mut [T], period: &[T]) {
    data.chunks_mut(PERIOD).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
}

/// How many elements differ from the repeated `period`, of which the first `skipped` are left out.
pub(super) fn count_wrong<T: Number>(data: &[T], mut period: Vec<T>, skipped: usize) -> u64 {
    period.rotate_left(skipped % PERIOD);
    let wrong_in = |chunk: &[T]| chunk.iter().zip(&period).filter(|(got, due)| got != due).count() as u64;
    data.chunks(PERIOD).map(wrong_in).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_and_misplaced_elements_are_counted() {
        let mut data = vec![0f32; 1000];
        fill(&mut data, &input(None, 2));
        assert_eq!(count_wrong(&data[300..], input(None, 2), 300), 0);
        assert!(count_wrong(&data[256..], input(None, 2), 0) > 700);
        assert!(count_wrong(&data, input(None, 3), 0) > 900);
        data[999] = f32::NAN;
        assert_eq!(count_wrong(&data, input(None, 2), 0), 1);
    }
}

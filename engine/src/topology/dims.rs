//! The most even grid for a number of ranks.

use std::cmp::Reverse;

use crate::{Error, ErrorKind, Result};

/// A `u32` has at most this many prime factors, so further dimensions are all 1.
const MOST_FACTORS: usize = 31;

struct Search {
    /// Ascending.
    divisors: Vec<u64>,
    chosen: Vec<u64>,
    best: Option<Vec<u64>>,
}

impl Search {
    /// Tries the ways to make `rest` from `count` more factors, none larger than the one before.
    fn extend(&mut self, rest: u64, count: usize) {
        let spread = |factors: &[u64]| factors[0] - factors[factors.len() - 1];
        if count == 0 {
            // Of two with the same spread, the one whose small factors are larger is the more even.
            let rating = |factors: &[u64]| (spread(factors), Reverse(Vec::from_iter(factors.iter().rev().copied())));
            if self.best.as_deref().is_none_or(|best| rating(&self.chosen) < rating(best)) {
                self.best = Some(self.chosen.clone());
            }
            return;
        }
        let limit = self.chosen.last().copied().unwrap_or(rest);
        for position in 0..self.divisors.partition_point(|&divisor| divisor <= limit) {
            let factor = self.divisors[position];
            if !rest.is_multiple_of(factor) || factor.saturating_pow(count as u32) < rest {
                continue;
            }
            self.chosen.push(factor);
            // To match the best so far, all later factors must be at least this large.
            let least = self.best.as_deref().map_or(0, |best| self.chosen[0].saturating_sub(spread(best)));
            if least.saturating_pow(count as u32 - 1) <= rest / factor {
                self.extend(rest / factor, count - 1);
            }
            self.chosen.pop();
        }
    }
}

/// `count` factors of `product`, the largest first, with the least difference between the first and the last.
fn factorize(product: u64, count: usize) -> Vec<u64> {
    let low = (1..=product.isqrt()).filter(|&divisor| product.is_multiple_of(divisor));
    let mut divisors: Vec<_> = low.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { divisors, chosen: Vec::new(), best: None };
    search.extend(product, count.min(MOST_FACTORS));
    let mut factors = search.best.unwrap_or_default();
    factors.resize(count, 1);
    factors
}

/// Replaces each 0 in `dims` so that their product is `ranks`, as evenly as possible and the largest first.
pub fn fill_dims(ranks: u32, dims: &mut [usize]) -> Result<()> {
    let (ranks, fixed) = (u64::from(ranks), dims.iter().fold(1_u64, |all, &dim| all.saturating_mul(dim.max(1) as u64)));
    let free = Vec::from_iter(dims.iter_mut().filter(|dim| **dim == 0));
    if ranks == 0 || !ranks.is_multiple_of(fixed) || (free.is_empty() && ranks != fixed) {
        let text = format!("{ranks} ranks do not fill a grid whose given dimensions make {fixed}");
        return Err(Error::new(ErrorKind::InvalidArgument, text));
    }
    let factors = factorize(ranks / fixed, free.len());
    free.into_iter().zip(factors).for_each(|(dim, factor)| *dim = factor as usize);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::factorize;

    #[test]
    fn grids_are_as_even_as_possible() {
        assert_eq!(factorize(72, 2), [9, 8]);
        assert_eq!(factorize(360, 3), [10, 6, 6]);
        assert_eq!(factorize(5040, 3), [21, 16, 15]);
        assert_eq!(factorize(98784, 5), [14, 14, 9, 8, 7]);
        assert_eq!(factorize(7, 3), [7, 1, 1]);
        assert!(factorize(1, 0).is_empty());
        assert_eq!(factorize(1 << 30, 40), [[2; 30].as_slice(), &[1; 10]].concat());
        assert_eq!(factorize(2_095_133_040, 6).iter().product::<u64>(), 2_095_133_040);
    }

    #[test]
    fn three_dimensions_match_an_exhaustive_search() {
        for product in 1..300_u64 {
            let pairs = (1..=product).flat_map(|first| (1..=first).map(move |last| (first, last)));
            let fits = |&(first, last): &(u64, u64)| {
                product.is_multiple_of(first * last) && (last..=first).contains(&(product / first / last))
            };
            let factors = factorize(product, 3);
            assert_eq!(factors.iter().product::<u64>(), product);
            assert_eq!(Some(factors[0] - factors[2]), pairs.filter(fits).map(|(first, last)| first - last).min());
        }
    }
}

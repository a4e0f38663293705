//! The loops as a careful Rust programmer would write them, for one thread.

use std::collections::HashMap;
use std::f64::consts::FRAC_1_SQRT_2;

pub fn map_filter_sum(numbers: &[i64], least: i64) -> i64 {
    numbers.iter().map(|x| x * 3 + 1).filter(|x| *x > least).sum()
}

/// Rust never reorders a float sum, so the partial sums that let it use SIMD are written out.
pub fn dot(xs: &[f64], ys: &[f64]) -> f64 {
    const LANES: usize = 32;
    let ((x_blocks, x_rest), (y_blocks, y_rest)) = (xs.as_chunks::<LANES>(), ys.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (x, y) in x_blocks.iter().zip(y_blocks) {
        for lane in 0..LANES {
            sums[lane] += x[lane] * y[lane];
        }
    }
    sums.iter().sum::<f64>() + x_rest.iter().zip(y_rest).map(|(x, y)| x * y).sum::<f64>()
}

pub fn histogram(numbers: &[i64], bins: usize) -> Vec<i64> {
    let mut counts = vec![0; bins];
    for x in numbers {
        counts[(x >> 20) as usize] += 1;
    }
    counts
}

pub fn word_count<'a>(
    text: &'a [u8],
    offsets: &[i32],
) -> HashMap<&'a [u8], i64, foldhash::fast::RandomState> {
    let mut counts = HashMap::default();
    for bounds in offsets.windows(2) {
        *counts.entry(&text[bounds[0] as usize..bounds[1] as usize]).or_insert(0) += 1;
    }
    counts
}

/// The price of each European call option.
pub fn black_scholes(spots: &[f64], strikes: &[f64], years: &[f64], rate: f64, volatility: f64) -> Vec<f64> {
    let normal = |x: f64| 0.5 + 0.5 * libm::erf(x * FRAC_1_SQRT_2);
    let price = |((spot, strike), years): ((&f64, &f64), &f64)| {
        let spread = volatility * years.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
        spot * normal(d1) - strike * (-rate * years).exp() * normal(d1 - spread)
    };
    spots.iter().zip(strikes).zip(years).map(price).collect()
}

/// Equal integers cannot be told apart, so the faster, unstable sort will do.
pub fn sort(numbers: &[i64]) -> Vec<i64> {
    let mut sorted = numbers.to_vec();
    sorted.sort_unstable();
    sorted
}

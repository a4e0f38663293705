//! `exp` and `log` of a block of `f64`, in SIMD, with the very bits that the C library gives.
//!
//! glibc's sources bound the error of both by 0.52 of the last place. So it rounds correctly unless the exact value
//! is nearly halfway between two floats. We compute each value to more bits than fit, keep those that are far from
//! halfway, and call the library for the rest, which are about one in fifteen.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{Level, dispatch};

use super::BLOCK_ROWS;
use super::bits::BlockBits;

/// What `LN_2` lacks of the logarithm of two.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// The library's error before it rounds, and that of our cut-off series, in units of the last place.
const DOUBT: f64 = 0.025;

/// A bound on the relative error of the few roundings in the tail of a series.
const TAIL_ERROR: f64 = 4.0 * f64::EPSILON;

/// With fewer live rows in a word of the mask, calling the library for each is quicker.
const FEWEST_FOR_SIMD: u32 = 12;

/// A value as a sum that is not yet rounded. Only `tail`, a part of `low`, has an error to speak of. It is NaN
/// where the library is to decide.
struct Sum {
    high: f64,
    low: f64,
    tail: f64,
}

impl Sum {
    /// The nearest float, and whether the library is sure to choose it too.
    #[inline(always)]
    fn rounded(self) -> (f64, bool) {
        let (value, rest) = exact_sum(self.high, self.low);
        let binade = f64::from_bits(value.abs().to_bits() >> FRACTION_BITS << FRACTION_BITS);
        let error = self.tail.abs().mul_add(TAIL_ERROR, rest.abs());
        // Floats lie closer together below a power of two than above it.
        (value, (error < binade * ((0.5 - DOUBT) * f64::EPSILON)) & (value.abs() != binade))
    }
}

/// The rounded sum, and what it lacks. `larger` is zero, or has no smaller an exponent.
#[inline(always)]
fn exact_sum(larger: f64, smaller: f64) -> (f64, f64) {
    let sum = larger + smaller;
    (sum, (larger - sum) + smaller)
}

/// The coefficients are those of the lowest power first. Estrin's scheme sums them in pairs, as a tree, so that few
/// steps wait for each other.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, mut terms: [f64; N]) -> f64 {
    let mut power = x;
    for level in 0..N.next_power_of_two().ilog2() {
        for pair in 0..N / 2 {
            let (low, high) = ((2 * pair) << level, (2 * pair + 1) << level);
            if high < N {
                terms[low] = terms[high].mul_add(power, terms[low]);
            }
        }
        power *= power;
    }
    terms[0]
}

/// `2^k * exp(r)`, from Taylor's series for `|r| < 0.35`.
#[inline(always)]
fn exp(x: f64) -> Sum {
    /// Adding it rounds to a whole number, which is then in the low bits.
    const ROUNDER: f64 = (3u64 << (FRACTION_BITS - 1)) as f64;
    const FROM_THIRD_POWER: [f64; 12] = {
        let (mut coefficients, mut factorial, mut power) = ([0.0; 12], 2.0, 3);
        while power < 15 {
            factorial *= power as f64;
            coefficients[power - 3] = 1.0 / factorial;
            power += 1;
        }
        coefficients
    };
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let r = k.mul_add(-LN_2, x);
    let square = r * r;
    let (linear, linear_rest) = exact_sum(1.0, r);
    let (high, high_rest) = exact_sum(linear, 0.5 * square);
    let tail = square * r * polynomial(r, FROM_THIRD_POWER);
    let low = tail + r.mul_add(r, -square).mul_add(0.5, linear_rest + high_rest);
    let two_to_k = f64::from_bits((rounded.to_bits() << FRACTION_BITS).wrapping_add(1f64.to_bits()));
    // Within these bounds, no term that matters underflows.
    let scale = if x.abs() < 500.0 { two_to_k } else { f64::NAN };
    Sum { high: high * scale, low: (high + low).mul_add(k * -LN_2_REST, low) * scale, tail: tail * scale }
}

/// `k * log(2) + 2 * atanh(s)`, from the series for `|s| < 0.18`.
#[inline(always)]
fn log(x: f64) -> Sum {
    const FROM_THIRD_POWER: [f64; 11] = {
        let (mut coefficients, mut term) = ([0.0; 11], 0);
        while term < 11 {
            coefficients[term] = 2.0 / (2 * term + 3) as f64;
            term += 1;
        }
        coefficients
    };
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> FRACTION_BITS << FRACTION_BITS;
    let k = f64::from((exponent >> 32) as i32 >> (FRACTION_BITS - 32));
    let above_one = f64::from_bits(x.to_bits().wrapping_sub(exponent)) - 1.0;
    let (divisor, divisor_rest) = exact_sum(2.0, above_one);
    let inverse = 1.0 / divisor;
    let s = above_one * inverse;
    let s_rest = s.mul_add(-divisor_rest, s.mul_add(-divisor, above_one)) * inverse;
    let (square, whole) = (s * s, k * LN_2);
    let (high, high_rest) = exact_sum(whole, 2.0 * s);
    let rests = k.mul_add(LN_2_REST, k.mul_add(LN_2, -whole)) + high_rest;
    let tail = s * square * polynomial(square, FROM_THIRD_POWER);
    let low = tail + s_rest.mul_add(polynomial(square, [2.0; 3]), rests);
    Sum { high: if (f64::MIN_POSITIVE..=f64::MAX).contains(&x) { high } else { f64::NAN }, low, tail }
}

/// Replaces each live value with a function of it. Others may change too.
#[inline(always)]
fn map_live(
    values: &mut [f64],
    live: Option<&BlockBits>,
    quick: impl Fn(f64) -> Sum,
    library: impl Fn(f64) -> f64,
) {
    let mut left: BlockBits = live.copied().unwrap_or([u64::MAX; _]);
    for (values, left) in values.as_chunks_mut::<64>().0.iter_mut().zip(&mut left) {
        if left.count_ones() >= FEWEST_FOR_SIMD {
            // In two short loops, the CPU overlaps more values than in one.
            let [mut highs, mut lows, mut tails] = [[0.0; 64]; 3];
            for (at, value) in values.iter().enumerate() {
                Sum { high: highs[at], low: lows[at], tail: tails[at] } = quick(*value);
            }
            let mut unsure = 0;
            for (bit, value) in values.iter_mut().enumerate() {
                let (result, is_sure) = Sum { high: highs[bit], low: lows[bit], tail: tails[bit] }.rounded();
                *value = if is_sure { result } else { *value };
                unsure |= u64::from(!is_sure) << bit;
            }
            *left &= unsure;
        }
    }
    for (values, mut left) in values.chunks_mut(64).zip(left) {
        while let Some(value) = values.get_mut(left.trailing_zeros() as usize) {
            *value = library(*value);
            left &= left - 1;
        }
    }
}

/// `exp` in place of those of the first `len` values that are `live`, or of all with no mask.
pub(crate) extern "C" fn exp_rows(values: &mut [f64; BLOCK_ROWS], len: usize, live: Option<&BlockBits>) {
    dispatch!(Level::new(), _simd => map_live(&mut values[..len], live, exp, f64::exp));
}

/// As [`exp_rows`], with the natural logarithm.
pub(crate) extern "C" fn log_rows(values: &mut [f64; BLOCK_ROWS], len: usize, live: Option<&BlockBits>) {
    dispatch!(Level::new(), _simd => map_live(&mut values[..len], live, log, f64::ln));
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    type Rows = extern "C" fn(&mut [f64; BLOCK_ROWS], usize, Option<&BlockBits>);

    const EDGES: [f64; 10] =
        [0.0, -0.0, 1.0, 2.0, 709.7, -745.0, f64::MAX, f64::MIN_POSITIVE, f64::INFINITY, f64::NAN];

    fn check(rows: Rows, quick: fn(f64) -> Sum, library: fn(f64) -> f64, usual: fn(f64) -> f64) {
        let blocks = std::env::var("ARCWELD_CASES").map_or(400, |cases| cases.parse().unwrap());
        let (mut random, mut sure) = (fastrand::Rng::with_seed(1), 0);
        for block in 0..blocks {
            let mut values: [f64; BLOCK_ROWS] = std::array::from_fn(|_| match block % 4 {
                0 => usual(random.f64()),
                1 => f64::from_bits(random.u64(..)),
                2 => f64::from(random.i32(-2..3)) + (random.f64() - 0.5) / 2f64.powi(random.i32(0..60)),
                _ => (random.f64() - 0.5) * 1500.0,
            });
            values[..EDGES.len()].copy_from_slice(&EDGES);
            sure += values.iter().filter(|x| block % 4 == 0 && quick(**x).rounded().1).count();
            let (before, len) = (values, BLOCK_ROWS - block % 70);
            let live: BlockBits = std::array::from_fn(|_| random.u64(..) >> random.u32(0..64));
            let live = (block % 3 == 0).then_some(&live);
            rows(&mut values, len, live);
            for row in (0..len).filter(|row| live.is_none_or(|live| live[row / 64] >> (row % 64) & 1 == 1)) {
                assert_eq!(values[row].to_bits(), library(before[row]).to_bits(), "at {:e}", before[row]);
            }
        }
        assert!(sure * 100 > 85 * BLOCK_ROWS * blocks / 4, "the library is called too often");
    }

    #[test]
    fn exp_has_the_bits_of_the_library() {
        check(exp_rows, exp, f64::exp, |unit| 4.0 * unit - 2.0);
    }

    #[test]
    fn log_has_the_bits_of_the_library() {
        check(log_rows, log, f64::ln, |unit| 2.5 * unit);
    }
}

//! Means, variances and covariances from sums that can be added up in any order.
//!
//! `Σxy − Σx·Σy/n` cancels when values are large beside their spread, so those sums are kept to about 106 bits.
//! Each term is cut into *limbs* of 18 bits, and each limb has its own `f64` sum. Cancellation needs values that are
//! close together; their limbs then lie on one grid, and up to 2^34 of them add up without rounding.

use std::ops::{Add, Mul, Sub};

use arcweld_ir::{CastMode, Expr, Scalar, build};

/// The sums of one wide number: three limbs, and what lies below the term's last bit.
pub const LIMBS: usize = 4;

const LIMB_BITS: u32 = 18;

/// An `f64` that is at hand, or that compiled code computes.
pub trait Float: Clone + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// The number whose bits are these plus `half`, under `mask`.
    fn rounded(self, half: u64, mask: u64) -> Self;

    /// The nearest number with no more than `bits` significant bits.
    fn leading(&self, bits: u32) -> Self {
        let dropped = f64::MANTISSA_DIGITS - bits;
        self.clone().rounded(1 << (dropped - 1), u64::MAX << dropped)
    }
}

impl Float for f64 {
    fn rounded(self, half: u64, mask: u64) -> f64 {
        f64::from_bits(self.to_bits().wrapping_add(half) & mask)
    }
}

impl Float for Expr {
    fn rounded(self, half: u64, mask: u64) -> Expr {
        let bits = self.cast(CastMode::Bits, Scalar::U64) + build::literal(half);
        (bits & build::literal(mask)).cast(CastMode::Bits, Scalar::F64)
    }
}

/// The exact sum of two floats, of which `low` is usually far smaller.
#[derive(Clone, Copy)]
pub struct Wide<T> {
    pub high: T,
    pub low: T,
}

impl<T: Float> Wide<T> {
    /// Dekker's product, which takes no fused multiply-add.
    pub fn product(a: &T, b: &T) -> Wide<T> {
        let halves = |whole: &T| (whole.leading(26), whole.clone() - whole.leading(26));
        let ((a_high, a_low), (b_high, b_low), high) = (halves(a), halves(b), a.clone() * b.clone());
        let low =
            a_high.clone() * b_high.clone() - high.clone() + a_high * b_low.clone() + a_low.clone() * b_high;
        Wide { high, low: low + a_low * b_low }
    }

    /// `Σxy` of some rows, from their `Σx`, their mean of `y` and their co-moment.
    pub fn sum_of_products(self, mean: &T, comoment: T) -> Wide<T> {
        let Wide { high, low } = Wide::product(&self.high, mean);
        Wide { high, low: low + self.low * mean.clone() + comoment }
    }

    pub fn limbs(self) -> [T; LIMBS] {
        let (one, two) = (self.high.leading(LIMB_BITS), self.high.leading(2 * LIMB_BITS));
        [one.clone(), two.clone() - one, self.high - two, self.low]
    }
}

impl Wide<f64> {
    /// The number that the sums of some limbs stand for.
    pub fn total(limbs: [f64; LIMBS]) -> Wide<f64> {
        if !limbs[0].is_finite() {
            return Wide { high: limbs[0], low: 0.0 };
        }
        limbs.into_iter().fold(Wide { high: 0.0, low: 0.0 }, |sum, limb| {
            let high = sum.high + limb;
            let added = high - sum.high;
            Wide { high, low: sum.low + ((sum.high - (high - added)) + (limb - added)) }
        })
    }

    /// The mean of `count` values with this sum.
    pub fn mean(self, count: f64) -> Wide<f64> {
        let (count, high) = (count.max(1.0), self.high / count.max(1.0));
        let low = (high.mul_add(-count, self.high) + self.low) / count;
        if high.is_finite() {
            Wide { high: high + low, low: low - (high + low - high) }
        } else {
            Wide { high, low: 0.0 }
        }
    }

    /// `Σ(x − x̄)(y − ȳ)` of `count` rows that have this `Σxy`.
    pub fn comoment(self, [x, y]: [Wide<f64>; 2], count: f64) -> f64 {
        match (x.high.is_finite() && y.high.is_finite(), self.high.is_finite()) {
            (false, _) => return f64::NAN,
            (true, _) if count <= 1.0 => return 0.0,
            (true, false) => return self.high,
            (true, true) => {}
        }
        let mean = y.mean(count);
        let high = x.high * mean.high;
        let low = x.high.mul_add(mean.high, -high) + x.high * mean.low + x.low * mean.high;
        let comoment = (self.high - high) + (self.low - low);
        // What is left of equal values is the rounding of the last limb.
        let noise = self.high.abs() * (count + 16.0) * f64::EPSILON * f64::EPSILON;
        if comoment.abs() <= noise { 0.0 } else { comoment }
    }
}

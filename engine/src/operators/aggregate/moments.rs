//! Means, variances and covariances from sums that can be added up in any order.
//!
//! `Σxy − n·x̄·ȳ` cancels when values are large beside their spread, so those sums are kept to about 106 bits.
//! Each term is cut into *limbs* of 18 bits, and each limb has its own `f64` sum. Cancellation needs values that are
//! close together; their limbs then lie on one grid, and up to 2^34 of them add up without rounding.
//!
//! The sums can overflow where their difference does not, so huge terms are shrunk, and have limbs of their own.

use std::ops::{Add, Mul, Sub};

use arcweld_ir::{BinaryOp, CastMode, Expr, Scalar, UnaryOp, build};

/// The sums of one wide number: three limbs, and what lies below the term's last bit.
const WIDE_LIMBS: usize = 4;

/// Those of the ordinary terms, and then those of the huge ones.
pub const LIMBS: usize = 2 * WIDE_LIMBS;

const LIMB_BITS: u32 = 18;

/// Any number of terms below this size have a finite sum.
const HUGE: f64 = power_of_two(900);

/// Scales each of a huge term's two factors, so that none is left huge or becomes subnormal.
const SHRINK: f64 = power_of_two(-575);

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// An `f64` that is at hand, or that compiled code computes.
pub trait Float: Clone + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn constant(value: f64) -> Self;

    /// The number whose bits are these plus `half`, under `mask`.
    fn rounded(self, half: u64, mask: u64) -> Self;

    fn if_huge(&self, then: Self, otherwise: Self) -> Self;

    /// The nearest number with no more than `bits` significant bits.
    fn leading(&self, bits: u32) -> Self {
        let dropped = f64::MANTISSA_DIGITS - bits;
        self.clone().rounded(1 << (dropped - 1), u64::MAX << dropped)
    }

    /// Two numbers of about 26 bits with this sum. The first is cut short, since rounding it up might overflow.
    fn halves(&self) -> (Self, Self) {
        let high = self.clone().rounded(0, u64::MAX << 27);
        (high.clone(), self.clone() - high)
    }
}

impl Float for f64 {
    fn constant(value: f64) -> f64 {
        value
    }

    fn rounded(self, half: u64, mask: u64) -> f64 {
        f64::from_bits(self.to_bits().wrapping_add(half) & mask)
    }

    fn if_huge(&self, then: f64, otherwise: f64) -> f64 {
        if self.abs() >= HUGE { then } else { otherwise }
    }
}

impl Float for Expr {
    fn constant(value: f64) -> Expr {
        build::literal(value)
    }

    fn rounded(self, half: u64, mask: u64) -> Expr {
        let bits = self.cast(CastMode::Bits, Scalar::U64) + build::literal(half);
        (bits & build::literal(mask)).cast(CastMode::Bits, Scalar::F64)
    }

    fn if_huge(&self, then: Expr, otherwise: Expr) -> Expr {
        let is_huge = self.clone().unary(UnaryOp::Abs).binary(BinaryOp::Ge, build::literal(HUGE));
        build::select(is_huge, then, otherwise)
    }
}

/// What some rows add to a sum: `count × x × y + rest`, without the parts that are missing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Addend<T> {
    pub count: Option<T>,
    pub x: T,
    pub y: Option<T>,
    pub rest: Option<T>,
}

impl<T: Float> Addend<T> {
    /// `share` is given each value that is used several times.
    pub fn limbs(self, mut share: impl FnMut(T) -> T) -> [T; LIMBS] {
        let zero = || T::constant(0.0);
        let size = share(self.y.iter().fold(self.x.clone(), |x, y| x * y.clone()));
        let scale = share(size.if_huge(T::constant(SHRINK), T::constant(1.0)));
        let x = share(self.x * scale.clone());
        let mut term = match self.y {
            Some(y) => Wide::product(&x, &share(y * scale.clone())),
            None => Wide { high: x * scale.clone(), low: zero() },
        };
        if let Some(count) = self.count {
            term = Wide { high: share(term.high), low: term.low }.times(&count);
        }
        if let Some(rest) = self.rest {
            term.low = term.low + rest * scale.clone() * scale;
        }
        let limbs = Wide { high: share(term.high), low: term.low }.limbs().map(share);
        std::array::from_fn(|at| match at.checked_sub(WIDE_LIMBS) {
            None => size.if_huge(zero(), limbs[at].clone()),
            Some(at) => size.if_huge(limbs[at].clone(), zero()),
        })
    }
}

/// The exact sum of two floats, of which `low` is usually far smaller.
#[derive(Clone, Copy)]
struct Wide<T> {
    high: T,
    low: T,
}

impl<T: Float> Wide<T> {
    /// Dekker's product, which takes no fused multiply-add.
    fn product(a: &T, b: &T) -> Wide<T> {
        let ((a_high, a_low), (b_high, b_low), high) = (a.halves(), b.halves(), a.clone() * b.clone());
        let low =
            a_high.clone() * b_high.clone() - high.clone() + a_high * b_low.clone() + a_low.clone() * b_high;
        Wide { high, low: low + a_low * b_low }
    }

    fn times(self, factor: &T) -> Wide<T> {
        let Wide { high, low } = Wide::product(&self.high, factor);
        Wide { high, low: low + self.low * factor.clone() }
    }

    fn limbs(self) -> [T; WIDE_LIMBS] {
        let (one, two) = (self.high.leading(LIMB_BITS), self.high.leading(2 * LIMB_BITS));
        [one.clone(), two.clone() - one, self.high - two, self.low]
    }
}

impl Wide<f64> {
    fn sum(terms: impl Iterator<Item = f64>) -> Wide<f64> {
        terms.fold(Wide { high: 0.0, low: 0.0 }, |sum, term| {
            let high = sum.high + term;
            let added = high - sum.high;
            Wide { high, low: sum.low + ((sum.high - (high - added)) + (term - added)) }
        })
    }

    fn scaled(self, power_of_two: f64) -> Wide<f64> {
        Wide { high: self.high * power_of_two, low: self.low * power_of_two }
    }
}

/// The sums of some terms' limbs.
#[derive(Clone, Copy)]
pub struct Total(pub [f64; LIMBS]);

impl Total {
    /// What scales each factor, so that the whole sum is in range.
    fn scale(&self) -> f64 {
        if self.0[WIDE_LIMBS..] == [0.0; WIDE_LIMBS] { 1.0 } else { SHRINK }
    }

    /// The sum, times the square of a scale that is no greater than its own.
    fn at(&self, scale: f64) -> Wide<f64> {
        let (ordinary, huge) = self.0.split_at(WIDE_LIMBS);
        // An infinity leaves NaN in the limbs below it.
        match ordinary[0] + huge[0] {
            high if !high.is_finite() => Wide { high, low: 0.0 },
            _ if scale == 1.0 => Wide::sum(ordinary.iter().copied()),
            _ => Wide::sum(huge.iter().copied().chain(ordinary.iter().map(|limb| limb * scale * scale))),
        }
    }

    fn wide_mean(&self, count: f64) -> Wide<f64> {
        let (scale, count) = (self.scale(), count.max(1.0));
        let sum = self.at(scale);
        let high = sum.high / count;
        if !high.is_finite() {
            return Wide { high, low: 0.0 };
        }
        let low = (high.mul_add(-count, sum.high) + sum.low) / count;
        Wide { high: high + low, low: low - (high + low - high) }.scaled(scale.recip()).scaled(scale.recip())
    }

    /// The mean of `count` values with this sum.
    pub fn mean(&self, count: f64) -> f64 {
        self.wide_mean(count).high
    }

    /// `Σ(x − x̄)(y − ȳ)` of `count` rows that have this `Σxy`, and these `Σx` and `Σy`.
    pub fn comoment(&self, sums: [Total; 2], count: f64) -> f64 {
        let [x, y] = sums.map(|sum| sum.wide_mean(count));
        if !(x.high.is_finite() && y.high.is_finite()) {
            return f64::NAN;
        }
        if count <= 1.0 {
            return 0.0;
        }
        let scale = (x.high * y.high).if_huge(SHRINK, self.scale());
        let (products, x, y) = (self.at(scale), x.scaled(scale), y.scaled(scale));
        if !products.high.is_finite() {
            return products.high;
        }
        let Wide { high, low } = x.times(&y.high);
        let of_means = Wide { high, low: low + x.high * y.low }.times(&count);
        let comoment = (products.high - of_means.high) + (products.low - of_means.low);
        // What is left of equal values is the rounding of the last limb.
        let noise = products.high.abs() * (count + 16.0) * f64::EPSILON * f64::EPSILON;
        if comoment.abs() <= noise { 0.0 } else { comoment / scale / scale }
    }
}

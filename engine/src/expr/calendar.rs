//! The Gregorian calendar in 32-bit IR with no branches, after Neri and Schneider, "Euclidean affine functions
//! and their application to calendar algorithms". Days count from 1970-01-01.

use arcweld_ir::{BinaryOp, CastMode, Expr, Scalar, build};

use super::operand::{Bounds, Operand, resized};
use super::scope::Scope;

/// The days that Arrow can show as dates: those of the years -262,143 to 262,142. The functions here are exact
/// on these and for 10,000 years more on each side, and give some value on any other.
pub(super) const DAYS: Bounds = (-96_465_292, 95_026_236);
pub(super) const SECONDS_PER_DAY: i128 = 86_400;

/// Years and days count from the 1st of March so many 400-year cycles before the year 0, to stay positive.
const CYCLES: u32 = 700;
const YEAR_SHIFT: u32 = 400 * CYCLES;
const DAYS_PER_CYCLE: u32 = 146_097;
const DAY_SHIFT: u32 = 719_468 + DAYS_PER_CYCLE * CYCLES;

fn n(value: u32) -> Expr {
    build::literal(value)
}

fn one_if(condition: Expr) -> Expr {
    condition.cast(CastMode::Wrapping, Scalar::U32)
}

/// `dividend / divisor` for a dividend up to `max`. A low multiply is far cheaper in vectors than the high
/// multiply that any dividend would need.
fn divide(dividend: Expr, divisor: u32, max: u32) -> Expr {
    let (wide_divisor, max) = (u64::from(divisor), u64::from(max));
    let exact = (0..32).find_map(|shift| {
        let factor = (1u64 << shift).div_ceil(wide_divisor);
        let error = factor * wide_divisor - (1 << shift);
        (max * error < 1 << shift && max * factor < 1 << 32).then_some((factor as u32, shift))
    });
    match exact {
        Some((factor, shift)) => (dividend * n(factor)) >> n(shift),
        None => dividend / n(divisor),
    }
}

/// A date whose year starts in March, so that a leap day is the last of its year. All its parts are `u32`s.
pub(super) struct Date {
    shifted_year: Expr,
    /// From 3 to 14.
    month: Expr,
    /// From 0.
    day: Expr,
}

impl Date {
    pub fn of(days: &Operand, scope: &mut Scope) -> Date {
        let quarters = scope.share((days.low_bits(Scalar::U32) << n(2)) + n(4 * DAY_SHIFT + 3));
        let century = scope.share(quarters.clone() / n(DAYS_PER_CYCLE));
        let in_century = scope.share((quarters - century.clone() * n(DAYS_PER_CYCLE)) | n(3));
        let year = scope.share(in_century.clone() / n(1461));
        let in_year = (in_century - year.clone() * n(1461)) >> n(2);
        let month_and_day = scope.share(in_year * n(2141) + n(197_913));
        Date {
            shifted_year: century * n(100) + year,
            month: month_and_day.clone() >> n(16),
            day: divide(month_and_day & n(0xffff), 2141, 0xffff),
        }
    }

    fn is_in_next_year(&self) -> Expr {
        one_if(resized(self.month.clone(), Scalar::I32).binary(BinaryOp::Gt, build::literal(12i32)))
    }

    /// From 0 for January.
    fn month_index(&self) -> Expr {
        self.month.clone() - n(1) - self.is_in_next_year() * n(12)
    }

    pub fn year(&self) -> Operand {
        signed(self.shifted_year.clone() + self.is_in_next_year() - n(YEAR_SHIFT))
    }

    pub fn quarter(&self) -> Operand {
        signed(divide(self.month_index(), 3, 11) + n(1)).within(1, 4)
    }

    pub fn month(&self) -> Operand {
        signed(self.month_index() + n(1)).within(1, 12)
    }

    pub fn day(&self) -> Operand {
        signed(self.day.clone() + n(1)).within(1, 31)
    }

    /// The count of months since the first March.
    fn months(&self) -> Expr {
        self.shifted_year.clone() * n(12) + self.month.clone() - n(3)
    }

    /// The first day of the period of so many months that it is in. Periods start in January.
    pub fn start_of_period(&self, months: u32, scope: &mut Scope) -> Operand {
        let index = scope.share(self.month_index());
        let elapsed = index.clone() - divide(index, months, 11) * n(months);
        signed(first_day(self.months() - elapsed, scope))
    }

    /// The same day so many months later, or the last day of that month if it is too short.
    pub fn plus_months(&self, months: i32, scope: &mut Scope) -> Operand {
        let target = scope.share(self.months() + n(months as u32));
        let same_day = signed(first_day(target.clone(), scope) + self.day.clone());
        let last_day = signed(first_day(target + n(1), scope) - n(1));
        same_day.expr.binary(BinaryOp::Min, last_day.expr).into()
    }
}

fn signed(number: Expr) -> Operand {
    resized(number, Scalar::I32).into()
}

/// The first day of a month that is counted as by [`Date::months`].
fn first_day(months: Expr, scope: &mut Scope) -> Expr {
    let months = scope.share(months);
    let year = scope.share(months.clone() / n(12));
    let century = scope.share(year.clone() / n(100));
    let in_year = ((months - year.clone() * n(12)) * n(979) + n(18)) >> n(5);
    ((year * n(1461)) >> n(2)) - century.clone() + (century >> n(2)) + in_year - n(DAY_SHIFT)
}

/// The days since the last Monday.
pub(super) fn since_monday(days: &Operand) -> Operand {
    // The first March is a Wednesday, as is that of every cycle.
    signed((days.low_bits(Scalar::U32) + n(DAY_SHIFT + 2)) % n(7)).within(0, 6)
}

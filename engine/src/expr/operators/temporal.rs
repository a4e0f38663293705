//! Sums and differences of dates, timestamps, durations and constant intervals.

use arcweld_ir::{BinaryOp, Expr, Scalar, build};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use datafusion::common::ScalarValue;

use crate::expr::calendar::{DAYS, Date, SECONDS_PER_DAY};
use crate::expr::error::Failure;
use crate::expr::operand::{OnOverflow, Operand, all};
use crate::expr::types::ticks_per_second;
use crate::expr::{Scope, SqlExpr};

/// A longer interval might not fit 64 bits as nanoseconds, and is left to DataFusion.
const MAX_YEARS: i128 = 90;

pub(super) fn arithmetic(
    op: BinaryOp,
    left: &SqlExpr,
    right: &SqlExpr,
    result: &DataType,
) -> Option<SqlExpr> {
    use DataType::*;
    let args = [left.clone(), right.clone()];
    let checked = || {
        SqlExpr::rule(args.clone(), result, 2, move |_, args| {
            args[0].converted(Scalar::I64).combine(op, &args[1].converted(Scalar::I64), OnOverflow::Fail)
        })
    };
    match (left.data_type(), op, right.data_type()) {
        (_, BinaryOp::Mul | BinaryOp::Div | BinaryOp::Rem, _) => None,
        (Date32, BinaryOp::Sub, Date32) if *result == Int64 => Some(checked()),
        (Timestamp(a, None), BinaryOp::Sub, Timestamp(b, None)) if a == b => Some(checked()),
        (Timestamp(a, None) | Duration(a), _, Duration(b)) if a == b => Some(checked()),
        (Interval(_), BinaryOp::Add, Date32 | Timestamp(..)) => arithmetic(op, right, left, result),
        (Date32, _, Interval(_)) => plus_interval_on_date(left, interval(op, right)?),
        (Timestamp(unit, None), _, Interval(_)) => {
            plus_interval_on_timestamp(left, *unit, interval(op, right)?)
        }
        _ => None,
    }
}

/// The constant interval to add.
fn interval(op: BinaryOp, operand: &SqlExpr) -> Option<IntervalMonthDayNano> {
    let ScalarValue::IntervalMonthDayNano(Some(interval)) = *operand.as_literal()? else { return None };
    let days = i128::from(interval.nanoseconds) / (SECONDS_PER_DAY * ticks_per_second(TimeUnit::Nanosecond));
    let years = [i128::from(interval.months) / 12, i128::from(interval.days) / 365, days / 365];
    let signed = if op == BinaryOp::Sub { interval.wrapping_neg() } else { interval };
    years.iter().all(|years| years.abs() < MAX_YEARS).then_some(signed)
}

/// The day that the interval's months and then its days lead to, and whether each step is in the calendar.
fn advance(days: &Operand, interval: IntervalMonthDayNano, scope: &mut Scope) -> (Operand, Expr) {
    let start = days.converted(Scalar::I32);
    let middle = match interval.months {
        0 => start,
        months => Date::of(&start, scope).plus_months(months, scope),
    };
    let middle = scope.keep(&middle);
    let end = scope.keep(&middle.plus(interval.days.into()));
    let middle_is_valid = (interval.months != 0).then(|| middle.is_within(DAYS));
    let is_valid = all([days.is_within(DAYS), end.is_within(DAYS)].into_iter().chain(middle_is_valid));
    (end, is_valid)
}

fn plus_interval_on_date(date: &SqlExpr, interval: IntervalMonthDayNano) -> Option<SqlExpr> {
    (interval.nanoseconds == 0).then(|| {
        date.map_value(&DataType::Date32, if interval.months == 0 { 3 } else { 40 }, move |scope, days| {
            let (end, is_valid) = advance(days, interval, scope);
            end.fail_unless(is_valid, &date_overflow())
        })
    })
}

/// A `Date32` plus or minus the whole days in an `Int64` of seconds, which is how DataFusion adds a number to it.
pub fn plus_seconds_on_date(op: BinaryOp, date: &SqlExpr, seconds: &SqlExpr) -> SqlExpr {
    let max_seconds = i128::from(i64::MAX) / ticks_per_second(TimeUnit::Nanosecond);
    let too_long = Failure::compute("Cannot cast to Interval(MonthDayNano): the value overflows");
    let days = seconds.map_value(&DataType::Int32, 8, move |_, seconds| {
        let fits = seconds.is_within((-max_seconds, max_seconds));
        let days = seconds.clone().within(-max_seconds, max_seconds).over(SECONDS_PER_DAY);
        days.converted(Scalar::I32).fail_unless(fits, &too_long)
    });
    SqlExpr::rule([date.clone(), days], &DataType::Date32, 3, move |scope, args| {
        scope.lift(args, |scope, values| {
            let end = scope.keep(&values[0].combine(op, &values[1], OnOverflow::Wrap));
            end.fail_unless(all([values[0].is_within(DAYS), end.is_within(DAYS)]), &date_overflow())
        })
    })
}

fn date_overflow() -> Failure {
    Failure::compute("Date arithmetic overflow: the date is out of range")
}

fn plus_interval_on_timestamp(
    timestamp: &SqlExpr,
    unit: TimeUnit,
    interval: IntervalMonthDayNano,
) -> Option<SqlExpr> {
    let per_day = ticks_per_second(unit) * SECONDS_PER_DAY;
    let tick = ticks_per_second(TimeUnit::Nanosecond) / ticks_per_second(unit);
    let nanoseconds = i128::from(interval.nanoseconds);
    let failure = Failure::compute("Timestamp out of range");
    (nanoseconds % tick == 0).then(|| {
        timestamp.map_value(timestamp.data_type(), 50, move |scope, start| {
            let (days, _) = scope.floor_div(start, per_day);
            let (end_day, is_valid) = advance(&days, interval, scope);
            let moved = end_day.converted(Scalar::I64).combine(BinaryOp::Sub, &days, OnOverflow::Wrap);
            let step = scope.keep(&moved.times(per_day, OnOverflow::Wrap).plus(nanoseconds / tick));
            let end = scope.keep(&start.combine(BinaryOp::Add, &step, OnOverflow::Wrap));
            let goes_back = step.expr.binary(BinaryOp::Lt, build::literal(0i64));
            let has_not_wrapped = end.compare(BinaryOp::Lt, start).binary(BinaryOp::Eq, goes_back);
            let is_in_calendar = end.is_within((DAYS.0 * per_day, (DAYS.1 + 1) * per_day - 1));
            end.fail_unless(all([is_valid, has_not_wrapped, is_in_calendar]), &failure)
        })
    })
}

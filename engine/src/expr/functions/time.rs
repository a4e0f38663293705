//! Rules for functions of dates, times and timestamps.

use arcweld_ir::{BinaryOp, CastMode, Scalar, build};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;

use super::Call;
use crate::expr::calendar::{DAYS, Date, SECONDS_PER_DAY, since_monday};
use crate::expr::error::Failure;
use crate::expr::operand::{OnOverflow, all};
use crate::expr::types::ticks_per_second;
use crate::expr::{Operand, Scope, SqlExpr};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const CALENDAR_COST: u32 = 25;

fn minus(a: &Operand, b: &Operand) -> Operand {
    a.combine(BinaryOp::Sub, b, OnOverflow::Wrap)
}

fn day_of_year(days: &Operand, scope: &mut Scope) -> Operand {
    minus(days, &Date::of(days, scope).start_of_period(12, scope)).plus(1).within(1, 366)
}

/// An ISO week belongs to the year of its Thursday.
fn thursday(days: &Operand, scope: &mut Scope) -> Operand {
    scope.keep(&minus(days, &since_monday(days)).plus(3))
}

/// A part of the date that is so many days after the epoch.
fn part_of_date(name: &str) -> Option<fn(&Operand, &mut Scope) -> Operand> {
    Some(match name {
        "year" => |days, scope| Date::of(days, scope).year(),
        "quarter" => |days, scope| Date::of(days, scope).quarter(),
        "month" => |days, scope| Date::of(days, scope).month(),
        "day" => |days, scope| Date::of(days, scope).day(),
        "doy" => day_of_year,
        "dow" => |days, _| since_monday(&days.plus(1)),
        "isodow" => |days, _| since_monday(days).plus(1),
        "isoyear" => |days, scope| Date::of(&thursday(days, scope), scope).year(),
        "week" => |days, scope| day_of_year(&thursday(days, scope), scope).plus(6).over(7),
        _ => return None,
    })
}

/// The nanoseconds in a unit that is shorter than a day, and in the period after which its count starts again.
fn part_of_day(name: &str) -> Option<(i128, i128)> {
    let minute = 60 * NANOS_PER_SECOND;
    Some(match name {
        "hour" => (60 * minute, 24 * 60 * minute),
        "minute" => (minute, 60 * minute),
        "second" => (NANOS_PER_SECOND, minute),
        "millisecond" => (1_000_000, minute),
        "microsecond" => (1_000, minute),
        _ => return None,
    })
}

/// Gives NULL for a value that is out of the calendar or the day, as Arrow does.
pub fn date_part(call: Call<'_>) -> Option<SqlExpr> {
    let [name, value] = call.args else { return None };
    let name = name.as_text()?.to_ascii_lowercase();
    let (per_day, days) = match value.data_type() {
        DataType::Date32 => (1, DAYS),
        DataType::Timestamp(unit, zone) if matches!(zone.as_deref(), None | Some("UTC" | "+00:00")) => {
            (ticks_per_second(*unit) * SECONDS_PER_DAY, DAYS)
        }
        DataType::Time32(unit) | DataType::Time64(unit) => {
            (ticks_per_second(*unit) * SECONDS_PER_DAY, (0, 0))
        }
        _ => return None,
    };
    let valid = (days.0 * per_day, (days.1 + 1) * per_day - 1);
    if name == "epoch" {
        return Some(epoch(value, per_day));
    }
    if let Some(part) = part_of_date(&name).filter(|_| days == DAYS) {
        return Some(value.map_value(call.result, CALENDAR_COST, move |scope, value| {
            let days = if per_day == 1 { value.clone() } else { scope.floor_div(value, per_day).0 };
            part(&days.converted(Scalar::I32), scope).none_unless(value.is_within(valid))
        }));
    }
    let (unit, period) = part_of_day(&name).filter(|_| per_day > 1)?;
    let tick = SECONDS_PER_DAY * NANOS_PER_SECOND / per_day;
    Some(value.map_value(call.result, 20, move |scope, value| {
        let (_, ticks) = scope.floor_div(value, period / tick);
        let count =
            if unit < tick { ticks.times(tick / unit, OnOverflow::Wrap) } else { ticks.over(unit / tick) };
        count.converted(Scalar::I32).none_unless(value.is_within(valid))
    }))
}

fn epoch(value: &SqlExpr, per_day: i128) -> SqlExpr {
    value.map(&DataType::Float64, 8, move |value| {
        let ticks = value.cast(CastMode::Wrapping, Scalar::F64);
        match per_day / SECONDS_PER_DAY {
            0 => ticks * build::literal(SECONDS_PER_DAY as f64),
            per_second => ticks / build::literal(per_second as f64),
        }
    })
}

pub fn date_trunc(call: Call<'_>) -> Option<SqlExpr> {
    let [name, value] = call.args else { return None };
    // DataFusion truncates a single value by other rules than a column, and refuses more of them.
    if value.is_uniform() {
        return None;
    }
    let name = name.as_text()?.to_ascii_lowercase();
    let DataType::Timestamp(unit, zone) = value.data_type() else { return None };
    let tick = NANOS_PER_SECOND / ticks_per_second(*unit);
    let per_day = ticks_per_second(*unit) * SECONDS_PER_DAY;
    let fixed_length =
        if name == "day" { Some(per_day * tick) } else { part_of_day(&name).map(|(unit, _)| unit) };
    if zone.is_some() && fixed_length.is_none_or(|nanos| nanos > 60 * NANOS_PER_SECOND) {
        return None;
    }
    if let Some(nanos) = fixed_length {
        let ticks = (nanos / tick).max(1);
        return Some(
            value.map_value(call.result, 10, move |scope, value| {
                minus(value, &scope.floor_div(value, ticks).1)
            }),
        );
    }
    let months = match name.as_str() {
        "week" => None,
        "month" => Some(1),
        "quarter" => Some(3),
        "year" => Some(12),
        _ => return None,
    };
    let failure = Failure::execution(format!("Timestamp out of range after truncating to {name}"));
    // DataFusion works in nanoseconds, which both the value and the result must fit.
    let in_nanos = |ticks: i128| (i128::from(i64::MIN) / ticks, i128::from(i64::MAX) / ticks);
    Some(value.map_value(call.result, 2 * CALENDAR_COST, move |scope, value| {
        let days = scope.floor_div(value, per_day).0.converted(Scalar::I32);
        let first = match months {
            Some(months) => Date::of(&days, scope).start_of_period(months, scope),
            None => minus(&days, &since_monday(&days)),
        };
        let first = scope.keep(&first);
        let fits = all([value.is_within(in_nanos(tick)), first.is_within(in_nanos(per_day * tick))]);
        first.converted(Scalar::I64).times(per_day, OnOverflow::Wrap).fail_unless(fits, &failure)
    }))
}

/// Gives NULL where any step overflows as nanoseconds, as DataFusion does.
pub fn date_bin(call: Call<'_>) -> Option<SqlExpr> {
    let (stride, value, origin) = match call.args {
        [stride, value] => (stride, value, 0),
        [stride, value, origin] => match origin.as_literal()? {
            ScalarValue::TimestampNanosecond(Some(origin), _) => (stride, value, i128::from(*origin)),
            _ => return None,
        },
        _ => return None,
    };
    let (ScalarValue::IntervalMonthDayNano(Some(stride)), DataType::Timestamp(unit, _)) =
        (stride.as_literal()?, value.data_type())
    else {
        return None;
    };
    let nanos = i128::from(stride.days) * SECONDS_PER_DAY * NANOS_PER_SECOND + i128::from(stride.nanoseconds);
    let (least, greatest) = Scalar::I64.bounds();
    let tick = ticks_per_second(TimeUnit::Nanosecond) / ticks_per_second(*unit);
    let valid = ((least + origin.max(0)) / tick, (greatest + origin.min(0)) / tick);
    (stride.months == 0 && (1..=greatest).contains(&nanos) && origin != least).then(|| {
        value.map_value(call.result, 20, move |scope, value| {
            let instant = scope.keep(&value.times(tick, OnOverflow::Wrap));
            let elapsed = scope.keep(&instant.plus(-origin));
            let (_, excess) = scope.floor_div(&elapsed, nanos);
            let start = scope.keep(&minus(&instant, &excess));
            let has_not_wrapped = [
                minus(&elapsed, &excess).compare(BinaryOp::Le, &elapsed),
                start.compare(BinaryOp::Le, &instant),
            ];
            start.over(tick).none_unless(all(has_not_wrapped) & value.is_within(valid))
        })
    })
}

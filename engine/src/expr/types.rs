//! How Arrow's types and values are carried in the IR.

use arcweld_ir::{Literal, Scalar, Type, Value};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;

pub(super) use crate::columns::value_type;
use crate::columns::{column_type, scalar_of};

/// The IR's type for a value that is not NULL. Intervals of several fields are carried as their raw bits.
pub fn carrier(data_type: &DataType) -> Option<Type> {
    Some(column_type(data_type)?.element())
}

/// The carrier of a type that is not a string.
pub(super) fn scalar(data_type: &DataType) -> Option<Scalar> {
    scalar_of(value_type(data_type))
}

/// The precision and scale of a decimal, unless the scale is negative.
pub(super) fn decimal(data_type: &DataType) -> Option<(u32, u32)> {
    match *data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale) => Some((precision.into(), scale.try_into().ok()?)),
        _ => None,
    }
}

/// `10 ^ exponent`, if it fits `within`.
pub(super) fn power_of_ten(exponent: u32, within: Scalar) -> Option<i128> {
    10i128.checked_pow(exponent).filter(|power| *power <= within.bounds().1)
}

pub(super) fn ticks_per_second(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// The value without any dictionary encoding.
pub(super) fn plain(value: ScalarValue) -> ScalarValue {
    match value {
        ScalarValue::Dictionary(_, entry) => *entry,
        _ => value,
    }
}

/// A plain value that is carried as a scalar, unless it is NULL.
pub(super) fn number(value: &ScalarValue) -> Option<Literal> {
    use ScalarValue::*;
    match *value {
        Boolean(v) => v.map(Into::into),
        Int8(v) => v.map(Into::into),
        Int16(v) => v.map(Into::into),
        Int32(v) | Date32(v) | Time32Second(v) | Time32Millisecond(v) => v.map(Into::into),
        Decimal32(v, ..) | IntervalYearMonth(v) => v.map(Into::into),
        Int64(v) | Date64(v) | Time64Microsecond(v) | Time64Nanosecond(v) => v.map(Into::into),
        TimestampSecond(v, _) | TimestampMillisecond(v, _) | Decimal64(v, ..) => v.map(Into::into),
        TimestampMicrosecond(v, _) | TimestampNanosecond(v, _) => v.map(Into::into),
        DurationSecond(v) | DurationMillisecond(v) => v.map(Into::into),
        DurationMicrosecond(v) | DurationNanosecond(v) => v.map(Into::into),
        Decimal128(v, ..) => v.map(Into::into),
        UInt8(v) => v.map(Into::into),
        UInt16(v) => v.map(Into::into),
        UInt32(v) => v.map(Into::into),
        UInt64(v) => v.map(Into::into),
        Float32(v) => v.map(Into::into),
        Float64(v) => v.map(Into::into),
        IntervalDayTime(v) => v.map(|v| (i64::from(v.milliseconds) << 32 | i64::from(v.days as u32)).into()),
        IntervalMonthDayNano(v) => v.map(|v| {
            let low = i128::from(v.days as u32) << 32 | i128::from(v.months as u32);
            (i128::from(v.nanoseconds) << 64 | low).into()
        }),
        _ => None,
    }
}

/// A plain value that is carried as a string, unless it is NULL.
pub(super) fn bytes(value: &ScalarValue) -> Option<&[u8]> {
    use ScalarValue::*;
    match value {
        Utf8(text) | LargeUtf8(text) | Utf8View(text) => text.as_ref().map(String::as_bytes),
        Binary(bytes) | LargeBinary(bytes) | BinaryView(bytes) => bytes.as_deref(),
        _ => None,
    }
}

/// A plain value whose type has a carrier, as an argument of a program.
pub(super) fn argument(value: &ScalarValue) -> Value<'static> {
    let text = || bytes(value).map(|bytes| Value::Str(bytes.into()));
    number(value).map(Value::Scalar).or_else(text).unwrap_or(Value::None)
}

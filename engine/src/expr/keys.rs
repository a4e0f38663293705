//! Integers that sort and group as SQL's values do. All of these give none for none.

use arcweld_ir::{BinaryOp, CastMode, Expr, Scalar, build};
use datafusion::arrow::datatypes::{DataType, IntervalUnit};

use super::operand::constant_like;
use super::types::{scalar, value_type};

/// The bits of a float, as a signed integer.
pub(super) fn signed_bits(float: Expr) -> Expr {
    let to = if float.ty().scalar() == Some(Scalar::F32) { Scalar::I32 } else { Scalar::I64 };
    float.cast(CastMode::Bits, to)
}

/// The bits of a float, as an unsigned integer.
pub(super) fn unsigned_bits(float: Expr) -> Expr {
    let to = if float.ty().scalar() == Some(Scalar::F32) { Scalar::U32 } else { Scalar::U64 };
    float.cast(CastMode::Bits, to)
}

/// `combine(bits, sign, magnitude mask)`, where the sign is all ones or all zeros.
fn by_sign(bits: Expr, combine: impl FnOnce(Expr, Expr, Expr) -> Expr) -> Expr {
    let scalar = bits.ty().scalar().unwrap_or(Scalar::I64);
    build::bind("bits", bits, |bits| {
        let sign = bits.clone() >> constant_like(&bits, i128::from(scalar.bits()) - 1);
        let magnitude = constant_like(&bits, scalar.bounds().1);
        combine(bits, sign, magnitude)
    })
}

/// Its own inverse.
fn flip_negatives(bits: Expr) -> Expr {
    by_sign(bits, |bits, sign, magnitude| bits ^ (sign & magnitude))
}

/// An integer that compares as a float does under `=` and `<`: in the total order, but with one zero.
pub(super) fn comparison_key(float: Expr) -> Expr {
    by_sign(signed_bits(float), |bits, sign, magnitude| ((bits & magnitude) ^ sign.clone()) - sign)
}

/// The fields of an interval, as the bit where each starts in memory, the one where it starts in the key, and
/// its width. The first is the most significant.
fn interval_fields(data_type: &DataType) -> &'static [(i128, i128, u32)] {
    match data_type {
        DataType::Interval(IntervalUnit::DayTime) => &[(0, 32, 32), (32, 0, 32)],
        DataType::Interval(IntervalUnit::MonthDayNano) => &[(0, 96, 32), (32, 64, 32), (64, 0, 64)],
        _ => &[],
    }
}

fn move_fields(bits: Expr, moves: impl Iterator<Item = (i128, i128, u32)>) -> Expr {
    build::bind("bits", bits, |bits| {
        let number = |value| constant_like(&bits, value);
        moves.fold(number(0), |moved, (from, to, width)| {
            moved | ((bits.clone() >> number(from)) & number((1 << width) - 1)) << number(to)
        })
    })
}

/// Flips the sign of every field but the first, so that they sort as unsigned numbers.
fn flip_lesser_signs(key: Expr, fields: &[(i128, i128, u32)]) -> Expr {
    let signs = constant_like(&key, fields[1..].iter().map(|(_, at, width)| 1 << (width - 1) << at).sum());
    key ^ signs
}

/// A value that sorts in the IR as `value` does under `ORDER BY`. A float becomes a signed integer of its
/// width, where -NaN is first, -0.0 is before 0.0 and NaN is last.
pub fn order_key(value: Expr, data_type: &DataType) -> Expr {
    match interval_fields(value_type(data_type)) {
        [] if value_type(data_type).is_floating() => flip_negatives(signed_bits(value)),
        [] => value,
        fields => flip_lesser_signs(move_fields(value, fields.iter().copied()), fields),
    }
}

/// The inverse of [`order_key`].
pub fn from_order_key(key: Expr, data_type: &DataType) -> Expr {
    match (interval_fields(value_type(data_type)), scalar(data_type)) {
        ([], Some(float)) if float.is_float() => flip_negatives(key).cast(CastMode::Bits, float),
        ([], _) => key,
        (fields, _) => {
            move_fields(flip_lesser_signs(key, fields), fields.iter().map(|&(at, to, width)| (to, at, width)))
        }
    }
}

/// A value that is equal in the IR where `value` is under `GROUP BY` and in joins. A float becomes its bits as
/// an unsigned integer, with -0.0 made 0.0.
pub fn group_key(value: Expr) -> Expr {
    if !value.ty().scalar().is_some_and(Scalar::is_float) {
        return value;
    }
    build::bind("bits", unsigned_bits(value), |bits| {
        let unsigned = bits.ty().scalar().unwrap_or(Scalar::U64);
        let is_not_zero =
            (bits.clone() << constant_like(&bits, 1)).binary(BinaryOp::Ne, constant_like(&bits, 0));
        let mask = constant_like(&bits, 0) - is_not_zero.cast(CastMode::Wrapping, unsigned);
        bits & mask
    })
}

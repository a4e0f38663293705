//! Comparisons and tests for NULL.

use arcweld_ir::{BinaryOp, Expr, Type};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use crate::expr::functions::part_equals;
use crate::expr::keys::{comparison_key, order_key, signed_bits, unsigned_bits};
use crate::expr::{Operand, SqlExpr, carrier, types};

/// A string up to this length is all in its view, so a test for it is two word compares.
const INLINE_BYTES: usize = 12;

pub(super) fn are_comparable(left: &SqlExpr, right: &SqlExpr) -> bool {
    let is_string = |side: &SqlExpr| carrier(side.data_type()) == Some(Type::Str);
    left.value_type() == right.value_type() || (is_string(left) && is_string(right))
}

/// The operator that gives the same result with its operands swapped.
fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Lt => BinaryOp::Gt,
        BinaryOp::Le => BinaryOp::Ge,
        BinaryOp::Gt => BinaryOp::Lt,
        BinaryOp::Ge => BinaryOp::Le,
        _ => op,
    }
}

/// The IR's own comparison.
fn plain(op: BinaryOp, left: SqlExpr, right: SqlExpr) -> SqlExpr {
    let is_equality = mirrored(op) == op;
    let is_short =
        |side: &SqlExpr| side.as_literal().and_then(types::bytes).is_some_and(|s| s.len() <= INLINE_BYTES);
    let cost = if carrier(left.data_type()) == Some(Type::Str) { 4 } else { 1 };
    let args = [left, right].map(|side| if is_equality && is_short(&side) { side.pinned() } else { side });
    SqlExpr::rule(args, &DataType::Boolean, cost, move |_, args| args[0].compare(op, &args[1]).into())
}

/// An integer that `key` makes of a float. Its type says only how it is carried.
fn as_integer(float: &SqlExpr, key: fn(Expr) -> Expr) -> SqlExpr {
    let is_single = *float.value_type() == DataType::Float32;
    float.map(if is_single { &DataType::Int32 } else { &DataType::Int64 }, 1, key)
}

/// `= <> < <= > >=`. Floats are in their total order, except that the two zeros are equal.
pub fn compare(op: BinaryOp, left: &SqlExpr, right: &SqlExpr) -> Option<SqlExpr> {
    let float = |side: &SqlExpr| types::number(side.as_literal()?)?.as_float();
    let data_type = left.value_type().clone();
    if matches!(op, BinaryOp::Eq | BinaryOp::Ne)
        && let Some(equals) = part_equals(left, right)
    {
        return if op == BinaryOp::Eq { Some(equals) } else { not(&equals) };
    }
    Some(match (float(left), float(right)) {
        _ if !are_comparable(left, right) => return None,
        (_, Some(value)) => with_float_literal(op, left, right, value),
        (Some(value), _) => with_float_literal(mirrored(op), right, left, value),
        _ if data_type.is_floating() => {
            plain(op, as_integer(left, comparison_key), as_integer(right, comparison_key))
        }
        _ if matches!(data_type, DataType::Interval(_)) => {
            SqlExpr::rule([left.clone(), right.clone()], &DataType::Boolean, 8, move |_, args| {
                let [left, right] = [0, 1].map(|side| order_key(args[side].expr.clone(), &data_type));
                left.binary(op, right).into()
            })
        }
        _ => plain(op, left.clone(), right.clone()),
    })
}

/// One comparison of bits is enough once the sign of one side is known. As signed integers, floats are in order
/// around any positive one, and as unsigned integers they are in reverse order around any negative one.
fn with_float_literal(op: BinaryOp, left: &SqlExpr, literal: &SqlExpr, value: f64) -> SqlExpr {
    let zero = |zero: f32| {
        let is_single = *left.value_type() == DataType::Float32;
        SqlExpr::literal(if is_single { ScalarValue::from(zero) } else { f64::from(zero).into() }).pinned()
    };
    let around_positive =
        |literal| plain(op, as_integer(left, signed_bits), as_integer(literal, signed_bits));
    let around_negative =
        |literal| plain(mirrored(op), as_integer(left, unsigned_bits), as_integer(literal, unsigned_bits));
    match op {
        BinaryOp::Eq | BinaryOp::Ne if !value.is_nan() => plain(op, left.clone(), literal.clone()),
        BinaryOp::Le | BinaryOp::Gt if value == 0.0 => around_positive(&zero(0.0)),
        _ if value == 0.0 => around_negative(&zero(-0.0)),
        _ if value.is_sign_positive() => around_positive(literal),
        _ => around_negative(literal),
    }
}

/// The equality of `IN`, `NULLIF` and `CASE x WHEN`, under which floats are equal only if their bits are.
pub fn is_same(left: &SqlExpr, right: &SqlExpr) -> Option<SqlExpr> {
    let key = |side: &SqlExpr| {
        if side.value_type().is_floating() { as_integer(side, signed_bits) } else { side.clone() }
    };
    are_comparable(left, right).then(|| plain(BinaryOp::Eq, key(left), key(right)))
}

/// `left IS NOT DISTINCT FROM right`.
pub fn is_not_distinct(left: &SqlExpr, right: &SqlExpr) -> Option<SqlExpr> {
    let key = |side: &SqlExpr| {
        if side.value_type().is_floating() { as_integer(side, comparison_key) } else { side.clone() }
    };
    are_comparable(left, right).then(|| {
        SqlExpr::rule([key(left), key(right)], &DataType::Boolean, 3, |scope, args| {
            let [left, right] = [0, 1].map(|side| scope.keep(&args[side]));
            let equal = left.compare(BinaryOp::Eq, &right);
            let both_null = left.is_present().binary(BinaryOp::Eq, right.is_present());
            Operand::from(if equal.ty().is_optional() { equal.value_or(both_null) } else { equal })
        })
    })
}

/// `value IS NOT NULL`.
pub fn is_not_null(value: &SqlExpr) -> SqlExpr {
    SqlExpr::rule([value.clone()], &DataType::Boolean, 1, |_, args| {
        // A value that cannot be NULL must still raise its errors.
        if args[0].expr.can_fail() { args[0].narrowest().optional().is_some() } else { args[0].is_present() }
            .into()
    })
}

/// `NOT condition`.
pub fn not(condition: &SqlExpr) -> Option<SqlExpr> {
    (*condition.data_type() == DataType::Boolean)
        .then(|| condition.map(&DataType::Boolean, 1, |value| !value))
}

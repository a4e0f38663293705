//! `+ - * / %` and the bit operators.

use arcweld_ir::{BinaryOp, build};
use datafusion::arrow::datatypes::DataType;

use super::temporal;
use crate::expr::operand::{OnOverflow, Operand, exact_bounds, fits};
use crate::expr::{SqlExpr, types};

const DIVISION_COST: u32 = 8;

fn is_division(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Div | BinaryOp::Rem)
}

/// `left op right`, of the type `result`. Only integers heed `on_overflow`: all else is checked.
pub fn arithmetic(
    op: BinaryOp,
    [left, right]: [&SqlExpr; 2],
    result: &DataType,
    on_overflow: OnOverflow,
) -> Option<SqlExpr> {
    let right = &if is_division(op) { right.pinned() } else { right.clone() };
    let cost = if is_division(op) { DIVISION_COST } else { 1 };
    let args = [left.clone(), right.clone()];
    let is_plain = left.data_type() == result && right.data_type() == result;
    if is_plain && result.is_integer() {
        Some(SqlExpr::rule(args, result, cost, move |_, args| integer(op, &args[0], &args[1], on_overflow)))
    } else if is_plain && result.is_floating() {
        Some(SqlExpr::rule(args, result, cost, move |_, args| float(op, &args[0], &args[1])))
    } else if result.is_decimal() {
        decimal(op, left, right, result)
    } else {
        temporal::arithmetic(op, left, right, result)
    }
}

fn integer(op: BinaryOp, left: &Operand, right: &Operand, on_overflow: OnOverflow) -> Operand {
    if is_division(op) { left.divide(op, right) } else { left.combine(op, right, on_overflow) }
}

fn float(op: BinaryOp, left: &Operand, right: &Operand) -> Operand {
    let is_power_of_two = |divisor: &f64| divisor.is_normal() && divisor.to_bits() << 12 == 0;
    match right.expr.as_literal().and_then(|divisor| divisor.get::<f64>()).filter(is_power_of_two) {
        // The reciprocal is exact, so the product rounds as the quotient does.
        Some(divisor) if op == BinaryOp::Div => left.expr.clone() * build::literal(divisor.recip()),
        _ => left.expr.clone().binary(op, right.expr.clone()),
    }
    .into()
}

fn decimal(op: BinaryOp, left: &SqlExpr, right: &SqlExpr, result: &DataType) -> Option<SqlExpr> {
    let scalar = types::scalar(result)?;
    let scale = |data_type| {
        types::decimal(data_type).filter(|_| types::scalar(data_type) == Some(scalar)).map(|(_, scale)| scale)
    };
    let (left_scale, right_scale, scale) =
        (scale(left.data_type())?, scale(right.data_type())?, scale(result)?);
    let shifts = match op {
        BinaryOp::Mul => [0, 0],
        BinaryOp::Div => [(scale + right_scale).checked_sub(left_scale)?, 0],
        _ => [scale.checked_sub(left_scale)?, scale.checked_sub(right_scale)?],
    };
    let factors = [types::power_of_ten(shifts[0], scalar)?, types::power_of_ten(shifts[1], scalar)?];
    let apply = move |args: &[Operand]| {
        let [left, right] = [0, 1].map(|side| args[side].times(factors[side], OnOverflow::Fail));
        integer(op, &left, &right, OnOverflow::Fail)
    };
    let cost = if is_division(op) { 4 * DIVISION_COST } else { 3 };
    // Literals stay in the code, as their sizes decide the width of the work and whether it is checked.
    Some(SqlExpr::rule([left.pinned(), right.pinned()], result, cost, move |scope, args| {
        let rescales_safely = |(arg, factor): (&Operand, i128)| {
            exact_bounds(BinaryOp::Mul, arg.range(), (factor, factor))
                .is_some_and(|bounds| fits(bounds, scalar))
        };
        // One side must not overflow on a row where the other is NULL.
        if args.iter().zip(factors).all(rescales_safely) {
            apply(args)
        } else {
            scope.lift(args, |_, args| apply(args))
        }
    }))
}

/// `-value`.
pub fn negate(value: &SqlExpr) -> Option<SqlExpr> {
    let data_type = value.data_type();
    let on_overflow = match data_type {
        DataType::Float32 | DataType::Float64 => return Some(value.map(data_type, 1, |value| -value)),
        // DataFusion wraps on an array of integers, but not on a single one.
        _ if data_type.is_signed_integer() && !value.is_uniform() => OnOverflow::Wrap,
        _ if data_type.is_signed_integer() || data_type.is_decimal() => OnOverflow::Fail,
        _ => return None,
    };
    Some(SqlExpr::rule([value.clone()], data_type, 1, move |_, args| {
        args[0].constant(0).combine(BinaryOp::Sub, &args[0], on_overflow)
    }))
}

/// `& | ^ << >>`.
pub fn bitwise(op: BinaryOp, left: &SqlExpr, right: &SqlExpr) -> Option<SqlExpr> {
    let data_type = left.data_type();

    let right = if matches!(op, BinaryOp::Shl | BinaryOp::Shr) { right.pinned() } else { right.clone() };
    (data_type.is_integer() && right.data_type() == data_type).then(|| {
        SqlExpr::rule([left.clone(), right], data_type, 1, move |_, args| {
            args[0].expr.clone().binary(op, args[1].expr.clone()).into()
        })
    })
}

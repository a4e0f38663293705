//! Whether an expression can raise an error on some row. What is not known to be safe counts as able to.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, ScalarUDF, Volatility};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal,
    NotExpr, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::columns::value_type;

/// DataFusion's functions that have a result for any arguments.
const TOTAL_FUNCTIONS: &str = "btrim character_length coalesce concat contains cos ends_with exp get_field greatest \
    isnan least left ln lower ltrim nullif nvl nvl2 octet_length replace right rtrim sin starts_with strpos upper";

/// A subquery is run apart from the rows, so it counts as safe.
pub fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    expr.exists(|node| Ok(!is_safe(node, schema)?)).unwrap_or(true)
}

/// Whether a node has a result whenever its children have.
fn is_safe(node: &Expr, schema: &DFSchema) -> Result<bool> {
    use Expr::*;
    Ok(match node {
        BinaryExpr(binary) => {
            is_safe_operator(binary.op, binary.right.as_literal(), || node.get_type(schema))?
        }
        Cast(cast) => match cast.expr.as_literal() {
            Some(value) => value.cast_to(cast.field.data_type()).is_ok(),
            None => is_total_cast(&cast.expr.get_type(schema)?, cast.field.data_type()),
        },
        Like(like) | SimilarTo(like) => like.pattern.as_literal().is_some(),
        ScalarFunction(call) => is_total_call(&call.func, call.args.iter().map(Expr::as_literal).collect()),
        Negative(argument) => !argument.get_type(schema)?.is_temporal(),
        Alias(_) | Column(_) | OuterReferenceColumn(..) | Literal(..) | Placeholder(_) | TryCast(_) => true,
        Not(_) | IsNull(_) | IsNotNull(_) | IsUnknown(_) | IsNotUnknown(_) | Between(_) | InList(_)
        | Case(_) => true,
        IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => true,
        Exists(_) | InSubquery(_) | ScalarSubquery(_) => true,
        _ => false,
    })
}

pub fn physical_can_fail(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    expr.exists(|node| Ok(!is_safe_physical(node, schema)?)).unwrap_or(true)
}

fn literal(expr: &Arc<dyn PhysicalExpr>) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn is_safe_physical(node: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<bool> {
    Ok(if let Some(binary) = node.downcast_ref::<BinaryExpr>() {
        is_safe_operator(*binary.op(), literal(binary.right()), || node.data_type(schema))?
    } else if let Some(cast) = node.downcast_ref::<CastExpr>() {
        is_total_cast(&cast.expr().data_type(schema)?, cast.cast_type())
    } else if let Some(like) = node.downcast_ref::<LikeExpr>() {
        like.pattern().is::<Literal>()
    } else if let Some(call) = node.downcast_ref::<ScalarFunctionExpr>() {
        is_total_call(call.fun(), call.args().iter().map(literal).collect())
    } else {
        node.is::<Column>()
            || node.is::<Literal>()
            || node.is::<InListExpr>()
            || node.is::<NotExpr>()
            || node.is::<IsNullExpr>()
            || node.is::<IsNotNullExpr>()
            || node.is::<CaseExpr>()
            || node.is::<TryCastExpr>()
            || node.is::<ScalarSubqueryExpr>()
    })
}

/// `arguments` has the values of those that are literals.
fn is_total_call(function: &ScalarUDF, arguments: Vec<Option<&ScalarValue>>) -> bool {
    let is_total = match (function.name(), &arguments[..]) {
        ("substr", [_, _] | [_, _, Some(ScalarValue::Int64(Some(0..)))]) => true,
        ("date_part" | "date_trunc", [Some(_), _]) | ("regexp_like", [_, Some(_)]) => true,
        (name, _) => TOTAL_FUNCTIONS.split_whitespace().any(|total| total == name),
    };
    is_total && function.signature().volatility == Volatility::Immutable
}

/// `right` is the right operand, if that is a literal.
fn is_safe_operator(
    op: Operator,
    right: Option<&ScalarValue>,
    result: impl FnOnce() -> Result<DataType>,
) -> Result<bool> {
    use Operator::*;
    Ok(match op {
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom | And | Or => true,
        BitwiseAnd | BitwiseOr | BitwiseXor | BitwiseShiftLeft | BitwiseShiftRight | StringConcat => true,
        RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch => right.is_some(),
        Plus | Minus | Multiply => match result()? {
            // A precision under the cap is wide enough for any result.
            DataType::Decimal128(precision, _) => precision < DECIMAL128_MAX_PRECISION,
            other => other.is_integer() || other.is_floating(),
        },
        Divide | Modulo => {
            let result = result()?;
            let is_positive =
                |divisor: &ScalarValue| ScalarValue::new_zero(&result).is_ok_and(|zero| *divisor > zero);
            result.is_floating() || (result.is_integer() && right.is_some_and(is_positive))
        }
        _ => false,
    })
}

/// Whether every value of one type converts to the other.
fn is_total_cast(from: &DataType, to: &DataType) -> bool {
    let from = value_type(from);
    from == to
        || from.is_null()
        || (from.is_numeric() && to.is_floating())
        || (to.is_string() && (from.is_string() || from.is_numeric()))
        || is_widening(from, to)
}

/// Whether one exact numeric type has all the values of another.
pub fn is_widening(from: &DataType, to: &DataType) -> bool {
    if from.is_integer() && to.is_integer() {
        let keeps_sign = from.is_unsigned_integer() || to.is_signed_integer();
        return from == to || (keeps_sign && from.primitive_width() < to.primitive_width());
    }
    let has_room = |(from, to): ((i16, i16), (i16, i16))| from.0 <= to.0 && from.1 <= to.1;
    to.is_decimal() && digits(from).zip(digits(to)).is_some_and(has_room)
}

/// Whether a cast between exact numeric types rounds.
pub fn drops_digits(from: &DataType, to: &DataType) -> bool {
    digits(from).zip(digits(to)).is_some_and(|((_, from), (_, to))| to < from)
}

/// The most digits that a value has before the point and after it.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match *data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (i16::from(precision) - i16::from(scale), scale.into()),
        _ => return None,
    })
}

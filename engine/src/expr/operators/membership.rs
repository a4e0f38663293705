//! `IN` lists.

use arcweld_ir::{LazyOp, Scalar, Type, build};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::compare::{are_comparable, is_same};
use crate::expr::host::sets;
use crate::expr::keys::signed_bits;
use crate::expr::operand::resized;
use crate::expr::{SqlExpr, carrier, types};

/// Up to so many constants, comparing with each in vectors is quicker than a lookup.
const MAX_COMPARED_NUMBERS: usize = 24;
const MAX_COMPARED_STRINGS: usize = 8;

/// `value IN (list..)`.
pub fn is_in(value: &SqlExpr, list: &[SqlExpr]) -> Option<SqlExpr> {
    if list.is_empty() || !list.iter().all(|item| are_comparable(value, item)) {
        return None;
    }
    let ty = carrier(value.data_type())?;
    let limit = if ty == Type::Str { MAX_COMPARED_STRINGS } else { MAX_COMPARED_NUMBERS };
    match list.iter().map(SqlExpr::as_literal).collect::<Option<Vec<_>>>() {
        Some(constants) if constants.len() > limit => {
            let found = look_up(value, &constants, ty.scalar());
            let unknown = constants.iter().any(|constant| constant.is_null());
            let miss = SqlExpr::literal(ScalarValue::Boolean(None));
            Some(if unknown { SqlExpr::lazy(LazyOp::Or, vec![found, miss]) } else { found })
        }
        _ => value.clone().shared_in(|value| {
            let tests = list.iter().map(|item| is_same(value, item)).collect::<Option<_>>()?;
            Some(SqlExpr::lazy(LazyOp::Or, tests))
        }),
    }
}

fn look_up(value: &SqlExpr, constants: &[&ScalarValue], scalar: Option<Scalar>) -> SqlExpr {
    let numbers = constants.iter().filter_map(|constant| Some(types::number(constant)?.bits()));
    let set = match scalar {
        None => sets::of_strings(constants.iter().filter_map(|constant| types::bytes(constant))),
        Some(Scalar::I128) => sets::of_numbers(numbers),
        Some(Scalar::F32) => sets::of_numbers(numbers.map(|bits| i64::from(bits as i32))),
        Some(_) => sets::of_numbers(numbers.map(|bits| bits as i64)),
    };
    value.map(&DataType::Boolean, 10, move |value| {
        let key = match scalar {
            None | Some(Scalar::I128) => value,
            Some(Scalar::F32 | Scalar::F64) => resized(signed_bits(value), Scalar::I64),
            Some(_) => resized(value, Scalar::I64),
        };
        build::call(&set, [key])
    })
}

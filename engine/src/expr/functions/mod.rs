//! The table of DataFusion's functions that compile.

mod math;
mod text;
mod time;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arcweld_ir::{BinaryOp, UnaryOp};
use datafusion::arrow::datatypes::DataType;
use datafusion::functions as df;
use datafusion::logical_expr::ScalarUDF;

use super::SqlExpr;
use super::host::text::Ends;
pub use text::{Case, concatenation, like, part_equals};

/// A call, after DataFusion has coerced its arguments.
#[derive(Clone, Copy)]
struct Call<'a> {
    args: &'a [SqlExpr],
    result: &'a DataType,
}

/// A function of DataFusion's that compiles.
pub struct Function {
    definition: fn() -> Arc<ScalarUDF>,
    compiles_for: &'static str,
    /// Gives `None` for a call that DataFusion is to evaluate.
    rule: fn(Call<'_>) -> Option<SqlExpr>,
}

impl Function {
    /// DataFusion's definition, which has its name and aliases.
    pub fn definition(&self) -> Arc<ScalarUDF> {
        (self.definition)()
    }

    /// The arguments that it compiles for, in words. DataFusion evaluates other calls.
    pub fn compiles_for(&self) -> &'static str {
        self.compiles_for
    }
}

const fn entry(
    definition: fn() -> Arc<ScalarUDF>,
    compiles_for: &'static str,
    rule: fn(Call<'_>) -> Option<SqlExpr>,
) -> Function {
    Function { definition, compiles_for, rule }
}

const FLOATS: &str = "floats";
const STRINGS: &str = "strings";
const ANY: &str = "all types";
const CONSTANT_TEXT: &str = "a string and a constant";
const CONSTANT_COUNT: &str = "a string and a constant count";
const TRIMS: &str = "a string, and a constant set of ASCII characters if any";

/// Every function that compiles.
pub static FUNCTIONS: &[Function] = &[
    entry(df::core::greatest, ANY, |call| math::extreme(call, BinaryOp::Max)),
    entry(df::core::least, ANY, |call| math::extreme(call, BinaryOp::Min)),
    entry(df::core::nullif, ANY, math::nullif),
    entry(df::math::abs, "integers, floats and decimals", math::abs),
    entry(df::math::acos, FLOATS, |call| math::unary(call, UnaryOp::Acos)),
    entry(df::math::acosh, FLOATS, |call| math::library(call, "acosh", |[x]| x.acosh(), |[x]| x.acosh())),
    entry(df::math::asin, FLOATS, |call| math::unary(call, UnaryOp::Asin)),
    entry(df::math::asinh, FLOATS, |call| math::library(call, "asinh", |[x]| x.asinh(), |[x]| x.asinh())),
    entry(df::math::atan, FLOATS, |call| math::unary(call, UnaryOp::Atan)),
    entry(df::math::atan2, FLOATS, |call| {
        math::library(call, "atan2", |[y, x]| y.atan2(x), |[y, x]| y.atan2(x))
    }),
    entry(df::math::atanh, FLOATS, |call| math::library(call, "atanh", |[x]| x.atanh(), |[x]| x.atanh())),
    entry(df::math::cbrt, FLOATS, |call| math::library(call, "cbrt", |[x]| x.cbrt(), |[x]| x.cbrt())),
    entry(df::math::ceil, FLOATS, |call| math::unary(call, UnaryOp::Ceil)),
    entry(df::math::cos, FLOATS, |call| math::unary(call, UnaryOp::Cos)),
    entry(df::math::cosh, FLOATS, |call| math::unary(call, UnaryOp::Cosh)),
    entry(df::math::cot, FLOATS, math::cot),
    entry(df::math::degrees, FLOATS, |call| math::times(call, 1f32.to_degrees(), 1f64.to_degrees())),
    entry(df::math::exp, FLOATS, |call| math::unary(call, UnaryOp::Exp)),
    entry(df::math::floor, FLOATS, |call| math::unary(call, UnaryOp::Floor)),
    entry(df::math::isnan, FLOATS, math::isnan),
    entry(df::math::iszero, FLOATS, math::iszero),
    entry(df::math::ln, FLOATS, |call| math::unary(call, UnaryOp::Log)),
    entry(df::math::log, FLOATS, math::log),
    entry(df::math::log10, FLOATS, |call| math::library(call, "log10", |[x]| x.log10(), |[x]| x.log10())),
    entry(df::math::log2, FLOATS, |call| math::library(call, "log2", |[x]| x.log2(), |[x]| x.log2())),
    entry(df::math::nanvl, FLOATS, math::nanvl),
    entry(df::math::power, FLOATS, math::power),
    entry(df::math::radians, FLOATS, |call| math::times(call, 1f32.to_radians(), 1f64.to_radians())),
    entry(df::math::round, "constant places, which are negative only for floats", math::round),
    entry(df::math::signum, FLOATS, math::signum),
    entry(df::math::sin, FLOATS, |call| math::unary(call, UnaryOp::Sin)),
    entry(df::math::sinh, FLOATS, |call| math::unary(call, UnaryOp::Sinh)),
    entry(df::math::sqrt, FLOATS, math::sqrt),
    entry(df::math::tan, FLOATS, |call| math::unary(call, UnaryOp::Tan)),
    entry(df::math::tanh, FLOATS, |call| math::unary(call, UnaryOp::Tanh)),
    entry(df::math::trunc, "floats, with no places", math::trunc),
    entry(df::string::bit_length, STRINGS, |call| text::size(call, 8)),
    entry(df::string::btrim, TRIMS, |call| text::trim(call, Ends::Both)),
    entry(df::string::concat, STRINGS, text::concat),
    entry(df::string::contains, CONSTANT_TEXT, text::contains),
    entry(df::string::ends_with, CONSTANT_TEXT, text::ends_with),
    entry(df::string::lower, STRINGS, text::lower),
    entry(df::string::ltrim, TRIMS, |call| text::trim(call, Ends::Start)),
    entry(df::string::octet_length, STRINGS, |call| text::size(call, 1)),
    entry(df::string::replace, "a string and two constants", text::replace),
    entry(df::string::rtrim, TRIMS, |call| text::trim(call, Ends::End)),
    entry(df::string::split_part, "a string, and a constant delimiter and position", text::split_part),
    entry(df::string::upper, STRINGS, text::upper),
    entry(df::unicode::character_length, STRINGS, text::character_length),
    entry(df::unicode::left, CONSTANT_COUNT, text::left),
    entry(df::unicode::right, CONSTANT_COUNT, text::right),
    entry(df::unicode::strpos, CONSTANT_TEXT, text::strpos),
    entry(df::unicode::substr, "a string, and a constant start and count", text::substr),
    entry(df::datetime::date_bin, "timestamps, with a stride that has no months", time::date_bin),
    entry(df::datetime::date_part, "`Date32`, times, and timestamps in UTC or with no zone", time::date_part),
    entry(df::datetime::date_trunc, "timestamps with no zone, and with one to the minute", time::date_trunc),
];

/// A user can register anything under a built-in's name, so a function is known by the type that implements it.
fn implementation(function: &ScalarUDF) -> TypeId {
    (&**function.inner() as &dyn Any).type_id()
}

/// `function(args..)`, if it compiles.
pub fn call(function: &ScalarUDF, args: &[SqlExpr], result: &DataType) -> Option<SqlExpr> {
    static BY_TYPE: LazyLock<HashMap<TypeId, &Function>> = LazyLock::new(|| {
        FUNCTIONS.iter().map(|entry| (implementation(&entry.definition()), entry)).collect()
    });
    (BY_TYPE.get(&implementation(function))?.rule)(Call { args, result })
}

//! Rules for functions of strings.

use std::iter;
use std::sync::Arc;

use arcweld_ir::{Expr, HostFunction, Kind, LazyOp, Op, Scalar, build};
use datafusion::arrow::datatypes::DataType;

use super::Call;
use crate::expr::host::like::{self, Token};
use crate::expr::host::text::{self, Ends};
use crate::expr::operand::{OnOverflow, resized};
use crate::expr::{Form, Operand, SqlExpr, types};

const COST: u32 = 20;

/// `kernel` of a string, where a number is widened to the type `result`.
fn apply(string: &SqlExpr, result: &DataType, kernel: Arc<HostFunction>) -> Option<SqlExpr> {
    let scalar = types::scalar(result);
    string.value_type().is_string().then(|| {
        string.map(result, COST, move |string| scalar.into_iter().fold(call_on(&kernel, string), resized))
    })
}

/// A kernel gives none for none, so it can go inside a `COALESCE`, where it reads each column in place.
fn call_on(kernel: &Arc<HostFunction>, string: Expr) -> Expr {
    match string.kind() {
        Kind::Lazy(op @ LazyOp::Coalesce, first, second) => {
            call_on(kernel, first.clone()).lazy(*op, call_on(kernel, second.clone()))
        }
        _ => build::call(kernel, [string]),
    }
}

impl Call<'_> {
    /// `kernel` of the first argument.
    fn apply(&self, kernel: Arc<HostFunction>) -> Option<SqlExpr> {
        apply(self.args.first()?, self.result, kernel)
    }

    fn text(&self, index: usize) -> Option<&str> {
        self.args.get(index)?.as_text()
    }

    fn integer(&self, index: usize) -> Option<i64> {
        self.args.get(index)?.as_integer()
    }
}

/// Whether a match heeds the case of letters.
#[derive(Clone, Copy)]
pub enum Case {
    /// `LIKE`.
    Sensitive,
    /// `ILIKE`.
    Insensitive,
}

/// `string LIKE pattern`, if it compiles.
pub fn like(string: &SqlExpr, pattern: &SqlExpr, case: Case) -> Option<SqlExpr> {
    let pattern = pattern.as_text()?;
    let kernel = match case {
        Case::Sensitive => like::matches(like::parse(pattern)),
        Case::Insensitive if pattern.is_ascii() => like::matches_any_case(pattern),
        Case::Insensitive => return None,
    };
    apply(string, &DataType::Boolean, kernel)
}

fn has_text(call: Call<'_>, after: Option<Token>) -> Option<SqlExpr> {
    call.apply(like::matches(
        [Token::AnyRun].into_iter().chain(like::exactly(call.text(1)?)).chain(after).collect(),
    ))
}

pub fn ends_with(call: Call<'_>) -> Option<SqlExpr> {
    has_text(call, None)
}

pub fn contains(call: Call<'_>) -> Option<SqlExpr> {
    has_text(call, Some(Token::AnyRun))
}

pub fn strpos(call: Call<'_>) -> Option<SqlExpr> {
    call.apply(text::position(call.text(1)?))
}

pub fn character_length(call: Call<'_>) -> Option<SqlExpr> {
    call.apply(text::char_length())
}

/// The length, in units of which a byte has so many.
pub fn size(call: Call<'_>, per_byte: i128) -> Option<SqlExpr> {
    let (string, scalar) = (call.args.first()?, types::scalar(call.result)?);
    string.value_type().is_string().then(|| {
        string.map_value(call.result, 1, move |_, string| {
            let bytes = Operand::from(build::apply(Op::Len, [string.expr.clone()]));
            bytes.within(0, Scalar::I32.bounds().1).converted(scalar).times(per_byte, OnOverflow::Wrap)
        })
    })
}

/// A count of characters, where any below zero is zero.
fn count(count: i64) -> usize {
    count.clamp(0, i32::MAX.into()) as usize
}

pub fn substr(call: Call<'_>) -> Option<SqlExpr> {
    let skipped = call.integer(1)?.checked_sub(1)?;
    let taken = match call.args.len() {
        2 => None,
        _ => Some(count(call.integer(2).filter(|taken| *taken >= 0)? + skipped.min(0))),
    };
    middle(call, count(skipped), taken)
}

fn middle(call: Call<'_>, skipped: usize, count: Option<usize>) -> Option<SqlExpr> {
    let part = call.apply(text::middle(skipped, count))?;
    let Some(count) = count else { return Some(part) };
    let form = Form::Substring { whole: call.args[0].clone(), skipped, count };
    Some(SqlExpr::new(form, vec![part], call.result.clone(), 0))
}

/// `part = text`, as a match of the whole string that `part` is cut from, so that no substring is written.
pub fn part_equals(part: &SqlExpr, text: &SqlExpr) -> Option<SqlExpr> {
    let (Form::Substring { whole, skipped, count }, Some(text)) = (&part.plain().0.form, text.as_text())
    else {
        return None;
    };
    // Further in, a match takes longer than the cut.
    if text.is_empty() || text.chars().count() != *count || skipped + text.len() > like::PREFIX_BYTES {
        return None;
    }
    let tokens = iter::repeat_n(Token::AnyChar, *skipped).chain(like::exactly(text)).chain([Token::AnyRun]);
    apply(whole, &DataType::Boolean, like::matches(tokens.collect()))
}

pub fn left(call: Call<'_>) -> Option<SqlExpr> {
    match call.integer(1)? {
        taken @ 0.. => middle(call, 0, Some(count(taken))),
        dropped => call.apply(text::all_but_last(count(dropped.saturating_neg()))),
    }
}

pub fn right(call: Call<'_>) -> Option<SqlExpr> {
    call.apply(match call.integer(1)? {
        taken @ 0.. => text::last(count(taken)),
        dropped => text::middle(count(dropped.saturating_neg()), None),
    })
}

pub fn trim(call: Call<'_>, ends: Ends) -> Option<SqlExpr> {
    let set = if call.args.len() == 1 { " " } else { call.text(1).filter(|set| set.is_ascii())? };
    call.apply(text::trim(ends, set))
}

pub fn split_part(call: Call<'_>) -> Option<SqlExpr> {
    let delimiter = call.text(1).filter(|delimiter| !delimiter.is_empty())?;
    call.apply(text::split_part(delimiter, call.integer(2).filter(|place| *place != 0)?))
}

pub fn replace(call: Call<'_>) -> Option<SqlExpr> {
    call.apply(text::replace(call.text(1).filter(|from| !from.is_empty())?, call.text(2)?))
}

pub fn upper(call: Call<'_>) -> Option<SqlExpr> {
    call.apply(text::upper())
}

pub fn lower(call: Call<'_>) -> Option<SqlExpr> {
    call.apply(text::lower())
}

/// `parts[0] || parts[1] || ..`, if it compiles.
pub fn concatenation(parts: &[SqlExpr], result: &DataType) -> Option<SqlExpr> {
    let kernel = text::concat(parts.len());
    (!parts.is_empty() && parts.iter().all(|part| part.value_type().is_string())).then(|| {
        SqlExpr::rule(parts.to_vec(), result, COST, move |_, parts| {
            build::call(&kernel, parts.iter().map(|part| part.expr.clone())).into()
        })
    })
}

/// Unlike the operator, the function skips NULLs.
pub fn concat(call: Call<'_>) -> Option<SqlExpr> {
    let or_empty = |part: &SqlExpr| {
        let fill = |part: Expr| if part.ty().is_optional() { part.value_or(build::string("")) } else { part };
        part.value_type().is_string().then(|| part.map(part.data_type(), 1, fill))
    };
    concatenation(&call.args.iter().map(or_empty).collect::<Option<Vec<_>>>()?, call.result)
}

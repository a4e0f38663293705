//! The literals and scalar subqueries that a program takes as arguments.

use arcweld_ir::{Expr, Literal, Param, Scalar, Type, Value, build};
use datafusion::common::{Result, ScalarValue};

use super::operand::{resized, working_type};
use super::{Deferred, types};

/// Later literals stay in the code: each parameter takes a register, and such queries seldom repeat.
const MAX_LITERALS: usize = 64;

/// Parameters of a program, with the values that they have in one query.
#[derive(Clone, Default)]
pub struct Parameters(Vec<(Param, Source)>);

#[derive(Clone)]
enum Source {
    Number(Literal),
    Text(ScalarValue),
    Subquery(Deferred),
}

impl Parameters {
    /// The parameters, in order.
    pub fn params(&self) -> Vec<Param> {
        self.0.iter().map(|(param, _)| param.clone()).collect()
    }

    /// An argument for each parameter. Scalar subqueries must have run.
    pub fn values(&self) -> Result<Vec<Value<'static>>> {
        let value = |(_, source): &(Param, Source)| match source {
            Source::Number(number) => Ok(Value::Scalar(*number)),
            Source::Text(text) => Ok(types::argument(text)),
            Source::Subquery(read) => Ok(types::argument(&types::plain(read()?))),
        };
        self.0.iter().map(value).collect()
    }

    pub(super) fn literal(&mut self, value: &ScalarValue, ty: &Type) -> Expr {
        match types::number(value) {
            _ if value.is_null() || *ty == Type::BOOL || self.0.len() >= MAX_LITERALS => constant(value, ty),
            // An integer comes in its narrowest type, so that it does not widen what it is compared with.
            Some(number) if number.ty().is_integer() => {
                let narrow: Scalar = working_type((number.bits(), number.bits()), number.ty());
                resized(
                    self.add(narrow.into(), Source::Number(Literal::from_bits(narrow, number.bits()))),
                    number.ty(),
                )
            }
            Some(number) => self.add(ty.clone(), Source::Number(number)),
            None => self.add(Type::Str, Source::Text(value.clone())),
        }
    }

    pub(super) fn subquery(&mut self, read: &Deferred, ty: Type) -> Expr {
        self.add(ty.optional(), Source::Subquery(read.clone()))
    }

    /// Equal literals share a parameter, so that common subexpressions stay common.
    fn add(&mut self, ty: Type, source: Source) -> Expr {
        let same = self.0.iter().find(|(_, known)| match (known, &source) {
            (Source::Number(known), Source::Number(number)) => known == number,
            (Source::Text(known), Source::Text(text)) => known == text,
            _ => false,
        });
        if let Some((param, _)) = same {
            return param.var();
        }
        let param = Param::new("p", ty);
        self.0.push((param.clone(), source));
        param.var()
    }
}

impl std::fmt::Debug for Parameters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.params().fmt(f)
    }
}

/// A value in the code, where `ty` is its carrier.
pub(super) fn constant(value: &ScalarValue, ty: &Type) -> Expr {
    let text = || types::bytes(value).map(build::string);
    types::number(value).map(build::literal).or_else(text).unwrap_or_else(|| build::none(ty.clone()))
}

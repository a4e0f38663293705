//! The literals and scalar subqueries that a program takes as arguments.

use std::sync::Arc;

use arcweld_ir::{Column, ColumnType, Expr, Kind, Literal, Param, Scalar, Type, Value, build};
use datafusion::common::{Result, ScalarValue};

use super::operand::{resized, working_type};
use super::{Deferred, Dictionary, to_datafusion_error, types};
use crate::columns::{column_type, to_shared_column};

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
    Dictionary(Dictionary),
    Table(Column<'static>),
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
            Source::Dictionary(dictionary) => {
                to_shared_column(&dictionary.entries).map(Value::from).map_err(to_datafusion_error)
            }
            Source::Table(column) => Ok(column.clone().into()),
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

    pub(super) fn number(&mut self, number: Literal) -> Expr {
        // It shares with no other, as the code must not depend on which happen to be equal.
        self.push(number.ty().into(), Source::Number(number))
    }

    pub(super) fn table(&mut self, ty: Type, column: Column<'static>) -> Expr {
        self.push(ty, Source::Table(column))
    }

    pub(super) fn dictionary(&mut self, dictionary: &Dictionary) -> Expr {
        let nullable = dictionary.entries.null_count() > 0;
        let ty = column_type(dictionary.entries.data_type()).map(|ty| ColumnType { nullable, ..ty });
        self.add(ty.map_or(Type::Unknown, Type::Column), Source::Dictionary(dictionary.clone()))
    }

    /// The dictionary that `expr` is the parameter for.
    pub(super) fn dictionary_in(&self, expr: &Expr) -> Option<&Dictionary> {
        let Kind::Var(symbol, _) = expr.kind() else { return None };
        match self.0.iter().find(|(param, _)| param.symbol == *symbol)? {
            (_, Source::Dictionary(dictionary)) => Some(dictionary),
            _ => None,
        }
    }

    /// Equal literals share a parameter, so that common subexpressions stay common.
    fn add(&mut self, ty: Type, source: Source) -> Expr {
        let same = self.0.iter().find(|(_, known)| match (known, &source) {
            (Source::Number(known), Source::Number(number)) => known == number,
            (Source::Text(known), Source::Text(text)) => known == text,
            (Source::Dictionary(known), Source::Dictionary(other)) => {
                Arc::ptr_eq(&known.entries, &other.entries)
            }
            _ => false,
        });
        same.map(|(param, _)| param.var()).unwrap_or_else(|| self.push(ty, source))
    }

    fn push(&mut self, ty: Type, source: Source) -> Expr {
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

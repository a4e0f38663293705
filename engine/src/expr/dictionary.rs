//! Strings that are stored as codes, and expressions on them that run once for each entry.
//!
//! Such a string is the operand `lookup(dictionary, code)`, whose dictionary is a parameter. It is cheap to repeat,
//! so it keeps that form through projections, and whatever can work on the code alone takes it apart again.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Column, Expr, Kind, Layout, Literal, Op, Scalar, Type, build};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{cast, concat};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::operand::resized;
use super::{Form, Lowering, Operand, SqlExpr, carrier, types};
use crate::columns::{to_shared_column, value_type};

/// A set of codes with up to this many runs is tested by comparisons, which are quicker than a gather.
const MAX_COMPARED_RUNS: usize = 4;

/// Gives an expression's values from those of the one column that it reads.
pub(super) type Evaluate = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// The strings that codes stand for. NULL may be one of them.
#[derive(Clone)]
pub struct Dictionary {
    pub entries: ArrayRef,
    /// Whether no value comes twice, so that equal strings have equal codes.
    pub is_distinct: bool,
}

impl Dictionary {
    /// The code of NULL, which is added after the entries if they lack it.
    pub fn null_code(&mut self) -> Option<u32> {
        let entries = self.entries.clone();
        let known = entries.nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid));
        if known.is_none() {
            self.entries = concat(&[&entries, &new_null_array(entries.data_type(), 1)]).ok()?;
        }
        Some(known.unwrap_or(entries.len()) as u32)
    }
}

/// A string, taken apart.
pub struct Coded {
    /// An unsigned integer, which is never none.
    pub code: Operand,
    pub dictionary: Dictionary,
}

/// The columns that an expression's value depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reads {
    Nothing,
    Strings(usize),
    Other,
}

impl Reads {
    pub fn and(self, other: Reads) -> Reads {
        match (self, other) {
            (Reads::Nothing, only) | (only, Reads::Nothing) => only,
            _ if self == other => self,
            _ => Reads::Other,
        }
    }
}

impl SqlExpr {
    /// The value of the type `to` that this integer carries, which is sure to be within `bounds`.
    pub fn widened(self, to: &DataType, (low, high): (i128, i128)) -> SqlExpr {
        let scalar = types::scalar(to).unwrap_or(Scalar::I128);
        SqlExpr::rule([self], to, 1, move |_, args| Operand::from(args[0].low_bits(scalar)).within(low, high))
    }

    /// The one of some distinct `entries` that this code stands for.
    pub fn decoded(self, entries: ArrayRef) -> SqlExpr {
        let data_type = entries.data_type().clone();
        SqlExpr::new(Form::Decoded(Dictionary { entries, is_distinct: true }), vec![self], data_type, 2)
    }

    /// The column of strings that it computes its value from, if it depends on nothing else.
    pub fn sole_strings(&self) -> Option<usize> {
        if let Reads::Strings(column) = self.0.reads { (self.cost() > 0).then_some(column) } else { None }
    }

    /// The same expression. Where its [sole `column`](Self::sole_strings) has a dictionary, `evaluate` gives its
    /// value for each entry ahead of the loop.
    pub fn by_entry(
        self,
        column: usize,
        evaluate: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> SqlExpr {
        let data_type = self.data_type().clone();
        SqlExpr::new(Form::ByEntry(column, Arc::new(evaluate)), vec![self], data_type, 0)
    }

    /// What [`by_entry`](Self::by_entry) was called on, if it was.
    pub(super) fn plain(&self) -> &SqlExpr {
        if let Form::ByEntry(..) = self.0.form { &self.0.args[0] } else { self }
    }
}

impl Lowering {
    /// The code and the dictionary of a string that has them.
    pub fn coded(&self, string: &Operand) -> Option<Coded> {
        let Kind::Apply(Op::Lookup, operands) = string.expr.kind() else { return None };
        let dictionary = self.parameters.dictionary_in(&operands[0])?.clone();
        let code = Operand::from(Operand::from(operands[1].clone()).narrowest());
        Some(Coded { code: code.within(0, dictionary.entries.len() as i128 - 1), dictionary })
    }

    /// The parameter that holds a dictionary, to [`look_up`] codes in.
    pub fn dictionary(&mut self, dictionary: &Dictionary) -> Expr {
        self.parameters.dictionary(dictionary)
    }

    /// The string that `code` stands for.
    pub(super) fn decoded(&mut self, dictionary: &Dictionary, code: &Operand) -> Operand {
        look_up(self.dictionary(dictionary), code).into()
    }

    /// The code of `input` and a result for each entry. If any entry raises an error there are none: only a row
    /// that uses the entry may raise it.
    fn results(&self, evaluate: &Evaluate, input: &Operand) -> Option<(Operand, ArrayRef)> {
        let Coded { code, dictionary } = self.coded(input)?;
        let results = evaluate(&dictionary.entries).ok()?;
        Some((code, cast(&results, value_type(results.data_type())).ok()?))
    }

    /// Whether a condition is true of `input`, as a plain `bool`.
    pub(super) fn test_by_entry(&mut self, evaluate: &Evaluate, input: &Operand) -> Option<Expr> {
        let (code, results) = self.results(evaluate, input)?;
        let results = results.as_boolean_opt()?;
        let truths =
            results.nulls().map_or(results.values().clone(), |nulls| nulls.inner() & results.values());
        Some(self.is_among(&code, &truths))
    }

    /// The value of an expression on `input`.
    pub(super) fn value_by_entry(&mut self, evaluate: &Evaluate, input: &Operand) -> Option<Operand> {
        let (code, results) = self.results(evaluate, input)?;
        let value = match carrier(results.data_type())?.scalar() {
            None => return Some(self.decoded(&Dictionary { entries: results, is_distinct: false }, &code)),
            Some(Scalar::Bool) => self.is_among(&code, results.as_boolean().values()),
            Some(scalar) => {
                let column = to_shared_column(&results).ok()?;
                let (values, offset) = column.values();
                let numbers =
                    Column::new(Layout::Fixed(scalar), values.clone(), offset, column.len()).ok()?;
                look_up(self.parameters.table(Type::vec(scalar), numbers), &code)
            }
        };
        Some(match results.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => Operand::from(value).none_unless(self.is_among(&code, nulls.inner())),
            None => value.into(),
        })
    }

    /// Whether the bit at `code` is set.
    fn is_among(&mut self, code: &Operand, set: &BooleanBuffer) -> Expr {
        if set.set_slices().nth(MAX_COMPARED_RUNS).is_some()
            && let flags = set.iter().map(u8::from).collect::<Vec<u8>>()
            && let Ok(flags) = Column::new(Layout::Fixed(Scalar::U8), flags.into(), 0, set.len())
        {
            let flag = look_up(self.parameters.table(Type::vec(Scalar::U8), flags), code);
            return flag.binary(BinaryOp::Ne, build::literal(0u8));
        }
        let mut number =
            |number: usize| self.parameters.number(Literal::from_bits(code.scalar(), number as i128));
        let tests = set.set_slices().map(|(from, to)| match to - from {
            1 => code.expr.clone().binary(BinaryOp::Eq, number(from)),
            // Codes before the run wrap round to large numbers.
            count => (code.expr.clone() - number(from)).binary(BinaryOp::Le, number(count - 1)),
        });
        tests.reduce(|any, next| any | next).unwrap_or_else(|| build::literal(false))
    }
}

/// The element of a table or a dictionary at `code`.
pub fn look_up(table: Expr, code: &Operand) -> Expr {
    build::apply(Op::Lookup, [table, resized(code.narrowest(), Scalar::I64)])
}

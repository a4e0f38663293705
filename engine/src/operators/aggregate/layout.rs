//! An aggregate's state in the IR: one struct of leaves, where equal ones are kept once.

use std::collections::HashMap;

use arcweld_ir::{BinaryOp, Builder, CastMode, Expr, Literal, MergeOp, Scalar, Type, build};
use datafusion::arrow::datatypes::DataType;

use super::keys::Keys;
use super::moments::{Addend, LIMBS};
use super::{Accumulator, Aggregate, Fold, WhenEmpty};
use crate::columns::value_type;
use crate::decimal;
use crate::emit::{Body, Row};
use crate::expr::{Operand, order_key};

/// Where one program keeps each accumulator.
pub struct Layout {
    pub keys: Keys,
    pub places: Vec<Place>,
    /// The type of each leaf, and how it is merged.
    pub leaves: Vec<(Type, MergeOp)>,
}

/// An accumulator's leaves. Numbers are never optional, which keeps their merges free of branches.
pub struct Place {
    pub value: usize,
    /// For a decimal sum that might overflow, its [carry](decimal::from_carry).
    pub carry: Option<usize>,
    /// A count that is zero where the accumulator is NULL, if it can be.
    pub count: Option<usize>,
    /// For a mean or a co-moment, the [limbs](super::moments) of its sum. The first is `value`.
    pub limbs: Option<[usize; LIMBS]>,
}

/// The value that changes nothing when it is merged with `op`.
pub fn identity(scalar: Scalar, op: MergeOp) -> Literal {
    let bits = match op {
        MergeOp::Min => scalar.bounds().1,
        MergeOp::Max => scalar.bounds().0,
        MergeOp::And => -1,
        _ => 0,
    };
    Literal::from_bits(scalar, bits)
}

pub fn emit(aggregate: &Aggregate, body: &mut Body, row: &Row) -> (Builder, Expr, Layout) {
    let mut keys: Vec<Operand> = aggregate.keys.iter().map(|key| body.lower(key, row)).collect();
    if aggregate.sets.is_some() {
        keys = keys.iter().map(|key| body.bind("key", key)).collect();
    }
    let mut leaves = Leaves {
        body,
        row,
        has_total: aggregate.keys.is_empty()
            || aggregate.sets.as_ref().is_some_and(|sets| sets.has_total(aggregate.keys.len())),
        accumulators: &aggregate.accumulators,
        terms: Vec::new(),
        merged: Vec::new(),
        known: HashMap::new(),
        known_limbs: HashMap::new(),
        arguments: HashMap::new(),
    };
    let places = aggregate.accumulators.iter().map(|accumulator| leaves.place(accumulator)).collect();
    if leaves.merged.is_empty() {
        leaves.leaf(build::literal(0u8), MergeOp::Or);
    }
    let types = leaves.merged.iter().map(|(value, op)| (value.ty().clone(), *op)).collect();
    let (values, ops): (Vec<Expr>, Vec<MergeOp>) = leaves.merged.into_iter().unzip();
    if let Some(sets) = &aggregate.sets {
        keys = sets.expand(keys, body);
    }
    let (key_layout, keys) = Keys::emit(keys, body);
    let (values, layout) = (build::record(values), Layout { keys: key_layout, places, leaves: types });
    let fold = arcweld_ir::Fold::new(values.ty().clone(), &ops);
    if keys.is_empty() {
        return (Builder::Merger(fold), values, layout);
    }
    let key = build::record(keys);
    (Builder::DictMerger(key.ty().clone(), fold), build::record([key, values]), layout)
}

struct Leaves<'a> {
    body: &'a mut Body,
    row: &'a Row,
    /// Whether a group has all rows, and so is there even with none.
    has_total: bool,
    accumulators: &'a [Accumulator],
    /// The argument of each accumulator so far.
    terms: Vec<Operand>,
    merged: Vec<(Expr, MergeOp)>,
    known: HashMap<(Expr, MergeOp), usize>,
    known_limbs: HashMap<Addend<Expr>, [usize; LIMBS]>,
    /// The variable for each argument.
    arguments: HashMap<Expr, Operand>,
}

impl Leaves<'_> {
    fn place(&mut self, accumulator: &Accumulator) -> Place {
        let argument = self.argument(accumulator);
        self.terms.push(argument.clone());
        let data_type = value_type(accumulator.argument.data_type());
        let present = if argument.expr.ty().is_optional() {
            argument.narrowest().is_some().cast(CastMode::Wrapping, Scalar::I64)
        } else {
            build::literal(1i64)
        };
        let op = accumulator.fold.op();
        let (value, carry) = match accumulator.fold {
            Fold::Count if self.body.can_fail(&argument.expr) => {
                // This adds zero, but uses the value: the error of an unused one may be dropped.
                let zero = argument.expr.clone().binary(BinaryOp::Compare, argument.expr.clone());
                (self.leaf(present.clone() + zero.cast(CastMode::Wrapping, Scalar::I64), op), None)
            }
            Fold::Count => (self.leaf(present.clone(), op), None),
            Fold::Sum if data_type.is_decimal() => self.decimal_sum(&argument, data_type),
            Fold::Mean { count } => {
                let (count, x) = (self.partial_count(count), self.float(self.terms.len() - 1));
                return self.limbs(Addend { count, x, y: None, rest: None });
            }
            Fold::Comoment { count, means: [x, y] } => {
                let count = self.partial_count(count);
                let rest = count.is_some().then(|| self.float(self.terms.len() - 1));
                return self.limbs(Addend { count, x: self.float(x), y: Some(self.float(y)), rest });
            }
            Fold::Sum | Fold::And | Fold::Or | Fold::Xor => {
                (self.leaf(or_identity(argument.expr.clone(), op), op), None)
            }
            Fold::Min | Fold::Max if *argument.expr.ty().required() == Type::Str => {
                return Place {
                    value: self.leaf(argument.expr.optional(), op),
                    carry: None,
                    count: None,
                    limbs: None,
                };
            }
            Fold::Min | Fold::Max if data_type.is_decimal() => {
                (self.leaf(or_identity(word_if_narrow(&argument), op), op), None)
            }
            Fold::Min | Fold::Max => {
                (self.leaf(or_identity(order_key(argument.expr.clone(), data_type), op), op), None)
            }
        };
        let can_be_empty = self.has_total || argument.expr.ty().is_optional();
        let can_be_null = can_be_empty && accumulator.when_empty == WhenEmpty::Null;
        Place { value, carry, count: can_be_null.then(|| self.leaf(present, MergeOp::Add)), limbs: None }
    }

    /// The argument of an earlier accumulator, as a float that is zero for NULL.
    fn float(&self, accumulator: usize) -> Expr {
        or_identity(self.terms[accumulator].expr.clone(), MergeOp::Add).cast(CastMode::Wrapping, Scalar::F64)
    }

    /// How many rows a row stands for, if it is a partial.
    fn partial_count(&self, count: usize) -> Option<Expr> {
        (!matches!(self.accumulators[count].fold, Fold::Count)).then(|| self.float(count))
    }

    fn limbs(&mut self, term: Addend<Expr>) -> Place {
        // Leaves are shared by the whole term or not at all: limbs that are equal for rows need not be for partials.
        let limbs = *self.known_limbs.entry(term.clone()).or_insert_with(|| {
            term.limbs(|value| self.body.bind("term", &Operand::from(value)).expr).map(|limb| {
                self.merged.push((limb, MergeOp::Add));
                self.merged.len() - 1
            })
        });
        Place { value: limbs[0], carry: None, count: None, limbs: Some(limbs) }
    }

    /// The argument, which is none where the filter does not hold.
    fn argument(&mut self, accumulator: &Accumulator) -> Operand {
        let mut argument = self.body.lower(&accumulator.argument, self.row);
        if let Some(filter) = &accumulator.filter {
            let otherwise = build::none(argument.expr.ty().required().clone());
            argument.expr =
                build::if_else(self.body.test(filter, self.row), argument.expr.optional(), otherwise);
        }
        self.bound(argument)
    }

    fn bound(&mut self, argument: Operand) -> Operand {
        if argument.expr.is_volatile() {
            return self.body.bind("argument", &argument);
        }
        let bound = self.arguments.entry(argument.expr.clone());
        bound.or_insert_with(|| self.body.bind("argument", &argument)).clone()
    }

    fn decimal_sum(&mut self, argument: &Operand, data_type: &DataType) -> (usize, Option<usize>) {
        let narrow = or_identity(argument.narrowest(), MergeOp::Add);
        let fits_any_sum = |((low, high), rows): ((i128, i128), usize)| {
            low.unsigned_abs().max(high.unsigned_abs()) <= i64::MAX as u128 / rows.max(1) as u128
        };
        if argument.bounds.zip(self.body.most_rows).is_some_and(fits_any_sum) {
            return (self.leaf(narrow.cast(CastMode::Wrapping, Scalar::I64), MergeOp::Add), None);
        }
        let is_narrow = narrow.ty().scalar() != Some(Scalar::I128);
        let term = if is_narrow { narrow.cast(CastMode::Wrapping, Scalar::I128) } else { narrow };
        let is_small = |(low, high): (i128, i128)| {
            low.unsigned_abs().max(high.unsigned_abs()) <= decimal::SAFE_MAGNITUDE
        };
        let is_safe =
            is_narrow || !decimal::sum_can_overflow(data_type) || argument.bounds.is_some_and(is_small);
        let value = self.leaf(term.clone(), MergeOp::Add);
        (value, (!is_safe).then(|| self.leaf(term >> build::literal(64i128), MergeOp::Add)))
    }

    fn leaf(&mut self, value: Expr, op: MergeOp) -> usize {
        *self.known.entry((value.clone(), op)).or_insert_with(|| {
            self.merged.push((value, op));
            self.merged.len() - 1
        })
    }
}

/// Vectors compare words far quicker than `i128`s.
fn word_if_narrow(decimal: &Operand) -> Expr {
    let narrow = decimal.narrowest();
    if narrow.ty().scalar().is_some_and(|scalar| scalar.always_fits(Scalar::I64)) {
        narrow.cast(CastMode::Wrapping, Scalar::I64)
    } else {
        decimal.expr.clone()
    }
}

fn or_identity(value: Expr, op: MergeOp) -> Expr {
    match value.ty().scalar() {
        Some(scalar) if value.ty().is_optional() => value.value_or(build::literal(identity(scalar, op))),
        _ => value,
    }
}

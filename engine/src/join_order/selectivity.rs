//! The share of rows that a predicate keeps.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};

use super::estimate::{Domain, Origin, Values, number};
use super::region::{columns_of, map_columns};
use crate::fallible::physical_can_fail;
use crate::tables::MemoryScanExec;

type Predicate = Arc<dyn PhysicalExpr>;

/// Guesses, for what statistics say nothing of.
const EQUAL: f64 = 0.05;
const LIKE: f64 = 0.1;
const OTHER: f64 = 0.4;
/// A bound on an aggregate is mostly there to pick the few groups that stand out.
const HAVING: f64 = 0.05;

/// Fewer rows of a sample than this say only that the share is small.
const TELLING_ROWS: usize = 4;

/// By trying the predicate on a sample of the table, where that is safe.
pub fn sampled(predicate: &Predicate, columns: &[Values], table: &MemoryScanExec) -> f64 {
    let read = columns_of(predicate);
    let Some(sample) = table.sample(&read) else { return estimated(predicate, columns) };
    let size = sample.num_rows() as f64;
    let (mut kept, mut product, mut untried) = (BooleanBuffer::new_set(sample.num_rows()), 1.0, Vec::new());
    for term in split_conjunction(predicate) {
        let Some(holds) = try_on(term, &read, &sample) else {
            untried.push(term);
            continue;
        };
        kept &= &holds;
        product *= match holds.count_set_bits() {
            0 => estimated(term, columns).min(0.5 / size),
            rows => rows as f64 / size,
        };
    }
    let tried = match kept.count_set_bits() {
        rows @ TELLING_ROWS.. => rows as f64 / size,
        _ => product.min(TELLING_ROWS as f64 / size),
    };
    tried * of_all(untried, columns)
}

/// As [`sampled`], with no statistics to fall back on.
pub fn share_in_sample(predicate: &Predicate, table: &MemoryScanExec) -> Option<f64> {
    let read = columns_of(predicate);
    let holds = try_on(predicate, &read, &table.sample(&read)?)?;
    Some(holds.count_set_bits() as f64 / holds.len() as f64)
}

/// `sample` has the columns that are `read`.
fn try_on(term: &Predicate, read: &[usize], sample: &RecordBatch) -> Option<BooleanBuffer> {
    let place =
        |column: &Column| Column::new(column.name(), read.partition_point(|other| *other < column.index()));
    let term = map_columns(term, place).ok()?;
    if physical_can_fail(&term, sample.schema_ref()) {
        return None;
    }
    let result = term.evaluate(sample).ok()?.into_array(sample.num_rows()).ok()?;
    let result = result.as_boolean_opt()?;
    let (values, nulls) = result.clone().into_parts();
    Some(nulls.map_or_else(|| values.clone(), |nulls| &values & nulls.inner()))
}

/// From statistics alone.
pub fn estimated(predicate: &Predicate, columns: &[Values]) -> f64 {
    of_all(split_conjunction(predicate), columns)
}

/// Terms count as independent, but for the two ends of a range.
fn of_all(terms: Vec<&Predicate>, columns: &[Values]) -> f64 {
    let (mut share, mut ranges) = (1.0, BTreeMap::new());
    for term in terms {
        match range_of(term, columns) {
            Some((column, from, to)) => {
                let range = ranges.entry(column).or_insert((0.0, 1.0));
                *range = (from.max(range.0), to.min(range.1));
            }
            None => share *= of_term(term, columns),
        }
    }
    let of_range =
        |(column, (from, to)): (usize, (f64, f64))| (to - from).max(1.0 / columns[column].domain.size());
    share * ranges.into_iter().map(of_range).product::<f64>()
}

/// For a bound on a column, the column and the stretch of its range that is kept, from 0 to 1.
fn range_of(term: &Predicate, columns: &[Values]) -> Option<(usize, f64, f64)> {
    let binary = term.downcast_ref::<BinaryExpr>()?;
    let column = binary.left().downcast_ref::<Column>()?.index();
    let bound = number(binary.right().downcast_ref::<Literal>()?.value())?;
    let (low, high) = columns[column].range.filter(|(low, high)| (high - low).is_normal())?;
    let place = ((bound - low) / (high - low)).clamp(0.0, 1.0);
    match binary.op() {
        Operator::Lt | Operator::LtEq => Some((column, 0.0, place)),
        Operator::Gt | Operator::GtEq => Some((column, place, 1.0)),
        _ => None,
    }
}

fn of_term(term: &Predicate, columns: &[Values]) -> f64 {
    let values = |expr: &Predicate| expr.downcast_ref::<Column>().map(|column| &columns[column.index()]);
    let equal = |expr: &Predicate| match values(expr).map(|values| values.domain) {
        Some(domain @ Domain::Counted(_)) => 1.0 / domain.size(),
        Some(domain) => EQUAL.max(1.0 / domain.size()),
        None => EQUAL,
    };
    let null = |expr: &Predicate| values(expr).and_then(|values| values.null_share).unwrap_or(EQUAL);
    if let Some(binary) = term.downcast_ref::<BinaryExpr>() {
        let (left, right) = (binary.left(), binary.right());
        match binary.op() {
            Operator::Or => 1.0 - (1.0 - estimated(left, columns)) * (1.0 - estimated(right, columns)),
            Operator::Eq | Operator::IsNotDistinctFrom => equal(left),
            Operator::NotEq | Operator::IsDistinctFrom => 1.0 - equal(left),
            _ if values(left).is_some_and(|values| values.origin == Origin::Groups) => HAVING,
            _ => OTHER,
        }
    } else if let Some(list) = term.downcast_ref::<InListExpr>() {
        let share = (equal(list.expr()) * list.len() as f64).min(1.0 - EQUAL);
        if list.negated() { 1.0 - share } else { share }
    } else if let Some(like) = term.downcast_ref::<LikeExpr>() {
        if like.negated() { 1.0 - LIKE } else { LIKE }
    } else if let Some(not) = term.downcast_ref::<NotExpr>() {
        1.0 - estimated(not.arg(), columns)
    } else if let Some(test) = term.downcast_ref::<IsNullExpr>() {
        null(test.arg())
    } else if let Some(test) = term.downcast_ref::<IsNotNullExpr>() {
        1.0 - null(test.arg())
    } else {
        OTHER
    }
}

//! Decides whether two engines gave the same answer.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, new_empty_array};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{
    CastOptions, SortColumn, cast_with_options, concat, lexsort_to_indices, take,
};
use datafusion::arrow::datatypes::{DataType, Float64Type, SchemaRef};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// The rows that a query gave.
#[derive(Clone, Debug)]
pub struct Answer {
    /// Their columns.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
}

/// Whether the order of rows is part of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOrder {
    /// It is. The suites' queries leave no ties.
    Fixed,
    /// It is not.
    Any,
}

impl RowOrder {
    /// What a query promises.
    pub fn of(sql: &str) -> Result<RowOrder> {
        let query = Parser::new(&GenericDialect).try_with_sql(sql)?.parse_query()?;
        Ok(if query.order_by.is_some() { RowOrder::Fixed } else { RowOrder::Any })
    }
}

/// How alike two answers must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Likeness {
    /// The same types and values, but for the rounding of float sums.
    Strict,
    /// For other engines: any types, fractions equal to the last digit that both have or to one part in a
    /// million if either is a float, and text equal but for padding.
    Loose,
}

/// How far apart two numbers may be.
#[derive(Clone, Copy)]
struct Tolerance {
    absolute: f64,
    relative: f64,
}

/// A column of each answer, in one type: Float64 if there is a tolerance.
struct Pair {
    name: String,
    sides: [ArrayRef; 2],
    tolerance: Option<Tolerance>,
}

impl Answer {
    /// Runs a query.
    pub async fn of(ctx: &SessionContext, sql: &str) -> Result<Answer> {
        let frame = arcweld::sql(ctx, sql).await?;
        Ok(Answer { schema: frame.schema().inner().clone(), batches: frame.collect().await? })
    }

    /// Gives an error that names a difference between this answer and `actual`, if there is one.
    pub fn compare(&self, actual: &Answer, order: RowOrder, likeness: Likeness) -> Result<()> {
        let (expected_rows, rows) = (self.rows(), actual.rows());
        ensure!(rows == expected_rows, "expected {expected_rows} rows, got {rows}");
        let (expected_width, width) = (self.schema.fields().len(), actual.schema.fields().len());
        ensure!(width == expected_width, "expected {expected_width} columns, got {width}");
        let pair = |index| {
            Pair::new(self.schema.field(index).name(), [self.column(index)?, actual.column(index)?], likeness)
        };
        let mut pairs: Vec<Pair> = (0..width).map(pair).collect::<Result<_>>()?;
        if order == RowOrder::Any {
            sort_rows(&mut pairs)?;
        }
        pairs.iter().try_for_each(Pair::check)
    }

    fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn column(&self, index: usize) -> Result<ArrayRef> {
        let parts: Vec<&dyn Array> = self.batches.iter().map(|batch| batch.column(index).as_ref()).collect();
        let ty = self.schema.field(index).data_type();
        Ok(if parts.is_empty() { new_empty_array(ty) } else { concat(&parts)? })
    }
}

/// Sorts each side, by exact columns first so that rounding cannot change the order.
fn sort_rows(pairs: &mut [Pair]) -> Result<()> {
    pairs.sort_by_key(|pair| pair.tolerance.is_some());
    for side in 0..2 {
        let key = |pair: &Pair| SortColumn { values: pair.sides[side].clone(), options: None };
        let order = lexsort_to_indices(&pairs.iter().map(key).collect::<Vec<_>>(), None)?;
        for pair in &mut *pairs {
            pair.sides[side] = take(&pair.sides[side], &order, None)?;
        }
    }
    Ok(())
}

impl Pair {
    fn new(name: &str, sides: [ArrayRef; 2], likeness: Likeness) -> Result<Pair> {
        let types @ [expected, actual] = [sides[0].data_type(), sides[1].data_type()];
        let (common, tolerance) = match likeness {
            Likeness::Strict if expected != actual => bail!("`{name}` should be {expected}, but is {actual}"),
            Likeness::Strict if expected.is_floating() => {
                (DataType::Float64, Some(Tolerance { absolute: 0.0, relative: 1e-9 }))
            }
            Likeness::Strict => (expected.clone(), None),
            Likeness::Loose if expected.is_string() => (DataType::Utf8View, None),
            Likeness::Loose if !expected.is_numeric() => (expected.clone(), None),
            Likeness::Loose if types.iter().all(|ty| ty.is_integer() || scale(ty) == Some(0)) => {
                (DataType::Decimal128(38, 0), None)
            }
            Likeness::Loose => {
                let digits = types.into_iter().filter_map(scale).min();
                let absolute = digits.map_or(0.0, |digits| 10f64.powi(-i32::from(digits)));
                let relative = if types.iter().any(|ty| ty.is_floating()) { 1e-6 } else { 1e-14 };
                (DataType::Float64, Some(Tolerance { absolute, relative }))
            }
        };
        let convert = |side: &ArrayRef| -> Result<ArrayRef> {
            let side = cast_with_options(side, &common, &CastOptions { safe: false, ..Default::default() })?;
            Ok(match side.as_string_view_opt() {
                Some(text) if likeness == Likeness::Loose => {
                    Arc::new(text.iter().map(|value| value.map(str::trim)).collect::<StringViewArray>())
                }
                _ => side,
            })
        };
        Ok(Pair { name: name.into(), sides: [convert(&sides[0])?, convert(&sides[1])?], tolerance })
    }

    fn check(&self) -> Result<()> {
        let [expected, actual] = &self.sides;
        let first_difference = match self.tolerance {
            None => distinct(expected, actual)?.values().set_indices().next(),
            Some(tolerance) => {
                let [expected, actual] = [expected, actual].map(|side| side.as_primitive::<Float64Type>());
                expected.iter().zip(actual).position(|values| match values {
                    (Some(expected), Some(actual)) => !tolerance.allows(expected, actual),
                    (expected, actual) => expected != actual,
                })
            }
        };
        let Some(row) = first_difference else { return Ok(()) };
        let (expected, actual) = (array_value_to_string(expected, row)?, array_value_to_string(actual, row)?);
        bail!("row {} of `{}` should be `{expected}`, but is `{actual}`", row + 1, self.name)
    }
}

impl Tolerance {
    fn allows(self, expected: f64, actual: f64) -> bool {
        if expected.is_finite() {
            (expected - actual).abs() < self.absolute + self.relative * expected.abs() || expected == actual
        } else {
            expected == actual || (expected.is_nan() && actual.is_nan())
        }
    }
}

fn scale(ty: &DataType) -> Option<i8> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match ty {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Some(*scale)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{Decimal128Array, Float64Array, Int32Array, Int64Array};

    use super::Likeness::{Loose, Strict};
    use super::RowOrder::{Any, Fixed};
    use super::*;

    fn answer(column: impl Array + 'static) -> Answer {
        let batch = RecordBatch::try_from_iter([("x", Arc::new(column) as ArrayRef)]).unwrap();
        Answer { schema: batch.schema(), batches: vec![batch] }
    }

    fn longs(values: &[Option<i64>]) -> Answer {
        answer(Int64Array::from(values.to_vec()))
    }

    fn float(value: f64) -> Answer {
        answer(Float64Array::from(vec![value]))
    }

    fn decimal(unscaled: i128, scale: i8) -> Answer {
        answer(Decimal128Array::from(vec![unscaled]).with_precision_and_scale(20, scale).unwrap())
    }

    #[test]
    fn only_what_may_differ_does() {
        let big = 1 << 60;
        let cases = [
            (longs(&[Some(1), None]), longs(&[None, Some(1)]), Any, Strict, true),
            (longs(&[Some(1), None]), longs(&[None, Some(1)]), Fixed, Strict, false),
            (longs(&[Some(1)]), longs(&[Some(1), Some(1)]), Any, Loose, false),
            (longs(&[Some(0)]), longs(&[None]), Any, Loose, false),
            (longs(&[Some(big)]), longs(&[Some(big + 1)]), Any, Loose, false),
            (longs(&[Some(7)]), answer(Int32Array::from(vec![7])), Any, Strict, false),
            (longs(&[Some(7)]), answer(Int32Array::from(vec![7])), Any, Loose, true),
            (float(1.0), float(1.0 + 1e-12), Any, Strict, true),
            (float(1.0), float(1.0 + 1e-8), Any, Strict, false),
            (float(1.0), float(f64::NAN), Any, Loose, false),
            (float(f64::INFINITY), float(1.0), Any, Loose, false),
            (decimal(25_522_005, 6), decimal(25_522_006, 6), Any, Strict, false),
            (decimal(25_522_005, 6), decimal(2552, 2), Any, Loose, true),
            (decimal(25_522_005, 6), decimal(2554, 2), Any, Loose, false),
        ];
        for (expected, actual, order, likeness, same) in cases {
            let verdict = expected.compare(&actual, order, likeness);
            assert_eq!(verdict.is_ok(), same, "{expected:?} and {actual:?}: {verdict:?}");
        }
    }

    #[test]
    fn only_the_outermost_order_by_fixes_the_order() {
        assert_eq!(RowOrder::of("select a from t order by a").unwrap(), Fixed);
        assert_eq!(RowOrder::of("select rank() over (order by a) from t").unwrap(), Any);
    }
}

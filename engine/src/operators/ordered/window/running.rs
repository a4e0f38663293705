//! Aggregates whose frames start with the partition: a prefix scan, read at the end of each row's frame.
//!
//! A builder cannot be read in mid-loop, so the scan is a tree. One kernel folds pairs of rows, again and again,
//! and another goes back down from each level's prefixes to those of the level below. That is linear in the rows.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, CastMode, Column, ColumnType, Expr, Scalar, Type, build};
use datafusion::arrow::array::{ArrayRef, AsArray, Decimal256Array};
use datafusion::arrow::compute::binary;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::Result;

use super::frames::{Frames, Place, look_up, one, values};
use crate::columns::{scalar_of, to_array};
use crate::decimal;
use crate::exec::{Merge, Times};
use crate::expr::{from_order_key, order_key};
use crate::operators::aggregate::Evaluate;

pub struct Running {
    pub column: usize,
    pub reach: Reach,
    /// What each of the function's states holds, and its type.
    pub states: Vec<(Total, DataType)>,
    pub finish: Evaluate,
}

/// The last row of a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Row,
    Peers,
    Partition,
}

/// What a state holds of the values that are not NULL. All but `Count` are NULL for no values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Total {
    Count,
    /// The count that an average divides by.
    Divisor,
    Sum,
    Min,
    Max,
}

impl Running {
    pub(super) async fn evaluate(&self, frames: &Frames<'_>) -> Result<ArrayRef> {
        let input = frames.column(self.column)?;
        let mut states = Vec::new();
        for (total, data_type) in &self.states {
            states.push(self.state(frames, &input, *total, data_type).await?);
        }
        (self.finish)(&states)
    }

    async fn state(
        &self,
        frames: &Frames<'_>,
        input: &Column<'static>,
        total: Total,
        to: &DataType,
    ) -> Result<ArrayRef> {
        let as_is = |value: Expr| value;
        let scalar = scalar_of(to).unwrap_or(Scalar::I128);
        let cast = move |value: Expr| value.cast(CastMode::Wrapping, scalar);
        let column = match total {
            Total::Count | Total::Divisor => {
                let unit = |value: Expr| match (value.ty().is_optional(), total) {
                    (false, _) => cast(one()),
                    (true, Total::Count) => cast(value.is_some()),
                    (true, _) => build::select(value.is_some(), cast(one()).optional(), build::none(scalar)),
                };
                self.fold(frames, input, unit, BinaryOp::Add, as_is).await?
            }
            Total::Sum if matches!(to, DataType::Decimal256(..)) => {
                let carry = |value: Expr| cast(value) >> build::literal(64i128);
                let halves = [
                    self.fold(frames, input, cast, BinaryOp::Add, as_is).await?,
                    self.fold(frames, input, carry, BinaryOp::Add, as_is).await?,
                ];
                let [wrapped, carry] = halves.map(|half| to_array(&half, &DataType::Decimal128(38, 0)));
                let (wrapped, carry) = (wrapped?, carry?);
                let [wrapped, carry] = [&wrapped, &carry].map(|half| half.as_primitive::<Decimal128Type>());
                let sums: Decimal256Array = binary(wrapped, carry, decimal::from_carry)?;
                return Ok(Arc::new(sums.with_data_type(to.clone())));
            }
            // A sum starts from 0.0, so it is never -0.0.
            Total::Sum if scalar.is_float() => {
                self.fold(frames, input, cast, BinaryOp::Add, |sum| sum + build::literal(0.0f64)).await?
            }
            Total::Sum => self.fold(frames, input, cast, BinaryOp::Add, as_is).await?,
            Total::Min | Total::Max => {
                let op = if total == Total::Min { BinaryOp::Min } else { BinaryOp::Max };
                self.fold(frames, input, |value| order_key(value, to), op, |key| from_order_key(key, to))
                    .await?
            }
        };
        Ok(to_array(&column, to)?)
    }

    /// For each row, `leave` of the fold by `op` of `enter` of each value in its frame.
    async fn fold(
        &self,
        frames: &Frames<'_>,
        input: &Column<'static>,
        enter: impl FnOnce(Expr) -> Expr,
        op: BinaryOp,
        leave: impl FnOnce(Expr) -> Expr,
    ) -> Result<Column<'static>> {
        let leaf = |Place { row, partition, columns, .. }: &Place| {
            let is_start = partition.start(row).binary(BinaryOp::Eq, Expr::clone(row));
            build::record([is_start, enter(look_up(&columns[0], Expr::clone(row)))])
        };
        let leaves = frames.map(std::slice::from_ref(input), leaf).await?;
        let prefixes = scan(frames, leaves, op).await?;
        let at_end = |Place { row, partition, peers, columns }: &Place| {
            let last = match self.reach {
                Reach::Row => Expr::clone(row),
                Reach::Peers => peers.end(row) - one(),
                Reach::Partition => partition.end(row) - one(),
            };
            leave(look_up(&columns[0], last))
        };
        Ok(frames.map(&[prefixes], at_end).await?.remove(0))
    }
}

/// `a op b`, or whichever is not none.
fn combine(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    if !a.ty().is_optional() {
        return a.binary(op, b);
    }
    build::bind("a", a, |a| build::bind("b", b, |b| a.clone().binary(op, b.clone()).value_or(a.value_or(b))))
}

/// The fold of each value with those before it. `leaves` has a flag for each row that starts anew, and the values.
async fn scan(frames: &Frames<'_>, leaves: Vec<Column<'static>>, op: BinaryOp) -> Result<Column<'static>> {
    let types: Vec<ColumnType> = leaves.iter().map(Column::ty).collect();
    let given: Vec<Type> = types.iter().copied().map(Type::from).collect();
    let up = frames.kernels.each_row(&[], &given, |at| {
        let left = at.index.clone() + at.index.clone();
        let [flag, value] = [0, 1]
            .map(|column| [left.clone(), left.clone() + one()].map(|row| look_up(&at.given[column], row)));
        let ([left_starts, right_starts], [left, right]) = (flag, value);
        let folded = build::select(right_starts.clone(), right.clone(), combine(op, left, right));
        Merge::write(build::record([left_starts | right_starts, folded]), Times::Once)
    })?;
    let down = frames.kernels.each_row(&types, &given[1..], |at| {
        let (is_start, value) = (at.elements[0].clone(), at.elements[1].clone());
        let is_right = (at.index.clone() & one()).binary(BinaryOp::Eq, one());
        let above = look_up(&at.given[0], (at.index.clone() - one()) >> one());
        let continued = build::bind("above", above, |above| {
            build::select(is_right, above.clone(), combine(op, above, value.clone()))
        });
        Merge::write(build::if_else(is_start, value, continued), Times::Once)
    })?;

    let (mut below, mut level) = (Vec::new(), leaves);
    while level[0].len() > 1 {
        let pairs = up.write(level[0].len() / 2, &values(&level)).await?;
        below.push(std::mem::replace(&mut level, pairs));
    }
    let mut prefixes = level.remove(1);
    for mut level in below.into_iter().rev() {
        level.push(prefixes);
        prefixes = down.write(level[0].len(), &values(&level)).await?.remove(0);
    }
    Ok(prefixes)
}

//! Where each row's partition and peers start and end, and the functions that need no more than that.

use arcweld_ir::{BinaryOp, CastMode, Column, Expr, LazyOp, Op, Scalar, Type, Value, build};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, Scalar as ArrowScalar};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{concat, is_not_null, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::{Ranking, Window};
use crate::columns::{to_array, to_shared_column};
use crate::exec::{Kernels, Merge, Times, Variables};
use crate::expr::{order_key, to_datafusion_error};

/// A chunk of whole partitions, with at least one row.
pub struct Frames<'a> {
    chunk: &'a [RecordBatch],
    pub kernels: &'a Kernels,
    pub rows: usize,
    /// The columns of a [`Stretches`] for partitions, and then of one for peers.
    bounds: Vec<Column<'static>>,
}

/// Runs of rows with equal keys, in a kernel.
pub struct Stretches<'a> {
    /// The first row of each, and then the count of rows.
    starts: &'a Expr,
    /// For each row, the number of its stretch.
    numbers: &'a Expr,
}

impl Stretches<'_> {
    fn number(&self, row: &Expr) -> Expr {
        look_up(self.numbers, row.clone())
    }

    pub fn start(&self, row: &Expr) -> Expr {
        look_up(self.starts, self.number(row))
    }

    /// One past the last row.
    pub fn end(&self, row: &Expr) -> Expr {
        look_up(self.starts, self.number(row) + one())
    }
}

/// A row, in a kernel.
pub struct Place<'a> {
    pub row: &'a Expr,
    pub partition: Stretches<'a>,
    pub peers: Stretches<'a>,
    /// The other columns that the kernel was given.
    pub columns: &'a [Expr],
}

pub fn look_up(column: &Expr, row: Expr) -> Expr {
    build::apply(Op::Lookup, [column.clone(), row])
}

pub fn one() -> Expr {
    build::literal(1i64)
}

pub fn values(columns: &[Column<'static>]) -> Vec<Value<'static>> {
    columns.iter().cloned().map(Value::from).collect()
}

impl<'a> Frames<'a> {
    pub async fn new(window: &Window, chunk: &'a [RecordBatch], kernels: &'a Kernels) -> Result<Frames<'a>> {
        let rows = chunk.iter().map(RecordBatch::num_rows).sum();
        let mut frames = Frames { chunk, kernels, rows, bounds: Vec::new() };
        let partitions = frames.stretches(&window.partition_by).await?;
        let peers = match window.needs_peers() {
            true => frames.stretches(&[&window.partition_by[..], &window.order_by].concat()).await?,
            false => partitions.clone(),
        };
        frames.bounds = [partitions, peers].concat();
        Ok(frames)
    }

    pub fn data_type(&self, column: usize) -> &'a DataType {
        self.chunk[0].column(column).data_type()
    }

    fn array(&self, column: usize) -> Result<ArrayRef> {
        Ok(concat(&self.chunk.iter().map(|batch| &**batch.column(column)).collect::<Vec<_>>())?)
    }

    pub fn column(&self, column: usize) -> Result<Column<'static>> {
        to_shared_column(&self.array(column)?).map_err(to_datafusion_error)
    }

    /// What `body` writes for each of `rows` rows, from columns that it looks values up in.
    async fn write(
        &self,
        rows: usize,
        columns: &[Column<'static>],
        body: impl FnOnce(&Variables) -> Merge,
    ) -> Result<Vec<Column<'static>>> {
        let types: Vec<Type> = columns.iter().map(|column| column.ty().into()).collect();
        self.kernels.each_row(&[], &types, body)?.write(rows, &values(columns)).await
    }

    /// The columns of a [`Stretches`].
    async fn stretches(&self, keys: &[usize]) -> Result<Vec<Column<'static>>> {
        let columns = keys.iter().map(|key| self.column(*key)).collect::<Result<Vec<_>>>()?;
        let write_start = |at: &Variables| {
            let keys_of = |row: Expr| {
                let read = |(column, key): (&Expr, &usize)| {
                    order_key(look_up(column, row.clone()), self.data_type(*key))
                };
                build::record(at.given.iter().zip(keys).map(read))
            };
            let is_at = |row: Expr| at.index.clone().binary(BinaryOp::Eq, row);
            let is_edge = is_at(build::literal(0i64)) | is_at(at.rows.clone() - one());
            let differs = keys_of(at.index.clone()).binary(BinaryOp::Ne, keys_of(at.index.clone() - one()));
            Merge::write(at.index.clone(), Times::If(is_edge.lazy(LazyOp::Or, differs)))
        };
        let starts = self.write(self.rows + 1, &columns, write_start).await?;
        let write_numbers = |at: &Variables| {
            let len =
                look_up(&at.given[0], at.index.clone() + one()) - look_up(&at.given[0], at.index.clone());
            Merge::write(at.index.clone(), Times::Count(len))
        };
        let numbers = self.write(starts[0].len() - 1, &starts, write_numbers).await?;
        Ok([starts, numbers].concat())
    }

    /// The leaves of a value for each row, which may look values up in `columns`.
    pub async fn map(
        &self,
        columns: &[Column<'static>],
        value: impl FnOnce(&Place) -> Expr,
    ) -> Result<Vec<Column<'static>>> {
        let body = |at: &Variables| {
            let [partition, peers] =
                [0, 2].map(|first| Stretches { starts: &at.given[first], numbers: &at.given[first + 1] });
            Merge::write(
                value(&Place { row: &at.index, partition, peers, columns: &at.given[4..] }),
                Times::Once,
            )
        };
        self.write(self.rows, &[&self.bounds, columns].concat(), body).await
    }

    pub async fn rank(&self, ranking: Ranking) -> Result<ArrayRef> {
        let rank = |Place { row, partition, peers, .. }: &Place| {
            let before = match ranking {
                Ranking::RowNumber => Expr::clone(row) - partition.start(row),
                Ranking::Rank => peers.start(row) - partition.start(row),
                Ranking::DenseRank => peers.number(row) - peers.number(&partition.start(row)),
            };
            (before + one()).cast(CastMode::Wrapping, Scalar::U64)
        };
        Ok(to_array(&self.map(&[], rank).await?[0], &DataType::UInt64)?)
    }

    pub async fn shift(&self, column: usize, offset: i64, default: &ArrayRef) -> Result<ArrayRef> {
        let source = |Place { row, partition, .. }: &Place| {
            let source = Expr::clone(row) + build::literal(offset);
            let is_within = match offset < 0 {
                true => source.clone().binary(BinaryOp::Ge, partition.start(row)),
                false => source.clone().binary(BinaryOp::Lt, partition.end(row)),
            };
            build::select(is_within, source.optional(), build::none(Type::I64))
        };
        let sources = to_array(&self.map(&[], source).await?[0], &DataType::Int64)?;
        let shifted = take(&self.array(column)?, &sources, None)?;
        Ok(match default.logical_null_count() {
            0 => zip(&is_not_null(&sources)?, &shifted, &ArrowScalar::new(default))?,
            _ => shifted,
        })
    }
}

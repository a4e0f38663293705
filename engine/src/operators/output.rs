//! The sink that hands a pipeline's rows on as batches.

use std::sync::Arc;

use arcweld_ir::{Builder, CastMode, Column, Expr, Partition, Scalar, build};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::Result;

use super::{Operator, Sink};
use crate::columns::{scalar_of, to_array};
use crate::emit::{Body, Row};
use crate::exec::{Batches, Instance, Morsel, Producer, Work, Worker, batch_of, coalesce};
use crate::expr::{Coded, SqlExpr};
use crate::tables::integer_type;

/// For each written column, the strings that it has the codes of, if it has codes.
type Entries = Vec<Option<ArrayRef>>;

pub struct Output {
    schema: SchemaRef,
    /// For each column, the source column that it is taken from, unless the program writes it.
    origins: Vec<Option<usize>>,
    /// The columns that the program writes.
    written: Vec<SqlExpr>,
    keeps_rows: bool,
    /// The most rows for each partition.
    fetch: Option<usize>,
}

impl Output {
    /// The sink for what `operators` produce.
    pub fn new(schema: SchemaRef, operators: &[Box<dyn Operator>], fetch: Option<usize>) -> Output {
        let keeps_rows = operators.iter().all(|operator| operator.keeps_rows());
        Output { schema, origins: Vec::new(), written: Vec::new(), keeps_rows, fetch }.reading(operators)
    }

    /// As [`new`](Self::new), for a sink that drops rows itself.
    pub fn guarded(schema: SchemaRef, operators: &[Box<dyn Operator>]) -> Output {
        Output { keeps_rows: false, ..Output::new(schema, operators, None) }.reading(operators)
    }

    /// Chooses where each column comes from.
    fn reading(self, operators: &[Box<dyn Operator>]) -> Output {
        let Output { schema, keeps_rows, fetch, .. } = self;
        // Surviving numbers are cheapest to write while they are at hand. Strings are not copied at all.
        let origin = |column: usize| {
            let origin = operators.iter().rev().try_fold(column, |column, operator| operator.origin(column));
            origin.filter(|_| keeps_rows || scalar_of(schema.field(column).data_type()).is_none())
        };
        let origins: Vec<_> = (0..schema.fields().len()).map(origin).collect();
        let written = (0..origins.len())
            .filter(|column| origins[*column].is_none())
            .map(|column| SqlExpr::column(column, schema.field(column).data_type().clone()))
            .collect();
        Output { schema, origins, written, keeps_rows, fetch }
    }

    /// Whether it only picks and renames columns, which takes no code.
    pub fn is_trivial(&self) -> bool {
        self.keeps_rows && self.written.is_empty()
    }

    /// Whether the program also writes each row's position in its batch, as its last column.
    fn writes_positions(&self) -> bool {
        !self.keeps_rows && (self.written.is_empty() || self.written.len() < self.origins.len())
    }

    /// Runs a step of a morsel, and gives any rows that it has made.
    pub fn run<S: Sink<Layout = Entries>>(
        &self,
        worker: &mut Worker<S>,
        instance: &mut Option<Instance<S>>,
        morsel: &Morsel<S>,
    ) -> Result<Option<RecordBatch>> {
        instance.take_if(|instance| !instance.takes(morsel));
        self.collect(worker.run(instance, morsel)?, &morsel.batch)
    }

    /// The rows in full batches, up to the fetch.
    pub fn coalesce(&self, rows: Batches, batch_size: usize) -> Batches {
        if self.keeps_rows {
            return rows;
        }
        coalesce(rows, self.schema.clone(), batch_size, self.fetch)
    }

    /// Takes out what the program has written for `input`.
    fn collect<S: Sink<Layout = Entries>>(
        &self,
        instance: &mut Instance<S>,
        input: &RecordBatch,
    ) -> Result<Option<RecordBatch>> {
        let Some(mut batch) = instance.drain(Partition::ALL, usize::MAX)? else { return Ok(None) };
        let positions = self.writes_positions().then(|| batch.columns.pop()).flatten();
        let is_each_row = |positions: &[u32]| positions.iter().copied().eq(0..input.num_rows() as u32);
        let positions = positions.filter(|positions| !positions.as_slice().is_some_and(is_each_row));
        let positions = positions.map(|column| to_array(&column, &DataType::UInt32)).transpose()?;
        let mut written = batch.columns.iter().zip(&self.written).zip(instance.layout());
        let mut column = |origin: &Option<usize>| match (origin, &positions) {
            (Some(origin), Some(positions)) => Some(take(input.column(*origin), positions, None)),
            (Some(origin), None) => Some(Ok(input.column(*origin).clone())),
            (None, _) => written
                .next()
                .map(|((column, expr), entries)| read(column, entries.as_ref(), expr.data_type())),
        };
        let columns: Vec<ArrayRef> = self.origins.iter().filter_map(&mut column).collect::<Result<_, _>>()?;
        batch_of(&self.schema, columns, batch.rows).map(Some)
    }
}

/// A column that the program wrote, which holds codes if there are `entries`.
fn read(
    column: &Column<'_>,
    entries: Option<&ArrayRef>,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let (Some(entries), Some(code)) = (entries, column.ty().element().scalar()) else {
        return to_array(column, data_type);
    };
    cast(&take(entries, &to_array(column, &integer_type(code))?, None)?, data_type)
}

impl Sink for Output {
    type Layout = Entries;

    const IS_STREAMING: bool = true;

    fn expressions(&self) -> Vec<&SqlExpr> {
        self.written.iter().collect()
    }

    fn cost(&self) -> usize {
        // Copying rows out takes about as long with compiled code as without.
        0
    }

    fn consume(&self, body: &mut Body, row: &Row) -> (Builder, Expr, Self::Layout) {
        let position = self.writes_positions().then(|| body.index().cast(CastMode::Wrapping, Scalar::U32));
        let write = |column: &SqlExpr| {
            let value = body.lower(column, row);
            match body.coded(&value) {
                Some(Coded { code, dictionary }) => (code.expr, Some(dictionary.entries)),
                None => (value.expr, None),
            }
        };
        let (values, layout): (Vec<Expr>, _) = self.written.iter().map(write).unzip();
        let item = build::record(values.into_iter().chain(position));
        (Builder::Batcher(item.ty().clone()), item, layout)
    }

    fn open(self: Arc<Self>, workers: Vec<Worker<Self>>) -> Vec<Batches> {
        let open = |worker: Worker<Self>| {
            let batch_size = worker.batch_size();
            self.coalesce(Rows { sink: self.clone(), worker, instance: None }.into_batches(), batch_size)
        };
        workers.into_iter().map(open).collect()
    }
}

/// A batch for each of the source's that has a row left.
struct Rows {
    sink: Arc<Output>,
    worker: Worker<Output>,
    instance: Option<Instance<Output>>,
}

impl Producer for Rows {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(work) = self.worker.next().await? {
            let batch = match work {
                Work::Done(batch) => Some(batch),
                Work::Compiled(morsel) => self.sink.run(&mut self.worker, &mut self.instance, &morsel)?,
            };
            if batch.is_some() {
                return Ok(batch);
            }
        }
        Ok(None)
    }
}

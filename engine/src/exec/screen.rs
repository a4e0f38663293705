//! The first tests of a pipeline as a kernel of their own, by which a scan spares itself decoding rows.
//!
//! A screen only saves work: the rows that pass still take the pipeline's tests, and so do all rows of a batch that it
//! cannot run on.

use std::fmt;
use std::sync::Arc;

use arcweld_ir::{Builder, CastMode, Partition, Scalar, State, Value, build};
use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::{Assumptions, Kernel, Kernels};
use crate::columns::to_array;
use crate::emit::{Body, Row, RowCounts, emit_loop};
use crate::operators::join::{Join, Table};
use crate::plan::{Columns, Pipeline, columns_of};

/// Gives the screen for a pipeline's code, once it has some.
#[derive(Clone)]
pub struct Screens(Arc<dyn Fn() -> Option<Arc<Screen>> + Send + Sync>);

impl Screens {
    pub(super) fn new(current: impl Fn() -> Option<Arc<Screen>> + Send + Sync + 'static) -> Screens {
        Screens(Arc::new(current))
    }

    pub fn current(&self) -> Option<Arc<Screen>> {
        self.0()
    }
}

impl fmt::Debug for Screens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Screens")
    }
}

/// The operators before a pipeline's first join, and that join if many rows will have no match in it.
pub(super) struct Tests<'a> {
    pipeline: &'a Pipeline,
    join: Option<&'a Join>,
    /// The columns that they use: of the source first, and then of each operator's output.
    live: Vec<Columns>,
}

impl Tests<'_> {
    /// `None` unless they can drop rows, and need only some of the source's columns for that.
    pub fn of(pipeline: &Pipeline) -> Option<Tests<'_>> {
        let first = pipeline.joins.first();
        let end = first.map_or(pipeline.operators.len(), |placed| placed.operator);
        let is_selective = |join: &&Join| join.is_selective && join.needs_matches() && !join.keys.is_empty();
        let join = first.map(|placed| &*placed.join).filter(is_selective);
        let keys = join.iter().flat_map(|join| &join.keys).map(|key| &key.probe);
        let live = pipeline.live_before(end, columns_of(keys));
        let drops_rows =
            join.is_some() || pipeline.operators[..end].iter().any(|operator| !operator.keeps_rows());
        let spares_columns = live[0].len() < pipeline.source_schema.fields().len();
        (drops_rows && spares_columns).then_some(Tests { pipeline, join, live })
    }

    /// `None` if they are volatile or do not compile.
    pub fn compile(&self, all: &Assumptions, tables: &[Arc<Table>], kernels: &Kernels) -> Option<Screen> {
        let assumptions = all.for_tests_of(&self.live[0]);
        let write_number = |body: &mut Body, row: &Row| {
            self.join.iter().for_each(|join| join.require_candidate(body, row));
            let number = build::record([body.index().cast(CastMode::Wrapping, Scalar::U32)]);
            (Builder::Batcher(number.ty().clone()), number, ())
        };
        let emitted =
            emit_loop(self.pipeline, &self.live, &assumptions, tables, RowCounts::Skipped, write_number);
        let emitted = emitted.ok().filter(|emitted| !emitted.program.body().is_volatile())?;
        Some(Screen {
            columns: self.live[0].clone(),
            assumptions,
            parameters: emitted.values().ok()?,
            kernel: kernels.compile_program(emitted.program).ok()?,
        })
    }
}

pub struct Screen {
    columns: Columns,
    assumptions: Assumptions,
    parameters: Vec<Value<'static>>,
    kernel: Kernel,
}

impl Screen {
    /// Whether it tests this column of the source.
    pub fn reads(&self, column: usize) -> bool {
        self.columns.contains(&column)
    }

    pub fn new_state(&self) -> Result<Box<dyn State>> {
        self.kernel.new_state()
    }

    /// The rows that pass, of arrays that it [reads](Self::reads). After `None`, the state is of no more use.
    pub async fn passing(
        &self,
        state: &mut Box<dyn State>,
        arrays: &[ArrayRef],
        rows: usize,
    ) -> Option<UInt32Array> {
        if !self.assumptions.hold_for(arrays) {
            return None;
        }
        let mut arguments = Vec::new();
        self.assumptions.read(arrays, &mut arguments).ok()?;
        arguments.extend_from_slice(&self.parameters);
        // The pipeline raises an error itself, after the rows that come before it.
        self.kernel.fill(state, rows, &arguments).await.ok()?;
        Some(match state.drain(Partition::ALL, usize::MAX).ok()? {
            Some(passing) => to_array(&passing.columns[0], &DataType::UInt32).ok()?.as_primitive().clone(),
            None => UInt32Array::new_null(0),
        })
    }
}

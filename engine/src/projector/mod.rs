//! Expressions compiled once and evaluated on record batches, with no query around them.

mod expression;
mod filter;
mod kernel;
mod rows;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;

pub use expression::Expression;
use expression::{Planned, Planner};
pub use filter::Filter;
use kernel::{Kernel, Yield};

use crate::expr::SqlExpr;

/// More outputs go into further programs, so that compile time grows only as their count does.
const MAX_KERNEL_OUTPUTS: usize = 32;

/// Computes columns from those of a record batch. Any number of threads can share one.
///
/// ```
/// use arcweld::Projector;
/// use datafusion::arrow::array::{ArrayRef, RecordBatch, create_array};
///
/// let a: ArrayRef = create_array!(Int64, [1, 2]);
/// let batch = RecordBatch::try_from_iter([("a", a), ("b", create_array!(Int64, [10, 20]))])?;
/// let projector = Projector::compile(&batch.schema(), &["a + b * 2 AS c"])?;
/// assert_eq!(projector.evaluate(&batch)?.columns(), [create_array!(Int64, [21, 42]) as ArrayRef]);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
pub struct Projector {
    input: SchemaRef,
    output: SchemaRef,
    /// A filter that the kernels do not apply themselves.
    filter: Option<Filter>,
    /// Their columns, in order, are the outputs that are [`Source::Kernel`].
    kernels: Vec<Kernel>,
    sources: Vec<Source>,
    /// Whether the filter or an output reads each input column.
    reads: Vec<bool>,
    recipe: Recipe,
}

/// What a projector is compiled from.
#[derive(Clone)]
struct Recipe {
    planner: Planner,
    condition: Option<Planned>,
    outputs: Vec<Planned>,
    reads_rows: bool,
    writes_rows: bool,
}

impl Recipe {
    fn parts(&self) -> impl Iterator<Item = &Planned> {
        self.condition.iter().chain(&self.outputs)
    }

    fn output_schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.outputs.iter().map(|output| output.field.clone()).collect::<Vec<Field>>()))
    }
}

enum Source {
    Kernel,
    /// A plain column, or an expression that does not compile.
    DataFusion(Arc<dyn PhysicalExpr>),
}

impl Projector {
    /// Compiles expressions over batches of `schema`, with the built-in functions and the default settings.
    pub fn compile(schema: &Schema, exprs: &[impl Expression]) -> Result<Projector> {
        Projector::compile_in(expression::default_session(), schema, exprs)
    }

    /// As [`compile`](Self::compile), with a session's functions and settings.
    pub fn compile_in(
        session: &SessionState,
        schema: &Schema,
        exprs: &[impl Expression],
    ) -> Result<Projector> {
        Projector::new(&Planner::new(session, schema)?, None, exprs)
    }

    /// The projector that gives each column as it is, for [`reading_rows`](Self::reading_rows) and
    /// [`writing_rows`](Self::writing_rows) to make a plain converter of.
    pub fn identity(schema: &Schema) -> Result<Projector> {
        let planner = Planner::new(expression::default_session(), schema)?;
        let column = |(index, field): (usize, &FieldRef)| {
            let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), index));
            let mut planned = planner.plan(&column)?;
            planned.field = Field::clone(field);
            Ok(planned)
        };
        Projector::of(&planner, None, schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?)
    }

    fn new(planner: &Planner, filter: Option<&Filter>, exprs: &[impl Expression]) -> Result<Projector> {
        Projector::of(planner, filter, exprs.iter().map(|expr| planner.plan(expr)).collect::<Result<_>>()?)
    }

    fn of(planner: &Planner, filter: Option<&Filter>, outputs: Vec<Planned>) -> Result<Projector> {
        let compiles = |output: &Planned| output.imported.is_ok();
        let fuses = (1..=MAX_KERNEL_OUTPUTS).contains(&outputs.len()) && outputs.iter().all(compiles);
        let fused = filter.filter(|_| fuses).and_then(|filter| filter.planned().imported.as_ref().ok());
        let (mut values, mut sources): (Vec<SqlExpr>, Vec<Source>) = Default::default();
        for output in &outputs {
            match &output.imported {
                Ok(value) if fused.is_some() || value.as_column().is_none() => {
                    values.push(value.clone());
                    sources.push(Source::Kernel);
                }
                _ => sources.push(Source::DataFusion(output.physical.clone())),
            }
        }
        let kernel =
            |values: &[SqlExpr]| Kernel::new(None, fused.cloned(), Yield::Values(values.to_vec()), planner);
        let condition = filter.map(Filter::planned).cloned();
        let recipe =
            Recipe { planner: planner.clone(), condition, outputs, reads_rows: false, writes_rows: false };
        let mut reads = vec![false; planner.schema().fields().len()];
        recipe.parts().flat_map(Planned::columns).for_each(|index| reads[index] = true);
        Ok(Projector {
            input: planner.schema().clone(),
            output: recipe.output_schema(),
            filter: filter.filter(|_| fused.is_none()).cloned(),
            kernels: values.chunks(MAX_KERNEL_OUTPUTS).map(kernel).collect::<Result<_>>()?,
            sources,
            reads,
            recipe,
        })
    }

    /// The schema of the batches that it gives.
    pub fn schema(&self) -> &SchemaRef {
        &self.output
    }

    /// The names of the functions and operators that DataFusion evaluates for it, and the text of each whole
    /// expression that it does. Empty if everything is compiled.
    pub fn delegated(&self) -> Vec<String> {
        self.recipe.parts().flat_map(Planned::delegated).collect()
    }

    /// A column for each expression. If it came from [`Filter::project`], these have the rows that pass.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        check_types(&self.input, batch)?;
        match &self.filter {
            Some(filter) => self.project(&self.take(batch, &filter.select(batch)?)?),
            None => self.project(batch),
        }
    }

    /// As [`evaluate`](Self::evaluate), on just the rows whose numbers are in `selection`, in its order.
    pub fn evaluate_selected(&self, batch: &RecordBatch, selection: &UInt32Array) -> Result<RecordBatch> {
        check_types(&self.input, batch)?;
        if selection.null_count() > 0 {
            return exec_err!("a selection cannot hold NULL");
        }
        if let Some(row) = selection.values().iter().max().filter(|row| **row as usize >= batch.num_rows()) {
            return exec_err!("the selection has row {row}, but the batch has {} rows", batch.num_rows());
        }
        self.evaluate(&self.take(batch, selection)?)
    }

    /// The selected rows. A column that nothing reads is not copied, and holds any values.
    fn take(&self, batch: &RecordBatch, selection: &UInt32Array) -> Result<RecordBatch> {
        let rows = selection.len();
        let column = |(index, column): (usize, &ArrayRef)| {
            if self.reads[index] || rows > column.len() {
                take(column, selection, None)
            } else {
                Ok(column.slice(0, rows))
            }
        };
        let columns = batch.columns().iter().enumerate().map(column).collect::<Result<_, _>>()?;
        new_batch(batch.schema(), columns, rows)
    }

    fn project(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let compiled = self.kernels.iter().map(|kernel| kernel.run(batch)).collect::<Result<Vec<_>>>()?;
        let mut compiled = compiled.into_iter().flatten();
        let column = |source: &Source| match source {
            Source::Kernel => compiled.next().map(Ok),
            Source::DataFusion(expr) => {
                Some(expr.evaluate(batch).and_then(|value| value.into_array(batch.num_rows())))
            }
        };
        let columns: Vec<ArrayRef> = self.sources.iter().filter_map(column).collect::<Result<_>>()?;
        let rows = columns.first().map_or(batch.num_rows(), |column| column.len());
        new_batch(self.output.clone(), columns, rows)
    }
}

fn new_batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// Columns go by position, so their names do not matter.
fn check_types(schema: &SchemaRef, batch: &RecordBatch) -> Result<()> {
    let (expected, found) = (schema.fields(), batch.schema_ref().fields());
    if expected.len() != found.len() {
        return exec_err!("the batch has {} columns, but the schema has {}", found.len(), expected.len());
    }
    match expected.iter().zip(found).find(|(expected, found)| expected.data_type() != found.data_type()) {
        Some((expected, found)) => exec_err!(
            "the batch has {} for `{}`, but the schema has {}",
            found.data_type(),
            expected.name(),
            expected.data_type()
        ),
        None => Ok(()),
    }
}

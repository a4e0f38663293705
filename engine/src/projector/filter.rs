//! A compiled condition on the rows of record batches.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::execution::SessionState;

use super::expression::{Expression, Planned, Planner, default_session};
use super::kernel::{Kernel, Yield};
use super::{Projector, check_types};

/// Finds the rows of a record batch where a condition is true. Any number of threads can share one, and so do
/// its clones.
///
/// ```
/// use arcweld::Filter;
/// use datafusion::arrow::array::{ArrayRef, RecordBatch, create_array};
///
/// let a: ArrayRef = create_array!(Int64, [6, 6, 6]);
/// let batch = RecordBatch::try_from_iter([("a", a), ("b", create_array!(Int64, [0, 2, 3]))])?;
/// let filter = Filter::compile(&batch.schema(), "b <> 0")?;
/// assert_eq!(filter.select(&batch)?.values(), &[1, 2]);
/// let quotients = filter.project(&["a / b"])?.evaluate(&batch)?;
/// assert_eq!(quotients.columns(), [create_array!(Int64, [3, 2]) as ArrayRef]);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
#[derive(Clone)]
pub struct Filter(Arc<Parts>);

struct Parts {
    planner: Planner,
    condition: Planned,
    /// `None` if the condition does not compile.
    kernel: Option<Kernel>,
}

impl Filter {
    /// Compiles a condition over batches of `schema`, with the built-in functions and the default settings.
    pub fn compile(schema: &Schema, condition: impl Expression) -> Result<Filter> {
        Filter::compile_in(default_session(), schema, condition)
    }

    /// As [`compile`](Self::compile), with a session's functions and settings.
    pub fn compile_in(session: &SessionState, schema: &Schema, condition: impl Expression) -> Result<Filter> {
        let planner = Planner::new(session, schema)?;
        let condition = planner.plan(&condition)?;
        if *condition.field.data_type() != DataType::Boolean {
            return plan_err!(
                "a filter needs a Boolean, but `{}` is {}",
                condition.field.name(),
                condition.field.data_type()
            );
        }
        let kernel = condition
            .imported
            .clone()
            .ok()
            .map(|test| Kernel::new(None, Some(test), Yield::RowNumbers, &planner));
        Ok(Filter(Arc::new(Parts { kernel: kernel.transpose()?, planner, condition })))
    }

    /// The numbers of the rows that pass, in ascending order.
    pub fn select(&self, batch: &RecordBatch) -> Result<UInt32Array> {
        check_types(self.0.planner.schema(), batch)?;
        let Ok(rows) = u32::try_from(batch.num_rows()) else {
            return exec_err!("a batch to filter must have fewer than 2^32 rows");
        };
        if let Some(kernel) = &self.0.kernel {
            return Ok(kernel.run(batch)?[0].as_primitive().clone());
        }
        let passes = self.0.condition.physical.evaluate(batch)?.into_array(batch.num_rows())?;
        let passing = (0..rows).zip(passes.as_boolean()).filter(|(_, passes)| *passes == Some(true));
        Ok(UInt32Array::from_iter_values(passing.map(|(row, _)| row)))
    }

    /// The rows that pass, with all their columns.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let selection = self.select(batch)?;
        if selection.len() == batch.num_rows() {
            return Ok(batch.clone());
        }
        Ok(take_record_batch(batch, &selection)?)
    }

    /// A projector that filters and computes `exprs` in one loop. They run only on the rows that pass.
    pub fn project(&self, exprs: &[impl Expression]) -> Result<Projector> {
        Projector::new(&self.0.planner, Some(self), exprs)
    }

    /// As [`Projector::delegated`].
    pub fn delegated(&self) -> Vec<String> {
        self.0.condition.delegated()
    }

    pub(super) fn planned(&self) -> &Planned {
        &self.0.condition
    }
}

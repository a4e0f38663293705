//! What a pipeline's code takes for granted about the columns that it reads.

use arcweld_ir::ColumnType;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, internal_datafusion_err};

use crate::columns::column_type;
use crate::plan::Columns;

/// After this many failures all columns count as nullable, which bounds the compiles for one pipeline.
const MAX_FAILURES: usize = 3;

/// That columns have no nulls, until a batch shows otherwise. They only ever get weaker.
#[derive(Clone)]
pub struct Assumptions {
    columns: Vec<(usize, ColumnType)>,
    failures: usize,
}

impl Assumptions {
    /// The strongest assumptions about the `read` columns of `schema`.
    pub fn new(schema: &Schema, read: &Columns) -> Result<Assumptions> {
        let assume = |column: &usize| {
            let data_type = schema.field(*column).data_type();
            let ty =
                column_type(data_type).ok_or_else(|| internal_datafusion_err!("cannot read {data_type}"))?;
            Ok((*column, ty))
        };
        Ok(Assumptions { columns: read.iter().map(assume).collect::<Result<_>>()?, failures: 0 })
    }

    /// The position and the type of each column that is read.
    pub fn columns(&self) -> impl Iterator<Item = (usize, ColumnType)> {
        self.columns.iter().copied()
    }

    pub fn hold_for(&self, batch: &RecordBatch) -> bool {
        self.columns().all(|(column, ty)| ty.nullable || !batch.column(column).is_nullable())
    }

    /// Makes them hold for `batch`.
    pub fn weaken_for(&mut self, batch: &RecordBatch) {
        self.failures += 1;
        for (column, ty) in &mut self.columns {
            ty.nullable |= self.failures >= MAX_FAILURES || batch.column(*column).is_nullable();
        }
    }
}

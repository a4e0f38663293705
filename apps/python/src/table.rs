//! Record batches, which come from and go to other libraries through the Arrow C interfaces, with no copy.

use std::ffi::CStr;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::from_query;

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

/// Threads share a table in slices of up to this many rows. Smaller ones would cost more to cut than they save.
const SLICE_ROWS: usize = 1 << 16;

/// Rows in memory.
#[pyclass(frozen, module = "arcweld._arcweld")]
pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Table {
    /// All the rows of an object that has `__arrow_c_stream__`.
    pub fn import(data: &Bound<'_, PyAny>) -> PyResult<Table> {
        let capsule = capsule(data, "__arrow_c_stream__", "a pyarrow, Polars or pandas table")?;
        let stream = capsule.pointer_checked(Some(STREAM))?.cast().as_ptr();
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let reader = unsafe { ArrowArrayStreamReader::from_raw(stream) }
            .map_err(|error| PyTypeError::new_err(format!("the data is not a table: {error}")))?;
        let schema = reader.schema();
        let batches = data.py().detach(|| reader.collect::<Result<_, _>>()).map_err(from_query)?;
        Ok(Table { schema, batches })
    }

    pub fn slices(&self) -> impl Iterator<Item = RecordBatch> {
        self.batches.iter().flat_map(|batch| {
            let rows = batch.num_rows();
            (0..rows).step_by(SLICE_ROWS).map(move |start| batch.slice(start, SLICE_ROWS.min(rows - start)))
        })
    }

    /// The rows as a table for SQL, with a partition for each thread.
    pub fn provider(&self, threads: usize) -> PyResult<Arc<dyn TableProvider>> {
        let slices: Vec<RecordBatch> = self.slices().collect();
        let mut partitions: Vec<_> =
            slices.chunks(slices.len().div_ceil(threads).max(1)).map(<[_]>::to_vec).collect();
        partitions.resize(partitions.len().max(1), Vec::new());
        Ok(Arc::new(MemTable::try_new(self.schema.clone(), partitions).map_err(from_query)?))
    }
}

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// The text of each value in the first rows.
    fn cells(&self, most_rows: usize) -> PyResult<Vec<Vec<String>>> {
        let options = FormatOptions::new().with_null("NULL");
        let rows = self.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let texts = |(batch, row): (&RecordBatch, usize)| -> Result<Vec<String>, ArrowError> {
            let columns = batch.columns().iter();
            columns
                .map(|column| ArrayFormatter::try_new(column, &options)?.value(row).try_to_string())
                .collect()
        };
        rows.take(most_rows).map(texts).collect::<Result<_, _>>().map_err(from_query)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}

/// The schema of an object that has `__arrow_c_schema__`.
pub fn import_schema(schema: &Bound<'_, PyAny>) -> PyResult<Schema> {
    let capsule = capsule(schema, "__arrow_c_schema__", "a pyarrow or Polars schema")?;
    // SAFETY: a capsule of this name holds a schema, and outlives the reference.
    let exported: &FFI_ArrowSchema = unsafe { capsule.pointer_checked(Some(SCHEMA))?.cast().as_ref() };
    Schema::try_from(exported)
        .map_err(|error| PyTypeError::new_err(format!("it is no table's schema: {error}")))
}

pub fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(schema).map_err(from_query)?, SCHEMA)
}

fn capsule<'py>(object: &Bound<'py, PyAny>, method: &str, wanted: &str) -> PyResult<Bound<'py, PyCapsule>> {
    if !object.hasattr(method)? {
        let found = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected {wanted}, but `{found}` has no {method}")));
    }
    Ok(object.call_method0(method)?.cast_into()?)
}

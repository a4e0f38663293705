//! Expressions and conditions over tables, with no query around them.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::from_query;
use crate::table::{Table, export_schema, import_schema};
use crate::waiting::{check_process, wait};

#[pyclass(frozen, module = "arcweld._arcweld")]
pub struct Projector(arcweld::Projector);

#[pymethods]
impl Projector {
    /// With no expressions, it gives each column as it is.
    #[new]
    fn new(schema: &Bound<'_, PyAny>, expressions: Option<Vec<String>>) -> PyResult<Projector> {
        let (py, schema) = (schema.py(), import_schema(schema)?);
        let projector = compile(py, || match expressions {
            Some(expressions) => arcweld::Projector::compile(&schema, &expressions),
            None => arcweld::Projector::identity(&schema),
        });
        projector.map(Projector)
    }

    fn reading_rows(&self, py: Python<'_>) -> PyResult<Projector> {
        compile(py, || self.0.reading_rows()).map(Projector)
    }

    fn writing_rows(&self, py: Python<'_>) -> PyResult<Projector> {
        compile(py, || self.0.writing_rows()).map(Projector)
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export_schema(py, self.0.schema())
    }

    fn delegated(&self) -> Vec<String> {
        self.0.delegated()
    }

    fn evaluate(&self, data: &Bound<'_, PyAny>) -> PyResult<Table> {
        map_slices(data.py(), &Table::import(data)?, self.0.schema().clone(), |slice| self.0.evaluate(slice))
    }
}

#[pyclass(frozen, module = "arcweld._arcweld")]
pub struct Filter(arcweld::Filter);

#[pymethods]
impl Filter {
    #[new]
    fn new(schema: &Bound<'_, PyAny>, condition: &str) -> PyResult<Filter> {
        let (py, schema) = (schema.py(), import_schema(schema)?);
        compile(py, || arcweld::Filter::compile(&schema, condition)).map(Filter)
    }

    fn project(&self, py: Python<'_>, expressions: Vec<String>) -> PyResult<Projector> {
        compile(py, || self.0.project(&expressions)).map(Projector)
    }

    fn delegated(&self) -> Vec<String> {
        self.0.delegated()
    }

    fn evaluate(&self, data: &Bound<'_, PyAny>) -> PyResult<Table> {
        let table = Table::import(data)?;
        map_slices(data.py(), &table, table.schema.clone(), |slice| self.0.evaluate(slice))
    }

    fn select(&self, data: &Bound<'_, PyAny>) -> PyResult<Table> {
        let schema = Arc::new(Schema::new(vec![Field::new("row", DataType::UInt64, false)]));
        let mut start = 0;
        map_slices(data.py(), &Table::import(data)?, schema.clone(), |slice| {
            let rows: UInt64Array = self.0.select(slice)?.unary(|row| start + u64::from(row));
            start += slice.num_rows() as u64;
            Ok(RecordBatch::try_new(schema.clone(), vec![Arc::new(rows)])?)
        })
    }
}

/// Python's threads have too small a stack for the longest expressions.
fn compile<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    check_process()?;
    py.detach(|| stacker::grow(arcweld::STACK_BYTES, work)).map_err(from_query)
}

/// Runs on the caller's thread, and so can be interrupted only between slices.
fn map_slices(
    py: Python<'_>,
    table: &Table,
    schema: SchemaRef,
    mut each: impl FnMut(&RecordBatch) -> Result<RecordBatch> + Send,
) -> PyResult<Table> {
    let (mut slices, mut batches) = (table.slices(), Vec::new());
    let outcome = wait(py, |patience| {
        let start = std::time::Instant::now();
        while start.elapsed() < patience {
            let Some(slice) = slices.next() else { return Some(Ok(())) };
            match each(&slice) {
                Ok(batch) => batches.push(batch),
                Err(error) => return Some(Err(error)),
            }
        }
        None
    });
    outcome?.map_err(from_query)?;
    Ok(Table { schema, batches })
}

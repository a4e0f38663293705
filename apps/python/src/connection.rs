//! A session, and the threads that run its statements.

use std::ffi::CString;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arcweld_session::{Arguments, ReadOptions, Session, SessionOptions, Staging, Statement};
use datafusion::catalog::TableProvider;
use datafusion::common::{ParamValues, Result, ScalarValue};
use datafusion::physical_plan::collect_partitioned;
use pyo3::exceptions::{PyUserWarning, PyValueError};
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::error::{Error, from_query};
use crate::table::Table;
use crate::waiting::{check_process, is_own_process, wait};

#[pyclass(frozen, module = "arcweld._arcweld")]
pub struct Connection {
    session: Session,
    threads: usize,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

/// A value for a placeholder.
#[derive(FromPyObject)]
enum Parameter {
    /// The name of an Arrow type, and the text of a value.
    Typed(String, String),
    Bytes(Option<Vec<u8>>),
}

/// Parameters by name or by position.
#[derive(FromPyObject)]
enum Parameters {
    Named(std::collections::HashMap<String, Parameter>),
    Numbered(Vec<Parameter>),
}

enum Source {
    Files(String),
    Memory(Arc<dyn TableProvider>),
}

#[pymethods]
impl Connection {
    #[new]
    fn new(
        backend: &str,
        threads: Option<NonZeroUsize>,
        memory_limit: Option<&str>,
        read_arguments: Vec<String>,
    ) -> PyResult<Connection> {
        check_process()?;
        let threads = threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
        let backend = backend.parse::<arcweld::BackendChoice>().and_then(|backend| backend.available());
        let memory_limit = memory_limit.map(arcweld_session::size).transpose();
        let options = SessionOptions {
            backend: backend.map_err(invalid)?,
            threads,
            memory_limit: memory_limit.map_err(|error| invalid(format!("memory_limit: {error}")))?,
            read: ReadOptions::from_arguments(read_arguments).map_err(invalid)?,
            note: warn,
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(threads).thread_stack_size(arcweld::STACK_BYTES).enable_time();
        Ok(Connection {
            session: Session::new(options).map_err(from_query)?,
            threads,
            runtime: Some(runtime.build()?),
        })
    }

    fn sql(
        &self,
        py: Python<'_>,
        sql: String,
        parameters: Option<Parameters>,
        tables: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Table> {
        check_process()?;
        let parameters = parameters.map(Parameters::values).transpose()?;
        let source = |(name, data): (String, Bound<'_, PyAny>)| Ok((name, self.source(&data)?));
        let tables = tables.into_iter().map(source).collect::<PyResult<_>>()?;
        let runtime = self.runtime.as_ref().expect("it has not been dropped");
        // Planning runs there too, for the sake of a large stack.
        let mut task = runtime.spawn(run(self.session.clone(), sql, parameters, tables));
        let attempt =
            |patience| runtime.block_on(async { tokio::time::timeout(patience, &mut task).await.ok() });
        let outcome = wait(py, attempt).inspect_err(|_| task.abort())?;
        outcome
            .map_err(|error| Error::new_err(format!("the statement met a bug: {error}")))?
            .map_err(from_query)
    }

    fn register(&self, name: &str, data: &Bound<'_, PyAny>) -> PyResult<()> {
        match self.source(data)? {
            Source::Files(location) => self.session.name_files(name, &location),
            Source::Memory(table) => self.session.name_table(name, table),
        }
        .map_err(from_query)
    }

    fn unregister(&self, name: &str) -> PyResult<bool> {
        self.session.forget(name).map_err(from_query)
    }
}

impl Connection {
    fn source(&self, data: &Bound<'_, PyAny>) -> PyResult<Source> {
        match data.extract() {
            Ok(location) => Ok(Source::Files(location)),
            Err(_) => Table::import(data)?.provider(self.threads).map(Source::Memory),
        }
    }
}

impl Drop for Connection {
    /// It holds the GIL, which its threads may need in order to free Python's buffers, so it must not wait for them.
    fn drop(&mut self) {
        match self.runtime.take() {
            Some(runtime) if is_own_process() => runtime.shutdown_background(),
            left_by_fork => std::mem::forget(left_by_fork),
        }
    }
}

async fn run(
    session: Session,
    sql: String,
    parameters: Option<ParamValues>,
    sources: Vec<(String, Source)>,
) -> Result<Table> {
    let mut tables = Vec::new();
    for (name, source) in sources {
        let table = match source {
            Source::Files(location) => session.open(&location).await?,
            Source::Memory(table) => table,
        };
        tables.push((name, table));
    }
    let Statement { plan, context, staging, .. } =
        session.plan(&sql, Arguments { parameters, tables }).await?;
    let (schema, partitions) = (plan.schema(), collect_partitioned(plan, context).await?);
    staging.map(Staging::publish).transpose()?;
    Ok(Table { schema, batches: partitions.into_iter().flatten().collect() })
}

impl Parameters {
    fn values(self) -> PyResult<ParamValues> {
        Ok(match self {
            Parameters::Named(named) => {
                let pairs = named.into_iter().map(|(name, parameter)| Ok((name, parameter.value()?)));
                pairs.collect::<PyResult<Vec<_>>>()?.into()
            }
            Parameters::Numbered(all) => {
                all.into_iter().map(Parameter::value).collect::<PyResult<Vec<_>>>()?.into()
            }
        })
    }
}

impl Parameter {
    fn value(self) -> PyResult<ScalarValue> {
        match self {
            Parameter::Typed(data_type, text) => {
                ScalarValue::try_from_string(text, &data_type.parse().map_err(invalid)?).map_err(invalid)
            }
            Parameter::Bytes(None) => Ok(ScalarValue::Null),
            Parameter::Bytes(bytes) => Ok(ScalarValue::Binary(bytes)),
        }
    }
}

/// The first line of an error, which for one of clap's leaves out the advice to try `--help`.
fn invalid(error: impl ToString) -> PyErr {
    let message = error.to_string();
    PyValueError::new_err(message.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned())
}

fn warn(note: &str) {
    Python::try_attach(|py| {
        let note = CString::new(note.replace('\0', "")).unwrap_or_default();
        if let Err(error) = PyErr::warn(py, &py.get_type::<PyUserWarning>(), &note, 1) {
            error.write_unraisable(py, None);
        }
    });
}

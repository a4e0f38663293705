//! Errors as the exceptions of `arcweld.errors`.

use arcweld_ir::{ErrorKind, RunError};
use arcweld_session::{FileError as FileFault, describe};
use datafusion::error::DataFusionError;
use pyo3::{PyErr, import_exception};

import_exception!(arcweld.errors, Error);
import_exception!(arcweld.errors, ExecutionError);
import_exception!(arcweld.errors, FileError);
import_exception!(arcweld.errors, MemoryLimitError);
import_exception!(arcweld.errors, ProgramError);
import_exception!(arcweld.errors, SqlError);

pub fn from_query(error: impl Into<DataFusionError>) -> PyErr {
    use DataFusionError::*;
    let error = error.into();
    let message = describe(&error);
    match error.find_root() {
        SQL(..) | Plan(_) | SchemaError(..) | NotImplemented(_) | Configuration(_) => {
            SqlError::new_err(message)
        }
        ResourcesExhausted(_) => MemoryLimitError::new_err(message),
        IoError(_) | ObjectStore(_) | ParquetError(_) => FileError::new_err(message),
        External(cause) if cause.is::<FileFault>() => FileError::new_err(message),
        _ => ExecutionError::new_err(message),
    }
}

pub fn from_run(error: RunError) -> PyErr {
    match error.kind {
        ErrorKind::OutOfMemory => MemoryLimitError::new_err(error.to_string()),
        _ => ExecutionError::new_err(error.to_string()),
    }
}

//! Programs in the IR.

use std::sync::mpsc::{RecvTimeoutError, channel};

use arcweld::BackendChoice;
use arcweld_ir::{Function, RunOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::error::{Error, ProgramError, from_run};
use crate::values::{from_python, to_python};
use crate::waiting::{check_process, wait};

#[pyclass(frozen, module = "arcweld._arcweld")]
pub struct Program(Function);

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Program> {
        let backend =
            arcweld::backend(BackendChoice::Cranelift).map_err(|error| Error::new_err(error.to_string()))?;
        let function = py.detach(|| Function::compile(&*backend, text).map_err(|error| error.to_string()));
        function.map(Program).map_err(ProgramError::new_err)
    }

    fn __str__(&self) -> String {
        self.0.program().to_string()
    }

    fn run<'py>(&self, py: Python<'py>, arguments: Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
        check_process()?;
        let params = self.0.program().params();
        if params.len() != arguments.len() {
            let (wanted, given) = (params.len(), arguments.len());
            return Err(PyTypeError::new_err(format!("the program takes {wanted} arguments, not {given}")));
        }
        let values = arguments.iter().zip(params).map(|(argument, param)| from_python(argument, &param.ty));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        let (function, options) = (self.0.clone(), RunOptions::default());
        let (cancellation, (sender, receiver)) = (options.cancellation.clone(), channel());
        // A program may loop for ever, so this thread stays free for signals.
        std::thread::Builder::new().spawn(move || sender.send(function.run(values, &options)).is_ok())?;
        let outcome = wait(py, move |patience| match receiver.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => None,
            outcome => Some(outcome),
        });
        let outcome = outcome.inspect_err(|_| cancellation.cancel())?;
        let result = outcome.map_err(|_| Error::new_err("the program met a bug"))?.map_err(from_run)?;
        to_python(py, &result, self.0.program().result_type())
    }
}

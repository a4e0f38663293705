//! The errors of compiled expressions, and the DataFusion errors that they stand for.

use std::sync::Arc;

use arcweld_ir::{ErrorKind, Expr, RunError, Type, build};
use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;

/// An error for compiled code to raise. Each constructor is named for the error that DataFusion gives.
#[derive(Clone)]
pub(super) struct Failure(ErrorKind, String);

impl Failure {
    pub fn cast(message: impl Into<String>) -> Failure {
        Failure(ErrorKind::InvalidCast, message.into())
    }

    pub fn overflow(message: impl Into<String>) -> Failure {
        Failure(ErrorKind::Overflow, message.into())
    }

    pub fn invalid_argument(message: impl Into<String>) -> Failure {
        Failure(ErrorKind::InvalidArgument, message.into())
    }

    pub fn compute(message: impl Into<String>) -> Failure {
        Failure(ErrorKind::AssertionFailed, message.into())
    }

    pub fn execution(message: impl Into<String>) -> Failure {
        Failure(ErrorKind::Host, message.into())
    }

    pub fn raise(&self, ty: &Type) -> Expr {
        build::raise(ty.clone(), self.0, &self.1)
    }
}

/// One of DataFusion's own errors, on its way through compiled code.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Passing(Arc<DataFusionError>);

pub(super) fn to_run_error(error: impl Into<DataFusionError>) -> RunError {
    RunError::host(Passing(Arc::new(error.into())))
}

/// The error that stock DataFusion gives where compiled code gave `error`.
pub fn to_datafusion_error(error: RunError) -> DataFusionError {
    let passing = error.cause.as_ref().and_then(|cause| cause.downcast_ref::<Passing>());
    if let Some(original) = passing.map(|passing| passing.0.clone()) {
        drop(error);
        return Arc::try_unwrap(original).unwrap_or_else(DataFusionError::Shared);
    }
    let detail = |otherwise: &str| error.detail.as_deref().unwrap_or(otherwise).to_owned();
    match error.kind {
        ErrorKind::DivideByZero => ArrowError::DivideByZero.into(),
        ErrorKind::Overflow => {
            ArrowError::ArithmeticOverflow(detail("a result is out of its type's range")).into()
        }
        ErrorKind::InvalidCast => {
            ArrowError::CastError(detail("Can't cast value: it is out of the target type's range")).into()
        }
        ErrorKind::InvalidArgument => ArrowError::InvalidArgumentError(detail("invalid argument")).into(),
        ErrorKind::AssertionFailed => ArrowError::ComputeError(detail("assertion failed")).into(),
        ErrorKind::Host => DataFusionError::Execution(detail("a function failed")),
        ErrorKind::OutOfMemory => DataFusionError::ResourcesExhausted(error.to_string()),
        _ => DataFusionError::Execution(error.to_string()),
    }
}

//! What can go wrong in checking, compiling and running a program.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use crate::{Span, named_enum};

/// Why a program was refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProgramError {
    /// What is wrong.
    pub message: String,
    /// Where, if the program came from text.
    pub span: Option<Span>,
}

/// Why a backend made no code.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the {backend} backend failed: {message}")]
pub struct CompileError {
    /// The backend's name.
    pub backend: &'static str,
    /// What went wrong.
    pub message: String,
}

named_enum! {
    /// The kinds of error that a running program can give.
    pub enum ErrorKind {
        DivideByZero = "divide_by_zero",
        Overflow = "overflow",
        InvalidCast = "invalid_cast",
        IndexOutOfBounds = "index_out_of_bounds",
        KeyNotFound = "key_not_found",
        LengthMismatch = "length_mismatch",
        InvalidIterator = "invalid_iterator",
        MissingValue = "missing_value",
        AssertionFailed = "assertion_failed",
        /// Bytes that do not deserialize, or Arrow offsets, views or codes that point out of bounds.
        InvalidData = "invalid_data",
        /// Arguments or states that do not fit the program.
        InvalidArgument = "invalid_argument",
        /// A host function failed, panicked or returned the wrong values.
        Host = "host",
        OutOfMemory = "out_of_memory",
        Cancelled = "cancelled",
    }
}

impl ErrorKind {
    fn description(self) -> &'static str {
        match self {
            Self::DivideByZero => "division by zero",
            Self::Overflow => "arithmetic overflow",
            Self::InvalidCast => "a value does not fit the type that it is cast to",
            Self::IndexOutOfBounds => "index out of bounds",
            Self::KeyNotFound => "key not found",
            Self::LengthMismatch => "zipped iterators differ in length",
            Self::InvalidIterator => "an iterator's range is out of bounds, or its stride is not positive",
            Self::MissingValue => "unwrapped a missing value",
            Self::AssertionFailed => "assertion failed",
            Self::InvalidData => "invalid data",
            Self::InvalidArgument => "invalid argument",
            Self::Host => "a host function failed",
            Self::OutOfMemory => "out of memory",
            Self::Cancelled => "cancelled",
        }
    }
}

/// The error that a program gave.
#[derive(Clone, Debug)]
pub struct RunError {
    /// Its kind, on which all backends agree.
    pub kind: ErrorKind,
    /// More about it: for `raise`, the message.
    pub detail: Option<Cow<'static, str>>,
    /// The error that a host function returned.
    pub cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl RunError {
    /// An error with more to say than its kind.
    pub fn new(kind: ErrorKind, detail: impl Into<Cow<'static, str>>) -> RunError {
        RunError { kind, detail: Some(detail.into()), cause: None }
    }

    /// A host function's own error.
    pub fn host(cause: impl Into<Box<dyn Error + Send + Sync>>) -> RunError {
        let cause: Arc<dyn Error + Send + Sync> = cause.into().into();
        RunError { kind: ErrorKind::Host, detail: Some(cause.to_string().into()), cause: Some(cause) }
    }
}

impl From<ErrorKind> for RunError {
    fn from(kind: ErrorKind) -> RunError {
        RunError { kind, detail: None, cause: None }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.description())?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}

impl Error for RunError {}

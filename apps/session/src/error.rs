//! Errors as users read them.

use std::error::Error;
use std::fmt::Display;

use datafusion::error::DataFusionError;

/// A file that could not be read or written, and why. It comes in a [`DataFusionError::External`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

pub fn unreadable(location: impl Display, error: &anyhow::Error) -> DataFusionError {
    file_error(format!("cannot read {location}: {}", describe(&**error)))
}

pub fn unwritable(location: impl Display, error: &anyhow::Error) -> DataFusionError {
    file_error(format!("cannot write {location}: {}", describe(&**error)))
}

fn file_error(message: String) -> DataFusionError {
    DataFusionError::External(Box::new(FileError(message)))
}

/// An error with its causes, but for those that it already quotes.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut message = error.to_string();
    for cause in anyhow::Chain::new(error).skip(1).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    // DataFusion's wrapper around a `FileError` says nothing.
    message.replace("External error: ", "")
}

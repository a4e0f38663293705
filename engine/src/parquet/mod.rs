//! A scan of Parquet files that gives compiled code narrow decimals and the codes of strings.
//!
//! [`rewrite`] puts a [`ParquetScan`] in the place of DataFusion's. Each of its partitions has a [`queue`] of files and
//! row groups, which [`prune`] thins out. It [`fetch`]es the bytes of a [`group`], and the `parquet` crate parses and
//! decompresses their pages. [`column`] decodes those of numbers and of small dictionaries, and the crate's reader all
//! others. A [`file`] that does not match its table, or whose page index rules out most rows, goes to DataFusion's reader.

mod column;
mod fetch;
mod file;
mod group;
mod hybrid;
mod narrow;
mod plain;
mod prune;
mod queue;
mod readers;
mod rewrite;
mod rows;
mod source;

use datafusion::common::DataFusionError;
use datafusion::parquet::errors::ParquetError;

pub use self::rewrite::{narrowed, with_own_scans};
pub use self::source::ParquetScan;

fn corrupt(what: &str) -> DataFusionError {
    ParquetError::General(format!("the file is corrupt: {what}")).into()
}

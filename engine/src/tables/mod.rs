//! Tables in memory: packed ones, and a quick scan of DataFusion's own.
//!
//! Both are read as a [`Snapshot`](snapshot::Snapshot) by one [`MemoryScanExec`], which DataFusion plans with as it
//! would with any scan of the user's schema. Only a pipeline that starts there sees the stored form: it splits the
//! scan into a narrow one and a [`WidenExec`](widen::WidenExec), which it fuses.

mod chunk;
mod create;
mod dictionary;
mod integers;
mod load;
mod packed;
mod plain;
mod prune;
mod sample;
mod scan;
mod sketch;
mod snapshot;
mod strings;
mod widen;
mod zone;

pub(crate) use create::execute;
pub(crate) use dictionary::{Interner, bytes_of, code_type, entries_array};
pub(crate) use integers::{convert, integer_type};
pub use packed::PackedTable;
pub(crate) use plain::with_quick_scans;
pub(crate) use scan::MemoryScanExec;

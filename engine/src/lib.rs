//! A query compiler for Apache Arrow that plugs into DataFusion.
//!
//! ```no_run
//! # async fn example() -> datafusion::error::Result<()> {
//! let ctx = arcweld::session();
//! ctx.sql("SELECT sum(value * value + 5) FROM range(100000000)").await?.show().await?;
//! # Ok(())
//! # }
//! ```

mod backends;
pub mod columns;
mod corrections;
mod decimal;
mod emit;
mod exec;
mod expr;
mod fallible;
mod import;
mod join_order;
mod limits;
mod operators;
mod parquet;
mod placeholders;
mod plan;
mod planning;
mod projector;
mod rules;
mod session;
mod settings;
mod simd;
mod tables;
mod tiers;

pub use backends::{BackendChoice, BackendError, backend, built_in_backends};
pub use exec::ArcweldExec;
pub use expr::functions::{FUNCTIONS, Function};
pub use import::CutStages;
pub use join_order::OrderJoins;
pub use limits::STACK_BYTES;
pub use projector::{Expression, Filter, Projector};
pub use session::{WithArcweld, session, session_with, sql, sql_with_parameters};
pub use settings::{CpuFeatures, Settings};
pub use tables::PackedTable;
pub use tiers::{CodeCache, Counters, counters};

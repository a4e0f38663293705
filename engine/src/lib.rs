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
mod expr;
mod import;
mod session;
mod settings;

pub use backends::{BackendChoice, BackendError, backend, built_in_backends};
pub use session::{WithArcweld, session, session_with, sql};
pub use settings::{CpuFeatures, Settings};

//! The benchmark's queries, tables, clock and answer checks. `arcweld-bench` and `arcweld demo` are built on it.

mod answer;
mod census;
mod contest;
mod misreported;
mod official;
pub mod plain_rows;
mod shipped;
mod suite;
mod tables;
mod tpch;

pub use answer::{Answer, Likeness, RowOrder};
pub use census::{Census, Share};
pub use contest::{Contest, Measurement, Scoreboard, measure};
pub use misreported::Misreported;
pub use official::check_official;
pub use shipped::crate_folder;
pub use suite::{Query, Suite};
pub use tables::{Mode, Tables};
pub use tpch::generate_tpch;

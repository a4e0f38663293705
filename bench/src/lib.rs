//! The benchmark's queries, tables, clock and answer checks. `arcweld-bench` and `arcweld demo` are built on it.

mod answer;
mod contest;
mod misreported;
mod official;
mod suite;
mod tables;

pub use answer::{Answer, Likeness, RowOrder};
pub use contest::{Contest, Measurement, Scoreboard, measure};
pub use misreported::Misreported;
pub use official::check_official;
pub use suite::{Query, Suite};
pub use tables::{Mode, Tables};

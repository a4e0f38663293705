//! SQL-level suites.

mod explain;
mod expressions;
mod joins;
mod random;
mod sample;
mod slt;
mod stages;
mod support;
mod tables;
mod tiers;
mod tpch;

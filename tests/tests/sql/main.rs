//! SQL-level suites.

mod explain;
mod expressions;
mod joins;
mod sample;
mod slt;
mod stages;
mod support;
mod tables;
mod tiers;
mod tpch;

//! SQL-level suites.

mod aggregates;
mod explain;
mod expressions;
mod joins;
mod ordered;
mod random;
mod sample;
mod slt;
mod stages;
mod support;
mod tables;
mod tiers;
mod tpch;

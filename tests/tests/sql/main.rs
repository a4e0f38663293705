//! SQL-level suites.

mod explain;
mod misreported;
mod sample;
mod slt;
mod stages;
mod support;
mod tiers;
mod tpch;

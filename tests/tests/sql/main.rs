//! SQL-level suites.

mod aggregates;
mod corrections;
mod explain;
mod expressions;
mod faults;
mod join_order;
mod joins;
mod limits;
mod ordered;
mod parquet;
mod random;
mod repeats;
mod sample;
mod slt;
mod stages;
mod support;
mod tables;
mod tiers;
mod tpch;

//! Right answers where stock DataFusion gives wrong ones. They hold whether or not anything is compiled.

mod aggregates;
mod float_extremes;
mod wide_sum;

pub use aggregates::{CorrectAggregates, Corrected};

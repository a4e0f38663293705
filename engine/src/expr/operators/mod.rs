//! The rules for SQL's operators. Each constructor gives `None` where it has no rule for its arguments.

mod arithmetic;
mod cast;
mod compare;
mod membership;
mod temporal;

pub use arithmetic::{arithmetic, bitwise, negate};
pub use cast::{OnMisfit, cast};
pub use compare::{compare, is_not_distinct, is_not_null, is_same, not};
pub use membership::is_in;
pub use temporal::plus_seconds_on_date;

pub use super::operand::OnOverflow;

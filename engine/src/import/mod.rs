//! The only module that reads DataFusion's plans and expressions.

pub mod expr;

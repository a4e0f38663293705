//! The order of joins: which plans are chosen, and that any order gives the stock answer.

mod plans;
mod random;
mod unique_keys;

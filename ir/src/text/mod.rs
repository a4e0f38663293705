//! The text form of programs and values.

mod print;
mod spelling;
mod value;

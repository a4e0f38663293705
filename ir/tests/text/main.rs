//! The text form, the checker and the serialization format.

mod built;
mod cases;
mod limits;
mod reference;
mod values;

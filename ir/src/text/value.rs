//! Values as literals.

use std::fmt;

use super::spelling::Quoted;
use crate::Value;

fn list<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.into_iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        write(f, item)?;
    }
    f.write_str(close)
}

/// The value as a literal, on one line.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Scalar(literal) => literal.fmt(f),
            Value::Str(bytes) => Quoted(bytes).fmt(f),
            Value::Simd(lanes) => list(f, ["simd(", ")"], lanes.iter(), |f, lane| lane.fmt(f)),
            Value::None => f.write_str("none"),
            Value::Struct(fields) => list(f, ["{", "}"], fields.iter(), |f, field| field.fmt(f)),
            Value::Vector(vector) => list(f, ["[", "]"], vector.iter(), |f, item| match item {
                Ok(item) => item.fmt(f),
                Err(error) => write!(f, "<{error}>"),
            }),
            Value::Dict(dict) => {
                list(f, ["{", "}"], dict.entries().iter(), |f, (key, value)| write!(f, "{key}: {value}"))
            }
        }
    }
}

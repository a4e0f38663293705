//! The canonical order on values, and equality by it.

use std::cmp::Ordering;

use crate::{Dict, ErrorKind, Literal, RunError, Value};

impl Value<'_> {
    /// Compares two values of one type in the canonical order: floats by [`Literal::order_key`], none before any
    /// value, and strings, structs, vectors and `simd` values lexicographically.
    ///
    /// It fails on a malformed column, on dictionaries, which have no order, and on values of different types.
    pub fn canonical_cmp(&self, other: &Value<'_>) -> Result<Ordering, RunError> {
        let unordered = || RunError::new(ErrorKind::InvalidArgument, "these values have no order");
        let scalars = |left: &Literal, right: &Literal| {
            (left.ty() == right.ty()).then(|| left.order_key().cmp(&right.order_key())).ok_or_else(unordered)
        };
        match (self, other) {
            (Value::Scalar(left), Value::Scalar(right)) => scalars(left, right),
            (Value::None, Value::None) => Ok(Ordering::Equal),
            (Value::None, _) => Ok(Ordering::Less),
            (_, Value::None) => Ok(Ordering::Greater),
            (Value::Str(left), Value::Str(right)) => Ok(left.cmp(right)),
            (Value::Simd(left), Value::Simd(right)) => {
                lexicographic(left.len(), right.len(), |at| scalars(&left[at], &right[at]))
            }
            (Value::Struct(left), Value::Struct(right)) => {
                lexicographic(left.len(), right.len(), |at| left[at].canonical_cmp(&right[at]))
            }
            (Value::Vector(left), Value::Vector(right)) => {
                lexicographic(left.len(), right.len(), |at| left.get(at)?.canonical_cmp(&right.get(at)?))
            }
            _ => Err(unordered()),
        }
    }
}

fn lexicographic(
    left_len: usize,
    right_len: usize,
    compare: impl Fn(usize) -> Result<Ordering, RunError>,
) -> Result<Ordering, RunError> {
    let first_difference =
        (0..left_len.min(right_len)).map(compare).find(|order| !matches!(order, Ok(Ordering::Equal)));
    first_difference.unwrap_or(Ok(left_len.cmp(&right_len)))
}

impl<'a> Dict<'a> {
    /// One entry for each key, in the canonical order of the keys.
    pub fn sorted_entries(&self) -> Vec<(Value<'a>, Value<'a>)> {
        let mut entries = self.entries().to_vec();
        // The sort is stable, so the last value of a repeated key comes first, and is the one kept.
        entries.reverse();
        entries.sort_by(|left, right| left.0.canonical_cmp(&right.0).unwrap_or(Ordering::Equal));
        entries.dedup_by(|later, earlier| later.0 == earlier.0);
        entries
    }
}

/// Equality in the canonical order: all NaNs are alike, and -0.0 is not 0.0. The form of a vector and the order
/// of a dictionary's entries take no part. A malformed column equals nothing.
impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Value::Struct(left), Value::Struct(right)) => left == right,
            (Value::Vector(left), Value::Vector(right)) => {
                left.len() == right.len()
                    && left.iter().zip(right.iter()).all(|pair| matches!(pair, (Ok(x), Ok(y)) if x == y))
            }
            (Value::Dict(left), Value::Dict(right)) => left.sorted_entries() == right.sorted_entries(),
            _ => self.canonical_cmp(other).is_ok_and(Ordering::is_eq),
        }
    }
}

//! An IR value as the SSA values that it is made of.

use std::rc::Rc;

use arcweld_ir::Scalar;

use crate::ssa::{Lane, Value};

#[derive(Clone, Debug)]
pub(super) enum Val {
    /// A scalar, a `simd`, or the address of a column or a table.
    One(Value),
    /// The low and high halves of an `i128`, the head and tail of a string, the start and length of a vector,
    /// or the object and length of an appender or a batcher.
    Pair(Value, Value),
    /// Whether there is a value, and the payload.
    Opt(Value, Rc<Val>),
    Struct(Rc<[Val]>),
}

/// The lane that holds a scalar, or each half of an `i128`.
pub(super) fn lane_of(scalar: Scalar) -> Lane {
    match scalar {
        Scalar::Bool => Lane::Bool,
        Scalar::I8 | Scalar::U8 => Lane::I8,
        Scalar::I16 | Scalar::U16 => Lane::I16,
        Scalar::I32 | Scalar::U32 => Lane::I32,
        Scalar::I64 | Scalar::U64 | Scalar::I128 => Lane::I64,
        Scalar::F32 => Lane::F32,
        Scalar::F64 => Lane::F64,
    }
}

impl Val {
    pub fn record(fields: impl IntoIterator<Item = Val>) -> Val {
        Val::Struct(fields.into_iter().collect())
    }

    pub fn unit() -> Val {
        Val::record([])
    }

    /// The payload, made optional if there is a flag.
    pub fn flagged(is_some: Option<Value>, payload: Val) -> Val {
        match is_some {
            Some(is_some) => Val::Opt(is_some, Rc::new(payload)),
            None => payload,
        }
    }

    /// The inverse of [`flagged`](Self::flagged).
    pub fn unflagged(&self) -> (Option<Value>, &Val) {
        match self {
            Val::Opt(is_some, payload) => (Some(*is_some), payload),
            _ => (None, self),
        }
    }

    pub fn one(&self) -> Value {
        let Val::One(value) = self else { unreachable!("{self:?} is not one value") };
        *value
    }

    pub fn pair(&self) -> (Value, Value) {
        let Val::Pair(first, second) = self else { unreachable!("{self:?} is not a pair") };
        (*first, *second)
    }

    pub fn fields(&self) -> &[Val] {
        let Val::Struct(fields) = self else { unreachable!("{self:?} is not a struct") };
        fields
    }

    /// Its SSA values, in the order in which [`map`](Self::map) visits them.
    pub fn parts(&self) -> Vec<Value> {
        let mut parts = Vec::new();
        self.map(&mut |part| {
            parts.push(part);
            part
        });
        parts
    }

    pub fn map(&self, f: &mut impl FnMut(Value) -> Value) -> Val {
        self.zip(self, &mut |part, _| f(part))
    }

    /// Combines two values of one type, part by part.
    pub fn zip(&self, other: &Val, f: &mut impl FnMut(Value, Value) -> Value) -> Val {
        match (self, other) {
            (Val::One(a), Val::One(b)) => Val::One(f(*a, *b)),
            (Val::Pair(a, x), Val::Pair(b, y)) => Val::Pair(f(*a, *b), f(*x, *y)),
            (Val::Opt(a, x), Val::Opt(b, y)) => Val::Opt(f(*a, *b), Rc::new(x.zip(y, f))),
            (Val::Struct(a), Val::Struct(b)) => Val::record(a.iter().zip(&**b).map(|(a, b)| a.zip(b, f))),
            _ => unreachable!("{self:?} and {other:?} differ in type"),
        }
    }

    /// The values at the ends of nested structs.
    pub fn leaves(&self) -> Vec<&Val> {
        match self {
            Val::Struct(fields) => fields.iter().flat_map(Val::leaves).collect(),
            _ => vec![self],
        }
    }

    /// The same nested structs, with `f` applied to each leaf in order.
    pub fn map_leaves(&self, f: &mut impl FnMut(&Val) -> Val) -> Val {
        match self {
            Val::Struct(fields) => Val::record(fields.iter().map(|field| field.map_leaves(f))),
            _ => f(self),
        }
    }
}

impl From<Value> for Val {
    fn from(value: Value) -> Val {
        Val::One(value)
    }
}

//! The key of a join's table, made alike from the build side's columns and from a probe row.

use arcweld_ir::{BinaryOp, CastMode, Column, Expr, Literal, Scalar, Type, Value, build};

use super::integers::{self, Range};
use crate::emit::Body;
use crate::expr::group_key;

/// What the build side holds of one key, in the rows that can match.
pub struct KeyFacts {
    /// Optional if a NULL can match.
    pub ty: Type,
    /// `None` unless it is an integer that might be packed or narrowed.
    pub range: Option<Range>,
}

pub enum KeyLayout {
    /// Each key as it is, but a float as its bits. One key is not put in a struct.
    Plain(Vec<Type>),
    /// One `i64`: the place of the keys among all combinations of their ranges, so dense keys stay dense.
    Packed { parts: Vec<Part>, offset: i64 },
}

pub struct Part {
    range: Range,
    stride: i64,
}

/// A probe row's key, which means nothing unless all the conditions hold.
pub struct ProbeKey {
    pub conditions: Vec<Expr>,
    pub value: Expr,
}

impl KeyLayout {
    pub fn new(keys: &[KeyFacts]) -> KeyLayout {
        let is_word = matches!(keys, [only] if only.ty.scalar() != Some(Scalar::I128));
        let as_key = |key: &KeyFacts| {
            let bits = match key.ty.scalar() {
                Some(Scalar::F32) => Type::from(Scalar::U32),
                Some(Scalar::F64) => Type::from(Scalar::U64),
                _ => return key.ty.clone(),
            };
            if key.ty.is_optional() { bits.optional() } else { bits }
        };
        let plain = || KeyLayout::Plain(keys.iter().map(as_key).collect());
        if is_word { plain() } else { KeyLayout::packed(keys).unwrap_or_else(plain) }
    }

    fn packed(keys: &[KeyFacts]) -> Option<KeyLayout> {
        let (mut parts, mut stride, mut offset) = (Vec::new(), 1i64, 0i64);
        for key in keys.iter().rev() {
            let range = key.range.filter(|(low, high)| low <= high && !key.ty.is_optional())?;
            parts.push(Part { range, stride });
            offset = offset.wrapping_sub((range.0 as i64).wrapping_mul(stride));
            let span = i64::try_from(range.1.checked_sub(range.0)?).ok()?;
            stride = stride.checked_mul(span.checked_add(1)?)?;
        }
        parts.reverse();
        Some(KeyLayout::Packed { parts, offset })
    }

    pub fn ty(&self) -> Type {
        match self {
            KeyLayout::Plain(types) if types.len() == 1 => types[0].clone(),
            KeyLayout::Plain(types) => Type::record(types.iter().cloned()),
            KeyLayout::Packed { .. } => Type::I64,
        }
    }

    /// A column for each leaf of the key, from the build side's keys.
    pub fn build(&self, keys: &[Column<'static>], rows: usize) -> Option<Vec<Column<'static>>> {
        let KeyLayout::Packed { parts, offset } = self else { return keys.iter().map(float_bits).collect() };
        let mut words = vec![*offset; rows];
        for (key, part) in keys.iter().zip(parts) {
            integers::add_multiples(&mut words, key, part.stride)?;
        }
        Some(vec![integers::column_of(words)?])
    }

    /// The key for a probe row's values, which are cheap to repeat.
    pub fn probe(&self, body: &mut Body, keys: &[Expr]) -> ProbeKey {
        let mut conditions = Vec::new();
        let value = match self {
            KeyLayout::Plain(types) => {
                let leaf = |(key, ty): (&Expr, &Type)| match group_key(key.clone()) {
                    key if ty.is_optional() => key.optional(),
                    key => required(key, &mut conditions),
                };
                let mut leaves: Vec<Expr> = keys.iter().zip(types).map(leaf).collect();
                if leaves.len() == 1 { leaves.remove(0) } else { build::record(leaves) }
            }
            KeyLayout::Packed { parts, offset } => {
                let mut word = body.argument("offset", Type::I64, Value::from(*offset));
                for (key, Part { range, stride }) in keys.iter().zip(parts) {
                    let key = required(key.clone(), &mut conditions);
                    let scalar = key.ty().scalar().unwrap_or(Scalar::I64);
                    for (op, bound) in [(BinaryOp::Ge, range.0), (BinaryOp::Le, range.1)] {
                        let bound = Value::Scalar(Literal::from_bits(scalar, bound));
                        conditions.push(key.clone().binary(op, body.argument("bound", scalar.into(), bound)));
                    }
                    let stride = body.argument("stride", Type::I64, Value::from(*stride));
                    word = word + key.cast(CastMode::Wrapping, Scalar::I64) * stride;
                }
                word
            }
        };
        ProbeKey { conditions, value }
    }
}

/// The value without its option, on the condition that it has one.
fn required(value: Expr, conditions: &mut Vec<Expr>) -> Expr {
    if !value.ty().is_optional() {
        return value;
    }
    conditions.push(value.clone().is_some());
    let zero = value.ty().scalar().map(|scalar| build::literal(Literal::from_bits(scalar, 0)));
    value.value_or(zero.unwrap_or_else(|| build::string("")))
}

/// What [`group_key`] makes of each value.
fn float_bits(key: &Column<'static>) -> Option<Column<'static>> {
    let bits = if let Some(floats) = key.as_slice::<f64>() {
        integers::column_of(
            floats.iter().map(|float| if *float == 0.0 { 0 } else { float.to_bits() }).collect(),
        )?
    } else if let Some(floats) = key.as_slice::<f32>() {
        integers::column_of(
            floats.iter().map(|float| if *float == 0.0 { 0 } else { float.to_bits() }).collect(),
        )?
    } else {
        return Some(key.clone());
    };
    integers::with_nulls_of(key, bits)
}

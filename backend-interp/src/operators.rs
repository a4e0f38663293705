//! The operators on values.

use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{
    Block, ColumnType, ErrorKind, Expr, HostFunction, Literal, NullPolicy, Op, RunError, Type, Value, Vector,
    wire,
};

use crate::datum::{Datum, Key, Sequence, Table};
use crate::machine::{Evaluated, Machine};
use crate::memory::Charge;
use crate::{convert, ill_typed};

impl<'a> Machine<'a, '_> {
    /// `operands` gave `values`, and the result has type `ty`.
    pub(crate) fn operate(
        &mut self,
        op: &Op,
        ty: &Type,
        operands: &[Expr],
        values: &[Datum<'a>],
    ) -> Evaluated<'a> {
        Ok(match (op, values) {
            (Op::Unary(op), [operand]) => self.unary(*op, operand)?,
            (Op::Binary(op), [left, right]) => self.binary(*op, left, right)?,
            (Op::Cast(mode, to), [operand]) => self.cast(*mode, *to, operand)?,
            (Op::Field(index), [record]) => record.part(*index),
            (Op::MakeStruct, fields) => Datum::Struct(fields.into()),
            (Op::MakeVector(_), items) => Datum::vector(items.to_vec(), self.budget.empty_charge())?,
            (Op::Select, [Datum::Simd(mask), then, otherwise]) => {
                self.lanes(|_, lane| Ok(select(&mask[lane], &then.part(lane), &otherwise.part(lane))))?
            }
            (Op::Select, [condition, then, otherwise]) => select(condition, then, otherwise),
            (Op::Broadcast, [scalar]) => self.lanes(|_, _| Ok(scalar.clone()))?,
            (Op::None(_), _) => Datum::None,
            (Op::ValueOr, [Datum::None, other]) => other.clone(),
            (Op::Unwrap, [Datum::None]) => return Err(ErrorKind::MissingValue.into()),
            (Op::Some | Op::ValueOr | Op::Unwrap, [value, ..]) => value.clone(),
            (Op::Raise(_, kind, message), _) => return Err(RunError::new(*kind, message.to_string())),
            (Op::Call(function), _) => self.call(function, values)?,

            // The operators from here on use every operand.
            _ if values.iter().any(Datum::is_poison) => Datum::Poison,
            (Op::IsSome, [value]) => Datum::scalar(!matches!(value, Datum::None)),
            (Op::Assert, [condition]) if condition.get() == Some(true) => condition.clone(),
            (Op::Assert, _) => return Err(ErrorKind::AssertionFailed.into()),
            (Op::Len, [Datum::Str(bytes)]) => Datum::scalar(bytes.len() as i64),
            (Op::Len, [Datum::Vector(sequence)]) => Datum::scalar(sequence.len() as i64),
            (Op::Len, [Datum::Dict(table)]) => Datum::scalar(table.entries.len() as i64),
            (Op::Lookup, [Datum::Str(bytes), at]) => {
                Datum::scalar(*bytes.get(position(at)?).ok_or(ErrorKind::IndexOutOfBounds)?)
            }
            (Op::Lookup, [Datum::Vector(sequence), at]) => sequence.get(position(at)?)?,
            (Op::Slice, [Datum::Str(bytes), start, count]) => {
                Datum::Str(bytes[part(bytes.len(), start, count)?].into())
            }
            (Op::Slice, [Datum::Vector(sequence), start, count]) => {
                Datum::Vector(sequence.slice(part(sequence.len(), start, count)?))
            }
            (Op::Word, [Datum::Str(bytes), at]) => {
                let onward = position(at).ok().and_then(|at| bytes.get(at..)).unwrap_or_default();
                Datum::scalar(u64::from_le_bytes(std::array::from_fn(|at| *onward.get(at).unwrap_or(&0))))
            }
            (_, [Datum::Dict(table), key]) => probe(op, ty, table, key)?,
            (Op::ToVec, [Datum::Dict(table)]) => {
                let pairs =
                    table.entries.iter().map(|(key, value)| Datum::pair(key.datum().clone(), value.clone()));
                Datum::vector(pairs.collect(), self.budget.empty_charge())?
            }
            (Op::Serialize | Op::Deserialize(_), [value]) if value.holds_poison() => Datum::Poison,
            (Op::Serialize, [value]) => {
                let ty = operands[0].ty();
                let bytes = wire::serialize(&value.export(ty)?, ty)?;
                Datum::vector(bytes.into_iter().map(Datum::scalar).collect(), self.budget.empty_charge())?
            }
            (Op::Deserialize(ty), [Datum::Vector(bytes)]) => {
                let byte = |item| {
                    if let Datum::Scalar(byte) = item? { Ok(byte.bits() as u8) } else { Err(ill_typed()) }
                };
                let bytes: Vec<u8> =
                    bytes.iter().map(|item: Evaluated<'a>| byte(item)).collect::<Result<_, _>>()?;
                Datum::import(&wire::deserialize(&bytes, ty)?)?
            }
            _ => return Err(ill_typed()),
        })
    }

    fn call(&mut self, function: &HostFunction, values: &[Datum<'a>]) -> Evaluated<'a> {
        let signature = function.signature();
        if self.findings.is_some() && values.iter().any(Datum::holds_poison) {
            return Ok(Datum::Poison);
        }
        if signature.nulls == NullPolicy::Propagate && values.iter().any(|value| matches!(value, Datum::None))
        {
            return Ok(Datum::None);
        }
        let argument = |(value, ty): (&Datum<'a>, &Type)| match ColumnType::of(ty) {
            Some(column) => convert::column(column, [Ok(value.clone())].into_iter()).map(Vector::from),
            None => Ok(Vector::Items([value.export(ty)?].into())),
        };
        let arguments: Vec<_> =
            values.iter().zip(&signature.params).map(argument).collect::<Result<_, _>>()?;
        let result: Value<'static> =
            function.call(Block { arguments: &arguments, selection: &[0] })?.get(0)?;
        Datum::import(&result)
    }
}

fn select<'a>(condition: &Datum<'a>, then: &Datum<'a>, otherwise: &Datum<'a>) -> Datum<'a> {
    condition
        .get()
        .map_or_else(|| then.common(otherwise), |holds| if holds { then.clone() } else { otherwise.clone() })
}

fn position(index: &Datum<'_>) -> Result<usize, RunError> {
    let index: i64 = index.get().ok_or_else(ill_typed)?;
    usize::try_from(index).map_err(|_| ErrorKind::IndexOutOfBounds.into())
}

/// The positions that `slice` takes, of `len`.
fn part(len: usize, start: &Datum<'_>, count: &Datum<'_>) -> Result<Range<usize>, RunError> {
    let (start, count) = (position(start)?, position(count)?);
    let rest = len.checked_sub(start).ok_or(ErrorKind::IndexOutOfBounds)?;
    Ok(start..start + count.min(rest))
}

fn probe<'a>(op: &Op, ty: &Type, table: &Table<'a>, key: &Datum<'a>) -> Evaluated<'a> {
    let Some(key) = Key::new(key)? else { return Ok(Datum::Poison) };
    match (op, table.entries.get(&key), ty) {
        (Op::KeyExists, found, _) => Ok(Datum::scalar(found.is_some())),
        (Op::Lookup, found, _) => found.cloned().ok_or_else(|| ErrorKind::KeyNotFound.into()),
        (_, Some(found), _) => Ok(Datum::pair(Datum::scalar(true), found.clone())),
        (_, None, flag_and_value) => Ok(zero(flag_and_value)),
    }
}

/// 0, false, none or empty.
fn zero(ty: &Type) -> Datum<'static> {
    let scalar = |scalar| Datum::Scalar(Literal::from_bits(scalar, 0));
    match ty {
        Type::Scalar(ty) => scalar(*ty),
        Type::Simd(ty) => Datum::Simd(Arc::new(std::array::from_fn(|_| scalar(*ty)))),
        Type::Str => Datum::Str(Arc::default()),
        Type::Struct(fields) => Datum::Struct(fields.iter().map(zero).collect()),
        Type::Vec(_) | Type::Column(_) => Datum::Vector(Sequence::new(Vec::new(), Charge::default())),
        Type::Dict(..) => Datum::Dict(Arc::default()),
        Type::Opt(_) | Type::Builder(_) | Type::Unknown => Datum::None,
    }
}

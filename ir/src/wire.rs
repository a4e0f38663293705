//! The bytes of `serialize` and `deserialize`, which are the same on every backend.
//!
//! Numbers are little-endian, and every NaN is written as the canonical one. A boolean is a byte, 0 or 1, and
//! so is the tag before an optional's value. Strings, vectors and dictionaries start with an `i64` count.
//! Nothing is padded. The empty struct is one zero byte, so that a count never exceeds the bytes after it.

use std::sync::Arc;

use crate::encode::aligned;
use crate::{Column, ErrorKind, Layout, Literal, RunError, SIMD_LANES, Scalar, Type, Value, Vector};

/// The bytes of a value of type `ty`. A column is written as the vector of its elements.
pub fn serialize(value: &Value<'_>, ty: &Type) -> Result<Vec<u8>, RunError> {
    let mut bytes = Vec::new();
    write(&mut bytes, value, ty)?;
    Ok(bytes)
}

/// The value of type `ty` that takes up all of `bytes`. Anything else gives `invalid_data`.
pub fn deserialize(bytes: &[u8], ty: &Type) -> Result<Value<'static>, RunError> {
    let mut reader = Reader(bytes);
    let value = reader.value(ty)?;
    if reader.0.is_empty() { Ok(value) } else { Err(invalid("bytes are left over after the value")) }
}

fn invalid(what: &'static str) -> RunError {
    RunError::new(ErrorKind::InvalidData, what)
}

fn write(out: &mut Vec<u8>, value: &Value<'_>, ty: &Type) -> Result<(), RunError> {
    match (value, ty) {
        (Value::None, Type::Opt(_)) => out.push(0),
        (_, Type::Opt(inner)) => {
            out.push(1);
            write(out, value, inner)?;
        }
        (Value::Scalar(literal), Type::Scalar(scalar)) if literal.ty() == *scalar => {
            write_scalar(out, *literal)
        }
        (Value::Simd(lanes), Type::Simd(_)) if value.fits(ty) => {
            lanes.iter().for_each(|lane| write_scalar(out, *lane));
        }
        (Value::Str(bytes), Type::Str) => {
            write_count(out, bytes.len());
            out.extend_from_slice(bytes);
        }
        (Value::Struct(fields), Type::Struct(types)) if fields.len() == types.len() => {
            out.extend(fields.is_empty().then_some(0));
            fields.iter().zip(&**types).try_for_each(|(field, ty)| write(out, field, ty))?;
        }
        (Value::Vector(vector), _) if let Some(element) = ty.element() => {
            write_vector(out, vector, &element)?
        }
        (Value::Dict(dict), Type::Dict(key, value)) => {
            let entries = dict.entries();
            write_count(out, entries.len());
            for entry in entries.iter() {
                write(out, &entry.0, key)?;
                write(out, &entry.1, value)?;
            }
        }
        _ => return Err(RunError::new(ErrorKind::InvalidArgument, format!("expected a value of type {ty}"))),
    }
    Ok(())
}

fn write_count(out: &mut Vec<u8>, count: usize) {
    out.extend((count as u64).to_le_bytes());
}

fn write_scalar(out: &mut Vec<u8>, literal: Literal) {
    let start = out.len();
    out.extend_from_slice(&literal.bits().to_le_bytes()[..literal.ty().bytes()]);
    canonicalize_nans(&mut out[start..], literal.ty());
}

fn write_vector(out: &mut Vec<u8>, vector: &Vector<'_>, element: &Type) -> Result<(), RunError> {
    write_count(out, vector.len());
    if let (Vector::Column(column), &Type::Scalar(scalar)) = (vector, element)
        && scalar != Scalar::Bool
        && matches!(column.layout(), Layout::Fixed(stored) if *stored == scalar)
        && column.validity().is_none()
    {
        let (start, (values, offset)) = (out.len(), column.values());
        out.extend_from_slice(&values[offset * scalar.bytes()..][..column.len() * scalar.bytes()]);
        canonicalize_nans(&mut out[start..], scalar);
        return Ok(());
    }
    vector.iter().try_for_each(|item| write(out, &item?, element))
}

/// The quiet NaN with no sign and no payload.
pub(crate) fn canonical_nan(float: Scalar) -> Literal {
    Literal::from_bits(float, if float == Scalar::F32 { 0x7fc0_0000 } else { 0x7ff8_0000_0000_0000 })
}

fn canonicalize_nans(numbers: &mut [u8], scalar: Scalar) {
    fn replace<const N: usize>(numbers: &mut [u8], scalar: Scalar, is_nan: impl Fn([u8; N]) -> bool) {
        let nan = canonical_nan(scalar).bits().to_le_bytes();
        for number in numbers.as_chunks_mut().0.iter_mut().filter(|number| is_nan(**number)) {
            number.copy_from_slice(&nan[..N]);
        }
    }
    match scalar {
        Scalar::F32 => replace(numbers, scalar, |bytes| f32::from_le_bytes(bytes).is_nan()),
        Scalar::F64 => replace(numbers, scalar, |bytes| f64::from_le_bytes(bytes).is_nan()),
        _ => {}
    }
}

/// The bytes that are still unread.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], RunError> {
        self.0.split_off(..count).ok_or_else(|| invalid("the bytes end inside a value"))
    }

    fn scalar(&mut self, scalar: Scalar) -> Result<Literal, RunError> {
        match self.take(scalar.bytes())? {
            [2..=u8::MAX] if scalar == Scalar::Bool => Err(invalid("a boolean or a tag is neither 0 nor 1")),
            bytes => Ok(Literal::from_le_bytes(scalar, bytes)),
        }
    }

    fn count(&mut self) -> Result<usize, RunError> {
        let count = usize::try_from(self.scalar(Scalar::I64)?.bits()).ok();
        count
            .filter(|count| *count <= self.0.len())
            .ok_or_else(|| invalid("a count is negative or too large"))
    }

    fn numbers(&mut self, scalar: Scalar) -> Result<Value<'static>, RunError> {
        let count = self.count()?;
        let bytes = self.take(count.saturating_mul(scalar.bytes()))?;
        Ok(Column::new(Layout::Fixed(scalar), aligned(bytes), 0, count)?.into())
    }

    fn value(&mut self, ty: &Type) -> Result<Value<'static>, RunError> {
        Ok(match ty {
            Type::Scalar(scalar) => Value::Scalar(self.scalar(*scalar)?),
            Type::Str => match self.count()? {
                count if i32::try_from(count).is_ok() => Value::Str(self.take(count)?.into()),
                _ => return Err(invalid("a string is too long")),
            },
            Type::Simd(scalar) => {
                let mut lanes = [Literal::from(false); SIMD_LANES];
                for lane in &mut lanes {
                    *lane = self.scalar(*scalar)?;
                }
                Value::Simd(Arc::new(lanes))
            }
            Type::Opt(inner) => match self.scalar(Scalar::Bool)?.bits() {
                0 => Value::None,
                _ => self.value(inner)?,
            },
            Type::Struct(fields) if fields.is_empty() => match self.take(1)? {
                [0] => Value::record([]),
                _ => return Err(invalid("an empty struct is not a zero byte")),
            },
            Type::Struct(fields) => {
                Value::Struct(fields.iter().map(|field| self.value(field)).collect::<Result<_, _>>()?)
            }
            Type::Vec(element) => match **element {
                Type::Scalar(scalar) if scalar != Scalar::Bool => self.numbers(scalar)?,
                _ => Value::vector(self.counted(|reader| reader.value(element))?),
            },
            Type::Dict(key, value) => {
                Value::dict(self.counted(|reader| Ok((reader.value(key)?, reader.value(value)?)))?)
            }
            Type::Column(_) | Type::Builder(_) | Type::Unknown => {
                return Err(RunError::new(ErrorKind::InvalidArgument, format!("cannot deserialize {ty}")));
            }
        })
    }

    /// Reads a count and that many items. Memory grows with the items read, not with the count claimed.
    fn counted<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, RunError>) -> Result<Vec<T>, RunError> {
        (0..self.count()?).map(|_| item(self)).collect()
    }
}

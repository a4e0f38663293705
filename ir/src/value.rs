//! The arguments and results of programs.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::{Column, ErrorKind, Literal, Number, Primitive, RunError, SIMD_LANES, Type};

/// A value. It is cheap to clone, and may borrow the caller's buffers.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// A boolean or a number.
    Scalar(Literal),
    /// A `str`.
    Str(Arc<[u8]>),
    /// A `simd[T]`.
    Simd(Arc<[Literal; SIMD_LANES]>),
    /// An `opt[T]` with no value. One that has a value is just that value, as optionals do not nest.
    None,
    /// A struct.
    Struct(Arc<[Value<'a>]>),
    /// A `vec[T]` or a `column[T]`.
    Vector(Vector<'a>),
    /// A dictionary.
    Dict(Dict<'a>),
}

/// The elements of a `vec[T]` or a `column[T]`.
///
/// An argument for a `column[T]` must be a column that [fits](Column::fits) it. One for a `vec[T]` may take
/// either form, and is read in place if it is a plain column of numbers.
#[derive(Clone, Debug)]
pub enum Vector<'a> {
    /// Values of any one type.
    Items(Arc<[Value<'a>]>),
    /// Scalars or strings in Arrow's layout.
    Column(Arc<Column<'a>>),
}

/// The entries of a `dict[K, V]`.
#[derive(Clone, Debug)]
pub enum Dict<'a> {
    /// Keys and values, in order. If a key repeats, it keeps its first place and its last value.
    Entries(Arc<[(Value<'a>, Value<'a>)]>),
    /// A table in some backend's own form, which that backend probes in place and any other copies.
    Frozen(Arc<dyn FrozenDict>),
}

/// A read-only table in a backend's own form.
pub trait FrozenDict: Any + Send + Sync + fmt::Debug {
    /// Its `dict[K, V]` type.
    fn ty(&self) -> &Type;
    /// The memory that it holds, apart from the batches that it was built from.
    fn bytes(&self) -> usize;
    /// A copy of its entries, in order.
    fn entries(&self) -> Vec<(Value<'static>, Value<'static>)>;
}

impl<'a> Value<'a> {
    /// A struct of these fields.
    pub fn record(fields: impl IntoIterator<Item = Value<'a>>) -> Self {
        Value::Struct(fields.into_iter().collect())
    }

    /// A vector of these elements.
    pub fn vector(items: impl IntoIterator<Item = Value<'a>>) -> Self {
        Value::Vector(Vector::Items(items.into_iter().collect()))
    }

    /// A dictionary of these entries.
    pub fn dict(entries: impl IntoIterator<Item = (Value<'a>, Value<'a>)>) -> Self {
        Value::Dict(Dict::Entries(entries.into_iter().collect()))
    }

    /// The scalar, if it is one of type `T`.
    pub fn get<T: Primitive>(&self) -> Option<T> {
        match self {
            Value::Scalar(literal) => literal.get(),
            _ => None,
        }
    }

    /// The numbers in place, if this is a plain column of `T`. Backends return every `vec` of numbers as one.
    pub fn as_slice<T: Number>(&self) -> Option<&[T]> {
        match self {
            Value::Vector(Vector::Column(column)) if column.validity().is_none() => column.as_slice(),
            _ => None,
        }
    }

    /// Whether it can be an argument of type `ty`.
    pub fn fits(&self, ty: &Type) -> bool {
        match (self, ty.required()) {
            (Value::None, _) => ty.is_optional(),
            (Value::Scalar(literal), Type::Scalar(scalar)) => literal.ty() == *scalar,
            (Value::Str(bytes), Type::Str) => i32::try_from(bytes.len()).is_ok(),
            (Value::Simd(lanes), Type::Simd(scalar)) => lanes.iter().all(|lane| lane.ty() == *scalar),
            (Value::Struct(fields), Type::Struct(types)) => {
                fields.len() == types.len() && fields.iter().zip(&**types).all(|(field, ty)| field.fits(ty))
            }
            (Value::Vector(vector), Type::Vec(element)) => vector.holds(element),
            (Value::Vector(Vector::Column(column)), Type::Column(ty)) => column.fits(*ty),
            (Value::Dict(Dict::Entries(entries)), Type::Dict(key, value)) => {
                entries.iter().all(|entry| entry.0.fits(key) && entry.1.fits(value))
            }
            (Value::Dict(Dict::Frozen(table)), ty) => table.ty() == ty,
            _ => false,
        }
    }
}

impl<'a> Vector<'a> {
    /// The count of elements.
    pub fn len(&self) -> usize {
        match self {
            Vector::Items(items) => items.len(),
            Vector::Column(column) => column.len(),
        }
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The element at `index`.
    pub fn get(&self, index: usize) -> Result<Value<'a>, RunError> {
        match self {
            Vector::Items(items) => items.get(index).cloned().ok_or(ErrorKind::IndexOutOfBounds.into()),
            Vector::Column(column) => Ok(column.get(index)?.unwrap_or(Value::None)),
        }
    }

    /// Its elements. Only a malformed column gives an error.
    pub fn iter(&self) -> impl Iterator<Item = Result<Value<'a>, RunError>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Whether its elements fit `element`.
    pub fn holds(&self, element: &Type) -> bool {
        match self {
            Vector::Items(items) => items.iter().all(|item| item.fits(element)),
            Vector::Column(column) => [element, element.required()].contains(&&column.ty().element()),
        }
    }
}

impl<'a> Dict<'a> {
    /// Its entries, in order.
    pub fn entries(&self) -> Arc<[(Value<'a>, Value<'a>)]> {
        match self {
            Dict::Entries(entries) => entries.clone(),
            Dict::Frozen(table) => table.entries().into(),
        }
    }
}

impl<T: Primitive> From<T> for Value<'_> {
    fn from(value: T) -> Self {
        Value::Scalar(value.into())
    }
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        Value::Str(text.as_bytes().into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::None, Into::into)
    }
}

impl<'a> From<Column<'a>> for Vector<'a> {
    fn from(column: Column<'a>) -> Self {
        Vector::Column(Arc::new(column))
    }
}

impl<'a> From<Column<'a>> for Value<'a> {
    fn from(column: Column<'a>) -> Self {
        Value::Vector(column.into())
    }
}

impl<'a, T: Number> From<&'a [T]> for Value<'a> {
    fn from(numbers: &'a [T]) -> Self {
        Column::of_numbers::<T>(numbers.into()).into()
    }
}

impl<T: Number> From<Vec<T>> for Vector<'_> {
    fn from(numbers: Vec<T>) -> Self {
        Column::of_numbers::<T>(numbers.into()).into()
    }
}

impl<T: Number> From<Vec<T>> for Value<'_> {
    fn from(numbers: Vec<T>) -> Self {
        Value::Vector(numbers.into())
    }
}

//! Conversions between Rust's types and values.

use std::any::type_name;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

use crate::{Column, ErrorKind, Number, Primitive, RunError, Type, Value, Vector};

/// A Rust type that a value can be read as: a scalar, `String`, `Option`, `Vec`, `HashMap`, or a tuple for a
/// struct.
pub trait FromValue: Sized {
    /// Reads a value. One of another type gives `invalid_argument`.
    fn from_value(value: &Value<'_>) -> Result<Self, RunError>;

    /// Reads the elements of a vector that are at these positions.
    fn from_elements(vector: &Vector<'_>, at: impl Iterator<Item = usize>) -> Result<Vec<Self>, RunError> {
        read_each(vector, at)
    }
}

/// A Rust type that stands for one [`Type`], so that host closures can take and return it.
pub trait HostType: FromValue {
    /// The IR's type.
    fn ty() -> Type;

    /// The value.
    fn into_value(self) -> Value<'static>;

    /// A vector of these elements.
    fn into_vector(items: Vec<Self>) -> Vector<'static> {
        Vector::Items(items.into_iter().map(Self::into_value).collect())
    }
}

/// The arguments of a call: a tuple of anything that converts into a [`Value`], or a `Vec` of values. Slices of
/// numbers and [`Column`]s are read in place.
pub trait Arguments<'a> {
    /// One value for each argument.
    fn into_values(self) -> Vec<Value<'a>>;
}

fn mismatch<T>() -> RunError {
    RunError::new(ErrorKind::InvalidArgument, format!("the value cannot be read as {}", type_name::<T>()))
}

fn read_each<T: FromValue>(vector: &Vector<'_>, at: impl Iterator<Item = usize>) -> Result<Vec<T>, RunError> {
    at.map(|position| T::from_value(&vector.get(position)?)).collect()
}

fn read_numbers<T: Number + FromValue>(
    vector: &Vector<'_>,
    at: impl Iterator<Item = usize>,
) -> Result<Vec<T>, RunError> {
    let Vector::Column(column) = vector else { return read_each(vector, at) };
    let Some(numbers) = column.as_slice::<T>().filter(|_| column.validity().is_none()) else {
        return read_each(vector, at);
    };
    let mut items = Vec::with_capacity(at.size_hint().0);
    for position in at {
        items.push(*numbers.get(position).ok_or(ErrorKind::IndexOutOfBounds)?);
    }
    Ok(items)
}

macro_rules! scalars {
    ($($rust:ty),* => $read:ident, |$items:ident| $vector:expr) => {$(
        impl FromValue for $rust {
            fn from_value(value: &Value<'_>) -> Result<Self, RunError> {
                value.get().ok_or_else(mismatch::<Self>)
            }

            fn from_elements(vector: &Vector<'_>, at: impl Iterator<Item = usize>) -> Result<Vec<Self>, RunError> {
                $read(vector, at)
            }
        }

        impl HostType for $rust {
            fn ty() -> Type {
                Self::SCALAR.into()
            }

            fn into_value(self) -> Value<'static> {
                self.into()
            }

            fn into_vector($items: Vec<Self>) -> Vector<'static> {
                $vector
            }
        }
    )*};
}

scalars!(bool => read_each, |items| Vector::Items(items.into_iter().map(Value::from).collect()));
scalars!(i8, i16, i32, i64, i128, u8, u16, u32, u64, f32, f64 => read_numbers, |items| items.into());

impl FromValue for String {
    fn from_value(value: &Value<'_>) -> Result<Self, RunError> {
        let Value::Str(bytes) = value else { return Err(mismatch::<Self>()) };
        String::from_utf8(bytes.to_vec())
            .map_err(|_| RunError::new(ErrorKind::InvalidData, "a string is not UTF-8"))
    }
}

impl HostType for String {
    fn ty() -> Type {
        Type::Str
    }

    fn into_value(self) -> Value<'static> {
        self.as_str().into()
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value<'_>) -> Result<Self, RunError> {
        if matches!(value, Value::None) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: HostType> HostType for Option<T> {
    fn ty() -> Type {
        T::ty().optional()
    }

    fn into_value(self) -> Value<'static> {
        self.map(T::into_value).into()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value<'_>) -> Result<Self, RunError> {
        let Value::Vector(vector) = value else { return Err(mismatch::<Self>()) };
        T::from_elements(vector, 0..vector.len())
    }
}

impl<T: HostType> HostType for Vec<T> {
    fn ty() -> Type {
        Type::vec(T::ty())
    }

    fn into_value(self) -> Value<'static> {
        Value::Vector(T::into_vector(self))
    }
}

impl<K: FromValue + Eq + Hash, V: FromValue, S: BuildHasher + Default> FromValue for HashMap<K, V, S> {
    fn from_value(value: &Value<'_>) -> Result<Self, RunError> {
        let Value::Dict(dict) = value else { return Err(mismatch::<Self>()) };
        dict.entries().iter().map(|(key, value)| Ok((K::from_value(key)?, V::from_value(value)?))).collect()
    }
}

impl<'a> Arguments<'a> for Vec<Value<'a>> {
    fn into_values(self) -> Vec<Value<'a>> {
        self
    }
}

impl<'a> Arguments<'a> for () {
    fn into_values(self) -> Vec<Value<'a>> {
        Vec::new()
    }
}

impl<'a, T: Number> From<&'a Vec<T>> for Value<'a> {
    fn from(numbers: &'a Vec<T>) -> Self {
        numbers.as_slice().into()
    }
}

impl<'a, T: Number, const N: usize> From<&'a [T; N]> for Value<'a> {
    fn from(numbers: &'a [T; N]) -> Self {
        Column::of_numbers::<T>(numbers.as_slice().into()).into()
    }
}

/// Calls a macro for each length of tuple, with a type's name and a variable's for each field.
macro_rules! for_tuples {
    ($each:ident) => {
        $each!(A a);
        $each!(A a, B b);
        $each!(A a, B b, C c);
        $each!(A a, B b, C c, D d);
        $each!(A a, B b, C c, D d, E e);
        $each!(A a, B b, C c, D d, E e, F f);
        $each!(A a, B b, C c, D d, E e, F f, G g);
        $each!(A a, B b, C c, D d, E e, F f, G g, H h);
    };
}
pub(super) use for_tuples;

macro_rules! tuple {
    ($($T:ident $field:ident),*) => {
        impl<$($T: FromValue),*> FromValue for ($($T,)*) {
            fn from_value(value: &Value<'_>) -> Result<Self, RunError> {
                match value {
                    Value::Struct(fields) if let [$($field),*] = &**fields => Ok(($($T::from_value($field)?,)*)),
                    _ => Err(mismatch::<Self>()),
                }
            }
        }

        impl<$($T: HostType),*> HostType for ($($T,)*) {
            fn ty() -> Type {
                Type::record([$($T::ty()),*])
            }

            fn into_value(self) -> Value<'static> {
                let ($($field,)*) = self;
                Value::record([$($field.into_value()),*])
            }
        }

        impl<'a, $($T: Into<Value<'a>>),*> Arguments<'a> for ($($T,)*) {
            fn into_values(self) -> Vec<Value<'a>> {
                let ($($field,)*) = self;
                vec![$($field.into()),*]
            }
        }
    };
}

for_tuples!(tuple);

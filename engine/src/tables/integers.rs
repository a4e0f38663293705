//! Integers, decimals, dates and times in the fewest bytes that hold them.

use arcweld_ir::Scalar;
use datafusion::arrow::array::{ArrayData, ArrayRef, AsArray, make_array};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::{Result, ScalarValue, internal_err};

use crate::columns::scalar_of;

/// Evaluates `$body` with `$native` as the Rust type of the integers that carry `$data_type`.
macro_rules! with_native {
    ($data_type:expr, $native:ident => $body:expr) => {
        with_native!($data_type, $native, $body, I8 i8 I16 i16 I32 i32 I64 i64 I128 i128 U8 u8 U16 u16 U32 u32 U64 u64)
    };
    ($data_type:expr, $native:ident, $body:expr, $($scalar:ident $rust:ident)*) => {
        match scalar_of($data_type) {
            $(Some(Scalar::$scalar) => {
                type $native = $rust;
                $body
            })*
            _ => return internal_err!("{} is not carried as an integer", $data_type),
        }
    };
}

/// The integer that carries a type, if the type's order is that integer's.
pub fn carrier(data_type: &DataType) -> Option<Scalar> {
    scalar_of(data_type).filter(|scalar| scalar.is_integer() && !matches!(data_type, DataType::Interval(_)))
}

/// A type that is carried as `scalar`, which is an integer.
pub fn integer_type(scalar: Scalar) -> DataType {
    use DataType::*;
    let mut integers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64].into_iter();
    integers.find(|integer| scalar_of(integer) == Some(scalar)).unwrap_or(Decimal128(38, 0))
}

/// The narrowest type for values of `data_type` that are within `bounds`.
pub fn narrowest(data_type: &DataType, (low, high): (i128, i128)) -> DataType {
    use Scalar::*;
    let suits = |narrow: &Scalar| {
        carrier(data_type).is_some_and(|own| narrow.bytes() < own.bytes() && narrow.always_fits(own))
            && narrow.bounds().0 <= low
            && high <= narrow.bounds().1
    };
    [I8, U8, I16, U16, I32, U32, I64].into_iter().find(suits).map_or_else(|| data_type.clone(), integer_type)
}

/// The integers that carry an array's values, as values of the type `to`. Those that it cannot hold wrap.
pub fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let data = array.to_data();
    let values = with_native!(array.data_type(), Source => {
        let values = data.buffer::<Source>(0)[..data.len()].iter();
        with_native!(to, Target => Buffer::from_vec(values.map(|value| *value as Target).collect()))
    });
    let converted = ArrayData::builder(to.clone()).len(data.len()).nulls(data.nulls().cloned());
    Ok(make_array(converted.add_buffer(values).build()?))
}

/// The integer that carries a value which is not NULL.
pub fn number(value: &ScalarValue) -> Result<i128> {
    Ok(convert(&value.to_array()?, &integer_type(Scalar::I128))?.as_primitive::<Decimal128Type>().value(0))
}

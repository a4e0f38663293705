//! Decimal sums that are wider than their type, until the end.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, PrimitiveArray};
use datafusion::arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DecimalType, i256,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, internal_err};

/// No query sums more than 10^13 rows: DataFusion's `avg` leaves the same room.
const ROW_DIGITS: u8 = 13;

/// The greatest magnitude whose sum is sure to fit an `i128`.
pub const SAFE_MAGNITUDE: u128 = 10u128.pow((Decimal128Type::MAX_PRECISION - ROW_DIGITS) as u32);

/// Whether a sum of this type might not fit the type's own integer.
pub fn sum_can_overflow(data_type: &DataType) -> bool {
    match *data_type {
        DataType::Decimal32(..) => true,
        DataType::Decimal64(precision, _) => precision + ROW_DIGITS > Decimal64Type::MAX_PRECISION,
        DataType::Decimal128(precision, _) => precision + ROW_DIGITS > Decimal128Type::MAX_PRECISION,
        _ => false,
    }
}

/// The widest decimal with the scale of `data_type`.
pub fn widest(data_type: &DataType) -> DataType {
    match *data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale)
        }
        _ => data_type.clone(),
    }
}

/// The same numbers in 256 bits. Unlike a cast, it takes values that are past their precision.
pub fn widen(array: &dyn Array) -> Result<Decimal256Array> {
    let wide: Decimal256Array = match array.data_type() {
        DataType::Decimal32(..) => array.as_primitive::<Decimal32Type>().unary(i256::from),
        DataType::Decimal64(..) => array.as_primitive::<Decimal64Type>().unary(i256::from),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().unary(i256::from_i128),
        DataType::Decimal256(..) => array.as_primitive::<Decimal256Type>().clone(),
        other => return internal_err!("{other} is not a decimal"),
    };
    Ok(wide.with_data_type(widest(array.data_type())))
}

/// Sums as a decimal type of their scale, or an error if one does not fit its integer.
pub fn narrow(sums: &Decimal256Array, to: &DataType) -> Result<ArrayRef> {
    fn fit<T: DecimalType<Native: TryFrom<i128>>>(sums: &Decimal256Array, to: &DataType) -> Result<ArrayRef> {
        let overflow = || ArrowError::ArithmeticOverflow(format!("a sum is out of the range of {to}"));
        let narrow: PrimitiveArray<T> =
            sums.try_unary(|sum| sum.to_i128().and_then(|sum| sum.try_into().ok()).ok_or_else(overflow))?;
        Ok(Arc::new(narrow.with_data_type(to.clone())))
    }
    match to {
        DataType::Decimal32(..) => fit::<Decimal32Type>(sums, to),
        DataType::Decimal64(..) => fit::<Decimal64Type>(sums, to),
        DataType::Decimal128(..) => fit::<Decimal128Type>(sums, to),
        DataType::Decimal256(..) => Ok(Arc::new(sums.clone().with_data_type(to.clone()))),
        other => internal_err!("{other} is not a decimal"),
    }
}

/// The true sum, from the wrapped sum of some numbers and the sum of each `>> 64`, its *carry*.
pub fn from_carry(wrapped: i128, carry: i128) -> i256 {
    // The low halves of fewer than 2^64 numbers add up to less than 2^128.
    let low_halves = wrapped.wrapping_sub(carry << 64) as u128;
    (i256::from_i128(carry) << 64u8).wrapping_add(i256::from_parts(low_halves, 0))
}

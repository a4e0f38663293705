//! Arrow arrays as IR columns and back, without a copy.

mod views;

use std::sync::Arc;

use arcweld_ir::{Buffer, Column, ColumnType, Encoding, ErrorKind, Layout, RunError, Scalar};
use bytes::Bytes;
use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, GenericByteArray, GenericByteViewArray, downcast_primitive_array,
    make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer as ArrowBuffer, NullBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{ByteArrayType, ByteViewType, DataType, IntervalUnit};
use datafusion::arrow::error::ArrowError;

/// The scalar that holds the bits of a fixed-width type. The parts of an interval share one integer, whose order
/// is not the interval's.
pub fn scalar_of(data_type: &DataType) -> Option<Scalar> {
    use DataType::*;
    Some(match data_type {
        Boolean => Scalar::Bool,
        Int8 => Scalar::I8,
        Int16 => Scalar::I16,
        Int32 | Date32 | Time32(_) | Decimal32(..) | Interval(IntervalUnit::YearMonth) => Scalar::I32,
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => Scalar::I64,
        Interval(IntervalUnit::DayTime) => Scalar::I64,
        Decimal128(..) | Interval(IntervalUnit::MonthDayNano) => Scalar::I128,
        UInt8 => Scalar::U8,
        UInt16 => Scalar::U16,
        UInt32 => Scalar::U32,
        UInt64 => Scalar::U64,
        Float32 => Scalar::F32,
        Float64 => Scalar::F64,
        _ => return None,
    })
}

/// The column that an array of this type is read as if it has no nulls; `None` if the IR cannot read it.
pub fn column_type(data_type: &DataType) -> Option<ColumnType> {
    let encoding = match data_type {
        DataType::Utf8View | DataType::BinaryView => Encoding::Views,
        DataType::Utf8 | DataType::Binary => Encoding::Offsets32,
        DataType::LargeUtf8 | DataType::LargeBinary => Encoding::Offsets64,
        DataType::Dictionary(codes, entries) => {
            let entries = column_type(entries).filter(|entries| entries.codes.is_none())?;
            return Some(ColumnType { codes: Some(scalar_of(codes)?), ..entries });
        }
        _ => Encoding::Fixed(scalar_of(data_type)?),
    };
    Some(ColumnType { encoding, codes: None, nullable: false })
}

/// A view of an array. It has validity bits only if the array has a null.
pub fn to_column(array: &dyn Array) -> Result<Column<'_>, RunError> {
    view(array, |buffer| Buffer::Borrowed(buffer.as_slice()))
}

/// As [`to_column`], but the column keeps the array's buffers alive.
pub fn to_shared_column(array: &dyn Array) -> Result<Column<'static>, RunError> {
    struct Owner(ArrowBuffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.as_slice()
        }
    }
    view(array, |buffer| Buffer::Shared(Bytes::from_owner(Owner(buffer.clone()))))
}

/// Borrows or shares a buffer.
type Wrap<'array, 'a> = fn(&'array ArrowBuffer) -> Buffer<'a>;

fn view<'array, 'a>(array: &'array dyn Array, wrap: Wrap<'array, 'a>) -> Result<Column<'a>, RunError> {
    let unreadable =
        || RunError::new(ErrorKind::InvalidArgument, format!("cannot read {}", array.data_type()));
    let numbers = |array| numbers(array).map(wrap).ok_or_else(unreadable);
    let scalar = |data_type| scalar_of(data_type).ok_or_else(unreadable);
    let column = match array.data_type() {
        DataType::Boolean => {
            let bits = array.as_boolean().values();
            Column::new(Layout::Fixed(Scalar::Bool), wrap(bits.inner()), bits.offset(), bits.len())
        }
        DataType::Utf8View => views(array.as_string_view(), wrap),
        DataType::BinaryView => views(array.as_binary_view(), wrap),
        DataType::Utf8 => offsets(array.as_string::<i32>(), Layout::Offsets32, wrap),
        DataType::Binary => offsets(array.as_binary::<i32>(), Layout::Offsets32, wrap),
        DataType::LargeUtf8 => offsets(array.as_string::<i64>(), Layout::Offsets64, wrap),
        DataType::LargeBinary => offsets(array.as_binary::<i64>(), Layout::Offsets64, wrap),
        DataType::Dictionary(codes, _) => {
            let dictionary = array.as_any_dictionary();
            let layout = Layout::Codes(scalar(codes)?, Arc::new(view(dictionary.values(), wrap)?));
            Column::new(layout, numbers(dictionary.keys())?, 0, array.len())
        }
        other => Column::new(Layout::Fixed(scalar(other)?), numbers(array)?, 0, array.len()),
    }?;
    match array.nulls() {
        Some(nulls) if nulls.null_count() > 0 => column.with_validity(wrap(nulls.buffer()), nulls.offset()),
        _ => Ok(column),
    }
}

fn numbers(array: &dyn Array) -> Option<&ArrowBuffer> {
    downcast_primitive_array!(array => Some(array.values().inner()), _ => None)
}

fn views<'array, 'a, T: ByteViewType + ?Sized>(
    array: &'array GenericByteViewArray<T>,
    wrap: Wrap<'array, 'a>,
) -> Result<Column<'a>, RunError> {
    let layout = Layout::Views(array.data_buffers().iter().map(wrap).collect());
    Column::new(layout, wrap(array.views().inner()), 0, array.len())
}

fn offsets<'array, 'a, T: ByteArrayType>(
    array: &'array GenericByteArray<T>,
    layout: fn(Buffer<'a>) -> Layout<'a>,
    wrap: Wrap<'array, 'a>,
) -> Result<Column<'a>, RunError> {
    Column::new(layout(wrap(array.values())), wrap(array.offsets().inner().inner()), 0, array.len())
}

/// The column as an array of `data_type`, whose values it must hold in some encoding, or their bits.
///
/// Shared buffers are adopted if that is the type's own encoding, and borrowed ones are copied. Text is checked
/// to be UTF-8.
pub fn to_array(column: &Column<'_>, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let array = make_array(adopt(column, value_type(data_type))?);
    if array.data_type() == data_type {
        return Ok(array);
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(&cast_with_options(&array, value_type(data_type), &strict)?, data_type, &strict)
}

fn has_bits_of(a: Scalar, b: Scalar) -> bool {
    a.bytes() == b.bytes() && (a == Scalar::Bool) == (b == Scalar::Bool)
}

/// The type of a dictionary's entries, or else the type itself.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, entries) => entries,
        _ => data_type,
    }
}

/// The array that has the column's own encoding.
fn adopt(column: &Column<'_>, values_type: &DataType) -> Result<ArrayData, ArrowError> {
    use DataType::*;
    let share = |buffer: &Buffer<'_>| ArrowBuffer::from(buffer.to_shared());
    let is_text = matches!(values_type, Utf8 | LargeUtf8 | Utf8View);
    let strings = |text, binary| ArrayData::builder(if is_text { text } else { binary });
    let (values, offset) = column.values();
    let values = share(values);
    let builder = match column.layout() {
        Layout::Fixed(scalar) if scalar_of(values_type).is_some_and(|own| has_bits_of(*scalar, own)) => {
            ArrayData::builder(values_type.clone()).add_buffer(values)
        }
        Layout::Fixed(scalar) => {
            return Err(ArrowError::CastError(format!("a column of {scalar} does not hold {values_type}")));
        }
        Layout::Views(data) => {
            let is_checked =
                is_text && views::are_text(&values.as_chunks().0[offset..][..column.len()], data);
            let builder =
                strings(Utf8View, BinaryView).add_buffer(values).add_buffers(data.iter().map(share));
            // SAFETY: a column has a view and a validity bit for each row, and `are_text` has checked those views.
            unsafe { builder.skip_validation(is_checked) }
        }
        Layout::Offsets32(data) => strings(Utf8, Binary).add_buffers([values, share(data)]),
        Layout::Offsets64(data) => strings(LargeUtf8, LargeBinary).add_buffers([values, share(data)]),
        Layout::Codes(code, entries) => {
            let entries = adopt(entries, values_type)?;
            let mut integers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32].into_iter();
            let codes = integers.find(|integer| scalar_of(integer) == Some(*code)).unwrap_or(UInt64);
            let dictionary = Dictionary(Box::new(codes), Box::new(entries.data_type().clone()));
            ArrayData::builder(dictionary).add_buffer(values).add_child_data(entries)
        }
    };
    let nulls = column
        .validity()
        .map(|(bits, offset)| NullBuffer::new(BooleanBuffer::new(share(bits), offset, column.len())));
    builder.offset(offset).len(column.len()).nulls(nulls).align_buffers(true).build()
}

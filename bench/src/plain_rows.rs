//! Converts between Arrow and Spark's UnsafeRow by walking the schema for each row. It is the baseline of the
//! compiled conversions, and the tests' oracle for them.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use datafusion::arrow::array::{
    Array, ArrayBuilder, AsArray, BinaryArray, BinaryBuilder, BooleanBuilder, Decimal128Builder,
    PrimitiveBuilder, RecordBatch, StringBuilder, StringViewBuilder, make_builder,
};
use datafusion::arrow::datatypes::*;

/// Calls `$apply!` with the Arrow type of a number whose bytes lie in its slot, or else goes on to the other arms.
macro_rules! match_number {
    ($data_type:expr, $apply:ident, $($pattern:pat => $other:expr,)*) => {
        match $data_type {
            DataType::Int8 => $apply!(Int8Type),
            DataType::Int16 => $apply!(Int16Type),
            DataType::Int32 => $apply!(Int32Type),
            DataType::Int64 => $apply!(Int64Type),
            DataType::Float32 => $apply!(Float32Type),
            DataType::Float64 => $apply!(Float64Type),
            DataType::Date32 => $apply!(Date32Type),
            DataType::Timestamp(TimeUnit::Microsecond, _) => $apply!(TimestampMicrosecondType),
            $($pattern => $other,)*
            other => bail!("a plain row has no {other}"),
        }
    };
}

/// A batch of one column, with a row for each of this batch's.
pub fn to_rows(batch: &RecordBatch) -> Result<RecordBatch> {
    let (null_bytes, fixed_bytes) = sizes(batch.schema_ref());
    let mut rows = BinaryBuilder::with_capacity(batch.num_rows(), batch.num_rows() * fixed_bytes);
    let mut row = Vec::new();
    for index in 0..batch.num_rows() {
        row.clear();
        row.resize(fixed_bytes, 0);
        for (position, column) in batch.columns().iter().enumerate() {
            let (slot, is_null) = (null_bytes + position * 8, column.is_null(index));
            row[position / 8] |= u8::from(is_null) << (position % 8);
            if is_null && !matches!(column.data_type(), DataType::Decimal128(19.., _)) {
                continue;
            }
            macro_rules! number {
                ($type:ty) => {
                    put(&mut row, slot, &column.as_primitive::<$type>().value(index).to_le_bytes())
                };
            }
            let decimal = || column.as_primitive::<Decimal128Type>().value(index);
            match_number!(column.data_type(), number,
                DataType::Boolean => row[slot] = column.as_boolean().value(index).into(),
                DataType::Decimal128(..=18, _) => put(&mut row, slot, &(decimal() as i64).to_le_bytes()),
                DataType::Decimal128(..) => {
                    let (value, end) = (decimal(), row.len() + 16);
                    let spare = (value.leading_zeros().max(value.leading_ones()) as usize - 1) / 8;
                    append(&mut row, slot, &value.to_be_bytes()[if is_null { 16 } else { spare }..]);
                    row.resize(end, 0);
                },
                DataType::Utf8 => append(&mut row, slot, column.as_string::<i32>().value(index).as_bytes()),
                DataType::Utf8View => append(&mut row, slot, column.as_string_view().value(index).as_bytes()),
                DataType::Binary => append(&mut row, slot, column.as_binary::<i32>().value(index)),
            );
        }
        rows.append_value(&row);
    }
    Ok(RecordBatch::try_from_iter([("row", Arc::new(rows.finish()) as _)])?)
}

/// The columns in a batch of well-formed rows.
pub fn from_rows(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (rows, (null_bytes, _)): (&BinaryArray, _) = (rows.column(0).as_binary(), sizes(schema));
    let mut builders: Vec<_> =
        schema.fields().iter().map(|field| make_builder(field.data_type(), rows.len())).collect();
    for row in rows.iter().flatten() {
        for (position, (field, builder)) in schema.fields().iter().zip(&mut builders).enumerate() {
            let slot =
                u64::from_le_bytes(*row[null_bytes + position * 8..].first_chunk().context("a short row")?);
            let slot = (row[position / 8] >> (position % 8) & 1 == 0).then_some(slot);
            let tail = || slot.map(|slot| &row[(slot >> 32) as usize..][..slot as u32 as usize]);
            let text = || tail().map(str::from_utf8).transpose();
            let builder = builder.as_any_mut();
            macro_rules! number {
                ($type:ty) => {{
                    let low = |slot: u64| std::array::from_fn(|at| slot.to_le_bytes()[at]);
                    let value =
                        slot.map(|slot| <$type as ArrowPrimitiveType>::Native::from_le_bytes(low(slot)));
                    typed::<PrimitiveBuilder<$type>>(builder).append_option(value)
                }};
            }
            match_number!(field.data_type(), number,
                DataType::Boolean => typed::<BooleanBuilder>(builder).append_option(slot.map(|slot| slot != 0)),
                DataType::Decimal128(..=18, _) => {
                    typed::<Decimal128Builder>(builder).append_option(slot.map(|slot| (slot as i64).into()))
                },
                DataType::Decimal128(..) => typed::<Decimal128Builder>(builder).append_option(tail().map(big_endian)),
                DataType::Utf8 => typed::<StringBuilder>(builder).append_option(text()?),
                DataType::Utf8View => typed::<StringViewBuilder>(builder).append_option(text()?),
                DataType::Binary => typed::<BinaryBuilder>(builder).append_option(tail()),
            );
        }
    }
    Ok(RecordBatch::try_new(schema.clone(), builders.iter_mut().map(ArrayBuilder::finish).collect())?)
}

/// The bytes of a row's null bits, and of those with its slots.
fn sizes(schema: &Schema) -> (usize, usize) {
    let null_bytes = schema.fields().len().div_ceil(64) * 8;
    (null_bytes, null_bytes + schema.fields().len() * 8)
}

fn put(row: &mut [u8], at: usize, bytes: &[u8]) {
    row[at..at + bytes.len()].copy_from_slice(bytes);
}

fn append(row: &mut Vec<u8>, slot: usize, bytes: &[u8]) {
    let place = (row.len() as u64) << 32 | bytes.len() as u64;
    put(row, slot, &place.to_le_bytes());
    row.extend_from_slice(bytes);
    row.resize(row.len().next_multiple_of(8), 0);
}

fn big_endian(bytes: &[u8]) -> i128 {
    bytes[1..].iter().fold((bytes[0] as i8).into(), |high, byte| high << 8 | i128::from(*byte))
}

fn typed<T: 'static>(builder: &mut dyn Any) -> &mut T {
    builder.downcast_mut().expect("the builder was made for its field")
}

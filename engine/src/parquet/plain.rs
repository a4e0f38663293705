//! Parquet's plain encoding, which dictionaries have too.

use arcweld_ir::Scalar;
use datafusion::arrow::array::{ArrayData, ArrayRef, BinaryViewBuilder, make_array};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::parquet::basic::Type;
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::corrupt;
use crate::columns::{scalar_of, value_type};
use crate::tables::{convert, integer_type};

/// How a column's values lie in a page, and the type that they are read as.
pub struct Plain {
    layout: Layout,
    pub data_type: DataType,
}

#[derive(Clone, Copy)]
enum Layout {
    LittleEndian(Scalar),
    /// Signed integers of so many bytes.
    BigEndian(usize),
    /// Each after its length.
    Strings,
}

impl Plain {
    /// `None` if the values need more than a change of width to be of `data_type`.
    pub fn new(column: &ColumnDescriptor, data_type: &DataType) -> Option<Plain> {
        let layout = match (column.physical_type(), scalar_of(data_type)) {
            (Type::BYTE_ARRAY, None) => Layout::Strings,
            (Type::INT32, Some(_)) if *data_type != DataType::Date64 => Layout::LittleEndian(Scalar::I32),
            (Type::INT64, Some(scalar)) if scalar.bytes() >= 8 => Layout::LittleEndian(Scalar::I64),
            (Type::FLOAT | Type::DOUBLE, Some(scalar)) => Layout::LittleEndian(scalar),
            (Type::FIXED_LEN_BYTE_ARRAY, Some(scalar)) if data_type.is_decimal() => {
                let bytes = usize::try_from(column.type_length()).ok()?;
                (1..=scalar.bytes()).contains(&bytes).then_some(Layout::BigEndian(bytes))?
            }
            _ => return None,
        };
        let is_flat = column.max_rep_level() == 0 && column.max_def_level() <= 1;
        is_flat.then(|| Plain { layout, data_type: value_type(data_type).clone() })
    }

    /// A copy of the first `count` values, which are taken off `bytes`.
    pub fn read(&self, bytes: &mut &[u8], count: usize) -> Result<ArrayRef> {
        let mut take = |len: usize| bytes.split_off(..len).ok_or_else(|| corrupt("a page lacks some values"));
        let (numbers, scalar) = match self.layout {
            Layout::LittleEndian(scalar) => (Buffer::from(take(count * scalar.bytes())?), scalar),
            Layout::BigEndian(width) => from_big_endian(take(count * width)?, width),
            Layout::Strings => {
                let mut strings = BinaryViewBuilder::new();
                for _ in 0..count {
                    let len: u32 = bytemuck::pod_read_unaligned(take(size_of::<u32>())?);
                    strings.append_value(take(len as usize)?);
                }
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                return Ok(cast_with_options(&strings.finish(), &self.data_type, &strict)?);
            }
        };
        let fits = scalar_of(&self.data_type).is_some_and(|own| own.bytes() == scalar.bytes());
        let data_type = if fits { self.data_type.clone() } else { integer_type(scalar) };
        let numbers = ArrayData::builder(data_type).len(count).add_buffer(numbers).build()?;
        convert(&make_array(numbers), &self.data_type)
    }
}

fn from_big_endian(bytes: &[u8], width: usize) -> (Buffer, Scalar) {
    // Each value is read as a whole word, and its neighbour's bytes are shifted out.
    let padded = [bytes, &[0; size_of::<i128>()]].concat();
    macro_rules! words {
        ($word:ty) => {{
            let word = |index: usize| *padded[index * width..].first_chunk().expect("it is padded");
            let value = |index| <$word>::from_be_bytes(word(index)) >> (<$word>::BITS as usize - 8 * width);
            Buffer::from_vec((0..bytes.len() / width).map(value).collect())
        }};
    }
    match width {
        ..=4 => (words!(i32), Scalar::I32),
        5..=8 => (words!(i64), Scalar::I64),
        _ => (words!(i128), Scalar::I128),
    }
}

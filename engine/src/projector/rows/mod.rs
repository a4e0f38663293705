//! Spark's UnsafeRow as a projector's input and output. The conversions are IR, in the loop of its expressions.
//!
//! A row is made of 8-byte words: a null bit for each field, a slot for each field, and then a tail. The slot of
//! a value that lies in the tail has its offset in the high half and its length in the low half.

mod read;
mod write;

use std::sync::Arc;

use arcweld_ir::{Binding, CastMode, Expr, Scalar, build};
use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, plan_err};

pub(super) use self::write::assemble;
use super::expression::Planned;
use super::kernel::{Kernel, Yield};
use super::{Projector, Recipe, Source};
use crate::columns::{scalar_of, value_type};
use crate::expr::{SqlExpr, Unsupported};

/// All fields are converted by one loop, whose code grows with their count.
const MAX_FIELDS: usize = 2_000;
const WORD_BYTES: i64 = 8;
/// Decimals of up to so many digits lie in their slots.
const SLOT_DIGITS: u8 = 18;

impl Projector {
    /// The same projector, for batches of one `Binary` column whose values are UnsafeRows of its input schema.
    ///
    /// ```
    /// use arcweld::Projector;
    /// use datafusion::arrow::array::{ArrayRef, RecordBatch, create_array};
    ///
    /// let batch = RecordBatch::try_from_iter([("a", create_array!(Int64, [1, 2]) as ArrayRef)])?;
    /// let rows = Projector::identity(&batch.schema())?.writing_rows()?.evaluate(&batch)?;
    /// let doubled = Projector::compile(&batch.schema(), &["a * 2"])?.reading_rows()?.evaluate(&rows)?;
    /// assert_eq!(doubled.columns(), [create_array!(Int64, [2, 4]) as ArrayRef]);
    /// # Ok::<(), datafusion::error::DataFusionError>(())
    /// ```
    pub fn reading_rows(&self) -> Result<Projector> {
        Recipe { reads_rows: true, ..self.recipe.clone() }.compile_with_rows()
    }

    /// The same projector, but it gives one `Binary` column, `row`, with its outputs as UnsafeRows.
    pub fn writing_rows(&self) -> Result<Projector> {
        Recipe { writes_rows: true, ..self.recipe.clone() }.compile_with_rows()
    }
}

impl Recipe {
    fn compile_with_rows(self) -> Result<Projector> {
        let (input, output) = (self.planner.schema().clone(), self.output_schema());
        let packed = self.reads_rows.then(|| RowLayout::of(&input)).transpose()?;
        let written = self.writes_rows.then(|| RowLayout::of(&output)).transpose()?;
        let values = self.outputs.iter().map(compiled).collect::<Result<_>>()?;
        let yields = match written {
            Some(layout) => Yield::Row(values, layout),
            None => Yield::Values(values),
        };
        let condition = self.condition.as_ref().map(compiled).transpose()?;
        let input = if self.reads_rows { schema() } else { input };
        let output = if self.writes_rows { schema() } else { output };
        Ok(Projector {
            kernels: vec![Kernel::new(packed, condition, yields, &self.planner)?],
            sources: output.fields().iter().map(|_| Source::Kernel).collect(),
            reads: vec![true; input.fields().len()],
            filter: None,
            input,
            output,
            recipe: self,
        })
    }
}

fn compiled(part: &Planned) -> Result<SqlExpr> {
    part.imported.clone().or_else(|Unsupported(reason)| {
        plan_err!("`{}` does not compile, so it cannot read or write rows: {reason}", part.field.name())
    })
}

/// The schema of a batch of rows.
pub(super) fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("row", DataType::Binary, false)]))
}

/// How each field of a row is stored.
pub(super) struct RowLayout(Vec<Storage>);

#[derive(Clone, Copy)]
enum Storage {
    /// Its bits are the low ones of the slot, and the others are zero.
    Bits(Scalar),
    /// The slot is an `i64`, whatever integer Arrow has for it.
    SmallDecimal(Scalar),
    /// It has two words of the tail even if it is NULL, which start with its fewest big-endian bytes.
    LargeDecimal,
    /// In the tail, padded to whole words.
    Bytes,
}

impl RowLayout {
    fn of(schema: &Schema) -> Result<RowLayout> {
        if !(1..=MAX_FIELDS).contains(&schema.fields().len()) {
            return plan_err!("a row must have from 1 to {MAX_FIELDS} fields, not {}", schema.fields().len());
        }
        let storage = |field: &Arc<Field>| match Storage::of(value_type(field.data_type())) {
            Some(storage) => Ok(storage),
            None => {
                plan_err!("`{}` is {}, which has no place in a row: cast it", field.name(), field.data_type())
            }
        };
        schema.fields().iter().map(storage).collect::<Result<_>>().map(RowLayout)
    }

    fn null_words(&self) -> usize {
        self.0.len().div_ceil(64)
    }

    /// Where the tail starts.
    fn fixed_bytes(&self) -> i64 {
        (self.null_words() + self.0.len()) as i64 * WORD_BYTES
    }

    fn fields_in_tail(&self) -> usize {
        self.0.iter().filter(|storage| matches!(storage, Storage::LargeDecimal | Storage::Bytes)).count()
    }
}

impl Storage {
    fn of(data_type: &DataType) -> Option<Storage> {
        use DataType::*;
        match data_type {
            Boolean
            | Int8
            | Int16
            | Int32
            | Int64
            | Float32
            | Float64
            | Date32
            | Timestamp(TimeUnit::Microsecond, _)
            | Duration(TimeUnit::Microsecond)
            | Interval(IntervalUnit::YearMonth) => scalar_of(data_type).map(Storage::Bits),
            Decimal128(digits, _) if *digits > SLOT_DIGITS => Some(Storage::LargeDecimal),
            Decimal32(..) | Decimal64(..) | Decimal128(..) => scalar_of(data_type).map(Storage::SmallDecimal),
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Some(Storage::Bytes),
            _ => None,
        }
    }
}

/// Bindings, in the order in which they run.
#[derive(Default)]
struct Lets(Vec<Binding>);

impl Lets {
    fn bind(&mut self, name: &str, value: Expr) -> Expr {
        self.0.push(Binding::new(name, value));
        self.0[self.0.len() - 1].var()
    }

    /// The word with its bytes in the opposite order.
    fn swap_bytes(&mut self, word: Expr) -> Expr {
        let steps = [(8, 0x00ff_00ff_00ff_00ff), (16, 0x0000_ffff_0000_ffff), (32, 0xffff_ffff)];
        steps.into_iter().fold(word, |word, (bits, mask)| {
            let word = self.bind("w", word);
            ((word.clone() & constant(mask)) << constant(bits)) | ((word >> constant(bits)) & constant(mask))
        })
    }
}

fn constant(word: u64) -> Expr {
    build::literal(word)
}

fn wrap(value: Expr, to: Scalar) -> Expr {
    value.cast(CastMode::Wrapping, to)
}

/// The unsigned integer that is as wide as a number of up to 64 bits.
fn unsigned(number: Scalar) -> Scalar {
    match number.bytes() {
        1 => Scalar::U8,
        2 => Scalar::U16,
        4 => Scalar::U32,
        _ => Scalar::U64,
    }
}

/// How many of an `i128`'s bits are left over by a count of bytes.
fn spare_bits(bytes: Expr) -> Expr {
    wrap(build::literal(128i64) - bytes * build::literal(8i64), Scalar::I128)
}

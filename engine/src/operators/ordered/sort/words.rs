//! Normalized keys: words that compare as the rows do.
//!
//! The keys are taken apart into integers: a flag for NULL, a number, or a byte of a string. One kernel finds the
//! range of each part. Another packs each into the bits that its range needs, and puts the row's number below.

use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{
    BinaryOp, Buffer, Builder, CastMode, Column, ColumnType, Encoding, Expr, Fold, Layout, Literal, MergeOp,
    Op, Partition, Scalar, State, Type, Value, build,
};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::run::Run;
use crate::exec::{Kernel, Kernels, Merge, Times, give_way, in_parallel};
use crate::expr::{order_key, to_datafusion_error};
use crate::operators::ordered::SortKey;
use crate::operators::ordered::held::{argument, type_in};

/// Rows that are equal in this many words have their keys compared.
pub const MOST_WORDS: usize = 4;

/// The most parts to look at, and the most of them for one string.
const MOST_PARTS: usize = 96;
const MOST_STRING_BYTES: usize = 24;

/// A string of up to this many bytes lies in its Arrow view, after four bytes of length and padded with zeros.
const INLINE_BYTES: usize = 12;

/// How a key's column is read.
#[derive(Clone)]
struct Reader {
    key: SortKey,
    data_type: DataType,
    ty: ColumnType,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Number,
    /// Views as numbers, each with up to this many bytes.
    Inline(usize),
    /// These bytes of strings. Those before them are the same in all, and there are none after them.
    Whole(Range<usize>),
    /// As `Whole`, but some strings go on.
    Prefix(Range<usize>),
}

/// An integer that may be optional, and whether greater ones come first.
struct Part {
    value: Expr,
    is_descending: bool,
}

impl Reader {
    fn is_string(&self) -> bool {
        !matches!(self.ty.encoding, Encoding::Fixed(_))
    }

    fn argument<'a>(&self, array: &'a dyn Array) -> Result<Value<'a>> {
        let views = match (&self.form, array.data_type()) {
            (Form::Inline(_), DataType::Utf8View) => array.as_string_view().views(),
            (Form::Inline(_), _) => array.as_binary_view().views(),
            _ => return argument(array),
        };
        let column =
            Column::new(Layout::Fixed(Scalar::I128), Buffer::Borrowed(views.inner()), 0, views.len());
        let column = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => column
                .and_then(|column| column.with_validity(Buffer::Borrowed(nulls.buffer()), nulls.offset())),
            None => column,
        };
        Ok(column.map_err(to_datafusion_error)?.into())
    }

    fn parts(&self, value: &Expr) -> Vec<Part> {
        let integer = |value: Expr| value.cast(CastMode::Wrapping, Scalar::I32);
        let values = match &self.form {
            Form::Number if self.ty.element().scalar() == Some(Scalar::Bool) => vec![integer(value.clone())],
            Form::Number => vec![order_key(value.clone(), &self.data_type)],
            Form::Inline(bytes) => {
                let quarter = |at: usize| integer(value.clone() >> build::literal(32 * at as i128));
                let byte = |at: usize| {
                    (quarter(1 + at / 4) >> build::literal(8 * (at % 4) as i32)) & build::literal(255i32)
                };
                (0..*bytes).map(byte).chain([quarter(0)]).collect()
            }
            Form::Whole(bytes) | Form::Prefix(bytes) => {
                let byte = |at: usize| {
                    let (string, at) = (or_empty(value), build::literal(at as i64));
                    let byte = integer(build::apply(Op::Lookup, [string, at.clone()]));
                    build::if_else(at.binary(BinaryOp::Lt, length(value)), byte, build::literal(0i32))
                };
                // Only the length tells a zero byte from the end.
                let length = matches!(self.form, Form::Whole(_)).then(|| length(value));
                bytes.clone().map(byte).chain(length).collect()
            }
        };
        let options = self.key.options;
        let flag = self.ty.nullable.then(|| integer(value.clone().is_some()));
        let flag = flag.map(|value| Part { value, is_descending: !options.nulls_first });
        flag.into_iter()
            .chain(values.into_iter().map(|value| Part { value, is_descending: options.descending }))
            .collect()
    }
}

fn or_empty(string: &Expr) -> Expr {
    if string.ty().is_optional() { string.clone().value_or(build::string("")) } else { string.clone() }
}

fn length(string: &Expr) -> Expr {
    build::apply(Op::Len, [or_empty(string)])
}

/// The parts of all keys, the most significant first.
fn parts(readers: &[Reader], elements: &[Expr]) -> Vec<Part> {
    readers.iter().zip(elements).flat_map(|(reader, value)| reader.parts(value)).collect()
}

fn types(readers: &[Reader]) -> Vec<ColumnType> {
    readers.iter().map(|reader| reader.ty).collect()
}

/// `columns` has one for each reader.
fn arguments<'a>(readers: &[Reader], columns: impl Iterator<Item = &'a ArrayRef>) -> Result<Vec<Value<'a>>> {
    readers.iter().zip(columns).map(|(reader, column)| reader.argument(column)).collect()
}

/// Looks at all rows of a run.
struct Survey<'a> {
    run: &'a Arc<Run>,
    kernels: &'a Kernels,
    threads: usize,
}

impl Survey<'_> {
    /// The least and the greatest of each of the `values` of a row, which are none if that is always NULL.
    async fn extremes(
        &self,
        readers: &[Reader],
        values: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> Result<Vec<[Option<Value<'static>>; 2]>> {
        let kernel = Arc::new(self.kernels.each_row(&types(readers), &[], |row| {
            let values = values(&row.elements);
            let ops = [MergeOp::Min, MergeOp::Max].repeat(values.len());
            let item = build::record(values.into_iter().flat_map(|value| [value.clone(), value]));
            Merge { builder: Builder::Merger(Fold::new(item.ty().clone(), &ops)), item, times: Times::Once }
        })?);
        let fold_share = |share: usize| {
            let (run, kernel, readers, threads) =
                (self.run.clone(), kernel.clone(), readers.to_vec(), self.threads);
            async move {
                let mut state = kernel.new_state()?;
                for at in (share..run.batches.len()).step_by(threads) {
                    let batch = &run.batches[at];
                    let columns =
                        arguments(&readers, readers.iter().map(|reader| batch.column(reader.key.column)))?;
                    kernel.fill(&mut state, batch.num_rows(), &columns).await?;
                    give_way().await;
                }
                Ok(state)
            }
        };
        let jobs: Vec<_> = (0..self.threads).map(fold_share).collect();
        let shares = in_parallel(jobs.into_iter()).await?;
        let combine = |mut all: Box<dyn State>| {
            for mut share in shares {
                share.drain(Partition::ALL, 1)?.iter().try_for_each(|row| all.absorb(row))?;
            }
            let columns = all.drain(Partition::ALL, 1)?.map(|row| row.columns).unwrap_or_default();
            columns.chunks(2).map(|pair| Ok([pair[0].get(0)?, pair[1].get(0)?])).collect::<Result<_, _>>()
        };
        combine(kernel.new_state()?).map_err(to_datafusion_error)
    }

    /// Chooses the bytes of a string key that tell rows apart.
    async fn fit_string(&self, reader: &mut Reader) -> Result<()> {
        let only = std::slice::from_ref(reader);
        let lengths = self.extremes(only, |row| vec![length(&row[0])]);
        let longest = bits(&lengths.await?[0][1]) as usize;
        if reader.ty.encoding == Encoding::Views && reader.ty.codes.is_none() && longest <= INLINE_BYTES {
            (reader.ty.encoding, reader.form) = (Encoding::Fixed(Scalar::I128), Form::Inline(longest));
            return Ok(());
        }
        let shared = match &self.extremes(only, |row| vec![row[0].clone().optional()]).await?[0] {
            [Some(Value::Str(least)), Some(Value::Str(greatest))] => {
                least.iter().zip(greatest.iter()).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        };
        reader.form = match longest - shared <= MOST_STRING_BYTES {
            true => Form::Whole(shared..longest),
            false => Form::Prefix(shared..shared + MOST_STRING_BYTES),
        };
        Ok(())
    }

    /// A reader for each key that can show in the words.
    async fn readers(&self, keys: &[SortKey]) -> Result<Vec<Reader>> {
        let (mut readers, mut part_count) = (Vec::new(), 0);
        for &key in keys {
            let data_type = self.run.batches[0].column(key.column).data_type().clone();
            let mut reader =
                Reader { key, data_type, ty: type_in(&self.run.batches, key.column)?, form: Form::Number };
            if reader.is_string() {
                self.fit_string(&mut reader).await?;
            }
            part_count += 2 + match &reader.form {
                Form::Number => 0,
                Form::Inline(bytes) => *bytes,
                Form::Whole(bytes) | Form::Prefix(bytes) => bytes.len(),
            };
            let is_last = part_count >= MOST_PARTS || matches!(reader.form, Form::Prefix(_));
            readers.push(reader);
            if is_last {
                break;
            }
        }
        Ok(readers)
    }
}

fn bits(value: &Option<Value<'_>>) -> i128 {
    if let Some(Value::Scalar(integer)) = value { integer.bits() } else { 0 }
}

/// Writes the words of rows.
pub struct Packer {
    readers: Vec<Reader>,
    kernel: Kernel,
    /// The first value of each part, in the order of the sort.
    origins: Vec<Value<'static>>,
    /// Whether rows that are equal in all their words are equal in all their keys.
    pub is_exact: bool,
}

impl Packer {
    /// The packer that fits a run with at least one row.
    pub async fn new(run: &Arc<Run>, keys: &[SortKey], kernels: &Kernels, threads: usize) -> Result<Packer> {
        let survey = Survey { run, kernels, threads };
        let readers = survey.readers(keys).await?;
        let mut directions = Vec::new();
        let extremes = survey.extremes(&readers, |row| {
            let note = |part: Part| {
                directions.push((part.is_descending, working_type(&part.value)));
                part.value
            };
            parts(&readers, row).into_iter().map(note).collect()
        });
        let (mut widths, mut origins) = (Vec::new(), Vec::new());
        for ([least, greatest], (is_descending, scalar)) in extremes.await?.iter().zip(&directions) {
            widths.push(i128::BITS - bits(greatest).wrapping_sub(bits(least)).leading_zeros());
            origins.push(Literal::from_bits(*scalar, bits(if *is_descending { greatest } else { least })));
        }
        let given: Vec<Type> =
            origins.iter().map(|origin| origin.ty().into()).chain([Scalar::U64.into()]).collect();
        let kernel = kernels.each_row(&types(&readers), &given, |row| {
            let offsets = parts(&readers, &row.elements).into_iter().zip(&row.given).map(offset);
            let number =
                row.given[origins.len()].clone() + row.index.clone().cast(CastMode::Wrapping, Scalar::U64);
            Merge::write(build::record(pack(offsets.zip(&widths), &number, run.number_bits)), Times::Once)
        })?;
        let is_exact = readers.len() == keys.len()
            && !readers.iter().any(|reader| matches!(reader.form, Form::Prefix(_)))
            && widths.iter().sum::<u32>() <= MOST_WORDS as u32 * (u64::BITS - run.number_bits);
        Ok(Packer { readers, kernel, origins: origins.into_iter().map(Value::Scalar).collect(), is_exact })
    }

    /// The columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.readers.iter().map(|reader| reader.key.column)
    }

    /// A column of `u64` for each word, from [those](Self::columns) of rows that are numbered from `first`.
    pub async fn words(&self, columns: &[ArrayRef], first: u64) -> Result<Vec<Column<'static>>> {
        let mut arguments = arguments(&self.readers, columns.iter())?;
        arguments.extend_from_slice(&self.origins);
        arguments.push(first.into());
        self.kernel.write(columns[0].len(), &arguments).await
    }
}

fn working_type(value: &Expr) -> Scalar {
    if value.ty().scalar() == Some(Scalar::I128) { Scalar::I128 } else { Scalar::U64 }
}

/// How far a part is from the first of its values. That of a NULL is 0.
fn offset((part, origin): (Part, &Expr)) -> Expr {
    let scalar = working_type(&part.value);
    let value = part.value.cast(CastMode::Wrapping, scalar);
    let value = if value.ty().is_optional() { value.value_or(origin.clone()) } else { value };
    if part.is_descending { origin.clone() - value } else { value - origin.clone() }
}

/// Lays offsets of the given widths end to end, over words that each have `number` in their low bits.
fn pack<'a>(offsets: impl Iterator<Item = (Expr, &'a u32)>, number: &Expr, number_bits: u32) -> Vec<Expr> {
    let (mut words, mut word, mut free_end) = (Vec::new(), number.clone(), u64::BITS);
    for (offset, &width) in offsets {
        let mut left = width;
        while left > 0 {
            if free_end == number_bits {
                words.push(std::mem::replace(&mut word, number.clone()));
                free_end = u64::BITS;
            }
            let taken = left.min(free_end - number_bits);
            (left, free_end) = (left - taken, free_end - taken);
            let shift = build::literal(Literal::from_bits(working_type(&offset), left.into()));
            let field = (offset.clone() >> shift).cast(CastMode::Wrapping, Scalar::U64);
            word = word
                | (field & build::literal(u64::MAX >> (u64::BITS - taken)))
                    << build::literal(u64::from(free_end));
        }
    }
    words.push(word);
    words.truncate(MOST_WORDS);
    words
}

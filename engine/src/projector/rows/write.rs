//! The IR that appends a row to a vector of words, and the array that is made of those.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Builder, CastMode, Expr, Literal, Op, Scalar, build};
use datafusion::arrow::array::{ArrayRef, BinaryArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::common::{Result, exec_err};

use super::{Lets, RowLayout, Storage, WORD_BYTES, constant, spare_bits, unsigned, wrap};

/// What a field in the tail is guessed to take.
const TAIL_WORDS: usize = 2;

/// What a field adds to the tail.
enum Tail {
    Words([Expr; 2]),
    /// A string, and its count of words.
    Padded(Expr, Expr),
}

impl RowLayout {
    /// Appenders for the words of all rows and for the bytes of each, with room for `rows` if that is known.
    pub fn builders(&self, rows: Option<Expr>) -> Expr {
        let words = self.null_words() + self.0.len() + TAIL_WORDS * self.fields_in_tail();
        build::record([words as i64, 1].map(|each| {
            let hint = rows.clone().map(|rows| rows * build::literal(each));
            build::apply(Op::NewBuilder(Arc::new(Builder::Appender(Scalar::U64.into()))), hint)
        }))
    }

    /// The [builders](Self::builders), with a row of these values appended.
    pub fn write(&self, values: Vec<Expr>, builders: Expr) -> Expr {
        let mut lets = Lets::default();
        let (mut nulls, mut slots, mut tail) = (vec![constant(0); self.null_words()], vec![], vec![]);
        let mut size = build::literal(self.fixed_bytes());
        for (position, (storage, value)) in self.0.iter().zip(values).enumerate() {
            let mut value = lets.bind("value", value);
            let mut is_present = build::literal(true);
            if value.ty().is_optional() {
                is_present = value.clone().is_some();
                let null_bit = wrap(!is_present.clone(), Scalar::U64) << constant(position as u64 % 64);
                nulls[position / 64] = lets.bind("nulls", nulls[position / 64].clone() | null_bit);
                let zero = value.ty().scalar().map(|scalar| build::literal(Literal::from_bits(scalar, 0)));
                value = lets.bind("value", value.value_or(zero.unwrap_or_else(|| build::string(""))));
            }
            let place = |len| wrap((size.clone() << build::literal(32i64)) | len, Scalar::U64);
            let (slot, taken) = match *storage {
                Storage::Bits(Scalar::Bool) => (wrap(value, Scalar::U64), None),
                Storage::Bits(number) => {
                    (wrap(value.cast(CastMode::Bits, unsigned(number)), Scalar::U64), None)
                }
                Storage::SmallDecimal(_) => {
                    (wrap(value.cast(CastMode::Checked, Scalar::I64), Scalar::U64), None)
                }
                Storage::LargeDecimal => {
                    let (len, words) = big_endian(value, &mut lets);
                    tail.push(Tail::Words(words));
                    (place(build::select(is_present, len, build::literal(0i64))), Some(build::literal(2i64)))
                }
                Storage::Bytes => {
                    let len = lets.bind("len", build::apply(Op::Len, [value.clone()]));
                    let words =
                        lets.bind("words", (len.clone() + build::literal(7i64)) >> build::literal(3i64));
                    tail.push(Tail::Padded(value, words.clone()));
                    (build::select(is_present, place(len), constant(0)), Some(words))
                }
            };
            slots.push(slot);
            if let Some(words) = taken {
                size = lets.bind("size", size + words * build::literal(WORD_BYTES));
            }
        }
        let mut appender = builders.clone().field(0);
        for word in nulls.into_iter().chain(slots) {
            appender = lets.bind("b", appender.merge(word));
        }
        for part in tail {
            appender = lets.bind("b", part.append_to(appender));
        }
        build::scope(lets.0, build::record([appender, builders.field(1).merge(wrap(size, Scalar::U64))]))
    }
}

impl Tail {
    fn append_to(self, appender: Expr) -> Expr {
        match self {
            Tail::Words([first, second]) => appender.merge(first).merge(second),
            Tail::Padded(string, words) => {
                build::for_each([build::indices(words)], appender, |appender, at, _| {
                    appender.merge(build::apply(Op::Word, [string, at * build::literal(WORD_BYTES)]))
                })
                .annotated("vectorize", false)
            }
        }
    }
}

/// The fewest bytes that hold an `i128` with its sign, and two words that start with those.
fn big_endian(value: Expr, lets: &mut Lets) -> (Expr, [Expr; 2]) {
    let magnitude = lets.bind("magnitude", value.clone() ^ (value.clone() >> build::literal(127i128)));
    let outgrows =
        |bytes: u32| magnitude.clone().binary(BinaryOp::Ge, build::literal(1i128 << (8 * bytes - 1)));
    let len = (1..16).fold(build::literal(1i64), |len, bytes| len + wrap(outgrows(bytes), Scalar::I64));
    let len = lets.bind("len", len);
    let aligned = lets.bind("aligned", value << spare_bits(len.clone()));
    (len, [64i128, 0].map(|low| lets.swap_bytes(wrap(aligned.clone() >> build::literal(low), Scalar::U64))))
}

/// The rows whose words and sizes the builders gave. The words are not copied.
pub fn assemble(words: &UInt64Array, sizes: &UInt64Array) -> Result<ArrayRef> {
    let bytes = words.values().inner();
    if i32::try_from(bytes.len()).is_err() {
        return exec_err!("the rows of one batch take 2 GiB or more: give smaller batches");
    }
    let offsets = OffsetBuffer::from_lengths(sizes.values().iter().map(|size| *size as usize));
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes.clone(), None)?))
}

//! A table of edge values, with a column for each type and encoding.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, IntervalDayTime, IntervalMonthDayNano, TimeUnit};

use super::Random;

pub const TEXTS: &[&str] = &[
    "",
    " ",
    "a",
    "A",
    "ab",
    "aba",
    "abab",
    "  a b ",
    "a,b,,c",
    "50%",
    "a_b",
    "a\\b",
    "a\nb",
    "é",
    "straße",
    "ΟΔΟΣ",
    "İſK",
    "日本語",
    "a😀é",
    "abcdefghijkl",
    "abcdefghijklm",
    "abcdefghijklmnopq",
    "aaaaaaaaaaaaaaaaaaaab",
    "12",
    "-7",
    "1.5",
    "true",
    "2020-02-29",
    "https://www.köln.org/cart/checkout/ab,ab",
    "a string that is longer than forty-eight bytes, é and all, ab",
];

const DAYS: &[i32] = &[
    0,
    -1,
    59,
    11_016,
    18_321,
    18_627,
    19_722,
    19_753,
    20_088,
    -25_509,
    -135_081,
    -719_468,
    -719_529,
    106_751,
    106_752,
    -106_752,
    95_026_236,
    95_026_237,
    -96_465_292,
    -96_465_293,
    i32::MAX,
    i32::MIN,
];

const FLOATS: &[f64] = &[
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.9,
    2.5,
    -2.5,
    0.125,
    1.005,
    3.0,
    255.5,
    1e16,
    1e300,
    5e-324,
    2147483648.0,
    9223372036854775808.0,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
    -f64::NAN,
];

/// Mostly small, so that arithmetic often succeeds, and otherwise near a power of two or ten.
fn integer(random: &mut Random, bits: u32) -> i128 {
    let magnitude = match random.below(8) {
        0 => 1 << (bits - 1).min(126),
        1 => 1 << random.below(bits as usize - 1),
        2 => 5 * 10i128.pow(random.below(bits as usize * 3 / 10) as u32),
        3 => i128::from(random.next() >> random.below(64)),
        _ => random.below(10) as i128,
    };
    (magnitude + random.below(3) as i128 - 1) * random.pick(&[1, -1])
}

fn decimal(random: &mut Random, precision: u32) -> i128 {
    let limit = 10i128.pow(precision);
    if random.below(12) == 0 {
        (limit - 1) * random.pick(&[1, -1])
    } else {
        integer(random, (precision * 10 / 3).min(127)) % limit
    }
}

fn timestamp(random: &mut Random, per_second: i64) -> i64 {
    let day = i64::from(date(random)).wrapping_mul(86_400 * per_second);
    match random.below(8) {
        0 => integer(random, 64) as i64,
        1 => day.wrapping_sub(random.below(2) as i64),
        _ => day.wrapping_add(random.below(86_400 * per_second as usize) as i64),
    }
}

fn date(random: &mut Random) -> i32 {
    if random.below(2) == 0 { random.pick(DAYS) } else { random.below(80_000) as i32 - 40_000 }
}

fn float(random: &mut Random) -> f64 {
    if random.below(2) == 0 { random.pick(FLOATS) } else { random.below(20_000) as f64 / 1000.0 - 10.0 }
}

fn dictionary(codes: DataType, entries: DataType) -> DataType {
    DataType::Dictionary(codes.into(), entries.into())
}

/// A slice of `rows` rows. Some columns have NULLs, over values of any kind.
pub fn table(random: &mut Random, rows: usize) -> RecordBatch {
    let offset = random.below(10);
    let len = offset + rows + 3;
    macro_rules! column {
        ($array:ty, $value:expr $(, $data_type:expr)?) => {{
            let array = <$array>::from((0..len).map(|_| $value).collect::<Vec<_>>())$(.with_data_type($data_type))?;
            let share = random.pick(&[0, 2, 2]);
            let nulls: NullBuffer = (0..len).map(|_| random.below(10) >= share).collect();
            make_array(array.into_data().into_builder().nulls(Some(nulls)).build().unwrap())
        }};
    }
    macro_rules! encoded {
        ($array:ty, $value:expr, $data_type:expr) => {
            cast(&column!($array, $value), &$data_type).unwrap()
        };
    }
    let small = |random: &mut Random| random.below(5) as i32 - 2;
    let zone = |name: &str| DataType::Timestamp(TimeUnit::Microsecond, Some(name.into()));
    let columns = [
        ("p", column!(BooleanArray, random.below(2) == 0)),
        ("q", column!(BooleanArray, random.below(2) == 0)),
        ("i8", column!(Int8Array, integer(random, 8) as i8)),
        ("i16", column!(Int16Array, integer(random, 16) as i16)),
        ("i32", column!(Int32Array, integer(random, 32) as i32)),
        ("j32", column!(Int32Array, integer(random, 32) as i32)),
        ("i64", column!(Int64Array, integer(random, 64) as i64)),
        ("j64", column!(Int64Array, integer(random, 64) as i64)),
        ("u8", column!(UInt8Array, integer(random, 8) as u8)),
        ("u16", column!(UInt16Array, integer(random, 16) as u16)),
        ("u32", column!(UInt32Array, integer(random, 32) as u32)),
        ("u64", column!(UInt64Array, integer(random, 64) as u64)),
        ("coded", encoded!(Int32Array, small(random), dictionary(DataType::UInt16, DataType::Int32))),
        ("f32", column!(Float32Array, float(random) as f32)),
        ("f64", column!(Float64Array, float(random))),
        ("g64", column!(Float64Array, float(random))),
        ("d32", column!(Decimal32Array, decimal(random, 7) as i32, DataType::Decimal32(7, 2))),
        ("d64", column!(Decimal64Array, decimal(random, 15) as i64, DataType::Decimal64(15, 3))),
        ("d12", column!(Decimal128Array, decimal(random, 12), DataType::Decimal128(12, 2))),
        ("d5", column!(Decimal128Array, decimal(random, 5), DataType::Decimal128(5, 4))),
        ("d38", column!(Decimal128Array, decimal(random, 38), DataType::Decimal128(38, 6))),
        ("utf8", column!(StringArray, random.pick(TEXTS))),
        ("large", column!(LargeStringArray, random.pick(TEXTS))),
        ("viewed", encoded!(StringArray, random.pick(TEXTS), DataType::Utf8View)),
        ("dict", encoded!(StringArray, random.pick(TEXTS), dictionary(DataType::Int32, DataType::Utf8))),
        ("dict8", with_null_entries(random, len)),
        ("bin", encoded!(StringArray, random.pick(TEXTS), DataType::Binary)),
        ("binview", encoded!(StringArray, random.pick(TEXTS), DataType::BinaryView)),
        ("day", column!(Date32Array, date(random))),
        ("day2", column!(Date32Array, date(random))),
        ("day64", column!(Date64Array, timestamp(random, 1000))),
        ("ts", column!(TimestampSecondArray, timestamp(random, 1))),
        ("tms", column!(TimestampMillisecondArray, timestamp(random, 1000))),
        ("tus", column!(TimestampMicrosecondArray, timestamp(random, 1_000_000))),
        ("tns", column!(TimestampNanosecondArray, timestamp(random, 1_000_000_000))),
        ("utc", column!(TimestampMicrosecondArray, timestamp(random, 1_000_000), zone("UTC"))),
        ("zoned", column!(TimestampMicrosecondArray, timestamp(random, 1_000_000), zone("+05:30"))),
        ("time32", column!(Time32MillisecondArray, random.below(90_000_000) as i32)),
        ("time64", column!(Time64NanosecondArray, random.below(90_000_000_000_000) as i64)),
        ("span", column!(DurationNanosecondArray, integer(random, 64) as i64)),
        (
            "mdn",
            column!(
                IntervalMonthDayNanoArray,
                IntervalMonthDayNano::new(small(random), small(random), small(random).into())
            ),
        ),
        ("dt", column!(IntervalDayTimeArray, IntervalDayTime::new(small(random), small(random)))),
    ];
    let fields = columns.into_iter().map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(fields).unwrap().slice(offset, rows)
}

/// A dictionary of views with a NULL entry, a repeated one and some that no row uses.
fn with_null_entries(random: &mut Random, len: usize) -> ArrayRef {
    let entries: StringViewArray =
        [None, Some("ab")].into_iter().chain(TEXTS.iter().copied().map(Some)).collect();
    let code = |_| (random.below(8) > 0).then(|| random.below(entries.len() - 4) as i8);
    let codes: Int8Array = (0..len).map(code).collect();
    Arc::new(DictionaryArray::new(codes, Arc::new(entries)))
}

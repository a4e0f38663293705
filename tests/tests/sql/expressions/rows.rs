//! Spark's rows as a projector's input and output, against a plain converter. `make check-spark` has real Spark.

use std::sync::Arc;

use arcweld::{BackendChoice, Filter, Projector, built_in_backends, counters};
use arcweld_bench::plain_rows::{from_rows, to_rows};
use datafusion::arrow::array::{
    ArrayRef, BinaryArray, Decimal128Array, Int64Array, RecordBatch, StringArray, UInt32Array, create_array,
};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::execution::SessionState;

use super::{Random, session, states};

const TYPES: [DataType; 15] = [
    DataType::Boolean,
    DataType::Int8,
    DataType::Int16,
    DataType::Int32,
    DataType::Int64,
    DataType::Float32,
    DataType::Float64,
    DataType::Date32,
    DataType::Timestamp(TimeUnit::Microsecond, None),
    DataType::Decimal128(18, 2),
    DataType::Decimal128(19, 0),
    DataType::Decimal128(38, 5),
    DataType::Utf8,
    DataType::Utf8View,
    DataType::Binary,
];

fn random_column(random: &mut Random, data_type: &DataType, rows: usize) -> ArrayRef {
    let nulls_in_eight = random.pick(&[0, 1, 8]);
    let mut draw = |_| (random.below(8) >= nulls_in_eight).then(|| [random.next(), random.next()]);
    let draws = (0..rows + 3).map(&mut draw);
    // Of every length in bytes, on both sides of each step, with both signs.
    let number = |[a, b]: [u64; 2], limit: i128| {
        let magnitude = ((1i128 << (a % 127)) - i128::from(b % 3)) % limit;
        if b % 2 == 0 { magnitude } else { -magnitude }
    };
    let column: ArrayRef = match data_type {
        DataType::Decimal128(digits, _) => {
            let values = draws.map(|draw| draw.map(|draw| number(draw, 10i128.pow((*digits).into()))));
            Arc::new(values.collect::<Decimal128Array>().with_data_type(data_type.clone()))
        }
        DataType::Utf8 | DataType::Utf8View | DataType::Binary => {
            let text =
                |[a, b]: [u64; 2]| format!("{a}é{b}").chars().take(b as usize % 35).collect::<String>();
            Arc::new(draws.map(|draw| draw.map(text)).collect::<StringArray>())
        }
        _ => {
            let limit = 1 << (8 * data_type.primitive_width().unwrap_or(1) - 1);
            Arc::new(draws.map(|draw| draw.map(|draw| number(draw, limit) as i64)).collect::<Int64Array>())
        }
    };
    cast(&column, data_type).unwrap().slice(3, rows)
}

fn random_batch(random: &mut Random, types: &[DataType], rows: usize) -> RecordBatch {
    let column = |(index, data_type)| (format!("c{index}"), random_column(random, data_type, rows), true);
    RecordBatch::try_from_iter_with_nullable(types.iter().enumerate().map(column)).unwrap()
}

fn all_columns(state: &SessionState, schema: &Schema) -> Projector {
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    Projector::compile_in(state, schema, &names).unwrap()
}

fn rows_of(rows: &[Option<&[u8]>]) -> RecordBatch {
    RecordBatch::try_from_iter([("row", Arc::new(BinaryArray::from(rows.to_vec())) as ArrayRef)]).unwrap()
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn random_batches_go_there_and_back_on_each_backend() {
    for seed in 0..12 {
        let mut random = Random(seed);
        let width = [TYPES.len(), 1, 2, 3, 5, 65][if seed == 11 { 5 } else { seed as usize % 5 }];
        let types: Vec<_> =
            TYPES.iter().cycle().skip(random.below(TYPES.len())).take(width).cloned().collect();
        let batches =
            [0, 1, if width > 5 { 150 } else { 1100 }].map(|rows| random_batch(&mut random, &types, rows));
        let schema = batches[0].schema();
        for backend in built_in_backends() {
            let ctx = session(*backend);
            let all = all_columns(&ctx.state(), &schema);
            let (write, read) = (all.writing_rows().unwrap(), all.reading_rows().unwrap());
            assert_eq!(counters(&ctx).cache_entries, 2, "each conversion is one program");
            for batch in batches.iter().rev() {
                let rows = to_rows(batch).unwrap();
                assert_eq!(from_rows(&rows, &schema).unwrap(), *batch);
                assert_eq!(
                    write.evaluate(batch).unwrap().columns(),
                    rows.columns(),
                    "seed {seed} on {backend}"
                );
                assert_eq!(read.evaluate(&rows).unwrap(), *batch, "seed {seed} on {backend}");
            }
        }
    }
}

#[test]
fn a_row_has_null_bits_slots_and_a_tail() {
    let large = Decimal128Array::from(vec![-129]).with_precision_and_scale(20, 0).unwrap();
    let batch = RecordBatch::try_from_iter([
        ("a", create_array!(Int32, [-1]) as ArrayRef),
        ("b", create_array!(Int64, [None::<i64>])),
        (
            "c",
            cast(&StringArray::from(vec!["abcdefghi"]), &"Dictionary(Int8, Utf8)".parse().unwrap()).unwrap(),
        ),
        ("d", Arc::new(large)),
    ])
    .unwrap();
    let row =
        bytes(&[0b10, 0xffff_ffff, 0, 40 << 32 | 9, 56 << 32 | 2, 0x6867_6665_6463_6261, 0x69, 0x7fff, 0]);
    let all = Projector::identity(&batch.schema()).unwrap();
    let rows = all.writing_rows().unwrap().evaluate(&batch).unwrap();
    assert_eq!(rows.columns(), rows_of(&[Some(&row)]).columns());
    assert_eq!(all.reading_rows().unwrap().evaluate(&rows).unwrap(), batch);
}

#[test]
fn a_filter_and_its_expressions_are_fused_with_both_conversions() {
    let types = [DataType::Int32, DataType::Int8, DataType::Utf8];
    let parts: Vec<_> = (0..10).map(|seed| random_batch(&mut Random(seed), &types, 300)).collect();
    let batch = concat_batches(&parts[0].schema(), &parts).unwrap();
    let (rows, condition) = (to_rows(&batch).unwrap(), "c1 > 0 OR c1 IS NULL");
    let exprs = ["c0 / c1", "upper(c2) || 'x'", "c2 LIKE '%1%'"];
    let stock = Filter::compile_in(&session(BackendChoice::Off).state(), &batch.schema(), condition).unwrap();
    let expected = to_rows(&stock.project(&exprs).unwrap().evaluate(&batch).unwrap()).unwrap();
    assert!((1..3000).contains(&expected.num_rows()));
    for state in states() {
        let pipeline =
            Filter::compile_in(&state, &batch.schema(), condition).unwrap().project(&exprs).unwrap();
        let pipeline = pipeline.reading_rows().unwrap().writing_rows().unwrap();
        assert_eq!(pipeline.delegated(), [""; 0]);
        assert_eq!(pipeline.evaluate(&rows).unwrap().columns(), expected.columns());
        let selected = pipeline.evaluate_selected(&rows, &UInt32Array::from_iter_values(5..900)).unwrap();
        assert_eq!(selected, pipeline.evaluate(&rows.slice(5, 895)).unwrap());
    }
}

#[test]
fn malformed_rows_are_errors() {
    let (text, large) = (DataType::Utf8View, DataType::Decimal128(38, 0));
    let cases = [
        (&text, None, "NULL"),
        (&text, Some(bytes(&[0])), "length"),
        (&DataType::Int64, Some(bytes(&[0, 1, 2])), "length"),
        (&text, Some(bytes(&[0, 16 << 32 | 9, 0])), "outside"),
        (&text, Some(bytes(&[0, 8 << 32 | 1, 0])), "outside"),
        (&text, Some(bytes(&[0, u64::MAX, 0])), "outside"),
        (&text, Some(bytes(&[0, 16 << 32 | 1, 0xff])), "UTF-8"),
        (&large, Some(bytes(&[0, 16 << 32, 0, 0])), "outside"),
        (&large, Some(bytes(&[0, 16 << 32 | 17, 0, 0, 0])), "outside"),
    ];
    for state in states() {
        for (data_type, row, cause) in &cases {
            let read = all_columns(&state, &Schema::new(vec![Field::new("a", (*data_type).clone(), true)]));
            let error = read.reading_rows().unwrap().evaluate(&rows_of(&[row.as_deref()])).unwrap_err();
            assert!(error.to_string().contains(cause), "{row:?}: {error}");
        }
    }
}

#[test]
fn what_no_row_can_hold_is_refused() {
    let refusal = |types: Vec<DataType>| {
        let fields = types.into_iter().enumerate().map(|(at, ty)| Field::new(format!("c{at}"), ty, true));
        let all = Projector::identity(&Schema::new(fields.collect::<Vec<_>>())).unwrap();
        all.writing_rows().err().unwrap().to_string()
    };
    assert!(refusal(vec![DataType::Int8, DataType::UInt64]).contains("`c1` is UInt64"));
    assert!(refusal(vec![DataType::Timestamp(TimeUnit::Nanosecond, None)]).contains("cast it"));
    assert!(refusal(vec![DataType::Int8; 2001]).contains("2000 fields"));
}

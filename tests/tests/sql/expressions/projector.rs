//! `Projector` and `Filter`, and expressions of great size.

use std::sync::Arc;

use arcweld::{BackendChoice, Expression, Filter, Projector};
use datafusion::arrow::array::{
    ArrayRef, AsArray, Date32Array, Int64Array, RecordBatch, StringArray, UInt32Array, create_array,
};
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions as physical;
use datafusion::prelude::{col, lit};

use super::oracle::Physical;
use super::{Random, session, states, table};

fn sample() -> RecordBatch {
    RecordBatch::try_from_iter([
        ("a", create_array!(Int64, [Some(6), Some(8), None, Some(9)]) as ArrayRef),
        ("b", create_array!(Int64, [0, 2, 5, 3])),
        ("s", create_array!(Utf8, ["x", "yy", "", "a string of some length"])),
    ])
    .unwrap()
}

fn column(name: &str, values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([(name, values)]).unwrap()
}

fn plan(sql: &str, batch: &RecordBatch) -> Physical {
    let schema = Arc::new(DFSchema::try_from(batch.schema()).unwrap());
    sql.plan(&session(BackendChoice::Off).state(), &schema).unwrap().1
}

fn stock(expr: &Physical, batch: &RecordBatch) -> ArrayRef {
    expr.evaluate(batch).unwrap().into_array(batch.num_rows()).unwrap()
}

/// In each session, the expressions compile in full and give what DataFusion gives.
#[track_caller]
fn check(states: impl Iterator<Item = SessionState>, batch: &RecordBatch, exprs: &[Physical]) {
    let expected: Vec<ArrayRef> = exprs.iter().map(|expr| stock(expr, batch)).collect();
    for state in states {
        let projector = Projector::compile_in(&state, &batch.schema(), exprs).unwrap();
        assert_eq!(projector.delegated(), [""; 0]);
        let output = projector.evaluate(batch).unwrap();
        assert_eq!(output.num_columns(), exprs.len());
        for (index, (actual, expected)) in output.columns().iter().zip(&expected).enumerate() {
            assert_eq!(actual, expected, "expression {index}");
        }
    }
}

#[track_caller]
fn check_sql(batch: &RecordBatch, exprs: impl IntoIterator<Item = impl AsRef<str>>) {
    check(states(), batch, &exprs.into_iter().map(|sql| plan(sql.as_ref(), batch)).collect::<Vec<_>>());
}

#[test]
fn takes_sql_text_and_datafusion_expressions() {
    let batch = sample();
    let text = Projector::compile(&batch.schema(), &["a + b * 2 AS c"]).unwrap().evaluate(&batch).unwrap();
    let logical = Projector::compile(&batch.schema(), &[(col("a") + col("b") * lit(2)).alias("c")]).unwrap();
    assert_eq!(
        text,
        RecordBatch::try_from_iter([(
            "c",
            create_array!(Int64, [Some(6), Some(12), None, Some(15)]) as ArrayRef
        )])
        .unwrap()
    );
    assert_eq!(logical.evaluate(&batch).unwrap(), text);
}

#[test]
fn filters_selects_and_fuses() {
    let batch = sample();
    for state in states() {
        let filter = Filter::compile_in(&state, &batch.schema(), "b <> 0 AND a > 0").unwrap();
        let selection = filter.select(&batch).unwrap();
        assert_eq!(selection.values(), &[1, 3]);
        let passes = stock(&plan("b <> 0 AND a > 0", &batch), &batch);
        assert_eq!(
            filter.evaluate(&batch).unwrap(),
            filter_record_batch(&batch, passes.as_boolean()).unwrap()
        );

        let exprs = ["a / b", "s", "7"];
        let fused = filter.project(&exprs).unwrap().evaluate(&batch).unwrap();
        assert_eq!(fused.column(0), &(create_array!(Int64, [4, 3]) as ArrayRef));
        let projector = Projector::compile_in(&state, &batch.schema(), &exprs).unwrap();
        assert_eq!(projector.evaluate_selected(&batch, &selection).unwrap(), fused);
        assert!(projector.evaluate(&batch).unwrap_err().to_string().contains("Divide by zero"));

        // A list is no type of the IR, and more outputs than one program has are not fused.
        let wide: Vec<String> = (0..40).map(|n| format!("a / b + {n}")).chain(["[a / b]".into()]).collect();
        let output = filter.project(&wide).unwrap().evaluate(&batch).unwrap();
        assert_eq!(
            (output.num_rows(), output.column(39)),
            (2, &(create_array!(Int64, [43, 42]) as ArrayRef))
        );
    }
}

#[test]
fn serves_many_threads_as_nulls_come_and_go() {
    let batch = sample();
    let projector = Projector::compile(&batch.schema(), &["a * b"]).unwrap();
    let expected = stock(&plan("a * b", &batch), &batch);
    std::thread::scope(|scope| {
        for first in 0..4 {
            let (projector, batch, expected) = (&projector, &batch, &expected);
            scope.spawn(move || {
                for row in (first..100).map(|step| step % 4) {
                    assert_eq!(
                        projector.evaluate(&batch.slice(row, 1)).unwrap().column(0),
                        &expected.slice(row, 1)
                    );
                }
            });
        }
    });
    assert_eq!(projector.evaluate(&batch.slice(0, 0)).unwrap().num_rows(), 0);
}

#[test]
fn bad_input_gets_a_clear_error() {
    let batch = sample();
    let projector = Projector::compile(&batch.schema(), &["a"]).unwrap();
    let retyped = RecordBatch::try_from_iter([
        ("a", create_array!(Int32, [1]) as ArrayRef),
        ("b", create_array!(Int64, [1])),
        ("s", create_array!(Utf8, [""])),
    ])
    .unwrap();
    let errors = [
        (Projector::compile(&batch.schema(), &["a +"]).err(), "Expected: an expression"),
        (Projector::compile(&batch.schema(), &["c"]).err(), "No field named c"),
        (Projector::compile(&batch.schema(), &["sum(a)"]).err(), "AggregateFunction"),
        (Filter::compile(&batch.schema(), "a + 1").err(), "needs a Boolean"),
        (projector.evaluate(&batch.project(&[0]).unwrap()).err(), "has 1 columns"),
        (projector.evaluate(&retyped).err(), "Int32 for `a`"),
        (projector.evaluate_selected(&batch, &UInt32Array::from(vec![4])).err(), "has row 4"),
        (projector.evaluate_selected(&batch, &UInt32Array::from(vec![None])).err(), "NULL"),
    ];
    for (error, expected) in errors {
        let message = error.expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn checked_arithmetic_is_kept() {
    let batch = column("a", create_array!(Int64, [i64::MAX]));
    let sum = physical::BinaryExpr::new(plan("a", &batch), Operator::Plus, physical::lit(1i64));
    let checked: Physical = Arc::new(sum.with_fail_on_overflow(true));
    let error = Projector::compile(&batch.schema(), &[checked]).unwrap().evaluate(&batch).unwrap_err();
    assert!(error.to_string().contains("Arithmetic overflow"), "{error}");
}

#[test]
fn size_is_no_limit() {
    // DataFusion's own evaluation recurses.
    let thread = std::thread::Builder::new().stack_size(256 << 20).spawn(|| {
        let batch =
            column("a", Arc::new(Int64Array::from(vec![Some(0), Some(17), None, Some(2099), Some(5000)])));
        let a = plan("a", &batch);
        let binary = |left, op, right| -> Physical { Arc::new(physical::BinaryExpr::new(left, op, right)) };
        let with = |op, number: i64| binary(a.clone(), op, physical::lit(number));
        let chain = |op, term| {
            (0..2100).map(|n| with(term, n)).reduce(|left, right| binary(left, op, right)).unwrap()
        };
        let arms = (0..2100).map(|n| (with(Operator::Eq, n), with(Operator::Multiply, n))).collect();
        let case = physical::case(None, arms, None).unwrap();
        // The lowering is the same for all backends, so the quickest to compile will do.
        check(
            states().take(1),
            &batch,
            &[chain(Operator::Plus, Operator::BitwiseXor), chain(Operator::Or, Operator::Eq), case],
        );
        check(states(), &batch, &(0..70).map(|n| with(Operator::Minus, n)).collect::<Vec<_>>());
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn the_calendar_is_exact() {
    let leap_cycle = (10_950..12_420).chain(-25_600..-25_480);
    let whole_range = (-96_400_000..95_000_000).step_by(400_009);
    let batch = column("d", Arc::new(Date32Array::from_iter_values(leap_cycle.chain(whole_range))));
    let parts = ["year", "quarter", "month", "day", "doy", "dow", "isodow", "week", "isoyear"];
    let sums =
        ["1 month", "-11 months", "1 year 3 days"].map(|interval| format!("d + INTERVAL '{interval}'"));
    check_sql(&batch, parts.map(|part| format!("date_part('{part}', d)")).into_iter().chain(sums));
}

/// A search reads on past a string's end, so matches must not leak between neighbours.
#[test]
fn like_keeps_rows_apart() {
    let mut random = Random(7);
    let text = |_| {
        (0..random.pick(&[0, 2, 5, 9, 20, 44, 84, 110]))
            .map(|_| random.pick(&["a", "a", "b", "c", "é"]))
            .collect::<String>()
    };
    let texts: StringArray = (0..1100).map(text).map(Some).collect();
    let patterns = ["%abc%", "%aaaaaa%", "%b%", "%ab%ba%", "a%c_é%b", "%_a_a_%", "%__"];
    for encoding in [DataType::Utf8, DataType::Utf8View] {
        let batch = column("s", cast(&texts, &encoding).unwrap());
        let shuffled = UInt32Array::from_iter_values((0..1100).map(|_| random.below(1100) as u32));
        let shuffled = datafusion::arrow::compute::take_record_batch(&batch, &shuffled).unwrap();
        for batch in [batch, shuffled] {
            check_sql(&batch, patterns.map(|pattern| format!("s LIKE '{pattern}'")));
        }
    }
}

#[test]
fn works_on_batches_of_many_blocks() {
    let batch = table::table(&mut Random(3), 2100);
    let exprs =
        ["upper(dict8) || viewed", "substr(large, 2, 14)", "CASE WHEN p THEN length(dict) ELSE i32 END"];
    check_sql(&batch, exprs);
}

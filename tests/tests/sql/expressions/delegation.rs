//! Functions that DataFusion evaluates inside compiled code.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arcweld::{Filter, Projector};
use datafusion::arrow::array::{ArrayRef, AsArray, DictionaryArray, Int64Array, RecordBatch, create_array};
use datafusion::arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

use super::{session, states};

type Body = fn(&ArrayRef) -> Result<ArrayRef>;

/// Registers a function, and gives the count of the rows that it sees.
fn register(
    state: &mut SessionState,
    name: &str,
    ty: DataType,
    volatility: Volatility,
    body: Body,
) -> Arc<AtomicUsize> {
    let rows = Arc::new(AtomicUsize::new(0));
    let seen = rows.clone();
    let counted = move |args: &[ColumnarValue]| {
        let values = args[0].to_array(1)?;
        seen.fetch_add(values.len(), Ordering::Relaxed);
        body(&values).map(ColumnarValue::Array)
    };
    state.register_udf(create_udf(name, vec![ty.clone()], ty, volatility, Arc::new(counted)).into()).unwrap();
    rows
}

fn numbers() -> RecordBatch {
    RecordBatch::try_from_iter([("a", Arc::new(Int64Array::from_iter_values(0..3000)) as ArrayRef)]).unwrap()
}

fn evaluate(state: &SessionState, batch: &RecordBatch, sql: &str) -> Result<ArrayRef> {
    Ok(Projector::compile_in(state, &batch.schema(), &[sql])?.evaluate(batch)?.column(0).clone())
}

#[test]
fn a_function_sees_just_the_rows_that_reach_it() {
    for mut state in states() {
        let seen =
            register(&mut state, "same", DataType::Int64, Volatility::Immutable, |values| Ok(values.clone()));
        let filter = Filter::compile_in(&state, &numbers().schema(), "a % 10 = 0").unwrap();
        let projector = filter.project(&["CASE WHEN a < 1500 THEN same(a) + 1 ELSE 0 END"]).unwrap();
        let output = projector.evaluate(&numbers()).unwrap();
        assert_eq!(output.column(0).as_primitive::<Int64Type>().values()[148..152], [1481, 1491, 0, 0]);
        assert_eq!((projector.delegated(), seen.load(Ordering::Relaxed)), (vec!["same".into()], 150));
    }
}

#[test]
fn a_function_sees_the_fields_of_its_arguments() {
    for state in states() {
        let name = evaluate(&state, &numbers(), "arrow_field(a)['name'] = 'a'").unwrap();
        let is_nullable = evaluate(&state, &numbers(), "arrow_field(a + 1)['nullable']").unwrap();
        assert_eq!((name.as_boolean().true_count(), is_nullable.as_boolean().false_count()), (3000, 3000));
    }
}

#[test]
fn a_constant_timestamp_out_of_range_is_not_truncated() {
    let sql = "date_trunc('hour', arrow_cast(9223372036854775807, 'Timestamp(Second, None)'))";
    for state in states() {
        let error = evaluate(&state, &numbers(), sql).unwrap_err().to_string();
        assert!(error.contains("out of range"), "{error}");
    }
}

#[test]
fn volatile_calls_are_never_merged() {
    for mut state in states() {
        let seen =
            register(&mut state, "noisy", DataType::Int64, Volatility::Volatile, |values| Ok(values.clone()));
        evaluate(&state, &numbers(), "noisy(a) + noisy(a)").unwrap();
        assert_eq!(seen.load(Ordering::Relaxed), 6000);
        let equal = evaluate(&state, &numbers(), "random() = random()").unwrap();
        assert_eq!(equal.as_boolean().false_count(), 3000);
    }
}

#[test]
fn a_function_is_known_by_its_type_and_not_its_name() {
    let batch = RecordBatch::try_from_iter([("a", create_array!(Int64, [-1]) as ArrayRef)]).unwrap();
    let [mut first, mut second] = [(); 2].map(|()| arcweld::session().state());
    register(&mut first, "abs", DataType::Int64, Volatility::Immutable, |values| Ok(values.clone()));
    register(&mut second, "abs", DataType::Int64, Volatility::Immutable, |_| Ok(create_array!(Int64, [7])));
    for (state, expected) in [(first, -1), (second, 7), (arcweld::session().state(), 1)] {
        assert_eq!(
            evaluate(&state, &batch, "abs(a)").unwrap().as_primitive::<Int64Type>().value(0),
            expected
        );
    }
}

#[test]
fn errors_and_panics_come_back_as_errors() {
    for mut state in states() {
        let refuse: Body = |_| Err(DataFusionError::NotImplemented("not today".into()));
        register(&mut state, "refuse", DataType::Int64, Volatility::Immutable, refuse);
        register(&mut state, "crash", DataType::Int64, Volatility::Immutable, |_| panic!("on purpose"));
        let error = evaluate(&state, &numbers(), "refuse(a)").unwrap_err();
        assert!(matches!(error.find_root(), DataFusionError::NotImplemented(_)), "{error}");
        assert!(evaluate(&state, &numbers(), "crash(a)").unwrap_err().to_string().contains("on purpose"));
    }
}

/// The interpreter calls functions a row at a time, so this is for the native backends.
#[test]
fn a_dictionary_entry_is_computed_once_a_block() {
    let words = [Some("red"), Some("green"), None];
    let coded: DictionaryArray<Int32Type> = words.into_iter().cycle().take(900).collect();
    let batch = RecordBatch::try_from_iter([("d", Arc::new(coded) as ArrayRef)]).unwrap();
    for backend in arcweld::built_in_backends().iter().filter(|backend| backend.name() != "interp") {
        let mut state = session(*backend).state();
        let seen =
            register(&mut state, "same", DataType::Utf8, Volatility::Immutable, |values| Ok(values.clone()));
        let output = evaluate(&state, &batch, "same(d)").unwrap();
        assert!(output.as_string::<i32>().iter().eq(words.into_iter().cycle().take(900)));
        assert_eq!(seen.load(Ordering::Relaxed), 3, "on {backend}");
    }
}

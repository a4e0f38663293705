//! Patterns at the edges of the windows that they are searched in, and strings that share a dictionary.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arcweld::BackendChoice;
use datafusion::arrow::array::{ArrayRef, DictionaryArray, Int8Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

use crate::support::{answer, check_compiled, every_tier, native_backends, register, session};

#[tokio::test]
async fn a_literal_is_found_at_any_position() {
    const LONG: &str = "a literal of more than thirty-two bytes";
    let around = |literal: &'static str| {
        let placed = move |before| {
            (0..2).map(move |after| format!("{}{literal}{}", ".".repeat(before), ".".repeat(after)))
        };
        (0..140).flat_map(placed)
    };
    let literals = ["needle", "needl", "neexle", "a long needle", LONG, "le nee", "é"];
    let strings: ArrayRef =
        Arc::new(StringArray::from(literals.into_iter().flat_map(around).collect::<Vec<_>>()));
    let patterns =
        ["%needle%", "%n%", "%é%", "%a long needle%", "%nee%le%", "needle%", "needle.%", "%ne_dle%", "%e"];
    let tests =
        patterns.map(str::to_owned).into_iter().chain([format!("%{LONG}%"), format!("{}%", ".".repeat(16))]);
    let tests = tests.chain(["%nee%", "___nee%", "__.%", "_______________n%"].map(str::to_owned));
    let parts =
        ["substr(s, 4, 3) = 'nee'", "substr(s, 2, 2) <> 'é.'", "substr(s, 3, 1) = '.'", "left(s, 2) = 'é'"];
    let tests: Vec<String> =
        tests.map(|pattern| format!("s LIKE '{pattern}'")).chain(parts.map(str::to_owned)).collect();
    let sql = format!("SELECT s, {} FROM t", tests.join(", "));
    for data_type in [DataType::Utf8, DataType::Utf8View] {
        let batches =
            [vec![RecordBatch::try_from_iter([("s", cast(&strings, &data_type).unwrap())]).unwrap()]];
        let stock = session(BackendChoice::Off, &[]);
        register(&stock, "t", &batches);
        for (backend, ctx) in every_tier(&[]) {
            register(&ctx, "t", &batches);
            check_compiled(&ctx, backend, &sql, &answer(&stock, &sql).await).await;
        }
    }
}

/// Batches of codes, some of them NULL, into each of these dictionaries in turn.
fn coded(dictionaries: &[&ArrayRef]) -> Vec<RecordBatch> {
    let batch = |entries: &&ArrayRef| {
        let codes: Int8Array = (0..2000).map(|row| (row % 7 > 0).then_some((row % 4) as i8)).collect();
        let column: ArrayRef = Arc::new(DictionaryArray::new(codes, ArrayRef::clone(entries)));
        RecordBatch::try_from_iter([("d", column)]).unwrap()
    };
    dictionaries.iter().map(batch).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dictionary_may_change_or_repeat_its_entries() {
    let entries = |words: [Option<&str>; 5]| Arc::new(StringArray::from_iter(words)) as ArrayRef;
    let distinct = entries([Some("1"), Some("22"), Some("3"), Some("4"), Some("unused")]);
    let repeating = entries([Some("4"), None, Some("4"), Some("5"), Some("unused")]);
    let queries = [
        "SELECT d, count(*) FROM t WHERE d <> '3' OR d IS NULL GROUP BY d",
        "SELECT sum(TRY_CAST(d AS INT)), count(d), max(d) FROM t",
        "SELECT d, d || '!' FROM t WHERE d > '2'",
    ];
    for dictionaries in [[&distinct; 4], [&repeating; 4], [&distinct, &distinct, &repeating, &distinct]] {
        let (stock, batches) = (session(BackendChoice::Off, &[]), [coded(&dictionaries)]);
        register(&stock, "t", &batches);
        for (backend, ctx) in every_tier(&[]) {
            register(&ctx, "t", &batches);
            for sql in queries {
                check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
            }
        }
    }
}

#[tokio::test]
async fn work_on_a_shared_dictionary_runs_once_an_entry() {
    let entries: ArrayRef = Arc::new(StringArray::from_iter_values(["a", "b", "c", "d"]));
    for backend in native_backends() {
        let (ctx, seen) = (session(backend, &[]), Arc::new(AtomicUsize::new(0)));
        register(&ctx, "t", &[coded(&[&entries; 8])]);
        let counter = seen.clone();
        let same = move |args: &[ColumnarValue]| {
            counter.fetch_add(args[0].to_array(1)?.len(), Ordering::Relaxed);
            Ok(args[0].clone())
        };
        ctx.register_udf(create_udf(
            "same",
            vec![DataType::Utf8],
            DataType::Utf8,
            Volatility::Immutable,
            Arc::new(same),
        ));
        let expected = answer(&session(BackendChoice::Off, &[]), "SELECT count(*) FROM range(8 * 429)").await;
        check_compiled(&ctx, backend, "SELECT count(*) FROM t WHERE same(d) = 'b'", &expected).await;
        assert_eq!(seen.load(Ordering::Relaxed), entries.len() + 1, "the entries and NULL, on {backend}");
    }
}

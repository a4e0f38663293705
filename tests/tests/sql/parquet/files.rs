//! Types, encodings and layouts, files that differ from each other, and damaged ones.

use std::fs;
use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends};
use arcweld_bench::Answer;
use datafusion::arrow::array::{ArrayRef, Decimal128Array, RecordBatch};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};

use super::{check, is_screened, open, rows, write};
use crate::support::{answer, check_compiled, session, setting, text};

/// Each is a cast of the number `v`.
const TYPES: &[&str] = &[
    "Int8",
    "UInt16",
    "Int32",
    "UInt32",
    "Int64",
    "UInt64",
    "Float32",
    "Float64",
    "Date32",
    "Date64",
    "Time64(Nanosecond)",
    "Timestamp(Second, None)",
    "Duration(Millisecond)",
    "Decimal128(7, 2)",
    "Decimal128(15, 2)",
    "Decimal128(21, 3)",
    "Decimal128(38, 10)",
    "Decimal64(12, 0)",
    "Boolean",
    "Utf8",
    "Utf8View",
    "LargeUtf8",
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn any_writer_settings_give_the_stock_rows() {
    let (first_seed, mut was_screened) = (setting("ARCWELD_SEED", 0), false);
    for seed in first_seed..first_seed + setting("ARCWELD_CASES", 24) {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut column = |(index, data_type): (usize, &&str)| {
            let sign = if data_type.starts_with(['U', 'T']) { "1" } else { "(1 - value % 2 * 2)" };
            let range = if *data_type == "Int8" { 127 } else { 1 << dice.u32(0..16) };
            let number = ["value * 7919", "value / 70", "value * value / 9"][dice.usize(..3)];
            let present = ["true", "true", "value % 7 <> 3", "value / 900 % 2 = 0", "false"][dice.usize(..5)];
            let value = format!("CASE WHEN {present} THEN {number} % {range} * {sign} END");
            format!("arrow_cast({value}, '{data_type}') AS c{index}")
        };
        let columns: Vec<String> = TYPES.iter().enumerate().map(&mut column).collect();
        let sql =
            format!("SELECT value AS id, [value, -value] AS nested, {} FROM range(3000)", columns.join(", "));
        let properties = WriterProperties::builder()
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][dice.usize(..2)])
            .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][dice.usize(..2)])
            .set_dictionary_enabled(dice.u8(..4) > 0)
            .set_dictionary_page_size_limit([300, 1 << 20][dice.usize(..2)])
            .set_write_batch_size(dice.usize(1..200))
            .set_data_page_row_count_limit(dice.usize(1..2000))
            .set_max_row_group_row_count(Some(dice.usize(400..3000)));
        let properties = if dice.bool() { properties.set_encoding(Encoding::PLAIN) } else { properties };
        let folder = tempfile::tempdir().unwrap();
        write(&folder.path().join("t.parquet"), &rows(&sql).await, properties);

        let (backend, batch_rows) =
            (dice.choice(built_in_backends()).unwrap(), dice.usize(30..3500).to_string());
        let stock = session(BackendChoice::Off, &[]);
        let ctx = session(*backend, &[("datafusion.execution.batch_size", &batch_rows)]);
        open(&stock, folder.path(), "").await;
        open(&ctx, folder.path(), "").await;
        println!("ARCWELD_SEED={seed}");
        let few_rows = "WHERE id % 23 = 5 AND id % 700 < 400 OR id % 2500 = 0 OR id / 100 = 28";
        let queries = ["WHERE id % 3 > 0", "ORDER BY id", few_rows]
            .map(|rest| format!("SELECT * EXCEPT (nested), array_to_string(nested, ',') FROM t {rest}"));
        for sql in &queries {
            check_compiled(&ctx, *backend, sql, &answer(&stock, sql).await).await;
        }
        was_screened =
            was_screened || is_screened(&text(&ctx, &format!("EXPLAIN ANALYZE {}", queries[2])).await);
    }
    assert!(was_screened);
}

#[tokio::test]
async fn codes_of_every_width_are_unpacked() {
    // A dictionary grows from page to page, and its codes get wider with it.
    let sql = "SELECT value AS id, (value / 2 + value % 2 * (value * 7919 % (value / 2 + 1) - value / 2))::INT AS n \
               FROM range(300000)";
    let properties = WriterProperties::builder().set_write_batch_size(1).set_data_page_size_limit(64);
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("t.parquet"), &rows(sql).await, properties);
    let (backend, sql) = (built_in_backends()[0], "SELECT sum(n), bit_xor(id * n) FROM t");
    let [stock, ctx] = [BackendChoice::Off, backend].map(|backend| session(backend, &[]));
    open(&stock, folder.path(), "").await;
    open(&ctx, folder.path(), "").await;
    check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
}

const TOTALS: [&str; 3] = [
    "SELECT s, sum(m * m), max(m), count(*) FROM t GROUP BY s",
    "SELECT s || '!', m + 1 FROM t WHERE s LIKE '%1%' OR m > 90",
    "SELECT sum((m + m) * (m + m)), min(s) FROM t",
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dictionaries_and_ranges_may_change_at_any_row_group() {
    let cases = [
        ("value % 5", "value % 100"),
        ("value / 700", "CASE WHEN value = 5999 THEN 9999999999999 ELSE value % 100 END"),
        ("CASE WHEN value > 99 THEN value / 100 END", "CASE WHEN value % 3 > 0 THEN -value * value END"),
        ("value", "value * value * value"),
    ];
    for (string, number) in cases {
        let sql = format!(
            "SELECT 'a long string ' || ({string}) AS s, ({number})::DECIMAL(15, 2) AS m FROM range(6000)"
        );
        let folder = tempfile::tempdir().unwrap();
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(300));
        write(&folder.path().join("t.parquet"), &rows(&sql).await, properties);
        let plan = check(folder.path(), "", &[], &TOTALS).await;
        assert!(
            plan.contains("arcweld_reads=[s as Dictionary(UInt16, Utf8View), m as Decimal64(15, 2)]"),
            "{plan}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn files_may_differ_from_the_first() {
    let files = [
        ("(value % 3)::TEXT AS s, value::DECIMAL(15, 2) AS m", true),
        ("value::DECIMAL(15, 2) AS m, (value % 9)::TEXT AS s", false),
        ("value::DECIMAL(6, 1) AS m, 'x' AS s", true),
        ("value::DECIMAL(15, 2) AS m", true),
        ("value AS other, value % 4 AS s", true),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (index, (columns, has_dictionary)) in files.into_iter().enumerate() {
        let properties = WriterProperties::builder().set_dictionary_enabled(has_dictionary);
        let path = folder.path().join(format!("part={}/{index}.parquet", index / 2));
        write(&path, &rows(&format!("SELECT {columns} FROM range(500)")).await, properties);
    }
    let queries =
        [&TOTALS[..], &["SELECT part, s, sum(m) FROM t WHERE part + m > 7 GROUP BY part, s"]].concat();
    let columns = "(s VARCHAR, m DECIMAL(15, 2), part INT) PARTITIONED BY (part)";
    assert!(check(folder.path(), columns, &[], &queries).await.contains("m as Decimal64"));
}

#[tokio::test]
async fn a_decimal_may_have_more_digits_than_its_type() {
    let values =
        Decimal128Array::from_iter_values([1, i64::MAX.into(), -2]).with_precision_and_scale(12, 0).unwrap();
    let rows = RecordBatch::try_from_iter([("m", Arc::new(values) as ArrayRef)]).unwrap();
    for encoding in [Encoding::PLAIN, Encoding::DELTA_BINARY_PACKED] {
        let folder = tempfile::tempdir().unwrap();
        let properties = WriterProperties::builder().set_dictionary_enabled(false).set_encoding(encoding);
        write(&folder.path().join("t.parquet"), &rows, properties);
        check(folder.path(), "", &[], &["SELECT m + m FROM t WHERE m <> 1"]).await;
    }
}

#[tokio::test]
async fn damaged_pages_never_cause_a_panic() {
    let sql = "SELECT nullif(value % 11, 3) AS n, (value % 5)::TEXT AS s, (value * 3)::DECIMAL(25, 1) AS m FROM range(150)";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let properties = WriterProperties::builder().set_column_dictionary_enabled("m".into(), false);
    write(&path, &rows(sql).await, properties.set_write_batch_size(50).set_data_page_row_count_limit(50));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(&path).unwrap()).unwrap();
    let (whole, last_column) =
        (fs::read(&path).unwrap(), footer.row_group(0).column(2).byte_range().0 as usize);
    let (ctx, mut dice, mut errors) = (session(built_in_backends()[0], &[]), fastrand::Rng::with_seed(1), 0);
    open(&ctx, folder.path(), "").await;
    for place in 4..last_column + 40 {
        let mut damaged = whole.clone();
        damaged[place] ^= dice.u8(1..);
        fs::write(&path, damaged).unwrap();
        errors += usize::from(Answer::of(&ctx, "SELECT s, sum(n), max(m) FROM t GROUP BY s").await.is_err());
    }
    assert!(errors > last_column / 4, "only {errors} errors");
}

//! Sorts, limits and windows, against stock DataFusion.

mod resources;
mod sorts;
mod windows;

use arcweld::BackendChoice;
use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

use crate::sample::with_sample;
use crate::support::{Options, answer, check_compiled, every_tier, session, text};

/// Columns of each type that can be a key, from a scrambled number `r`. They have ties and extreme values.
const KEYS: &[(&str, &str)] = &[
    ("flag", "r % 2 = 0"),
    ("tiny", "CAST(r % 256 - 128 AS TINYINT)"),
    ("small", "CAST(r % 7 AS INT)"),
    ("wide", "(r % 5 - 2) * 4611686018427387903"),
    ("huge", "arrow_cast(r % 4, 'UInt64') * arrow_cast(6148914691236517205, 'UInt64')"),
    ("dbl", "CAST((['NaN', '-NaN', 'inf', '-inf', '0.0', '-0.0', '1.5', '-2e-300'])[r % 8 + 1] AS DOUBLE)"),
    ("flt", "CAST(r % 9 - 4 AS REAL) * CAST(-0.25 AS REAL)"),
    ("money", "CAST(r % 300 - 150 AS DECIMAL(12, 2))"),
    ("vast", "CAST(concat(r % 19 - 9, repeat('7', r % 4 * 11)) AS DECIMAL(38, 0))"),
    ("day", "CAST(CAST(r % 400 - 200 AS INT) AS DATE)"),
    ("moment", "to_timestamp(r % 90 - 45)"),
    ("span", "CAST(concat(r % 3 - 1, ' months ', r % 5 - 2, ' days ', r % 7 - 3, ' hours') AS INTERVAL)"),
    ("short", "arrow_cast(concat(repeat('é', r % 3), repeat(chr(r % 2 * 65), r % 5)), 'Utf8View')"),
    ("long", "arrow_cast(concat('shared start ', r % 3, repeat('-', r % 2 * 40), r % 11), 'Utf8View')"),
    ("plain", "arrow_cast(repeat(chr(r % 3 + 97), r % 14), 'Utf8')"),
    ("bytes", "arrow_cast(concat('k', repeat(chr(r % 2), r % 4)), 'LargeBinary')"),
    ("coded", "concat('key ', r % 13)"),
];

/// A table with a unique `id`, a `list`, a `steady` number that is never NULL, and the keys, a third NULL.
async fn rows() -> Vec<RecordBatch> {
    let nullable = |(at, (name, value)): (usize, &(&str, &str))| {
        let value = format!("CASE WHEN id < 50 OR r / {} % 3 > 0 THEN {value} END", at + 20);
        match *name {
            "coded" => format!("arrow_cast({value}, 'Dictionary(Int16, Utf8)') AS {name}"),
            _ => format!("{value} AS {name}"),
        }
    };
    let keys: Vec<String> = KEYS.iter().enumerate().map(nullable).collect();
    let sql = format!(
        "SELECT id, make_array(id) AS list, r % 23 AS steady, {}
         FROM (SELECT value AS id, value * value * 7919 % 100003 AS r FROM range(400))",
        keys.join(", ")
    );
    let options =
        [("datafusion.execution.batch_size", "50"), ("datafusion.execution.target_partitions", "1")];
    answer(&session(BackendChoice::Off, &options), &sql).await.batches
}

/// The plan of a query, which must have all its sorts and windows in stages.
pub async fn fused_plan(ctx: &SessionContext, sql: &str) -> String {
    let plan = text(ctx, &format!("EXPLAIN {sql}")).await;
    assert!(!plan.contains("SortExec") && !plan.contains("WindowAggExec"), "{plan}");
    plan
}

/// Checks that every tier compiles each query and gives the stock answer, and that each plan has `operator`.
async fn check(operator: &str, partitions: usize, batch_size: usize, queries: &[impl AsRef<str>]) {
    let (rows, [count, size]) = (rows().await, [partitions, batch_size].map(|number| number.to_string()));
    let options: Options =
        &[("datafusion.execution.target_partitions", &count), ("datafusion.execution.batch_size", &size)];
    let stock = with_sample(session(BackendChoice::Off, &[]), &rows, 1);
    let tiers =
        every_tier(options).into_iter().map(|(tier, ctx)| (tier, with_sample(ctx, &rows, partitions)));
    let tiers: Vec<_> = tiers.collect();
    for sql in queries.iter().map(AsRef::as_ref) {
        let (expected, plan) = (answer(&stock, sql).await, fused_plan(&tiers[0].1, sql).await);
        assert!(plan.contains(operator), "{plan}");
        for (backend, ctx) in &tiers {
            check_compiled(ctx, *backend, sql, &expected).await;
        }
    }
}

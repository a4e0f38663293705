//! Expressions in whole queries.

use std::collections::HashMap;

use arcweld::{BackendChoice, counters};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::{Result, ScalarValue};
use datafusion::prelude::SessionContext;

use super::oracle::{is_nan, plain};
use super::{Random, grammar, session, setting, table};

fn session_on(backend: BackendChoice, table: &RecordBatch) -> SessionContext {
    let ctx = session(backend);
    ctx.register_batch("t", table.clone()).unwrap();
    ctx
}

/// The values of the first column, with all NaNs alike.
async fn run(ctx: &SessionContext, sql: &str) -> Result<Vec<ScalarValue>> {
    let batches = ctx.sql(sql).await?.collect().await?;
    let Some(first) = batches.first() else { return Ok(vec![]) };
    let rows = concat_batches(&first.schema(), &batches)?;
    let value = |row| ScalarValue::try_from_array(rows.column(0), row).map(plain);
    (0..rows.num_rows())
        .map(|row| value(row).map(|value| if is_nan(&value) { f64::NAN.into() } else { value }))
        .collect()
}

/// The forms are shallow, so that nothing depends on the sign of a computed NaN.
#[tokio::test]
async fn random_queries_agree_with_stock() {
    let mut random = Random(setting("ARCWELD_SEED", 1));
    let table = table::table(&mut random, 40);
    let stock = session_on(BackendChoice::Off, &table);
    let backends = arcweld::built_in_backends();
    let sessions: HashMap<_, _> =
        backends.iter().map(|backend| (backend, session_on(*backend, &table))).collect();
    let (forms, mut compiled) = (grammar::forms(), 0);
    let conditions: Vec<_> = forms.iter().copied().filter(|(kind, _)| *kind == "bool").collect();
    for (form, backend) in forms.iter().zip(backends.iter().cycle()) {
        let [value, condition] =
            [*form, random.pick(&conditions)].map(|form| grammar::expand(&mut random, form, 0));
        let sql = format!("SELECT {value} FROM t WHERE ({condition}) OR i8 + 1 > 0");
        // Stock panics on some extreme values.
        let (ctx, text) = (stock.clone(), sql.clone());
        let Ok(Ok(expected)) = tokio::spawn(async move { run(&ctx, &text).await }).await else { continue };
        let ctx = &sessions[backend];
        let before = counters(ctx).batches(*backend);
        let actual = run(ctx, &sql).await.unwrap_or_else(|error| panic!("{sql} on {backend}: {error}"));
        assert_eq!(actual, expected, "{sql} on {backend}");
        assert_eq!(counters(ctx).batches_stock, 0, "{sql} on {backend}");
        compiled += usize::from(counters(ctx).batches(*backend) > before);
    }
    assert!(compiled > forms.len() / 2, "only {compiled} queries were compiled");
}

#[tokio::test]
async fn queries_that_differ_in_literals_share_their_code() {
    let table = table::table(&mut Random(1), 40);
    let stock = session_on(BackendChoice::Off, &table);
    for backend in arcweld::built_in_backends() {
        let ctx = session_on(*backend, &table);
        let mut programs = vec![];
        for n in [3, 4] {
            let sql = format!(
                "SELECT length(reverse(utf8)) * {n} + (SELECT max(i8) - {n} FROM t) FROM t \
                 WHERE f64 < {n}.5 AND viewed NOT LIKE '%b%' AND large > 'a{n}'"
            );
            assert_eq!(run(&ctx, &sql).await.unwrap(), run(&stock, &sql).await.unwrap());
            programs.push(counters(&ctx).cache_entries);
        }
        assert!(programs[0] > 0 && programs[0] == programs[1], "{programs:?} on {backend}");
    }
}

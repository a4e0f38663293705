//! What the forms of `EXPLAIN` show, and the settings.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends};
use arcweld_ir::Program;
use datafusion::arrow::datatypes::DataType;
use datafusion::functions_aggregate::average::Avg;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{AggregateUDFImpl, Volatility, create_udaf};
use datafusion::physical_plan::displayable;
use datafusion::prelude::SessionContext;

use crate::sample::{sample, with_sample};
use crate::support::{answer, compiled_answer, every_tier, session, text};

const QUERY: &str = "SELECT k, sum(id * 2) FROM t WHERE id % 4 = 0 GROUP BY k HAVING k + count(*) > 38";

async fn compiling_session() -> SessionContext {
    with_sample(session(built_in_backends()[0], &[]), &sample(1000).await, 2)
}

#[track_caller]
fn assert_shows(plan: &str, parts: &[&str]) {
    for part in parts {
        assert!(plan.contains(part), "no `{part}` in\n{plan}");
    }
}

#[tokio::test]
async fn explain_lists_what_is_fused() {
    let plan = text(&compiling_session().await, &format!("EXPLAIN {QUERY}")).await;
    assert_shows(
        &plan,
        &["ArcweldExec: [Filter: ", "-> [Aggregate: mode=Partial", "-> [Repartition: ", "=> [Filter: "],
    );
    assert!(!plan.contains("FilterExec") && !plan.contains("RepartitionExec"), "{plan}");
}

#[tokio::test]
async fn verbose_adds_programs_that_parse_back() {
    let plan = compiling_session().await.sql(QUERY).await.unwrap().create_physical_plan().await.unwrap();
    let shown = displayable(plan.as_ref()).indent(true).to_string();
    let program = shown.split("# pipeline ").nth(1).unwrap().trim_start_matches('0');
    assert_shows(program, &["dictmerger", "column[i64]"]);
    assert_eq!(Program::parse(program).unwrap().states().len(), 1);
}

#[tokio::test]
async fn analyze_adds_the_backend_and_the_rows_out_of_each_operator() {
    let batches = sample(1000).await;
    for (backend, ctx) in every_tier(&[]) {
        let ctx = with_sample(ctx, &batches, 2);
        let first = text(&ctx, &format!("EXPLAIN ANALYZE {QUERY}")).await;
        assert_shows(
            &first,
            &["rows_out=[Filter: 250, Aggregate: 7]", "rows_out=[Filter: 3", "compile_time=", "cache_hits=0"],
        );
        if backend != BackendChoice::Auto {
            let second = text(&ctx, &format!("EXPLAIN ANALYZE {QUERY}")).await;
            assert_shows(
                &second,
                &[&format!("backend={backend}, input_rows=1000, compile_time=0.00ns"), "cache_hits=1"],
            );
        }
    }
}

#[tokio::test]
async fn each_fallback_has_its_reason_and_leaves_the_rest_compiled() {
    let ctx = compiling_session().await;
    let cases = [
        ("SELECT median(id) FROM t WHERE k > 1", "the aggregate function median is not compiled"),
        ("SELECT var(DISTINCT id), count(*) FROM t WHERE k > 1", "this var(DISTINCT ..) is not compiled"),
        ("SELECT make_array(id, k) FROM t WHERE k > 1", "DataFusion runs the Projection below"),
        ("SELECT count(*) FROM t WHERE md5(u) > 'a'", "host_calls=["),
    ];
    for (sql, reason) in cases {
        assert_shows(&text(&ctx, &format!("EXPLAIN {sql}")).await, &[reason, "ArcweldExec: [Filter"]);
        compiled_answer(&ctx, built_in_backends()[0], sql).await;
    }
}

#[tokio::test]
async fn a_users_function_is_not_taken_for_the_built_in_one_of_its_name() {
    let ctx = compiling_session().await;
    let average = Arc::new(|args: AccumulatorArgs| Avg::new().accumulator(args));
    let state = vec![DataType::UInt64, DataType::Float64].into();
    ctx.register_udaf(create_udaf(
        "sum",
        vec![DataType::Float64],
        DataType::Float64.into(),
        Volatility::Immutable,
        average,
        state,
    ));
    assert_shows(&text(&ctx, "SELECT sum(id) FROM t").await, &["| 499.5 "]);
}

#[tokio::test]
async fn settings_go_through_set_and_show() {
    let ctx = compiling_session().await;
    answer(&ctx, "SET arcweld.backend = 'off'").await;
    assert_shows(&text(&ctx, "SHOW arcweld.backend").await, &["| off "]);
    assert!(!text(&ctx, &format!("EXPLAIN {QUERY}")).await.contains("Arcweld"));
    for (statement, problem) in [
        ("backend = 'gcc'", "unknown backend `gcc`"),
        ("cpu_features = 'mmx'", "baseline"),
        ("speed = 1", "speed"),
    ] {
        let error = ctx.sql(&format!("SET arcweld.{statement}")).await.unwrap_err();
        assert_shows(&error.to_string(), &[problem]);
    }
}

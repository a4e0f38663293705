//! Sessions that have counters of their own, and checks that a query was compiled.

use std::sync::Arc;
use std::time::Duration;

use arcweld::{BackendChoice, CodeCache, Settings, built_in_backends, counters};
use arcweld_bench::{Answer, Likeness, RowOrder};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::datasource::MemTable;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::{SessionConfig, SessionContext};

/// Settings by their full names.
pub type Options<'a> = &'a [(&'a str, &'a str)];

/// Makes every pipeline go round the native backends and stock operators, a batch at a time.
pub const SWITCHING: (&str, &str) = ("arcweld.force_switch_batches", "1");

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn native_backends() -> Vec<BackendChoice> {
    built_in_backends().iter().copied().filter(|backend| *backend != BackendChoice::Interp).collect()
}

/// A session with an empty cache, and two partitions unless `options` says otherwise.
pub fn session(backend: BackendChoice, options: Options) -> SessionContext {
    session_in(Arc::default(), backend, options)
}

pub fn session_in(runtime: Arc<RuntimeEnv>, backend: BackendChoice, options: Options) -> SessionContext {
    let mut config = SessionConfig::new()
        .with_target_partitions(2)
        .with_information_schema(true)
        .with_option_extension(Settings::default())
        .with_extension(Arc::new(CodeCache::default()));
    for (name, value) in options {
        config.options_mut().set(name, value).unwrap();
    }
    arcweld::session_with(backend, config, runtime).unwrap()
}

/// A session for each backend, and one that keeps changing tier.
pub fn every_tier(options: Options) -> Vec<(BackendChoice, SessionContext)> {
    let named = built_in_backends().iter().map(|backend| (*backend, session(*backend, options)));
    let switching = (BackendChoice::Auto, session(BackendChoice::Auto, &[options, &[SWITCHING]].concat()));
    named.chain((!native_backends().is_empty()).then_some(switching)).collect()
}

pub fn register(ctx: &SessionContext, name: &str, partitions: &[Vec<RecordBatch>]) {
    let table = MemTable::try_new(partitions[0][0].schema(), partitions.to_vec()).unwrap();
    ctx.register_table(name, Arc::new(table)).unwrap();
}

pub async fn answer(ctx: &SessionContext, sql: &str) -> Answer {
    Answer::of(ctx, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// A statement's result as a table.
pub async fn text(ctx: &SessionContext, sql: &str) -> String {
    pretty_format_batches(&answer(ctx, sql).await.batches).unwrap().to_string()
}

/// Runs a query, and checks that code of `backend` ran batches of it and that no compile failed.
pub async fn compiled_answer(ctx: &SessionContext, backend: BackendChoice, sql: &str) -> Answer {
    let before = counters(ctx);
    let answer = answer(ctx, sql).await;
    let after = counters(ctx);
    let is_forced = Settings::of(ctx.state_ref().read().config_options()).backend != BackendChoice::Auto;
    let fell_back = is_forced && after.batches_stock > before.batches_stock;
    if fell_back || after.compile_failures > 0 || after.batches(backend) == before.batches(backend) {
        panic!("not compiled on {backend}: {sql}\n{}", text(ctx, &format!("EXPLAIN ANALYZE {sql}")).await);
    }
    answer
}

/// Checks that compiled code gives the `expected` answer.
pub async fn check_compiled(ctx: &SessionContext, backend: BackendChoice, sql: &str, expected: &Answer) {
    let actual = compiled_answer(ctx, backend, sql).await;
    if let Err(difference) = expected.compare(&actual, RowOrder::of(sql).unwrap(), Likeness::Strict) {
        panic!("{backend} differs on {sql}: {difference}");
    }
}

/// Waits for something that another thread is sure to do.
pub async fn wait_for(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

//! A session, and how it runs one statement.

use std::fmt;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use anyhow::{Result, anyhow};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;

use crate::copy::Staging;
use crate::files::FileTables;
use crate::options::Options;
use crate::output::{Content, Printer, Written};
use crate::progress::Progress;
use crate::respell;

/// DataFusion's own `SHOW TABLES` lists the information schema too.
const SHOW_TABLES: &str = "SELECT table_name, table_type FROM information_schema.tables \
                           WHERE table_schema <> 'information_schema' ORDER BY table_name";

pub struct Shell<'a> {
    pub ctx: SessionContext,
    pub runtime: &'a Runtime,
    options: &'a Options,
}

/// The error of a statement that Ctrl-C cancelled.
#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl<'a> Shell<'a> {
    pub fn new(options: &'a Options, runtime: &'a Runtime) -> Result<Self> {
        let mut config = SessionConfig::new()
            .with_target_partitions(options.resources.threads())
            .with_information_schema(true);
        // A folder's table has all the files below it, as they are now.
        config.options_mut().execution.listing_table_ignore_subdirectory = false;
        let mut environment = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
        if let Some(bytes) = options.resources.memory_limit {
            environment = environment.with_memory_limit(bytes, 1.0);
        }
        let ctx = arcweld::session_with(options.backend, config, environment.build_arc()?)?;
        FileTables::install(&ctx, &options.table, &options.read)?;
        Ok(Shell { ctx, runtime, options })
    }

    /// Runs a statement and prints its result. Ctrl-C cancels it.
    pub fn execute(&self, sql: &str) -> Result<()> {
        let progress = Progress::default();
        let outcome = self.runtime.block_on(async {
            tokio::select! {
                biased;
                Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!(Interrupted)),
                never = progress.show() => match never {},
                outcome = AssertUnwindSafe(self.run(sql, &progress)).catch_unwind() => {
                    outcome.unwrap_or_else(|_| Err(anyhow!("the statement met a bug")))
                }
            }
        });
        progress.clear();
        outcome
    }

    async fn run(&self, sql: &str, progress: &Progress) -> Result<()> {
        let start = Instant::now();
        let words = sql.split_whitespace().map(str::to_ascii_lowercase);
        let sql = if words.eq(["show", "tables"]) { SHOW_TABLES } else { sql };
        let (state, plan) = respell::plan(&self.ctx, sql).await?.into_parts();
        let content = match plan {
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => Content::Plans,
            _ => Content::Rows,
        };
        let (plan, staging) = Staging::redirect(plan)?;
        let plan = state.create_physical_plan(&plan).await?;
        progress.watch(&plan);
        let mut printer = Printer::new(self.options, content, plan.schema());
        let mut batches = execute_stream(plan, state.task_ctx())?;
        while let Some(batch) = batches.try_next().await? {
            if printer.print(&batch, progress)? == Written::ReaderLeft {
                break;
            }
            // A plan whose batches are always ready must not keep Ctrl-C waiting.
            tokio::task::coop::consume_budget().await;
        }
        staging.map(Staging::publish).transpose()?;
        printer.finish(progress)?;
        if self.options.timing {
            progress.clear();
            _ = writeln!(std::io::stderr(), "time: {:.3} ms", start.elapsed().as_secs_f64() * 1e3);
        }
        Ok(())
    }
}

//! A session, and how it runs one statement.

use std::fmt;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use arcweld::BackendChoice;
use arcweld_session::{Arguments, Session, SessionOptions, Staging, Statement};
use datafusion::physical_plan::execute_stream;
use futures::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;

use crate::options::Options;
use crate::output::{Content, Printer, Written, tell};
use crate::progress::Progress;

pub struct Shell<'a> {
    pub session: Session,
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
        let session = Session::new(SessionOptions {
            // A scheduler knows none of our planning rules. Its executors compile.
            backend: if options.cluster.is_some() { BackendChoice::Off } else { options.backend },
            threads: options.resources.threads(),
            memory_limit: options.resources.memory_limit,
            read: options.read.clone(),
            note: |note| tell(format_args!("note: {note}")),
        })?;
        for (name, location) in &options.table {
            ensure!(
                !session.forget(name)?,
                "--table names `{name}` twice; a folder or a glob makes one table of many files"
            );
            session.name_files(name, location)?;
        }
        if let Some(url) = &options.cluster {
            cfg_select! {
                feature = "cluster" => { runtime.block_on(arcweld_cluster::attach(session.context(), url))?; }
                _ => { anyhow::bail!("cannot reach {url}: build arcweld with the feature `cluster`"); }
            }
        }
        Ok(Shell { session, runtime, options })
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
        let Statement { plan, context, explains, staging } =
            self.session.plan(sql, Arguments::default()).await?;
        let content = if explains { Content::Plans } else { Content::Rows };
        progress.watch(&plan);
        let mut printer = Printer::new(self.options, content, plan.schema());
        let mut batches = execute_stream(plan, context)?;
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

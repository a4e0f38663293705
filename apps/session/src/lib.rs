//! A SQL session over files, which arcweld's command line and Python package share.

mod copy;
mod error;
mod files;
mod respell;
pub mod script;

use std::sync::Arc;

use arcweld::BackendChoice;
use datafusion::catalog::TableProvider;
use datafusion::common::{ParamValues, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};

pub use crate::copy::Staging;
pub use crate::error::{FileError, describe};
use crate::files::FileTables;
pub use crate::files::{ReadOptions, assignment};

/// DataFusion's own `SHOW TABLES` lists the information schema too.
const SHOW_TABLES: &str = "SELECT table_name, table_type FROM information_schema.tables \
                           WHERE table_schema <> 'information_schema' ORDER BY table_name";

/// What a session starts with.
pub struct SessionOptions {
    /// With `off`, the session is stock DataFusion.
    pub backend: BackendChoice,
    /// How many partitions a query has.
    pub threads: usize,
    /// The most bytes that running queries may hold.
    pub memory_limit: Option<usize>,
    /// How CSV and JSON files are read.
    pub read: ReadOptions,
    /// Tells the user how a doubtful file was read. Any thread may call it.
    pub note: fn(&str),
}

/// A DataFusion session in which a path is a table. Its clones are the same session.
#[derive(Clone)]
pub struct Session {
    ctx: SessionContext,
    files: Arc<FileTables>,
}

/// What one statement gets besides its text.
#[derive(Default)]
pub struct Arguments {
    /// Values for placeholders such as `$1`.
    pub parameters: Option<ParamValues>,
    /// Tables that no other statement sees. They hide the session's.
    pub tables: Vec<(String, Arc<dyn TableProvider>)>,
}

/// A statement that is ready to run.
pub struct Statement {
    /// What gives its rows.
    pub plan: Arc<dyn ExecutionPlan>,
    /// What to run the plan in.
    pub context: Arc<TaskContext>,
    /// Whether those rows are the text of plans.
    pub explains: bool,
    /// Where the plan writes its files, if it does. Publish them once it has run to its end.
    pub staging: Option<Staging>,
}

impl Session {
    /// A session with no tables.
    pub fn new(options: SessionOptions) -> Result<Session> {
        let mut config =
            SessionConfig::new().with_target_partitions(options.threads).with_information_schema(true);
        // A folder's table has all the files below it, as they are now.
        config.options_mut().execution.listing_table_ignore_subdirectory = false;
        let mut environment = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
        if let Some(bytes) = options.memory_limit {
            environment = environment.with_memory_limit(bytes, 1.0);
        }
        let ctx = arcweld::session_with(options.backend, config, environment.build_arc()?)?;
        Ok(Session { files: FileTables::install(&ctx, options.read, options.note)?, ctx })
    }

    /// The DataFusion session behind it.
    pub fn context(&self) -> &SessionContext {
        &self.ctx
    }

    /// Makes a file, a folder or a glob a table, which is read as it is at each statement. It replaces any
    /// table of that name.
    pub fn name_files(&self, name: &str, location: &str) -> Result<()> {
        self.files.name_files(name, location)
    }

    /// Gives a table a name, and replaces any that had it.
    pub fn name_table(&self, name: &str, table: Arc<dyn TableProvider>) -> Result<()> {
        self.files.name_table(name, table)
    }

    /// Takes a table's name away, and tells whether there was one.
    pub fn forget(&self, name: &str) -> Result<bool> {
        self.files.forget(name)
    }

    /// The table that a file, a folder or a glob holds now.
    pub async fn open(&self, location: &str) -> Result<Arc<dyn TableProvider>> {
        self.files.open(location).await
    }

    /// Plans one statement. One that only defines something takes effect at once.
    pub async fn plan(&self, sql: &str, arguments: Arguments) -> Result<Statement> {
        let words = sql.trim_end().trim_end_matches(';').split_whitespace().map(str::to_ascii_lowercase);
        let sql = if words.eq(["show", "tables"]) { SHOW_TABLES } else { sql };
        let planning = respell::plan(&self.ctx, sql, arguments.parameters);
        let (state, plan) = files::with_own_tables(arguments.tables, planning).await?.into_parts();
        let explains = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let (plan, staging) = Staging::redirect(plan)?;
        let plan = state.create_physical_plan(&plan).await?;
        Ok(Statement { plan, context: state.task_ctx(), explains, staging })
    }
}

/// The bytes in a size such as `4GB`.
pub fn size(text: &str) -> anyhow::Result<usize> {
    Ok(parse_size::parse_size(text)?.try_into()?)
}

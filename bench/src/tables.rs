//! Gives sessions a folder of Parquet files as tables, in one of the benchmark's modes.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use arcweld::{BackendChoice, CodeCache};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::utils::quote_identifier;
use datafusion::datasource::MemTable;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};

/// Where a query finds its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Each query reads the files.
    Parquet,
    /// Each session first loads the files with CREATE TABLE AS.
    Memory,
    /// All sessions share the record batches that DataFusion's Parquet reader gives, in a plain MemTable.
    Arrow,
}

/// The tables of a suite.
pub struct Tables {
    mode: Mode,
    threads: usize,
    tables: Vec<Table>,
}

struct Table {
    name: String,
    path: String,
    /// In Arrow mode, the rows.
    batches: Option<Arc<dyn TableProvider>>,
}

impl Tables {
    /// Finds each `NAME.parquet` in `folder` whose name is `wanted`.
    pub async fn open(
        folder: &Path,
        mode: Mode,
        threads: usize,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Tables> {
        let mut this = Tables { mode, threads, tables: Vec::new() };
        for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
            let entry = entry?;
            let file_name = entry.file_name();
            let name = file_name.to_str().and_then(|name| name.strip_suffix(".parquet"));
            let Some(name) = name.filter(|name| wanted(name)) else { continue };
            let path = entry.path().to_str().context("the folder's name is not UTF-8")?.to_owned();
            let batches = if mode == Mode::Arrow { Some(this.read(&path).await?) } else { None };
            this.tables.push(Table { name: name.into(), path, batches });
        }
        ensure!(!this.tables.is_empty(), "{} holds none of the tables as NAME.parquet", folder.display());
        Ok(this)
    }

    /// A session that has the tables, and how long it took to give them to it.
    pub async fn session(&self, backend: BackendChoice) -> Result<(SessionContext, Duration)> {
        let ctx = self.empty_session(backend)?;
        let start = Instant::now();
        self.add_to(&ctx).await?;
        Ok((ctx, start.elapsed()))
    }

    /// Gives the tables to any session.
    pub async fn add_to(&self, ctx: &SessionContext) -> Result<()> {
        for Table { name, path, batches } in &self.tables {
            let table = TableReference::bare(name.as_str());
            if let Some(batches) = batches {
                ctx.register_table(table, batches.clone())?;
            } else if self.mode == Mode::Memory {
                ctx.register_parquet("loading", path, ParquetReadOptions::default()).await?;
                let create = format!("CREATE TABLE {} AS SELECT * FROM loading", quote_identifier(name));
                arcweld::sql(ctx, &create).await?.collect().await?;
                ctx.deregister_table("loading")?;
            } else {
                ctx.register_parquet(table, path, ParquetReadOptions::default()).await?;
            }
        }
        Ok(())
    }

    fn empty_session(&self, backend: BackendChoice) -> Result<SessionContext> {
        // With a cache of its own, a backend has its own counters and finds no code of another's.
        let cache = Arc::new(CodeCache::default());
        let config = SessionConfig::new().with_target_partitions(self.threads).with_extension(cache);
        Ok(arcweld::session_with(backend, config, Arc::default())?)
    }

    async fn read(&self, path: &str) -> Result<Arc<dyn TableProvider>> {
        let stock = self.empty_session(BackendChoice::Off)?;
        let file = stock.read_parquet(path, ParquetReadOptions::default()).await?;
        let schema = file.schema().inner().clone();
        Ok(Arc::new(MemTable::try_new(schema, file.collect_partitioned().await?)?))
    }
}

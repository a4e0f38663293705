//! Files as tables: those that `--table` names, and paths in `FROM`.

mod columnar;
mod csv;
mod json;
mod source;
mod text_table;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use encoding_rs::Encoding;
use parking_lot::{Mutex, RwLock};

pub use source::local_path;
use source::{FileFormat, Source};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading files")]
pub struct ReadOptions {
    /// The format of files whose extension does not tell
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<FileFormat>,
    /// The encoding of CSV and JSON files, such as utf-16 or windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    csv: csv::CsvOptions,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("unknown encoding")
}

/// The default schema, with files beside its tables. A file is opened when a statement first uses it, and
/// again if it has changed.
#[derive(Debug)]
pub struct FileTables {
    tables: Arc<dyn SchemaProvider>,
    /// The location of each `--table`.
    named: Mutex<HashMap<String, String>>,
    opened: Mutex<HashMap<String, Opened>>,
    options: ReadOptions,
    state: Weak<RwLock<SessionState>>,
}

#[derive(Debug)]
struct Opened {
    source: Source,
    table: Arc<dyn TableProvider>,
}

impl FileTables {
    pub fn install(ctx: &SessionContext, tables: &[(String, String)], options: &ReadOptions) -> Result<()> {
        let mut named = HashMap::new();
        for (name, location) in tables {
            Source::find(location, options).with_context(|| format!("cannot read {location}"))?;
            // SQL folds an unquoted name to lower case.
            let is_plain = name.chars().all(|character| character.is_alphanumeric() || character == '_');
            let key = if is_plain { name.to_ascii_lowercase() } else { name.clone() };
            ensure!(
                named.insert(key, location.clone()).is_none(),
                "--table names `{name}` twice; a folder or a glob makes one table of many files"
            );
        }
        let defaults = ctx.copied_config().options().catalog.clone();
        let catalog = ctx.catalog(&defaults.default_catalog).context("the session has no catalog")?;
        let files = FileTables {
            tables: catalog.schema(&defaults.default_schema).context("the session has no schema")?,
            named: named.into(),
            opened: Mutex::default(),
            options: options.clone(),
            state: ctx.state_weak_ref(),
        };
        catalog.register_schema(&defaults.default_schema, Arc::new(files))?;
        Ok(())
    }

    async fn open(&self, location: &str) -> Result<Arc<dyn TableProvider>> {
        let source = Source::find(location, &self.options)?;
        if let Some(opened) = self.opened.lock().get(location).filter(|opened| opened.source == source) {
            return Ok(opened.table.clone());
        }
        let table = match source.format {
            FileFormat::Csv | FileFormat::Json => {
                let (source, options) = (source.clone(), self.options.csv.clone());
                let waiting = Arc::new(());
                let waiter = Waiter(Arc::downgrade(&waiting));
                let survey = move || match source.format {
                    FileFormat::Csv => csv::open(&source, &options, &waiter),
                    _ => json::open(&source, &waiter),
                };
                tokio::task::spawn_blocking(survey).await??
            }
            FileFormat::Parquet | FileFormat::Arrow => {
                let state = self.state.upgrade().context("the session has ended")?.read().clone();
                columnar::open(&source, &state).await?
            }
        };
        self.opened.lock().insert(location.into(), Opened { source, table: table.clone() });
        Ok(table)
    }
}

#[async_trait]
impl SchemaProvider for FileTables {
    fn table_names(&self) -> Vec<String> {
        self.named.lock().keys().cloned().chain(self.tables.table_names()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        let named = self.named.lock().get(name).cloned();
        let location = match &named {
            Some(location) => location,
            None if name.contains(['.', '/']) && !self.tables.table_exist(name) => name,
            None => return self.tables.table(name).await,
        };
        self.open(location).await.map(Some).map_err(|error| unreadable(location, &error))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>, DataFusionError> {
        if self.named.lock().contains_key(name) {
            return Ok(Some(TableType::Base));
        }
        self.tables.table_type(name).await
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        if self.named.lock().contains_key(&name) {
            return datafusion::common::exec_err!("The table {name} already exists");
        }
        self.tables.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        let named = self.named.lock().remove(name);
        match named {
            Some(location) => Ok(self.opened.lock().remove(&location).map(|opened| opened.table)),
            None => self.tables.deregister_table(name),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.named.lock().contains_key(name) || self.tables.table_exist(name)
    }
}

/// The statement that waits for a text file to be read through.
struct Waiter(Weak<()>);

impl Waiter {
    /// Fails once the statement has been cancelled.
    fn check(&self) -> Result<()> {
        ensure!(self.0.strong_count() > 0, "cancelled");
        Ok(())
    }
}

fn unreadable(location: impl std::fmt::Display, error: &anyhow::Error) -> DataFusionError {
    DataFusionError::External(format!("cannot read {location}: {}", crate::output::describe(error)).into())
}

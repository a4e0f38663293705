//! Files as tables: those that have been given names, and paths in `FROM`.

mod columnar;
mod csv;
mod json;
mod source;
mod text_table;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use clap::{Args, FromArgMatches};
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::internal_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use encoding_rs::Encoding;
use parking_lot::{Mutex, RwLock};

pub use source::local_path;
use source::{FileFormat, Source};

use crate::error::unreadable;

/// How files are read.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading files", about = None, long_about = None)]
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

impl ReadOptions {
    /// The options that a command line with these arguments has.
    pub fn from_arguments(arguments: Vec<String>) -> Result<ReadOptions, clap::Error> {
        let command = ReadOptions::augment_args(clap::Command::new("arcweld").no_binary_name(true));
        ReadOptions::from_arg_matches(&command.try_get_matches_from(arguments)?)
    }
}

/// The two sides of `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected a name, `=` and a value"),
    }
}

type Table = Arc<dyn TableProvider>;

tokio::task_local! {
    /// The tables of the statement that this task is planning.
    static OWN_TABLES: HashMap<String, Table>;
}

/// Runs `planning`, which alone sees these tables.
pub async fn with_own_tables<T>(tables: Vec<(String, Table)>, planning: impl Future<Output = T>) -> T {
    OWN_TABLES.scope(tables.into_iter().map(|(name, table)| (folded(&name), table)).collect(), planning).await
}

/// SQL folds an unquoted name to lower case.
fn folded(name: &str) -> String {
    let is_plain = name.chars().all(|character| character.is_alphanumeric() || character == '_');
    if is_plain { name.to_ascii_lowercase() } else { name.into() }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("unknown encoding")
}

/// The default schema, with files beside its tables. A file is opened when a statement first uses it, and
/// again if it has changed.
#[derive(Debug)]
pub struct FileTables {
    tables: Arc<dyn SchemaProvider>,
    /// The location of each table that is a name for files.
    named: Mutex<HashMap<String, String>>,
    opened: Mutex<HashMap<String, Opened>>,
    options: ReadOptions,
    note: fn(&str),
    state: Weak<RwLock<SessionState>>,
}

#[derive(Debug)]
struct Opened {
    source: Source,
    table: Arc<dyn TableProvider>,
}

impl FileTables {
    pub fn install(
        ctx: &SessionContext,
        options: ReadOptions,
        note: fn(&str),
    ) -> Result<Arc<FileTables>, DataFusionError> {
        let defaults = ctx.copied_config().options().catalog.clone();
        let missing = || internal_datafusion_err!("the session has no default schema");
        let catalog = ctx.catalog(&defaults.default_catalog).ok_or_else(missing)?;
        let files = Arc::new(FileTables {
            tables: catalog.schema(&defaults.default_schema).ok_or_else(missing)?,
            named: Mutex::default(),
            opened: Mutex::default(),
            options,
            note,
            state: ctx.state_weak_ref(),
        });
        catalog.register_schema(&defaults.default_schema, files.clone())?;
        Ok(files)
    }

    pub fn name_files(&self, name: &str, location: &str) -> Result<(), DataFusionError> {
        Source::find(location, &self.options).map_err(|error| unreadable(location, &error))?;
        self.forget(name)?;
        self.named.lock().insert(folded(name), location.into());
        Ok(())
    }

    pub fn name_table(&self, name: &str, table: Table) -> Result<(), DataFusionError> {
        self.forget(name)?;
        self.register_table(folded(name), table).map(drop)
    }

    pub fn forget(&self, name: &str) -> Result<bool, DataFusionError> {
        let existed = self.table_exist(&folded(name));
        self.deregister_table(&folded(name)).map(|_| existed)
    }

    pub async fn open(&self, location: &str) -> Result<Table, DataFusionError> {
        self.read(location).await.map_err(|error| unreadable(location, &error))
    }

    async fn read(&self, location: &str) -> Result<Table> {
        let source = Source::find(location, &self.options)?;
        if let Some(opened) = self.opened.lock().get(location).filter(|opened| opened.source == source) {
            return Ok(opened.table.clone());
        }
        let table = match source.format {
            FileFormat::Csv | FileFormat::Json => {
                let (source, options) = (source.clone(), self.options.csv.clone());
                let waiting = Arc::new(());
                let reading = Reading { waiting: Arc::downgrade(&waiting), note: self.note };
                let survey = move || match source.format {
                    FileFormat::Csv => csv::open(&source, &options, &reading),
                    _ => json::open(&source, &reading),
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
        if let Ok(Some(table)) = OWN_TABLES.try_with(|tables| tables.get(name).cloned()) {
            return Ok(Some(table));
        }
        let named = self.named.lock().get(name).cloned();
        let location = match &named {
            Some(location) => location,
            None if name.contains(['.', '/']) && !self.tables.table_exist(name) => name,
            None => return self.tables.table(name).await,
        };
        self.open(location).await.map(Some)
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

/// The reading through of a text file, which a statement waits for.
struct Reading {
    waiting: Weak<()>,
    note: fn(&str),
}

impl Reading {
    /// Fails once the statement has been cancelled.
    fn check(&self) -> Result<()> {
        ensure!(self.waiting.strong_count() > 0, "cancelled");
        Ok(())
    }
}

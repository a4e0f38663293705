//! Runs the `.slt` files of DataFusion's own test suite on stock DataFusion and on arcweld, and compares each record.

mod exceptions;
mod outcome;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use arcweld::{BackendChoice, CodeCache, counters};
use arcweld_bench::{RowOrder, crate_folder};
use datafusion::config::Dialect;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt, stream};
use sqllogictest::{Condition, DefaultColumnType, Record};
use walkdir::WalkDir;

use self::exceptions::{exception_for, is_listing};
use self::outcome::Outcome;

const CRATE: &str = "datafusion-sqllogictest";
const VERSION: &str = "55.2.0";

/// Where the files write.
const SCRATCH: &str = "test_files/scratch";

/// Of the queries that have work for compiled code, this share must run some.
const LEAST_COMPILED_PERCENT: usize = 80;

/// One file.
struct Script {
    path: PathBuf,
    statements: Vec<Statement>,
}

struct Statement {
    /// Its file and line, such as `joins.slt:12`.
    place: String,
    sql: String,
    expects_success: bool,
}

/// What a statement gave, and whether compiled code ran for it.
type Run = (Outcome, bool);

impl Script {
    fn read(path: PathBuf) -> Result<Script> {
        let runs_here = |condition: &Condition| match condition {
            Condition::OnlyIf { label } => label.eq_ignore_ascii_case("DataFusion"),
            Condition::SkipIf { label } => !label.eq_ignore_ascii_case("DataFusion"),
        };
        let statement = |record: Record<DefaultColumnType>| {
            let (loc, conditions, sql, expects_success) = match record {
                Record::Statement { loc, conditions, sql, expected, .. } => {
                    (loc, conditions, sql, !matches!(expected, sqllogictest::StatementExpect::Error(_)))
                }
                Record::Query { loc, conditions, sql, expected, .. } => {
                    (loc, conditions, sql, !matches!(expected, sqllogictest::QueryExpect::Error(_)))
                }
                _ => return None,
            };
            let place = format!("{}:{}", loc.file().trim_start_matches("test_files/"), loc.line());
            conditions.iter().all(runs_here).then_some(Statement { place, sql, expects_success })
        };
        let records = sqllogictest::parse_file(&path).with_context(|| path.display().to_string())?;
        Ok(Script { statements: records.into_iter().filter_map(statement).collect(), path })
    }

    fn session(&self, backend: BackendChoice) -> Result<SessionContext> {
        // The files count on four partitions.
        let mut config =
            SessionConfig::new().with_target_partitions(4).with_extension(Arc::new(CodeCache::default()));
        if self.path.starts_with("test_files/spark") {
            config.options_mut().sql_parser.dialect = Dialect::Spark;
        }
        let ctx = arcweld::session_with(backend, config, Arc::default())?;
        Ok(if self.path.ends_with("dynamic_file.slt") { ctx.enable_url_table() } else { ctx })
    }

    async fn run(&self, backend: BackendChoice) -> Result<Vec<Run>> {
        let (ctx, mut runs) = (self.session(backend)?, Vec::new());
        for Statement { sql, .. } in &self.statements {
            let before = counters(&ctx).batches(backend);
            let outcome = Outcome::of(&ctx, sql).await;
            runs.push((outcome, counters(&ctx).batches(backend) > before));
        }
        Ok(runs)
    }
}

#[derive(Default)]
struct Tally {
    compared: usize,
    listings: usize,
    beyond_stock: usize,
    exceptions: usize,
    with_work: usize,
    compiled: usize,
    differences: Vec<String>,
}

impl Tally {
    fn add(&mut self, statement: &Statement, (expected, _): &Run, (actual, is_compiled): &Run) {
        let Statement { place, sql, expects_success } = statement;
        if is_listing(sql) {
            self.listings += 1;
            return;
        }
        if *expects_success && matches!(expected, Outcome::Failed(..)) {
            self.beyond_stock += 1;
            return;
        }
        self.compared += 1;
        if matches!(expected, Outcome::Rows(rows) if rows.has_work) {
            self.with_work += 1;
            self.compiled += usize::from(*is_compiled);
        }
        let is_ordered = RowOrder::of(sql).is_ok_and(|order| order == RowOrder::Fixed);
        match expected.difference(actual, is_ordered) {
            Some(_) if exception_for(place).is_some() => self.exceptions += 1,
            Some(difference) => self.differences.push(format!("{place}\n{sql:.700}\n{difference}\n")),
            None => {}
        }
    }
}

/// Makes a copy of the crate's files the current folder, since they write beside themselves.
fn enter_copy(folder: &Path) -> Result<()> {
    let (source, copy) = (crate_folder(CRATE, VERSION)?, folder.join("datafusion/sqllogictest"));
    for entry in WalkDir::new(&source) {
        let entry = entry?;
        let target = copy.join(entry.path().strip_prefix(&source)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?
        } else {
            _ = fs::copy(entry.path(), target)?
        }
    }
    Ok(env::set_current_dir(copy)?)
}

async fn run_all(scripts: &[Script], backend: BackendChoice, threads: usize) -> Result<Vec<Vec<Run>>> {
    for script in scripts {
        fs::create_dir_all(Path::new(SCRATCH).join(script.path.file_stem().context("it has no name")?))?;
    }
    let mut runs: Vec<_> = stream::iter(scripts.iter().enumerate())
        .map(|(number, script)| async move { anyhow::Ok((number, script.run(backend).await?)) })
        .buffer_unordered(2 * threads)
        .try_collect()
        .await?;
    fs::remove_dir_all(SCRATCH)?;
    runs.sort_by_key(|(number, _)| *number);
    Ok(runs.into_iter().map(|(_, runs)| runs).collect())
}

/// Checks the files whose paths hold one of `names`, or all.
pub async fn check(backends: &[BackendChoice], names: &[String], threads: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    enter_copy(folder.path())?;
    let paths =
        WalkDir::new("test_files").sort_by_file_name().into_iter().flatten().map(|entry| entry.into_path());
    let is_wanted = |path: &PathBuf| {
        let is_named = names.is_empty() || names.iter().any(|name| path.to_string_lossy().contains(name));
        is_named && path.extension().is_some_and(|extension| extension == "slt")
    };
    let scripts: Vec<Script> = paths.filter(is_wanted).map(Script::read).collect::<Result<_>>()?;
    ensure!(!scripts.is_empty(), "no file has such a name");
    let expected = run_all(&scripts, BackendChoice::Off, threads).await?;

    println!(
        "| Backend | Files | Compared | Plans and listings | Stock cannot run | Within the contract | Differ | Compiled |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let mut faults = Vec::new();
    for backend in backends {
        let (actual, mut tally) = (run_all(&scripts, *backend, threads).await?, Tally::default());
        let statements = scripts.iter().flat_map(|script| &script.statements);
        for (statement, (expected, actual)) in
            statements.zip(expected.iter().flatten().zip(actual.iter().flatten()))
        {
            tally.add(statement, expected, actual);
        }
        let Tally { compared, listings, beyond_stock, exceptions, with_work, compiled, differences } = tally;
        let (files, differ) = (scripts.len(), differences.len());
        println!(
            "| {backend} | {files} | {compared} | {listings} | {beyond_stock} | {exceptions} | {differ} | {compiled} of {with_work} |"
        );
        faults.extend(differences.into_iter().map(|difference| format!("On {backend}, {difference}")));
        if 100 * compiled < LEAST_COMPILED_PERCENT * with_work {
            faults.push(format!(
                "On {backend}, less than {LEAST_COMPILED_PERCENT}% of the queries ran compiled code"
            ));
        }
    }
    ensure!(faults.is_empty(), faults.join("\n"));
    Ok(())
}

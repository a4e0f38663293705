//! The interactive prompt.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use arcweld_session::script::{for_each_statement, split};
use datafusion::common::TableReference;
use datafusion::common::utils::quote_identifier;
use datafusion::sql::sqlparser::keywords::{RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor, Helper};

use crate::output::{report, tell};
use crate::shell::Shell;

const HISTORY_ENTRIES: usize = 10_000;
/// Completion goes without the columns of a file that takes longer than this to open.
const COMPLETION_PATIENCE: Duration = Duration::from_secs(1);
/// Common words that the parser does not reserve.
const MORE_KEYWORDS: &str = "AND AS BETWEEN BY CASE CAST COPY CREATE DESC DESCRIBE DISTINCT DROP ELSE EXISTS \
                             INSERT INTERVAL LIKE NOT NULL OR OVER SHOW TABLE TABLES THEN VERBOSE WHEN";

pub fn run(shell: &Shell) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_ENTRIES)?;
    let mut editor = Editor::with_config(config.auto_add_history(true).build())?;
    editor.set_helper(Some(Assistant { shell }));
    let mut history = history_file().inspect_err(report).ok();
    if let Some(file) = history.as_ref().filter(|file| file.exists()) {
        editor.load_history(file).context("cannot load the history").unwrap_or_else(|error| report(&error));
    }
    tell(concat!(
        "arcweld ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with `;`. Tab completes, Ctrl-D quits."
    ));
    loop {
        let input = match editor.readline("arcweld> ") {
            Ok(input) if is_farewell(&input) => return Ok(()),
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
            tell(format_args!("note: cannot save the history: {error}"));
            history = None;
        }
        for_each_statement(input.as_bytes(), |sql| shell.execute(sql)).unwrap_or_else(|error| report(&error));
    }
}

fn history_file() -> Result<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir).context("no folder for the history")?;
    std::fs::create_dir_all(folder.join("arcweld")).context("cannot make a folder for the history")?;
    Ok(folder.join("arcweld/history"))
}

fn is_farewell(input: &str) -> bool {
    let word = input.trim().trim_end_matches(';');
    ["exit", "quit", "\\q"].iter().any(|farewell| word.eq_ignore_ascii_case(farewell))
}

/// Completes words, and keeps a statement open until its semicolon.
struct Assistant<'a> {
    shell: &'a Shell<'a>,
}

impl Assistant<'_> {
    /// The names of the functions, the tables and their columns, as SQL spells them.
    async fn names(&self) -> BTreeSet<String> {
        let (ctx, state) = (self.shell.session.context(), self.shell.session.context().state());
        let functions = state.scalar_functions().keys().chain(state.aggregate_functions().keys());
        let mut names: BTreeSet<String> = functions.chain(state.window_functions().keys()).cloned().collect();
        let tables = state.schema_for_ref("any").map(|schema| schema.table_names()).unwrap_or_default();
        for name in tables {
            names.insert(quote_identifier(&name).into());
            let table = ctx.table_provider(TableReference::bare(name));
            if let Ok(Ok(table)) = tokio::time::timeout(COMPLETION_PATIENCE, table).await {
                names.extend(
                    table.schema().fields().iter().map(|field| quote_identifier(field.name()).into()),
                );
            }
        }
        names
    }
}

impl Completer for Assistant<'_> {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..end];
        if before.matches('\'').count() % 2 == 1 {
            return FilenameCompleter::new().complete_path(line, end);
        }
        let stem = before.trim_end_matches(|character: char| character.is_alphanumeric() || character == '_');
        let typed = &before[stem.len()..];
        if typed.is_empty() {
            return Ok((end, Vec::new()));
        }
        let reserved = RESERVED_FOR_TABLE_ALIAS.iter().chain(RESERVED_FOR_COLUMN_ALIAS);
        let keywords = reserved.map(ToString::to_string).chain(MORE_KEYWORDS.split(' ').map(String::from));
        let is_lower_case = typed.chars().any(char::is_lowercase);
        let mut words = self.shell.runtime.block_on(self.names());
        words.extend(keywords.map(|keyword| if is_lower_case { keyword.to_lowercase() } else { keyword }));
        words.retain(|word| word.trim_start_matches('"').to_lowercase().starts_with(&typed.to_lowercase()));
        let candidates = words.into_iter().map(|word| Pair { display: word.clone(), replacement: word });
        Ok((stem.strip_suffix('"').unwrap_or(stem).len(), candidates.collect()))
    }
}

impl Validator for Assistant<'_> {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let is_whole = is_farewell(context.input()) || split(context.input()).unfinished.is_none();
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Highlighter for Assistant<'_> {}

impl Helper for Assistant<'_> {}

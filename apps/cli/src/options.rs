//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use arcweld::BackendChoice;
use arcweld_session::{ReadOptions, assignment, size};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use crate::demo::Demo;
use crate::ir::IrTask;
use crate::output::Format;

/// SQL over Parquet, CSV, JSON and Arrow files, compiled to machine code.
///
/// With neither -c nor -f, it starts a REPL on a terminal, and otherwise reads SQL from standard input.
#[derive(clap::Parser)]
#[command(name = "arcweld", version, args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Run these statements
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,
    /// Run the statements in this file
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// Each -c and -f, in the order given.
    #[arg(skip)]
    pub scripts: Vec<Script>,
    /// Name a file, folder or glob as a table; FROM 'x.parquet' works too
    #[arg(short, long, value_name = "NAME=PATH", value_parser = assignment)]
    pub table: Vec<(String, String)>,
    /// auto, llvm, cranelift or interp; off is stock DataFusion
    #[arg(long, default_value = "auto")]
    pub backend: BackendChoice,
    /// Send queries to this Ballista scheduler
    #[arg(long, value_name = "df://HOST:PORT", conflicts_with_all = ["backend", "memory_limit"])]
    pub cluster: Option<String>,
    #[command(flatten)]
    pub resources: Resources,
    /// How to print results [default: table on a terminal, otherwise csv]
    #[arg(long)]
    pub format: Option<Format>,
    /// The most rows that a table shows, or 0 for all [default: 40 on a terminal, otherwise 0]
    #[arg(long, value_name = "N")]
    pub max_rows: Option<usize>,
    /// Print each statement's time on standard error
    #[arg(long)]
    pub timing: bool,
    #[command(flatten)]
    pub read: ReadOptions,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Generate TPC-H, and time it on stock DataFusion and each native backend
    Demo(Demo),
    /// Run, check or show a program in the IR
    #[command(subcommand)]
    Ir(IrTask),
}

#[derive(clap::Args)]
pub struct Resources {
    /// Threads to use [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// The most memory that running queries may hold, such as 4GB
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<usize>,
}

#[derive(Clone)]
pub enum Script {
    Text(String),
    File(PathBuf),
}

impl Options {
    /// Exits if the command line is wrong or asks for help.
    pub fn from_command_line() -> Options {
        let parsed = Options::command().try_get_matches_from(arguments()).and_then(|matches| {
            let mut options = Options::from_arg_matches(&matches)?;
            let places = |id| matches.indices_of(id).into_iter().flatten();
            let texts = places("sql").zip(options.sql.drain(..).map(Script::Text));
            let files = places("file").zip(options.file.drain(..).map(Script::File));
            let mut scripts: Vec<_> = texts.chain(files).collect();
            scripts.sort_by_key(|&(place, _)| place);
            options.scripts = scripts.into_iter().map(|(_, script)| script).collect();
            Ok(options)
        });
        parsed.unwrap_or_else(|error: clap::Error| {
            // A well-formed command with a value that cannot be used fails as a statement does.
            if error.kind() == ErrorKind::ValueValidation && error.print().is_ok() {
                std::process::exit(1);
            }
            error.exit()
        })
    }
}

/// The arguments. Those of `ir` that are negative literals, such as `-5L`, get a space in front so that they
/// do not look like options.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.get(1).is_some_and(|first| first == "ir") {
        for argument in &mut arguments {
            if let [b'-', b'0'..=b'9' | b'.' | b'i' | b'n', ..] = argument.as_encoded_bytes() {
                *argument = format!(" {}", argument.display()).into();
            }
        }
    }
    arguments
}

impl Resources {
    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.map_or_else(cores, usize::from)
    }
}

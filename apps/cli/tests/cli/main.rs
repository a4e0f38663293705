//! Tests of the `arcweld` program, as a user runs it.

mod cluster;
mod copy;
mod csv;
mod files;
mod ir;
mod output;
mod repl;
mod sql;
mod tpch;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A folder to run the program in, which is also its home.
struct Desk(TempDir);

#[derive(Debug)]
struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new() -> Desk {
        Desk(TempDir::new().unwrap())
    }

    fn with(name: &str, contents: impl AsRef<[u8]>) -> Desk {
        let desk = Desk::new();
        desk.write(name, contents);
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_arcweld"));
        command.args(arguments).current_dir(&self.0).env("HOME", self.0.path());
        command.env_remove("XDG_STATE_HOME").env_remove("XDG_CACHE_HOME");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run_with_input(&self, arguments: &[&str], input: &str) -> Run {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn run(&self, arguments: &[&str]) -> Run {
        self.run_with_input(arguments, "")
    }

    /// The output of statements that succeed.
    #[track_caller]
    fn sql(&self, sql: &str) -> String {
        self.run(&["-c", sql]).output()
    }
}

impl Run {
    /// Standard output, after a success.
    #[track_caller]
    fn output(self) -> String {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self.stdout
    }

    /// Checks for a clean failure whose message has all these words.
    #[track_caller]
    fn fails_with(&self, words: &[&str]) {
        assert_eq!(self.status, Some(1), "{self:#?}");
        assert!(self.stderr.contains("error: ") && !self.stderr.contains("panicked"), "{self:#?}");
        assert_has(&self.stderr, words);
    }
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no `{word}` in:\n{text}");
    }
}

/// The backends in this build.
fn backends() -> impl Iterator<Item = &'static str> {
    arcweld::built_in_backends().iter().map(|backend| backend.name())
}

//! The prompt, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Desk, assert_has};

const ENDLESS: &str = "select sum(value % 7) from range(1000000000000000)";

struct Terminal {
    child: Child,
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Terminal {
    fn start(desk: &Desk, arguments: &[&str]) -> Terminal {
        let pty = openpty(&Winsize { ws_row: 50, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let mut command = desk.command(arguments);
        let child = command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let keyboard = File::from(pty.master);
        let (mut output, (sender, screen)) = (keyboard.try_clone().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(bytes @ 1..) = output.read(&mut buffer) {
                _ = sender.send(buffer[..bytes].to_vec());
            }
        });
        Terminal { child, keyboard, screen, unread: Vec::new() }
    }

    /// All that is shown up to and with `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        loop {
            if let Some(start) = self.unread.windows(text.len()).position(|window| window == text.as_bytes())
            {
                return String::from_utf8(self.unread.drain(..start + text.len()).collect()).unwrap();
            }
            let Ok(more) = self.screen.recv_timeout(Duration::from_secs(120)) else {
                panic!("no `{text}` in:\n{}", String::from_utf8_lossy(&self.unread));
            };
            self.unread.extend(more);
        }
    }

    /// Types at the next prompt.
    #[track_caller]
    fn enter(&mut self, keys: &str) -> &mut Self {
        self.until("arcweld> ");
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn interrupt(&self) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn statements_span_lines_and_come_back_from_the_history() {
    let desk = Desk::new();
    let mut terminal = Terminal::start(&desk, &[]);
    terminal.enter("select 40\r+ 2 as n;\r").until("| 42 |");
    assert!(terminal.enter("\u{4}").child.wait().unwrap().success());
    Terminal::start(&desk, &[]).enter("\u{1b}[A\r").until("| 42 |");
}

#[test]
fn the_session_outlives_errors_and_ctrl_c() {
    let desk = Desk::new();
    let mut terminal = Terminal::start(&desk, &[]);
    terminal.enter("create table t as select 40 + 2 as n; select 1 / 0;\r").until("error: ");
    terminal.enter(&format!("{ENDLESS};\r")).until("Ctrl-C cancels");
    terminal.interrupt();
    terminal.until("error: interrupted");
    terminal.enter("select * from t;\r").until("| 42 |");
}

#[test]
fn ctrl_c_ends_a_script_and_its_copy() {
    let desk = Desk::new();
    let mut terminal = Terminal::start(&desk, &["-c", &format!("copy ({ENDLESS}) to 'out.csv'")]);
    terminal.until("Ctrl-C cancels");
    terminal.interrupt();
    assert_eq!(terminal.child.wait().unwrap().code(), Some(130));
    assert!(!desk.path("out.csv").exists());
}

#[test]
fn tab_completes_keywords_tables_columns_and_paths() {
    let desk = Desk::with("readings.csv", "Temperature\n42\n");
    let mut terminal = Terminal::start(&desk, &["--table", "weather=readings.csv"]);
    terminal.enter("sele\t tempe\t from weat\t, 'readi\t' as r(x);\r").until("|          42 |");
}

#[test]
fn long_and_wide_results_are_capped() {
    let desk = Desk::new();
    let columns: String = (0..30).map(|column| format!(", value as c{column}")).collect();
    let sql = format!("select repeat('x', 200) as text {columns} from range(100)");
    let screen = Terminal::start(&desk, &["-c", &sql]).until("columns; --format csv shows all");
    assert_has(&screen, &["x… |", "| 39 |", "40 of 100 rows", "of 31 columns"]);
    assert!(!screen.contains("| 40 |"));
    assert!(
        screen.lines().filter(|line| line.starts_with('|')).all(|line| line.chars().count() <= 80),
        "{screen}"
    );
}

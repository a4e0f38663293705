//! The rules of the [`Backend`] interface that comparing answers does not show.
//!
//! Each function is a test: it panics if the backend breaks the rule.

mod input;
mod join_table;
mod limits;
mod states;

use std::sync::Arc;

use arcweld_ir::{Backend, ErrorKind, Executable, Program, RunError};

pub use self::input::*;
pub use self::join_table::*;
pub use self::limits::*;
pub use self::states::*;

/// Runs every scenario.
pub fn check_all(backend: &dyn Backend) {
    join_resumes_on_full_output(backend);
    join_table_finds_every_match(backend);
    groups_drain_and_absorb_by_partition(backend);
    groups_move_between_states(backend);
    step_pauses_for_memory(backend);
    merger_drains_once_after_each_step(backend);
    freeze_keeps_undrained_rows(backend);
    malformed_columns_give_invalid_data(backend);
    wrong_arguments_are_refused(backend);
    host_functions_get_only_their_rows(backend);
    memory_limit_stops_a_run(backend);
    cancellation_stops_a_run(backend);
    deepest_program_runs(backend);
    threads_share_an_executable(backend);
}

fn parse(text: &str) -> Program {
    Program::parse(text).unwrap_or_else(|error| panic!("{}", error.render("scenario", text)))
}

/// The program as it is, and optimized.
fn compile(backend: &dyn Backend, program: &Program) -> [Arc<dyn Executable>; 2] {
    [program, &program.optimized()].map(|program| backend.compile(program).expect("every program compiles"))
}

fn kind_of<T>(outcome: Result<T, RunError>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind)
}

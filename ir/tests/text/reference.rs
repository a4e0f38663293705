//! Holds `docs/ir.md` to the truth: its examples run on the interpreter, and its tables are complete.

use arcweld_ir::limits::*;
use arcweld_ir::{
    Backend, BinaryOp, CastMode, Cursor, ErrorKind, Program, Progress, RunError, RunOptions, StepLimits,
    UnaryOp, Value,
};

use crate::cases::assert_round_trips;

const REFERENCE: &str = include_str!("../../../docs/ir.md");

/// What the example does, in the words of its last line.
fn outcome(example: &str) -> Result<String, RunError> {
    let program = match Program::parse(example) {
        Ok(program) => program,
        Err(error) => return Ok(format!("refused: {error}")),
    };
    assert_round_trips(&program);
    let literals = example.lines().filter_map(|line| line.strip_prefix("# with: "));
    let arguments: Vec<Value<'_>> = literals
        .zip(program.value_params())
        .map(|(text, param)| Value::parse(text, &param.ty).unwrap())
        .collect();
    let backend = arcweld_interp::backend();
    let executable = backend.compile(&program).unwrap();
    let [builder] = program.states()[..] else {
        return Ok(format!("gives: {}", executable.run(&arguments, &RunOptions::default())?));
    };
    let mut states = [backend.new_state(builder)?];
    let progress = executable.step(&mut states, &arguments, &mut Cursor::default(), StepLimits::NONE)?;
    assert_eq!(progress, Progress::Done);
    let [state] = states;
    Ok(format!("leaves: {}", state.freeze()?))
}

#[test]
fn the_examples_do_what_they_say() {
    let blocks = REFERENCE.split("```weld\n").skip(1);
    let examples: Vec<&str> = blocks.map(|block| block.split_once("\n```").unwrap().0).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let found = outcome(example).unwrap_or_else(|error| format!("raises: {}", error.kind));
        assert_eq!(Some(found.as_str()), example.rsplit("\n# ").next(), "{example}");
    }
}

#[test]
fn every_operator_and_error_is_listed() {
    let operators = UnaryOp::ALL.iter().map(|op| op.name()).chain(BinaryOp::ALL.iter().map(|op| op.name()));
    for name in operators.chain(ErrorKind::ALL.iter().map(|kind| kind.name())) {
        assert!(REFERENCE.contains(&format!("`{name}`")), "{name}");
    }
    for mode in CastMode::ALL {
        assert!(REFERENCE.contains(&format!("`{mode}[")), "{mode}");
    }
}

#[test]
fn the_limits_are_stated() {
    for (name, value) in [
        ("MAX_DEPTH", MAX_DEPTH),
        ("MAX_SIZE", MAX_SIZE),
        ("MAX_TYPE_DEPTH", MAX_TYPE_DEPTH),
        ("MAX_TYPE_SIZE", MAX_TYPE_SIZE),
        ("MAX_EXPANSION", MAX_EXPANSION),
        ("MAX_TEXT_BYTES", MAX_TEXT_BYTES),
    ] {
        assert!(REFERENCE.contains(&format!("| `{name}` | {value} |")), "{name}");
    }
}

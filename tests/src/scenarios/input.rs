//! Bad input, and what host functions see.

use std::sync::{Arc, Mutex};

use arcweld_ir::{
    Backend, Batch, Buffer, Column, ColumnType, Cursor, ErrorKind, Fallibility, Layout, NullPolicy, Program,
    Purity, RunError, RunOptions, Scalar, Signature, StepLimits, Type, Value,
};

use super::{compile, kind_of, parse};
use crate::GuardedMemory;
use crate::hosts::by_row;

/// Long enough for the last row to be read by a vectorized loop, or by its tail.
const ROWS: [usize; 2] = [64, 67];

/// Columns of strings whose last row points out of bounds, in each way that it can.
fn malformed_columns(memory: &GuardedMemory, rows: usize) -> Vec<Column<'_>> {
    let data = || Buffer::Borrowed(memory.place(b"twenty bytes of text"));
    let column = |layout, width: usize, good: i128, count: usize, bad: i128| {
        let numbers = std::iter::repeat_n(good, count - 1).chain([bad]);
        let bytes: Vec<u8> = numbers.flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect();
        Column::new(layout, Buffer::Borrowed(memory.place(&bytes)), 0, rows)
            .expect("buffers that are long enough")
    };
    let view = |len: u32, buffer: u32, start: u32| {
        i128::from(len) | i128::from(buffer) << 64 | i128::from(start) << 96
    };
    let plain = ColumnType::of(&Type::Str).expect("a column of strings");
    let entries = Arc::new(Column::from_values(plain, &["a".into(), "b".into()]).expect("strings"));

    let mut columns = Vec::new();
    for bad in [21, 1, -1, i32::MAX.into()] {
        columns.push(column(Layout::Offsets32(data()), 4, 2, rows + 1, bad));
        columns.push(column(Layout::Offsets64(data()), 8, 2, rows + 1, bad));
    }
    for bad in [view(21, 0, 0), view(13, 0, 8), view(13, 1, 0), view(13, 0, u32::MAX), view(u32::MAX, 0, 0)] {
        columns.push(column(Layout::Views([data()].into()), 16, 0, rows, bad));
    }
    for (code, bad) in [(Scalar::I8, 2), (Scalar::I8, -1), (Scalar::U64, 1 << 32), (Scalar::U64, -1)] {
        columns.push(column(Layout::Codes(code, entries.clone()), code.bytes(), 1, rows, bad));
    }
    columns
}

/// Offsets, views and codes that point out of bounds give an error when their bytes are needed.
pub fn malformed_columns_give_invalid_data(backend: &dyn Backend) {
    let backend = &crate::cache::Cached::new(backend);
    let memory = GuardedMemory::default();
    for column in ROWS.into_iter().flat_map(|rows| malformed_columns(&memory, rows)) {
        for body in [
            "result(for(c, batcher[str], |b, i, x| merge(b, x)))",
            "result(for(c, dictmerger[str, i64, +], |b, i, x| merge(b, {x, 1L})))",
            "result(for(c, merger[opt[str], max], |b, i, x| merge(b, some(x))))",
            "lookup(c, len(c) - 1L)",
        ] {
            let program = parse(&format!("|c: {}| {body}", column.ty()));
            for executable in compile(backend, &program) {
                let outcome =
                    |column: Column<'_>| kind_of(executable.run(&[column.into()], &RunOptions::default()));
                assert_eq!(outcome(column.clone()), Some(ErrorKind::InvalidData), "{program} on {column:?}");
                assert_eq!(outcome(column.slice(0, column.len() - 1)), None, "{program} on {column:?}");
            }
        }
        let mut state = backend.new_state(&arcweld_ir::Builder::Batcher(Type::Str)).expect("a state");
        let absorbed = state.absorb(&Batch { rows: column.len(), columns: vec![column] });
        assert_eq!(kind_of(absorbed), Some(ErrorKind::InvalidData));
    }
}

/// Arguments, states and batches of the wrong type or count give `invalid_argument`.
pub fn wrong_arguments_are_refused(backend: &dyn Backend) {
    let refused = Some(ErrorKind::InvalidArgument);
    let options = RunOptions::default();
    let [plain, _] = compile(backend, &parse("|xs: vec[i64]| len(xs)"));
    let numbers = || Value::from(vec![1i64, 2]);
    for arguments in [vec![], vec![numbers(), numbers()], vec![vec![1i32].into()], vec![Value::None]] {
        assert_eq!(kind_of(plain.run(&arguments, &options)), refused);
    }

    let program = parse("|s: batcher[i64], xs: vec[i64]| for(xs, s, |b, i, x| merge(b, x))");
    let [streaming, _] = compile(backend, &program);
    assert_eq!(kind_of(streaming.run(&[numbers()], &options)), refused);
    let state = |ty: Type| backend.new_state(&arcweld_ir::Builder::Batcher(ty)).expect("a state");
    for mut states in [vec![], vec![state(Type::Str)], vec![state(Type::I64), state(Type::I64)]] {
        let stepped = streaming.step(&mut states, &[numbers()], &mut Cursor::default(), StepLimits::NONE);
        assert_eq!(kind_of(stepped), refused);
    }
    assert_eq!(kind_of(backend.new_state(&arcweld_ir::Builder::Appender(Type::I64))), refused);

    let two_rows = Column::new(Layout::Fixed(Scalar::I64), vec![1i64, 2].into(), 0, 2).expect("two numbers");
    for (ty, rows, count) in [(Type::Str, 2, 1), (Type::I64, 3, 1), (Type::I64, 2, 2), (Type::I64, 2, 0)] {
        assert_eq!(
            kind_of(state(ty).absorb(&Batch { rows, columns: vec![two_rows.clone(); count] })),
            refused
        );
    }
}

/// A volatile, fallible function runs once for each row that reaches it. Its error keeps its cause, and its
/// panic does not unwind into the caller.
pub fn host_functions_get_only_their_rows(backend: &dyn Backend) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let signature = Signature {
        params: vec![Type::I64],
        result: Type::I64,
        purity: Purity::Volatile,
        fallibility: Fallibility::MayFail,
        nulls: NullPolicy::Propagate,
    };
    let note = by_row("note", signature, move |row| match row[0].get::<i64>() {
        Some(-3) => Err(RunError::host("its own error")),
        // Unlike `panic!`, this prints nothing.
        Some(-6) => std::panic::resume_unwind(Box::new("its own panic")),
        number => {
            log.lock().expect("a log").extend(number);
            Ok(number.into())
        }
    });
    let text = "|xs: vec[i64]| result(for(xs, merger[opt[i64], +], |b, i, x|
                  if(x % 3L == 0L, let y = call[note](if(x == 9L, none[i64], some(x))); merge(b, y + y), b)))";
    for executable in compile(backend, &Program::parse_with(text, &vec![note]).expect("a program")) {
        let run = |numbers: Vec<i64>| executable.run(&[numbers.into()], &RunOptions::default());
        let wanted: Vec<i64> = (0..2500).filter(|x| x % 3 == 0 && *x != 9).collect();
        assert_eq!(run((0..2500).collect()).expect("a sum"), Value::from(2 * wanted.iter().sum::<i64>()));
        let mut calls = std::mem::take(&mut *seen.lock().expect("a log"));
        calls.sort_unstable();
        assert!(calls == wanted, "the function ran on other rows than those that reach it");

        let error = run(vec![1, -3]).expect_err("the function's error");
        assert_eq!(error.cause.expect("its cause").to_string(), "its own error");
        assert_eq!(kind_of(run(vec![1, -6])), Some(ErrorKind::Host));
    }
}

//! Limits on memory and depth, cancellation and threads.

use std::thread;
use std::time::Duration;

use arcweld_ir::limits::MAX_DEPTH;
use arcweld_ir::{Backend, ErrorKind, Param, Program, RunOptions, Type, Value};

use super::{compile, kind_of, parse};

/// A run fails if it holds more than its limit at once, but not if it only allocates that much in all.
pub fn memory_limit_stops_a_run(backend: &dyn Backend) {
    let options = RunOptions { memory_limit_bytes: Some(1 << 20), ..RunOptions::default() };
    for builder_and_item in [
        "appender[i64], |b, i, x| merge(b, x)",
        "batcher[{i64, str}], |b, i, x| merge(b, {x, \"longer than a view holds\"})",
        "dictmerger[i64, i64, +], |b, i, x| merge(b, {x, x})",
        "groupmerger[bool, i64], |b, i, x| merge(b, {true, x})",
    ] {
        let program = parse(&format!("|n: i64| result(for(rangeiter(0L, n, 1L), {builder_and_item}))"));
        for executable in compile(backend, &program) {
            let outcome = |rows: i64| kind_of(executable.run(&[rows.into()], &options));
            assert_eq!(outcome(1 << 40), Some(ErrorKind::OutOfMemory), "{program}");
            assert_eq!(outcome(100), None, "{program}");
        }
    }
    let temporaries = parse(
        "|xs: vec[i64], n: i64| result(for(rangeiter(0L, n, 1L), merger[i64, +], |b, i, x|
           merge(b, lookup(result(for(xs, appender[i64], |c, j, y| merge(c, x + y))), x % 2L))))",
    );
    for executable in compile(backend, &temporaries) {
        let sum = executable.run(&[vec![1i64; 500].into(), 500i64.into()], &options);
        assert_eq!(sum.expect("vectors that are dropped do not count"), Value::from(500 * 501 / 2i64));
    }
}

/// Loops that would run for years stop once the switch is thrown.
pub fn cancellation_stops_a_run(backend: &dyn Backend) {
    let sum = "result(for(rangeiter(0L, n, 1L), merger[f64, +], |b, i, x| merge(b, sqrt(f64(x)))))";
    for body in [
        sum,
        &format!("result(for([1.0, 2.0], appender[f64], |c, j, y| merge(c, y + {sum})))"),
        "iterate(1L, |x| {x * 3L, x != n})",
    ] {
        for executable in compile(backend, &parse(&format!("|n: i64| {body}"))) {
            let options = RunOptions::default();
            let run = || kind_of(executable.run(&[(1i64 << 62).into()], &options));
            thread::scope(|scope| {
                scope.spawn(|| {
                    thread::sleep(Duration::from_millis(20));
                    options.cancellation.cancel();
                });
                assert_eq!(run(), Some(ErrorKind::Cancelled), "{body}");
            });
            assert_eq!(run(), Some(ErrorKind::Cancelled), "{body}");
        }
    }
}

/// A program as deep as the checker allows does not overflow a thread's stack.
pub fn deepest_program_runs(backend: &dyn Backend) {
    let x = Param::new("x", Type::I64);
    let sum = (1..MAX_DEPTH).fold(x.var(), |sum, _| sum + x.var());
    for executable in compile(backend, &Program::new(vec![x], sum).expect("a program at the limit")) {
        let found = executable.run(&[3i64.into()], &RunOptions::default());
        assert_eq!(found.expect("a sum"), Value::from(3 * MAX_DEPTH as i64));
    }
}

/// Runs on several threads at once see neither each other's values nor each other's errors.
pub fn threads_share_an_executable(backend: &dyn Backend) {
    let program = parse(
        "|xs: vec[i64], d: i64|
           lookup(result(for(xs, dictmerger[i64, i64, +], |b, i, x| if(x > 9L, merge(b, {x % 2L, x / d}), b))), 1L)",
    );
    let numbers: Vec<i64> = (0..1500).collect();
    for executable in compile(backend, &program) {
        let check = |divisor: i64| {
            let found = executable.run(&[numbers[..].into(), divisor.into()], &RunOptions::default());
            let sum: Option<i64> =
                numbers.iter().filter(|x| **x > 9 && *x % 2 == 1).map(|x| x.checked_div(divisor)).sum();
            assert_eq!(
                found.map_err(|error| error.kind),
                sum.map(Value::from).ok_or(ErrorKind::DivideByZero)
            );
        };
        thread::scope(|scope| {
            for divisor in 0..8 {
                scope.spawn(move || (0..10).for_each(|_| check(divisor)));
            }
        });
    }
}

//! Times six IR programs on LLVM and Cranelift, beside the same loops written by hand, and checks the answers.
//!
//! Run it with `make bench-ir`, which builds this program for the native CPU and the libraries as usual.
//! Arguments name the cases to run.

mod by_hand;
mod cases;

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use arcweld_ir::{Backend, Function, RunOptions, Value};

use crate::cases::{Case, Data};

const ELEMENTS: usize = 10_000_000;
const RUNS: usize = 5;
const COMPILES: usize = 11;

/// Only its compile is timed.
const SMALL_EXPRESSION: &str = "|a: column[i32], b: column[i32], c: column[i32]|
    map(zip(a, b, c), |x| x.$0 + x.$1 * x.$2 + 5)";

/// The last result of `job`, and the median of its times in milliseconds. Dropping a result is not timed.
fn timed<T>(runs: usize, mut job: impl FnMut() -> T) -> (T, f64) {
    let mut result = job();
    let mut times = Vec::new();
    for _ in 0..runs {
        drop(result);
        let start = Instant::now();
        result = black_box(job());
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    (result, times[runs / 2])
}

/// Milliseconds.
struct Times {
    one_thread: f64,
    all_threads: f64,
    compile: f64,
}

/// Float sums differ by their order of addition, and all else must be equal.
fn agree<'a>(found: &Value<'a>, expected: &Value<'a>) -> bool {
    match (found.get::<f64>(), expected.get::<f64>()) {
        (Some(found), Some(expected)) => (found - expected).abs() <= 1e-9 * expected.abs(),
        _ => found == expected,
    }
}

fn measure(
    backend: &dyn Backend,
    case: &Case<'_>,
    expected: &Value<'static>,
) -> Result<Times, Box<dyn Error>> {
    let (function, compile) = timed(COMPILES, || Function::compile(backend, case.text));
    let function = function?;
    let run = |threads| -> Result<f64, Box<dyn Error>> {
        let options = RunOptions { threads, ..RunOptions::default() };
        let (answer, time) = timed(RUNS, || function.run(case.arguments.clone(), &options));
        if !agree(&answer?, expected) {
            return Err(format!("{} gave a wrong answer for {}", backend.name(), case.name).into());
        }
        Ok(time)
    };
    Ok(Times { one_thread: run(Some(1))?, all_threads: run(None)?, compile })
}

fn main() -> Result<(), Box<dyn Error>> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let backends: [&dyn Backend; 2] = [&arcweld_llvm::backend()?, &arcweld_cranelift::backend()?];
    let data = Data::generate(ELEMENTS);
    let cases = data.cases()?;
    if let Some(unknown) = wanted.iter().find(|name| cases.iter().all(|case| case.name != *name)) {
        return Err(format!("there is no case named {unknown}").into());
    }

    println!(
        "Milliseconds for {ELEMENTS} elements; all threads are {}.\n",
        std::thread::available_parallelism()?
    );
    println!(
        "| Case | By hand | LLVM | Cranelift | LLVM, all threads | Cranelift, all threads | LLVM compile | Cranelift compile |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut ratios = [Vec::new(), Vec::new()];
    for case in cases.iter().filter(|case| wanted.is_empty() || wanted.iter().any(|name| name == case.name)) {
        let (expected, by_hand) = (case.by_hand)();
        let times = [measure(backends[0], case, &expected)?, measure(backends[1], case, &expected)?];
        print!("| {} | {by_hand:.1} |", case.name);
        for (times, ratios) in times.iter().zip(&mut ratios) {
            ratios.push(times.one_thread / by_hand);
            print!(" {:.1} ({:.2}x) |", times.one_thread, times.one_thread / by_hand);
        }
        let [llvm, cranelift] = times;
        print!(" {:.1} | {:.1} |", llvm.all_threads, cranelift.all_threads);
        println!(" {:.2} | {:.2} |", llvm.compile, cranelift.compile);
    }
    let [llvm, cranelift] =
        ratios.map(|ratios| ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64));
    println!("| geometric mean | | {llvm:.2}x | {cranelift:.2}x | | | | |");
    let [llvm, cranelift] =
        backends.map(|backend| timed(COMPILES, || Function::compile(backend, SMALL_EXPRESSION)));
    llvm.0.and(cranelift.0)?;
    println!("| `a + b * c + 5` | | | | | | {:.2} | {:.2} |", llvm.1, cranelift.1);
    Ok(())
}

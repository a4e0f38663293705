//! Each pass, as text before and after. Programs are equal up to renaming.

mod fusion;
mod loops;
mod scalar;
mod whole;

use std::sync::{Arc, LazyLock};

use arcweld_ir::{HostFunction, Optimizer, Pass, Program};

static FUNCTIONS: LazyLock<Vec<Arc<HostFunction>>> = LazyLock::new(|| {
    vec![
        HostFunction::pure("slow", |x: i32| x > 0),
        HostFunction::volatile("random", || 4i32),
        HostFunction::pure("risky", |x: i32| u8::try_from(x).map(|x| x > 0)),
    ]
});

/// The parameters of every case that does not start with its own.
const PARAMS: &str = "|a: i32, c: i32, p: bool, q: bool, f: f64, n: opt[i32], t: opt[bool], s: i16, \
                      v: vec[i32], w: vec[i32], u: vec[i32], nested: vec[vec[i32]]|";

#[track_caller]
fn parse(case: &str) -> Program {
    let text = if case.starts_with('|') { case.to_owned() } else { format!("{PARAMS} {case}") };
    match Program::parse_with(&text, &*FUNCTIONS) {
        Ok(program) => program,
        Err(error) => panic!("{}", error.render("case", &text)),
    }
}

#[track_caller]
fn rewrites(passes: &[Pass], before: &str, after: &str) {
    let optimized = Optimizer::only(passes).optimize(&parse(before));
    assert!(optimized == parse(after), "{before}\nbecame\n{}\nand not\n{after}", optimized.body());
}

#[track_caller]
fn keeps(passes: &[Pass], case: &str) {
    rewrites(passes, case, case);
}

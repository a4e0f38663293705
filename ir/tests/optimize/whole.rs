//! All the passes together.

use arcweld_ir::{Binding, Expr, Kind, Lazy, Optimizer, Param, Pass, Program, Scalar, build, limits};

use crate::{keeps, parse, rewrites};

fn loops(program: &Program) -> usize {
    program.body().descendants().filter(|expr| matches!(expr.kind(), Kind::For(_))).count()
}

#[test]
fn a_chain_becomes_the_loop_that_backends_stage() {
    rewrites(
        Pass::ALL,
        "sum(map(filter(filter(v, |x| x > 0), |x| x < 2 * 5), |x| if(p, x * x, x)))",
        "result(@(vectorize: true) for(v, merger[i32, +], |b, i, x|
             if(x > 0 && x < 10, merge(b, select(p, x * x, x)), b)))",
    );
}

#[test]
fn a_pass_that_is_off_does_not_run() {
    let program = parse("sum(map(v, |x| x + 1))");
    assert_eq!(loops(&program.optimized()), 1);
    assert_eq!(loops(&Optimizer::default().without(Pass::FuseVertical).optimize(&program)), 2);
    keeps(&[], "let x = 1 + 2; sum(map(v, |y| x))");
}

#[test]
fn reductions_of_a_shared_map_become_one_loop() {
    let program = parse("let m = map(v, |x| x * a); {sum(m), sum(map(m, |x| x * x)), filter(m, |x| x > 0)}");
    assert_eq!(loops(&program.optimized()), 1);
}

#[test]
fn a_stream_keeps_its_parameters_and_ends_in_its_loop() {
    rewrites(
        Pass::ALL,
        "|out: batcher[i32], xs: column[i32], unused: i32| for(map(xs, |x| x + 1), out, |b, i, x| merge(b, x))",
        "|out: batcher[i32], xs: column[i32], unused: i32| @(vectorize: true) for(xs, out, |b, i, x| merge(b, x + 1))",
    );
}

#[test]
fn a_long_chain_of_lets_stays_shallow() {
    let x = Param::new("x", Scalar::I32);
    let mut bindings = vec![Binding::new("v", x.var())];
    for at in 0..2 * limits::MAX_DEPTH {
        bindings.push(Binding::new("v", bindings[at].var() * x.var()));
    }
    let last = bindings[bindings.len() - 1].var();
    let program = Program::new(vec![x], build::scope(bindings, last)).unwrap();
    let optimized = program.optimized();
    assert!(optimized.body().size() < program.body().size() && optimized.body().depth() < 100);
}

#[test]
fn a_program_at_the_depth_limit_is_still_optimized() {
    let x = Param::new("x", Scalar::I32);
    let arm = |rest: Expr, at: i32| {
        let quotient = || build::literal(at) / x.var();
        build::if_else(
            quotient().binary(arcweld_ir::BinaryOp::Gt, x.var()),
            quotient() + build::literal(0),
            rest,
        )
    };
    let body = (0..limits::MAX_DEPTH as i32 - 3).fold(x.var(), arm);
    let program = Program::new(vec![x], body).unwrap();
    assert!(program.optimized().body().size() < program.body().size());
}

#[test]
fn a_ladder_of_shared_handles_fuses_without_growing() {
    let numbers = [1i64, 2];
    let mut handle = Lazy::from(&numbers[..]);
    for _ in 0..100 {
        let left = Lazy::parse("map(v, |x| x * x)", &[("v", &handle)]).unwrap();
        handle = Lazy::parse("map(zip(l, v), |x| x.$0 - x.$1)", &[("l", &left), ("v", &handle)]).unwrap();
    }
    let optimized = handle.program().unwrap().0.optimized();
    assert_eq!(loops(&optimized), 1);
    assert!(optimized.body().size() < 600, "{optimized}");
}

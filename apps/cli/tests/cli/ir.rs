//! `arcweld ir`.

use crate::{Desk, assert_has, backends};

const DOT: &str = "|v: vec[i64], k: i64| result(for(v, merger[i64, +], |b, i, x| merge(b, x * 6L / k)))";

#[test]
fn programs_run_and_fail_on_each_backend() {
    let desk = Desk::with("p.weld", DOT);
    for backend in backends() {
        let run = |k| desk.run(&["ir", "run", "p.weld", "[1L, 2L, 3L]", k, "--backend", backend]);
        assert_eq!(run("-2L").output(), "-18L\n");
        run("0L").fails_with(&["division by zero"]);
        run("true").fails_with(&["argument k", "^"]);
    }
    desk.run(&["ir", "run", "p.weld"]).fails_with(&["takes 2 arguments"]);
}

#[test]
fn check_prints_the_type_or_points_at_the_fault() {
    let desk = Desk::with("bad.weld", "|x: i32|\n  x + y");
    assert_eq!(desk.run_with_input(&["ir", "check", "-"], DOT).output(), "|vec[i64], i64| -> i64\n");
    desk.run(&["ir", "check", "bad.weld"]).fails_with(&["bad.weld:2:7", "^"]);
    desk.run(&["ir", "check", "gone.weld"]).fails_with(&["gone.weld"]);
}

#[test]
fn show_prints_each_stage() {
    let desk = Desk::with("p.weld", "|x: i32| x * (40 + 2)");
    let show = |stage, backend| desk.run(&["ir", "show", "p.weld", "--stage", stage, "--backend", backend]);
    assert_has(&show("optimized", "auto").output(), &["x * 42"]);
    for backend in backends() {
        let own_stage = match backend {
            "cranelift" => ("clif", "imul"),
            "llvm" => ("llvm", "define"),
            _ => {
                show("asm", backend).fails_with(&["has no asm"]);
                continue;
            }
        };
        for (stage, word) in [own_stage, ("ssa", "mul"), ("asm", "ret")] {
            assert_has(&show(stage, backend).output(), &[word]);
        }
    }
}

#[test]
fn cudf_calls_the_library() {
    let desk = Desk::with("p.weld", "|x: i64| cudf[twice, i64](x)");
    desk.write("f.c", "void twice(long long *x, long long *out) { *out = 2 * *x; }");
    let mut compiler = std::process::Command::new("cc");
    assert!(
        compiler
            .current_dir(&desk.0)
            .args(["-shared", "-fPIC", "f.c", "-o", "f.so"])
            .status()
            .unwrap()
            .success()
    );
    for backend in backends() {
        let run = desk.run(&["ir", "run", "p.weld", "--library", "f.so", "--backend", backend, "21L"]);
        assert_eq!(run.output(), "42L\n");
    }
    desk.run(&["ir", "run", "p.weld", "21L"]).fails_with(&["twice"]);
    desk.run(&["ir", "run", "p.weld", "--library", "gone.so", "21L"]).fails_with(&["gone.so"]);
}

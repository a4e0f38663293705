//! Scripts, options, errors and EXPLAIN.

use std::io::Write;

use crate::{Desk, assert_has, backends};

const SUM: &str = "select sum(value * value + 5) as s from range(1000) where value % 2 = 1";

#[test]
fn each_backend_runs_compiled_code() {
    let desk = Desk::new();
    for backend in backends() {
        let run = |sql: &str| desk.run(&["--backend", backend, "-c", sql]).output();
        assert_eq!(run(SUM), "s\n166669000\n");
        assert_has(&run(&format!("explain {SUM}")), &["ArcweldExec", "Filter", "Aggregate"]);
        assert_has(&run(&format!("explain verbose {SUM}")), &["for(", "merge("]);
        assert_has(&run(&format!("explain analyze {SUM}")), &[&format!("backend={backend}"), "compile"]);
    }
}

#[test]
fn off_is_stock_datafusion() {
    let output = Desk::new().run(&["--backend", "off", "-c", SUM, "-c", &format!("explain {SUM}")]).output();
    assert_has(&output, &["s\n166669000\n", "AggregateExec"]);
    assert!(!output.contains("Arcweld"));
}

#[test]
fn errors_are_clear_on_each_backend() {
    let cases = [
        ("select sum(10 / (value - 7)) from range(100)", "zero"),
        ("select max(cast(value as tinyint)) from range(1000)", "cast"),
        ("select cast('x' || value as int) from range(3)", "cast"),
        ("selec 1", "selec"),
        ("select 'open", "Unterminated"),
        ("select nothing from range(3)", "nothing"),
        ("select * from nowhere", "nowhere"),
    ];
    let desk = Desk::new();
    for backend in backends().chain(["auto", "off"]) {
        for (sql, word) in cases {
            let run = desk.run(&["--backend", backend, "-c", sql]);
            run.fails_with(&[word]);
            assert_eq!(run.stdout, "");
        }
    }
}

#[test]
fn scripts_run_in_the_order_given_and_stop_at_an_error() {
    let desk = Desk::with("a.sql", "\u{feff}insert into t values (2);\r\n-- done\r\n");
    let create = "create table t as select 1 as x; set datafusion.execution.batch_size = 100";
    let run = desk.run(&[
        "-c",
        create,
        "-f",
        "a.sql",
        "-c",
        "select sum(x) s from t; drop table t; oops; select 9",
    ]);
    run.fails_with(&["oops"]);
    assert_eq!(run.stdout, "count\n1\ns\n3\n");
    desk.run(&["-f", "missing.sql"]).fails_with(&["missing.sql"]);
}

#[test]
fn semicolons_in_text_and_comments_end_nothing() {
    let script = "select 'é;\n;' as \"a;\"; -- b;\n/* c;\n */ ;; select $$;$$ d -- e;\n, 2 f";
    assert_eq!(Desk::new().run_with_input(&[], script).output(), "a;\n\"é;\n;\"\nd,f\n;,2\n");
}

#[test]
fn timing_follows_each_statement_on_standard_error() {
    let run = Desk::new().run(&["--timing", "--format", "none", "-c", "select 1; create view v as select 2"]);
    let time = |line: &str| line.strip_prefix("time: ")?.strip_suffix(" ms")?.parse::<f64>().ok();
    assert_eq!(run.stderr.lines().filter_map(time).count(), 2, "{run:?}");
    assert_eq!(run.output(), "");
}

#[test]
fn resources_are_limited() {
    let desk = Desk::new();
    let partitions = desk.run(&["--threads", "3", "-c", "show datafusion.execution.target_partitions"]);
    assert_has(&partitions.output(), &["target_partitions,3"]);
    let hungry = "select cardinality(array_agg(value)) from range(1000000)";
    desk.run(&["--memory-limit", "1MB", "-c", hungry]).fails_with(&["Resources exhausted"]);
    for (option, value) in [("--memory-limit", "lots"), ("--threads", "0"), ("--backend", "gcc")] {
        desk.run(&[option, value, "-c", "select 1"]).fails_with(&[option, value]);
    }
}

#[test]
fn tables_are_listed_and_described() {
    let desk = Desk::with("a.csv", "x,y\n1,b\n");
    let run = desk.run(&[
        "--table",
        "Sales=a.csv",
        "-c",
        "create view v as select 1; SHOW  TABLES; describe Sales",
    ]);
    let expected = "table_name,table_type\nsales,BASE TABLE\nv,VIEW\n\
                    column_name,data_type,is_nullable\nx,Int64,YES\ny,Utf8View,YES\n";
    assert_eq!(run.output(), expected);
}

#[test]
fn huge_statements_get_an_answer_or_a_refusal() {
    let desk = Desk::new();
    let nested = format!("select {}1{}", "(".repeat(100_000), ")".repeat(100_000));
    let chain = format!("select value{} from range(3)", "+1".repeat(200_000));
    let unions = format!("select 1, 2{}", " union all select 1, 2".repeat(20_000));
    for sql in [nested, chain, unions] {
        desk.run_with_input(&[], &sql).fails_with(&["limit"]);
    }
    let list = format!("select 7 in (0{}) as found", ", 7".repeat(30_000));
    assert_eq!(desk.run_with_input(&[], &list).output(), "found\ntrue\n");
}

#[test]
fn a_backend_that_fails_to_compile_leaves_the_answer_right() {
    for backend in backends().filter(|backend| *backend != "interp") {
        let desk = Desk::new();
        let mut child = desk.command(&["--backend", backend]).spawn().unwrap();
        // A compile fails if it cannot write its names for `perf`.
        let obstacle = format!("/tmp/perf-{}.map", child.id());
        std::fs::create_dir(&obstacle).unwrap();
        let script = format!(
            "set arcweld.perf_map = true; {SUM}; select compile_failures > 0 as failed from arcweld_counters();
             set arcweld.perf_map = false; explain analyze {SUM}"
        );
        child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        std::fs::remove_dir(obstacle).unwrap();
        assert_has(&output, &["s\n166669000\nfailed\ntrue\n", &format!("backend={backend}")]);
    }
}

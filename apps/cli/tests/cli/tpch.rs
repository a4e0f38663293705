//! The demo, and the main job on its files.

use arcweld_bench::Suite;

use crate::{Desk, assert_has, backends};

#[test]
fn q1_and_q6_run_compiled_from_parquet() {
    let desk = Desk::new();
    let demo = desk
        .run(&["demo", "--scale", "0.001", "--data", ".", "--runs", "1", "--query", "q01,q03,q06"])
        .output();
    assert_has(&demo, &["| q01", "| q06", "stock", "geometric mean", "Every answer matches"]);
    for query in Suite::Tpch.select(&["q01".into(), "q06".into()]).unwrap() {
        let run = |backend, sql: &str| {
            desk.run(&["--backend", backend, "--table", "lineitem=tpch-0.001/lineitem.parquet", "-c", sql])
                .output()
        };
        let stock = run("off", &query.sql);
        for backend in backends() {
            assert_eq!(run(backend, &query.sql), stock);
            let plan = run(backend, &format!("explain analyze {}", query.sql));
            assert_has(&plan, &["ArcweldExec", &format!("backend={backend}")]);
            assert!(!plan.contains("FilterExec") && !plan.contains("AggregateExec"), "{plan}");
        }
    }
}

//! `COPY TO` is all or nothing.

use crate::Desk;

fn entries(desk: &Desk) -> Vec<String> {
    let entries = walkdir::WalkDir::new(&desk.0).min_depth(1).sort_by_file_name().into_iter();
    entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect()
}

#[test]
fn a_failed_copy_leaves_what_was_there() {
    let failing = "(select 1 / (value - 50000) as x, value % 2 as k from range(60000))";
    for name in ["out.csv", "out.parquet", "out.json", "out.arrow"] {
        let desk = Desk::with(name, "good");
        desk.run(&["-c", &format!("copy {failing} to '{name}'")]).fails_with(&["zero"]);
        desk.run(&["-c", &format!("explain analyze copy {failing} to '{name}'")]).fails_with(&["zero"]);
        desk.run(&["-c", &format!("copy {failing} to 'new/' stored as csv partitioned by (k)")])
            .fails_with(&["zero"]);
        assert_eq!((entries(&desk), desk.read(name)), (vec![name.into()], b"good".into()));
    }
}

#[test]
fn a_copy_can_replace_the_file_that_it_reads() {
    for name in ["t.csv", "t.parquet", "t.json", "t.arrow", "a b/c[1]/t.parquet"] {
        let desk = Desk::new();
        let script = format!(
            "copy (select 1 as x) to '{name}'; copy (select x + 1 as x from '{name}') to '{name}'; \
             select max(x) as x from '{name}'"
        );
        assert_eq!(desk.sql(&script), "count\n1\ncount\n1\nx\n2\n");
        assert_eq!(entries(&desk), name.split('/').collect::<Vec<_>>());
    }
}

#[test]
fn partitions_read_back_as_columns() {
    let desk = Desk::new();
    desk.sql(
        "copy (select value v, value % 2 k from range(4)) to 'out/' stored as parquet partitioned by (k)",
    );
    assert_eq!(desk.sql("select k, sum(v) s from './out' group by k order by k"), "k,s\n0,2\n1,4\n");
}

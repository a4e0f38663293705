//! Formats, and streaming.

use std::io::Read;

use crate::{Desk, assert_has};

const ROWS: &str = "select * from (values (1, 'a,\"b\"', [1, null]), (null, 'é\n', null)) t(n, s, l)";

fn print(format: &str, sql: &str) -> String {
    Desk::new().run(&["--format", format, "-c", sql]).output()
}

#[test]
fn each_format_shows_every_value() {
    assert_eq!(print("csv", ROWS), "n,s,l\n1,\"a,\"\"b\"\"\",\"[1, NULL]\"\n,\"é\n\",\n");
    let objects = [r#"{"n":1,"s":"a,\"b\"","l":[1,null]}"#, r#"{"n":null,"s":"é\n","l":null}"#];
    assert_eq!(print("ndjson", ROWS), objects.join("\n") + "\n");
    assert_eq!(print("json", ROWS), format!("[\n{}\n]\n", objects.join(",\n")));
    let table = "\
+------+-------+-----------+
|    n | s     | l         |
+------+-------+-----------+
|    1 | a,\"b\" | [1, NULL] |
| NULL | é\\n   | NULL      |
+------+-------+-----------+
";
    assert_eq!(print("table", ROWS), table);
}

#[test]
fn no_rows_is_still_a_result() {
    let none = "select 1 as a where false";
    assert_eq!(print("csv", none), "a\n");
    assert_eq!(print("json", none), "[]\n");
    assert_eq!(print("ndjson", none), "");
    assert_has(&print("table", none), &["| a |"]);
}

#[test]
fn many_batches_make_one_result() {
    let many = "select * from range(20000)";
    assert_eq!(print("csv", many).lines().count(), 20_001);
    assert_eq!(print("table", many).lines().count(), 20_004);
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&print("json", many)).unwrap().len(), 20_000);
}

#[test]
fn none_computes_every_row() {
    Desk::new()
        .run(&["--format", "none", "-c", "select 1 / (value - 19999) from range(20000)"])
        .fails_with(&["zero"]);
}

#[test]
fn a_closed_pipe_ends_the_result_and_not_the_script() {
    for format in ["csv", "json", "ndjson", "table"] {
        let desk = Desk::new();
        let script = "select * from range(1000000000000); copy (select 1 a) to 'after.csv'";
        let mut child = desk.command(&["--format", format, "-c", script]).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
        assert_eq!(desk.read("after.csv"), b"a\n1\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let output = Desk::new().command(&["-c", "select 1"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["cannot write the result"]);
}

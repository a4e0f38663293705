//! Finding files, and formats other than CSV.

use crate::Desk;

#[test]
fn missing_and_corrupt_files_are_named() {
    let desk = Desk::new();
    desk.run(&["--table", "t=gone.parquet", "-c", "select 1"]).fails_with(&["gone.parquet", "No such file"]);
    for name in ["gone.csv", "gone.tsv", "gone.jsonl", "gone/*.parquet"] {
        desk.run(&["-c", &format!("select * from '{name}'")]).fails_with(&[name, "o such file"]);
    }
    for (name, options) in
        [("t.parquet", ""), ("t.arrow", ""), ("t.csv.gz", "stored as csv options (compression gzip)")]
    {
        desk.sql(&format!("copy (select * from range(5000)) to '{name}' {options}"));
        let whole = desk.read(name);
        for broken in [&whole[..whole.len() / 2], &whole[..0], b"not what it says"] {
            desk.write(name, broken);
            desk.run(&["-c", &format!("select sum(value) from '{name}'")]).fails_with(&[name]);
        }
    }
}

#[test]
fn compressed_files_and_upper_case_extensions_are_read() {
    let desk = Desk::new();
    let cases = [
        ("A.CSV.GZ", "csv options (compression gzip)"),
        ("b.csv.zst", "csv options (compression zstd)"),
        ("c.jsonl.gz", "json options (compression gzip)"),
        ("D.PARQUET", "parquet"),
        ("e.feather", "arrow"),
    ];
    for (name, format) in cases {
        desk.sql(&format!("copy (select * from range(5)) to '{name}' stored as {format}"));
        assert_eq!(desk.sql(&format!("select sum(value) s from '{name}'")), "s\n10\n");
    }
}

#[test]
fn folders_and_globs_join_their_files_by_column_name() {
    for format in ["parquet", "csv", "json"] {
        let desk = Desk::with("d/README.txt", "about\n");
        desk.write("d/_SUCCESS", "");
        desk.sql(&format!(
            "copy (select 1 a, 2 b) to 'd/x.{format}'; copy (select 4 c, 3 b) to 'd/in/y.{format}'"
        ));
        for location in ["d".into(), format!("d/**/*.{format}")] {
            let run =
                desk.run(&["--table", &format!("t={location}"), "-c", "select a, b, c from t order by b"]);
            assert_eq!(run.output(), "a,b,c\n1,2,\n,3,4\n");
        }
    }
}

#[test]
fn an_unclear_format_is_refused() {
    let desk = Desk::with("d/a.csv", "x\n1\n");
    desk.write("d/b.json", "{}");
    desk.write("data.log", "x\n1\n");
    desk.run(&["-c", "select * from 'd/'"]).fails_with(&["a.csv", "b.json", "glob"]);
    desk.run(&["-c", "select * from 'data.log'"]).fails_with(&["--input-format"]);
    assert_eq!(desk.run(&["--input-format", "csv", "-c", "select * from 'data.log'"]).output(), "x\n1\n");
}

#[test]
fn json_is_lines_or_one_array() {
    let objects = [r#"{"z": 1, "a": "x"}"#, r#"{"z": 2.5, "id": 18446744073709551615}"#];
    let forms = [
        objects.join("\n"),
        objects.join("\r\n\r\n"),
        format!("\u{feff} [\n  {}\n]\n", objects.join(",\n  ")),
    ];
    for text in forms {
        assert_eq!(
            Desk::with("t.json", text).sql("select * from 't.json'"),
            "z,a,id\n1.0,x,\n2.5,,18446744073709551615\n"
        );
    }
    let late = "{\"a\": null}\n".repeat(1500) + "{\"a\": 7}\n";
    assert_eq!(
        Desk::with("t.ndjson", late).sql("select count(*) n, sum(a) s from 't.ndjson'"),
        "n,s\n1501,7\n"
    );
    for broken in
        [r#"[{"a": 1}, {"a": 2}"#, r#"{"a": 1} {"a": "#, "[1, 2]", r#"{"a": 1} {"a": {"b": 1}}"#, ""]
    {
        Desk::with("t.json", broken).run(&["-c", "select * from 't.json'"]).fails_with(&["t.json"]);
    }
}

#[test]
fn mixed_case_columns_need_no_quotes() {
    let desk = Desk::with(
        "t.csv",
        "Region,Date,Count,count2\né,2020-01-01,2,0\né,2021-01-01,3,0\nb,2019-01-01,4,0\n",
    );
    let sql = "select region, count(*) n, sum(T.COUNT) s from 't.csv' t\n\
               where Region = 'é' and t.date >= date '2020-01-01' group by region order by max(count), REGION";
    assert_eq!(desk.sql(sql), "Region,n,s\né,2,5\n");
    assert_eq!(desk.sql("select -count as count from 't.csv' order by count limit 1"), "count\n-4\n");
    let join = "select count(*) n from 't.csv' a join 't.csv' b using (region)";
    assert_eq!(desk.sql(join), "n\n5\n");
    desk.run(&["-c", "select \"region\" from 't.csv'"]).fails_with(&["Region"]);
}

//! CSV as people save it.

use crate::{Desk, Run, assert_has};

fn query(text: impl AsRef<[u8]>, options: &[&str], sql: &str) -> Run {
    Desk::with("t.csv", text)
        .run(&[options, &["--format", "ndjson", "--table", "t=t.csv", "-c", sql]].concat())
}

fn rows(text: impl AsRef<[u8]>, options: &[&str]) -> Run {
    query(text, options, "select * from t")
}

/// The type and the values of a column that holds these fields.
fn column(fields: &[&str], options: &[&str]) -> (String, String) {
    let text: String = fields.iter().map(|field| format!("k;{field}\n")).collect();
    let output =
        query(format!("k;v\n{text}"), options, "select arrow_typeof(v) t, cast(v as text) v from t").output();
    let rows: Vec<serde_json::Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let values: Vec<&str> = rows.iter().map(|row| row["v"].as_str().unwrap_or("-")).collect();
    (rows[0]["t"].as_str().unwrap().into(), values.join(" "))
}

#[test]
fn every_dialect_reads_like_the_clean_file() {
    let utf16: Vec<u8> = "\u{feff}k,v\na,1\né,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: &[(&[u8], &[&str])] = &[
        ("k,v\na,1\né,2\n".as_bytes(), &[]),
        ("k;v\na;1\né;2".as_bytes(), &[]),
        ("k\tv\ra\t1\ré\t2\r".as_bytes(), &[]),
        ("k|v\na|1\né|2\n".as_bytes(), &[]),
        ("\u{feff}\"k\",\"v\"\r\n\"a\",\"1\"\r\n\"é\",\"2\"\r\n".as_bytes(), &[]),
        ("\nk,v\n\na,1\n  \né,2\n\n".as_bytes(), &[]),
        ("k, v\na, 1\né, 2\n".as_bytes(), &[]),
        ("k,v\na,1,\né,2,\n".as_bytes(), &[]),
        ("k,v\na,1\nk,v\né,2\n".as_bytes(), &[]),
        ("Sales report\n\nk,v\na,1\né,2\n".as_bytes(), &[]),
        ("Sales, by key;\n;\nk;v\na;1\né;2\n".as_bytes(), &[]),
        ("Sales,2020\nk,v\na,1\né,2\n".as_bytes(), &["--skip", "1"]),
        ("k:v\n'a':1\né:2\n".as_bytes(), &["--separator", ":", "--quote", "'"]),
        (b"k,v\na,1\n\xe9,2\n", &["--encoding", "windows-1252"]),
        (&utf16, &["--encoding", "utf-16"]),
    ];
    for (text, options) in cases {
        let expected = "{\"k\":\"a\",\"v\":1}\n{\"k\":\"é\",\"v\":2}\n";
        assert_eq!(rows(text, options).output(), expected, "{}", String::from_utf8_lossy(text));
    }
    assert_eq!(Desk::with("t.tsv", "a,b\tc\n1,x\t2\n").sql("select c from 't.tsv'"), "c\n2\n");
    assert_eq!(rows("name\nSmith; J\nLee\n", &[]).output(), "{\"name\":\"Smith; J\"}\n{\"name\":\"Lee\"}\n");
}

#[test]
fn other_separators_in_the_text_do_not_mislead() {
    for (text, first_row) in [
        ("price, net;tax\n1,5;2,5\n3,5;4,5\n", r#"{"price, net":1.5,"tax":2.5}"#),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", r#"{"id":1,"tags":"a;b;c"}"#),
        ("url;n\nhttp://a/b/c;1\nhttp://d/e/f;2\n", r#"{"url":"http://a/b/c","n":1}"#),
        ("#;name\n1;a\n2;b\n", r##"{"#":1,"name":"a"}"##),
        ("full name\nAnn Lee\nJo Ng\n", r#"{"full name":"Ann Lee"}"#),
    ] {
        assert_eq!(rows(text, &[]).output().lines().next(), Some(first_row));
    }
}

#[test]
fn values_keep_their_meaning() {
    let cases: &[(&[&str], &[&str], &str, &str)] = &[
        (&["3", "NA", "", " 5 "], &[], "Int64", "3 - - 5"),
        (&["NA", "FR", ""], &[], "Utf8View", "NA FR -"),
        (&["NA", "?"], &["--null", "?"], "Utf8View", "NA -"),
        (&["1", "-999"], &["--null", "-999"], "Int64", "1 -"),
        (&["10001", "07030"], &[], "Utf8View", "10001 07030"),
        (&["07030"], &["--type", "V=bigint"], "Int64", "7030"),
        (&["1.50"], &["--type", "v=text"], "Utf8View", "1.50"),
        (&["1.5", "2"], &["--type", "v=decimal(5,2)"], "Decimal128(5, 2)", "1.50 2.00"),
        (&["+4930123456"], &[], "Utf8View", "+4930123456"),
        (&["1", "12345678901234567890123"], &[], "Decimal128(38, 0)", "1 12345678901234567890123"),
        (&["0", "0.5", "-1e3", "NaN"], &[], "Float64", "0.0 0.5 -1000.0 NaN"),
        (&["12e34567"], &[], "Utf8View", "12e34567"),
        (&["192.168.100.200"], &[], "Utf8View", "192.168.100.200"),
        (&["1,5", "1.234,25"], &[], "Float64", "1.5 1234.25"),
        (&["7", "1,234,567"], &[], "Int64", "7 1234567"),
        (&["1,234"], &[], "Utf8View", "1,234"),
        (&["1,234"], &["--decimal", ","], "Float64", "1.234"),
        (&["TRUE", "false"], &[], "Boolean", "true false"),
        (&["2024-02-29"], &[], "Date32", "2024-02-29"),
        (&["01/02/2024", "31/12/2024"], &[], "Date32", "2024-02-01 2024-12-31"),
        (&["01/02/2024"], &[], "Utf8View", "01/02/2024"),
        (&["01/02/2024"], &["--date-format", "%m/%d/%Y"], "Date32", "2024-01-02"),
        (
            &["9999-12-31", "2024-01-02 03:04"],
            &[],
            "Timestamp(µs)",
            "9999-12-31T00:00:00 2024-01-02T03:04:00",
        ),
        (&["2024-01-02T03:04:05.123456789"], &[], "Timestamp(ns)", "2024-01-02T03:04:05.123456789"),
        (&["2024-01-02T03:04:05+01:00"], &[], "Timestamp(µs, \"UTC\")", "2024-01-02T02:04:05Z"),
    ];
    for &(fields, options, ty, values) in cases {
        assert_eq!(column(fields, options), (ty.into(), values.into()), "{fields:?}");
    }
}

#[test]
fn a_row_far_down_decides_the_type() {
    let last = |early: &str, late: &str, sql| {
        query(format!("k,v\n{}k,{late}\n", format!("k,{early}\n").repeat(1500)), &[], sql)
    };
    assert_eq!(last("", "7", "select count(v) n, sum(v) s from t").output(), "{\"n\":1,\"s\":7}\n");
    assert_eq!(last("1", "1.5", "select sum(v) s from t").output(), "{\"s\":1501.5}\n");
    let text = last("1", "soon", "select count(v) n, max(v) m from t");
    assert_has(&text.stderr, &["column `v`", "`soon`", "--null"]);
    assert_eq!(text.output(), "{\"n\":1501,\"m\":\"soon\"}\n");
}

#[test]
fn guesses_are_told() {
    assert_has(&rows("Report\nk,v\na,1\n", &[]).stderr, &["title", "--skip"]);
    assert_has(&rows("d\n01/02/2024\n", &[]).stderr, &["01/02/2024", "--date-format"]);
    assert_has(&rows("k;v\na;1,234\n", &[]).stderr, &["1,234", "--decimal"]);
    assert_has(&rows("k,v\n,kg\na,1\nb,2\n", &[]).stderr, &["column `v`", "`kg`"]);
    assert_has(&rows("k,v\na,1\n,\n", &[]).stderr, &["nothing but separators"]);
    assert_eq!(rows("k,v\na,1\nb,NA\n", &[]).stderr, "");
}

#[test]
fn a_file_with_quoted_line_breaks_is_shared_between_threads() {
    let note = format!("\"{}\"", "not,a row\r\n".repeat(100));
    let text: String = (0..16_000).map(|number| format!("{number},{note}\r\n")).collect();
    let sql = "select count(*) n, sum(k) s, min(octet_length(v)) l from t";
    let desk = Desk::with("t.csv", format!("k,v\r\n{text}"));
    let output = desk
        .run(&["--threads", "3", "--table", "t=t.csv", "-c", sql, "-c", &format!("explain {sql}")])
        .output();
    assert_has(&output, &["n,s,l\n16000,127992000,1100\n", "partition_sizes=3"]);
}

#[test]
fn what_cannot_be_read_names_its_cause_and_its_cure() {
    let cases: &[(&[u8], &[&str], &[&str])] = &[
        (b"k,v\na,1\nb\n", &[], &["line 3", "--pad-rows"]),
        (b"k,v\r\n\r\n\"a\r\nb\",1\r\nb,2,3\r\n", &[], &["line 5", "3 fields", "--separator"]),
        (b"k,v\na,\"1\nb,2\n", &[], &["line 2", "never closed", "--quote"]),
        (b"k,v\na,1\n\xe9,2\n", &[], &["line 3", "--encoding"]),
        (b"\xff\xfek\0\n\0", &[], &["--encoding"]),
        (b"a,1\nb,2\n", &[], &["--header"]),
        (b"k,v\na,x\n", &["--type", "v=int"], &["line 2", "`x`", "--type"]),
        (b"k,v\na,1.25\n", &["--type", "v=decimal(5,1)"], &["`1.25`"]),
        (b"", &[], &["no rows"]),
    ];
    for (text, options, words) in cases {
        rows(text, options).fails_with(&[words, &["t.csv"][..]].concat());
    }
}

#[test]
fn options_settle_headers_and_short_rows() {
    assert_eq!(rows("a,1\n", &["--header", "false"]).output(), "{\"column_1\":\"a\",\"column_2\":1}\n");
    assert_eq!(rows("k,2020\na,1\n", &["--header", "true"]).output(), "{\"k\":\"a\",\"2020\":1}\n");
    assert_eq!(rows("k,v\na\n", &["--pad-rows"]).output(), "{\"k\":\"a\",\"v\":null}\n");
    assert_eq!(rows(",k,k\n0,a,b\n", &[]).output(), "{\"column_1\":0,\"k\":\"a\",\"k_3\":\"b\"}\n");
    assert_eq!(query("k,v\n", &[], "select count(*) n from t").output(), "{\"n\":0}\n");
}

//! The cases that stock DataFusion gets wrong, and that plans which were right stay as they are.

use std::sync::Arc;

use arcweld::{BackendChoice, Filter, built_in_backends};
use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use datafusion::error::DataFusionError;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType};

use crate::slt::{Database, run_file};
use crate::support::{answer, session, text};

const FILES: [&str; 2] = ["corrections.slt", "correction_variants.slt"];

/// Enough for several batches, and for joins to be reordered.
const COPIES: usize = 5000;

/// Repeats the rows of each table but the subqueries' `u`, and gives each row of a result once.
struct Large(Database);

#[async_trait]
impl AsyncDB for Large {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let mut output = self.0.run(sql).await?;
        if let Some((table, _)) = sql.strip_prefix("CREATE TABLE ").and_then(|rest| rest.split_once('('))
            && table != "u"
        {
            self.0
                .run(&format!("INSERT INTO {table} SELECT {table}.* FROM {table}, range({COPIES})"))
                .await?;
        }
        if let DBOutput::Rows { rows, .. } = &mut output {
            rows.dedup();
        }
        Ok(output)
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test]
async fn tiny_tables_get_right_answers() {
    let packed = built_in_backends().iter().map(|backend| (*backend, "true"));
    for (backend, packs) in packed.chain([(BackendChoice::Auto, "true"), (BackendChoice::Auto, "false")]) {
        for file in FILES {
            let ctx = session(backend, &[("arcweld.pack_tables", packs)]);
            run_file(file, || Database(ctx.clone()), backend.name()).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_tables_get_right_answers() {
    for backend in [&[BackendChoice::Auto], built_in_backends()].concat() {
        for file in FILES {
            let ctx = session(backend, &[]);
            run_file(file, || Large(Database(ctx.clone())), backend.name()).await;
        }
    }
}

#[tokio::test]
async fn plans_that_were_right_are_unchanged() {
    let options = [("datafusion.explain.logical_plan_only", "true"), ("arcweld.pack_tables", "false")];
    let sessions = [BackendChoice::Off, BackendChoice::Auto].map(|backend| session(backend, &options));
    for ctx in &sessions {
        answer(ctx, "CREATE TABLE t(id INT NOT NULL, a INT, b INT, s VARCHAR)").await;
    }
    for query in [
        "SELECT TRY_CAST(a AS TINYINT) FROM t WHERE b > 0",
        "SELECT id FROM t WHERE TRY_CAST(a AS BIGINT) > 5 AND CAST(b AS TINYINT) < 5",
        "SELECT id FROM t WHERE CASE WHEN a / b > 0 THEN a / 2 > b ELSE false END",
        "SELECT CASE WHEN b <> 0 THEN a / b END FROM t",
        "SELECT id FROM t WHERE a NOT IN (SELECT b FROM t) AND NOT (id = 1 OR b IN (SELECT a FROM t))",
        "SELECT id FROM t WHERE id = 1 OR a IN (SELECT b FROM t u WHERE u.id = t.id)",
        "SELECT id FROM t WHERE a = 1 OR id NOT IN (SELECT id FROM t)",
        "SELECT id FROM (SELECT * FROM t WHERE a / b > 0) WHERE a + b > 5 AND substr(s, 1, 2) = 'ab'",
    ] {
        let explain = format!("EXPLAIN {query}");
        assert_eq!(text(&sessions[1], &explain).await, text(&sessions[0], &explain).await);
    }
}

#[tokio::test]
async fn a_top_k_tells_the_zeros_apart_whatever_runs_it() {
    let zeros =
        "SELECT value AS id, CASE WHEN value < 300 THEN 0e0 ELSE '-0'::DOUBLE END AS x FROM range(302)";
    for (backend, partitions) in [(BackendChoice::Auto, "1"), (built_in_backends()[0], "2")] {
        let options = [
            ("datafusion.execution.batch_size", "50"),
            ("datafusion.execution.target_partitions", partitions),
        ];
        let ctx = session(backend, &options);
        let expected = text(&ctx, "SELECT * FROM (VALUES (300), (301), (0)) t(id)").await;
        // A list as a key, or a key that the input is sorted by, leaves the sort to DataFusion.
        for keys in ["x, id", "x, [id]", "[id < 0], -x::REAL DESC, id", "id / 400, x, id"] {
            let sql = format!("SELECT id FROM ({zeros}) ORDER BY {keys} LIMIT 3");
            assert_eq!(text(&ctx, &sql).await, expected, "{sql}");
        }
    }
}

#[test]
fn a_lone_expression_is_corrected_too() {
    let column = |values: [i32; 3]| Arc::new(Int32Array::from_iter_values(values)) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("a", column([300, 7, 9])), ("b", column([0, 2, 3]))]).unwrap();
    for condition in ["TRY_CAST(a AS TINYINT) > -5", "CASE WHEN b <> 0 THEN a / b > 2 ELSE false END"] {
        let selected = Filter::compile(&batch.schema(), condition).unwrap().select(&batch).unwrap();
        assert_eq!(selected.values(), &[1, 2], "{condition}");
    }
}

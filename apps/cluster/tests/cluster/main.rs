//! A scheduler and two executor processes on loopback, against stock DataFusion in one process.

#![cfg(feature = "cranelift")]

mod local;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use arcweld::BackendChoice::{self, Cranelift, Off};
use arcweld_bench::{Answer, Likeness, Mode, Query, RowOrder, Suite, Tables, generate_tpch};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::SessionContext;
use local::LocalCluster;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_arcweld-cluster");

/// Small tables are then shuffled as large ones are.
const SHUFFLED: [&str; 5] = [
    "datafusion.optimizer.repartition_file_min_size = 1",
    "datafusion.optimizer.hash_join_single_partition_threshold = 0",
    "datafusion.optimizer.hash_join_single_partition_threshold_rows = 0",
    "ballista.optimizer.broadcast_join_threshold_bytes = 0",
    "ballista.optimizer.broadcast_join_threshold_rows = 0",
];

struct Trial {
    cluster: LocalCluster,
    remote: SessionContext,
    stock: SessionContext,
    _data: TempDir,
}

impl Trial {
    /// With two threads, a task has two of its stage's five partitions.
    async fn new(backends: [BackendChoice; 2], options: &[&str], settings: &[&str]) -> Trial {
        let data = TempDir::new().unwrap();
        generate_tpch(&data.path().join("tpch"), 0.005).unwrap();
        let tables = Tables::open(&data.path().join("tpch"), Mode::Parquet, 2, |_| true).await.unwrap();
        let cluster = LocalCluster::start(Path::new(PROGRAM), &backends, 2, options).unwrap();
        let remote = cluster.session(&tables, 5).await.unwrap();
        for setting in settings {
            remote.sql(&format!("SET {setting}")).await.unwrap();
        }
        Trial { cluster, remote, stock: tables.session(Off).await.unwrap().0, _data: data }
    }

    async fn check(&self, sql: &str, answer: &Answer) {
        let expected = Answer::of(&self.stock, sql).await.unwrap();
        // Ballista has no string views.
        expected.compare(answer, RowOrder::of(sql).unwrap(), Likeness::Loose).expect(sql);
    }

    async fn check_all(&self, queries: &[Query]) {
        for Query { sql, .. } in queries {
            self.check(sql, &Answer::of(&self.remote, sql).await.expect(sql)).await;
        }
    }

    async fn analyzed(&self, sql: &str) -> String {
        let plan = Answer::of(&self.remote, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap();
        pretty_format_batches(&plan.batches).unwrap().to_string()
    }

    /// Whether any task of a query gives rows to compiled code.
    async fn is_compiled(&self, sql: &str) -> bool {
        self.analyzed(sql).await.split("compiled_rows=").skip(1).any(|count| !count.starts_with('0'))
    }
}

fn tpch() -> Vec<Query> {
    Suite::Tpch.queries().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn all_of_tpch_runs_in_compiled_stages() {
    let trial = Trial::new([Cranelift; 2], &[], &[]).await;
    trial.check_all(&tpch()).await;
    for query in tpch() {
        assert!(trial.is_compiled(&query.sql).await, "{}", query.name);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stock_executors_and_ours_share_shuffled_stages() {
    let outer_joins = [
        "SELECT c_custkey, count(o_orderkey) FROM customer LEFT JOIN orders ON c_custkey = o_custkey GROUP BY 1",
        "SELECT c_custkey, median(o_totalprice::double), count(n_name) FROM customer \
         LEFT JOIN orders ON c_custkey = o_custkey FULL JOIN nation ON c_custkey = n_nationkey GROUP BY 1",
        "SELECT o_orderkey, rank() OVER (PARTITION BY o_custkey ORDER BY o_orderdate) FROM orders",
    ];
    let others = outer_joins.map(|sql| Query { name: String::new(), sql: sql.into() });
    let trial = Trial::new([Cranelift, Off], &["--memory-limit=0"], &SHUFFLED).await;
    trial.check_all(&tpch()).await;
    trial.check_all(&others).await;
    trial.remote.sql("SET datafusion.optimizer.prefer_hash_join = true").await.unwrap();
    trial.check_all(&others).await;
    assert!(trial.is_compiled(&tpch()[4].sql).await);
    assert!(trial.cluster.work.path().join("2").read_dir().unwrap().next().is_some(), "stock ran no task");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_scheduler_orders_joins_only_where_ballista_adapts_them() {
    let thinned = "SELECT count(*) FROM part, (SELECT l_partkey, avg(l_quantity) AS mean FROM lineitem GROUP BY 1) \
                   WHERE p_partkey = l_partkey AND p_size = 7 AND mean > p_size";
    let others = [
        thinned,
        "SELECT count(*), count(l_tax) FROM part LEFT JOIN lineitem ON p_partkey = l_partkey AND l_quantity > 49",
        "SELECT count(*) FROM lineitem FULL JOIN supplier ON l_suppkey = s_suppkey + 9 JOIN nation ON s_nationkey = n_nationkey",
        "SELECT count(*) FROM part WHERE p_partkey NOT IN (SELECT nullif(l_partkey, 0) FROM lineitem WHERE l_quantity > 49)",
        "SELECT count(*) FROM part WHERE p_partkey NOT IN (SELECT nullif(l_partkey, 5) FROM lineitem WHERE l_partkey < 9)",
    ];
    let others = others.map(|sql| Query { name: String::new(), sql: sql.into() });
    let trial = Trial::new([Cranelift; 2], &[], &SHUFFLED).await;
    for (is_adaptive, scans) in [(true, 2), (false, 1)] {
        trial.remote.sql(&format!("SET ballista.planner.adaptive.enabled = {is_adaptive}")).await.unwrap();
        trial.check_all(&others).await;
        // Our order reads `part` once more, to thin the rows that are grouped.
        let plan = trial.analyzed(thinned).await;
        assert_eq!(plan.lines().filter(|line| line.contains("part.parquet")).count(), scans, "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_outlives_a_killed_executor() {
    let mut trial = Trial::new([Cranelift; 2], &[], &SHUFFLED).await;
    let (remote, sql) = (trial.remote.clone(), tpch()[20].sql.clone());
    let query = tokio::spawn(async move { Answer::of(&remote, &sql).await });
    let victims_work = trial.cluster.work.path().join("2");
    while victims_work.read_dir().unwrap().next().is_none() && !query.is_finished() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    trial.cluster.processes[2].kill().unwrap();
    assert!(!query.is_finished(), "the executor was killed too late");
    match tokio::time::timeout(Duration::from_secs(180), query).await.expect("it hangs").unwrap() {
        Ok(answer) => trial.check(&tpch()[20].sql, &answer).await,
        Err(error) => assert!(error.to_string().contains("xecutor"), "{error}"),
    }
    trial.check_all(&tpch()[..1]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn mistakes_are_named() {
    let trial = Trial::new([Off; 2], &[], &[]).await;
    assert!(!trial.is_compiled(&tpch()[0].sql).await);
    for (sql, cause) in
        [("SELECT 1 / n_regionkey FROM nation", "Zero"), ("SELECT * FROM range(3)", "Parquet file")]
    {
        let error = Answer::of(&trial.remote, sql).await.err().unwrap().to_string();
        assert!(error.to_lowercase().contains(&cause.to_lowercase()), "{error}");
    }
    let taken = trial.cluster.url.rsplit(':').next().unwrap();
    for (arguments, cause) in [
        (["scheduler", "--port", taken], "in use"),
        (["scheduler", "--bind", "0.0.0.0"], "--advertise"),
        (["executor", "--scheduler", "localhost:1"], "df://HOST:PORT"),
    ] {
        let output = Command::new(PROGRAM).args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

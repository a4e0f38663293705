//! SQL that is too large gets a refusal that names the limit, on an ordinary stack.

use arcweld::{BackendChoice, Projector};
use datafusion::arrow::datatypes::Schema;

use crate::support::{answer, session};

#[tokio::test]
async fn huge_statements_are_refused() {
    let ctx = session(BackendChoice::Auto, &[]);
    answer(&ctx, "CREATE TABLE t(a INT)").await;
    let nest = |inner: String, _| format!("SELECT a FROM t WHERE a = 1 OR a NOT IN ({inner})");
    for (sql, limit) in [
        (format!("SELECT a{} FROM t", "+1".repeat(200_000)), "limit of 10000 chained tokens"),
        (format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000)), "limit of 10000 chained tokens"),
        (
            format!("SELECT 1{}", " UNION ALL SELECT 1".repeat(20_000)),
            "limit of 2000 joins and set operations",
        ),
        ((0..9).fold("SELECT a FROM t".to_owned(), nest), "limit of 2000 operators"),
    ] {
        let planned = async { arcweld::sql(&ctx, &sql).await?.into_optimized_plan() };
        let error = planned.await.err().unwrap().to_string();
        assert!(error.contains(limit), "{error}");
    }
}

#[test]
fn a_huge_expression_is_refused() {
    let error = Projector::compile(&Schema::empty(), &[format!("1{}", "+1".repeat(200_000))]).err().unwrap();
    assert!(error.to_string().contains("limit of 10000 chained tokens"), "{error}");
}

//! Aggregates that do less because a table's key is unique, and only then.

use arcweld::{BackendChoice, built_in_backends};
use datafusion::prelude::SessionContext;

use crate::support::{answer, check_compiled, session, text};

/// Some customers have no sale, and some sales no customer.
async fn shop(backend: BackendChoice) -> SessionContext {
    let ctx = session(backend, &[("arcweld.reorder_threshold", "0")]);
    for table in [
        "customer AS SELECT nullif(value * 7 % 900, -1) AS id, \
         nullif('name ' || (value / 2), 'name 3') AS name FROM range(900)",
        "sale AS SELECT nullif(value * 13 % 800 + 150, 200) AS buyer, nullif(value % 9, 2) AS n, value / 4e0 AS f, \
         (value % 7 + CASE WHEN value * 13 % 800 > 780 THEN 9e37 ELSE 0 END)::DECIMAL(38, 0) AS huge FROM range(6000)",
    ] {
        answer(&ctx, &format!("CREATE TABLE {table}")).await;
    }
    ctx
}

/// Checks the answer, and gives the names of the keys that the rows are grouped by.
async fn grouping_keys(stock: &SessionContext, ctx: &SessionContext, sql: &str) -> String {
    check_compiled(ctx, built_in_backends()[0], sql, &answer(stock, sql).await).await;
    let plan = text(ctx, &format!("EXPLAIN {sql}")).await;
    let keys = plan.split_once("gby=[").unwrap().1.split_once(']').unwrap().0;
    keys.split(", ").map(|key| key.split_once('@').unwrap().0).collect::<Vec<_>>().join(" ")
}

const GROUP_JOIN: &str =
    "SELECT id, name, count(n), sum(n), avg(f) FROM customer LEFT JOIN sale ON id = buyer GROUP BY id, name";
const DEPENDENT: &str =
    "SELECT name, n, id, sum(n + id) FROM customer JOIN sale ON id = buyer GROUP BY name, n, id";

#[tokio::test]
async fn groups_are_found_by_the_key_alone() {
    let (stock, ctx) = (shop(BackendChoice::Off).await, shop(built_in_backends()[0]).await);
    for (sql, keys) in [
        (GROUP_JOIN, "buyer"),
        (
            "SELECT max(n), id FROM sale RIGHT JOIN customer ON id = buyer WHERE name > 'name 1' GROUP BY id",
            "buyer",
        ),
        ("SELECT id, count(n) FROM sale JOIN customer ON id = buyer GROUP BY id", "buyer"),
        // A customer with no sale counts once, and the sum of a group with no customer would overflow.
        ("SELECT id, count(*) FROM customer LEFT JOIN sale ON id = buyer GROUP BY id", "id"),
        ("SELECT id, sum(huge) FROM customer JOIN sale ON id = buyer GROUP BY id", "id"),
        (DEPENDENT, "n id"),
        (
            "SELECT buyer, name, max(name), count(*) FROM customer JOIN sale ON id = buyer GROUP BY buyer, name",
            "buyer",
        ),
        ("SELECT name, n, count(*) FROM customer JOIN sale ON id = buyer GROUP BY name, n", "name n"),
    ] {
        assert_eq!(grouping_keys(&stock, &ctx, sql).await, keys, "{sql}");
    }
}

#[tokio::test]
async fn a_key_that_comes_to_repeat_decides_nothing() {
    for row in ["(899, 'another')", "(NULL, 'nobody'), (NULL, 'nobody')"] {
        let (stock, ctx) = (shop(BackendChoice::Off).await, shop(built_in_backends()[0]).await);
        assert_eq!(grouping_keys(&stock, &ctx, GROUP_JOIN).await, "buyer");
        for ctx in [&stock, &ctx] {
            answer(ctx, &format!("INSERT INTO customer VALUES {row}")).await;
        }
        assert_eq!(grouping_keys(&stock, &ctx, GROUP_JOIN).await, "id name");
        assert_eq!(grouping_keys(&stock, &ctx, DEPENDENT).await, "name n id");
    }
}

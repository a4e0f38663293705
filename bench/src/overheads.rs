//! What compiling costs where it cannot gain: on the first run of small queries, and over many distinct ones.

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use arcweld::BackendChoice;
use arcweld_bench::{Misreported, measure};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::resources::process_status;

/// A query over a table `t`, whose statistics may claim another size.
struct Case {
    name: String,
    sql: String,
    rows: usize,
    claimed_rows: usize,
}

fn cases() -> Vec<Case> {
    let thousand =
        |part: &dyn Fn(usize) -> String, between| (0..1000).map(part).collect::<Vec<_>>().join(between);
    let sum = "SELECT sum(a + b * c + 5) FROM t WHERE x > 0.5";
    let queries = [
        ("sum", sum.to_owned()),
        ("projection", "SELECT a + b * c, x * 2 FROM t WHERE c % 3 = 0".into()),
        ("group", "SELECT a, count(*), avg(x) FROM t GROUP BY a ORDER BY a".into()),
        ("join", "SELECT count(*) FROM t JOIN (SELECT id FROM t WHERE a < 10) u ON t.id = u.id".into()),
        ("limit 1", "SELECT a + b FROM t WHERE c % 3 = 0 LIMIT 1".into()),
        (
            "1,000 outputs",
            format!("SELECT {} FROM t WHERE a < 10", thousand(&|n| format!("b * {n} + c"), ", ")),
        ),
        (
            "1,000 arms",
            format!(
                "SELECT sum(CASE {} END) FROM t",
                thousand(&|n| format!("WHEN a < {n} THEN b + {n}"), " ")
            ),
        ),
    ];
    let case = |name: &str, sql: &str, rows, claimed_rows| Case {
        name: name.into(),
        sql: sql.into(),
        rows,
        claimed_rows,
    };
    let sizes =
        |(name, sql): &(&str, String)| [0, 100, 10_000, 1_000_000].map(|rows| case(name, sql, rows, rows));
    let lies =
        [case("sum, said to be 10M", sum, 100, 10_000_000), case("sum, said to be 1", sum, 1_000_000, 1)];
    queries.iter().flat_map(sizes).chain(lies).collect()
}

fn session(backend: BackendChoice, threads: usize) -> Result<SessionContext> {
    Ok(arcweld::session_with(backend, SessionConfig::new().with_target_partitions(threads), Arc::default())?)
}

async fn table(rows: usize) -> Result<MemTable> {
    let columns =
        "value AS id, (value * 7 % 1000)::INT AS a, (value * 13 % 999)::INT AS b, (value % 997)::INT AS c";
    let sql = format!("SELECT {columns}, value % 101 / 100e0 AS x FROM range({rows})");
    let frame = session(BackendChoice::Off, 1)?.sql(&sql).await?;
    Ok(MemTable::try_new(frame.schema().inner().clone(), vec![frame.collect().await?])?)
}

/// Prints the time of one case's first run in this process.
pub async fn time_first_run(case: usize, backend: BackendChoice, threads: usize) -> Result<()> {
    let Case { sql, rows, claimed_rows, .. } =
        cases().into_iter().nth(case).context("there is no such case")?;
    let real = table(rows).await?;
    let provider: Arc<dyn TableProvider> = match claimed_rows == rows {
        true => Arc::new(real),
        false => Arc::new(Misreported { claimed: Arc::new(table(claimed_rows).await?), real }),
    };
    let ctx = session(backend, threads)?;
    ctx.register_table("t", provider)?;
    let start = Instant::now();
    arcweld::sql(&ctx, &sql).await?.collect().await?;
    println!("{}", start.elapsed().as_secs_f64() * 1e3);
    Ok(())
}

/// Prints the median first run of each case, over `runs` new processes for stock DataFusion and for arcweld.
pub fn compare_first_runs(names: &[String], runs: usize, threads: usize) -> Result<()> {
    let time = |case: usize, backend: &str| -> Result<f64> {
        let arguments = ["--threads", &threads.to_string(), "first-run", &case.to_string(), backend];
        let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    println!("| Query | Rows | Stock, ms | arcweld, ms | Within 10% or 1 ms |\n|---|--:|--:|--:|---|");
    let is_wanted = |case: &Case| names.is_empty() || names.iter().any(|name| case.name.contains(name));
    for (number, case) in cases().iter().enumerate().filter(|(_, case)| is_wanted(case)) {
        let pairs = (0..runs)
            .map(|_| Ok([time(number, "off")?, time(number, "auto")?]))
            .collect::<Result<Vec<_>>>()?;
        let [stock, ours] = [0, 1].map(|side| {
            let mut times: Vec<f64> = pairs.iter().map(|pair| pair[side]).collect();
            times.sort_by(f64::total_cmp);
            times[runs / 2]
        });
        let verdict = if ours <= (stock * 1.1).max(stock + 1.0) { "yes" } else { "no" };
        println!("| {} | {} | {stock:.2} | {ours:.2} | {verdict} |", case.name, case.rows);
    }
    Ok(())
}

/// Compiles `count` queries that all differ, and prints the process's size as it goes.
pub async fn churn(count: usize, backend: BackendChoice, threads: usize) -> Result<()> {
    const OPERATORS: [&str; 6] = ["+", "-", "*", "^", "|", "&"];
    let ctx = session(backend, threads)?;
    println!("| Queries | Compiles | Resident | Mappings |\n|--:|--:|--:|--:|");
    for number in 1..=count {
        let digits = std::iter::successors(Some(number), |rest| (*rest > 0).then(|| rest / OPERATORS.len()));
        let expr = digits.zip(3..).fold("value".to_owned(), |expr, (rest, term)| {
            format!("({expr} {} {term})", OPERATORS[rest % OPERATORS.len()])
        });
        measure(&ctx, &format!("SELECT max({expr}) FROM range(10)"), 1).await?;
        if number % count.div_ceil(8) == 0 {
            let (maps, counters) = (std::fs::read_to_string("/proc/self/maps")?, arcweld::counters(&ctx));
            let compiles = counters.compiles_cranelift + counters.compiles_llvm;
            println!("| {number} | {compiles} | {} | {} |", process_status("VmRSS")?, maps.lines().count());
        }
    }
    Ok(())
}

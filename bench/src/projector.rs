//! Times `Projector` beside DataFusion's own evaluation of the same expressions, on one thread.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use arcweld::{BackendChoice, Expression, Projector};
use arcweld_bench::{Suite, Tables};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, SetExpr, Statement,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// About a million rows.
pub const BATCHES: usize = 128;

/// Prints the time for a row of each query's aggregated expressions and its condition, as columns.
pub async fn time(tables: &Tables, backends: &[BackendChoice], names: &[String], runs: usize) -> Result<()> {
    let (stock, _) = tables.session(BackendChoice::Off).await?;
    let mut batches = stock.table("t").await?.collect().await?;
    batches.truncate(BATCHES);
    ensure!(!batches.is_empty(), "the table `t` is empty");
    let (schema, rows) = (batches[0].schema(), batches.iter().map(RecordBatch::num_rows).sum::<usize>());
    let backends: Vec<BackendChoice> =
        backends.iter().copied().filter(|backend| *backend != BackendChoice::Off).collect();
    let header: String = backends.iter().map(|backend| format!("{:>18}", backend.name())).collect();
    println!("{:<18}{:>10}{header}", "ns a row", "DataFusion");
    let queries = Suite::Expr.select(names)?;
    let mut log_ratios = vec![0.0; backends.len()];
    for query in &queries {
        let planning_schema = Arc::new(DFSchema::try_from(schema.clone())?);
        let plan = |sql: &String| Ok(sql.plan(&stock.state(), &planning_schema)?.1);
        let exprs = expressions(&query.sql)?.iter().map(plan).collect::<Result<Vec<_>>>()?;
        let by_datafusion = |batch: &RecordBatch| -> Result<Vec<ArrayRef>> {
            exprs.iter().map(|expr| Ok(expr.evaluate(batch)?.into_array(batch.num_rows())?)).collect()
        };
        let baseline = median_nanos(&batches, runs, by_datafusion)? / rows as f64;
        print!("{:<18}{baseline:>10.2}", query.name);
        for (backend, log_ratio) in backends.iter().zip(&mut log_ratios) {
            let projector =
                Projector::compile_in(&tables.session(*backend).await?.0.state(), &schema, &exprs)?;
            for batch in &batches {
                ensure!(
                    projector.evaluate(batch)?.columns() == by_datafusion(batch)?,
                    "{backend} gives other values"
                );
            }
            let nanos = median_nanos(&batches, runs, |batch| Ok(projector.evaluate(batch)?))? / rows as f64;
            *log_ratio += (baseline / nanos).ln() / queries.len() as f64;
            print!("{nanos:>10.2}{:>7.1}x", baseline / nanos);
        }
        println!();
    }
    let means: String = log_ratios.iter().map(|log_ratio| format!("{:>17.1}x", log_ratio.exp())).collect();
    println!("{:<28}{means}", "geometric mean");
    Ok(())
}

/// The median time of a pass over all the batches, after a first one.
pub fn median_nanos<T>(
    batches: &[RecordBatch],
    runs: usize,
    evaluate: impl Fn(&RecordBatch) -> Result<T>,
) -> Result<f64> {
    let pass = |_| {
        let start = Instant::now();
        batches.iter().try_for_each(|batch| evaluate(batch).map(|output| drop(black_box(output))))?;
        Ok(start.elapsed())
    };
    let mut times = (0..=runs).map(pass).collect::<Result<Vec<_>>>()?.split_off(1);
    times.sort();
    Ok(times[runs / 2].as_nanos() as f64)
}

/// The arguments of a query's aggregates, and its condition.
fn expressions(sql: &str) -> Result<Vec<String>> {
    let argument = |item: &SelectItem| {
        let SelectItem::UnnamedExpr(ast::Expr::Function(aggregate)) = item else { return None };
        let FunctionArguments::List(list) = &aggregate.args else { return None };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] else { return None };
        Some(argument.to_string())
    };
    let mut found = vec![];
    if let [Statement::Query(query)] = &Parser::parse_sql(&GenericDialect, sql)?[..]
        && let SetExpr::Select(select) = &*query.body
    {
        found.extend(
            select
                .projection
                .iter()
                .filter_map(argument)
                .chain(select.selection.iter().map(ToString::to_string)),
        );
    }
    ensure!(!found.is_empty(), "found no expression in {sql}");
    Ok(found)
}

//! Times the conversions between Arrow and Spark's rows beside plain ones, on one thread.

use anyhow::{Result, ensure};
use arcweld::{BackendChoice, Projector};
use arcweld_bench::{Tables, plain_rows};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::utils::quote_identifier;

use crate::projector::{BATCHES, median_nanos};

/// Prints the time for a row of the start of each query's answer.
pub async fn time(
    tables: &Tables,
    backends: &[BackendChoice],
    queries: &[String],
    runs: usize,
) -> Result<()> {
    let (stock, _) = tables.session(BackendChoice::Off).await?;
    for sql in queries {
        let mut columns = stock.sql(sql).await?.collect().await?;
        columns.truncate(BATCHES);
        ensure!(!columns.is_empty(), "{sql} gives no row");
        let schema = columns[0].schema();
        let count = columns.iter().map(RecordBatch::num_rows).sum::<usize>() as f64;
        let rows = columns.iter().map(plain_rows::to_rows).collect::<Result<Vec<_>>>()?;
        let to_rows = median_nanos(&columns, runs, plain_rows::to_rows)? / count;
        let from_rows = median_nanos(&rows, runs, |rows| plain_rows::from_rows(rows, &schema))? / count;
        println!("{sql}\n{:<12}{:>10}{:>18}", "ns a row", "to rows", "from rows");
        println!("{:<12}{to_rows:>10.1}{from_rows:>18.1}", "plain");
        let names: Vec<String> =
            schema.fields().iter().map(|field| quote_identifier(field.name()).into()).collect();
        for backend in backends.iter().filter(|backend| **backend != BackendChoice::Off) {
            let all = Projector::compile_in(&tables.session(*backend).await?.0.state(), &schema, &names)?;
            print!("{:<12}", backend.name());
            for (projector, inputs, outputs, plain) in [
                (all.writing_rows()?, &columns, &rows, to_rows),
                (all.reading_rows()?, &rows, &columns, from_rows),
            ] {
                for (input, output) in inputs.iter().zip(outputs) {
                    ensure!(
                        projector.evaluate(input)?.columns() == output.columns(),
                        "{backend} gives other values"
                    );
                }
                let nanos = median_nanos(inputs, runs, |batch| Ok(projector.evaluate(batch)?))? / count;
                print!("{nanos:>10.1}{:>7.1}x", plain / nanos);
            }
            println!();
        }
    }
    Ok(())
}

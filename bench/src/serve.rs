//! What the driver asks of this program. `driver/worker.py` describes the protocol.

use std::fs::File;
use std::io::stdin;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use arcweld::BackendChoice;
use arcweld_bench::{Answer, Tables, measure};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::prelude::SessionContext;
use serde_json::{Value, from_value, json};

/// Answers requests until standard input ends.
pub async fn serve(tables: &Tables, backend: BackendChoice) -> Result<()> {
    let (ctx, load) = tables.session(backend).await?;
    println!("{}", json!({ "load_ms": load.as_secs_f64() * 1e3 }));
    for line in stdin().lines() {
        match respond(&ctx, serde_json::from_str(&line?)?).await {
            Ok(times_ms) => println!("{}", json!({ "times_ms": times_ms })),
            Err(error) => println!("{}", json!({ "error": error.to_string() })),
        }
    }
    Ok(())
}

async fn respond(ctx: &SessionContext, mut request: Value) -> Result<Vec<f64>> {
    let sql: String = from_value(request["sql"].take())?;
    let files: Vec<String> = from_value(request["answer_files"].take())?;
    let measurement = measure(ctx, &sql, from_value(request["hot_runs"].take())?).await?;
    for (answer, file) in measurement.answers.iter().zip(files) {
        let mut writer = StreamWriter::try_new_buffered(File::create(file)?, &answer.schema)?;
        for batch in &answer.batches {
            writer.write(&compacted(batch)?)?;
        }
        writer.finish()?;
    }
    Ok(measurement.times_ms)
}

/// String views may point into large shared buffers, which would be written whole with every batch.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(text) => Arc::new(text.gc()),
        None => column.clone(),
    };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?)
}

/// Reads an answer that some engine saved.
pub fn read_answer(path: &Path) -> Result<Answer> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let reader = StreamReader::try_new_buffered(file, None)?;
    Ok(Answer { schema: reader.schema(), batches: reader.collect::<Result<_, _>>()? })
}

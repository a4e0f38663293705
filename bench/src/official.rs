//! TPC-H's published answers.

use std::sync::Arc;

use anyhow::{Context, Result};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Schema};
use tpchgen::q_and_a::answers_sf1;

use crate::{Answer, Query};

/// The answer to a TPC-H query at scale factor 1, with columns of the kinds that `like` has. Its fractions have
/// two digits and its text is padded, so compare it [loosely](crate::Likeness::Loose).
pub fn official_answer(query: &Query, like: &Schema) -> Result<Answer> {
    let number = query.name.trim_start_matches('q').parse().ok();
    let text = number.and_then(answers_sf1::answer).context("no such TPC-H query")?;
    let rows: Vec<Vec<&str>> = text.trim().lines().skip(1).map(|line| line.split('|').collect()).collect();
    let mut columns = Vec::new();
    for (index, field) in like.fields().iter().enumerate() {
        let cells: StringArray = rows.iter().map(|row| row.get(index).map(|cell| cell.trim())).collect();
        let ty = match field.data_type() {
            ty if ty.is_numeric() && !ty.is_integer() => &DataType::Decimal128(38, 2),
            ty => ty,
        };
        let options = CastOptions { safe: false, ..CastOptions::default() };
        let column: ArrayRef = cast_with_options(&cells, ty, &options)?;
        columns.push((field.name(), column));
    }
    let batch = RecordBatch::try_from_iter(columns)?;
    Ok(Answer { schema: Arc::clone(batch.schema_ref()), batches: vec![batch] })
}

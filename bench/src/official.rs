//! TPC-H's published answers.

use anyhow::{Context, Result};
use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use tpchgen::q_and_a::answers_sf1;

use crate::{Answer, Likeness, Query, RowOrder};

/// In tpchgen's copy of this query's answer, each part key has lost its last two digits.
const QUERY_WITH_CUT_KEYS: i32 = 11;

/// Checks the answer to a TPC-H query at scale factor 1 against the official one, whose fractions have two digits.
pub fn check_official(query: &Query, answer: &Answer) -> Result<()> {
    let number = query.name.trim_start_matches('q').parse()?;
    let text = answers_sf1::answer(number).context("no such TPC-H query")?;
    let rows: Vec<Vec<&str>> = text.trim().lines().skip(1).map(|line| line.split('|').collect()).collect();
    let checked: Vec<usize> = (usize::from(number == QUERY_WITH_CUT_KEYS)..rows[0].len()).collect();
    let schema = answer.schema.project(&checked)?;
    let mut columns = Vec::new();
    for (&index, field) in checked.iter().zip(schema.fields()) {
        let cells: StringArray = rows.iter().map(|row| row.get(index).map(|cell| cell.trim())).collect();
        let ty = match field.data_type() {
            ty if ty.is_numeric() && !ty.is_integer() => &DataType::Decimal128(38, 2),
            ty => ty,
        };
        let options = CastOptions { safe: false, ..CastOptions::default() };
        columns.push((field.name(), cast_with_options(&cells, ty, &options)?));
    }
    let official = RecordBatch::try_from_iter(columns)?;
    let official = Answer { schema: official.schema(), batches: vec![official] };
    let batches = answer.batches.iter().map(|batch| batch.project(&checked)).collect::<Result<_, _>>()?;
    official.compare(&Answer { schema: schema.into(), batches }, RowOrder::Any, Likeness::Loose)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::Decimal128Array;

    use super::*;

    #[test]
    fn a_wrong_digit_is_caught() {
        let query = Query { name: "q06".into(), sql: String::new() };
        for (revenue, is_right) in [(1_231_410_782_283, true), (1_231_410_782_583, false)] {
            let column = Decimal128Array::from(vec![revenue]).with_precision_and_scale(38, 4).unwrap();
            let batch = RecordBatch::try_from_iter([("revenue", Arc::new(column) as _)]).unwrap();
            let answer = Answer { schema: batch.schema(), batches: vec![batch] };
            assert_eq!(check_official(&query, &answer).is_ok(), is_right);
        }
    }
}

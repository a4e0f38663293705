//! What is known of the values that one column has in one block.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::kernels::cmp::lt_eq;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Result, ScalarValue};
use datafusion_functions_aggregate_common::min_max::{max_batch, min_batch};

use super::dictionary::is_bytes;
use super::integers;
use super::sketch::Sketch;

pub struct Zone {
    pub rows: usize,
    pub nulls: usize,
    /// The least and the greatest value, if there is one and its type has a simple order.
    pub range: Option<(ScalarValue, ScalarValue)>,
    /// Whether it has a range and no NULL, and no value is less than the one before.
    pub is_sorted: bool,
    /// `None` for a type with no simple order.
    pub sketch: Option<Sketch>,
}

fn has_simple_order(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Boolean | DataType::Float32 | DataType::Float64)
        || integers::carrier(data_type).is_some()
        || is_bytes(data_type)
}

impl Zone {
    pub fn of(array: &ArrayRef) -> Result<Zone> {
        let (rows, nulls) = (array.len(), array.logical_null_count());
        let mut zone = Zone { rows, nulls, range: None, is_sorted: false, sketch: None };
        if !has_simple_order(array.data_type()) {
            return Ok(zone);
        }
        zone.sketch = Some(Sketch::of(array)?);
        if nulls < rows {
            let least = min_batch(array)?;
            zone.is_sorted = nulls == 0
                && ScalarValue::try_from_array(array, 0)? == least
                && lt_eq(&array.slice(0, rows - 1), &array.slice(1, rows - 1))?.false_count() == 0;
            zone.range = Some((least, max_batch(array)?));
        }
        Ok(zone)
    }

    /// The zone of all the values of `zones`, taken in this order.
    pub fn join<'a>(zones: impl Iterator<Item = &'a Zone>) -> Zone {
        let mut all = Zone { rows: 0, nulls: 0, range: None, is_sorted: true, sketch: None };
        let mut range: Option<(&ScalarValue, &ScalarValue)> = None;
        for zone in zones {
            all.rows += zone.rows;
            all.nulls += zone.nulls;
            all.is_sorted &= zone.is_sorted;
            if let Some(sketch) = &zone.sketch {
                all.sketch.get_or_insert_default().merge(sketch);
            }
            let Some((low, high)) = &zone.range else { continue };
            all.is_sorted &= range.is_none_or(|(_, greatest)| greatest <= low);
            let (least, greatest) = range.unwrap_or((low, high));
            range =
                Some((if low < least { low } else { least }, if high > greatest { high } else { greatest }));
        }
        Zone { range: range.map(|(least, greatest)| (least.clone(), greatest.clone())), ..all }
    }

    /// For a type that is carried as an integer, the range of those integers.
    pub fn bounds(&self, data_type: &DataType) -> Result<Option<(i128, i128)>> {
        Ok(match (integers::carrier(data_type), &self.range) {
            (None, _) => None,
            (Some(_), None) => Some((0, 0)),
            (Some(_), Some((low, high))) => Some((integers::number(low)?, integers::number(high)?)),
        })
    }

    /// About how many distinct values there are, besides NULL.
    pub fn distinct(&self) -> Option<usize> {
        Some(self.sketch.as_ref()?.estimate().min(self.rows - self.nulls))
    }

    /// The range goes out as an estimate: from an exact one DataFusion draws conclusions that overlook NULL and NaN.
    pub fn statistics(&self) -> ColumnStatistics {
        let is_finite = |value: &ScalarValue| match value {
            ScalarValue::Float32(Some(float)) => float.is_finite(),
            ScalarValue::Float64(Some(float)) => float.is_finite(),
            _ => true,
        };
        let range = self.range.clone().filter(|(low, high)| is_finite(low) && is_finite(high));
        let (least, greatest) = range.unzip();
        ColumnStatistics::new_unknown()
            .with_null_count(Precision::Exact(self.nulls))
            .with_min_value(least.map_or(Precision::Absent, Precision::Inexact))
            .with_max_value(greatest.map_or(Precision::Absent, Precision::Inexact))
            .with_distinct_count(self.distinct().map_or(Precision::Absent, Precision::Inexact))
    }
}

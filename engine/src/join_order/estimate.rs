//! What is expected of an operator's rows.

use std::rc::Rc;

use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};

use crate::plan::StockNode;

/// An operator whose joins are in order.
#[derive(Clone)]
pub struct Planned {
    pub node: StockNode,
    pub rows: f64,
    /// The rows that there would be without filters.
    pub unfiltered_rows: f64,
    pub columns: Vec<Values>,
}

/// The values of one column.
#[derive(Clone)]
pub struct Values {
    /// How many differ, before any filter.
    pub domain: Domain,
    pub range: Option<(f64, f64)>,
    pub null_share: Option<f64>,
    pub origin: Origin,
    pub superset: Option<Superset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Rows,
    /// The result of an aggregate function.
    Groups,
}

#[derive(Clone, Copy)]
pub enum Domain {
    Counted(f64),
    AtMost(f64),
}

/// A column of a filtered table that has all the values of another column, and that can be read once more.
#[derive(Clone)]
pub struct Superset {
    /// Its own columns have no supersets.
    pub table: Rc<Planned>,
    pub column: usize,
}

impl Domain {
    pub fn size(self) -> f64 {
        let (Domain::Counted(size) | Domain::AtMost(size)) = self;
        size.max(1.0)
    }

    /// The domain of columns that are joined. Without counts, the smallest is taken for a key that the others refer to.
    pub fn shared(domains: impl Iterator<Item = Domain> + Clone) -> Domain {
        let least = domains.clone().map(Domain::size).fold(f64::INFINITY, f64::min);
        let counted = domains.filter(|domain| matches!(domain, Domain::Counted(_)));
        counted.map(Domain::size).reduce(f64::max).map_or(Domain::AtMost(least), Domain::Counted)
    }
}

impl Superset {
    pub fn smallest<'a>(supersets: impl Iterator<Item = &'a Superset>) -> Option<Superset> {
        supersets.min_by(|a, b| a.table.rows.total_cmp(&b.table.rows)).cloned()
    }
}

impl Values {
    pub fn unknown(rows: f64) -> Values {
        Values {
            domain: Domain::AtMost(rows),
            range: None,
            null_share: None,
            origin: Origin::Rows,
            superset: None,
        }
    }

    fn of(statistics: &ColumnStatistics, rows: f64) -> Values {
        let (least, greatest) = (statistics.min_value.get_value(), statistics.max_value.get_value());
        let range = least.and_then(number).zip(greatest.and_then(number)).filter(|(low, high)| low <= high);
        let is_discrete = least.is_some_and(|least| !least.data_type().is_floating());
        let most = range.filter(|_| is_discrete).map_or(rows, |(low, high)| rows.min(high - low + 1.0));
        let counted =
            statistics.distinct_count.get_value().map(|count| Domain::Counted(most.min(*count as f64)));
        Values {
            domain: counted.unwrap_or(Domain::AtMost(most)),
            range,
            null_share: statistics.null_count.get_value().map(|nulls| (*nulls as f64 / rows).min(1.0)),
            ..Values::unknown(rows)
        }
    }
}

impl Planned {
    pub fn unknown(node: StockNode, rows: f64) -> Planned {
        let rows = bounded(rows);
        let columns = vec![Values::unknown(rows); node.schema().fields().len()];
        Planned { node, rows, unfiltered_rows: rows, columns }
    }

    pub fn table(node: StockNode, statistics: &Statistics) -> Planned {
        let mut table =
            Planned::unknown(node, statistics.num_rows.get_value().map_or(1.0, |rows| *rows as f64));
        for (values, statistics) in table.columns.iter_mut().zip(&statistics.column_statistics) {
            *values = Values::of(statistics, table.rows);
        }
        table
    }

    /// Makes each column its own superset.
    pub fn repeatable(mut self) -> Planned {
        self.columns.iter_mut().for_each(|values| values.superset = None);
        let table = Rc::new(self.clone());
        for (column, values) in self.columns.iter_mut().enumerate() {
            values.superset = Some(Superset { table: table.clone(), column });
        }
        self
    }

    /// How many values these columns have between them.
    pub fn distinct(&self, columns: impl Iterator<Item = usize>) -> f64 {
        columns.map(|column| self.columns[column].domain.size()).product::<f64>().min(self.rows)
    }
}

/// A count of rows that can be multiplied and divided by.
pub fn bounded(rows: f64) -> f64 {
    rows.clamp(1.0, 1e30)
}

/// A value's place among those of its type.
pub fn number(value: &ScalarValue) -> Option<f64> {
    use ScalarValue::*;
    let number = match *value {
        Int8(value) => value?.into(),
        Int16(value) => value?.into(),
        Int32(value) | Date32(value) | Decimal32(value, ..) => value?.into(),
        UInt8(value) => value?.into(),
        UInt16(value) => value?.into(),
        UInt32(value) => value?.into(),
        UInt64(value) => value? as f64,
        Int64(value)
        | Date64(value)
        | Decimal64(value, ..)
        | TimestampSecond(value, _)
        | TimestampMillisecond(value, _)
        | TimestampMicrosecond(value, _)
        | TimestampNanosecond(value, _) => value? as f64,
        Decimal128(value, ..) => value? as f64,
        Float32(value) => value?.into(),
        Float64(value) => value?,
        _ => return None,
    };
    number.is_finite().then_some(number)
}

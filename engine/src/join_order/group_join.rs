//! Groups the rows of a join's other side before the join, where each group has just one row of a table.
//!
//! ```sql
//! SELECT id, count(price) FROM customer LEFT JOIN sale ON id = buyer GROUP BY id
//! -- becomes, if no two customers have one id
//! SELECT id, coalesce(sales, 0)
//! FROM customer LEFT JOIN (SELECT buyer, count(price) AS sales FROM sale GROUP BY buyer) ON id = buyer
//! ```

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{case, is_not_null, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

use super::assemble::hash_join;
use super::estimate::Planned;
use super::grouped::{Grouped, Stored, column_of};
use super::region::{as_picking, index_of, key_columns};
use crate::decimal;
use crate::import::Family;
use crate::plan::StockNode;

/// It pays if groups have this many rows, and there are at most this many times as many as the table has rows.
const LEAST_GROUP_ROWS: f64 = 2.0;
const MOST_GROUPS_A_ROW: f64 = 2.0;

/// One input of a join.
struct Side<'a> {
    node: &'a StockNode,
    key: usize,
    /// Where its columns start among the join's.
    start: usize,
}

impl Side<'_> {
    fn find(&self, joined_column: usize) -> Option<usize> {
        joined_column.checked_sub(self.start).filter(|column| *column < self.node.schema().fields().len())
    }
}

/// `None` unless the aggregate has that form and gains by it. `estimate` plans an input.
pub fn group_first(
    grouped: &Grouped,
    estimate: impl Fn(&StockNode) -> Result<Planned>,
) -> Result<Option<StockNode>> {
    let mut input = grouped.first.input();
    let mut picks: Vec<usize> = (0..input.schema().fields().len()).collect();
    while let Some((below, more)) = as_picking(input) {
        (input, picks) = (below, picks.iter().map(|pick| more[*pick]).collect());
    }
    let Some(join) = input.downcast_ref::<HashJoinExec>().filter(|join| is_plain(join)) else {
        return Ok(None);
    };
    let Some((left_key, right_key)) = key_columns(join).next() else { return Ok(None) };
    let joined = |column: usize| join.projection.as_ref().map_or(picks[column], |own| own[picks[column]]);
    let left = Side { node: join.left(), key: left_key, start: 0 };
    let right = Side { node: join.right(), key: right_key, start: join.left().schema().fields().len() };
    let choices = match join.join_type() {
        JoinType::Inner => vec![(&left, &right, JoinType::Inner), (&right, &left, JoinType::Inner)],
        JoinType::Left => vec![(&left, &right, JoinType::Left)],
        JoinType::Right => vec![(&right, &left, JoinType::Left)],
        _ => Vec::new(),
    };
    for (table, other, join_type) in choices {
        let keys: Option<Vec<usize>> = grouped.keys.iter().map(|key| table.find(joined(*key))).collect();
        let is_of_other = |call: &Arc<AggregateFunctionExpr>| {
            argument_of(call).is_some_and(|column| other.find(joined(column)).is_some())
        };
        let keys = keys
            .filter(|keys| keys.contains(&table.key) && grouped.first.aggr_expr().iter().all(is_of_other));
        let Some((keys, id)) = keys.zip(Stored::behind(table.node, table.key)) else { continue };
        let (rows, others) = (estimate(table.node)?.rows, estimate(other.node)?);
        let groups = others.distinct([other.key].into_iter());
        if others.rows >= LEAST_GROUP_ROWS * groups
            && groups <= MOST_GROUPS_A_ROW * rows
            && id.scan.is_unique(id.column)
        {
            let groups =
                grouped.regrouped(other.node, &[other.key], |column| joined(column) - other.start)?;
            let on = vec![(column_of(table.node, table.key), column_of(&groups, 0))];
            return with_groups(
                grouped,
                &keys,
                hash_join(table.node.clone(), groups, on, join_type).build_exec()?,
            );
        }
    }
    Ok(None)
}

fn is_plain(join: &HashJoinExec) -> bool {
    let (left, right) = (join.left().schema(), join.right().schema());
    join.on().len() == 1
        && key_columns(join).all(|(a, b)| left.field(a).data_type() == right.field(b).data_type())
        && join.filter().is_none()
        && join.fetch().is_none()
        && join.null_equality() == NullEquality::NullEqualsNothing
}

/// The column that a call reads, if it passes over NULLs, and cannot fail in a group that the join would have dropped.
fn argument_of(call: &AggregateFunctionExpr) -> Option<usize> {
    let [argument] = &call.expressions()[..] else { return None };
    let result = call.field();
    let suits = match Family::of(call.fun())? {
        Family::Count => true,
        Family::Plain(_) => !decimal::sum_can_overflow(result.data_type()),
        Family::Average => !result.data_type().is_decimal(),
        _ => false,
    };
    index_of(argument).filter(|_| suits)
}

/// The aggregate's rows, from the table's with each one's group, which has the values of the calls at its end.
fn with_groups(grouped: &Grouped, keys: &[usize], joined: StockNode) -> Result<Option<StockNode>> {
    let calls = grouped.first.aggr_expr();
    let mut values: Vec<_> = keys.iter().map(|key| column_of(&joined, *key)).collect();
    for (call, column) in calls.iter().zip(joined.schema().fields().len() - calls.len()..) {
        let value = column_of(&joined, column);
        let is_padded_count =
            Family::of(call.fun()) == Some(Family::Count) && value.nullable(&joined.schema())?;
        values.push(match is_padded_count {
            true => case(None, vec![(is_not_null(value.clone())?, value)], Some(lit(0i64)))?,
            false => value,
        });
    }
    grouped.stand_in(joined, values)
}

//! An aggregate over joins, as the rewrites that use a table's unique key see it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::assemble::project;
use super::region::{as_picking, columns_of, index_of, map_columns};
use crate::plan::StockNode;
use crate::tables::MemoryScanExec;

/// A partial aggregate whose keys are columns, and the final one right above it.
pub struct Grouped<'a> {
    last: &'a AggregateExec,
    pub first: &'a AggregateExec,
    /// The column of the input that each key is.
    pub keys: Vec<usize>,
}

impl<'a> Grouped<'a> {
    pub fn of(last: &'a AggregateExec) -> Option<Grouped<'a>> {
        let first = last.input().downcast_ref::<AggregateExec>()?;
        let is_plain = matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
            && *first.mode() == AggregateMode::Partial
            && first.group_expr().is_single()
            && first.aggr_expr().iter().all(|call| call.order_bys().is_empty())
            && first.filter_expr().iter().all(Option::is_none);
        let keys = first.group_expr().expr().iter().map(|(key, _)| index_of(key)).collect::<Option<_>>()?;
        is_plain.then_some(Grouped { last, first, keys })
    }

    /// Its functions of other rows, by other `keys`. `place` finds an argument's column in that `input`.
    pub fn regrouped(
        &self,
        input: &StockNode,
        keys: &[usize],
        place: impl Fn(usize) -> usize,
    ) -> Result<StockNode> {
        let arguments = self.first.aggr_expr().iter().flat_map(|call| call.expressions());
        let read = arguments.flat_map(|argument| columns_of(&argument)).map(&place);
        let (used, whole) = (BTreeSet::from_iter(read.chain(keys.iter().copied())), input.schema());
        let input = project(input, used.iter().map(|column| (*column, &whole.fields()[*column])))?;
        let column = |column: usize| Column::new(whole.field(column).name(), used.range(..column).count());
        let call = |call: &Arc<AggregateFunctionExpr>| {
            let rebind = |argument| map_columns(&argument, |old| column(place(old.index())));
            let arguments = call.expressions().into_iter().map(rebind).collect::<Result<_>>()?;
            let builder = AggregateExprBuilder::new(Arc::new(call.fun().clone()), arguments)
                .schema(input.schema())
                .alias(call.name())
                .with_distinct(call.is_distinct())
                .with_ignore_nulls(call.ignore_nulls());
            builder.build().map(Arc::new)
        };
        let calls = self.first.aggr_expr().iter().map(call).collect::<Result<Vec<_>>>()?;
        let key = |key: &usize| (Arc::new(column(*key)) as _, whole.field(*key).name().clone());
        let groups = PhysicalGroupBy::new_single(keys.iter().map(key).collect());
        let step = |mode, groups, rows| {
            AggregateExec::try_new(mode, groups, calls.clone(), vec![None; calls.len()], rows, input.schema())
        };
        let partial = Arc::new(step(AggregateMode::Partial, groups.clone(), input.clone())?);
        Ok(Arc::new(step(*self.last.mode(), groups.as_final(), partial)?))
    }

    /// `values` of other rows under its own names, unless that would change its schema.
    pub fn stand_in(&self, rows: StockNode, values: Vec<Arc<dyn PhysicalExpr>>) -> Result<Option<StockNode>> {
        let schema = self.last.schema();
        let names = schema.fields().iter().map(|field| field.name().clone());
        let node: StockNode = Arc::new(ProjectionExec::try_new(values.into_iter().zip(names), rows)?);
        Ok(Some(node).filter(|node| node.schema() == schema))
    }
}

pub fn column_of(node: &StockNode, index: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(node.schema().field(index).name(), index))
}

/// A column of a table in memory.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub node: &'a StockNode,
    pub scan: &'a MemoryScanExec,
    pub column: usize,
}

impl<'a> Stored<'a> {
    /// The one that an operator's column repeats, in no more rows than the table has.
    pub fn behind(mut node: &'a StockNode, mut column: usize) -> Option<Stored<'a>> {
        loop {
            if let Some(filter) = node.downcast_ref::<FilterExec>() {
                (node, column) =
                    (filter.input(), filter.projection().as_ref().map_or(column, |picks| picks[column]));
            } else if let Some((input, picks)) = as_picking(node) {
                (node, column) = (input, picks[column]);
            } else {
                return Some(Stored { node, scan: node.downcast_ref()?, column });
            }
        }
    }
}

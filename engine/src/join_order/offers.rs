//! Thins the input of an aggregated subquery by the keys of the side that it is joined with.
//!
//! A join has no use for groups whose keys the other side lacks. If those keys all come from a small filtered table,
//! that table is offered to the subquery. The aggregate reads it once more, for a semi join with its own input.

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{JoinType, Result};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::assemble::project;
use super::estimate::{Domain, Planned, Superset, Values};
use super::graph::equal_columns;
use super::region::{ColumnId, Region, Test};
use crate::plan::StockNode;

/// An offer is taken if it keeps at most this share of the rows, and its table is at most this share of their size.
const MAX_KEPT_SHARE: f64 = 0.25;
const MAX_TABLE_SHARE: f64 = 0.5;
const MAX_TAKEN: usize = 4;

/// Only the rows are needed whose value in this column is in the superset.
pub type Offer = (usize, Superset);

pub fn has_groups_on_top(mut node: &StockNode) -> bool {
    while node.is::<ProjectionExec>() || node.is::<FilterExec>() {
        node = node.children()[0];
    }
    node.is::<AggregateExec>()
}

/// The offers for the input of an operator, some of whose columns are those of the input.
pub fn offers_below(offers: &[Offer], sources: &[Option<usize>]) -> Vec<Offer> {
    offers
        .iter()
        .filter_map(|(column, superset)| Some(((*sources.get(*column)?)?, superset.clone())))
        .collect()
}

/// What the relations that are planned so far have to offer one that is not.
pub fn offers_to(region: &Region, inputs: &[Option<Planned>], relation: usize) -> Vec<Offer> {
    let own = &region.relations[relation];
    let tests = region.relations.iter().filter_map(|relation| relation.test.as_ref());
    let required = tests.filter(|test| test.join_type == JoinType::RightSemi).flat_map(|test| &test.keys);
    let superset_of = |column: &ColumnId| {
        let (relation, index) = region.locate(*column);
        inputs[relation].as_ref()?.columns[index].superset.as_ref()
    };
    let offer = |(column, inner): (ColumnId, ColumnId)| {
        let equal = equal_columns(region, inner);
        let tested = required.clone().filter(|(outer, _)| equal.contains(outer)).map(|(_, key)| key);
        Some((
            column - own.columns.start,
            Superset::smallest(equal.iter().chain(tested).filter_map(superset_of))?,
        ))
    };
    match &own.test {
        Some(test) => test.keys.iter().map(|(outer, key)| (*key, *outer)).filter_map(offer).collect(),
        None => own.columns.clone().map(|column| (column, column)).filter_map(offer).collect(),
    }
}

/// Adds a semi join to the region for each offer that pays.
pub fn take_offers(offers: &[Offer], region: &mut Region, inputs: &mut Vec<Planned>) -> Result<()> {
    let paying = offers.iter().map(|(column, superset)| (region.output[*column], superset)).filter(
        |(column, superset)| {
            let (relation, index) = region.locate(*column);
            pays(superset, &inputs[relation], index)
        },
    );
    for (column, superset) in paying.take(MAX_TAKEN).collect::<Vec<_>>() {
        let keys = keys_of(superset, &superset.table.node.schema().fields()[superset.column])?;
        let relation = region.add(&keys.node);
        let pair = (column, relation.columns.start);
        relation.test =
            Some(Test { join_type: JoinType::RightSemi, keys: vec![pair], residuals: Vec::new() });
        inputs.push(keys);
    }
    Ok(())
}

pub fn pays(Superset { table, column }: &Superset, input: &Planned, key: usize) -> bool {
    let domain = Domain::shared([table.columns[*column].domain, input.columns[key].domain].into_iter());
    table.node.schema().field(*column).data_type() == input.node.schema().field(key).data_type()
        && table.rows <= domain.size() * MAX_KEPT_SHARE
        && table.unfiltered_rows <= input.unfiltered_rows * MAX_TABLE_SHARE
}

/// A new reading of the superset, under the name of `field`.
pub fn keys_of(Superset { table, column }: &Superset, field: &FieldRef) -> Result<Planned> {
    let node = project(&reset_plan_states(table.node.clone())?, std::iter::once((*column, field)))?;
    Ok(Planned { node, columns: vec![Values::clone(&table.columns[*column])], ..**table })
}

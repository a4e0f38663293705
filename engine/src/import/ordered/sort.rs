//! Imports a sort, with the merge above it or the coalescing below it.

use std::sync::Arc;

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::{Widened, draft, refuse, unsupported};
use crate::corrections::{pruning_filter, tell_zeros_apart};
use crate::expr::{SqlExpr, Unsupported};
use crate::import::pipeline::Draft;
use crate::operators::ordered::{Sort, SortKey, Task, TopK};
use crate::plan::StockNode;

pub fn import(plan: &StockNode) -> Option<Result<Draft, Unsupported>> {
    if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
        // A sort that is not compiled says why when its own turn comes.
        return merged(plan, merge).or_else(|| merged_over_projection(plan, merge)).map(Ok);
    }
    let sort = plan.downcast_ref::<SortExec>()?;
    let input = sort.input();
    let coalescing = (input.is::<CoalescePartitionsExec>() && input.fetch().is_none()).then(|| input.clone());
    Some(fuse(sort, sort, coalescing.into_iter().chain([plan.clone()]).collect()))
}

fn has_all_rows(sort: &SortExec, merge: &SortPreservingMergeExec) -> bool {
    sort.fetch().is_none_or(|each| merge.fetch().is_some_and(|all| all <= each))
}

fn merged(plan: &StockNode, merge: &SortPreservingMergeExec) -> Option<Draft> {
    let sort = merge.input().downcast_ref::<SortExec>()?;
    let can_fuse = has_all_rows(sort, merge) && merge.expr() == sort.expr();
    can_fuse.then(|| fuse(sort, sort, vec![merge.input().clone(), plan.clone()]))?.ok()
}

/// A projection that only picks columns goes below the sort, which then carries no others.
fn merged_over_projection(plan: &StockNode, merge: &SortPreservingMergeExec) -> Option<Draft> {
    let projection = merge.input().downcast_ref::<ProjectionExec>()?;
    let planned = projection.input().downcast_ref::<SortExec>()?;
    let below = |key: &PhysicalSortExpr| {
        let picked = &projection.expr()[key.expr.downcast_ref::<Column>()?.index()];
        Some(PhysicalSortExpr::new(picked.expr.clone(), key.options))
    };
    let can_fuse = has_all_rows(planned, merge)
        && projection.expr().iter().all(|column| column.expr.is::<Column>())
        && merge.expr().iter().map(below).eq(planned.expr().iter().cloned().map(Some));
    let picked = can_fuse
        .then(|| replace_children_if_necessary(merge.input().clone(), vec![planned.input().clone()]))?;
    let sort = SortExec::new(merge.expr().clone(), picked.ok()?).with_preserve_partitioning(true);
    let sort = Arc::new(sort.with_fetch(planned.fetch()));
    let root = replace_children_if_necessary(plan.clone(), vec![sort.clone()]).ok()?;
    let mut draft = fuse(&sort, planned, vec![sort.clone(), root]).ok()?;
    // Scans listen to the dynamic filter of the planned sort.
    let place = draft.chain.replaced.len() - 2;
    draft.chain.replaced[place] = projection.input().clone();
    Some(draft)
}

/// `replaced` has the sort and any exchange beside it, in the order that rows pass them. `planned` is the sort whose
/// filter prunes scans.
fn fuse(sort: &SortExec, planned: &SortExec, replaced: Vec<StockNode>) -> Result<Draft, Unsupported> {
    let (root, input) = (&replaced[replaced.len() - 1], sort.input());
    let (prefix, is_sorted) = input
        .equivalence_properties()
        .extract_common_sort_prefix(sort.expr().clone())
        .map_err(unsupported)?;
    let stops_early = root.fetch().is_some() && !prefix.is_empty() && input.output_ordering().is_some();
    if is_sorted || stops_early || input.boundedness().is_unbounded() {
        return refuse("it streams from input that is partly in order");
    }
    if root.fetch() == Some(0) {
        return refuse("it gives no rows");
    }

    let mut widened = Widened::new(replaced[0].children()[0]);
    let keys = sort.expr().iter().map(|key| widened.key(key)).collect::<Result<Vec<_>, _>>()?;
    let rows = widened.plan()?;
    let rows_schema = rows.schema();
    let field = |key: &SortKey| rows_schema.field(key.column);
    let by_column = |key: &SortKey| {
        PhysicalSortExpr::new(Arc::new(Column::new(field(key).name(), key.column)), key.options)
    };
    let Some(ordering) = LexOrdering::new(keys.iter().map(by_column)) else {
        return refuse("it has no keys");
    };
    let top_k = root.fetch().map(|fetch| {
        Arc::new(TopK {
            fetch,
            keys: keys.clone(),
            values: keys
                .iter()
                .map(|key| SqlExpr::column(key.column, field(key).data_type().clone()))
                .collect(),
            pruning: pruning_filter(planned).map(|filter| (filter, planned.expr().first().expr.clone())),
        })
    });
    let is_merged = root.output_partitioning().partition_count() == 1;
    let twin =
        replaced.iter().cloned().map(tell_zeros_apart).collect::<Result<_, _>>().map_err(unsupported)?;
    let sort = Sort { keys, ordering, top_k, is_merged, rows_schema, schema: root.schema(), twin };
    draft(&replaced, &rows, Task::Sort(Arc::new(sort)))
}

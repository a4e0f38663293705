//! A tree of inner, semi and anti hash joins, taken apart into what it joins and the conditions on that.

use datafusion::physical_expr::utils::collect_columns;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::fallible::physical_can_fail;
use crate::plan::StockNode;

/// A larger tree is ordered in parts.
const MAX_JOINS: usize = 31;

/// The number of a column among those of all relations.
pub type ColumnId = usize;

/// A predicate whose columns are indexed by [`ColumnId`].
pub type Condition = Arc<dyn PhysicalExpr>;

#[derive(Default)]
pub struct Region {
    pub relations: Vec<Relation>,
    /// The keys of the inner joins, which connect all inner relations.
    pub equalities: Vec<(ColumnId, ColumnId)>,
    /// The other conditions of the inner joins.
    pub residuals: Vec<Condition>,
    pub output: Vec<ColumnId>,
    joins: usize,
}

pub struct Relation {
    pub node: StockNode,
    pub columns: Range<ColumnId>,
    /// `None` for the input of an inner join.
    pub test: Option<Test>,
}

/// How the subquery of a semi or anti join picks rows of the inner relations.
pub struct Test {
    /// `RightSemi` or `RightAnti`: the join that builds the subquery.
    pub join_type: JoinType,
    /// A column of an inner relation, and one of the subquery.
    pub keys: Vec<(ColumnId, ColumnId)>,
    pub residuals: Vec<Condition>,
}

pub fn index_of(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// The indexes of the columns that an expression reads, in order.
pub fn columns_of(expr: &Condition) -> Vec<usize> {
    let columns: BTreeSet<usize> = collect_columns(expr).iter().map(Column::index).collect();
    columns.into_iter().collect()
}

/// The expression with other columns.
pub fn map_columns(expr: &Condition, map: impl Fn(&Column) -> Column) -> Result<Condition> {
    let replace = |node: Condition| {
        Ok(match node.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(Arc::new(map(column)) as _),
            None => Transformed::no(node),
        })
    };
    expr.clone().transform_up(replace).data()
}

/// The join, if it may meet other rows than it does now.
fn as_movable(node: &StockNode) -> Option<&HashJoinExec> {
    use JoinType::*;
    let join = node.downcast_ref::<HashJoinExec>()?;
    let (left, right) = (join.left().schema(), join.right().schema());
    let is_plain_key = |(a, b): &(Condition, Condition)| {
        index_of(a)
            .zip(index_of(b))
            .is_some_and(|(a, b)| left.field(a).data_type() == right.field(b).data_type())
    };
    let is_movable = matches!(join.join_type(), Inner | LeftSemi | LeftAnti | RightSemi | RightAnti)
        && join.null_equality() == NullEquality::NullEqualsNothing
        && !join.null_aware
        && join.fetch().is_none()
        && join.on().iter().all(is_plain_key)
        && !join.filter().is_some_and(|filter| physical_can_fail(filter.expression(), filter.schema()));
    is_movable.then_some(join)
}

/// The input of a projection that only picks and renames columns, and those columns.
pub fn as_picking(node: &StockNode) -> Option<(&StockNode, Vec<usize>)> {
    let projection = node.downcast_ref::<ProjectionExec>()?;
    let (input, output) = (projection.input().schema(), node.schema());
    let picks = projection.expr().iter().zip(output.fields()).map(|(item, field)| {
        index_of(&item.expr).filter(|column| input.field(*column).metadata() == field.metadata())
    });
    Some((projection.input(), picks.collect::<Option<_>>()?))
}

impl Region {
    /// Whether the region of `node` has a join.
    pub fn starts_at(mut node: &StockNode) -> bool {
        while let Some((input, _)) = as_picking(node) {
            node = input;
        }
        as_movable(node).is_some()
    }

    pub fn of(root: &StockNode) -> Result<Region> {
        let mut region = Region::default();
        region.output = region.take_apart(root)?;
        Ok(region)
    }

    /// Adds a relation that has no test yet.
    pub fn add(&mut self, node: &StockNode) -> &mut Relation {
        let start = self.relations.last().map_or(0, |last| last.columns.end);
        let columns = start..start + node.schema().fields().len();
        self.relations.push(Relation { node: node.clone(), columns, test: None });
        self.relations.last_mut().expect("it was just added")
    }

    /// A column's relation, and its index there.
    pub fn locate(&self, column: ColumnId) -> (usize, usize) {
        let relation = self.relations.partition_point(|relation| relation.columns.end <= column);
        (relation, column - self.relations[relation].columns.start)
    }

    /// Gives the columns that `node` yields.
    fn take_apart(&mut self, node: &StockNode) -> Result<Vec<ColumnId>> {
        if self.joins < MAX_JOINS && Region::starts_at(node) {
            if let Some(join) = as_movable(node) {
                self.joins += 1;
                let all = self.take_join_apart(join)?;
                let pick = |picks: &Arc<[usize]>| picks.iter().map(|pick| all[*pick]).collect();
                return Ok(join.projection.as_ref().map_or_else(|| all.clone(), pick));
            }
            if let Some((input, picks)) = as_picking(node) {
                let all = self.take_apart(input)?;
                return Ok(picks.into_iter().map(|pick| all[pick]).collect());
            }
        }
        Ok(self.add(node).columns.clone().collect())
    }

    fn take_join_apart(&mut self, join: &HashJoinExec) -> Result<Vec<ColumnId>> {
        let join_type = *join.join_type();
        if join_type == JoinType::Inner {
            let (left, right) = (self.take_apart(join.left())?, self.take_apart(join.right())?);
            self.equalities.extend(keys(join, &left, &right));
            self.residuals.extend(residuals(join, &left, &right)?);
            return Ok([left, right].concat());
        }
        let keeps_left = matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti);
        let (outer, subquery) =
            if keeps_left { (join.left(), join.right()) } else { (join.right(), join.left()) };
        let outer = self.take_apart(outer)?;
        let relation = self.add(subquery);
        let own: Vec<ColumnId> = relation.columns.clone().collect();
        relation.test = Some(match keeps_left {
            true => Test {
                join_type: join_type.swap(),
                keys: keys(join, &outer, &own),
                residuals: residuals(join, &outer, &own)?,
            },
            false => Test {
                join_type,
                keys: keys(join, &own, &outer).into_iter().map(|(own, outer)| (outer, own)).collect(),
                residuals: residuals(join, &own, &outer)?,
            },
        });
        Ok(outer)
    }
}

/// The keys that are columns.
pub fn key_columns(join: &HashJoinExec) -> impl Iterator<Item = (usize, usize)> + Clone {
    join.on().iter().filter_map(|(left, right)| index_of(left).zip(index_of(right)))
}

fn keys(join: &HashJoinExec, left: &[ColumnId], right: &[ColumnId]) -> Vec<(ColumnId, ColumnId)> {
    key_columns(join).map(|(a, b)| (left[a], right[b])).collect()
}

fn residuals(join: &HashJoinExec, left: &[ColumnId], right: &[ColumnId]) -> Result<Vec<Condition>> {
    let Some(filter) = join.filter() else { return Ok(Vec::new()) };
    let renumber = |column: &Column| {
        let source = &filter.column_indices()[column.index()];
        Column::new(column.name(), if source.side == JoinSide::Left { left } else { right }[source.index])
    };
    split_conjunction(filter.expression()).into_iter().map(|term| map_columns(term, renumber)).collect()
}

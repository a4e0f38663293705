//! Each of DataFusion's joins, told as one whose left side is built and whose right side probes.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};

use crate::operators::join::Origin;
use crate::plan::StockNode;

pub type KeyPair = (Arc<dyn PhysicalExpr>, Arc<dyn PhysicalExpr>);

pub struct Shape {
    pub build: StockNode,
    pub probe: StockNode,
    pub join_type: JoinType,
    pub on: Vec<KeyPair>,
    pub nulls: NullEquality,
    pub filter: Option<JoinFilter>,
    pub columns: Vec<Origin>,
    pub is_null_aware: bool,
    /// Which child of the stock operator the build side is.
    pub build_side: JoinSide,
    /// Whether the stock operator needs no memory for all of the build side.
    pub can_spill: bool,
}

pub fn origin(column: &ColumnIndex) -> Origin {
    match column.side {
        JoinSide::Left => Origin::Build(column.index),
        JoinSide::Right => Origin::Probe(column.index),
        JoinSide::None => Origin::Mark,
    }
}

impl Shape {
    pub fn of(plan: &StockNode) -> Option<Shape> {
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            return Some(Shape {
                on: join.on().to_vec(),
                nulls: join.null_equality(),
                filter: join.filter().cloned(),
                is_null_aware: join.null_aware,
                ..Shape::plain(plan, *join.join_type(), join.projection.as_deref())
            });
        }
        if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            let plain = Shape::plain(plan, *join.join_type(), join.projection().as_deref());
            return Some(Shape { filter: join.filter().cloned(), can_spill: true, ..plain });
        }
        if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
            let shape = Shape {
                on: join.on().to_vec(),
                nulls: join.null_equality(),
                filter: join.filter().clone(),
                can_spill: true,
                ..Shape::plain(plan, join.join_type(), None)
            };
            // The side that it streams probes, since that is the side whose order it promises.
            let streams_left = SortMergeJoinExec::probe_side(&join.join_type()) == JoinSide::Left;
            return Some(if streams_left { shape.swapped() } else { shape });
        }
        plan.is::<CrossJoinExec>().then(|| Shape::plain(plan, JoinType::Inner, None))
    }

    fn plain(plan: &StockNode, join_type: JoinType, projection: Option<&[usize]>) -> Shape {
        let [build, probe] = [0, 1].map(|child| plan.children()[child].clone());
        let (_, all) = build_join_schema(&build.schema(), &probe.schema(), &join_type);
        let columns = match projection {
            Some(projection) => projection.iter().map(|column| origin(&all[*column])).collect(),
            None => all.iter().map(origin).collect(),
        };
        Shape {
            build,
            probe,
            join_type,
            on: Vec::new(),
            nulls: NullEquality::NullEqualsNothing,
            filter: None,
            columns,
            is_null_aware: false,
            build_side: JoinSide::Left,
            can_spill: false,
        }
    }

    fn swapped(self) -> Shape {
        let other_side = |origin| match origin {
            Origin::Build(column) => Origin::Probe(column),
            Origin::Probe(column) => Origin::Build(column),
            Origin::Mark => Origin::Mark,
        };
        Shape {
            build: self.probe,
            probe: self.build,
            join_type: self.join_type.swap(),
            on: self.on.into_iter().map(|(left, right)| (right, left)).collect(),
            filter: self.filter.map(|filter| filter.swap()),
            columns: self.columns.into_iter().map(other_side).collect(),
            build_side: JoinSide::Right,
            ..self
        }
    }
}

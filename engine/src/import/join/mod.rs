//! Imports a hash, sort-merge, nested-loop or cross join.

mod pruning;
mod shape;

use std::sync::Arc;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlanProperties, ReplaceChildrenOptions};

use self::shape::{KeyPair, Shape, origin};
use super::expr;
use super::routing::Routing;
use crate::columns::value_type;
use crate::expr::{Unsupported, carrier};
use crate::operators::join::{
    Evaluate, Join, Kept, Key, Kind, Leftovers, Origin, ROW_NUMBER, Residual, StockJoin,
};
use crate::plan::StockNode;

/// A join, and the operators that it reads.
pub struct Imported {
    pub join: Arc<Join>,
    /// What its probe yields.
    pub schema: SchemaRef,
    pub probe: StockNode,
    pub build: StockNode,
    pub build_routing: Routing,
    planned: StockNode,
}

impl Imported {
    /// Whether its keys prune a scan in `plan`.
    pub fn prunes(&self, plan: &StockNode) -> bool {
        self.join.prune.is_some() && pruning::filter_for(&self.planned, plan).is_some()
    }
}

/// `None` if `plan` is not a join.
pub fn import(plan: &StockNode) -> Result<Option<Imported>, Unsupported> {
    let Some(shape) = Shape::of(plan) else { return Ok(None) };
    if shape.build.boundedness().is_unbounded() || (shape.can_spill && plan.boundedness().is_unbounded()) {
        return Err(Unsupported("its input has no end".to_owned()));
    }
    if super::is_volatile(plan) {
        return Err(Unsupported("its condition is volatile".to_owned()));
    }
    let (kind, kept) = split(&shape);
    let (columns, schema, build_schema) = match &kept {
        Some(kept) => numbered(plan, &shape, kept),
        None => (shape.columns.clone(), plan.schema(), shape.build.schema()),
    };
    let residual = shape.filter.as_ref().map(|filter| {
        let predicate = expr::import(filter.expression(), filter.schema())?;
        Ok::<_, Unsupported>(Residual {
            predicate,
            columns: filter.column_indices().iter().map(origin).collect(),
        })
    });
    for origin in &columns {
        if let Origin::Build(column) = origin
            && let data_type = build_schema.field(*column).data_type()
            && carrier(data_type).is_none()
        {
            return Err(Unsupported(format!("its table would hold a column of {data_type}")));
        }
    }
    let leftovers =
        |kept| Leftovers { kept, schema: plan.schema(), columns: shape.columns.clone(), fetch: plan.fetch() };
    let is_thinned = |node: &StockNode| Ok(node.is::<FilterExec>() || node.children().len() > 1);
    let join = Join {
        kind,
        keys: shape.on.iter().map(|pair| key(pair, &shape)).collect::<Result<_, _>>()?,
        nulls: shape.nulls,
        residual: residual.transpose()?,
        is_selective: shape.build.exists(is_thinned).unwrap_or(true),
        leftovers: kept.map(leftovers).map(Arc::new),
        prune: pruning::import(plan, &shape),
        twin: twin(&shape, kind, &columns, build_schema.fields().len()),
        spilling: shape.can_spill.then(|| in_place(plan, shape.build_side)),
        columns,
        build_schema,
    };
    // The matches of a row are promised in the order of the build side, which then must reach the table as planned.
    let is_ordered = shape.build.output_ordering().is_some() && plan.output_ordering().is_some();
    let (build, build_routing) = match is_ordered || shape.can_spill {
        true => (shape.build, Routing::Relied),
        false => (below_exchanges(&shape.build).clone(), Routing::Free),
    };
    Ok(Some(Imported {
        join: Arc::new(join),
        schema,
        probe: shape.probe,
        build,
        build_routing,
        planned: plan.clone(),
    }))
}

/// What a probe row yields, and which build rows come out apart from that.
fn split(shape: &Shape) -> (Kind, Option<Kept>) {
    match shape.join_type {
        JoinType::Inner => (Kind::Inner, None),
        JoinType::Right => (Kind::Outer, None),
        JoinType::RightSemi => (Kind::Semi, None),
        JoinType::RightAnti => (Kind::Anti, None),
        JoinType::RightMark => (Kind::Mark, None),
        JoinType::Left => (Kind::Inner, Some(Kept::Padded)),
        JoinType::Full => (Kind::Outer, Some(Kept::Padded)),
        JoinType::LeftSemi => (Kind::Inner, Some(Kept::Matched)),
        JoinType::LeftAnti if shape.is_null_aware => {
            (Kind::Outer, Some(Kept::NotIn(evaluator(&shape.on[0].1))))
        }
        JoinType::LeftAnti => (Kind::Inner, Some(Kept::Unmatched)),
        JoinType::LeftMark => (Kind::Inner, Some(Kept::Marked)),
    }
}

/// For a probe that reports which rows it matched: its columns, its schema, and the build side's schema.
fn numbered(plan: &StockNode, shape: &Shape, kept: &Kept) -> (Vec<Origin>, SchemaRef, SchemaRef) {
    let (build, probe) = (shape.build.schema(), shape.probe.schema());
    let (mut columns, schema) = match kept {
        Kept::Padded => (shape.columns.clone(), plan.schema()),
        Kept::NotIn(_) => ((0..probe.fields().len()).map(Origin::Probe).collect(), probe),
        _ => (Vec::new(), Arc::new(Schema::empty())),
    };
    columns.push(Origin::Build(build.fields().len()));
    let with_number = |schema: &Schema| {
        let number = Arc::new(Field::new("row_number", ROW_NUMBER, true));
        Arc::new(Schema::new([schema.fields().as_ref(), &[number]].concat()))
    };
    (columns, with_number(&schema), with_number(&build))
}

fn key((build, probe): &KeyPair, shape: &Shape) -> Result<Key, Unsupported> {
    let probe = expr::import(probe, &shape.probe.schema())?;
    let data_type =
        build.data_type(&shape.build.schema()).map_err(|error| Unsupported(error.strip_backtrace()))?;
    if carrier(&data_type).is_none() || value_type(&data_type) != value_type(probe.data_type()) {
        return Err(Unsupported(format!("it compares {data_type} with {}", probe.data_type())));
    }
    // -0.0 matches 0.0.
    let column = build.downcast_ref::<Column>().filter(|_| !value_type(&data_type).is_floating());
    Ok(Key { build: evaluator(build), build_column: column.map(Column::index), probe })
}

fn evaluator(key: &Arc<dyn PhysicalExpr>) -> Evaluate {
    let key = key.clone();
    Arc::new(move |batch| {
        let values = key.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(cast(&values, value_type(values.data_type()))?)
    })
}

/// One table takes the rows of all partitions, so it has no use for an exchange.
fn below_exchanges(mut plan: &StockNode) -> &StockNode {
    while (plan.is::<CoalescePartitionsExec>() || plan.is::<RepartitionExec>()) && plan.fetch().is_none() {
        plan = plan.children()[0];
    }
    plan
}

/// The stock join that yields `columns` for each probe row, as a probe of this kind does.
fn twin(shape: &Shape, kind: Kind, columns: &[Origin], build_width: usize) -> StockJoin {
    let (join_type, first_probed) = match kind {
        Kind::Inner => (JoinType::Inner, build_width),
        Kind::Outer => (JoinType::Right, build_width),
        Kind::Semi => (JoinType::RightSemi, 0),
        Kind::Anti => (JoinType::RightAnti, 0),
        Kind::Mark => (JoinType::RightMark, 0),
    };
    let position = |origin: &Origin| match *origin {
        Origin::Build(column) => column,
        Origin::Probe(column) => first_probed + column,
        Origin::Mark => shape.probe.schema().fields().len(),
    };
    let projection: Vec<usize> = columns.iter().map(position).collect();
    let (on, filter, nulls, is_cross) =
        (shape.on.clone(), shape.filter.clone(), shape.nulls, !shape.can_spill);
    Box::new(move |build, probe| {
        let (filter, projection) = (filter.clone(), Some(projection.clone()));
        Ok(match on.is_empty() {
            true if is_cross => Arc::new(CrossJoinExec::new(build, probe)),
            true => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &join_type, projection)?),
            false => HashJoinExecBuilder::new(build, probe, on.clone(), join_type)
                .with_filter(filter)
                .with_projection(projection)
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_null_equality(nulls)
                .build_exec()?,
        })
    })
}

/// The planned join, over other children.
fn in_place(plan: &StockNode, build_side: JoinSide) -> StockJoin {
    let plan = plan.clone();
    Box::new(move |build, probe| {
        let children = if build_side == JoinSide::Left { vec![build, probe] } else { vec![probe, build] };
        plan.clone()
            .replace_children(children, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))?
            .reset_state()
    })
}

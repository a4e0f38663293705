//! Turns `DISTINCT` aggregates into two plain ones, whose state can be compiled, partitioned and spilled.
//!
//! The first has a grouping set for each list of distinct arguments, and one for the other functions:
//!
//! ```sql
//! SELECT k, count(DISTINCT a), sum(DISTINCT b), avg(c) FROM t GROUP BY k
//! -- becomes
//! SELECT k, count(a), sum(b), max(c) FILTER (WHERE grouping(a, b) = 3)
//! FROM (SELECT k, a, b, avg(c) AS c FROM t GROUP BY GROUPING SETS ((k, a), (k, b), (k))) GROUP BY k
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, GroupingSet};
use datafusion::logical_expr::{
    Aggregate, Case, Expr, ExprSchemable, LogicalPlan, Projection, cast, ident, lit, try_cast, when,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::functions::Family;
use crate::columns::{column_type, value_type};
use crate::corrections::Corrected;
use crate::{BackendChoice, Settings};

/// DataFusion numbers grouping sets with a bit for each column.
const MOST_COLUMNS: usize = 64;

/// The logical rule. It follows DataFusion's own, which takes one distinct argument beside sums and extremes.
#[derive(Debug)]
pub struct ExpandDistinct;

impl OptimizerRule for ExpandDistinct {
    fn name(&self) -> &str {
        "arcweld_expand_distinct"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let expanded = match &plan {
            LogicalPlan::Aggregate(aggregate)
                if Settings::of(&config.options()).backend != BackendChoice::Off =>
            {
                calls_to_expand(aggregate).map(|calls| expand(aggregate, &calls)).transpose()?.flatten()
            }
            _ => None,
        };
        Ok(expanded.map_or(Transformed::no(plan), Transformed::yes))
    }
}

fn is_distinct_call(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_distinct_call(&alias.expr),
        _ => matches!(expr, Expr::AggregateFunction(call) if call.params.distinct),
    }
}

/// The aggregate's calls, if any is distinct and all would be compiled.
fn calls_to_expand(aggregate: &Aggregate) -> Option<Vec<AggregateFunction>> {
    // Copying the calls takes long if they are large.
    if !aggregate.aggr_expr.iter().any(is_distinct_call) {
        return None;
    }
    let is_readable =
        |expr: &Expr| expr.get_type(aggregate.input.schema()).is_ok_and(|ty| column_type(&ty).is_some());
    let call = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else { return None };
        // DataFusion refuses some other distinct functions, and ignores the word in the rest.
        let may_be_distinct =
            matches!(Family::of(&call.func)?, Family::Count | Family::Plain(_) | Family::Average);
        let suits = !call.params.distinct || (may_be_distinct && call.params.args.len() == 1);
        (suits && call.params.order_by.is_empty() && call.params.args.iter().all(is_readable)).then_some(call)
    };
    let calls: Vec<_> = aggregate.aggr_expr.iter().map(call).collect::<Option<_>>()?;
    let has_sets = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    (!has_sets).then_some(calls)
}

/// The columns of a projection under the first aggregate.
#[derive(Default)]
struct Inputs(Vec<Expr>);

impl Inputs {
    fn add(&mut self, value: Expr) -> Expr {
        let name = format!("__input_{}", self.0.len());
        self.0.push(value.unalias().alias(&name));
        ident(name)
    }

    /// DataFusion refuses to aggregate a column that its logical plan alone knows not to be NULL, as it may of a
    /// `CASE`. A `TRY_CAST` to the same type hides that, and computes nothing.
    fn project(self, input: &Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let hide = |part: Expr| match &part {
            Expr::Case(Case { else_expr: Some(_), .. }) => {
                let own = part.get_type(input.schema())?;
                Ok(Transformed::new(try_cast(part, own), true, TreeNodeRecursion::Jump))
            }
            _ => Ok(Transformed::no(part)),
        };
        let columns = self.0.into_iter().map(|column| column.transform_down(hide).data());
        Ok(LogicalPlan::Projection(Projection::try_new(columns.collect::<Result<_>>()?, input.clone())?))
    }

    /// The keys that tell the values of a distinct argument apart. The first is the argument.
    fn add_distinct(&mut self, argument: &Expr, schema: &DFSchema) -> Result<Vec<Expr>> {
        let mut keys = vec![self.add(argument.clone())];
        if value_type(&argument.get_type(schema)?).is_floating() {
            // The two zeros are one group, but two distinct values.
            keys.push(self.add((lit(1.0) / cast(argument.clone(), DataType::Float64)).lt(lit(0.0))));
        }
        Ok(keys)
    }
}

fn expand(aggregate: &Aggregate, calls: &[AggregateFunction]) -> Result<Option<LogicalPlan>> {
    let schema = aggregate.input.schema();
    let mut inputs = Inputs::default();
    let keys: Vec<Expr> = aggregate.group_expr.iter().map(|key| inputs.add(key.clone())).collect();
    let (mut distinct, mut plain, mut second) = (Vec::<(Expr, Vec<Expr>)>::new(), Vec::new(), Vec::new());
    for mut call in calls.iter().cloned() {
        let params = &mut call.params;
        if !std::mem::take(&mut params.distinct) {
            params.args = params.args.iter().map(|argument| inputs.add(argument.clone())).collect();
            params.filter = params.filter.take().map(|filter| Box::new(inputs.add(*filter)));
            plain.push(Expr::AggregateFunction(call).alias(format!("__plain_{}", second.len())));
            second.push(None);
            continue;
        }
        let argument = match params.filter.take() {
            Some(filter) => when(*filter, params.args[0].clone()).end()?,
            None => params.args[0].clone(),
        };
        let known = distinct.iter().position(|(known, _)| *known == argument && !argument.is_volatile());
        let position = known.unwrap_or(distinct.len());
        if known.is_none() {
            distinct.push((argument.clone(), inputs.add_distinct(&argument, schema)?));
        }
        params.args = vec![distinct[position].1[0].clone()];
        second.push(Some(Expr::AggregateFunction(call)));
    }
    let distinct_columns: usize = distinct.iter().map(|(_, columns)| columns.len()).sum();
    if keys.len() + distinct_columns >= MOST_COLUMNS {
        return Ok(None);
    }

    let mut sets: Vec<Vec<Expr>> =
        distinct.into_iter().map(|(_, columns)| [keys.clone(), columns].concat()).collect();
    sets.extend((!plain.is_empty()).then(|| keys.clone()));
    let groups = if sets.len() == 1 {
        sets.remove(0)
    } else {
        vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))]
    };
    let inputs = inputs.project(&aggregate.input)?;
    let first = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(inputs), groups, plain)?);

    let mut measures = Vec::new();
    for (position, call) in second.into_iter().enumerate() {
        let call = call.map_or_else(
            || only_value(&format!("__plain_{position}"), distinct_columns, first.schema()),
            Ok,
        )?;
        measures.push(call.alias(format!("__measure_{position}")));
    }
    let second = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(first), keys, measures)?);
    in_schema_of(aggregate, second)
}

/// The value of a column in the set that leaves out all the distinct columns, which come last.
fn only_value(name: &str, distinct_columns: usize, schema: &DFSchema) -> Result<Expr> {
    let id = ident(Aggregate::INTERNAL_GROUPING_ID);
    let plain_id = ScalarValue::from((1u64 << distinct_columns) - 1).cast_to(&id.get_type(schema)?)?;
    let is_float = ident(name).get_type(schema)?.is_floating();
    let max = if is_float { Corrected::of(&max_udaf()) } else { max_udaf() };
    let filter = Some(Box::new(id.eq(lit(plain_id))));
    Ok(Expr::AggregateFunction(AggregateFunction::new_udf(
        max,
        vec![ident(name)],
        false,
        filter,
        Vec::new(),
        None,
    )))
}

/// Gives the columns of `plan` the names of the aggregate's, and takes from keys and counts the NULL that they never
/// are. That needs some value of their type.
fn in_schema_of(aggregate: &Aggregate, plan: LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut columns = Vec::new();
    for ((qualifier, field), own) in aggregate.schema.iter().zip(plan.schema().iter()) {
        let mut column = Expr::Column(Column::from(own));
        if own.1.is_nullable() && !field.is_nullable() {
            let value = ScalarValue::new_default(field.data_type()).ok();
            let Some(value) =
                value.filter(|value| !value.is_null() && value.data_type() == *field.data_type())
            else {
                return Ok(None);
            };
            column = when(column.clone().is_not_null(), column).otherwise(lit(value))?;
        }
        columns.push(column.alias_qualified(qualifier.cloned(), field.name()));
    }
    Ok(Some(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?)))
}

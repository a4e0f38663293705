//! The last row that a top-k is sure of so far. Rows that do not come before it are dropped in the scan.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Expr, LazyOp, Type, Value, build};
use datafusion::arrow::array::{RecordBatch, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, DynamicFilterPhysicalExpr, is_not_null, is_null, lit,
};
use datafusion::physical_plan::filter::batch_filter;
use parking_lot::RwLock;

use crate::columns::{to_column, value_type};
use crate::emit::{Body, Row};
use crate::expr::{SqlExpr, order_key, to_datafusion_error};
use crate::operators::ordered::SortKey;

/// What a sort with a fetch adds to its pipeline.
pub struct TopK {
    pub fetch: usize,
    pub keys: Vec<SortKey>,
    /// The column of each key.
    pub values: Vec<SqlExpr>,
    /// The filter that prunes DataFusion's scans, and the first key as that knows it.
    pub pruning: Option<(Arc<DynamicFilterPhysicalExpr>, Arc<dyn PhysicalExpr>)>,
}

impl TopK {
    /// Lets only rows before the cutoff go on. Its arguments are whether there is one yet, and its keys.
    pub fn guard(&self, body: &mut Body, row: &Row) {
        let is_open = body.argument("is_open", Type::BOOL, true.into());
        let mut tests = Vec::new();
        for (column, key) in self.values.iter().zip(&self.keys) {
            let value = body.lower(column, row).expr;
            let limit = body.argument("cutoff", value.ty().clone().optional(), Value::None);
            let [value, limit] = [value, limit].map(|each| order_key(each, column.data_type()));
            tests.push((is_at_most(&value, &limit, key.options), !is_at_most(&limit, &value, key.options)));
        }
        // The first key alone drops nearly all rows, in SIMD. The others settle its ties.
        let mut conditions: Vec<_> =
            tests.first().filter(|_| tests.len() > 1).map(|first| first.0.clone()).into_iter().collect();
        conditions.extend(tests.into_iter().rfold(None, |later, (is_at_most, is_before)| match later {
            None => Some(is_before),
            Some(later) => Some(is_before.lazy(LazyOp::Or, is_at_most.lazy(LazyOp::And, later))),
        }));
        for condition in conditions.into_iter().map(|condition| is_open.clone() | condition) {
            if body.can_fail(&condition) { body.guard(condition) } else { body.guard_early(condition) }
        }
    }
}

/// Whether `a` does not come after `b`. One of them at least is optional.
fn is_at_most(a: &Expr, b: &Expr, options: SortOptions) -> Expr {
    let is_null = |value: &Expr| {
        if value.ty().is_optional() { !value.clone().is_some() } else { build::literal(false) }
    };
    let op = if options.descending { BinaryOp::Ge } else { BinaryOp::Le };
    a.clone().binary(op, b.clone()).value_or(is_null(if options.nulls_first { a } else { b }))
}

/// The cutoff of one run, which all workers share.
pub struct Cutoff {
    top: Arc<TopK>,
    last: RwLock<Option<Last>>,
}

struct Last {
    row: RecordBatch,
    arguments: Arc<[Value<'static>]>,
    /// A test of the first key, for batches that stock operators made.
    predicate: Arc<dyn PhysicalExpr>,
}

impl Cutoff {
    pub fn new(top: &Arc<TopK>) -> Arc<Cutoff> {
        if let Some((filter, _)) = &top.pruning {
            // An earlier run of the plan may have had other rows. Setting a constant cannot fail.
            filter.update(lit(true)).ok();
        }
        Arc::new(Cutoff { top: top.clone(), last: RwLock::default() })
    }

    /// The arguments for [`TopK::guard`], once there is a cutoff.
    pub fn arguments(&self) -> Option<Arc<[Value<'static>]>> {
        self.last.read().as_ref().map(|last| last.arguments.clone())
    }

    /// The batch without most of the rows that come too late.
    pub fn filter(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let predicate = self.last.read().as_ref().map(|last| last.predicate.clone());
        match predicate {
            Some(predicate) => batch_filter(&batch, &predicate),
            None => Ok(batch),
        }
    }

    /// Takes note that a worker has all the rows that are wanted, up to this one.
    pub fn tighten(&self, row: &RecordBatch) -> Result<()> {
        let mut last = self.last.write();
        if let Some(last) = &*last
            && !self.is_before(row, &last.row)?
        {
            return Ok(());
        }
        let mut arguments = vec![Value::from(false)];
        for key in &self.top.keys {
            let value = to_column(row.column(key.column)).and_then(|column| column.get(0));
            arguments.push(value.map_err(to_datafusion_error)?.unwrap_or(Value::None));
        }
        let first = self.top.keys[0].column;
        let limit = ScalarValue::try_from_array(row.column(first), 0)?;
        if let Some((filter, key)) = &self.top.pruning {
            filter.update(self.predicate(key.clone(), &limit)?)?;
        }
        let predicate =
            self.predicate(Arc::new(Column::new(row.schema().field(first).name(), first)), &limit)?;
        *last = Some(Last { row: row.clone(), arguments: arguments.into(), predicate });
        Ok(())
    }

    fn is_before(&self, a: &RecordBatch, b: &RecordBatch) -> Result<bool> {
        for key in &self.top.keys {
            let order = make_comparator(a.column(key.column), b.column(key.column), key.options)?(0, 0);
            if order.is_ne() {
                return Ok(order.is_lt());
            }
        }
        Ok(false)
    }

    /// A test that each row passes that comes before one whose first key is `limit`.
    fn predicate(&self, key: Arc<dyn PhysicalExpr>, limit: &ScalarValue) -> Result<Arc<dyn PhysicalExpr>> {
        let options = self.top.keys[0].options;
        // Comparisons take the two zeros of a float to be equal, though they sort apart.
        let keeps_ties = self.top.keys.len() > 1 || value_type(&limit.data_type()).is_floating();
        let op = match (options.descending, keeps_ties) {
            (true, true) => Operator::GtEq,
            (true, false) => Operator::Gt,
            (false, true) => Operator::LtEq,
            (false, false) => Operator::Lt,
        };
        let compared = Arc::new(BinaryExpr::new(key.clone(), op, lit(limit.clone())));
        match (limit.is_null(), options.nulls_first, keeps_ties) {
            (false, false, _) => Ok(compared),
            (false, true, _) => Ok(Arc::new(BinaryExpr::new(is_null(key)?, Operator::Or, compared))),
            (true, false, false) => is_not_null(key),
            (true, true, true) => is_null(key),
            (true, ..) => Ok(lit(keeps_ties)),
        }
    }
}

impl Drop for Cutoff {
    fn drop(&mut self) {
        self.top.pruning.iter().for_each(|(filter, _)| filter.mark_complete());
    }
}

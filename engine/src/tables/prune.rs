//! Tells from a block's zones that a predicate is true of none of its rows.

use std::sync::Arc;

use arcweld_ir::with_stack;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal,
};

use super::snapshot::Snapshot;
use super::zone::Zone;

type Physical = Arc<dyn PhysicalExpr>;

/// A condition that every row meets on which a predicate is true.
pub enum Test<'a> {
    All(Vec<Test<'a>>),
    Any(Vec<Test<'a>>),
    Compare(&'a [Arc<Zone>], Operator, &'a ScalarValue),
    IsNull(&'a [Arc<Zone>]),
    IsNotNull(&'a [Arc<Zone>]),
}

impl<'a> Test<'a> {
    pub fn new(predicate: &'a Physical, table: &'a Snapshot) -> Test<'a> {
        with_stack(|| Test::known(predicate, table)).unwrap_or(Test::All(Vec::new()))
    }

    fn known(predicate: &'a Physical, table: &'a Snapshot) -> Option<Test<'a>> {
        let zones = |column: &Physical| {
            let zones = &table.columns.get(column.downcast_ref::<Column>()?.index())?.zones;
            (!zones.is_empty()).then_some(&zones[..])
        };
        let compare = |column: &Physical, op, value: &'a Physical| {
            let value = value.downcast_ref::<Literal>()?.value();
            // A zone's floats are in their total order, but in a comparison the two zeros are equal.
            let suits = column.data_type(&table.schema).ok()? == value.data_type()
                && !value.data_type().is_floating();
            Some(Test::Compare(zones(column).filter(|_| suits && !value.is_null())?, op, value))
        };
        if let Some(binary) = predicate.downcast_ref::<BinaryExpr>() {
            let (left, op, right) = (binary.left(), *binary.op(), binary.right());
            let both = || vec![Test::new(left, table), Test::new(right, table)];
            match op {
                Operator::And => Some(Test::All(both())),
                Operator::Or => Some(Test::Any(both())),
                Operator::Eq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                    compare(left, op, right).or_else(|| compare(right, op.swap()?, left))
                }
                _ => None,
            }
        } else if let Some(list) = predicate.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
            let items = list.list().iter().map(|item| compare(list.expr(), Operator::Eq, item));
            items.collect::<Option<_>>().map(Test::Any)
        } else if let Some(test) = predicate.downcast_ref::<IsNullExpr>() {
            zones(test.arg()).map(Test::IsNull)
        } else {
            zones(predicate.downcast_ref::<IsNotNullExpr>()?.arg()).map(Test::IsNotNull)
        }
    }

    /// Whether some row of the block might meet it.
    pub fn may_hold(&self, block: usize) -> bool {
        match self {
            Test::All(tests) => with_stack(|| tests.iter().all(|test| test.may_hold(block))),
            Test::Any(tests) => with_stack(|| tests.iter().any(|test| test.may_hold(block))),
            Test::IsNull(zones) => zones[block].nulls > 0,
            Test::IsNotNull(zones) => zones[block].nulls < zones[block].rows,
            Test::Compare(zones, op, value) => match (&zones[block].range, op) {
                (None, _) => zones[block].nulls < zones[block].rows,
                (Some((least, _)), Operator::Lt) => least < value,
                (Some((least, _)), Operator::LtEq) => least <= value,
                (Some((_, greatest)), Operator::Gt) => greatest > value,
                (Some((_, greatest)), Operator::GtEq) => greatest >= value,
                (Some((least, greatest)), _) => least <= value && greatest >= value,
            },
        }
    }
}

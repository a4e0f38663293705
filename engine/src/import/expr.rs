//! Turns DataFusion's physical expressions into the engine's own.

mod by_entry;
mod delegated;

use std::sync::Arc;

use arcweld_ir::{BinaryOp, LazyOp, with_stack};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, IntervalUnit, Schema, TimeUnit};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal,
    NegativeExpr, NotExpr, TryCastExpr, lit,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::expr::functions::{self, Case};
use crate::expr::operators::{self, OnMisfit, OnOverflow};
use crate::expr::{SqlExpr, Unsupported, carrier};

type Physical = Arc<dyn PhysicalExpr>;

/// An expression, or `None` if the IR cannot carry its type.
type Imported = Result<Option<SqlExpr>, Unsupported>;

/// DataFusion evaluates branches that nest deeper, which leaves a pipeline room below the IR's limit.
const MAX_NESTING: usize = 1000;

impl From<DataFusionError> for Unsupported {
    fn from(error: DataFusionError) -> Unsupported {
        Unsupported(error.to_string())
    }
}

/// The engine's form of `expr`, whose columns are those of `schema`.
///
/// Parts with no rule become calls of DataFusion. So it fails only if the result, or a column that it reads, has
/// a type that the IR cannot carry, or if a part reads the batch in a way of its own.
pub fn import(expr: &Physical, schema: &Schema) -> Result<SqlExpr, Unsupported> {
    match (Importer { schema }).any(expr)? {
        Some(imported) => Ok(imported),
        None => Err(Unsupported(format!("a value of type {}", expr.data_type(schema)?))),
    }
}

struct Importer<'a> {
    schema: &'a Schema,
}

fn lazy_op(expr: &Physical) -> Option<LazyOp> {
    match expr.downcast_ref::<BinaryExpr>()?.op() {
        Operator::And => Some(LazyOp::And),
        Operator::Or => Some(LazyOp::Or),
        _ => None,
    }
}

/// Whether the node is known to evaluate all its children on all its rows.
fn is_strict(expr: &Physical) -> bool {
    (expr.is::<BinaryExpr>() && lazy_op(expr).is_none())
        || expr.is::<ScalarFunctionExpr>()
        || expr.is::<CastExpr>()
        || expr.is::<TryCastExpr>()
        || expr.is::<LikeExpr>()
        || expr.is::<NegativeExpr>()
        || expr.is::<NotExpr>()
        || expr.is::<IsNullExpr>()
        || expr.is::<IsNotNullExpr>()
}

impl Importer<'_> {
    fn any(&self, expr: &Physical) -> Imported {
        let imported = with_stack(|| if is_strict(expr) { self.strict(expr) } else { self.other(expr) })?;
        Ok(imported.map(|imported| self.by_entry(expr, imported)))
    }

    fn each<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Physical>,
    ) -> Result<Vec<Option<SqlExpr>>, Unsupported> {
        exprs.into_iter().map(|expr| self.any(expr)).collect()
    }

    /// All of `exprs`, unless the IR cannot carry one.
    fn all<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Physical>,
    ) -> Result<Option<Vec<SqlExpr>>, Unsupported> {
        Ok(self.each(exprs)?.into_iter().collect())
    }

    fn strict(&self, expr: &Physical) -> Imported {
        // DataFusion finds an operator's type from its whole subtree, which would make a long chain quadratic.
        let takes_type_from_args = expr.is::<BinaryExpr>() || expr.is::<NegativeExpr>();
        if !takes_type_from_args && carrier(&expr.data_type(self.schema)?).is_none() {
            return Ok(None);
        }
        if let Some((op, parts)) = as_date_and_seconds(expr, self.schema)
            && let Some([date, seconds]) = self.all(parts)?.as_deref()
        {
            return Ok(Some(operators::plus_seconds_on_date(op, date, seconds)));
        }
        let children = self.each(expr.children())?;
        let args: Option<Vec<SqlExpr>> = children.iter().cloned().collect();
        let data_type = match (expr.downcast_ref::<BinaryExpr>(), args.as_deref()) {
            (Some(binary), Some([left, right])) => {
                result_type(left.data_type(), binary.op(), right.data_type())?
            }
            (None, Some([arg])) if takes_type_from_args => arg.data_type().clone(),
            _ => expr.data_type(self.schema)?,
        };
        if carrier(&data_type).is_none() {
            return Ok(None);
        }
        match args.and_then(|args| rule(expr, &args, &data_type)) {
            Some(compiled) => Ok(Some(compiled)),
            None => self.delegate_node(expr, children, &data_type).map(Some),
        }
    }

    fn other(&self, expr: &Physical) -> Imported {
        let data_type =
            if lazy_op(expr).is_some() { DataType::Boolean } else { expr.data_type(self.schema)? };
        let compiled = if carrier(&data_type).is_none() {
            return Ok(None);
        } else if let Some(column) = expr.downcast_ref::<Column>() {
            Some(SqlExpr::column(column.index(), data_type.clone()))
        } else if let Some(literal) = expr.downcast_ref::<Literal>() {
            Some(SqlExpr::literal(literal.value().clone()))
        } else if expr.is::<ScalarSubqueryExpr>() {
            let subquery = expr.clone();
            Some(SqlExpr::subquery(data_type.clone(), move || single_value(&subquery)))
        } else if let Some(op) = lazy_op(expr) {
            self.logic(op, expr)?
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case, &data_type)?
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            let found = self.all(expr.children())?.and_then(|args| operators::is_in(&args[0], &args[1..]));
            if list.negated() { found.as_ref().and_then(operators::not) } else { found }
        } else {
            None
        };
        match compiled.filter(|compiled| compiled.nesting() <= MAX_NESTING) {
            Some(compiled) => Ok(Some(compiled)),
            None => self.delegate_tree(expr, &data_type).map(Some),
        }
    }

    /// A whole chain of `AND` or of `OR`.
    fn logic(&self, op: LazyOp, expr: &Physical) -> Imported {
        let (mut pending, mut terms) = (vec![expr], vec![]);
        while let Some(next) = pending.pop() {
            if lazy_op(next) == Some(op) {
                pending.extend(next.children().into_iter().rev())
            } else {
                terms.push(next)
            }
        }
        let terms = self.all(terms)?.filter(|terms| terms.iter().all(is_boolean));
        Ok(terms.map(|terms| SqlExpr::lazy(op, terms)))
    }

    fn case(&self, case: &CaseExpr, data_type: &DataType) -> Imported {
        let null: Physical = lit(ScalarValue::try_new_null(data_type)?);
        let arms = case.when_then_expr();
        let results = arms.iter().map(|(_, then)| then).chain([case.else_expr().unwrap_or(&null)]);
        let typed = |result: Option<SqlExpr>| result?.cast(data_type);
        let Some(mut results) = self.each(results)?.into_iter().map(typed).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        // This is how DataFusion writes COALESCE.
        let tests_result = |(when, then): &(Physical, Physical)| {
            when.downcast_ref::<IsNotNullExpr>().is_some_and(|test| test.arg() == then && !is_volatile(then))
        };
        if case.expr().is_none() && arms.iter().all(tests_result) {
            return Ok(Some(SqlExpr::lazy(LazyOp::Coalesce, results)));
        }
        let (Some(whens), Some(otherwise)) = (self.all(arms.iter().map(|(when, _)| when))?, results.pop())
        else {
            return Ok(None);
        };
        let choose = |conditions: Vec<SqlExpr>| {
            SqlExpr::case(conditions.into_iter().zip(results).map(Into::into).collect(), otherwise)
        };
        let Some(subject) = case.expr() else {
            return Ok(whens.iter().all(is_boolean).then(|| choose(whens)));
        };
        if let Some(conditions) = self.string_matches(subject, arms)? {
            return Ok(Some(choose(conditions)));
        }
        Ok(self.any(subject)?.and_then(|subject| {
            subject.shared_in(|subject| {
                whens.iter().map(|when| is_match(subject, when)).collect::<Option<_>>().map(choose)
            })
        }))
    }
}

fn result_type(left: &DataType, op: &Operator, right: &DataType) -> Result<DataType, DataFusionError> {
    // DataFusion finds the type of arithmetic by running its kernel on empty arrays.
    if op.is_numerical_operators() && left == right && (left.is_integer() || left.is_floating()) {
        return Ok(left.clone());
    }
    BinaryTypeCoercer::new(left, op, right).get_result_type()
}

/// The parts of a `Date32` plus or minus an `Int64` of seconds that is cast to a duration and then an interval.
fn as_date_and_seconds<'e>(expr: &'e Physical, schema: &Schema) -> Option<(BinaryOp, [&'e Physical; 2])> {
    let cast_to = |expr: &'e Physical, to| {
        let cast = expr.downcast_ref::<CastExpr>()?;
        (*cast.cast_type() == to && !cast.cast_options().safe).then(|| cast.expr())
    };
    let binary = expr.downcast_ref::<BinaryExpr>()?;
    let duration = cast_to(binary.right(), DataType::Interval(IntervalUnit::MonthDayNano))?;
    let parts = [binary.left(), cast_to(duration, DataType::Duration(TimeUnit::Second))?];
    let op = match binary.op() {
        Operator::Plus => BinaryOp::Add,
        Operator::Minus => BinaryOp::Sub,
        _ => return None,
    };
    (parts.map(|part| part.data_type(schema).ok()) == [Some(DataType::Date32), Some(DataType::Int64)])
        .then_some((op, parts))
}

fn single_value(expr: &Physical) -> Result<ScalarValue, DataFusionError> {
    let value = expr.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())))?;
    ScalarValue::try_from_array(&value.into_array(1)?, 0)
}

fn is_boolean(expr: &SqlExpr) -> bool {
    *expr.data_type() == DataType::Boolean
}

/// The condition of an arm of `CASE subject WHEN value`. DataFusion evaluates no value for a NULL subject.
fn is_match(subject: &SqlExpr, value: &SqlExpr) -> Option<SqlExpr> {
    let is_same = operators::is_same(subject, value)?;
    if value.as_literal().is_some() {
        return Some(is_same);
    }
    Some(SqlExpr::lazy(LazyOp::And, vec![operators::is_not_null(subject), is_same]))
}

/// The compiled form of a strict node, if it has one.
fn rule(expr: &Physical, args: &[SqlExpr], data_type: &DataType) -> Option<SqlExpr> {
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        return functions::call(call.fun(), args, data_type);
    }
    match (args, expr.downcast_ref::<LikeExpr>(), expr.downcast_ref::<CastExpr>()) {
        ([left, right], Some(like), _) => {
            let case = if like.case_insensitive() { Case::Insensitive } else { Case::Sensitive };
            let matches = functions::like(left, right, case)?;
            if like.negated() { operators::not(&matches) } else { Some(matches) }
        }
        ([left, right], ..) => binary(expr, left, right, data_type),
        ([arg], _, Some(cast)) if !cast.cast_options().safe => {
            operators::cast(arg, data_type, OnMisfit::Fail)
        }
        ([arg], _, cast) if cast.is_some() || expr.is::<TryCastExpr>() => {
            operators::cast(arg, data_type, OnMisfit::Null)
        }
        ([arg], ..) if expr.is::<NegativeExpr>() => operators::negate(arg),
        ([arg], ..) if expr.is::<NotExpr>() => operators::not(arg),
        ([arg], ..) if expr.is::<IsNullExpr>() => operators::not(&operators::is_not_null(arg)),
        ([arg], ..) if expr.is::<IsNotNullExpr>() => Some(operators::is_not_null(arg)),
        _ => None,
    }
}

fn binary(expr: &Physical, left: &SqlExpr, right: &SqlExpr, data_type: &DataType) -> Option<SqlExpr> {
    let op = *expr.downcast_ref::<BinaryExpr>()?.op();
    let arithmetic = |ir_op| operators::arithmetic(ir_op, [left, right], data_type, on_overflow(expr, op)?);
    match op {
        Operator::Plus => arithmetic(BinaryOp::Add),
        Operator::Minus => arithmetic(BinaryOp::Sub),
        Operator::Multiply => arithmetic(BinaryOp::Mul),
        Operator::Divide => arithmetic(BinaryOp::Div),
        Operator::Modulo => arithmetic(BinaryOp::Rem),
        Operator::Eq => operators::compare(BinaryOp::Eq, left, right),
        Operator::NotEq => operators::compare(BinaryOp::Ne, left, right),
        Operator::Lt => operators::compare(BinaryOp::Lt, left, right),
        Operator::LtEq => operators::compare(BinaryOp::Le, left, right),
        Operator::Gt => operators::compare(BinaryOp::Gt, left, right),
        Operator::GtEq => operators::compare(BinaryOp::Ge, left, right),
        Operator::IsNotDistinctFrom => operators::is_not_distinct(left, right),
        Operator::IsDistinctFrom => operators::not(&operators::is_not_distinct(left, right)?),
        Operator::BitwiseAnd => operators::bitwise(BinaryOp::And, left, right),
        Operator::BitwiseOr => operators::bitwise(BinaryOp::Or, left, right),
        Operator::BitwiseXor => operators::bitwise(BinaryOp::Xor, left, right),
        Operator::BitwiseShiftLeft => operators::bitwise(BinaryOp::Shl, left, right),
        Operator::BitwiseShiftRight => operators::bitwise(BinaryOp::Shr, left, right),
        Operator::LikeMatch => functions::like(left, right, Case::Sensitive),
        Operator::ILikeMatch => functions::like(left, right, Case::Insensitive),
        Operator::NotLikeMatch => operators::not(&functions::like(left, right, Case::Sensitive)?),
        Operator::NotILikeMatch => operators::not(&functions::like(left, right, Case::Insensitive)?),
        Operator::StringConcat => functions::concatenation(&[left.clone(), right.clone()], data_type),
        _ => None,
    }
}

/// The setting is private, and shows only in equality.
fn on_overflow(expr: &Physical, op: Operator) -> Option<OnOverflow> {
    let leaf: Physical = Arc::new(Column::new("", 0));
    let bare = expr.clone().with_new_children(vec![leaf.clone(), leaf.clone()]).ok()?;
    let wraps = bare.downcast_ref() == Some(&BinaryExpr::new(leaf.clone(), op, leaf));
    Some(if wraps { OnOverflow::Wrap } else { OnOverflow::Fail })
}

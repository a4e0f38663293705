//! Cuts out the parts of an expression that DataFusion is to evaluate.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arcweld_ir::{Purity, with_stack};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, LambdaExpr, LikeExpr, Literal, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;

use super::{Importer, Physical, is_strict};
use crate::expr::host::{Delegate, delegate};
use crate::expr::{SqlExpr, Unsupported};

/// An expression whose columns are the arguments of a call.
#[derive(Eq)]
struct Fragment {
    name: String,
    expr: Physical,
    params: SchemaRef,
    result: DataType,
    purity: Purity,
    /// The addresses of its functions, which `expr` keeps alive. A user's own equality may overlook their state.
    functions: Vec<usize>,
}

impl Fragment {
    fn identity(&self) -> impl Hash + Eq {
        (&self.functions, &self.params, &self.result, &*self.expr)
    }
}

impl PartialEq for Fragment {
    fn eq(&self, other: &Fragment) -> bool {
        self.identity() == other.identity()
    }
}

impl Hash for Fragment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Delegate for Fragment {
    fn name(&self) -> &str {
        &self.name
    }

    fn purity(&self) -> Purity {
        self.purity
    }

    fn evaluate(&self, args: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.params.clone(), args, &options)?;
        let values = self.expr.evaluate(&batch)?.into_array(rows)?;
        Ok(if values.data_type().is_null() { cast(&values, &self.result)? } else { values })
    }
}

impl Importer<'_> {
    /// A call for a strict node alone, whose children have been imported where their types allow.
    pub(super) fn delegate_node(
        &self,
        expr: &Physical,
        children: Vec<Option<SqlExpr>>,
        result: &DataType,
    ) -> Result<SqlExpr, Unsupported> {
        let mut cut = Cut::new(self);
        let fragment = cut.around_children(expr, children)?;
        cut.finish(fragment, result)
    }

    /// A call for the whole of `expr`, so that its children run only where DataFusion would run them.
    pub(super) fn delegate_tree(&self, expr: &Physical, result: &DataType) -> Result<SqlExpr, Unsupported> {
        let mut cut = Cut::new(self);
        let fragment = cut.around_columns(expr)?;
        cut.finish(fragment, result)
    }
}

/// The arguments of a fragment that is being cut out.
struct Cut<'a> {
    importer: &'a Importer<'a>,
    args: Vec<SqlExpr>,
    fields: Vec<Field>,
    places_of_columns: HashMap<usize, usize>,
}

impl<'a> Cut<'a> {
    fn new(importer: &'a Importer<'a>) -> Self {
        Cut { importer, args: vec![], fields: vec![], places_of_columns: HashMap::new() }
    }

    /// The column that stands for `original` in the fragment.
    fn argument(&mut self, original: &Physical, arg: SqlExpr) -> Result<Physical> {
        let next = self.args.len();
        let place =
            arg.as_column().map_or(next, |index| *self.places_of_columns.entry(index).or_insert(next));
        // A function may read its argument's name, metadata and nullability.
        let field = Field::clone(&*original.return_field(self.importer.schema)?);
        let field = field.with_data_type(arg.data_type().clone());
        if place == next {
            self.fields.push(field.clone().with_nullable(true));
            self.args.push(arg);
        }
        let column = Arc::new(Column::new(field.name(), place));
        if field.is_nullable() {
            return Ok(column);
        }
        // Only the cast says that there are no nulls: a batch would check it, as DataFusion does not for arguments.
        Ok(Arc::new(CastExpr::new_with_target_field(column, Arc::new(field), None)))
    }

    fn around_children(
        &mut self,
        expr: &Physical,
        imported: Vec<Option<SqlExpr>>,
    ) -> Result<Physical, Unsupported> {
        let cut_child = |(child, imported): (&Physical, Option<SqlExpr>)| match imported {
            // Many functions need such an argument to come as a single value.
            Some(arg) if arg.is_uniform() => Ok(child.clone()),
            Some(arg) => Ok(self.argument(child, arg)?),
            None if is_strict(child) => {
                with_stack(|| self.around_children(child, self.importer.each(child.children())?))
            }
            None => self.around_columns(child),
        };
        let children = expr.children().into_iter().zip(imported).map(cut_child).collect::<Result<_, _>>()?;
        Ok(expr.clone().with_new_children(children)?)
    }

    fn around_columns(&mut self, expr: &Physical) -> Result<Physical, Unsupported> {
        if expr.is::<Column>() {
            return Ok(self.argument(expr, super::import(expr, self.importer.schema)?)?);
        }
        let is_known_leaf =
            expr.is::<Literal>() || expr.is::<ScalarSubqueryExpr>() || expr.is::<ScalarFunctionExpr>();
        match expr.children() {
            children if children.is_empty() && is_known_leaf => Ok(expr.clone()),
            // These find their input by its place in the batch, which a fragment changes.
            children if children.is_empty() || expr.is::<LambdaExpr>() => {
                Err(Unsupported(format!("the expression {expr}")))
            }
            children => {
                let cut_child = |child| with_stack(|| self.around_columns(child));
                let children = children.into_iter().map(cut_child).collect::<Result<_, _>>()?;
                Ok(expr.clone().with_new_children(children)?)
            }
        }
    }

    fn finish(self, expr: Physical, result: &DataType) -> Result<SqlExpr, Unsupported> {
        let (mut pending, mut functions, mut purity) = (vec![&expr], vec![], Purity::Pure);
        while let Some(node) = pending.pop() {
            let call = node.downcast_ref::<ScalarFunctionExpr>();
            functions.extend(call.map(|call| Arc::as_ptr(call.fun().inner()).addr()));
            purity = if node.is_volatile_node() { Purity::Volatile } else { purity };
            pending.extend(node.children());
        }
        let params = Arc::new(Schema::new(self.fields));
        let fragment =
            Fragment { name: name(&expr), expr, params, result: result.clone(), purity, functions };
        delegate(fragment, self.args, result)
    }
}

fn name(expr: &Physical) -> String {
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        return call.name().to_owned();
    }
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        return binary.op().to_string();
    }
    let forms = [
        (expr.is::<CastExpr>(), "CAST"),
        (expr.is::<TryCastExpr>(), "TRY_CAST"),
        (expr.is::<LikeExpr>(), "LIKE"),
        (expr.is::<CaseExpr>(), "CASE"),
        (expr.is::<InListExpr>(), "IN"),
    ];
    forms.into_iter().find(|(is_it, _)| *is_it).map_or("expression", |(_, name)| name).to_owned()
}

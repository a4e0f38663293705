//! Expressions that DataFusion evaluates inside a compiled pipeline, on just the rows that reach them.

use std::hash::Hash;
use std::sync::Arc;

use arcweld_ir::{Block, Column, Fallibility, NullPolicy, Purity, RunError, Signature, build};
use datafusion::arrow::array::{ArrayRef, AsArray, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::{Results, columns, intern};
use crate::columns::{to_array, to_shared_column};
use crate::expr::error::to_run_error;
use crate::expr::{Form, Operand, Scope, SqlExpr, Unsupported, carrier};

const COST: u32 = 100;

/// Something that DataFusion evaluates. Two that are equal must do the same.
pub trait Delegate: Hash + Eq + Send + Sync + 'static {
    /// What to call it in a plan.
    fn name(&self) -> &str;

    /// Whether equal arguments give equal results.
    fn purity(&self) -> Purity;

    /// Its value on each of so many rows.
    fn evaluate(&self, args: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef>;
}

/// A call of `function`, which gives values of the type `result`.
pub fn delegate(
    function: impl Delegate,
    args: Vec<SqlExpr>,
    result: &DataType,
) -> Result<SqlExpr, Unsupported> {
    let carried = carrier(result).ok_or_else(|| Unsupported(format!("a value of type {result}")))?;
    let (name, purity, function) = (function.name().to_owned(), function.purity(), Arc::new(function));
    let symbol = format!("datafusion_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let types: Arc<[DataType]> = args.iter().map(|arg| arg.data_type().clone()).collect();
    let rule = move |_: &mut Scope, args: &[Operand]| {
        let signature = Signature {
            params: args.iter().map(|arg| arg.expr.ty().clone()).collect(),
            result: carried.clone().optional(),
            purity,
            fallibility: Fallibility::MayFail,
            nulls: NullPolicy::Pass,
        };
        let (callee, types) = (function.clone(), types.clone());
        let host = intern::intern(&symbol, function.clone(), signature, || {
            move |block: Block<'_>| call(&*callee, &types, block)
        });
        build::call(&host, args.iter().map(|arg| arg.expr.clone())).into()
    };
    Ok(SqlExpr::new(Form::Delegated(Arc::new(rule), name, purity), args, result.clone(), COST))
}

fn argument(column: &Column<'_>, rows: &[u32], data_type: &DataType) -> Result<ArrayRef, RunError> {
    let array = to_array(&columns::gather(column, rows)?, data_type).map_err(to_run_error)?;
    // Rows that are all NULL make a dictionary with no entries, on which some of Arrow's kernels panic.
    Ok(match array.as_any_dictionary_opt() {
        Some(coded) if coded.values().is_empty() => {
            coded.with_values(new_null_array(coded.values().data_type(), 1))
        }
        _ => array,
    })
}

fn call(function: &impl Delegate, types: &[DataType], block: Block<'_>) -> Results {
    let evaluate = |args: &[&Column<'_>], rows: &[u32]| {
        let array = |(arg, ty): (&&Column<'_>, _)| argument(arg, rows, ty);
        let arrays = args.iter().zip(types).map(array).collect::<Result<_, _>>()?;
        to_shared_column(&function.evaluate(arrays, rows.len()).map_err(to_run_error)?)
    };
    let args =
        (0..types.len()).map(|index| columns::argument(&block, index)).collect::<Result<Vec<_>, _>>()?;
    match args[..] {
        [only] if function.purity() == Purity::Pure => {
            columns::by_entry(only, block.selection, |column, rows| evaluate(&[column], rows))
        }
        _ => evaluate(&args, block.selection),
    }
}

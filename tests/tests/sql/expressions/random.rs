//! Random expressions give stock DataFusion's values and errors on every backend.
//!
//! `ARCWELD_SEED` picks other expressions, and `ARCWELD_ROUNDS` sets how often each form is tried.

use std::collections::BTreeSet;
use std::sync::Arc;

use arcweld::{BackendChoice, Expression, FUNCTIONS, Filter, Projector};
use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::physical_expr::ScalarFunctionExpr;

use super::oracle::{self, Outcome, Physical, kind_of, plain};
use super::{Random, grammar, session, setting, table};

/// More than a word of validity bits, and no multiple of a vector's lanes.
const ROWS: usize = 67;
/// Each failing row needs a run of its own.
const MAX_FAILING_ROWS: usize = 4;

/// An expression, and what stock gives for it on each row of a table.
struct Case<'a> {
    expr: Physical,
    table: &'a RecordBatch,
    rows: &'a [RecordBatch],
    expected: Vec<Option<Outcome>>,
}

impl Case<'_> {
    fn rows_where(&self, test: fn(&Outcome) -> bool) -> impl Iterator<Item = usize> {
        (0..ROWS).filter(move |row| self.expected[*row].as_ref().is_some_and(test))
    }

    fn check(&self, row: usize, ours: &Outcome) -> Result<(), String> {
        let expected = self.expected[row].as_ref().unwrap();
        if oracle::allows(&self.expr, &self.rows[row], expected, ours) {
            return Ok(());
        }
        let leaves = oracle::nodes(&self.expr).into_iter().filter(|node| node.children().is_empty());
        let inputs: BTreeSet<_> =
            leaves.map(|leaf| format!("{leaf} = {:?}", oracle::stock(&leaf, &self.rows[row]))).collect();
        Err(format!("stock gives {expected:?} and we give {ours:?}, where {inputs:?}"))
    }

    /// Gives the names of the parts that were not compiled.
    fn run(&self, session: &SessionState) -> Result<Vec<String>, String> {
        let schema = self.table.schema();
        let projector = Projector::compile_in(session, &schema, std::slice::from_ref(&self.expr))
            .map_err(|e| e.to_string())?;
        let outcomes = |batch: &RecordBatch| -> Result<Vec<ScalarValue>, String> {
            let output = projector.evaluate(batch).map_err(|error| kind_of(&error))?;
            assert_eq!(output.num_rows(), batch.num_rows());
            Ok((0..batch.num_rows())
                .map(|row| plain(ScalarValue::try_from_array(output.column(0), row).unwrap()))
                .collect())
        };
        let check_alone =
            |row| self.check(row, &outcomes(&self.table.slice(row, 1)).map(|mut values| values.remove(0)));
        let good: Vec<usize> = self.rows_where(Result::is_ok).collect();
        let indices = UInt32Array::from_iter_values(good.iter().map(|row| *row as u32));
        let batch = if good.len() == ROWS {
            self.table.clone()
        } else {
            take_record_batch(self.table, &indices).unwrap()
        };
        match outcomes(&batch) {
            Ok(values) => {
                good.iter().zip(&values).try_for_each(|(row, value)| self.check(*row, &Ok(value.clone())))?;
                self.check_filter(session, &batch, &values)?;
            }
            // Unless a NaN's sign explains it, some row fails alone too.
            Err(kind) if good.iter().all(|row| outcomes(&self.table.slice(*row, 1)).is_ok()) => {
                return Err(format!("{kind}, on rows that each succeed alone"));
            }
            Err(_) => good.into_iter().try_for_each(check_alone)?,
        }
        self.rows_where(Result::is_err).take(MAX_FAILING_ROWS).try_for_each(check_alone)?;
        Ok(projector.delegated())
    }

    /// A condition is lowered in another way than a value.
    fn check_filter(
        &self,
        session: &SessionState,
        batch: &RecordBatch,
        values: &[ScalarValue],
    ) -> Result<(), String> {
        if self.expr.data_type(&batch.schema()).unwrap() != DataType::Boolean {
            return Ok(());
        }
        let selected = Filter::compile_in(session, &batch.schema(), self.expr.clone())
            .and_then(|filter| filter.select(batch));
        let selected = selected.map_err(|error| error.to_string())?;
        let passing = (0..).zip(values).filter(|(_, value)| **value == true.into()).map(|(row, _)| row);
        if selected.values().iter().copied().eq(passing) {
            Ok(())
        } else {
            Err("the filter keeps other rows".into())
        }
    }
}

fn agrees_with_stock(backend: BackendChoice) {
    let seed = setting("ARCWELD_SEED", 1);
    let mut random = Random(seed ^ (backend as u64) << 32);
    let ctx = session(backend);
    let (stock, ours) = (session(BackendChoice::Off).state(), ctx.state());
    let (mut compiled, mut failures) = (BTreeSet::new(), vec![]);
    for round in 0..setting("ARCWELD_ROUNDS", 6) as usize {
        let table = table::table(&mut random, ROWS);
        let (rows, schema) =
            (oracle::single_rows(&table), Arc::new(DFSchema::try_from(table.schema()).unwrap()));
        for form in grammar::forms() {
            // Not every mix of types has a meaning, and a constant may fail as it is folded.
            let mut tries = std::iter::repeat_with(|| grammar::expand(&mut random, form, round % 3)).take(50);
            let planned = tries.find_map(|sql| {
                let (_, expr) =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| sql.plan(&stock, &schema)))
                        .ok()?
                        .ok()?;
                (!expr.children().is_empty() && expr.return_field(&table.schema()).is_ok())
                    .then_some((sql, expr))
            });
            let (sql, expr) =
                planned.unwrap_or_else(|| panic!("DataFusion plans nothing of the form {form:?}"));
            let expected = rows.iter().map(|row| oracle::stock(&expr, row)).collect();
            match (Case { expr: expr.clone(), table: &table, rows: &rows, expected }).run(&ours) {
                Ok(delegated) if delegated.contains(&expr.to_string()) => {
                    failures.push(format!("{sql}\n  is not compiled"))
                }
                Ok(delegated) => {
                    let name = |node: Physical| {
                        Some(node.downcast_ref::<ScalarFunctionExpr>()?.fun().name().to_owned())
                    };
                    compiled.extend(
                        oracle::nodes(&expr)
                            .into_iter()
                            .filter_map(name)
                            .filter(|name| !delegated.contains(name)),
                    );
                }
                Err(problem) => failures.push(format!("{sql}\n  as {expr}\n  {problem}")),
            }
        }
    }
    assert!(failures.is_empty(), "on {backend}, with ARCWELD_SEED={seed}:\n{}", failures.join("\n"));
    let counters = arcweld::counters(&ctx);
    let compiles = match backend {
        BackendChoice::Llvm => counters.compiles_llvm,
        BackendChoice::Cranelift => counters.compiles_cranelift,
        _ => counters.compiles_interp,
    };
    assert!(compiles >= grammar::forms().len() as u64 && counters.compile_failures == 0, "{counters:?}");
    let names = FUNCTIONS.iter().map(|function| function.definition().name().to_owned());
    let missed: Vec<String> = names.filter(|name| !compiled.contains(name)).collect();
    assert!(missed.is_empty(), "no compiled expression called {missed:?}");
}

#[cfg(feature = "interp")]
#[test]
fn interp_agrees_with_stock() {
    agrees_with_stock(BackendChoice::Interp);
}

#[cfg(feature = "cranelift")]
#[test]
fn cranelift_agrees_with_stock() {
    agrees_with_stock(BackendChoice::Cranelift);
}

#[cfg(feature = "llvm")]
#[test]
fn llvm_agrees_with_stock() {
    agrees_with_stock(BackendChoice::Llvm);
}

//! One program of a projector or a filter: a loop over a batch that appends to columns.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use arcweld_ir::{
    Binding, Builder, CastMode, Column, ColumnType, Expr, Iter, Param, Program, RunOptions, Scalar, Type,
    Value, Vector, build,
};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use parking_lot::RwLock;

use super::expression::Planner;
use crate::columns::{column_type, to_array, to_column};
use crate::expr::{Lowering, Operand, Parameters, SqlExpr, to_datafusion_error};
use crate::tiers::Code;
use crate::{CodeCache, Settings};

/// What a kernel gives for each row that passes.
pub(super) enum Yield {
    Values(Vec<SqlExpr>),
    RowNumbers,
}

pub(super) struct Kernel {
    source: Source,
    /// It assumes that a column has no nulls until a batch shows otherwise.
    variant: RwLock<Arc<Variant>>,
}

struct Source {
    condition: Option<SqlExpr>,
    yields: Yield,
    /// The columns that it reads, in ascending order.
    columns: Vec<usize>,
    settings: Settings,
    cache: Arc<CodeCache>,
}

struct Variant {
    inputs: Vec<ColumnType>,
    parameters: Parameters,
    code: Code,
}

impl Kernel {
    pub fn new(condition: Option<SqlExpr>, yields: Yield, planner: &Planner) -> Result<Kernel> {
        let values = if let Yield::Values(values) = &yields { &values[..] } else { &[] };
        let columns: BTreeSet<usize> = condition.iter().chain(values).flat_map(SqlExpr::columns).collect();
        let inputs =
            columns.iter().filter_map(|index| column_type(planner.schema().field(*index).data_type()));
        let inputs = inputs.collect();
        let source = Source {
            condition,
            yields,
            columns: columns.into_iter().collect(),
            settings: planner.settings(),
            cache: planner.cache(),
        };
        Ok(Kernel { variant: RwLock::new(source.compile(inputs)?), source })
    }

    /// Its columns for a batch of the planner's schema.
    pub fn run(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let inputs = self.source.columns.iter().map(|index| to_column(batch.column(*index)));
        let inputs: Vec<Column<'_>> = inputs.collect::<Result<_, _>>().map_err(to_datafusion_error)?;
        let variant = self.variant_for(&inputs)?;
        let mut arguments: Vec<Value<'_>> = vec![(batch.num_rows() as i64).into()];
        arguments.extend(inputs.into_iter().map(Value::from).chain(variant.parameters.values()?));
        let result = variant.run(&arguments)?;
        let Value::Struct(outputs) = result else { return internal_err!("a projector gave no columns") };
        let array = |(index, output): (usize, &Value<'_>)| match (output, &self.source.yields) {
            (Value::Vector(Vector::Column(column)), Yield::Values(values)) => {
                Ok(to_array(column, values[index].data_type())?)
            }
            (Value::Vector(Vector::Column(column)), Yield::RowNumbers) => {
                Ok(to_array(column, &DataType::UInt32)?)
            }
            _ => internal_err!("a projector gave something other than a column"),
        };
        outputs.iter().enumerate().map(array).collect()
    }

    /// A column only ever becomes nullable, so a kernel compiles at most once more for each.
    fn variant_for(&self, inputs: &[Column<'_>]) -> Result<Arc<Variant>> {
        let fits = |variant: &Variant| inputs.iter().zip(&variant.inputs).all(|(input, ty)| input.fits(*ty));
        let current = self.variant.read().clone();
        if fits(&current) {
            return Ok(current);
        }
        let mut current = self.variant.write();
        if !fits(&current) {
            let widen = |(input, ty): (&Column<'_>, &ColumnType)| ColumnType {
                nullable: ty.nullable || input.ty().nullable,
                ..*ty
            };
            *current = self.source.compile(inputs.iter().zip(&current.inputs).map(widen).collect())?;
        }
        Ok(current.clone())
    }
}

impl Variant {
    fn run(&self, arguments: &[Value<'_>]) -> Result<Value<'static>> {
        let (options, start) = (RunOptions { threads: Some(1), ..RunOptions::default() }, Instant::now());
        let result = self.code.executable()?.run(arguments, &options).map_err(to_datafusion_error)?;
        if self.code.can_promote() {
            self.code.ran(start.elapsed());
        }
        Ok(result)
    }
}

impl Source {
    /// The program takes the count of rows, the columns and then the expressions' parameters.
    fn compile(&self, inputs: Vec<ColumnType>) -> Result<Arc<Variant>> {
        let rows = Param::new("rows", Type::I64);
        let columns: Vec<Param> = inputs.iter().map(|ty| Param::new("column", *ty)).collect();
        let fields: Vec<Param> = inputs.iter().map(|ty| Param::new("x", ty.element())).collect();
        let input =
            |index: usize| Operand::from(fields[self.columns.partition_point(|read| *read < index)].var());
        let (mut lowering, row_number) = (Lowering::default(), Param::new("row", Type::I64));
        let condition = self.condition.as_ref().map(|condition| lowering.predicate(condition, &input));
        let output = build::record(match &self.yields {
            Yield::Values(values) => values.iter().map(|value| lowering.value(value, &input).expr).collect(),
            Yield::RowNumbers => vec![row_number.var().cast(CastMode::Wrapping, Scalar::U32)],
        });
        let mut iters: Vec<Iter> = columns.iter().map(|column| column.var().into()).collect();
        if iters.is_empty() {
            iters.push(build::indices(rows.var()));
        }
        let batcher = build::new(Builder::Batcher(output.ty().clone()));
        let body = build::for_each(iters, batcher, |batcher, index, row| {
            let bind = |(param, value): (&Param, &Expr)| Binding {
                symbol: param.symbol.clone(),
                value: value.clone(),
            };
            let bindings = fields.iter().zip(row).chain([(&row_number, &index)]).map(bind).collect();
            let appended = batcher.clone().merge(output);
            build::scope(
                bindings,
                condition
                    .into_iter()
                    .fold(appended, |then, condition| build::if_else(condition, then, batcher.clone())),
            )
        });
        let parameters = lowering.finish();
        let params = [rows].into_iter().chain(columns).chain(parameters.params()).collect();
        let program =
            Program::new(params, body.result()).map_err(|error| internal_datafusion_err!("{error}"))?;
        let code = Code::in_cache(&self.cache, program, &self.settings);
        code.executable()?;
        Ok(Arc::new(Variant { inputs, parameters, code }))
    }
}

//! One program of a projector or a filter: a loop over a batch that appends to columns.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use arcweld_ir::{
    Binding, Builder, CastMode, Column, ColumnType, Expr, Iter, Op, Param, Program, RunOptions, Scalar, Type,
    Value, Vector, build,
};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use parking_lot::RwLock;

use super::expression::Planner;
use super::rows::{self, RowLayout};
use crate::columns::{column_type, to_array, to_column};
use crate::expr::{Lowering, Operand, Parameters, SqlExpr, to_datafusion_error};
use crate::tiers::Code;
use crate::{CodeCache, Settings};

/// What a kernel gives for each row that passes.
pub(super) enum Yield {
    Values(Vec<SqlExpr>),
    RowNumbers,
    /// The values, as one of Spark's rows.
    Row(Vec<SqlExpr>, RowLayout),
}

impl Yield {
    fn values(&self) -> &[SqlExpr] {
        match self {
            Yield::Values(values) | Yield::Row(values, _) => values,
            Yield::RowNumbers => &[],
        }
    }
}

pub(super) struct Kernel {
    source: Source,
    /// It assumes that a column has no nulls until a batch shows otherwise.
    variant: RwLock<Arc<Variant>>,
}

struct Source {
    /// If there is one, a batch has a single column of such rows, and their fields are the expressions' columns.
    packed: Option<RowLayout>,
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
    pub fn new(
        packed: Option<RowLayout>,
        condition: Option<SqlExpr>,
        yields: Yield,
        planner: &Planner,
    ) -> Result<Kernel> {
        let columns: BTreeSet<usize> =
            condition.iter().chain(yields.values()).flat_map(SqlExpr::columns).collect();
        let schema = if packed.is_some() { rows::schema() } else { planner.schema().clone() };
        let source = Source {
            packed,
            condition,
            yields,
            columns: columns.into_iter().collect(),
            settings: planner.settings(),
            cache: planner.cache(),
        };
        let inputs = source.arrays().iter().filter_map(|index| column_type(schema.field(*index).data_type()));
        Ok(Kernel { variant: RwLock::new(source.compile(inputs.collect())?), source })
    }

    /// Its columns for a batch.
    pub fn run(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let inputs = self.source.arrays().iter().map(|index| to_column(batch.column(*index)));
        let inputs: Vec<Column<'_>> = inputs.collect::<Result<_, _>>().map_err(to_datafusion_error)?;
        let variant = self.variant_for(&inputs)?;
        let mut arguments: Vec<Value<'_>> = vec![(batch.num_rows() as i64).into()];
        arguments.extend(inputs.into_iter().map(Value::from).chain(variant.parameters.values()?));
        let result = variant.run(&arguments)?;
        let Value::Struct(outputs) = &result else { return internal_err!("a projector gave no columns") };
        let array = |output: &Value<'_>, data_type: &DataType| match output {
            Value::Vector(Vector::Column(column)) => Ok(to_array(column, data_type)?),
            _ => internal_err!("a projector gave something other than a column"),
        };
        match &self.source.yields {
            Yield::Values(values) => {
                outputs.iter().zip(values).map(|(output, value)| array(output, value.data_type())).collect()
            }
            Yield::RowNumbers => Ok(vec![array(&outputs[0], &DataType::UInt32)?]),
            Yield::Row(..) => {
                let [words, sizes] = [0, 1].map(|part| array(&outputs[part], &DataType::UInt64));
                Ok(vec![rows::assemble(words?.as_primitive(), sizes?.as_primitive())?])
            }
        }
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
    /// The columns of a batch that it reads.
    fn arrays(&self) -> &[usize] {
        if self.packed.is_some() { &[0] } else { &self.columns }
    }

    /// The program takes the count of rows, the columns and then the expressions' parameters.
    fn compile(&self, inputs: Vec<ColumnType>) -> Result<Arc<Variant>> {
        let rows = Param::new("rows", Type::I64);
        let columns: Vec<Param> = inputs.iter().map(|ty| Param::new("column", *ty)).collect();
        let mut iters: Vec<Iter> = columns.iter().map(|column| column.var().into()).collect();
        if iters.is_empty() {
            iters.push(build::indices(rows.var()));
        }
        let elements: Vec<Param> = inputs.iter().map(|ty| Param::new("x", ty.element())).collect();
        let unpacked = self.packed.as_ref().map(|layout| layout.read(elements[0].var(), &self.columns));
        let fields = match &unpacked {
            Some(unpacked) => unpacked.fields.clone(),
            None => elements.iter().map(Param::var).collect(),
        };
        let input =
            |index: usize| Operand::from(fields[self.columns.partition_point(|read| *read < index)].clone());
        let (mut lowering, row_number) = (Lowering::default(), Param::new("row", Type::I64));
        let condition = self.condition.as_ref().map(|condition| lowering.predicate(condition, &input));
        let values: Vec<Expr> = match &self.yields {
            Yield::RowNumbers => vec![row_number.var().cast(CastMode::Wrapping, Scalar::U32)],
            yields => yields.values().iter().map(|value| lowering.value(value, &input).expr).collect(),
        };
        let hint = self.condition.is_none().then(|| rows.var());
        let builder = match &self.yields {
            Yield::Row(_, layout) => layout.builders(hint),
            _ => {
                let row = Type::record(values.iter().map(|value| value.ty().clone()));
                build::apply(Op::NewBuilder(Arc::new(Builder::Batcher(row))), hint)
            }
        };
        let body = build::for_each(iters, builder, |builder, index, row| {
            let bind = |(param, value): (&Param, &Expr)| Binding {
                symbol: param.symbol.clone(),
                value: value.clone(),
            };
            let guarded = |body, condition| build::if_else(condition, body, builder.clone());
            let mut body = match &self.yields {
                Yield::Row(_, layout) => layout.write(values, builder.clone()),
                _ => builder.clone().merge(build::record(values)),
            };
            body = condition.into_iter().fold(body, guarded);
            if let Some(unpacked) = unpacked {
                body = guarded(build::scope(unpacked.bindings, body), unpacked.is_whole);
            }
            build::scope(elements.iter().zip(row).chain([(&row_number, &index)]).map(bind).collect(), body)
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

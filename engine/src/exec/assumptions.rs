//! What a pipeline's code takes for granted about the columns that it reads.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use arcweld_ir::{ColumnType, Expr, Type, Value};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal32Type, Decimal64Type, Decimal128Type};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::filter::FilterExec;

use super::dictionaries::Entries;
use crate::columns::{column_type, to_column};
use crate::emit::Body;
use crate::expr::{Operand, SqlExpr, to_datafusion_error};
use crate::join_order::share_in_sample;
use crate::operators::Sink;
use crate::plan::{Columns, Pipeline, columns_of};
use crate::simd::in_simd;

/// After this many failures all columns count as nullable, which bounds the compiles for one pipeline.
const MAX_FAILURES: usize = 3;

/// A decimal's width is assumed in whole bytes, so that similar data shares its code.
const WIDTH_STEP_BITS: u32 = 8;

/// With this share of the rows, code reads most cache lines of a wide column anyway.
const DENSE_SHARE: f64 = 0.25;

/// That columns have no nulls, decimals are small and dictionaries stay the same, until a batch shows otherwise. They only ever get weaker.
/// Each batch is checked itself, so statistics that are wrong can do no harm.
#[derive(Clone)]
pub struct Assumptions {
    columns: Vec<(usize, ColumnType)>,
    failures: usize,
    /// For some columns of decimals, the bits that their values fit, sign included.
    widths: Vec<(usize, u32)>,
    width_failures: usize,
    dictionaries: BTreeMap<usize, Entries>,
}

impl Assumptions {
    /// The strongest assumptions about the columns that a pipeline reads.
    pub fn new(pipeline: &Pipeline, sink: &impl Sink) -> Result<Assumptions> {
        let (schema, read) = (&pipeline.source_schema, &pipeline.live_columns(sink)[0]);
        let assume = |column: &usize| {
            let data_type = schema.field(*column).data_type();
            let ty =
                column_type(data_type).ok_or_else(|| internal_datafusion_err!("cannot read {data_type}"))?;
            // An outer join's padded rows come last, when moving the sink's full state to other code costs most.
            Ok((
                *column,
                ColumnType { nullable: pipeline.ends_in_nulls && schema.field(*column).is_nullable(), ..ty },
            ))
        };
        let operands = decimal_operands(pipeline, sink);
        // A check reads the whole column. Wide decimals repay that only by arithmetic on many of its rows.
        let is_dense = LazyCell::new(|| share_kept(pipeline).is_some_and(|share| share >= DENSE_SHARE));
        let repays_check = |column: &&usize| match schema.field(**column).data_type() {
            DataType::Decimal128(..) => *is_dense,
            data_type => data_type.is_decimal(),
        };
        let widths = operands
            .intersection(read)
            .filter(repays_check)
            .map(|column| (*column, WIDTH_STEP_BITS))
            .collect();
        let columns: Vec<(usize, ColumnType)> = read.iter().map(assume).collect::<Result<_>>()?;
        let coded = columns.iter().filter(|(_, ty)| ty.codes.is_some() && ty.element() == Type::Str);
        let dictionaries = coded.map(|(column, _)| (*column, Entries::Unknown)).collect();
        Ok(Assumptions { columns, failures: 0, widths, width_failures: 0, dictionaries })
    }

    /// Those about some columns that are only compared, for which no check of a width would pay.
    pub fn for_tests_of(&self, columns: &Columns) -> Assumptions {
        let mut fewer = Assumptions { widths: Vec::new(), ..self.clone() };
        fewer.columns.retain(|(column, _)| columns.contains(column));
        fewer.dictionaries.retain(|column, _| columns.contains(column));
        fewer
    }

    /// A column's value, from the element that is read, with what is assumed of it.
    pub fn operand(&self, column: usize, value: Expr, body: &mut Body) -> Operand {
        if let Some(entries) = self.dictionaries.get(&column) {
            return entries.string(value, body);
        }
        match self.widths.iter().find(|(known, _)| *known == column) {
            Some((_, bits)) => {
                Operand::from(value).within(-1 << (bits - 1), (1 << (bits - 1)) - 1).narrowed()
            }
            None => value.into(),
        }
    }

    /// The position and the type of each column that is read.
    pub fn columns(&self) -> impl Iterator<Item = (usize, ColumnType)> {
        let read_as = |&(column, ty): &(usize, ColumnType)| {
            (column, self.dictionaries.get(&column).map_or(ty, |entries| entries.column_type(ty)))
        };
        self.columns.iter().map(read_as)
    }

    /// Adds each of those to a program's arguments, from the arrays of a batch.
    pub fn read<'a>(&self, arrays: &'a [ArrayRef], arguments: &mut Vec<Value<'a>>) -> Result<()> {
        for (column, _) in &self.columns {
            let array = arrays[*column].as_ref();
            let array = self.dictionaries.get(column).map_or(array, |entries| entries.array(array));
            arguments.push(to_column(array).map_err(to_datafusion_error)?.into());
        }
        Ok(())
    }

    pub fn hold_for(&self, arrays: &[ArrayRef]) -> bool {
        self.dictionaries.iter().all(|(column, entries)| entries.hold_for(&arrays[*column]))
            && self.nulls_hold_for(arrays)
            && self.widths.iter().all(|(column, bits)| width(&arrays[*column]) <= *bits)
    }

    fn nulls_hold_for(&self, arrays: &[ArrayRef]) -> bool {
        self.columns().all(|(column, ty)| ty.nullable || !arrays[column].is_nullable())
    }

    /// Makes them hold for the arrays of a batch.
    pub fn weaken_for(&mut self, arrays: &[ArrayRef]) {
        self.dictionaries.iter_mut().for_each(|(column, entries)| entries.weaken_for(&arrays[*column]));

        let known = self.widths.clone();
        for (column, bits) in &mut self.widths {
            *bits = width(&arrays[*column]).next_multiple_of(WIDTH_STEP_BITS).max(*bits);
        }
        self.width_failures += usize::from(self.widths != known);
        self.widths.retain(|(_, bits)| *bits <= i64::BITS && self.width_failures <= MAX_FAILURES);

        self.failures += usize::from(!self.nulls_hold_for(arrays));
        for (column, ty) in &mut self.columns {
            ty.nullable |= self.failures >= MAX_FAILURES || arrays[*column].is_nullable();
        }
    }
}

/// The share of the source's rows that reach the sink, if that is all of them or a sample of the table tells.
fn share_kept(pipeline: &Pipeline) -> Option<f64> {
    let dropping = pipeline.operators.iter().rposition(|operator| !operator.keeps_rows());
    match dropping {
        None => Some(1.0),
        Some(0) => {
            share_in_sample(pipeline.twin[0].downcast_ref::<FilterExec>()?.predicate(), pipeline.table()?)
        }
        Some(_) => None,
    }
}

/// The source's columns that decimals are computed from.
fn decimal_operands(pipeline: &Pipeline, sink: &impl Sink) -> Columns {
    let computes_decimal = |expr: &&SqlExpr| expr.data_type().is_decimal() && expr.as_column().is_none();
    let operands = |expressions: Vec<&SqlExpr>| columns_of(expressions.into_iter().filter(computes_decimal));
    pipeline.operators.iter().rev().fold(operands(sink.expressions()), |later, operator| {
        let passed_on = later.into_iter().filter_map(|column| operator.origin(column));
        passed_on.chain(operands(operator.expressions())).collect()
    })
}

/// The bits that a column's decimals fit, with whatever is in the places of nulls.
fn width(column: &dyn Array) -> u32 {
    macro_rules! of {
        ($decimal:ty, $native:ty) => {{
            let values = column.as_primitive::<$decimal>().values();
            let magnitude = |value: &$native| value ^ (value >> (<$native>::BITS - 1));
            let all = in_simd(
                #[inline(always)]
                || values.iter().fold(0, |all, value| all | magnitude(value)),
            );
            <$native>::BITS + 1 - all.leading_zeros()
        }};
    }
    match column.data_type() {
        DataType::Decimal32(..) => of!(Decimal32Type, i32),
        DataType::Decimal64(..) => of!(Decimal64Type, i64),
        DataType::Decimal128(..) => of!(Decimal128Type, i128),
        _ => i128::BITS,
    }
}

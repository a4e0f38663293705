//! What a pipeline's code takes for granted about the columns that it reads.

use std::collections::BTreeMap;

use arcweld_ir::{ColumnType, Expr, Type};
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Decimal32Type, Decimal64Type, Decimal128Type};
use datafusion::common::{Result, internal_datafusion_err};

use super::dictionaries::Entries;
use crate::columns::column_type;
use crate::emit::Body;
use crate::expr::{Operand, SqlExpr};
use crate::operators::Sink;
use crate::plan::{Columns, Pipeline, columns_of};
use crate::simd::in_simd;

/// After this many failures all columns count as nullable, which bounds the compiles for one pipeline.
const MAX_FAILURES: usize = 3;

/// A decimal's width is assumed in whole bytes, so that similar data shares its code.
const WIDTH_STEP_BITS: u32 = 8;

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
        let (operands, reads_every_row) = (
            decimal_operands(pipeline, sink),
            pipeline.operators.iter().all(|operator| operator.keeps_rows()),
        );
        // A check reads the whole column. Wide decimals repay that only by arithmetic on every row.
        let repays_check = |column: &&usize| match schema.field(**column).data_type() {
            DataType::Decimal128(..) => reads_every_row,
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

    /// A column's value, from the element that is read, with what is assumed of it.
    pub fn operand(&self, column: usize, value: Expr, body: &mut Body) -> Operand {
        if let Some(entries) = self.dictionaries.get(&column) {
            return entries.string(value, body);
        }
        match self.widths.iter().find(|(known, _)| *known == column) {
            Some((_, bits)) => Operand::from(value).within(-1 << (bits - 1), (1 << (bits - 1)) - 1),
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

    /// The array that is read for each of those.
    pub fn arrays<'a>(&self, batch: &'a RecordBatch) -> impl Iterator<Item = &'a dyn Array> {
        self.columns.iter().map(|(column, _)| {
            let array = batch.column(*column).as_ref();
            self.dictionaries.get(column).map_or(array, |entries| entries.array(array))
        })
    }

    pub fn hold_for(&self, batch: &RecordBatch) -> bool {
        self.dictionaries.iter().all(|(column, entries)| entries.hold_for(batch.column(*column)))
            && self.nulls_hold_for(batch)
            && self.widths.iter().all(|(column, bits)| width(batch, *column) <= *bits)
    }

    fn nulls_hold_for(&self, batch: &RecordBatch) -> bool {
        self.columns().all(|(column, ty)| ty.nullable || !batch.column(column).is_nullable())
    }

    /// Makes them hold for `batch`.
    pub fn weaken_for(&mut self, batch: &RecordBatch) {
        self.dictionaries.iter_mut().for_each(|(column, entries)| entries.weaken_for(batch.column(*column)));

        let known = self.widths.clone();
        for (column, bits) in &mut self.widths {
            *bits = width(batch, *column).next_multiple_of(WIDTH_STEP_BITS).max(*bits);
        }
        self.width_failures += usize::from(self.widths != known);
        self.widths.retain(|(_, bits)| *bits <= i64::BITS && self.width_failures <= MAX_FAILURES);

        self.failures += usize::from(!self.nulls_hold_for(batch));
        for (column, ty) in &mut self.columns {
            ty.nullable |= self.failures >= MAX_FAILURES || batch.column(*column).is_nullable();
        }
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
fn width(batch: &RecordBatch, column: usize) -> u32 {
    macro_rules! of {
        ($decimal:ty, $native:ty) => {{
            let values = batch.column(column).as_primitive::<$decimal>().values();
            let magnitude = |value: &$native| value ^ (value >> (<$native>::BITS - 1));
            let all = in_simd(
                #[inline(always)]
                || values.iter().fold(0, |all, value| all | magnitude(value)),
            );
            <$native>::BITS + 1 - all.leading_zeros()
        }};
    }
    match batch.column(column).data_type() {
        DataType::Decimal32(..) => of!(Decimal32Type, i32),
        DataType::Decimal64(..) => of!(Decimal64Type, i64),
        DataType::Decimal128(..) => of!(Decimal128Type, i128),
        _ => i128::BITS,
    }
}

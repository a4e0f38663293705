//! The rows of a state as partials, and back.

use std::sync::Arc;

use arcweld_ir::{Batch, Column, Layout as Storage, MergeOp, Scalar, Type};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Decimal256Array, Float32Array, Float64Array,
    Int64Array, RecordBatch, Scalar as Repeated,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{binary, cast, is_not_null, nullif};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, Int64Type, UInt64Type, i256,
};
use datafusion::common::Result;

use super::layout::{Layout, Place, identity};
use super::moments::{Addend, LIMBS, Total};
use super::{Aggregate, Fold};
use crate::columns::{scalar_of, to_array, to_shared_column, value_type};
use crate::decimal;
use crate::exec::batch_of;
use crate::expr::to_datafusion_error;
use crate::tables::{convert, integer_type};

/// Any type whose values are `i128`s.
const WIDE_LEAF: DataType = DataType::Decimal128(38, 0);

impl Aggregate {
    /// Rows that a state with this layout drained.
    pub(super) fn to_partials(&self, layout: &Layout, rows: &Batch<'_>) -> Result<RecordBatch> {
        let keys = layout.keys.unpack(&rows.columns[..layout.keys.width()], self.partial_schema.fields())?;
        self.with_keys(keys, layout, rows)
    }

    /// As [`to_partials`](Self::to_partials), with `keys` in place of the rows' own.
    pub(super) fn with_keys(
        &self,
        keys: Vec<ArrayRef>,
        layout: &Layout,
        rows: &Batch<'_>,
    ) -> Result<RecordBatch> {
        let (mut columns, leaves) = (keys, &rows.columns[layout.keys.width()..]);
        let types = self.partial_schema.fields().iter().skip(self.key_count()).map(|field| field.data_type());
        for ((accumulator, place), data_type) in self.accumulators.iter().zip(&layout.places).zip(types) {
            let mut column = match accumulator.fold {
                Fold::Sum if data_type.is_decimal() => decimal_sums(leaves, place, data_type)?,
                Fold::Min | Fold::Max if data_type.is_decimal() => integers(&leaves[place.value], data_type)?,
                Fold::Min | Fold::Max => flip_negatives(to_array(&leaves[place.value], data_type)?),
                Fold::Count | Fold::Sum | Fold::And | Fold::Or | Fold::Xor => {
                    to_array(&leaves[place.value], data_type)?
                }
                Fold::Mean { count } => {
                    let (sums, counts) = (totals(leaves, place)?, counts(&columns[self.key_count() + count]));
                    floats(sums.into_iter().zip(counts).map(|(sum, count)| sum.mean(count)))
                }
                Fold::Comoment { count, means } => {
                    let [xs, ys] = means.map(|mean| &layout.places[mean]);
                    let sums = totals(leaves, xs)?.into_iter().zip(totals(leaves, ys)?);
                    let rows = totals(leaves, place)?
                        .into_iter()
                        .zip(sums)
                        .zip(counts(&columns[self.key_count() + count]));
                    floats(rows.map(|((products, sums), count)| products.comoment(sums.into(), count)))
                }
            };
            if let Some(count) = place.count {
                let counts = to_array(&leaves[count], &DataType::Int64)?;
                let is_empty =
                    BooleanArray::from_unary(counts.as_primitive::<Int64Type>(), |count| count == 0);
                if is_empty.true_count() > 0 {
                    column = nullif(&column, &is_empty)?;
                }
            }
            columns.push(column);
        }
        batch_of(&self.partial_schema, columns, rows.rows)
    }

    /// Rows for a state with this layout to absorb.
    pub(super) fn to_state_rows(&self, layout: &Layout, partials: &RecordBatch) -> Result<Batch<'static>> {
        let (keys, accumulators) = partials.columns().split_at(self.key_count());
        let mut leaves: Vec<Option<ArrayRef>> = vec![None; layout.leaves.len()];
        for ((accumulator, place), column) in self.accumulators.iter().zip(&layout.places).zip(accumulators) {
            let leaf_type = || layout.leaves[place.value].0.scalar().map_or(WIDE_LEAF, integer_type);
            leaves[place.value] = Some(match accumulator.fold {
                Fold::Sum if column.data_type().is_decimal() => {
                    let sums = decimal::widen(column)?;
                    if let Some(carry) = place.carry {
                        leaves[carry] = Some(low_halves(&sums, |sum| sum >> 64u8));
                    }
                    convert(&low_halves(&sums, |sum| sum), &leaf_type())?
                }
                Fold::Min | Fold::Max if column.data_type().is_decimal() => convert(column, &leaf_type())?,
                Fold::Min | Fold::Max => flip_negatives(column.clone()),
                Fold::Count | Fold::Sum | Fold::And | Fold::Or | Fold::Xor => column.clone(),
                Fold::Mean { count } => {
                    set_limbs(&mut leaves, place, sums_of(&accumulators[count], column));
                    continue;
                }
                Fold::Comoment { count, means: [x, y] } => {
                    let terms = sums_of(&accumulators[count], &accumulators[x])
                        .zip(values(&accumulators[y]).zip(values(column)))
                        .map(|(sum, (y, own))| Addend { y: Some(y), rest: Some(own), ..sum });
                    set_limbs(&mut leaves, place, terms);
                    continue;
                }
            });
        }
        // A count that no accumulator reports only tells whether there were any values.
        for (place, column) in layout.places.iter().zip(accumulators) {
            if let Some(count) = place.count.filter(|count| leaves[*count].is_none()) {
                leaves[count] = Some(cast(&is_not_null(column)?, &DataType::Int64)?);
            }
        }
        let ones = || Arc::new(Int64Array::from_value(1, partials.num_rows())) as ArrayRef;
        let leaves = leaves.into_iter().zip(&layout.leaves);
        let leaves = leaves.map(|(values, (ty, op))| leaf_column(values.unwrap_or_else(ones), ty, *op));
        let columns = layout.keys.pack(keys)?.iter().map(key_column).chain(leaves).collect::<Result<_>>()?;
        Ok(Batch { rows: partials.num_rows(), columns })
    }
}

fn floats(values: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

fn values(floats: &ArrayRef) -> impl Iterator<Item = f64> {
    floats.as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default)
}

fn counts(counts: &ArrayRef) -> impl Iterator<Item = f64> {
    counts.as_primitive::<UInt64Type>().iter().map(|count| count.unwrap_or(0) as f64)
}

fn sums_of(count: &ArrayRef, mean: &ArrayRef) -> impl Iterator<Item = Addend<f64>> {
    counts(count).zip(values(mean)).map(|(count, x)| Addend { count: Some(count), x, y: None, rest: None })
}

/// The sums that a place keeps in limbs.
fn totals(leaves: &[Column<'_>], place: &Place) -> Result<Vec<Total>> {
    let limbs = place.limbs.iter().flatten().map(|leaf| to_array(&leaves[*leaf], &DataType::Float64));
    let limbs = limbs.collect::<Result<Vec<_>, _>>()?;
    let limbs: Vec<&Float64Array> = limbs.iter().map(AsArray::as_primitive).collect();
    Ok((0..limbs[0].len()).map(|row| Total(std::array::from_fn(|limb| limbs[limb].value(row)))).collect())
}

fn set_limbs(leaves: &mut [Option<ArrayRef>], place: &Place, terms: impl Iterator<Item = Addend<f64>>) {
    let limbs: Vec<[f64; LIMBS]> = terms.map(|term| term.limbs(|value| value)).collect();
    for (limb, leaf) in place.limbs.iter().flatten().enumerate() {
        leaves[*leaf] = Some(floats(limbs.iter().map(|limbs| limbs[limb])));
    }
}

/// A leaf's integers, as values of a type that is carried in integers of any width.
fn integers(leaf: &Column<'_>, data_type: &DataType) -> Result<ArrayRef> {
    let stored = leaf.ty().element().scalar().map_or(WIDE_LEAF, integer_type);
    convert(&to_array(leaf, &stored)?, data_type)
}

fn decimal_sums(leaves: &[Column<'_>], place: &Place, data_type: &DataType) -> Result<ArrayRef> {
    if place.carry.is_none() && matches!(data_type, DataType::Decimal128(..)) {
        return integers(&leaves[place.value], data_type);
    }
    let numbers = |leaf: usize| {
        integers(&leaves[leaf], &WIDE_LEAF).map(|numbers| numbers.as_primitive::<Decimal128Type>().clone())
    };
    let sums: Decimal256Array = match place.carry {
        Some(carry) => binary(&numbers(place.value)?, &numbers(carry)?, decimal::from_carry)?,
        None => numbers(place.value)?.unary(i256::from_i128),
    };
    decimal::narrow(&sums, data_type)
}

fn low_halves(sums: &Decimal256Array, part: impl Fn(i256) -> i256) -> ArrayRef {
    let halves: Decimal128Array = sums.unary(|sum| part(sum).as_i128());
    Arc::new(halves)
}

/// Turns floats into the bits of their [order keys](crate::expr::order_key), and those back into the floats.
fn flip_negatives(array: ArrayRef) -> ArrayRef {
    map_floats(
        array,
        |float| f32::from_bits(float.to_bits() ^ if float.is_sign_negative() { u32::MAX >> 1 } else { 0 }),
        |float| f64::from_bits(float.to_bits() ^ if float.is_sign_negative() { u64::MAX >> 1 } else { 0 }),
    )
}

fn map_floats(array: ArrayRef, single: impl Fn(f32) -> f32, double: impl Fn(f64) -> f64) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => Arc::<Float32Array>::new(array.as_primitive::<Float32Type>().unary(single)),
        DataType::Float64 => Arc::<Float64Array>::new(array.as_primitive::<Float64Type>().unary(double)),
        _ => array,
    }
}

/// A key as [`group_key`](crate::expr::group_key) makes it.
fn key_column(key: &ArrayRef) -> Result<Column<'static>> {
    let key = cast(key, value_type(key.data_type()))?;
    let bits = match key.data_type() {
        DataType::Float32 => Some(Scalar::U32),
        DataType::Float64 => Some(Scalar::U64),
        other => scalar_of(other),
    };
    let one_zero = map_floats(key, |x| if x == 0.0 { 0.0 } else { x }, |x| if x == 0.0 { 0.0 } else { x });
    column_of(&one_zero, bits)
}

fn leaf_column(mut values: ArrayRef, ty: &Type, op: MergeOp) -> Result<Column<'static>> {
    if let (Some(scalar), Some(nulls)) = (ty.scalar(), values.nulls().filter(|nulls| nulls.null_count() > 0))
    {
        let bits = identity(scalar, op).bits().to_le_bytes();
        let neutral =
            Column::new(Storage::Fixed(scalar), bits[..].into(), 0, 1).map_err(to_datafusion_error)?;
        let neutral = Repeated::new(to_array(&neutral, values.data_type())?);
        values = zip(&BooleanArray::from(BooleanBuffer::clone(nulls.inner())), &values, &neutral)?;
    }
    column_of(&values, ty.scalar())
}

/// The array as a column, with the bits of its numbers read as `scalar`.
fn column_of(array: &dyn Array, scalar: Option<Scalar>) -> Result<Column<'static>> {
    let retyped = to_shared_column(array).and_then(|column| {
        let Some(scalar) = scalar else { return Ok(column) };
        let (values, offset) = column.values();
        let retyped = Column::new(Storage::Fixed(scalar), values.clone(), offset, column.len())?;
        column
            .validity()
            .map_or(Ok(retyped.clone()), |(bits, offset)| retyped.with_validity(bits.clone(), offset))
    });
    retyped.map_err(to_datafusion_error)
}

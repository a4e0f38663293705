//! The table that a join's probe reads, laid out for the rows that the build side turned out to have.

use std::sync::Arc;

use arcweld_ir::{Backend, Batch, Cancellation, CastMode, Column, Dict, Expr, Scalar, Type, Value};
use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, filter};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{NullEquality, Result, internal_datafusion_err, resources_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use rayon::prelude::*;

use super::coded::{Coding, Payload};
use super::integers::{self, Range};
use super::keys::{KeyFacts, KeyLayout};
use super::rows::Chunk;
use super::{BuildRows, Join};
use crate::columns::{scalar_of, to_shared_column, value_type};
use crate::emit::Body;
use crate::expr::{Dictionary, Operand, carrier, look_up, to_datafusion_error};
use crate::plan::Columns;

/// What a row takes while the table is built, beside two copies of its values.
const ROW_OVERHEAD_BYTES: usize = 48;

/// A table is built only if it leaves one part in this many of a bounded pool free. DataFusion's own table holds
/// no values, so it may fit where ours would starve the rest of the query.
const FREE_POOL_DIVISOR: usize = 2;

/// The fewest chunks that repay a thread.
const THREAD_CHUNKS: usize = 8;

pub struct Table {
    pub(super) key: KeyLayout,
    payload: Vec<Field>,
    pub(super) ty: Type,
    pub(super) dict: Value<'static>,
    _memory: Vec<Arc<MemoryReservation>>,
}

/// A build column in the table.
struct Field {
    column: usize,
    /// The narrowest type that holds its values.
    stored: Type,
    carrier: Type,
    /// For an integer, the range of its values.
    range: Option<Range>,
    /// What its values stand for, if they are codes.
    dictionary: Option<Dictionary>,
}

/// The rows of a chunk that can match: their keys, and then their payload.
struct Entries {
    rows: usize,
    columns: Vec<Column<'static>>,
    ranges: Vec<Option<Range>>,
}

impl Table {
    /// An empty table in the layout that suits any rows. Its program stands for the join before there are any.
    pub fn nominal(join: &Join, wanted: &Columns) -> Table {
        let key = |key: &super::Key| {
            let ty = carried(key.probe.data_type());
            KeyFacts {
                ty: if join.nulls == NullEquality::NullEqualsNull { ty.optional() } else { ty },
                range: None,
            }
        };
        let key = KeyLayout::new(&join.keys.iter().map(key).collect::<Vec<_>>());
        let field = |column: usize| {
            let carrier = carried(join.build_schema.field(column).data_type());
            Field { column, stored: carrier.clone().optional(), carrier, range: None, dictionary: None }
        };
        let payload: Vec<Field> = join.payload(wanted).into_iter().map(field).collect();
        let ty = Type::dict(key.ty(), Type::vec(record(&payload)));
        Table { key, payload, ty, dict: Value::dict([]), _memory: Vec::new() }
    }

    /// The table for the `wanted` output columns.
    pub fn build(
        join: &Join,
        wanted: &Columns,
        coding: Coding,
        rows: &BuildRows,
        backend: &dyn Backend,
        context: &TaskContext,
        cancellation: &Cancellation,
    ) -> Result<Table> {
        let stored: Vec<usize> = join.payload(wanted).into_iter().collect();
        let values =
            stored.iter().map(|column| Payload::new(rows, *column, coding)).collect::<Result<Vec<_>>>()?;
        let chunks: Vec<_> = rows.chunks.iter().enumerate().collect();
        let entries = each(&chunks, cancellation, |(at, chunk)| {
            Entries::new(join, chunk, values.iter().map(|column| &column.arrays[*at]))
        })?;
        let facts = |position: usize, data_type: &DataType| {
            let has_nulls = entries.iter().any(|entries| entries.columns[position].ty().nullable);
            let mut ranges = entries.iter().map(|entries| entries.ranges[position]);
            let range = ranges.try_fold(integers::EMPTY, |all, range| Some(integers::union(all, range?)));
            KeyFacts { ty: if has_nulls { carried(data_type).optional() } else { carried(data_type) }, range }
        };
        let keys = join.keys.iter().enumerate().map(|(position, key)| facts(position, key.probe.data_type()));
        let key = KeyLayout::new(&keys.collect::<Vec<_>>());
        let field = |(position, column): (usize, &usize)| {
            let Payload { arrays, dictionary } = &values[position];
            let planned = join.build_schema.field(*column).data_type();
            let data_type = if dictionary.is_some() { arrays[0].data_type() } else { planned };
            let facts = facts(join.keys.len() + position, data_type);
            let (stored, carrier) = (narrowest(&facts), facts.ty.required().clone());
            Field {
                column: *column,
                stored,
                carrier,
                range: facts.range.filter(|(low, high)| low <= high),
                dictionary: dictionary.clone(),
            }
        };
        let payload: Vec<Field> = stored.iter().enumerate().map(field).collect();

        let entry = Type::record([key.ty(), record(&payload)]);
        let memory = reserve(rows, &entry, context)?;
        let batches = each(&entries, cancellation, |entries| {
            let batch = entries.laid_out(&key, &payload);
            batch.ok_or_else(|| internal_datafusion_err!("a build column is not of its planned type"))
        })?;
        drop(entries);
        let threads = context.session_config().target_partitions();
        let table = backend
            .join_table(&key.ty(), &record(&payload), &batches, threads, cancellation)
            .map_err(to_datafusion_error)?;
        memory.resize(table.bytes());
        // Strings stay in the build side's buffers.
        let strings = entry.any(&mut |ty| *ty == Type::Str).then(|| rows.memory.clone());
        let _memory = strings.into_iter().chain([Arc::new(memory)]).collect();
        Ok(Table { key, payload, ty: table.ty().clone(), dict: Value::Dict(Dict::Frozen(table)), _memory })
    }

    /// Whether a key has one entry, and not a vector of them.
    pub(super) fn is_unique(&self) -> bool {
        !matches!(&self.ty, Type::Dict(_, value) if matches!(**value, Type::Vec(_)))
    }

    pub(super) fn has_payload(&self) -> bool {
        !self.payload.is_empty()
    }

    /// For each column that the table holds, the parameter for its dictionary if it has one.
    pub(super) fn dictionaries(&self, body: &mut Body) -> Vec<Option<Expr>> {
        self.payload.iter().map(|field| Some(body.dictionary(field.dictionary.as_ref()?))).collect()
    }

    /// A build column of an entry, if the table holds it. `adapt` gets it before it is widened.
    pub(super) fn read(
        &self,
        column: usize,
        entry: &Expr,
        dictionaries: &[Option<Expr>],
        adapt: impl FnOnce(Expr) -> Expr,
    ) -> Option<Operand> {
        let position = self.payload.iter().position(|field| field.column == column)?;
        let (field, value) = (&self.payload[position], entry.clone().field(position));
        if let Some(dictionary) = &dictionaries[position] {
            return Some(adapt(look_up(dictionary.clone(), &value.into())).into());
        }
        let value = Operand::from(match field.carrier.scalar() {
            Some(wide) if field.stored.scalar() != Some(wide) => adapt(value).cast(CastMode::Wrapping, wide),
            _ => adapt(value),
        });
        Some(match field.range {
            Some((low, high)) => value.within(low, high),
            None => value,
        })
    }
}

fn carried(data_type: &DataType) -> Type {
    carrier(data_type).unwrap_or(Type::Unknown)
}

fn record(payload: &[Field]) -> Type {
    Type::record(payload.iter().map(|field| field.stored.clone()))
}

fn narrowest(KeyFacts { ty, range }: &KeyFacts) -> Type {
    let holds = |narrow: &Scalar| {
        ty.scalar().is_some_and(|wide| narrow.bytes() < wide.bytes() && narrow.always_fits(wide))
            && range.is_some_and(|(low, high)| narrow.bounds().0 <= low && high <= narrow.bounds().1)
    };
    match [Scalar::I32, Scalar::I64].into_iter().find(holds) {
        Some(narrow) if ty.is_optional() => Type::from(narrow).optional(),
        Some(narrow) => narrow.into(),
        None => ty.clone(),
    }
}

fn each<T: Sync, R: Send>(
    items: &[T],
    cancellation: &Cancellation,
    work: impl Fn(&T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let work = |item| cancellation.check().map_err(to_datafusion_error).and_then(|()| work(item));
    if items.len() < 2 * THREAD_CHUNKS {
        return items.iter().map(work).collect();
    }
    items.par_iter().with_min_len(THREAD_CHUNKS).map(work).collect()
}

/// Room to build a table of such entries.
fn reserve(rows: &BuildRows, entry: &Type, context: &TaskContext) -> Result<MemoryReservation> {
    let leaf_bytes = |leaf: &Type| leaf.scalar().map_or(size_of::<&str>(), Scalar::bytes);
    let bytes =
        rows.len * (2 * entry.leaves().into_iter().map(leaf_bytes).sum::<usize>() + ROW_OVERHEAD_BYTES);
    let pool = context.memory_pool();
    if let MemoryLimit::Finite(limit) = pool.memory_limit()
        && pool.reserved() + bytes > limit - limit / FREE_POOL_DIVISOR
    {
        return resources_err!("a compiled join table would leave too little memory");
    }
    let memory = rows.memory.new_empty();
    memory.try_grow(bytes)?;
    Ok(memory)
}

impl Entries {
    fn new<'a>(
        join: &Join,
        Chunk { batch, keys }: &Chunk,
        payload: impl Iterator<Item = &'a ArrayRef>,
    ) -> Result<Entries> {
        let mut arrays: Vec<ArrayRef> = keys.clone();
        for array in payload {
            let values = value_type(array.data_type());
            arrays.push(if scalar_of(values).is_some() { cast(array, values)? } else { array.clone() });
        }
        let nulls = keys.iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.nulls()));
        let mut rows = batch.num_rows();
        if let Some(nulls) = nulls.filter(|_| join.nulls == NullEquality::NullEqualsNothing) {
            rows -= nulls.null_count();
            let can_match = BooleanArray::new(nulls.into_inner(), None);
            arrays = arrays.iter().map(|array| filter(array, &can_match)).collect::<Result<_, _>>()?;
        }
        let columns = arrays.iter().map(|array| to_shared_column(array).map_err(to_datafusion_error));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        // A range serves to pack keys and to narrow values, and costs a pass.
        let range = |(position, column): (usize, &Column<'_>)| {
            let bytes = column.ty().element().scalar()?.bytes();
            let is_useful = if position < keys.len() { keys.len() > 1 || bytes > 8 } else { bytes > 4 };
            is_useful.then(|| integers::range(column))?
        };
        Ok(Entries { rows, ranges: columns.iter().enumerate().map(range).collect(), columns })
    }

    fn laid_out(&self, key: &KeyLayout, payload: &[Field]) -> Option<Batch<'static>> {
        let (keys, values) = self.columns.split_at(self.columns.len() - payload.len());
        let mut columns = key.build(keys, self.rows)?;
        for (column, field) in values.iter().zip(payload) {
            columns.push(match field.stored.scalar() {
                Some(narrow) if field.carrier.scalar() != Some(narrow) => integers::narrowed(column, narrow)?,
                _ => column.clone(),
            });
        }
        Some(Batch { rows: self.rows, columns })
    }
}

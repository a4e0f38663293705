//! Builders that outlive a call.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem;
use std::sync::Arc;

use arcweld_ir::{Batch, Builder, Column, ColumnType, Dict, Partition, RunError, State, Type, Value};

use crate::collector::Collector;
use crate::convert::{self, Frozen};
use crate::datum::{Datum, Key, Sequence};
use crate::memory::Charge;
use crate::{ill_typed, invalid_argument};

/// The interpreter's [`State`].
pub(crate) struct Rows {
    pub(crate) live: Collector<'static>,
    columns: Vec<ColumnType>,
    /// Rows that a drain has split by partition, and not yet given out. They are older than the live ones.
    outboxes: Vec<VecDeque<Datum<'static>>>,
    outbox_bytes: usize,
    /// Whether a step or an absorb came after the live rows last moved out.
    pub(crate) is_touched: bool,
}

impl Rows {
    pub(crate) fn new(builder: &Builder) -> Result<Rows, RunError> {
        let columns =
            builder.state_columns().ok_or_else(|| invalid_argument("this builder cannot be a state"))?;
        let live = Collector::new(Arc::new(builder.clone()), Charge::default());
        Ok(Rows { live, columns, outboxes: Vec::new(), outbox_bytes: 0, is_touched: true })
    }

    /// The count of rows that it holds, if it is a batcher.
    pub(crate) fn batched_rows(&self) -> Option<usize> {
        matches!(**self.live.builder(), Builder::Batcher(_))
            .then(|| self.live.len() + self.outboxes.first().map_or(0, VecDeque::len))
    }

    fn is_keyed(&self) -> bool {
        matches!(**self.live.builder(), Builder::DictMerger(..) | Builder::GroupMerger(..))
    }

    fn take_live(&mut self) -> impl Iterator<Item = Datum<'static>> + use<> {
        let empty = Collector::new(self.live.builder().clone(), Charge::default());
        mem::replace(&mut self.live, empty).into_items()
    }

    fn take_outboxes(&mut self) -> impl Iterator<Item = Datum<'static>> + use<> {
        self.outbox_bytes = 0;
        mem::take(&mut self.outboxes).into_iter().flatten()
    }

    fn post(&mut self, row: Datum<'static>) -> Result<(), RunError> {
        let key = if self.is_keyed() { Key::new(&row.part(0))? } else { None };
        let hash = key.map_or(0, |key| BuildHasherDefault::<DefaultHasher>::new().hash_one(key));
        let index = hash as usize % self.outboxes.len();
        self.outbox_bytes += row.bytes();
        self.outboxes[index].push_back(row);
        Ok(())
    }
}

impl State for Rows {
    fn bytes(&self) -> usize {
        self.live.bytes() + self.outbox_bytes
    }

    fn drain(&mut self, partition: Partition, max_rows: usize) -> Result<Option<Batch<'static>>, RunError> {
        if partition.index >= partition.count || max_rows == 0 {
            return Err(invalid_argument("a drain takes at least one row, of a partition that exists"));
        }
        if partition.index > 0 && !self.is_keyed() {
            return Ok(None);
        }
        if self.outboxes.len() != partition.count {
            let mut waiting = self.take_outboxes();
            self.outboxes.resize(partition.count, VecDeque::new());
            waiting.try_for_each(|row| self.post(row))?;
        }
        if self.outboxes[partition.index].len() < max_rows && mem::take(&mut self.is_touched) {
            self.take_live().try_for_each(|row| self.post(row))?;
        }
        let outbox = &mut self.outboxes[partition.index];
        let rows = max_rows.min(outbox.len());
        let mut leaves = Vec::new();
        for row in outbox.drain(..rows) {
            self.outbox_bytes -= row.bytes();
            flatten(&row, &mut leaves);
        }
        let column = |(index, ty): (usize, &ColumnType)| {
            convert::column(*ty, leaves.iter().skip(index).step_by(self.columns.len()).cloned().map(Ok))
        };
        let columns = self.columns.iter().enumerate().map(column).collect::<Result<_, _>>()?;
        Ok((rows > 0).then_some(Batch { rows, columns }))
    }

    fn absorb(&mut self, batch: &Batch<'_>) -> Result<(), RunError> {
        let fits = |(column, ty): (&Column<'_>, &ColumnType)| {
            let element = column.ty().element();
            column.len() == batch.rows && [&ty.element(), ty.element().required()].contains(&&element)
        };
        if batch.columns.len() != self.columns.len() || !batch.columns.iter().zip(&self.columns).all(fits) {
            return Err(invalid_argument("the batch does not have the state's columns"));
        }
        self.is_touched = true;
        let item = self.live.builder().item();
        let columns: Vec<_> =
            batch.columns.iter().map(|column| Sequence::Column(Arc::new(column.clone()))).collect();
        (0..batch.rows).try_for_each(|row| {
            self.live.merge(assemble(&item, &mut columns.iter().map(|column| column.get(row)))?.detached()?)
        })
    }

    fn freeze(mut self: Box<Self>) -> Result<Value<'static>, RunError> {
        if self.outbox_bytes > 0 {
            self.take_outboxes().chain(self.take_live()).try_for_each(|row| self.live.merge(row))?;
        }
        let ty = self.live.builder().result();
        match self.live.result() {
            Datum::Dict(table) => Ok(Value::Dict(Dict::Frozen(Arc::new(Frozen { ty, table })))),
            result => result.export(&ty),
        }
    }
}

fn flatten<'a>(row: &Datum<'a>, leaves: &mut Vec<Datum<'a>>) {
    match row {
        Datum::Struct(fields) => fields.iter().for_each(|field| flatten(field, leaves)),
        leaf => leaves.push(leaf.clone()),
    }
}

fn assemble<'a>(
    ty: &Type,
    leaves: &mut impl Iterator<Item = Result<Datum<'a>, RunError>>,
) -> Result<Datum<'a>, RunError> {
    match ty {
        Type::Struct(fields) => {
            fields.iter().map(|field| assemble(field, leaves)).collect::<Result<_, _>>().map(Datum::Struct)
        }
        _ => leaves.next().ok_or_else(ill_typed)?,
    }
}

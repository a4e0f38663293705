//! Builders that outlive a step.

pub(crate) mod join_table;
mod outgoing;
mod parcels;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use arcweld_ir::{
    Batch, Builder, Column, Dict, ErrorKind, Param, Parcel, Partition, Program, RunError, State, Type, Value,
};

use self::outgoing::Outgoing;
use self::parcels::Entries;
use crate::executable::Frame;
use crate::runtime::batcher::Batcher;
use crate::runtime::builders::TableMerger;
use crate::runtime::cells::{Cells, Strided};
use crate::runtime::fold::Folder;
use crate::runtime::marshal::{Exporter, FrozenTable};
use crate::runtime::memory::{Block, Meter};
use crate::runtime::strings::StringPool;
use crate::runtime::table::Table;
use crate::runtime::{BLOCK_ROWS, Result, put};
use crate::shape::{Field, Shape};

/// What steps merge into.
enum Live {
    Merger { total: Block, strings: StringPool, has_row: bool },
    Batcher(Box<Batcher>),
    Table(Box<Table>),
}

pub(crate) struct NativeState {
    shape: Arc<Shape>,
    has_strings: bool,
    live: Live,
    /// What a drain has begun to hand out, oldest first.
    outgoing: VecDeque<Outgoing>,
    pub meter: Arc<Meter>,
    pub frame: Option<Frame>,
}

/// The cells of each leaf of a field of some records.
fn leaf_cells(field: &Field, records: Strided) -> Vec<Cells> {
    field
        .leaves()
        .iter()
        .map(|leaf| Cells::of_leaf(leaf, records).expect("a state's leaves fit columns"))
        .collect()
}

/// The cells of one record.
fn record_cells(shape: &Arc<Shape>, start: *mut u8) -> Vec<Cells> {
    leaf_cells(&Field { offset: 0, shape: shape.clone() }, Strided { start, stride: shape.size })
}

/// Copies the long strings in a row of cells to a pool.
unsafe fn keep_strings(cells: &[Cells], row: usize, pool: &mut StringPool) -> Result<()> {
    // SAFETY: the caller vouches for the row.
    cells.iter().try_for_each(|cells| unsafe { cells.map_strings(row..row + 1, |string| pool.keep(string)) })
}

/// The shape of a builder, if it can be a state. Only the checker knows all that makes one well formed.
fn state_shape(builder: &Builder) -> Result<Arc<Shape>> {
    let param = Param::new("state", builder.clone());
    Program::new(vec![param.clone()], param.var())
        .map_err(|error| RunError::new(ErrorKind::InvalidArgument, error.message))?;
    Ok(Shape::new(&param.ty))
}

/// Checks that a batch has a column for each leaf of `row`.
fn check_batch(batch: &Batch<'_>, row: &Type) -> Result<()> {
    let leaves = row.leaves();
    let fits = |(column, ty): (&Column<'_>, &&Type)| {
        column.len() == batch.rows && [*ty, ty.required()].contains(&&column.ty().element())
    };
    if batch.columns.len() == leaves.len() && batch.columns.iter().zip(&leaves).all(fits) {
        return Ok(());
    }
    Err(RunError::new(ErrorKind::InvalidArgument, format!("the batch does not hold rows of {row}")))
}

impl NativeState {
    pub fn new(builder: &Builder) -> Result<NativeState> {
        let (shape, meter) = (state_shape(builder)?, Meter::new(None));
        Ok(NativeState {
            live: Self::empty(&shape, &meter)?,
            has_strings: shape.ty.any(&mut |ty| *ty == Type::Str),
            shape,
            outgoing: VecDeque::new(),
            meter,
            frame: None,
        })
    }

    fn empty(shape: &Arc<Shape>, meter: &Arc<Meter>) -> Result<Live> {
        Ok(match shape.builder() {
            Builder::Merger(fold) => {
                let total = Block::zeroed(1, shape.size, meter)?;
                // SAFETY: the block has the merger's size.
                unsafe { Folder::new(fold, shape.inner()).start(total.address()) };
                Live::Merger { total, strings: StringPool::new(meter), has_row: true }
            }
            Builder::Batcher(_) => Live::Batcher(Box::new(Batcher::new(shape.inner(), meter))),
            _ => Live::Table(Box::new(Table::new(shape.clone(), meter)?)),
        })
    }

    pub fn builder(&self) -> &Builder {
        self.shape.builder()
    }

    /// The rows that no drain has reached yet.
    pub fn rows(&self) -> usize {
        match &self.live {
            Live::Merger { has_row, .. } => usize::from(*has_row),
            Live::Batcher(batcher) => batcher.len,
            Live::Table(table) => table.rows() + table.piled_rows(),
        }
    }

    /// The rows of a batcher that a drain has left.
    pub fn held_rows(&self) -> usize {
        self.outgoing.iter().map(Outgoing::batch_rows).sum()
    }

    /// The table of a dictmerger, if that has all its rows.
    fn whole_table(&mut self) -> Option<&mut Table> {
        match &mut self.live {
            Live::Table(table) if self.shape.builder().fold().is_some() && self.outgoing.is_empty() => {
                Some(table)
            }
            _ => None,
        }
    }

    /// Does what is due between two steps.
    pub fn pace(&mut self) -> Result<()> {
        if let Live::Table(table) = &mut self.live { table.pace() } else { Ok(()) }
    }

    /// Writes the builder to where a step reads it.
    pub unsafe fn lend(&mut self, builder: *mut u8) {
        // SAFETY: the caller vouches that there is room for it.
        unsafe {
            match &mut self.live {
                Live::Merger { total, .. } => builder.copy_from_nonoverlapping(total.address(), total.size()),
                Live::Batcher(batcher) => put(builder, &raw mut **batcher),
                Live::Table(table) => put(builder, &raw mut **table),
            }
        }
    }

    /// Reads a merger's new value back, while the strings that it points to are still alive.
    pub unsafe fn take_back(&mut self, builder: *mut u8) -> Result<()> {
        let Live::Merger { total, strings, has_row } = &mut self.live else { return Ok(()) };
        // SAFETY: the caller vouches that the builder is there.
        unsafe {
            if self.has_strings {
                let mut kept = StringPool::new(&self.meter);
                keep_strings(&record_cells(self.shape.inner(), builder), 0, &mut kept)?;
                *strings = kept;
            }
            total.address().copy_from_nonoverlapping(builder, total.size());
        }
        *has_row = true;
        Ok(())
    }

    /// Makes the rows that drains have left live again.
    fn take_back_outgoing(&mut self) -> Result<()> {
        if self.outgoing.is_empty() {
            return Ok(());
        }
        Parcel::drained(self, 1)?.into_iter().try_for_each(|parcel| parcel.absorb_into(self))
    }

    /// Hands all that is live to the drains, and starts again empty.
    fn seal(&mut self) -> Result<()> {
        let outgoing = match &mut self.live {
            Live::Batcher(batcher) => Outgoing::of_batch(batcher.take()?, &self.meter),
            _ => match std::mem::replace(&mut self.live, Self::empty(&self.shape, &self.meter)?) {
                Live::Table(mut table) => {
                    table.settle()?;
                    Outgoing::of_table(table)?
                }
                Live::Merger { total, strings: _alive, .. } => {
                    let cells = record_cells(self.shape.inner(), total.address());
                    // SAFETY: the total and its strings are alive until this arm ends.
                    let columns =
                        cells.into_iter().map(|cells| unsafe { cells.export(1, [(0, 0)].into_iter()) });
                    Outgoing::of_batch(
                        Batch { rows: 1, columns: columns.collect::<Result<_>>()? },
                        &self.meter,
                    )
                }
                Live::Batcher(_) => unreachable!("a batcher is sealed in place"),
            },
        };
        if let Live::Merger { has_row, .. } = &mut self.live {
            *has_row = false;
        }
        self.outgoing.push_back(outgoing);
        Ok(())
    }

    /// Merges `count` items that lie side by side. Their strings point into the batch that they came from.
    unsafe fn merge_items(&mut self, item: &Arc<Shape>, items: Strided, count: usize) -> Result<()> {
        // SAFETY: the caller vouches for the items.
        unsafe {
            match (&mut self.live, self.shape.builder()) {
                (Live::Table(table), _) => {
                    let (key, value) = (&item.fields[0], &item.fields[1]);
                    let strings = |field| {
                        leaf_cells(field, items).into_iter().filter(Cells::holds_strings).collect::<Vec<_>>()
                    };
                    let (key_strings, value_strings, merger) =
                        (strings(key), strings(value), TableMerger::new(&self.shape));
                    let locators: Vec<_> =
                        (0..count).map(|row| table.locator(items.at(row).add(key.offset))).collect();
                    if table.directory.is_large() {
                        table.prefetch(&locators);
                    }
                    for (row, locator) in locators.into_iter().enumerate() {
                        let [key, value] = [key, value].map(|field| items.at(row).add(field.offset));
                        let found = table.find(locator, key);
                        keep_strings(
                            if found.is_none() { &key_strings } else { &[] },
                            row,
                            &mut table.strings,
                        )?;
                        keep_strings(&value_strings, row, &mut table.strings)?;
                        merger.merge(table, found, locator, key, value)?;
                    }
                    Ok(())
                }
                (_, builder) => {
                    let folder = Folder::new(builder.fold().expect("only a merger is left"), item);
                    let total = Block::new(1, item.size, &self.meter)?;
                    self.lend(total.address());
                    (0..count).for_each(|row| folder.merge(total.address(), items.at(row)));
                    self.take_back(total.address())
                }
            }
        }
    }
}

impl State for NativeState {
    fn bytes(&self) -> usize {
        self.meter.used_bytes()
    }

    fn drain(&mut self, partition: Partition, max_rows: usize) -> Result<Option<Batch<'static>>> {
        if partition.index >= partition.count || max_rows == 0 {
            return Err(RunError::new(
                ErrorKind::InvalidArgument,
                "a drain takes at least one row of a partition that exists",
            ));
        }
        if partition.index > 0 && !matches!(self.live, Live::Table(_)) {
            return Ok(None);
        }
        if self.rows() > 0 {
            self.seal()?;
        }
        let batch =
            self.outgoing.iter_mut().find_map(|outgoing| outgoing.take(partition, max_rows).transpose());
        self.outgoing.retain(|outgoing| !outgoing.is_empty());
        batch.transpose()
    }

    fn absorb(&mut self, batch: &Batch<'_>) -> Result<()> {
        let item = Shape::new(&self.builder().item());
        check_batch(batch, &item.ty)?;
        match &mut self.live {
            // SAFETY: the columns hold the batcher's types.
            Live::Batcher(batcher) => return unsafe { batcher.append(batch) },
            Live::Merger { has_row, .. } => *has_row = true,
            Live::Table(_) => {}
        }
        let block = Block::new(batch.rows.min(BLOCK_ROWS), item.size, &Meter::new(None))?;
        let cells = record_cells(&item, block.address());
        for start in (0..batch.rows).step_by(BLOCK_ROWS) {
            let count = BLOCK_ROWS.min(batch.rows - start);
            // SAFETY: the columns hold the item's leaves, and the block has room for `count` items.
            unsafe {
                for (cells, column) in cells.iter().zip(&batch.columns) {
                    cells.import(column, (0..count).map(|row| (start + row, row)))?;
                }
                self.merge_items(&item, Strided { start: block.address(), stride: item.size }, count)?;
            }
        }
        Ok(())
    }

    fn is_crowded(&self) -> bool {
        matches!(&self.live, Live::Table(table) if self.builder().fold().is_some() && table.is_crowded())
    }

    fn scatter(&mut self, count: usize) -> Result<Vec<Parcel>> {
        self.take_back_outgoing()?;
        match self.whole_table() {
            Some(table) if count > 0 => table.scatter(count),
            _ => Parcel::drained(self, count),
        }
    }

    fn gather(&mut self, parcels: Vec<Parcel>) -> Result<()> {
        let mut native = Vec::new();
        for Parcel { bytes, contents } in parcels {
            match contents.downcast::<Entries>() {
                Ok(entries) => native.push(*entries),
                Err(contents) => Parcel { bytes, contents }.absorb_into(self)?,
            }
        }
        match &mut self.live {
            _ if native.is_empty() => Ok(()),
            Live::Table(table) if native.iter().all(|entries| entries.shape.ty == self.shape.ty) => {
                table.gather(native)
            }
            _ => Err(RunError::new(ErrorKind::InvalidArgument, "the parcel is from another kind of state")),
        }
    }

    fn yield_to(&mut self, other: &mut dyn State) -> Result<()> {
        if self.rows() > 0 {
            self.seal()?;
        }
        if let [Outgoing::Table { table, run, partitions }] = self.outgoing.make_contiguous()
            && run.start == 0
            && partitions.is_empty()
            && let Some(other) = (&mut *other as &mut dyn Any).downcast_mut::<NativeState>()
            && let Some(other) = other.whole_table().filter(|other| other.shape.ty == table.shape.ty)
        {
            table.yield_to(other)?;
            run.end = table.rows();
            return Ok(());
        }
        Parcel::drained(self, 1)?.into_iter().try_for_each(|parcel| parcel.absorb_into(other))
    }

    fn freeze(mut self: Box<Self>) -> Result<Value<'static>> {
        self.take_back_outgoing()?;
        let ty = self.builder().result();
        match self.live {
            // SAFETY: the total and its strings are alive until this arm ends.
            Live::Merger { ref total, .. } => unsafe {
                Exporter::copying().read(self.shape.inner(), total.address())
            },
            Live::Batcher(mut batcher) => {
                Ok(nested_like(&ty, &mut batcher.take()?.columns.into_iter().map(Value::from)))
            }
            Live::Table(mut table) => {
                table.settle()?;
                table.finish()?;
                Ok(Value::Dict(Dict::Frozen(Arc::new(FrozenTable {
                    table,
                    ty,
                    meter: self.meter,
                    _batches: Vec::new(),
                }))))
            }
        }
    }
}

/// Nested structs like those of `ty`, with these leaves.
fn nested_like(ty: &Type, leaves: &mut impl Iterator<Item = Value<'static>>) -> Value<'static> {
    match ty {
        Type::Struct(fields) => Value::record(fields.iter().map(|field| nested_like(field, leaves))),
        _ => leaves.next().expect("there is a column for each leaf"),
    }
}

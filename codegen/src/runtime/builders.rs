//! Makes builders, and combines those that threads filled apart.

use std::sync::Arc;

use arcweld_ir::Builder;

use super::batcher::Batcher;
use super::context::Context;
use super::fold::Folder;
use super::memory::Records;
use super::table::Table;
use super::vectors::Slice;
use super::{Result, get, put};
use crate::shape::Shape;

/// The object behind an appender, a batcher, a dictmerger or a groupmerger.
fn new_object(context: &mut Context, shape: &Arc<Shape>) -> Result<usize> {
    Ok(match shape.builder() {
        Builder::Appender(_) => context.keep(Records::new(shape.inner().size, &context.meter)) as usize,
        Builder::Batcher(_) => context.keep(Batcher::new(shape.inner(), &context.meter)) as usize,
        _ => context.keep(Table::new(shape.clone(), &context.meter)?) as usize,
    })
}

pub(crate) extern "C" fn new_builder(context: &mut Context, shape: &Arc<Shape>) -> usize {
    let object = new_object(context, shape);
    context.report(object)
}

pub(crate) extern "C" fn records_reserve(
    context: &mut Context,
    records: &mut Records,
    len: usize,
    more: usize,
) -> usize {
    records.len = len;
    context.succeed(records.reserve(more))
}

/// Follows a size hint, unless it might cost the run its memory.
pub(crate) extern "C" fn records_expect(context: &Context, records: &mut Records, count: i64) {
    if let (Ok(count), None) = (usize::try_from(count), context.meter.limit_bytes) {
        // A hint may be wrong, so failing to follow it is no error.
        records.reserve(count).ok();
    }
}

/// Writes an empty builder to `fresh`, for later combining with the one at `like`.
pub(crate) unsafe fn start_like(
    context: &mut Context,
    shape: &Arc<Shape>,
    like: *const u8,
    fresh: *mut u8,
) -> Result<()> {
    // SAFETY: the module's contract.
    unsafe {
        match shape.builder() {
            Builder::Merger(fold) => Folder::new(fold, shape.inner()).start(fresh),
            Builder::VecMerger(fold) => {
                let len = get::<Slice>(like).len;
                let slice = Slice { start: context.allocate(len, shape.inner().size)?, len };
                let folder = Folder::new(fold, shape.inner());
                slice.elements(shape.inner()).for_each(|element| folder.start(element));
                put(fresh, slice);
            }
            _ => put(fresh, new_object(context, shape)?),
        }
    }
    Ok(())
}

/// Adds to one builder all that was merged into another, as if it had been merged after.
pub(crate) unsafe fn combine(shape: &Shape, into: *mut u8, from: *const u8) -> Result<()> {
    // SAFETY: the module's contract.
    unsafe {
        match shape.builder() {
            Builder::Appender(_) => (*get::<*mut Records>(into)).append(&*get::<*mut Records>(from))?,
            Builder::Batcher(_) => {
                (*get::<*mut Batcher>(into)).append(&(*get::<*mut Batcher>(from)).take()?)?
            }
            Builder::Merger(fold) => Folder::new(fold, shape.inner()).merge(into, from),
            Builder::VecMerger(fold) => {
                let folder = Folder::new(fold, shape.inner());
                let pairs = get::<Slice>(into)
                    .elements(shape.inner())
                    .zip(get::<Slice>(from).elements(shape.inner()));
                pairs.for_each(|(into, from)| folder.merge(into, from));
            }
            Builder::DictMerger(..) | Builder::GroupMerger(..) => {
                let (into, from) = (&mut *get::<*mut Table>(into), &*get::<*mut Table>(from));
                let (merger, (field, records)) = (TableMerger::new(shape), from.values());
                for row in 0..records.len {
                    let (index, value) = (from.entry_of(row), records.at(row).add(field.offset));
                    let key = from.entries.at(index).add(shape.inner().key().offset);
                    let locator = from.locator_at(index);
                    merger.merge(into, into.find(locator, key), locator, key, value)?;
                }
            }
        }
    }
    Ok(())
}

/// Merges pairs into a dictmerger or a groupmerger.
pub(crate) struct TableMerger(Option<Folder>);

impl TableMerger {
    pub fn new(shape: &Shape) -> TableMerger {
        TableMerger(shape.builder().fold().map(|fold| Folder::new(fold, &shape.inner().value().shape)))
    }

    /// `found` is the key's entry, if it has one. The table may then point to the pair's strings.
    pub unsafe fn merge(
        &self,
        table: &mut Table,
        found: Option<*mut u8>,
        locator: u64,
        key: *const u8,
        value: *const u8,
    ) -> Result<()> {
        // SAFETY: the module's contract.
        unsafe {
            let entry = found.map_or_else(|| table.insert_key(locator, key), Ok)?;
            let Some(folder) = &self.0 else { return table.log_value(entry, value) };
            let total = entry.add(table.entry().value().offset);
            if found.is_none() {
                folder.start(total);
            }
            folder.merge(total, value);
        }
        Ok(())
    }
}

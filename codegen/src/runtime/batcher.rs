//! The builder that writes Arrow columns.

use std::sync::Arc;

use arcweld_ir::{Batch, ColumnType};

use super::cells::{self, Cells, Strided, cell_bytes};
use super::context::Context;
use super::memory::{Block, Meter};
use super::strings::StringPool;
use super::{Result, put};
use crate::shape::Shape;

/// One column as it is being written. Booleans and flags take a byte each until the batch is taken, so that
/// appending a row is only stores.
#[repr(C)]
pub(crate) struct OutputColumn {
    /// Numbers, or Arrow views into `strings`.
    pub values: Block,
    pub flags: Block,
    pub strings: StringPool,
    ty: ColumnType,
}

#[repr(C)]
pub(crate) struct Batcher {
    pub len: usize,
    pub capacity: usize,
    /// The start of `columns`, for compiled code.
    pub first_column: *mut OutputColumn,
    columns: Vec<OutputColumn>,
    /// The rows that the next batch probably has: those of the last, or a hint.
    expected_rows: usize,
    meter: Arc<Meter>,
}

// SAFETY: its pointer goes to its own vector.
unsafe impl Send for Batcher {}

impl Batcher {
    pub fn new(row: &Arc<Shape>, meter: &Arc<Meter>) -> Batcher {
        let types = row.ty.leaves().into_iter().filter_map(ColumnType::of);
        let column = |ty| OutputColumn {
            values: Block::empty(meter),
            flags: Block::empty(meter),
            strings: StringPool::new(meter),
            ty,
        };
        let mut columns: Vec<_> = types.map(column).collect();
        Batcher {
            len: 0,
            capacity: 0,
            first_column: columns.as_mut_ptr(),
            columns,
            expected_rows: 0,
            meter: meter.clone(),
        }
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        const LEAST_ROWS: usize = 64;
        const MOST_EXPECTED_ROWS: usize = 1 << 16;
        if self.len + more > self.capacity {
            let capacity = (self.len + more)
                .max(self.capacity * 2)
                .max(self.expected_rows.clamp(LEAST_ROWS, MOST_EXPECTED_ROWS));
            for column in &mut self.columns {
                column.values.grow(capacity, cell_bytes(column.ty.encoding))?;
                column.flags.grow(capacity, usize::from(column.ty.nullable))?;
            }
            self.capacity = capacity;
        }
        Ok(())
    }

    /// Appends rows whose columns hold this batcher's types.
    pub unsafe fn append(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.reserve(batch.rows)?;
        let rows = self.len..self.len + batch.rows;
        for (OutputColumn { values, flags, strings, ty }, source) in
            self.columns.iter_mut().zip(&batch.columns)
        {
            let cells = Cells {
                encoding: ty.encoding,
                values: Strided { start: values.address(), stride: cell_bytes(ty.encoding) },
                flags: ty.nullable.then_some(Strided { start: flags.address(), stride: 1 }),
            };
            // SAFETY: the module's contract, and there is room for these rows.
            unsafe {
                cells.import(source, rows.clone().enumerate())?;
                cells.map_strings(rows.clone(), |string| strings.view(string))?;
            }
        }
        self.len = rows.end;
        Ok(())
    }

    /// Hands over all the rows. Numbers and strings are not copied.
    pub fn take(&mut self) -> Result<Batch<'static>> {
        let rows = std::mem::take(&mut self.len);
        (self.capacity, self.expected_rows) = (0, rows);
        let columns = self.columns.iter_mut().map(|OutputColumn { values, flags, strings, ty }| {
            let [values, flags] =
                [values, flags].map(|block| std::mem::replace(block, Block::empty(&self.meter)));
            // SAFETY: each of these rows was written.
            unsafe { cells::assemble(ty.encoding, rows, values, ty.nullable.then_some(&flags), strings) }
        });
        Ok(Batch { rows, columns: columns.collect::<Result<_>>()? })
    }
}

pub(crate) extern "C" fn batcher_reserve(
    context: &mut Context,
    batcher: &mut Batcher,
    len: usize,
    more: usize,
) -> usize {
    batcher.len = len;
    context.succeed(batcher.reserve(more))
}

/// Takes a size hint, unless it might cost the run its memory.
pub(crate) extern "C" fn batcher_expect(context: &Context, batcher: &mut Batcher, count: i64) {
    if let (Ok(count), None) = (usize::try_from(count), context.meter.limit_bytes) {
        batcher.expected_rows = count;
    }
}

/// Writes the address of each finished column to `columns`.
pub(crate) unsafe extern "C" fn batcher_finish(
    context: &mut Context,
    batcher: &mut Batcher,
    columns: *mut u8,
) -> usize {
    let outcome = batcher.take().map(|batch| {
        for (index, column) in batch.columns.into_iter().enumerate() {
            // SAFETY: the module's contract.
            unsafe { put(columns.add(index * 8), context.keep_column(column)) };
        }
    });
    context.succeed(outcome)
}

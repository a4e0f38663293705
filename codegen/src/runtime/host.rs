//! Calls a host function on a block of rows.

use std::sync::Arc;

use arcweld_ir::{Block, ColumnType, HostFunction, Vector};

use super::bits::ALL_ROWS;
use super::cells::{Cells, Strided};
use super::column::RawColumn;
use super::context::Context;
use super::marshal::{self, Exporter, zero_value};
use super::{Result, get, put};
use crate::shape::Shape;

/// A value for each row of a block, in the workspace. Flags lie apart, so that both load as vectors.
#[derive(Clone)]
pub(crate) struct RowBuffer {
    /// The shape of a value that is not none.
    pub payload: Arc<Shape>,
    pub values_offset: usize,
    pub flags_offset: Option<usize>,
}

impl RowBuffer {
    fn values(&self, context: &Context) -> Strided {
        Strided { start: context.workspace.wrapping_add(self.values_offset), stride: self.payload.size }
    }

    fn flags(&self, context: &Context) -> Option<Strided> {
        self.flags_offset.map(|offset| Strided { start: context.workspace.wrapping_add(offset), stride: 1 })
    }

    fn cells(&self, context: &Context) -> Option<Cells> {
        let encoding = ColumnType::of(&self.payload.ty)?.encoding;
        Some(Cells { encoding, values: self.values(context), flags: self.flags(context) })
    }
}

pub(crate) enum Argument {
    /// The loop's own column, whose address is at this offset in the workspace.
    Column(usize),
    Computed(RowBuffer),
}

/// One place where a program calls a host function.
pub(crate) struct CallSite {
    pub function: Arc<HostFunction>,
    pub arguments: Vec<Argument>,
    pub result: RowBuffer,
}

impl CallSite {
    /// A vector of `len` elements. Each of `moves` is a position in it and the row to put there.
    unsafe fn argument(
        context: &Context,
        buffer: &RowBuffer,
        len: usize,
        moves: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<Vector<'static>> {
        // SAFETY: the module's contract: the selected rows were written. A host function cannot keep its block.
        unsafe {
            if let Some(cells) = buffer.cells(context) {
                return Ok(cells.export(len, moves)?.into());
            }
            let filler = if buffer.flags_offset.is_some() {
                arcweld_ir::Value::None
            } else {
                zero_value(&buffer.payload.ty)
            };
            let mut items = vec![filler; len];
            for (at, row) in
                moves.filter(|(_, row)| buffer.flags(context).is_none_or(|flags| get(flags.at(*row))))
            {
                items[at] = Exporter::lending().read(&buffer.payload, buffer.values(context).at(row))?;
            }
            Ok(Vector::Items(items.into()))
        }
    }

    /// Makes each row of an optional result none, for those that do not reach the function.
    unsafe fn clear_result(&self, context: &mut Context, rows: usize) -> Result<()> {
        let Some(flags) = self.result.flags(context) else { return Ok(()) };
        let values = self.result.values(context);
        // SAFETY: the buffer has room for these rows.
        unsafe {
            flags.start.write_bytes(0, rows);
            if self.result.cells(context).is_some() {
                values.start.write_bytes(0, rows * values.stride);
            } else {
                marshal::write_owned(
                    context,
                    &self.result.payload,
                    zero_value(&self.result.payload.ty),
                    values.start,
                )?;
                (1..rows)
                    .for_each(|row| values.at(row).copy_from_nonoverlapping(values.start, values.stride));
            }
        }
        Ok(())
    }

    unsafe fn call(
        &self,
        context: &mut Context,
        first_row: usize,
        rows: usize,
        selection: &[u32],
    ) -> Result<()> {
        // SAFETY: the module's contract. `HostFunction::call` checks the count and the type of the results.
        unsafe {
            self.clear_result(context, rows)?;
            if selection.is_empty() {
                return Ok(());
            }
            // Unless a column is read in place, the rows close ranks, so that a few cost no whole block.
            let is_computed = self.arguments.iter().all(|argument| matches!(argument, Argument::Computed(_)));
            let (len, positions) =
                if is_computed { (selection.len(), &ALL_ROWS[..selection.len()]) } else { (rows, selection) };
            let moves = positions.iter().zip(selection).map(|(at, row)| (*at as usize, *row as usize));
            let arguments = self.arguments.iter().map(|argument| match argument {
                Argument::Column(offset) => Ok((*get::<*const RawColumn>(context.workspace.add(*offset)))
                    .source()
                    .slice(first_row, rows)
                    .into()),
                Argument::Computed(buffer) => Self::argument(context, buffer, len, moves.clone()),
            });
            let results = self
                .function
                .call(Block { arguments: &arguments.collect::<Result<Vec<_>>>()?, selection: positions })?;
            let moves = selection.iter().map(|&row| row as usize).enumerate();
            let results =
                if self.result.payload.ty.scalar().is_some() { &results } else { &*context.keep(results) };
            match (results, self.result.cells(context)) {
                (Vector::Column(column), Some(cells)) if selection.len() == rows => cells.import_all(column),
                (Vector::Column(column), Some(cells)) => cells.import(column, moves),
                (Vector::Items(items), _) => {
                    for (position, row) in
                        moves.filter(|&(position, _)| !matches!(items[position], arcweld_ir::Value::None))
                    {
                        marshal::write(
                            context,
                            &self.result.payload,
                            &items[position],
                            self.result.values(context).at(row),
                        )?;
                        self.result.flags(context).iter().for_each(|flags| put(flags.at(row), true));
                    }
                    Ok(())
                }
                (Vector::Column(_), None) => {
                    unreachable!("a column does not hold {}", self.result.payload.ty)
                }
            }
        }
    }
}

/// Calls the function for `count` selected rows of the block of `rows` that starts at `first_row`.
pub(crate) unsafe extern "C" fn call_host(
    context: &mut Context,
    site: &CallSite,
    first_row: usize,
    rows: usize,
    selection: *const u32,
    count: usize,
) -> usize {
    // SAFETY: the module's contract.
    let outcome =
        unsafe { site.call(context, first_row, rows, std::slice::from_raw_parts(selection, count)) };
    context.succeed(outcome)
}

//! Converts between [`Value`]s and the memory of compiled code.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arcweld_ir::{Batch, Buffer, Column, Dict, FrozenDict, Layout, Literal, Scalar, Type, Value, Vector};
use bytes::Bytes;

use super::cells::{Cells, Strided};
use super::column::RawColumn;
use super::context::Context;
use super::memory::{Block, Meter, Records};
use super::strings::Str;
use super::table::Table;
use super::vectors::Slice;
use super::{Result, get, keys, put};
use crate::shape::{Field, Shape};

/// A finished table that owns all that it points to.
pub(crate) struct FrozenTable {
    pub table: Box<Table>,
    pub ty: Type,
    pub meter: Arc<Meter>,
    /// The batches that a join table's long strings point into.
    pub _batches: Vec<Batch<'static>>,
}

impl FrozenDict for FrozenTable {
    fn ty(&self) -> &Type {
        &self.ty
    }

    fn bytes(&self) -> usize {
        self.meter.used_bytes()
    }

    fn entries(&self) -> Vec<(Value<'static>, Value<'static>)> {
        // SAFETY: the table is finished and alive.
        unsafe { Exporter::copying().entries(&self.table) }.expect("copying out whole rows cannot fail")
    }
}

impl fmt::Debug for FrozenTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {} keys", self.ty, self.table.entries.len)
    }
}

unsafe fn write_scalar(literal: Literal, to: *mut u8) {
    // SAFETY: the module's contract.
    unsafe { to.copy_from_nonoverlapping(literal.bits().to_le_bytes().as_ptr(), literal.ty().bytes()) };
}

/// The empty value of a type: 0, false, none, or one with no elements.
pub(crate) fn zero_value(ty: &Type) -> Value<'static> {
    use arcweld_ir::Encoding;
    match ty {
        Type::Scalar(scalar) => Value::Scalar(Literal::from_bits(*scalar, 0)),
        Type::Simd(scalar) => Value::Simd(Arc::new([Literal::from_bits(*scalar, 0); _])),
        Type::Str => "".into(),
        Type::Struct(fields) => Value::record(fields.iter().map(zero_value)),
        Type::Vec(_) => Value::vector([]),
        Type::Dict(..) => Value::dict([]),
        Type::Column(ty) => {
            let empty =
                |layout| Column::new(layout, Buffer::Borrowed(&[0; 8]), 0, 0).expect("it has an offset");
            let plain = empty(match ty.encoding {
                Encoding::Fixed(scalar) => Layout::Fixed(scalar),
                Encoding::Views => Layout::Views(Arc::new([])),
                Encoding::Offsets32 => Layout::Offsets32(Buffer::Borrowed(&[])),
                Encoding::Offsets64 => Layout::Offsets64(Buffer::Borrowed(&[])),
            });
            ty.codes
                .into_iter()
                .fold(plain, |entries, code| empty(Layout::Codes(code, Arc::new(entries))))
                .into()
        }
        Type::Opt(_) | Type::Builder(_) | Type::Unknown => Value::None,
    }
}

/// As [`write`], for a value that the context then keeps alive.
pub(crate) unsafe fn write_owned(
    context: &mut Context,
    shape: &Shape,
    value: Value<'static>,
    to: *mut u8,
) -> Result<()> {
    let value = context.keep(value);
    // SAFETY: the module's contract.
    unsafe { write(context, shape, &*value, to) }
}

/// Writes a value that fits `shape`. The memory points into the value, which must outlive it.
pub(crate) unsafe fn write(
    context: &mut Context,
    shape: &Shape,
    value: &Value<'_>,
    to: *mut u8,
) -> Result<()> {
    // SAFETY: the module's contract. Each offset is within the shape.
    unsafe {
        if let Type::Opt(payload) = &shape.ty {
            let is_some = !matches!(value, Value::None);
            put(to.add(shape.flag()), is_some);
            return match &**payload {
                _ if is_some => write(context, shape.inner(), value, to),
                _ if payload.any(&mut |part| matches!(part, Type::Dict(..) | Type::Column(_))) => {
                    write_owned(context, shape.inner(), zero_value(payload), to)
                }
                _ => {
                    to.write_bytes(0, shape.inner().size);
                    Ok(())
                }
            };
        }
        match value {
            Value::None => unreachable!("none does not fit {}", shape.ty),
            Value::Scalar(literal) => write_scalar(*literal, to),
            Value::Simd(lanes) => {
                lanes
                    .iter()
                    .enumerate()
                    .for_each(|(at, lane)| write_scalar(*lane, to.add(at * lane.ty().bytes())));
            }
            Value::Str(bytes) => put(to, Str::new(bytes)),
            Value::Struct(fields) => {
                for (field, value) in shape.fields.iter().zip(&**fields) {
                    write(context, &field.shape, value, to.add(field.offset))?;
                }
            }
            Value::Vector(Vector::Column(column)) if matches!(shape.ty, Type::Column(_)) => {
                put(to, context.keep(RawColumn::new(column)));
            }
            Value::Vector(vector) => put(to, write_elements(context, shape.inner(), vector)?),
            Value::Dict(dict) => put(to, write_table(context, shape, dict)?),
        }
    }
    Ok(())
}

unsafe fn write_elements(context: &mut Context, element: &Arc<Shape>, vector: &Vector<'_>) -> Result<Slice> {
    let len = vector.len();
    if let (Vector::Column(column), Type::Scalar(scalar)) = (vector, &element.ty)
        && *scalar != Scalar::Bool
        && matches!(column.layout(), Layout::Fixed(_))
    {
        let (values, offset) = column.values();
        return Ok(Slice { start: values[offset * element.size..].as_ptr().cast_mut(), len });
    }
    let slice = Slice { start: context.allocate(len, element.size)?, len };
    // SAFETY: the module's contract, and the slice has room for each element.
    unsafe {
        match vector {
            Vector::Items(items) => {
                for (item, to) in items.iter().zip(slice.elements(element)) {
                    write(context, element, item, to)?;
                }
            }
            Vector::Column(column) => {
                let records = Strided { start: slice.start, stride: element.size };
                let cells = Cells::of_leaf(&Field { offset: 0, shape: element.clone() }, records);
                cells.expect("a column holds it").import(column, (0..len).enumerate())?;
            }
        }
    }
    Ok(slice)
}

unsafe fn write_table(context: &mut Context, shape: &Shape, dict: &Dict<'_>) -> Result<*const Table> {
    let entries = match dict {
        Dict::Entries(entries) => &**entries,
        Dict::Frozen(frozen) => match (&**frozen as &dyn Any).downcast_ref::<FrozenTable>() {
            Some(own) => return Ok(&*own.table),
            // SAFETY: the context keeps the copy.
            None => unsafe { &**context.keep(frozen.entries()) },
        },
    };
    let mut table = Table::new(Shape::new(&shape.ty), &context.meter)?;
    let (key_field, value_field) = (shape.inner().key(), shape.inner().value());
    let key = Block::new(1, key_field.shape.size, &context.meter)?;
    for entry in entries {
        // SAFETY: the module's contract.
        unsafe {
            write(context, &key_field.shape, &entry.0, key.address())?;
            let locator = table.locator(key.address());
            let to = table
                .find(locator, key.address())
                .map_or_else(|| table.insert_key(locator, key.address()), Ok)?;
            write(context, &value_field.shape, &entry.1, to.add(value_field.offset))?;
        }
    }
    table.finish()?;
    Ok(context.keep(table))
}

/// Reads values out of memory.
pub(crate) struct Exporter {
    /// Allocations by their address, which a vector of numbers may take instead of a copy.
    blocks: BTreeMap<usize, Block>,
    /// Those that were taken, which other values may still point into.
    taken: Vec<Bytes>,
    /// Whether numbers are borrowed where they lie.
    lends: bool,
}

impl Exporter {
    /// Smaller vectors are cheaper to copy than to look for.
    const LARGE_BYTES: usize = 16 << 10;

    pub fn copying() -> Exporter {
        Exporter { blocks: BTreeMap::new(), taken: Vec::new(), lends: false }
    }

    /// One for values that are dropped before the memory that they are read from, whatever their type says.
    pub unsafe fn lending() -> Exporter {
        Exporter { lends: true, ..Exporter::copying() }
    }

    /// One that takes the large vectors of a finished run.
    pub fn adopting(context: &mut Context) -> Exporter {
        let blocks = context.objects.iter_mut().filter_map(|object| {
            let block = if object.is::<Records>() {
                &mut object.downcast_mut::<Records>()?.block
            } else {
                object.downcast_mut()?
            };
            (block.size() >= Self::LARGE_BYTES)
                .then(|| (block.address() as usize, std::mem::replace(block, Block::empty(&context.meter))))
        });
        Exporter { blocks: blocks.collect(), ..Exporter::copying() }
    }

    pub unsafe fn read(&mut self, shape: &Shape, from: *const u8) -> Result<Value<'static>> {
        // SAFETY: the module's contract. Each offset is within the shape.
        unsafe {
            Ok(match &shape.ty {
                Type::Scalar(scalar) => Value::Scalar(keys::read_scalar(*scalar, from)),
                Type::Simd(scalar) => Value::Simd(Arc::new(std::array::from_fn(|at| {
                    keys::read_scalar(*scalar, from.add(at * scalar.bytes()))
                }))),
                Type::Str => Value::Str(get::<Str>(from).bytes().into()),
                Type::Opt(_) if get(from.add(shape.flag())) => self.read(shape.inner(), from)?,
                Type::Opt(_) => Value::None,
                Type::Struct(_) => {
                    let fields =
                        shape.fields.iter().map(|field| self.read(&field.shape, from.add(field.offset)));
                    Value::Struct(fields.collect::<Result<_>>()?)
                }
                Type::Vec(_) => Value::Vector(self.elements(shape.inner(), get(from))?),
                Type::Column(_) => (*get::<*const RawColumn>(from)).source().to_shared().into(),
                Type::Dict(..) => Value::dict(self.entries(&*get::<*const Table>(from))?),
                Type::Builder(_) | Type::Unknown => unreachable!("{} is not a value", shape.ty),
            })
        }
    }

    unsafe fn elements(&mut self, element: &Shape, slice: Slice) -> Result<Vector<'static>> {
        // SAFETY: the module's contract.
        unsafe {
            match element.ty {
                Type::Scalar(scalar) if scalar != Scalar::Bool => {
                    let bytes = self.numbers(slice.start, slice.len * element.size)?;
                    Ok(Column::new(Layout::Fixed(scalar), bytes, 0, slice.len)?.into())
                }
                _ => Ok(Vector::Items(
                    slice.elements(element).map(|at| self.read(element, at)).collect::<Result<_>>()?,
                )),
            }
        }
    }

    unsafe fn numbers(&mut self, start: *const u8, len_bytes: usize) -> Result<Buffer<'static>> {
        // SAFETY: the module's contract, so the bytes are initialized.
        unsafe {
            if self.lends && len_bytes > 0 {
                return Ok(Buffer::Borrowed(std::slice::from_raw_parts(start, len_bytes)));
            }
            if let Some(block) = self.blocks.remove(&(start as usize)) {
                self.taken.push(block.into_bytes(len_bytes));
                return Ok(Buffer::Shared(self.taken[self.taken.len() - 1].clone()));
            }
            let copy = Block::new(len_bytes, 1, &Meter::new(None))?;
            copy.address().copy_from_nonoverlapping(start, len_bytes);
            Ok(Buffer::Shared(copy.into_bytes(len_bytes)))
        }
    }

    unsafe fn entries(&mut self, table: &Table) -> Result<Vec<(Value<'static>, Value<'static>)>> {
        // SAFETY: the module's contract.
        let mut read = |index, field: &Field| unsafe {
            self.read(&field.shape, table.entries.at(index).add(field.offset))
        };
        (0..table.entries.len)
            .map(|index| Ok((read(index, table.entry().key())?, read(index, table.entry().value())?)))
            .collect()
    }
}

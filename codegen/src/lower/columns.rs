//! Reads the elements that loops run over: of ranges, vectors, Arrow columns and block buffers.

use std::mem::offset_of;
use std::sync::Arc;

use arcweld_ir::{ColumnType, Encoding, ErrorKind, RunError, Scalar, Type};

use super::Lowering;
use super::val::{Val, lane_of};
use crate::runtime::column::{Bitmap, RawColumn};
use crate::runtime::host::RowBuffer;
use crate::runtime::vectors::Slice;
use crate::shape::Shape;
use crate::ssa::{Inst, Lane, Value};

/// Where elements come from, with the addresses loaded ahead of the loop that reads them.
pub(super) enum Reader {
    /// `start + stride * index`.
    Numbers {
        start: Value,
        stride: Value,
    },
    Vector {
        start: Value,
        element: Arc<Shape>,
    },
    Column(ColumnReader),
    Buffer(RowBuffer),
}

impl Reader {
    /// The address of the first element and the size of each, if the caller's memory has them side by side.
    pub fn values(&self) -> Option<(Value, usize)> {
        match self {
            Reader::Vector { start, element } => Some((*start, element.size)),
            Reader::Column(column) if column.booleans.is_none() => {
                Some((column.values, stride_of(column.ty)))
            }
            _ => None,
        }
    }
}

fn stride_of(ty: ColumnType) -> usize {
    match (ty.codes, ty.encoding) {
        (Some(scalar), _) | (None, Encoding::Fixed(scalar)) => scalar.bytes(),
        (None, Encoding::Views) => 16,
        (None, Encoding::Offsets32) => 4,
        (None, Encoding::Offsets64) => 8,
    }
}

pub(super) struct ColumnReader {
    ty: ColumnType,
    values: Value,
    pub booleans: Option<Bits>,
    pub validity: Option<Bits>,
    /// Whether all its views are known to hold their whole strings.
    pub has_short_views: bool,
    /// The start and the length of [`RawColumn::data`].
    data: (Value, Value),
    /// A dictionary's entries, and how many there are.
    entries: Option<(Box<ColumnReader>, Value)>,
}

#[derive(Clone, Copy)]
pub(super) enum Bits {
    /// The fields of a [`Bitmap`].
    InPlace { bytes: Value, first_bit: Value, index_mask: Value },
    /// A block's bits, aligned and padded, at this offset in the workspace.
    Copied(usize),
}

fn out_of_bounds(what: &str) -> RunError {
    RunError::new(ErrorKind::InvalidData, format!("{what} is out of bounds"))
}

impl Lowering<'_> {
    /// A reader for a [`RawColumn`], whose index 0 is the column's element `first`.
    pub fn open_column(&self, ty: ColumnType, column: Value, first: Value) -> ColumnReader {
        let field = |offset| self.load_word(column, offset);
        let bits = |at: usize| Bits::InPlace {
            bytes: field(at + offset_of!(Bitmap, bytes)),
            first_bit: self.add(field(at + offset_of!(Bitmap, first_bit)), first),
            index_mask: field(at + offset_of!(Bitmap, index_mask)),
        };
        let entries = ty.codes.map(|_| {
            let entries = field(offset_of!(RawColumn, entries));
            let reader = self.open_column(ColumnType { codes: None, ..ty }, entries, self.word(0));
            (Box::new(reader), self.load_word(entries, offset_of!(RawColumn, len)))
        });
        let has_booleans = ty.codes.is_none() && ty.encoding == Encoding::Fixed(Scalar::Bool);
        ColumnReader {
            ty,
            values: self.element(field(offset_of!(RawColumn, values)), first, stride_of(ty)),
            booleans: has_booleans.then(|| bits(offset_of!(RawColumn, booleans))),
            validity: ty.nullable.then(|| bits(offset_of!(RawColumn, validity))),
            data: (field(offset_of!(RawColumn, data.start)), field(offset_of!(RawColumn, data.len))),
            entries,
            has_short_views: false,
        }
    }

    /// The elements from `index` on, one for each of the current lanes.
    pub fn read_element(&self, reader: &Reader, index: Value) -> Val {
        let lanes = self.lanes.get();
        match reader {
            Reader::Numbers { start, stride } => {
                let steps =
                    self.gather_lanes((0..lanes).map(|lane| self.mul(*stride, i64::from(lane))).collect());
                self.add(self.splat(self.add(*start, self.mul(index, *stride)), lanes), steps).into()
            }
            Reader::Vector { start, element } => {
                self.read_records(element, self.element(*start, index, element.size), 0)
            }
            // A malformed column fails wherever it is read, and what is read is safe under any guard.
            Reader::Column(column) => {
                let guard = self.guard.take();
                let element = self.read_column(column, index);
                self.guard.set(guard);
                element
            }
            Reader::Buffer(RowBuffer { payload, values_offset, flags_offset }) => {
                let is_some = flags_offset.map(|offset| {
                    self.load(Lane::Bool.times(lanes), self.add(self.workspace, index), offset)
                });
                Val::flagged(
                    is_some,
                    self.read_records(
                        payload,
                        self.element(self.workspace, index, payload.size),
                        *values_offset,
                    ),
                )
            }
        }
    }

    /// Starts to load a vector of the elements at `start`, from `index` on.
    pub fn prefetch_vector(&self, start: Value, stride: usize, index: Value) {
        const LINE_BYTES: usize = 64;
        let address = self.element(start, index, stride);
        for line in (0..stride * usize::from(self.unit.machine_lanes)).step_by(LINE_BYTES) {
            self.prefetch(address, line);
        }
    }

    fn read_records(&self, shape: &Shape, address: Value, offset: usize) -> Val {
        match shape.ty {
            Type::Scalar(scalar) => self.read_scalars(scalar, self.lanes.get(), address, offset),
            _ => self.read(shape, address, offset),
        }
    }

    /// In a vector of rows, `index` is a multiple of the lanes.
    pub fn read_bits(&self, bits: Bits, index: Value) -> Value {
        let lanes = self.lanes.get();
        let word = match bits {
            Bits::InPlace { bytes, first_bit, index_mask } => {
                let bit = self.add(first_bit, index);
                let byte =
                    self.load_unsigned(Lane::I8, self.add(bytes, self.and(self.ushr(bit, 3), index_mask)), 0);
                self.ushr(byte, self.and(bit, 7))
            }
            Bits::Copied(offset) => {
                let lane = if lanes > 8 { Lane::I16 } else { Lane::I8 };
                let word = self.load_unsigned(lane, self.add(self.workspace, self.ushr(index, 3)), offset);
                if lanes < 8 { self.ushr(word, self.and(index, 7)) } else { word }
            }
        };
        if lanes == 1 {
            self.ne(self.and(word, 1), 0)
        } else {
            self.emit(Lane::Bool.times(lanes), Inst::BitsToMask(word))
        }
    }

    /// An element of a column of views as it lies there, so that the tail of a long string is no address.
    pub fn read_view(&self, column: &ColumnReader, index: Value) -> Option<Val> {
        (column.ty.encoding == Encoding::Views && column.ty.codes.is_none()).then(|| {
            let view = self.read_pairs(self.lanes.get(), self.element(column.values, index, 16), 0);
            Val::flagged(column.validity.map(|bits| self.read_bits(bits, index)), view)
        })
    }

    pub fn read_column(&self, column: &ColumnReader, index: Value) -> Val {
        let is_some = column.validity.map(|bits| self.read_bits(bits, index));
        // What a null slot holds is arbitrary, so it must not be followed.
        let unless_null = |word| is_some.map_or(word, |is_some| self.select(is_some, word, 0));
        let payload = match (column.ty.codes.zip(column.entries.as_ref()), column.ty.encoding) {
            (Some((code, (entries, count))), _) => {
                let entry = || {
                    let stored = self.load(
                        lane_of(code).times(1),
                        self.element(column.values, index, code.bytes()),
                        0,
                    );
                    let entry = self.extend(code, Lane::I64, stored);
                    self.raise_if(self.ule(*count, entry), out_of_bounds("a dictionary code"));
                    self.read_column(entries, entry)
                };
                return self
                    .either(is_some.unwrap_or(self.truth(true)), entry, || self.zero(&column.ty.element()));
            }
            _ if let Some(bits) = column.booleans => self.read_bits(bits, index).into(),
            (None, Encoding::Fixed(scalar)) => self.read_scalars(
                scalar,
                self.lanes.get(),
                self.element(column.values, index, scalar.bytes()),
                0,
            ),
            (None, Encoding::Views) => {
                let view = self.read_pairs(1, self.element(column.values, index, 16), 0);
                let view = view.map(&mut |word| unless_null(word));
                self.short_strings.borrow_mut().extend(column.has_short_views.then_some(view.pair().0));
                self.resolve_view(column, &view)
            }
            (None, offsets) => {
                let (lane, stride) =
                    if offsets == Encoding::Offsets32 { (Lane::I32, 4) } else { (Lane::I64, 8) };
                let address = self.element(column.values, index, stride);
                let [start, end] = [0, stride].map(|at| {
                    unless_null(self.resize_signed(Lane::I64, self.load(lane.times(1), address, at)))
                });
                let (data, data_len) = column.data;
                let len = self.sub(end, start);
                let malformed =
                    self.or(self.or(self.ult(end, start), self.ult(data_len, end)), self.ult(i32::MAX, len));
                self.raise_if(malformed, out_of_bounds("a string"));
                self.string_at(self.add(data, start), len, self.add(data, data_len))
            }
        };
        Val::flagged(is_some, payload)
    }

    /// Turns a long string's buffer and offset into its address.
    fn resolve_view(&self, column: &ColumnReader, view: &Val) -> Val {
        let ((head, tail), (buffers, buffer_count)) = (view.pair(), column.data);
        let address = || {
            let (buffer, start, len) = (self.and(tail, u32::MAX), self.ushr(tail, 32), self.string_len(view));
            self.raise_if(
                self.or(self.ule(buffer_count, buffer), self.ult(i32::MAX, len)),
                out_of_bounds("a string"),
            );
            let buffer = self.element(buffers, buffer, size_of::<Slice>());
            self.raise_if(
                self.ult(self.load_word(buffer, offset_of!(Slice, len)), self.add(start, len)),
                out_of_bounds("a string"),
            );
            self.add(self.load_word(buffer, offset_of!(Slice, start)), start).into()
        };
        Val::Pair(head, self.either(self.is_long(view), address, || tail.into()).one())
    }
}

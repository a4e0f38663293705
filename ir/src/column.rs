//! Arrow arrays as plain buffers, so that this crate need not depend on Arrow.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use crate::{ColumnType, Encoding, ErrorKind, Literal, Number, RunError, Scalar, Value};

/// Bytes that are borrowed or shared. They need no alignment or padding.
#[derive(Clone)]
pub enum Buffer<'a> {
    /// The caller's own memory.
    Borrowed(&'a [u8]),
    /// Reference-counted memory, which Arrow can adopt without a copy.
    Shared(Bytes),
}

impl Buffer<'_> {
    /// The bytes, copied if they are borrowed.
    pub fn to_shared(&self) -> Bytes {
        match self {
            Buffer::Borrowed(bytes) => Bytes::copy_from_slice(bytes),
            Buffer::Shared(bytes) => bytes.clone(),
        }
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Buffer::Borrowed(bytes) => bytes,
            Buffer::Shared(bytes) => bytes,
        }
    }
}

impl<'a, T: Number> From<&'a [T]> for Buffer<'a> {
    fn from(numbers: &'a [T]) -> Self {
        Buffer::Borrowed(bytemuck::cast_slice(numbers))
    }
}

impl<T: Number> From<Vec<T>> for Buffer<'_> {
    fn from(numbers: Vec<T>) -> Self {
        struct Owner<T>(Vec<T>);
        impl<T: Number> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Buffer::Shared(Bytes::from_owner(Owner(numbers)))
    }
}

impl fmt::Debug for Buffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

/// What a column's main buffer holds, with whatever that points into.
#[derive(Clone, Debug)]
pub enum Layout<'a> {
    /// Numbers side by side, or booleans as bits.
    Fixed(Scalar),
    /// 16-byte string views into these buffers.
    Views(Arc<[Buffer<'a>]>),
    /// 32-bit offsets into these bytes: one more than there are strings.
    Offsets32(Buffer<'a>),
    /// 64-bit offsets into these bytes: one more than there are strings.
    Offsets64(Buffer<'a>),
    /// Integers of this type, which index a column that has no dictionary of its own.
    Codes(Scalar, Arc<Column<'a>>),
}

/// An array in Arrow's layout.
///
/// Constructors check that the buffers are long enough. Offsets, views and codes are checked as they are read,
/// so a malformed array gives an `invalid_data` error and costs no pass of its own.
#[derive(Clone, Debug)]
pub struct Column<'a> {
    layout: Layout<'a>,
    values: Buffer<'a>,
    offset: usize,
    len: usize,
    validity: Option<(Buffer<'a>, usize)>,
}

fn malformed(what: &'static str) -> RunError {
    RunError::new(ErrorKind::InvalidData, what)
}

fn bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

impl<'a> Column<'a> {
    /// The `len` elements that start `offset` elements into `values`.
    pub fn new(layout: Layout<'a>, values: Buffer<'a>, offset: usize, len: usize) -> Result<Self, RunError> {
        let capacity = match &layout {
            Layout::Fixed(Scalar::Bool) => Some(values.len().saturating_mul(8)),
            Layout::Fixed(scalar) => Some(values.len() / scalar.bytes()),
            Layout::Views(_) => Some(values.len() / 16),
            Layout::Offsets32(_) => (values.len() / 4).checked_sub(1),
            Layout::Offsets64(_) => (values.len() / 8).checked_sub(1),
            Layout::Codes(code, entries) => {
                if !code.is_integer() || *code == Scalar::I128 || matches!(entries.layout, Layout::Codes(..))
                {
                    return Err(malformed(
                        "a dictionary has integer codes of up to 64 bits, and plain entries",
                    ));
                }
                Some(values.len() / code.bytes())
            }
        };
        match (offset.checked_add(len), capacity) {
            (Some(end), Some(capacity)) if end <= capacity => {
                Ok(Column { layout, values, offset, len, validity: None })
            }
            _ => Err(malformed("a column is longer than its buffer")),
        }
    }

    /// A column of all the numbers in `values`.
    pub(crate) fn of_numbers<T: Number>(values: Buffer<'a>) -> Self {
        let len = values.len() / size_of::<T>();
        Column { layout: Layout::Fixed(T::SCALAR), values, offset: 0, len, validity: None }
    }

    /// The column with validity bits, of which the one at `offset` is for its first element.
    pub fn with_validity(self, bits: Buffer<'a>, offset: usize) -> Result<Self, RunError> {
        if offset.saturating_add(self.len).div_ceil(8) > bits.len() {
            return Err(malformed("a column is longer than its validity bits"));
        }
        Ok(Column { validity: Some((bits, offset)), ..self })
    }

    /// What the main buffer holds.
    pub fn layout(&self) -> &Layout<'a> {
        &self.layout
    }

    /// The main buffer, and the position of the first element in it.
    pub fn values(&self) -> (&Buffer<'a>, usize) {
        (&self.values, self.offset)
    }

    /// The validity bits, and the position of the first element's bit.
    pub fn validity(&self) -> Option<(&Buffer<'a>, usize)> {
        self.validity.as_ref().map(|(bits, offset)| (bits, *offset))
    }

    /// The count of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its type, which is nullable if it or its dictionary has validity bits.
    pub fn ty(&self) -> ColumnType {
        let nullable = self.validity.is_some();
        let encoding = match &self.layout {
            Layout::Fixed(scalar) => Encoding::Fixed(*scalar),
            Layout::Views(_) => Encoding::Views,
            Layout::Offsets32(_) => Encoding::Offsets32,
            Layout::Offsets64(_) => Encoding::Offsets64,
            Layout::Codes(code, entries) => {
                let entries = entries.ty();
                return ColumnType { codes: Some(*code), nullable: nullable || entries.nullable, ..entries };
            }
        };
        ColumnType { encoding, codes: None, nullable }
    }

    /// Whether it can be read as `ty`. A column without validity bits also fits the nullable type.
    pub fn fits(&self, ty: ColumnType) -> bool {
        let own = self.ty();
        ColumnType { nullable: own.nullable || ty.nullable, ..own } == ty
    }

    /// Up to `count` elements from `start` on, without a copy.
    pub fn slice(&self, start: usize, count: usize) -> Self {
        let start = start.min(self.len);
        let mut slice =
            Column { offset: self.offset + start, len: count.min(self.len - start), ..self.clone() };
        if let Some((_, offset)) = &mut slice.validity {
            *offset += start;
        }
        slice
    }

    /// The numbers in place, null slots included, if they have type `T` and are aligned.
    pub fn as_slice<T: Number>(&self) -> Option<&[T]> {
        if !matches!(self.layout, Layout::Fixed(scalar) if scalar == T::SCALAR) {
            return None;
        }
        let bytes = &self.values[self.offset * size_of::<T>()..][..self.len * size_of::<T>()];
        if bytes.is_empty() { Some(&[]) } else { bytemuck::try_cast_slice(bytes).ok() }
    }

    /// Whether the column's own validity bit is set for an `index` in bounds.
    pub fn is_valid(&self, index: usize) -> bool {
        self.validity().is_none_or(|(bits, offset)| bit(bits, offset + index))
    }

    /// The element at `index`, or `None` if it is null.
    pub fn get(&self, index: usize) -> Result<Option<Value<'static>>, RunError> {
        if index >= self.len {
            return Err(ErrorKind::IndexOutOfBounds.into());
        }
        Ok(match &self.layout {
            _ if !self.is_valid(index) => None,
            Layout::Fixed(Scalar::Bool) => Some(bit(&self.values, self.offset + index).into()),
            Layout::Fixed(scalar) => Some(Value::Scalar(self.number(*scalar, index))),
            Layout::Codes(code, entries) => match usize::try_from(self.number(*code, index).bits()) {
                Ok(code) if code < entries.len => entries.get(code)?,
                _ => return Err(malformed("a dictionary code is out of bounds")),
            },
            _ => Some(Value::Str(self.string(index)?.into())),
        })
    }

    /// The bytes at `index` of a column of views or offsets, whatever its validity.
    pub fn string(&self, index: usize) -> Result<&[u8], RunError> {
        let between = |offsets: Scalar| {
            let [start, end] = [index, index + 1].map(|at| self.number(offsets, at).bits() as usize);
            start..end
        };
        let bytes = match &self.layout {
            _ if index >= self.len => return Err(ErrorKind::IndexOutOfBounds.into()),
            Layout::Offsets32(data) => data.get(between(Scalar::I32)),
            Layout::Offsets64(data) => data.get(between(Scalar::I64)),
            Layout::Views(data) => {
                let view = &self.values[(self.offset + index) * 16..][..16];
                let [len, _, buffer, start] =
                    bytemuck::pod_read_unaligned::<[u32; 4]>(view).map(|word| word as usize);
                if len <= 12 {
                    view.get(4..4 + len)
                } else {
                    data.get(buffer).and_then(|data| data.get(start..start + len))
                }
            }
            Layout::Fixed(_) | Layout::Codes(..) => return Err(malformed("not a plain column of strings")),
        };
        bytes
            .filter(|bytes| i32::try_from(bytes.len()).is_ok())
            .ok_or_else(|| malformed("a string is out of bounds"))
    }

    fn number(&self, scalar: Scalar, index: usize) -> Literal {
        Literal::from_le_bytes(
            scalar,
            &self.values[(self.offset + index) * scalar.bytes()..][..scalar.bytes()],
        )
    }

    /// The column, with any borrowed buffers copied.
    pub fn to_shared(&self) -> Column<'static> {
        let share = |buffer: &Buffer<'_>| Buffer::Shared(buffer.to_shared());
        let layout = match &self.layout {
            Layout::Fixed(scalar) => Layout::Fixed(*scalar),
            Layout::Views(data) => Layout::Views(data.iter().map(share).collect()),
            Layout::Offsets32(data) => Layout::Offsets32(share(data)),
            Layout::Offsets64(data) => Layout::Offsets64(share(data)),
            Layout::Codes(code, entries) => Layout::Codes(*code, Arc::new(entries.to_shared())),
        };
        let validity = self.validity().map(|(bits, offset)| (share(bits), offset));
        Column { layout, values: share(&self.values), offset: self.offset, len: self.len, validity }
    }
}

/// Packs bytes that are 0 or 1 into bits, as a column holds its booleans and its validity.
pub fn pack_flags(flags: &[u8]) -> Vec<u8> {
    // The product's top byte has the low bit of each byte of the word.
    let gather = |eight: [u8; 8]| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (whole, rest) = flags.as_chunks::<8>();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
    whole.iter().copied().chain(last).map(gather).collect()
}

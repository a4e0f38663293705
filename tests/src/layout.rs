//! Lays the same values out in every way that Arrow and the IR allow.

use std::collections::HashMap;
use std::sync::Arc;

use arcweld_ir::{
    Backend, Batch, Buffer, Builder, Column, ColumnType, Dict, Encoding, Fold, Layout, Literal, MergeOp,
    Program, RunError, Scalar, Type, Value, Vector,
};

use crate::GuardedMemory;

pub(crate) const STRING_ENCODINGS: [Encoding; 3] =
    [Encoding::Views, Encoding::Offsets32, Encoding::Offsets64];

pub(crate) struct Layouter<'m> {
    memory: &'m GuardedMemory,
    /// `None` for the plain layout.
    rng: Option<fastrand::Rng>,
}

impl<'m> Layouter<'m> {
    pub(crate) fn new(memory: &'m GuardedMemory, seed: usize) -> Self {
        Layouter { memory, rng: (seed > 0).then(|| fastrand::Rng::with_seed(seed as u64)) }
    }

    /// A number below `bound`. Zero always stands for the plain choice.
    fn below(&mut self, bound: usize) -> usize {
        self.rng.as_mut().map_or(0, |rng| rng.usize(..bound))
    }

    /// Bits that no program may depend on: often a divisor or an index that would raise an error.
    fn garbage(&mut self, scalar: Scalar) -> i128 {
        let random = self.rng.as_mut().map_or(0, |rng| rng.i128(..));
        [0, -1, 1 << (scalar.bits() - 1), random][self.below(4)]
    }

    pub(crate) fn arguments(
        &mut self,
        backend: &dyn Backend,
        program: &Program,
        arguments: &[Value<'static>],
    ) -> Result<Vec<Value<'m>>, RunError> {
        let pairs = arguments.iter().zip(program.value_params());
        pairs.map(|(value, param)| self.value(backend, value, &param.ty)).collect()
    }

    fn value(
        &mut self,
        backend: &dyn Backend,
        value: &Value<'static>,
        ty: &Type,
    ) -> Result<Value<'m>, RunError> {
        Ok(match (value, ty.required()) {
            (Value::Struct(fields), Type::Struct(types)) => {
                let fields = fields.iter().zip(&**types).map(|(field, ty)| self.value(backend, field, ty));
                Value::Struct(fields.collect::<Result<_, _>>()?)
            }
            (Value::Vector(vector), Type::Column(ty)) => self.column(*ty, &elements(vector)?)?.into(),
            (Value::Vector(vector), Type::Vec(element)) => match (ColumnType::of(element), self.below(4)) {
                (Some(plain), 0 | 1) => self.column(plain, &elements(vector)?)?.into(),
                (Some(plain), 2) => self.any_column(plain, &elements(vector)?)?.into(),
                _ => {
                    let items = vector.iter().map(|item| self.value(backend, &item?, element));
                    Value::Vector(Vector::Items(items.collect::<Result<_, _>>()?))
                }
            },
            (Value::Dict(dict), Type::Dict(key, value_type)) => {
                let owner =
                    [None, Some(backend), Some(backend), Some(&arcweld_interp::Interpreter)][self.below(4)];
                match owner.zip(as_rows(dict, key, value_type)) {
                    Some((owner, (builder, rows))) => self.frozen(owner, &builder, &rows)?,
                    None => value.clone(),
                }
            }
            _ => value.clone(),
        })
    }

    /// The table that a state of `owner` makes of these rows.
    fn frozen(
        &mut self,
        owner: &dyn Backend,
        builder: &Builder,
        rows: &[Value<'_>],
    ) -> Result<Value<'static>, RunError> {
        let leaves: Vec<Vec<Value<'_>>> = rows.iter().map(leaves).collect();
        let columns = builder.state_columns().into_iter().flatten().enumerate().map(|(index, ty)| {
            self.any_column(ty, &leaves.iter().map(|row| row[index].clone()).collect::<Vec<_>>())
        });
        let mut state = owner.new_state(builder)?;
        state.absorb(&Batch { rows: rows.len(), columns: columns.collect::<Result<_, _>>()? })?;
        state.freeze()
    }

    /// The same elements in any encoding.
    pub(crate) fn recode(&mut self, column: &Column<'_>) -> Result<Column<'m>, RunError> {
        self.any_column(column.ty(), &elements(&column.clone().into())?)
    }

    fn any_column(&mut self, plain: ColumnType, values: &[Value<'_>]) -> Result<Column<'m>, RunError> {
        let encoding =
            if plain.encoding == Encoding::Views { STRING_ENCODINGS[self.below(3)] } else { plain.encoding };
        let codes = [None, None, Some(Scalar::I32), Some(Scalar::U64)][self.below(4)];
        self.column(ColumnType { encoding, codes, ..plain }, values)
    }

    fn column(&mut self, ty: ColumnType, values: &[Value<'_>]) -> Result<Column<'m>, RunError> {
        let Some(code) = ty.codes else { return self.plain(ty, values) };
        let mut entries: Vec<Value<'_>> = Vec::new();
        let mut known = HashMap::new();
        let mut spare = self.below(8);
        let mut codes = Vec::new();
        for value in values {
            // A null is a null code or a code of a null entry.
            if matches!(value, Value::None) && self.below(2) == 0 {
                codes.push(Value::None);
                continue;
            }
            let key = match value {
                Value::Scalar(literal) => (Some(*literal), None),
                Value::Str(bytes) => (None, Some(bytes)),
                _ => (None, None),
            };
            // Entries may repeat, or go unused.
            let is_repeated = spare > 0 && self.below(4) == 0;
            if is_repeated {
                spare -= 1;
                entries.push(values[self.below(values.len())].clone());
            }
            if is_repeated || !known.contains_key(&key) {
                known.insert(key, entries.len());
                entries.push(value.clone());
            }
            codes.push(Value::Scalar(Literal::from_bits(code, known[&key] as i128)));
        }
        let entries = Arc::new(self.plain(ColumnType { codes: None, ..ty }, &entries)?);
        let offset = self.offset();
        let buffer = self.numbers(code, offset, &codes);
        self.with_validity(
            Column::new(Layout::Codes(code, entries), buffer, offset, values.len())?,
            ty,
            &codes,
        )
    }

    fn plain(&mut self, ty: ColumnType, values: &[Value<'_>]) -> Result<Column<'m>, RunError> {
        let offset = self.offset();
        let (layout, buffer) = match ty.encoding {
            Encoding::Fixed(Scalar::Bool) => {
                (Layout::Fixed(Scalar::Bool), self.bits(offset, values.iter().map(Value::get)))
            }
            Encoding::Fixed(scalar) => (Layout::Fixed(scalar), self.numbers(scalar, offset, values)),
            Encoding::Views => self.views(offset, values),
            Encoding::Offsets32 => self.offsets(Layout::Offsets32, Scalar::I32, offset, values),
            Encoding::Offsets64 => self.offsets(Layout::Offsets64, Scalar::I64, offset, values),
        };
        self.with_validity(Column::new(layout, buffer, offset, values.len())?, ty, values)
    }

    fn with_validity(
        &mut self,
        column: Column<'m>,
        ty: ColumnType,
        values: &[Value<'_>],
    ) -> Result<Column<'m>, RunError> {
        let is_valid = |value: &Value<'_>| !matches!(value, Value::None);
        if !ty.nullable || (values.iter().all(is_valid) && self.below(2) == 0) {
            return Ok(column);
        }
        let offset = self.offset();
        column.with_validity(self.bits(offset, values.iter().map(|value| Some(is_valid(value)))), offset)
    }

    fn offset(&mut self) -> usize {
        [0, 0, 1, 3, 7, 8, 13, 63, 65][self.below(9)]
    }

    fn buffer(&mut self, mut bytes: Vec<u8>) -> Buffer<'m> {
        match self.below(12) {
            10 => return bytes.into(),
            // A byte at the end takes the start off its alignment.
            11 => bytes.push(0xff),
            _ => {}
        }
        Buffer::Borrowed(self.memory.place(&bytes))
    }

    /// Bits from `offset` on, with garbage around them and in place of each `None`.
    fn bits(&mut self, offset: usize, bits: impl ExactSizeIterator<Item = Option<bool>>) -> Buffer<'m> {
        let mut bytes: Vec<u8> =
            (0..(offset + bits.len()).div_ceil(8)).map(|_| self.below(256) as u8).collect();
        for (index, bit) in (offset..).zip(bits).filter_map(|(index, bit)| Some((index, bit?))) {
            bytes[index / 8] = bytes[index / 8] & !(1 << (index % 8)) | u8::from(bit) << (index % 8);
        }
        self.buffer(bytes)
    }

    /// Numbers from `offset` on, with garbage before them and in place of each none.
    fn numbers(&mut self, scalar: Scalar, offset: usize, values: &[Value<'_>]) -> Buffer<'m> {
        let mut bytes = Vec::new();
        for value in std::iter::repeat_n(&Value::None, offset).chain(values) {
            let bits = if let Value::Scalar(literal) = value { literal.bits() } else { self.garbage(scalar) };
            bytes.extend_from_slice(&bits.to_le_bytes()[..scalar.bytes()]);
        }
        self.buffer(bytes)
    }

    fn views(&mut self, offset: usize, values: &[Value<'_>]) -> (Layout<'m>, Buffer<'m>) {
        let mut data = vec![Vec::new(); 1 + self.below(3)];
        let mut view = |value: &Value<'_>| {
            let Value::Str(text) = value else { return Value::None };
            let mut view = (text.len() as i128).to_le_bytes();
            if text.len() <= 12 {
                view[4..][..text.len()].copy_from_slice(text);
            } else {
                let index = self.below(data.len());
                view[4..8].copy_from_slice(&text[..4]);
                view[8..12].copy_from_slice(&(index as u32).to_le_bytes());
                view[12..].copy_from_slice(&(data[index].len() as u32).to_le_bytes());
                data[index].extend_from_slice(text);
            }
            i128::from_le_bytes(view).into()
        };
        let views: Vec<_> = values.iter().map(&mut view).collect();
        let layout = Layout::Views(data.into_iter().map(|bytes| self.buffer(bytes)).collect());
        (layout, self.numbers(Scalar::I128, offset, &views))
    }

    fn offsets(
        &mut self,
        layout: fn(Buffer<'m>) -> Layout<'m>,
        scalar: Scalar,
        offset: usize,
        values: &[Value<'_>],
    ) -> (Layout<'m>, Buffer<'m>) {
        let mut data = vec![b'?'; offset];
        let end = |data: &[u8]| Value::Scalar(Literal::from_bits(scalar, data.len() as i128));
        let mut ends = vec![end(&data)];
        for value in values {
            match value {
                Value::Str(text) => data.extend_from_slice(text),
                _ => data.resize(data.len() + self.below(16), b'?'),
            }
            ends.push(end(&data));
        }
        (layout(self.buffer(data)), self.numbers(scalar, offset, &ends))
    }
}

pub(crate) fn elements<'a>(vector: &Vector<'a>) -> Result<Vec<Value<'a>>, RunError> {
    vector.iter().collect()
}

fn leaves<'a>(value: &Value<'a>) -> Vec<Value<'a>> {
    if let Value::Struct(fields) = value {
        fields.iter().flat_map(leaves).collect()
    } else {
        vec![value.clone()]
    }
}

/// A builder that can be a state, and the rows from which it makes this dictionary, if there are any.
fn as_rows(dict: &Dict<'static>, key: &Type, value: &Type) -> Option<(Builder, Vec<Value<'static>>)> {
    let entries = dict.entries();
    let builder = match value {
        _ if entries.len() != dict.sorted_entries().len() => return None,
        Type::Vec(element) => Builder::GroupMerger(key.clone(), Type::clone(element)),
        _ if value.leaves().iter().any(|leaf| matches!(leaf, Type::Str | Type::Scalar(Scalar::Bool))) => {
            return None;
        }
        _ => Builder::DictMerger(key.clone(), Fold::new(value.clone(), &[MergeOp::Max])),
    };
    builder.state_columns()?;
    let mut rows = Vec::new();
    for (key, value) in entries.iter() {
        let values = match value {
            Value::Vector(group) => elements(group).ok().filter(|group| !group.is_empty())?,
            _ => vec![value.clone()],
        };
        rows.extend(values.into_iter().map(|value| Value::record([key.clone(), value])));
    }
    Some((builder, rows))
}

//! Group keys in a state. Those with few possible values share one integer, which can index an array.

use std::sync::Arc;

use arcweld_ir::{CastMode, Column, Expr, Literal, Scalar, build};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Fields, Int64Type};
use datafusion::common::{Result, internal_err};

use crate::columns::{to_array, value_type};
use crate::emit::Body;
use crate::expr::{Operand, group_key};
use crate::tables::{Interner, bytes_of, convert, integer_type};

/// How one program stores the keys: first the packed integer, if there is one, and then each key that is not in it.
pub struct Keys {
    packed: Option<Scalar>,
    slots: Vec<Option<Slot>>,
}

/// The bits of the packed integer that hold one key.
struct Slot {
    shift: u32,
    bits: u32,
    /// What is taken from the key first.
    base: i64,
    /// Whether all ones stand for NULL.
    is_optional: bool,
    /// For a key that is a dictionary's code, the strings.
    entries: Option<ArrayRef>,
}

impl Slot {
    /// The slot for a key and the integer to put in it. Both are coarse, so that similar ranges share their code.
    fn of(key: &Operand, body: &Body, shift: u32) -> Option<(Slot, Expr)> {
        let (number, entries) = match body.coded(key).filter(|coded| coded.dictionary.is_distinct) {
            Some(coded) => (coded.code, Some(coded.dictionary.entries)),
            None => (key.clone(), None),
        };
        let (low, high) = number.bounds?;
        let is_optional = number.expr.ty().is_optional();
        let (low, high) =
            (i64::try_from(low).ok()?, i64::try_from(high).ok()?.checked_add(is_optional.into())?);
        let bits_from = |base: i64| u64::BITS - high.abs_diff(base).leading_zeros();
        let coarseness = bits_from(low).saturating_sub(1);
        let base = low >> coarseness << coarseness;
        let slot = Slot { shift, bits: bits_from(base).max(1), base, is_optional, entries };
        (shift + slot.bits <= u64::BITS).then(|| (slot, number.narrowest()))
    }

    fn mask(&self) -> i64 {
        (u64::MAX >> (u64::BITS - self.bits)) as i64
    }

    fn emit(&self, number: Expr, packed: Scalar) -> Expr {
        let constant = |bits: i64| build::literal(Literal::from_bits(packed, bits.into()));
        let offset = number.cast(CastMode::Wrapping, packed) - constant(self.base);
        (if self.is_optional { offset.value_or(constant(self.mask())) } else { offset })
            << constant(self.shift.into())
    }

    fn unpack(&self, packed: &Int64Array, data_type: &DataType) -> Result<ArrayRef> {
        let offset = |packed: i64| packed >> self.shift & self.mask();
        let numbers: Int64Array = if self.is_optional {
            packed.unary_opt(|key| (offset(key) != self.mask()).then(|| offset(key).wrapping_add(self.base)))
        } else {
            packed.unary(|key| offset(key).wrapping_add(self.base))
        };
        let keys = match &self.entries {
            Some(entries) => take(entries, &numbers, None)?,
            None => convert(&(Arc::new(numbers) as ArrayRef), value_type(data_type))?,
        };
        Ok(cast(&keys, data_type)?)
    }

    fn pack(&self, keys: &ArrayRef, packed: &mut [i64]) -> Result<()> {
        let keys = cast(keys, value_type(keys.data_type()))?;
        let numbers = match &self.entries {
            Some(entries) => codes_of(&keys, entries)?,
            None => keys,
        };
        for (packed, number) in
            packed.iter_mut().zip(convert(&numbers, &DataType::Int64)?.as_primitive::<Int64Type>())
        {
            *packed |= number.map_or(self.mask(), |number| number.wrapping_sub(self.base)) << self.shift;
        }
        Ok(())
    }
}

/// The place of each string among `entries`.
fn codes_of(strings: &ArrayRef, entries: &ArrayRef) -> Result<ArrayRef> {
    let (strings, entries) = (bytes_of(strings)?, bytes_of(entries)?);
    let mut interner = Interner::default();
    interner.codes(&entries);
    let codes = interner.codes(&strings);
    if interner.entries.len() > entries.len() {
        return internal_err!("a group key is not in its column's dictionary");
    }
    Ok(Arc::new(codes))
}

impl Keys {
    /// The layout for these keys, and the fields of the state's key.
    pub fn emit(keys: Vec<Operand>, body: &Body) -> (Keys, Vec<Expr>) {
        let mut used_bits = 0;
        let mut place =
            |key: &Operand| Slot::of(key, body, used_bits).inspect(|(slot, _)| used_bits += slot.bits);
        let mut placed: Vec<Option<(Slot, Expr)>> = keys.iter().map(&mut place).collect();
        let scalar = if used_bits <= u32::BITS { Scalar::U32 } else { Scalar::U64 };
        let shrinks = |(key, placed): (&Operand, &Option<(Slot, Expr)>)| {
            let is_larger = |own: Scalar| own.bytes() > scalar.bytes() || key.expr.ty().is_optional();
            placed.is_some() && key.expr.ty().scalar().is_none_or(is_larger)
        };
        if placed.iter().flatten().count() == 1 && !keys.iter().zip(&placed).any(shrinks) {
            placed.fill_with(|| None);
        }
        let parts = placed.iter().flatten().map(|(slot, number)| slot.emit(number.clone(), scalar));
        let packed = parts.reduce(|all, next| all | next);
        let slots: Vec<Option<Slot>> = placed.into_iter().map(|placed| Some(placed?.0)).collect();
        let others = keys.into_iter().zip(&slots).filter(|(_, slot)| slot.is_none());
        let fields = packed.iter().cloned().chain(others.map(|(key, _)| group_key(key.expr))).collect();
        (Keys { packed: packed.map(|_| scalar), slots }, fields)
    }

    /// How many columns of a state's rows hold keys.
    pub fn width(&self) -> usize {
        usize::from(self.packed.is_some()) + self.slots.iter().filter(|slot| slot.is_none()).count()
    }

    /// An array for each key, with the type of its field, from the key columns of a state's rows.
    pub fn unpack(&self, columns: &[Column<'_>], fields: &Fields) -> Result<Vec<ArrayRef>> {
        let mut columns = columns.iter();
        let mut next = |data_type: &DataType| match columns.next() {
            Some(column) => Ok(to_array(column, data_type)?),
            None => internal_err!("a state's rows lack a key"),
        };
        let packed = match self.packed {
            Some(scalar) => convert(&next(&integer_type(scalar))?, &DataType::Int64)?.as_primitive().clone(),
            None => Int64Array::new_null(0),
        };
        let keys = self.slots.iter().zip(fields).map(|(slot, field)| match slot {
            Some(slot) => slot.unpack(&packed, field.data_type()),
            None => next(field.data_type()),
        });
        keys.collect()
    }

    /// The inverse of [`unpack`](Self::unpack), for keys of rows that the program's ranges hold for.
    pub fn pack(&self, keys: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let Some(scalar) = self.packed else { return Ok(keys.to_vec()) };
        let (mut packed, mut others) = (vec![0; keys[0].len()], Vec::new());
        for (slot, key) in self.slots.iter().zip(keys) {
            match slot {
                Some(slot) => slot.pack(key, &mut packed)?,
                None => others.push(key.clone()),
            }
        }
        others.insert(0, convert(&(Arc::new(Int64Array::from(packed)) as ArrayRef), &integer_type(scalar))?);
        Ok(others)
    }
}

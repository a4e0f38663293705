//! What builders do with the items merged into them.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Builder, ErrorKind, Fold, Literal, MergeOp, RunError, Scalar, Type, eval};
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::datum::{Datum, Key, Sequence, Table};
use crate::ill_typed;
use crate::memory::Charge;

/// A builder and what it has gathered.
pub(crate) struct Collector<'a> {
    builder: Arc<Builder>,
    /// The items of an appender, a batcher or a vecmerger, or the one value of a merger.
    items: Vec<Datum<'a>>,
    folded: IndexMap<Key<'a>, Datum<'a>>,
    groups: IndexMap<Key<'a>, Vec<Datum<'a>>>,
    charge: Charge,
    /// In a survey: an error may have kept an item out.
    pub(crate) is_incomplete: bool,
    /// In a survey: how many poisoned guards it was made behind. A merge behind one more may not happen.
    pub(crate) poisoned_guards: usize,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(builder: Arc<Builder>, charge: Charge) -> Self {
        let items = if let Builder::Merger(fold) = &*builder { vec![start(fold)] } else { Vec::new() };
        let (folded, groups) = Default::default();
        Collector { builder, items, folded, groups, charge, is_incomplete: false, poisoned_guards: 0 }
    }

    pub(crate) fn builder(&self) -> &Arc<Builder> {
        &self.builder
    }

    pub(crate) fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// The count of an appender's or a batcher's items.
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    /// Adds an item to an appender, a batcher, or the vector that a vecmerger starts from.
    pub(crate) fn push(&mut self, item: Datum<'a>) -> Result<(), RunError> {
        self.charge.grow(item.bytes())?;
        self.items.push(item);
        Ok(())
    }

    pub(crate) fn merge(&mut self, item: Datum<'a>) -> Result<(), RunError> {
        match &*self.builder {
            Builder::Appender(_) | Builder::Batcher(_) => return self.push(item),
            Builder::Merger(fold) => return combine(&mut self.items[0], &item, fold),
            Builder::VecMerger(fold) if let Some(index) = item.part(0).get::<i64>() => {
                let slot = usize::try_from(index).ok().and_then(|index| self.items.get_mut(index));
                return combine(slot.ok_or(ErrorKind::IndexOutOfBounds)?, &item.part(1), fold);
            }
            _ => {}
        }
        let (Some(key), value) = (Key::new(&item.part(0))?, item.part(1)) else {
            self.is_incomplete = true;
            return Ok(());
        };
        if let Builder::DictMerger(_, fold) = &*self.builder {
            let entry = self.folded.entry(key);
            if matches!(entry, Entry::Vacant(_)) {
                self.charge.grow(item.bytes())?;
            }
            return combine(entry.or_insert_with(|| start(fold)), &value, fold);
        }
        self.charge.grow(item.bytes())?;
        self.groups.entry(key).or_default().push(value);
        Ok(())
    }

    /// Items that, merged into an empty builder, give what this one holds.
    pub(crate) fn into_items(self) -> impl Iterator<Item = Datum<'a>> {
        let grouped = self
            .groups
            .into_iter()
            .flat_map(|(key, values)| values.into_iter().map(move |value| (key.clone(), value)));
        let keyed = self.folded.into_iter().chain(grouped);
        self.items.into_iter().chain(keyed.map(|(key, value)| Datum::pair(key.datum().clone(), value)))
    }

    pub(crate) fn result(mut self) -> Datum<'a> {
        let charge = self.charge;
        match &*self.builder {
            Builder::Appender(_) if self.is_incomplete => {
                Datum::Incomplete(Sequence::new(self.items, charge))
            }
            _ if self.is_incomplete => Datum::Poison,
            Builder::Appender(_) | Builder::VecMerger(_) => Datum::Vector(Sequence::new(self.items, charge)),
            Builder::Batcher(row) => transpose(row, self.items, &mut Some(charge)),
            Builder::Merger(_) => self.items.swap_remove(0),
            Builder::DictMerger(..) => Datum::Dict(Arc::new(Table { entries: self.folded, _charge: charge })),
            Builder::GroupMerger(..) => {
                let as_vector = |values| Datum::Vector(Sequence::new(values, Charge::default()));
                let entries = self.groups.into_iter().map(|(key, values)| (key, as_vector(values))).collect();
                Datum::Dict(Arc::new(Table { entries, _charge: charge }))
            }
        }
    }
}

/// Rows as a column for each leaf, of which the first carries the charge.
fn transpose<'a>(row: &Type, rows: Vec<Datum<'a>>, charge: &mut Option<Charge>) -> Datum<'a> {
    let Type::Struct(fields) = row else {
        return Datum::Vector(Sequence::new(rows, charge.take().unwrap_or_default()));
    };
    let field = |(index, ty)| transpose(ty, rows.iter().map(|row| row.part(index)).collect(), charge);
    Datum::Struct(fields.iter().enumerate().map(field).collect())
}

/// The value of a fold before anything is merged.
fn start(fold: &Fold) -> Datum<'static> {
    fn leaves(ty: &Type, ops: &mut impl Iterator<Item = MergeOp>) -> Datum<'static> {
        match ty {
            Type::Struct(fields) => Datum::Struct(fields.iter().map(|field| leaves(field, ops)).collect()),
            _ => match (ops.next(), ty) {
                (Some(op), Type::Scalar(scalar)) => Datum::Scalar(identity(op, *scalar)),
                _ => Datum::None,
            },
        }
    }
    leaves(fold.ty(), &mut fold.ops().iter().copied().cycle())
}

fn identity(op: MergeOp, ty: Scalar) -> Literal {
    let float = |value: f64| if ty == Scalar::F32 { Literal::from(value as f32) } else { value.into() };
    match op {
        MergeOp::Mul if ty.is_float() => float(1.0),
        MergeOp::Min if ty.is_float() => float(f64::NAN),
        MergeOp::Max if ty.is_float() => float(f64::NEG_INFINITY),
        MergeOp::Add | MergeOp::Or | MergeOp::Xor => Literal::from_bits(ty, 0),
        MergeOp::Mul => Literal::from_bits(ty, 1),
        MergeOp::And => Literal::from_bits(ty, -1),
        MergeOp::Min => Literal::from_bits(ty, ty.bounds().1),
        MergeOp::Max => Literal::from_bits(ty, ty.bounds().0),
    }
}

fn combine<'a>(total: &mut Datum<'a>, item: &Datum<'a>, fold: &Fold) -> Result<(), RunError> {
    combine_leaves(total, item, &mut fold.ops().iter().copied().cycle())
}

fn combine_leaves<'a>(
    total: &mut Datum<'a>,
    item: &Datum<'a>,
    ops: &mut impl Iterator<Item = MergeOp>,
) -> Result<(), RunError> {
    if let Datum::Struct(fields) = total {
        let mut fields = Arc::make_mut(fields).iter_mut().enumerate();
        return fields.try_for_each(|(index, field)| combine_leaves(field, &item.part(index), ops));
    }
    let op = ops.next().ok_or_else(ill_typed)?;
    let scalars = |total, item| eval::binary(BinaryOp::from(op), total, item).map(Datum::Scalar);
    *total = match (&*total, item) {
        (_, Datum::None) => return Ok(()),
        (Datum::Scalar(total), Datum::Scalar(item)) => scalars(*total, *item)?,
        (Datum::None, Datum::Scalar(item)) => scalars(identity(op, item.ty()), *item)?,
        (Datum::Str(total), Datum::Str(item)) if op == MergeOp::Min => Datum::Str(total.min(item).clone()),
        (Datum::Str(total), Datum::Str(item)) => Datum::Str(total.max(item).clone()),
        (Datum::None, Datum::Str(_)) => item.clone(),
        _ => Datum::Poison,
    };
    Ok(())
}

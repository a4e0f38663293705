//! `merge` and `result`. Linearity lets a merger's value, and an appender's length, live in registers.

use std::mem::offset_of;
use std::sync::Arc;

use arcweld_ir::{BinaryOp, Builder, ErrorKind, Fold, MergeOp, SIMD_LANES, Scalar, Type};

use super::memory::len_offset;
use super::val::Val;
use super::{Lowering, callee};
use crate::runtime::batcher::{Batcher, OutputColumn};
use crate::runtime::fold::identity;
use crate::runtime::memory::Records;
use crate::shape::{Field, Shape};
use crate::ssa::{Callee, Lane, Value};

/// Nested structs like those of `ty`, with `leaf` for each of its leaves in order.
fn nested_like(ty: &Type, leaf: &mut impl FnMut(&Type) -> Val) -> Val {
    match ty {
        Type::Struct(fields) => Val::record(fields.iter().map(|field| nested_like(field, leaf))),
        _ => leaf(ty),
    }
}

/// Applies `f` to the corresponding builders in two values of a type that may be a struct of builders.
pub(super) fn zip_builders(
    ty: &Type,
    a: &Val,
    b: &Val,
    f: &mut impl FnMut(&Builder, &Val, &Val) -> Val,
) -> Val {
    match ty {
        Type::Builder(builder) => f(builder, a, b),
        Type::Struct(fields) => {
            let pairs = a.fields().iter().zip(b.fields());
            Val::record(fields.iter().zip(pairs).map(|(ty, (a, b))| zip_builders(ty, a, b, f)))
        }
        _ => unreachable!("{ty} is not a builder"),
    }
}

/// How code finds that an object is full, and makes it larger.
struct Growth {
    capacity_offset: usize,
    reserve: Callee,
}

impl Growth {
    fn of_records() -> Growth {
        Growth { capacity_offset: offset_of!(Records, capacity), reserve: callee!(builders::records_reserve) }
    }

    fn of_batcher() -> Growth {
        Growth { capacity_offset: offset_of!(Batcher, capacity), reserve: callee!(batcher::batcher_reserve) }
    }
}

/// Folds.
impl Lowering<'_> {
    /// What a fold starts from. Under none a scalar is its identity too, so that merging needs no test.
    pub fn identity(&self, fold: &Fold, lanes: u8) -> Val {
        let mut ops = fold.leaves().map(|(_, op)| op);
        nested_like(fold.ty(), &mut |leaf| {
            let op = ops.next().expect("each leaf has an operator");
            let payload = leaf
                .scalar()
                .map_or_else(|| self.zero(&Type::Str), |scalar| self.literal(identity(scalar, op), lanes));
            Val::flagged(leaf.is_optional().then(|| self.constant(Lane::Bool.times(lanes), 0)), payload)
        })
    }

    /// A leaf whose payload under none is the identity.
    fn normalized(&self, ty: &Type, op: MergeOp, leaf: &Val) -> Val {
        match (leaf.unflagged(), ty.scalar()) {
            ((Some(is_some), payload), Some(scalar)) => {
                let identity = self.literal(identity(scalar, op), self.lanes_of(payload));
                Val::flagged(Some(is_some), self.pick(is_some, payload, &identity))
            }
            _ => leaf.clone(),
        }
    }

    /// `pool` is where a string that replaces the total's must be kept, if anywhere.
    fn fold_leaf(&self, ty: &Type, op: MergeOp, total: &Val, item: &Val, pool: Option<Value>) -> Val {
        let item = self.normalized(ty, op, item);
        let ((total_is_some, total), (item_is_some, item)) = (total.unflagged(), item.unflagged());
        let flags = total_is_some.zip(item_is_some);
        let op = BinaryOp::from(op);
        let payload = match (ty.required(), flags) {
            (Type::Str, Some((total_is_some, item_is_some))) => {
                let wins = if op == BinaryOp::Min {
                    self.less(&Type::Str, item, total)
                } else {
                    self.less(&Type::Str, total, item)
                };
                let replaces = self.and(item_is_some, self.or(self.not(total_is_some), wins));
                self.either(
                    replaces,
                    || pool.map_or_else(|| item.clone(), |pool| self.kept(&Type::Str, item, pool)),
                    || total.clone(),
                )
            }
            (ty, _) => self.binary_op(op, ty, total, item),
        };
        Val::flagged(flags.map(|(total, item)| self.or(total, item)), payload)
    }

    pub fn fold(&self, fold: &Fold, total: &Val, item: &Val) -> Val {
        let mut leaves = fold.leaves().zip(item.leaves());
        total.map_leaves(&mut |total| {
            let ((ty, op), item) = leaves.next().expect("both have the fold's type");
            self.fold_leaf(ty, op, total, item, None)
        })
    }

    /// Folds into a field of a record, a leaf at a time to keep few registers busy. A table has a `pool`; a
    /// vecmerger has none, and its elements came from outside, so that they are not yet normalized.
    pub fn fold_in_memory(&self, fold: &Fold, field: &Field, record: Value, item: &Val, pool: Option<Value>) {
        for (((ty, op), leaf), item) in fold.leaves().zip(field.leaves()).zip(item.leaves()) {
            if (ty, op) == (&Type::Scalar(Scalar::I128), MergeOp::Add) {
                self.wide_add_to(record, leaf.offset, item);
                continue;
            }
            let total = self.read(&leaf.shape, record, leaf.offset);
            let total = if pool.is_some() { total } else { self.normalized(ty, op, &total) };
            self.write(&leaf.shape, record, leaf.offset, &self.fold_leaf(ty, op, &total, item, pool));
        }
    }

    /// Folds each lane of a vector of totals into one total.
    pub fn fold_lanes(&self, fold: &Fold, total: &Val, lanes: &Val) -> Val {
        let Some(&first) = lanes.parts().first() else { return total.clone() };
        let count = usize::from(self.ty(first).lanes);
        let spill = &mut |part| {
            let offset = self.unit.reserve(count * 8);
            self.store(self.workspace, offset, part);
            (part, offset)
        };
        let spilled: Vec<_> = lanes.parts().into_iter().map(spill).collect();
        self.count_few((0, count, 1), total, |lane, total| {
            let mut loaded = spilled.iter().map(|&(part, offset)| {
                let ty = self.ty(part).lane;
                self.load(
                    ty.times(1),
                    self.element(self.workspace, lane, ty.bits().div_ceil(8) as usize),
                    offset,
                )
            });
            self.fold(fold, &total, &lanes.map(&mut |_| loaded.next().expect("each part was spilled")))
        })
    }
}

/// Builders.
impl Lowering<'_> {
    pub fn new_builder(&self, ty: &Type, argument: Option<&Val>) -> Val {
        let shape = self.unit.shape(ty);
        match (shape.builder(), argument) {
            (Builder::Merger(fold), None) => self.identity(fold, 1),
            (Builder::Merger(fold), Some(first)) => self.fold(fold, &self.identity(fold, 1), first),
            (Builder::VecMerger(fold), Some(vector)) => self.copy_vector(fold.ty(), vector),
            (builder, hint) => {
                let object =
                    self.try_call(callee!(builders::new_builder), &[self.pin(Arc::new(shape.clone()))]);
                if let Some(hint) = hint {
                    let expect = match builder {
                        Builder::Batcher(_) => callee!(batcher::batcher_expect),
                        _ => callee!(builders::records_expect),
                    };
                    self.call_void(expect, &[self.context, object, hint.one()]);
                }
                if len_offset(builder).is_some() { Val::Pair(object, self.word(0)) } else { object.into() }
            }
        }
    }

    /// In a vector of rows, this merges each lane: into a vector of totals, or at the end of an array.
    pub fn merge(&self, ty: &Type, builder: &Val, item_type: &Type, item: &Val) -> Val {
        let shape = self.unit.shape(ty);
        match shape.builder() {
            kind if *item_type != kind.item() => {
                (0..SIMD_LANES as u8).fold(builder.clone(), |builder, lane| {
                    self.merge(ty, &builder, &kind.item(), &item.map(&mut |lanes| self.extract(lanes, lane)))
                })
            }
            Builder::Merger(fold) => self.fold(fold, builder, item),
            Builder::Appender(_) => {
                let (records, len) = builder.pair();
                Val::Pair(records, self.append(shape.inner(), records, len, item, self.lanes.get()))
            }
            Builder::Batcher(row) => {
                let (batcher, len) = builder.pair();
                Val::Pair(batcher, self.append_row(row, batcher, len, item))
            }
            Builder::DictMerger(..) => {
                let entry = self.entry_to_fold(&shape, builder.one(), &item.fields()[0]);
                self.fold_into_entry(&shape, builder.one(), entry, &item.fields()[1]);
                builder.clone()
            }
            Builder::GroupMerger(..) => {
                self.group_by_key(&shape, builder.one(), &item.fields()[0], &item.fields()[1]);
                builder.clone()
            }
            Builder::VecMerger(fold) => {
                let ((start, len), index) = (builder.pair(), item.fields()[0].one());
                self.raise_if(self.ule(len, index), ErrorKind::IndexOutOfBounds);
                let element = Field { offset: 0, shape: shape.inner().clone() };
                self.fold_in_memory(
                    fold,
                    &element,
                    self.element(start, index, element.shape.size),
                    &item.fields()[1],
                    None,
                );
                builder.clone()
            }
        }
    }

    /// Lowers `code`, which appends to each of these builders at most `count` times, and to no other. Room is made
    /// once, ahead of it, so that its loops hold no call.
    pub fn with_room<R>(&self, ty: &Type, builders: &Val, count: Value, code: impl FnOnce() -> R) -> R {
        zip_builders(ty, builders, builders, &mut |kind, builder, _| {
            let growth = match kind {
                Builder::Appender(_) => Growth::of_records(),
                Builder::Batcher(_) => Growth::of_batcher(),
                _ => return Val::unit(),
            };
            let (object, len) = builder.pair();
            self.make_room(growth, object, len, count);
            Val::unit()
        });
        let had_room = self.has_room.replace(true);
        let result = code();
        self.has_room.set(had_room);
        result
    }

    /// Makes room for `count` more items in an object that has `len`, and gives the new length.
    fn make_room(&self, growth: Growth, object: Value, len: Value, count: Value) -> Value {
        let grown = self.add(len, count);
        if !self.has_room.get() {
            self.when_rarely(self.ult(self.load_word(object, growth.capacity_offset), grown), || {
                self.try_call(growth.reserve, &[object, len, count]);
            });
        }
        grown
    }

    /// Appends `count` items to [`Records`] that have `len`, and gives the new length.
    pub fn append(&self, shape: &Shape, records: Value, len: Value, item: &Val, count: u8) -> Value {
        let grown = self.make_room(Growth::of_records(), records, len, self.word(i64::from(count)));
        self.write(
            shape,
            self.element(self.load_word(records, offset_of!(Records, block.address)), len, shape.size),
            0,
            item,
        );
        grown
    }

    fn append_row(&self, row: &Type, batcher: Value, len: Value, item: &Val) -> Value {
        let grown =
            self.make_room(Growth::of_batcher(), batcher, len, self.word(i64::from(self.lanes.get())));
        let columns = self.load_word(batcher, offset_of!(Batcher, first_column));
        for (index, (ty, leaf)) in row.leaves().into_iter().zip(item.leaves()).enumerate() {
            let field = |offset: usize| index * size_of::<OutputColumn>() + offset;
            let (is_some, payload) = leaf.unflagged();
            if let Some(is_some) = is_some {
                self.store(
                    self.add(self.load_word(columns, field(offset_of!(OutputColumn, flags.address))), len),
                    0,
                    is_some,
                );
            }
            let values = self.load_word(columns, field(offset_of!(OutputColumn, values.address)));
            let cell = self.element(values, len, self.unit.shape(ty.required()).size);
            self.write_words(cell, 0, payload);
            if *ty.required() == Type::Str {
                self.when_rarely(self.is_long(payload), || {
                    self.try_call(
                        callee!(strings::view_string),
                        &[self.add(columns, field(offset_of!(OutputColumn, strings))), cell],
                    );
                });
            }
        }
        grown
    }

    pub fn result(&self, ty: &Type, builders: &Val) -> Val {
        zip_builders(ty, builders, builders, &mut |kind, builder, _| match kind {
            Builder::Merger(_) | Builder::VecMerger(_) => builder.clone(),
            Builder::Appender(_) => {
                let (records, len) = builder.pair();
                Val::Pair(self.load_word(records, offset_of!(Records, block.address)), len)
            }
            Builder::DictMerger(..) | Builder::GroupMerger(..) => {
                self.try_call(callee!(table::table_finish), &[builder.one()]);
                builder.clone()
            }
            Builder::Batcher(row) => {
                let ((batcher, len), columns) = (builder.pair(), self.scratch(8 * row.leaves().len()));
                self.store(batcher, offset_of!(Batcher, len), len);
                self.try_call(callee!(batcher::batcher_finish), &[batcher, columns]);
                let mut offsets = (0..).step_by(8);
                nested_like(row, &mut |_| self.load_word(columns, offsets.next().unwrap_or_default()).into())
            }
        })
    }
}

//! Hashes keys and probes [`Table`]s inline. Only an insertion calls the runtime.

use std::mem::offset_of;

use arcweld_ir::{ErrorKind, Fold, Op, Scalar, Type};

use super::val::Val;
use super::{Lowering, callee};
use crate::hash::{KeyHasher, Words};
use crate::runtime::table::Table;
use crate::shape::Shape;
use crate::ssa::emit::Emitter;
use crate::ssa::{Binary, BlockId, Conversion, Exit, Lane, Target, Ty, Value};

impl Words for Emitter {
    type Word = Value;

    fn constant(&self, value: u64) -> Value {
        self.word(value as i64)
    }

    fn xor(&self, a: Value, b: Value) -> Value {
        self.binary(Binary::Xor, a, b)
    }

    fn shift_left(&self, a: Value, bits: u32) -> Value {
        self.shl(a, bits)
    }

    fn folded_multiply(&self, a: Value, b: Value) -> Value {
        let product = self.mul(self.resize(Lane::I128, a), self.resize(Lane::I128, b));
        self.binary(
            Binary::Xor,
            self.resize(Lane::I64, product),
            self.convert(Conversion::HighHalf, Lane::I64, product),
        )
    }
}

impl Lowering<'_> {
    pub fn hash(&self, ty: &Type, key: &Val) -> Value {
        let mut hasher = KeyHasher::new(&self.emitter);
        self.push_pieces(&mut hasher, ty, key, self.truth(true));
        hasher.finish()
    }

    /// The twin of the runtime's `push_pieces`. `counts` is false under a none.
    fn push_pieces(&self, hasher: &mut KeyHasher<'_, Emitter>, ty: &Type, key: &Val, counts: Value) {
        let mut push =
            |piece: Value, bits| hasher.push(self.select(counts, self.resize(Lane::I64, piece), 0), bits);
        match (ty, key) {
            (Type::Scalar(Scalar::I128), _) => key.parts().into_iter().for_each(|half| push(half, 64)),
            (Type::Scalar(scalar), Val::One(float)) if scalar.is_float() => {
                push(self.select(self.is_nan(*float), -1, self.bitcast(*float)), scalar.bits());
            }
            (Type::Scalar(scalar), _) => push(key.one(), scalar.bits()),
            (Type::Str, Val::Pair(head, tail)) => {
                let digest =
                    || self.call(Ty::WORD, callee!(strings::hash_long_string), &[*head, *tail]).into();
                push(*head, 64);
                push(self.rarely(self.is_long(key), digest, || Val::One(*tail)).one(), 64);
            }
            (Type::Opt(ty), Val::Opt(is_some, payload)) => {
                push(*is_some, 1);
                self.push_pieces(hasher, ty, payload, self.and(counts, *is_some));
            }
            (Type::Vec(element), Val::Pair(start, len)) => {
                push(
                    self.call(Ty::WORD, callee!(keys::hash_vector), &[self.pin_shape(element), *start, *len]),
                    64,
                );
            }
            _ => self
                .members(ty, key)
                .iter()
                .for_each(|(ty, member)| self.push_pieces(hasher, ty, member, counts)),
        }
    }

    /// Gives what `found` makes of the key's entry, or else what `missing` makes, in the block that it names.
    fn probe(
        &self,
        table: Value,
        entry: &Shape,
        key: &Val,
        found: impl FnOnce(Value) -> Val,
        (missing_block, missing): (BlockId, impl FnOnce(Value) -> Val),
    ) -> Val {
        let key_field = entry.key();
        let hash = self.hash(&key_field.shape.ty, key);
        let mask = self.load_word(table, offset_of!(Table, mask));
        let tag = self.and(self.ushr(hash, 32), self.not(mask));
        let [head, candidate, hit, other, next, after] = std::array::from_fn(|_| self.new_block());
        let visit = |position| Exit::Jump(Target { block: head, arguments: vec![position] });
        self.end(visit(hash));

        self.enter(head);
        let position = self.add_param(head, Ty::WORD);
        let slots = self.load_word(table, offset_of!(Table, slots.address));
        let slot = self.load_unsigned(Lane::I32, self.element(slots, self.and(position, mask), 4), 0);
        // A free slot gives a huge index if the tag is zero, and one past the mask if it is not.
        let index = self.sub(Emitter::xor(self, slot, tag), 1);
        self.branch(self.ult(index, mask), candidate, other);

        self.enter(candidate);
        let address =
            self.element(self.load_word(table, offset_of!(Table, entries.block.address)), index, entry.size);
        let stored = self.read(&key_field.shape, address, key_field.offset);
        self.branch(self.equal(&key_field.shape.ty, key, &stored), hit, next);
        let hit = self.arm(hit, || found(address));

        self.enter(other);
        self.branch(self.eq(slot, 0), missing_block, next);
        self.enter(next);
        self.end(visit(self.add(position, 1)));
        self.join(after, hit, self.arm(missing_block, || missing(hash)))
    }

    /// `lookup`, `optlookup` or `keyexists`.
    pub fn dict_lookup(&self, op: &Op, dict: &Type, table: Value, key: &Val) -> Val {
        let shape = self.unit.shape(dict);
        let value = shape.inner().value();
        let found =
            |entry| Val::record([self.truth(true).into(), self.read(&value.shape, entry, value.offset)]);
        let missing = |_| Val::record([self.truth(false).into(), self.zero(&value.shape.ty)]);
        let result = self.probe(table, shape.inner(), key, found, (self.new_block(), missing));
        let [exists, value] = result.fields() else { unreachable!("both arms give a pair") };
        match op {
            Op::KeyExists => exists.clone(),
            Op::Lookup => {
                self.raise_if(self.not(exists.one()), ErrorKind::KeyNotFound);
                value.clone()
            }
            _ => result,
        }
    }

    /// The address of a key's entry, which `start` fills with a value if it is new.
    fn entry(&self, table: Value, entry: &Shape, key: &Val, start: impl FnOnce(Value)) -> Value {
        let insert = |hash| {
            let field = entry.key();
            let key = self.kept(&field.shape.ty, key, self.add(table, offset_of!(Table, strings)));
            let address = self.try_call(callee!(table::table_insert), &[table, hash]);
            self.write(&field.shape, address, field.offset, &key);
            start(address);
            address.into()
        };
        self.probe(table, entry, key, Val::One, (self.new_cold_block(), insert)).one()
    }

    pub fn merge_by_key(&self, builder: &Shape, fold: &Fold, table: Value, key: &Val, item: &Val) {
        let value = builder.inner().value();
        let start = |entry| self.write(&value.shape, entry, value.offset, &self.identity(fold, 1));
        let entry = self.entry(table, builder.inner(), key, start);
        self.fold_in_memory(fold, value, entry, item, Some(self.add(table, offset_of!(Table, strings))));
    }

    pub fn group_by_key(&self, builder: &Shape, table: Value, key: &Val, item: &Val) {
        let record = builder.log_record().expect("a groupmerger has a log");
        let entry = self.entry(table, builder.inner(), key, |_| {});
        let entry_offset = self.sub(entry, self.load_word(table, offset_of!(Table, entries.block.address)));
        let item = self.kept(&record.value().shape.ty, item, self.add(table, offset_of!(Table, strings)));
        let (log, len) =
            (self.add(table, offset_of!(Table, log)), self.load_word(table, offset_of!(Table, log.len)));
        let len = self.append(record, log, len, &Val::record([entry_offset.into(), item]), 1);
        self.store(table, offset_of!(Table, log.len), len);
    }
}

//! Hashes keys and probes [`Table`]s inline. Only an insertion calls the runtime.

use std::mem::offset_of;

use arcweld_ir::{ErrorKind, Op, Scalar, Type};

use super::val::Val;
use super::{Lowering, callee};
use crate::hash::{KeyHasher, Words, hash_word};
use crate::runtime::directory::{BLOOM_SHIFTS, Directory};
use crate::runtime::table::Table;
use crate::shape::{Shape, word_key};
use crate::ssa::emit::Emitter;
use crate::ssa::{Binary, BlockId, Conversion, Exit, Lane, Target, Ty, Unary, Value};

/// The fields of a [`Directory`].
pub(super) struct DirectoryReader {
    slots: Value,
    pub mask: Value,
    base: Value,
    span: Value,
    bloom: Value,
    bloom_mask: Value,
}

/// What the runtime has [guessed](crate::runtime::guesses) for one row's key.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    pub table: Value,
    /// The index of an entry plus one, or zero.
    pub number: Value,
    /// The address of the key's hash, unless it is a word.
    pub hash: Value,
}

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

fn to(block: BlockId, argument: Option<Value>) -> Target {
    Target { block, arguments: argument.into_iter().collect() }
}

impl Lowering<'_> {
    /// A [word key](word_key) itself, or any other key's hash.
    pub fn locator(&self, ty: &Type, key: &Val) -> Value {
        if let Some(scalar) = word_key(ty) {
            return self.extend(scalar, Lane::I64, key.parts()[0]);
        }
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

    fn hash(&self, ty: &Type, locator: Value) -> Value {
        if word_key(ty).is_some() { hash_word(&self.emitter, locator) } else { locator }
    }

    pub fn directory(&self, table: Value) -> DirectoryReader {
        let field = |offset| self.load_word(table, offset_of!(Table, directory) + offset);
        DirectoryReader {
            slots: field(offset_of!(Directory, slots.address)),
            mask: field(offset_of!(Directory, mask)),
            base: field(offset_of!(Directory, base)),
            span: field(offset_of!(Directory, span)),
            bloom: field(offset_of!(Directory, bloom)),
            bloom_mask: field(offset_of!(Directory, bloom_mask)),
        }
    }

    /// Whether a table's directory is by a range of keys, and not hashed.
    pub fn has_range(&self, table: Value, key: &Type) -> Value {
        if word_key(key).is_some() { self.ne(self.directory(table).span, 0) } else { self.truth(false) }
    }

    pub fn first_entry(&self, table: Value) -> Value {
        self.load_word(table, offset_of!(Table, entries.block.address))
    }

    pub fn entry_address(&self, table: Value, entry: &Shape, index: Value) -> Value {
        self.element(self.first_entry(table), index, entry.size)
    }

    /// The address of a key's entry by a hashed directory, or else `missing`.
    fn probe(&self, table: Value, entry: &Shape, key: &Val, locator: Value, missing: Value) -> Value {
        let (key_field, DirectoryReader { slots, mask, .. }) = (entry.key(), self.directory(table));
        let hash = self.hash(&key_field.shape.ty, locator);
        let tag = self.and(self.ushr(hash, 32), self.not(mask));
        let [head, candidate, other, next, after] = std::array::from_fn(|_| self.new_block());
        self.end(Exit::Jump(to(head, Some(hash))));

        self.enter(head);
        let position = self.add_param(head, Ty::WORD);
        let slot = self.load_unsigned(Lane::I32, self.element(slots, self.and(position, mask), 4), 0);
        // A free slot gives a huge index if the tag is zero, and one past the mask if it is not.
        let index = self.sub(Emitter::xor(self, slot, tag), 1);
        self.branch(self.ult(index, mask), candidate, other);

        self.enter(candidate);
        let address = self.entry_address(table, entry, index);
        let stored = self.read(&key_field.shape, address, key_field.offset);
        self.end(Exit::Branch(
            self.equal(&key_field.shape.ty, key, &stored),
            to(after, Some(address)),
            to(next, None),
        ));

        self.enter(other);
        self.end(Exit::Branch(self.eq(slot, 0), to(after, Some(missing)), to(next, None)));
        self.enter(next);
        self.end(Exit::Jump(to(head, Some(self.add(position, 1)))));
        self.enter(after);
        self.add_param(after, Ty::WORD)
    }

    /// Whether a ranked directory has a key, and the index of its entry if so. It takes no branch.
    pub fn rank(&self, directory: &DirectoryReader, locator: Value) -> (Value, Value) {
        let position = self.umin(self.sub(locator, directory.base), directory.span);
        let word = self.load_word(self.element(directory.slots, self.ushr(position, 5), 8), 0);
        // This moves the key's bit to the top, and drops those of later keys.
        let up_to_key =
            self.shl(self.resize(Lane::I32, word), self.and(self.not(self.resize(Lane::I32, position)), 31));
        let count = self.resize(Lane::I64, self.unary(Unary::CountOnes, up_to_key));
        (self.slt(up_to_key, 0), self.sub(self.add(self.ushr(word, 32), count), 1))
    }

    /// Whether a hashed directory's Bloom filter lets a key pass. It takes no branch.
    pub fn may_have(&self, directory: &DirectoryReader, key: &Type, locator: Value) -> Value {
        let hash = self.hash(key, locator);
        let [word, first, second] = BLOOM_SHIFTS.map(|shift| self.ushr(hash, shift));
        let word = self.load_word(self.element(directory.bloom, self.and(word, directory.bloom_mask), 8), 0);
        let [first, second] = [first, second].map(|bit| self.ushr(word, self.and(bit, 63)));
        self.ne(self.and(self.and(first, second), 1), 0)
    }

    /// `lookup`, `optlookup` or `keyexists`.
    pub fn dict_lookup(&self, op: &Op, dict: &Type, table: Value, key: &Val) -> Val {
        let entry = self.unit.shape(dict).inner().clone();
        let (key_type, value) = (&entry.key().shape.ty, entry.value());
        // A missing key reads its value from zeros.
        let (locator, zeros) = (self.locator(key_type, key), self.scratch(entry.size.max(1)));
        let by_rank = || {
            let (exists, index) = self.rank(&self.directory(table), locator);
            Val::Pair(exists, self.select(exists, self.entry_address(table, &entry, index), zeros))
        };
        let by_hash = || {
            let address = self.probe(table, &entry, key, locator, zeros);
            Val::Pair(self.ne(address, zeros), address)
        };
        let (exists, address) = self.either(self.has_range(table, key_type), by_rank, by_hash).pair();
        let (ty, found) = (&value.shape.ty, self.read(&value.shape, address, value.offset));
        match op {
            Op::KeyExists => exists.into(),
            Op::Lookup => {
                self.raise_if(self.not(exists), ErrorKind::KeyNotFound);
                found
            }
            _ if ty.any(&mut |part| matches!(part, Type::Dict(..) | Type::Column(_))) => {
                Val::record([exists.into(), self.pick(exists, &found, &self.zero(ty))])
            }
            _ => Val::record([exists.into(), found]),
        }
    }

    /// The address of a key's entry in a builder, which `start` fills with a value if it is new.
    fn entry(&self, table: Value, entry: &Shape, key: &Val, start: impl FnOnce(Value)) -> Value {
        let (field, locator) = (entry.key(), || self.locator(&entry.key().shape.ty, key));
        let Some(guess) = self.guess.get().filter(|guess| guess.table == table) else {
            return self.entry_at(table, entry, key, locator(), start);
        };
        let [candidate, unknown, after] = std::array::from_fn(|_| self.new_block());
        self.branch(self.ne(guess.number, 0), candidate, unknown);

        self.enter(candidate);
        let address = self.entry_address(table, entry, self.sub(guess.number, 1));
        let is_right = self.equal(&field.shape.ty, key, &self.read(&field.shape, address, field.offset));
        self.end(Exit::Branch(is_right, to(after, Some(address)), to(unknown, None)));

        self.enter(unknown);
        let locator =
            if word_key(&field.shape.ty).is_some() { locator() } else { self.load_word(guess.hash, 0) };
        let address = self.entry_at(table, entry, key, locator, start);
        self.end(Exit::Jump(to(after, Some(address))));
        self.enter(after);
        self.add_param(after, Ty::WORD)
    }

    /// As [`entry`](Self::entry), for a key with this locator.
    fn entry_at(
        &self,
        table: Value,
        entry: &Shape,
        key: &Val,
        locator: Value,
        start: impl FnOnce(Value),
    ) -> Value {
        let field = entry.key();
        let DirectoryReader { slots, base, span, .. } = self.directory(table);
        let position = self.sub(locator, base);
        let is_in_array =
            if word_key(&field.shape.ty).is_some() { self.ult(position, span) } else { self.truth(false) };
        let by_array = || {
            let slot = self.load_unsigned(Lane::I32, self.element(slots, position, 4), 4);
            self.select(self.eq(slot, 0), 0, self.entry_address(table, entry, self.sub(slot, 1))).into()
        };
        // An array's first slot is always free, so a key outside its range is missing by this way too.
        let by_hash = || self.probe(table, entry, key, locator, self.word(0)).into();
        let found = self.either(is_in_array, by_array, by_hash);
        let insert = || {
            let key = self.kept(&field.shape.ty, key, self.add(table, offset_of!(Table, strings)));
            let address = self.try_call(callee!(table::table_insert), &[table, locator]);
            self.write(&field.shape, address, field.offset, &key);
            start(address);
            address.into()
        };
        self.rarely(self.eq(found.one(), 0), insert, || found.clone()).one()
    }

    /// The address of a key's entry in a dictmerger.
    pub fn entry_to_fold(&self, builder: &Shape, table: Value, key: &Val) -> Value {
        self.entry(table, builder.inner(), key, |entry| self.start_fold(builder, entry))
    }

    /// Gives a new entry of a dictmerger its first value.
    pub fn start_fold(&self, builder: &Shape, entry: Value) {
        let (fold, value) = (builder.builder().fold().expect("a dictmerger folds"), builder.inner().value());
        self.write(&value.shape, entry, value.offset, &self.identity(fold, 1));
    }

    pub fn fold_into_entry(&self, builder: &Shape, table: Value, entry: Value, item: &Val) {
        let (fold, value) = (builder.builder().fold().expect("a dictmerger folds"), builder.inner().value());
        self.fold_in_memory(fold, value, entry, item, Some(self.add(table, offset_of!(Table, strings))));
    }

    pub fn group_by_key(&self, builder: &Shape, table: Value, key: &Val, item: &Val) {
        let record = builder.log_record().expect("a groupmerger has a log");
        let entry = self.entry(table, builder.inner(), key, |_| {});
        let entry_offset = self.sub(entry, self.first_entry(table));
        let item = self.kept(&record.value().shape.ty, item, self.add(table, offset_of!(Table, strings)));
        let (log, len) =
            (self.add(table, offset_of!(Table, log)), self.load_word(table, offset_of!(Table, log.len)));
        let len = self.append(record, log, len, &Val::record([entry_offset.into(), item]), 1);
        self.store(table, offset_of!(Table, log.len), len);
    }
}

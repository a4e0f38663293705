//! Strings, as the two words of a [`Str`].

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Expr, Kind, Op, Symbol, Type};

use super::columns::Reader;
use super::expr::Bound;
use super::val::Val;
use super::{Lowering, callee};
use crate::runtime::strings::{INLINE_BYTES, Str, TEXT_MASKS};
use crate::ssa::{Lane, Ty, Unary, Value};

/// The variable in `len(x)` or `is_some(x)`, or in `x == "short"` or its like. Those need no more of a string than Arrow's view
/// of it, so they never follow a pointer, and they vectorize.
pub(super) fn viewed_variable<'e>(op: &Op, operands: &'e [Expr]) -> Option<&'e Symbol> {
    let is_short = |expr: &Expr| matches!(expr.kind(), Kind::Str(bytes) if bytes.len() <= INLINE_BYTES);
    let string = match (op, operands) {
        (Op::Len | Op::IsSome, [string]) => string,
        (Op::Binary(BinaryOp::Eq | BinaryOp::Ne), [string, short] | [short, string]) if is_short(short) => {
            string
        }
        _ => return None,
    };
    if let Kind::Var(symbol, _) = string.kind() { Some(symbol) } else { None }
}

impl Lowering<'_> {
    pub fn string_literal(&self, bytes: &Arc<[u8]>) -> Val {
        let Str { head, tail } = Str::new(bytes);
        self.pin(Arc::new(bytes.clone()));
        self.spread(&Val::Pair(self.word(head as i64), self.word(tail as i64)), self.lanes.get())
    }

    /// Lowers an operator on a [`viewed_variable`] that is an element of a column of views.
    pub fn string_shortcut(&self, op: &Op, operands: &[Expr]) -> Option<Val> {
        let Bound::Unread(reader, index) = self.bound(viewed_variable(op, operands)?)? else { return None };
        let Reader::Column(column) = &*reader else { return None };
        let view = self.read_view(column, index)?;
        let (is_some, view) = view.unflagged();
        let Some(short) = operands.iter().find(|operand| matches!(operand.kind(), Kind::Str(_))) else {
            return if *op == Op::Len { Some(self.string_len(view).into()) } else { is_some.map(Val::One) };
        };
        let equal = self.strings_equal(view, &self.expr(short));
        Some(Val::flagged(
            is_some,
            if *op == Op::Binary(BinaryOp::Eq) { equal } else { self.not(equal) }.into(),
        ))
    }

    pub fn string_len(&self, string: &Val) -> Value {
        self.and(string.pair().0, u32::MAX)
    }

    pub fn is_long(&self, string: &Val) -> Value {
        let head = string.pair().0;
        if self.short_strings.borrow().contains(&head) {
            self.truth(false)
        } else {
            self.ult(INLINE_BYTES, self.resize(Lane::I32, head))
        }
    }

    pub fn strings_equal(&self, a: &Val, b: &Val) -> Value {
        let ((a_head, a_tail), (b_head, b_tail)) = (a.pair(), b.pair());
        let heads_differ = self.xor(a_head, b_head);
        let words_equal = self.eq(self.or(heads_differ, self.xor(a_tail, b_tail)), 0);
        let long = self.is_long(if self.known(b_head).is_some() { b } else { a });
        let by_bytes = || {
            let compare = || {
                self.eq(
                    self.call(Ty::WORD, callee!(strings::compare_strings), &[a.parts(), b.parts()].concat()),
                    0,
                )
                .into()
            };
            self.either(self.eq(heads_differ, 0), compare, || self.truth(false).into())
        };
        self.rarely(long, by_bytes, || words_equal.into()).one()
    }

    pub fn string_order(&self, a: &Val, b: &Val) -> Value {
        let [a_prefix, b_prefix] =
            [a, b].map(|string| self.resize(Lane::I32, self.unary(Unary::ByteSwap, string.pair().0)));
        let by_bytes = || {
            self.resize(
                Lane::I32,
                self.call(Ty::WORD, callee!(strings::compare_strings), &[a.parts(), b.parts()].concat()),
            )
            .into()
        };
        let by_prefix = || self.sign(self.ult(a_prefix, b_prefix), self.ult(b_prefix, a_prefix)).into();
        self.either(self.eq(a_prefix, b_prefix), by_bytes, by_prefix).one()
    }

    /// Where a string's bytes start, and where the readable memory behind them ends.
    pub fn string_bytes(&self, string: &Val) -> (Value, Value) {
        let copy = self.scratch(32);
        self.write_words(copy, 0, string);
        let (long, address) = (self.is_long(string), string.pair().1);
        (
            self.select(long, address, self.add(copy, 4)),
            self.select(long, self.add(address, self.string_len(string)), self.add(copy, 32)),
        )
    }

    /// The eight bytes from `at` on, padded with zeros.
    pub fn string_word(&self, string: &Val, at: Value) -> Value {
        let ((head, tail), len) = (string.pair(), self.string_len(string));
        let bits = |bytes| self.and(self.shl(bytes, 3), 63);
        let from_memory = || {
            // No load passes the end: the last whole word is shifted instead.
            let start = self.umin(at, self.sub(len, 8));
            self.ushr(self.load_word(self.add(tail, start), 0), bits(self.sub(at, start))).into()
        };
        let from_view = || {
            let (low, high) = (self.or(self.ushr(head, 32), self.shl(tail, 32)), self.ushr(tail, 32));
            let carried = self.shl(self.shl(high, 1), self.sub(63, bits(at)));
            let from_low = self.or(self.ushr(low, bits(at)), carried);
            self.select(self.ult(at, 8), from_low, self.ushr(high, bits(at))).into()
        };
        self.select(self.ult(at, len), self.either(self.is_long(string), from_memory, from_view).one(), 0)
    }

    /// The string of `len` bytes at `start`. Memory is readable up to `limit`.
    pub fn string_at(&self, start: Value, len: Value, limit: Value) -> Val {
        let near_limit = || {
            let string = self.scratch(16);
            self.call_void(callee!(strings::make_string), &[start, len, string]);
            self.read_pairs(1, string, 0)
        };
        let by_masking = || {
            let masks =
                self.element(self.word(TEXT_MASKS.as_ptr() as usize), self.umin(len, INLINE_BYTES + 1), 16);
            let prefix =
                self.and(self.shl(self.load_unsigned(Lane::I32, start, 0), 32), self.load_word(masks, 0));
            let rest = self.and(self.load_word(start, 4), self.load_word(masks, 8));
            Val::Pair(self.or(prefix, len), self.select(self.ult(INLINE_BYTES, len), start, rest))
        };
        self.rarely(self.ult(limit, self.add(start, INLINE_BYTES)), near_limit, by_masking)
    }

    /// In a streaming program, the value with each long string copied to a pool, since states outlive arguments.
    pub fn kept(&self, ty: &Type, val: &Val, pool: Value) -> Val {
        let mut types = ty.leaves().into_iter();
        let keep = &mut |leaf: &Val| {
            if types.next().is_none_or(|ty| *ty.required() != Type::Str) {
                return leaf.clone();
            }
            let (is_some, string) = leaf.unflagged();
            let (head, tail) = string.pair();
            let copy = || self.try_call(callee!(strings::keep_string), &[pool, head, tail]).into();
            Val::flagged(
                is_some,
                Val::Pair(head, self.rarely(self.is_long(string), copy, || tail.into()).one()),
            )
        };
        if self.unit.is_streaming { val.map_leaves(keep) } else { val.clone() }
    }
}

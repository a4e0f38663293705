//! Operators on vectors, columns and strings as sequences.

use std::mem::offset_of;
use std::sync::Arc;

use arcweld_ir::{ErrorKind, Expr, Op, Type};

use super::val::{Val, lane_of};
use super::{Lowering, callee};
use crate::runtime::column::RawColumn;
use crate::runtime::table::Table;
use crate::ssa::{Inst, Lane, Ty, Value};

/// Whether an operator makes a vector of nothing but scalar constants.
pub(super) fn is_constant_vector(op: &Op, operands: &[Expr]) -> bool {
    matches!(op, Op::MakeVector(_)) && operands.iter().all(|operand| operand.as_literal().is_some())
}

impl Lowering<'_> {
    /// A [constant vector](is_constant_vector), which lies beside the code.
    pub fn constant_vector(&self, op: &Op, operands: &[Expr]) -> Option<Val> {
        is_constant_vector(op, operands).then(|| {
            let literals = operands.iter().filter_map(Expr::as_literal);
            let bytes: Vec<u8> = literals
                .flat_map(|literal| literal.bits().to_le_bytes().into_iter().take(literal.ty().bytes()))
                .collect();
            let start = self.word(bytes.as_ptr() as usize);
            self.pin(Arc::new(bytes));
            Val::Pair(start, self.word(operands.len()))
        })
    }

    pub fn make_vector(&self, element: &Type, items: &[Val]) -> Val {
        let (shape, len) = (self.unit.shape(element), self.word(items.len()));
        let start = self.try_call(callee!(vectors::allocate_vector), &[len, self.word(shape.size)]);
        items
            .iter()
            .enumerate()
            .for_each(|(index, item)| self.write(&shape, start, index * shape.size, item));
        Val::Pair(start, len)
    }

    /// A copy of a vector that may be written to.
    pub fn copy_vector(&self, element: &Type, vector: &Val) -> Val {
        let (start, len) = vector.pair();
        Val::Pair(
            self.try_call(
                callee!(vectors::copy_vector),
                &[start, len, self.word(self.unit.shape(element).size)],
            ),
            len,
        )
    }

    pub fn len(&self, ty: &Type, val: &Val) -> Value {
        match ty {
            Type::Str => self.string_len(val),
            Type::Column(_) => self.load_word(val.one(), offset_of!(RawColumn, len)),
            Type::Dict(..) => self.load_word(val.one(), offset_of!(Table, entries.len)),
            _ => val.pair().1,
        }
    }

    pub fn lookup(&self, ty: &Type, val: &Val, index: Value) -> Val {
        let (lanes, len) = (self.lanes.get(), self.len(ty, val));
        let outside = self.ule(self.splat(len, lanes), index);
        self.raise_if(outside, ErrorKind::IndexOutOfBounds);
        match ty {
            Type::Vec(element) if let (2.., Type::Scalar(scalar)) = (lanes, &**element) => {
                // Masked lanes read the first element, or anything readable if there is none.
                let start = self.select(self.eq(len, 0), self.context, val.pair().0);
                let index = if self.guard.get().is_some() { self.select(outside, 0, index) } else { index };
                let lane = if lane_of(*scalar) == Lane::Bool { Lane::I8 } else { lane_of(*scalar) };
                let loaded =
                    self.emit(lane.times(lanes), Inst::Gather(start, self.mul(index, scalar.bytes())));
                if lane == lane_of(*scalar) { loaded } else { self.ne(loaded, 0) }.into()
            }
            Type::Vec(element) => {
                let shape = self.unit.shape(element);
                self.read(&shape, self.element(val.pair().0, index, shape.size), 0)
            }
            Type::Column(column) => {
                self.read_column(&self.open_column(*column, val.one(), self.word(0)), index)
            }
            _ => self.load(Lane::I8.times(1), self.add(self.string_bytes(val).0, index), 0).into(),
        }
    }

    pub fn slice(&self, ty: &Type, val: &Val, start: Value, count: Value) -> Val {
        let len = self.len(ty, val);
        self.raise_if(self.or(self.ult(len, start), self.slt(count, 0)), ErrorKind::IndexOutOfBounds);
        let count = self.umin(count, self.sub(len, start));
        match ty {
            Type::Vec(element) => {
                Val::Pair(self.element(val.pair().0, start, self.unit.shape(element).size), count)
            }
            Type::Column(_) => self
                .call(Ty::WORD, callee!(column::slice_column), &[self.context, val.one(), start, count])
                .into(),
            _ => {
                let (bytes, limit) = self.string_bytes(val);
                self.string_at(self.add(bytes, start), count, limit)
            }
        }
    }

    /// `tovec`, which gives a `pairs`.
    pub fn pairs(&self, pairs: &Type, table: Value) -> Val {
        let pair = self.pin(self.unit.shape(pairs).inner().clone());
        let start = self.try_call(callee!(vectors::table_pairs), &[table, pair]);
        Val::Pair(start, self.load_word(table, offset_of!(Table, entries.len)))
    }

    /// `serialize` or `deserialize`. The runtime reads the operand and writes the result at one address.
    pub fn transcode(&self, op: &Op, from: &Type, val: &Val, to: &Type) -> Val {
        let (from, to) = (self.unit.shape(from), self.unit.shape(to));
        let address = self.scratch(from.size.max(to.size));
        self.write(&from, address, 0, val);
        match op {
            Op::Serialize => {
                self.try_call(callee!(vectors::serialize), &[self.pin(from), self.pin(to.clone()), address])
            }
            _ => self.try_call(callee!(vectors::deserialize), &[self.pin(to.clone()), address]),
        };
        self.read(&to, address, 0)
    }
}

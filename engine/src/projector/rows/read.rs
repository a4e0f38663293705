//! The IR that takes fields out of a row.

use arcweld_ir::{BinaryOp, Binding, CastMode, ErrorKind, Expr, Op, Scalar, Type, build};

use super::{Lets, RowLayout, Storage, WORD_BYTES, constant, spare_bits, unsigned, wrap};

/// Fields of a row, as optional values.
pub struct Unpacked {
    /// True, or an error if the row has no room for its slots.
    pub is_whole: Expr,
    /// They run after `is_whole`.
    pub bindings: Vec<Binding>,
    pub fields: Vec<Expr>,
}

impl RowLayout {
    /// Reads the fields at these positions of `row`, which is a string.
    pub fn read(&self, row: Expr, positions: &[usize]) -> Unpacked {
        let row = if row.ty().is_optional() { row.value_or(build::string("")) } else { row };
        let fits = if self.fields_in_tail() > 0 { BinaryOp::Ge } else { BinaryOp::Eq };
        let has_slots = len(&row).binary(fits, build::literal(self.fixed_bytes()));
        let misfit = format!("a row is NULL, or its length does not fit {} fields", self.0.len());
        let is_whole = checked(has_slots, build::literal(true), &misfit);
        let mut lets = Lets::default();
        let nth_word = |index: usize| word(&row, build::literal(index as i64 * WORD_BYTES));
        let nulls: Vec<Expr> =
            (0..self.null_words()).map(|index| lets.bind("nulls", nth_word(index))).collect();
        let mut field = |position: &usize| {
            let null_bit = nulls[position / 64].clone() & constant(1 << (position % 64));
            let is_present = null_bit.binary(BinaryOp::Eq, constant(0));
            let slot = lets.bind("slot", nth_word(self.null_words() + position));
            let value = self.0[*position].read(&row, slot, self.fixed_bytes());
            let (none, can_fail) = (build::none(value.ty().clone()), value.can_fail());
            let choose = if can_fail { build::if_else } else { build::select };
            lets.bind("field", choose(is_present, value.optional(), none))
        };
        let fields = positions.iter().map(&mut field).collect();
        Unpacked { is_whole, bindings: lets.0, fields }
    }
}

impl Storage {
    fn read(self, row: &Expr, slot: Expr, tail_start: i64) -> Expr {
        let offset = wrap(slot.clone() >> constant(32), Scalar::I64);
        let size = wrap(slot.clone() & constant(u32::MAX.into()), Scalar::I64);
        let is_in_tail = offset.clone().binary(BinaryOp::Ge, build::literal(tail_start))
            & (offset.clone() + size.clone()).binary(BinaryOp::Le, len(row));
        let stray = "a field of a row lies outside the row's tail";
        match self {
            Storage::Bits(Scalar::Bool) => wrap(wrap(slot, Scalar::U8), Scalar::Bool),
            Storage::Bits(number) => wrap(slot, unsigned(number)).cast(CastMode::Bits, number),
            Storage::SmallDecimal(integer) => wrap(slot, Scalar::I64).cast(CastMode::Checked, integer),
            Storage::Bytes => {
                checked(is_in_tail, build::apply(Op::Slice, [row.clone(), offset, size]), stray)
            }
            Storage::LargeDecimal => {
                let mut lets = Lets::default();
                let [high, low] = [0, WORD_BYTES].map(|skipped| {
                    wrap(lets.swap_bytes(word(row, offset.clone() + build::literal(skipped))), Scalar::I128)
                });
                let value = ((high << build::literal(64i128)) | low) >> spare_bits(size.clone());
                let has_size =
                    wrap(size - build::literal(1i64), Scalar::U64).binary(BinaryOp::Lt, constant(16));
                checked(is_in_tail & has_size, build::scope(lets.0, value), stray)
            }
        }
    }
}

fn len(row: &Expr) -> Expr {
    build::apply(Op::Len, [row.clone()])
}

fn word(row: &Expr, at: Expr) -> Expr {
    build::apply(Op::Word, [row.clone(), at])
}

fn checked(condition: Expr, value: Expr, fault: &str) -> Expr {
    let error = build::raise(Type::clone(value.ty()), ErrorKind::InvalidArgument, fault);
    build::if_else(condition, value, error)
}

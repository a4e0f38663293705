//! Random types.

use arcweld_ir::{Builder, ColumnType, Encoding, Fold, MergeOp, Scalar, Type};

use super::dice::Dice;
use crate::layout::STRING_ENCODINGS;

impl Dice {
    /// A scalar type that passes `test`. Those that SQL uses most come more often.
    pub(super) fn scalar_where(&mut self, test: impl Fn(Scalar) -> bool) -> Scalar {
        if let Some(scalar) = self.kernel.filter(|scalar| test(*scalar) && !self.one_in(5)) {
            return scalar;
        }
        let common = [Scalar::I32, Scalar::I64, Scalar::I64, Scalar::I128, Scalar::F64];
        let options: Vec<Scalar> =
            Scalar::ALL.iter().copied().chain(common).filter(|scalar| test(*scalar)).collect();
        self.construct(&options)
    }

    pub(super) fn lane(&mut self) -> Scalar {
        self.scalar_where(|scalar| scalar != Scalar::I128)
    }

    pub(super) fn maybe_optional(&mut self, ty: Type) -> Type {
        if self.allows(&"optionals") && self.one_in(2) { ty.optional() } else { ty }
    }

    /// A scalar or a string, optional or not.
    pub(super) fn leaf_type(&mut self) -> Type {
        let is_string = self.kernel.is_none() && self.allows(&"strings") && self.one_in(4);
        let required = if is_string { Type::Str } else { self.scalar_where(|_| true).into() };
        self.maybe_optional(required)
    }

    pub(super) fn column_type(&mut self) -> ColumnType {
        let mut column = ColumnType::of(&self.leaf_type()).expect("a leaf has a column");
        if column.encoding == Encoding::Views {
            column.encoding = self.pick(&STRING_ENCODINGS);
        }
        if self.allows(&"codes") && self.one_in(if self.kernel.is_some() { 10 } else { 3 }) {
            column.codes = Some(self.scalar_where(|scalar| scalar.is_integer() && scalar != Scalar::I128));
        }
        column
    }

    /// One of `leaf`'s types, or structs of them.
    pub(super) fn nested(&mut self, leaf: &mut dyn FnMut(&mut Dice) -> Type) -> Type {
        if self.one_in(2) {
            return leaf(self);
        }
        let count = 1 + self.below(3);
        Type::record((0..count).map(|_| if self.one_in(8) { self.nested(leaf) } else { leaf(self) }))
    }

    /// What a batcher takes.
    pub(super) fn row_type(&mut self) -> Type {
        self.nested(&mut Dice::leaf_type)
    }

    /// A type that has an order.
    pub(super) fn key_type(&mut self, depth: usize) -> Type {
        self.compound(depth, Dice::key_type)
    }

    /// Any type that a program can make a value of from nothing.
    pub(super) fn value_type(&mut self, depth: usize) -> Type {
        match self.below(12) {
            0 if depth > 0 => Type::dict(self.key_type(depth - 1), self.fold().ty().clone()),
            1 if depth > 0 => Type::dict(self.key_type(depth - 1), Type::vec(self.value_type(depth - 1))),
            _ => self.compound(depth, Dice::value_type),
        }
    }

    fn compound(&mut self, depth: usize, part: fn(&mut Dice, usize) -> Type) -> Type {
        let compound = match self.below(10) {
            0 | 1 if depth > 0 => Type::record((0..self.below(4)).map(|_| part(self, depth - 1))),
            2 | 3 if depth > 0 => Type::vec(part(self, depth - 1)),
            4 if self.allows(&"simd") => return Type::Simd(self.lane()),
            _ => return self.leaf_type(),
        };
        if self.one_in(6) { compound.optional() } else { compound }
    }

    pub(super) fn fold(&mut self) -> Fold {
        let ty = self.nested(&mut |dice| match dice.leaf_type() {
            Type::Str => Type::Str.optional(),
            leaf => leaf,
        });
        self.fold_of(&ty).expect("scalars and optional strings fold")
    }

    /// A way to combine values of this type, if there is one.
    pub(super) fn fold_of(&mut self, ty: &Type) -> Option<Fold> {
        use MergeOp::*;
        let op = |leaf: &&Type| {
            Some(self.construct(match leaf.required() {
                Type::Str if leaf.is_optional() => &[Min, Max],
                Type::Scalar(Scalar::Bool) => &[Min, Max, And, Or, Xor],
                Type::Scalar(scalar) if scalar.is_float() => &[Add, Add, Add, Mul, Min, Max],
                Type::Scalar(_) => &[Add, Add, Add, Add, Mul, Min, Max, And, Or, Xor],
                _ => return None,
            }))
        };
        let ops: Vec<MergeOp> = ty.leaves().iter().map(op).collect::<Option<_>>()?;
        (!ops.is_empty()).then(|| Fold::new(ty.clone(), &ops))
    }

    /// A builder that can be a state.
    pub(super) fn state(&mut self) -> Builder {
        let kinds = [(3, "batcher"), (3, "merger"), (3, "dictmerger"), (1, "groupmerger")];
        let has_no_keys = self.kernel.is_some() && !self.one_in(4);
        match self.weighted(if has_no_keys { &kinds[..2] } else { &kinds }) {
            "batcher" => Builder::Batcher(self.row_type()),
            "merger" => Builder::Merger(self.fold()),
            "dictmerger" => Builder::DictMerger(self.row_type(), self.fold()),
            _ => Builder::GroupMerger(self.row_type(), self.row_type()),
        }
    }

    pub(super) fn builder(&mut self) -> Builder {
        match self.below(16) {
            0..3 => Builder::Appender(self.leaf_type()),
            _ if self.kernel.is_some() => self.state(),
            3 => Builder::Appender(self.value_type(2)),
            4 => Builder::VecMerger(self.fold()),
            5 => Builder::DictMerger(self.key_type(2), self.fold()),
            6 => Builder::GroupMerger(self.key_type(1), self.value_type(1)),
            _ => self.state(),
        }
    }
}

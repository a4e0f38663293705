//! Operators on vectors, strings and dictionaries.

use arcweld_ir::{BinaryOp, Expr, Op, Scalar, Type, build};

use super::Generator;
use super::scalars::has_order;

impl Generator {
    /// A vector, a column or a string whose elements have this type.
    pub(super) fn sequence_of(&mut self, element: &Type, depth: usize) -> Option<Expr> {
        let known = self.type_where(|other| other.element().as_ref() == Some(element));
        let ty = match known {
            _ if *element == Scalar::U8.into() && self.dice.one_in(2) => Type::Str,
            Some(known) => known,
            None if self.loop_depth == 0 || self.dice.one_in(3) => Type::vec(element.clone()),
            None => return None,
        };
        Some(self.expr(&ty, depth))
    }

    /// A dictionary, with values of this type if one is given, and a key to probe it with.
    pub(super) fn dict_and_key(&mut self, value: Option<&Type>, depth: usize) -> Option<[Expr; 2]> {
        let fits =
            |other: &Type| matches!(other, Type::Dict(_, own) if value.is_none_or(|value| **own == *value));
        let dict = match self.type_where(fits) {
            Some(known) => self.expr(&known, depth / 2),
            None if self.loop_depth == 0 => {
                let ty = Type::dict(self.dice.key_type(1), value.cloned().unwrap_or(Type::I64));
                self.built(&ty, depth)?
            }
            None => return None,
        };
        let Type::Dict(key, _) = dict.ty() else { return None };
        let key = self.expr(key, depth / 2);
        Some([dict, key])
    }

    /// A length, a test, an order or a word of a string.
    pub(super) fn query(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        match *ty {
            Type::I64 => {
                let is_counted =
                    |other: &Type| other.element().is_some() || matches!(other, Type::Str | Type::Dict(..));
                let counted = self.type_where(is_counted).unwrap_or(Type::Str);
                Some(build::apply(Op::Len, [self.expr(&counted, depth)]))
            }
            Type::BOOL => match self.type_where(Type::is_optional).filter(|_| self.dice.one_in(2)) {
                Some(optional) => Some(self.expr(&optional, depth).is_some()),
                None => Some(build::apply(Op::KeyExists, self.dict_and_key(None, depth)?)),
            },
            Type::Scalar(Scalar::U64) => {
                let at = self.expr(&Type::I64, depth / 2);
                let at = if self.dice.one_in(4) { at } else { at % build::literal(19i64) };
                Some(build::apply(Op::Word, [self.expr(&Type::Str, depth / 2), at]))
            }
            Type::Scalar(Scalar::I32) => {
                let operand = self.type_where(has_order)?;
                Some(self.expr(&operand, depth).binary(BinaryOp::Compare, self.expr(&operand, depth)))
            }
            _ => None,
        }
    }

    /// An expression that has the result of an `optlookup` in scope.
    pub(super) fn probe(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let found = build::apply(Op::OptLookup, self.dict_and_key(None, depth)?);
        Some(self.bind(found, |generator, _| generator.expr(ty, depth)))
    }

    /// A value through `serialize` and `deserialize`. A careless case may read the bytes of another type.
    pub(super) fn round_trip(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        if *ty == Type::vec(Scalar::U8) {
            return Some(build::apply(Op::Serialize, [self.any_expr(depth)]));
        }
        (!ty.any(&mut |part| matches!(part, Type::Column(_)))).then(|| {
            let value = if self.drops_guard() { self.any_expr(depth) } else { self.expr(ty, depth) };
            build::apply(Op::Deserialize(ty.clone()), [build::apply(Op::Serialize, [value])])
        })
    }

    /// A sorted vector, or an expression that has a dictionary's entries in scope.
    pub(super) fn rearranged(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let Type::Vec(element) = ty else { return None };
        if let Some(dict) =
            self.place_where(|other| matches!(other, Type::Dict(..))).filter(|_| self.dice.one_in(3))
        {
            return Some(
                self.bind(build::apply(Op::ToVec, [dict]), |generator, _| generator.expr(ty, depth)),
            );
        }
        let vector = self.may_loop().then(|| self.expr(ty, depth))?;
        self.loop_depth += 1;
        let sorted = build::sort(vector, |x, y| match (self.dice.below(4), &**element) {
            (0, Type::Struct(fields)) if fields.first().is_some_and(has_order) => {
                x.field(0).binary(BinaryOp::Compare, y.field(0))
            }
            (0 | 1, _) if has_order(element) => x.binary(BinaryOp::Compare, y),
            (2, _) if has_order(element) => y.binary(BinaryOp::Compare, x),
            // The result is defined even for an inconsistent order.
            _ => self.with([x, y], |generator| generator.expr(&Scalar::I32.into(), depth)),
        });
        self.loop_depth -= 1;
        Some(sorted)
    }
}

//! Builders, and the loops and merges that fill them.

use std::sync::Arc;

use arcweld_ir::{
    BinaryOp, Builder, CastMode, ColumnType, Expr, Fold, Iter, Kind, Lambda, LazyOp, Loop, MergeOp, Op,
    Param, Range, Scalar, Stepping, Type, build,
};

use super::Generator;
use super::dice::Dice;
use super::fallible::Risk;
use super::scalars::{beside, shaped};

/// The length of the vector that a vecmerger starts from.
const SLOTS: i64 = 4;

/// What floats are added up.
#[derive(Clone, Copy)]
pub(super) enum Sums {
    /// Small whole numbers, whose sum is the same in any order, and so may flow anywhere.
    Exact,
    /// Any terms of one sign. The sum goes straight to the answer, which is compared within a bound.
    Rounded,
}

#[derive(Clone, Copy, Hash)]
enum Statement {
    Merge,
    Filter,
    Branch,
    Let,
    Guard,
    Twice,
    Join,
    Loop,
}

const STATEMENTS: [(usize, Statement); 8] = [
    (8, Statement::Merge),
    (8, Statement::Filter),
    (2, Statement::Branch),
    (5, Statement::Let),
    (4, Statement::Guard),
    (1, Statement::Twice),
    (5, Statement::Join),
    (1, Statement::Loop),
];

impl Generator {
    /// One of `leaf`'s builders, or a struct of them.
    pub(super) fn builders(&mut self, leaf: fn(&mut Dice) -> Builder) -> Type {
        match self.dice.below(12) {
            0 | 1 => Type::record([leaf(&mut self.dice).into(), leaf(&mut self.dice).into()]),
            2 => Type::record([self.builders(leaf), leaf(&mut self.dice).into()]),
            _ => leaf(&mut self.dice).into(),
        }
    }

    pub(super) fn new_builders(&mut self, ty: &Type) -> Expr {
        let builder = match ty {
            Type::Builder(builder) => builder,
            Type::Struct(fields) => {
                return build::record(fields.iter().map(|field| self.new_builders(field)));
            }
            _ => unreachable!("only builders are asked for"),
        };
        let operand = match &**builder {
            Builder::Appender(_) if self.dice.one_in(4) => Some(self.expr(&Type::I64, 1)),
            Builder::Merger(fold) if self.dice.one_in(4) => Some(self.term(fold, fold.ty(), Sums::Exact, 0)),
            Builder::VecMerger(fold) => {
                let slots = (0..SLOTS).map(|_| self.term(fold, fold.ty(), Sums::Exact, 0));
                Some(build::apply(Op::MakeVector(fold.ty().clone()), slots))
            }
            _ => None,
        };
        build::apply(Op::NewBuilder(builder.clone()), operand)
    }

    /// The `result` of a builder that makes this type.
    pub(super) fn built(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let builder = match ty {
            Type::Vec(element) => match self.dice.fold_of(element).filter(|_| self.dice.one_in(4)) {
                Some(fold) => Builder::VecMerger(fold),
                None => Builder::Appender(Type::clone(element)),
            },
            Type::Column(column) if ColumnType::of(&column.element()) == Some(*column) => {
                Builder::Batcher(column.element())
            }
            Type::Dict(key, value) => match &**value {
                Type::Vec(element) => Builder::GroupMerger(Type::clone(key), Type::clone(element)),
                _ => Builder::DictMerger(Type::clone(key), self.dice.fold_of(value)?),
            },
            _ => Builder::Merger(self.dice.fold_of(ty)?),
        };
        let new = self.new_builders(&Type::Builder(Arc::new(builder)));
        let filled = if self.may_loop() && depth > 0 {
            self.inner_loop(new, Sums::Exact, depth)
        } else {
            self.merge(new, Sums::Exact, 0)
        };
        Some(filled.result())
    }

    /// Gives back `builders`, a variable or a field of one, after some merges.
    pub(super) fn feed(&mut self, builders: Expr, sums: Sums, depth: usize) -> Expr {
        let Some(depth) = depth.checked_sub(1) else { return self.merge(builders, sums, 1) };
        match self.dice.weighted(&STATEMENTS) {
            Statement::Filter => {
                let mut condition = self.condition(2);
                while self.dice.one_in(3) {
                    condition = condition.lazy(LazyOp::And, self.condition(2));
                }
                let filter = build::if_else(condition, self.feed(builders.clone(), sums, depth), builders);
                self.hinted(filter, "predicate")
            }
            Statement::Branch => build::if_else(
                self.condition(1),
                self.feed(builders.clone(), sums, depth / 2),
                self.feed(builders, sums, depth / 2),
            ),
            Statement::Let => {
                let ty = self.type_where(|ty| ColumnType::of(ty).is_some()).unwrap_or(Type::I64);
                let value = self.expr(&ty, 2);
                self.bind(value, |generator, _| generator.feed(builders, sums, depth))
            }
            Statement::Guard => self.guarded_feed(builders, sums, depth),
            Statement::Twice => {
                let first = self.feed(builders, sums, depth / 2);
                build::bind("b", first, |builders| self.feed(builders, sums, depth / 2))
            }
            Statement::Join
                if self.may_loop() && self.type_where(|ty| matches!(ty, Type::Dict(..))).is_some() =>
            {
                self.join(builders, sums, depth)
            }
            Statement::Loop if self.may_loop() && self.dice.kernel.is_none() => {
                self.inner_loop(builders, sums, depth)
            }
            _ => self.merge(builders, sums, (depth + 1).min(2)),
        }
    }

    /// `if(.. && guard, let v = fallible; .., builders)`.
    fn guarded_feed(&mut self, builders: Expr, sums: Sums, depth: usize) -> Expr {
        let is_integer =
            |ty: &Type| !matches!(ty, Type::Simd(_)) && ty.scalar().is_some_and(Scalar::is_integer);
        let ty = self.type_where(is_integer).unwrap_or(Type::I64);
        let Some(Risk { operands, guard, value }) = self.risk(&ty, 1) else {
            return self.feed(builders, sums, depth);
        };
        let guard = match self.dice.below(4) {
            _ if self.drops_guard() => self.condition(1),
            0 => self.condition(1).lazy(LazyOp::And, guard),
            1 => guard.lazy(LazyOp::And, self.condition(1)),
            _ => guard,
        };
        let fed = self.bind(value, |generator, _| generator.feed(builders.clone(), sums, depth));
        build::scope(operands, build::if_else(guard, fed, builders))
    }

    /// Probes a dictionary, and goes on with the match or with each of several.
    fn join(&mut self, builders: Expr, sums: Sums, depth: usize) -> Expr {
        let operands = self.dict_and_key(None, 1).expect("a dictionary in scope");
        self.bind(build::apply(Op::OptLookup, operands), |generator, found| {
            let matches = found.clone().field(1);
            let feed = |generator: &mut Generator, builders| generator.feed(builders, sums, depth);
            let fed = match matches.ty() {
                Type::Vec(_) => {
                    generator.for_loop(vec![matches.into()], Stepping::Each, builders.clone(), feed)
                }
                _ => feed(generator, builders.clone()),
            };
            if generator.dice.one_in(3) { fed } else { build::if_else(found.field(0), fed, builders) }
        })
    }

    fn merge(&mut self, builders: Expr, sums: Sums, depth: usize) -> Expr {
        let builder = match builders.ty() {
            Type::Builder(builder) => builder.clone(),
            Type::Struct(fields) => {
                return build::record((0..fields.len()).map(|index| match self.dice.below(6) {
                    0 => builders.clone().field(index),
                    1 => self.feed(builders.clone().field(index), sums, 1),
                    _ => self.merge(builders.clone().field(index), sums, depth),
                }));
            }
            _ => unreachable!("only builders are merged into"),
        };
        let has_lanes = self.type_where(|ty| matches!(ty, Type::Simd(_))).is_some();
        let lanes = as_lanes(&builder.item()).filter(|_| has_lanes);
        let item = match &*builder {
            Builder::Appender(item) => self.spelled_out(lanes.as_ref().unwrap_or(item), depth),
            Builder::Merger(fold) => self.term(fold, lanes.as_ref().unwrap_or(fold.ty()), sums, depth),
            Builder::DictMerger(key, fold) => {
                build::record([self.spelled_out(key, depth / 2), self.term(fold, fold.ty(), sums, depth)])
            }
            Builder::VecMerger(fold) => {
                let mask = build::literal(if self.drops_guard() { 2 * SLOTS - 1 } else { SLOTS - 1 });
                build::record([self.expr(&Type::I64, depth) & mask, self.term(fold, fold.ty(), sums, depth)])
            }
            Builder::Batcher(_) | Builder::GroupMerger(..) => self.spelled_out(&builder.item(), depth),
        };
        builders.merge(item)
    }

    /// An expression that, if it is a struct, mostly lists its fields.
    fn spelled_out(&mut self, ty: &Type, depth: usize) -> Expr {
        match ty {
            Type::Struct(fields) if !self.dice.one_in(10) => {
                build::record(fields.iter().map(|field| self.spelled_out(field, depth)))
            }
            _ => self.expr(ty, depth),
        }
    }

    /// A value for a fold, of its own type or in lanes, whose floats give a defined result.
    fn term(&mut self, fold: &Fold, ty: &Type, sums: Sums, depth: usize) -> Expr {
        self.term_leaves(ty, &mut fold.leaves().map(|(_, op)| op), sums, depth)
    }

    fn term_leaves(
        &mut self,
        ty: &Type,
        ops: &mut dyn Iterator<Item = MergeOp>,
        sums: Sums,
        depth: usize,
    ) -> Expr {
        if let Type::Struct(fields) = ty {
            return build::record(fields.iter().map(|field| self.term_leaves(field, ops, sums, depth)));
        }
        let (op, Some(float)) = (ops.next(), ty.scalar().filter(|scalar| scalar.is_float())) else {
            return self.expr(ty, depth);
        };
        let mut via = |scalar| self.expr(&shaped(scalar, ty), depth).cast(CastMode::Wrapping, float);
        match (op, sums) {
            (Some(MergeOp::Add), Sums::Rounded) => self
                .expr(ty, depth)
                .unary(arcweld_ir::UnaryOp::Abs)
                .binary(BinaryOp::Min, beside(ty, 1_000_000)),
            (Some(MergeOp::Add), Sums::Exact) => via(Scalar::I8),
            (Some(MergeOp::Mul), _) => via(Scalar::Bool) * beside(ty, 2) - beside(ty, 1),
            _ => self.expr(ty, depth),
        }
    }

    /// A loop over something short, in any of the ways to iterate.
    fn inner_loop(&mut self, builders: Expr, sums: Sums, depth: usize) -> Expr {
        let known = self.type_where(|ty| ty.element().is_some()).filter(|_| !self.dice.one_in(4));
        let ty = known.unwrap_or_else(|| Type::vec(self.dice.value_type(0)));
        let has_lanes = matches!(&ty, Type::Vec(element) if matches!(as_lanes(element), Some(Type::Simd(_))));
        let stepping = if has_lanes {
            self.dice.pick(&[Stepping::Each, Stepping::Simd, Stepping::Fringe])
        } else {
            Stepping::Each
        };
        let feed = |generator: &mut Generator, builders| generator.feed(builders, sums, depth.min(2));
        if self.dice.one_in(6) {
            let start = self.expr(&Type::I64, 0) >> build::literal(1i64);
            let end =
                start.clone() + (self.expr(&Type::I64, 1) & build::literal(7i64)) - build::literal(1i64);
            let iter = Iter::Range(Range { start, end, stride: self.stride() });
            return self.for_loop(vec![iter], Stepping::Each, builders, feed);
        }
        let data = self.expr(&ty, depth.saturating_sub(1));
        build::bind("xs", data, |data| {
            let len = build::apply(Op::Len, [data.clone()]);
            let iters = match self.dice.below(8) {
                0 | 1 => {
                    let start = build::literal(self.dice.below(3) as i64);
                    let start =
                        if self.drops_guard() { start } else { start.binary(BinaryOp::Min, len.clone()) };
                    vec![Iter::Elements(data, Some(Range { start, end: len, stride: self.stride() }))]
                }
                2 if stepping == Stepping::Each => vec![build::indices(len), data.into()],
                3 | 4 if self.drops_guard() => vec![data.into(), self.expr(&ty, 1).into()],
                3 => vec![data.clone().into(), data.into()],
                _ => vec![data.into()],
            };
            self.for_loop(iters, stepping, builders, feed)
        })
    }

    fn stride(&mut self) -> Expr {
        let least = if self.drops_guard() { 0 } else { 1 };
        build::literal(least + self.dice.below(3) as i64)
    }

    /// A loop whose `body` gets the builders, with the index and the element in scope.
    pub(super) fn for_loop(
        &mut self,
        iters: Vec<Iter>,
        stepping: Stepping,
        builder: Expr,
        body: impl FnOnce(&mut Generator, Expr) -> Expr,
    ) -> Expr {
        let elements = iters.iter().map(|iter| match iter {
            Iter::Elements(data, _) => data.ty().element().expect("a vector or a column"),
            Iter::Range(_) => Type::I64,
        });
        let mut element = Type::record(elements);
        if let Type::Struct(fields) = &element
            && let [only] = &fields[..]
        {
            element = only.clone();
        }
        if stepping == Stepping::Simd {
            element = as_lanes(&element).expect("vectors of scalars");
        }
        let params =
            [Param::new("b", builder.ty().clone()), Param::new("i", Type::I64), Param::new("x", element)];
        let [builders, index, element] = params.each_ref().map(Param::var);
        // The zipped row as a whole is seldom used, as in SQL.
        let row = match iters.len() {
            count @ 2.. if !self.dice.one_in(10) => (0..count).map(|at| element.clone().field(at)).collect(),
            _ => vec![element],
        };
        let index = self.dice.one_in(2).then_some(index);
        self.loop_depth += 1;
        let body = self.with(index.into_iter().chain(row), |generator| body(generator, builders));
        self.loop_depth -= 1;
        let plain =
            Expr::new(Kind::For(Box::new(Loop { iters, stepping, builder, body: Lambda { params, body } })));
        self.hinted(plain, "vectorize")
    }
}

/// The type with `simd[T]` in place of each scalar, if it is made of scalars that have lanes.
fn as_lanes(ty: &Type) -> Option<Type> {
    match ty {
        Type::Scalar(scalar) if *scalar != Scalar::I128 => Some(Type::Simd(*scalar)),
        Type::Struct(fields) if !fields.is_empty() => {
            fields.iter().map(as_lanes).collect::<Option<_>>().map(Type::Struct)
        }
        _ => None,
    }
}

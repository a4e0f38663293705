//! Expressions of a given type, and the forms that can have any type.

use arcweld_ir::{BinaryOp, CastMode, Expr, Fallibility, LazyOp, NullPolicy, Op, Scalar, Type, Value, build};

use super::Generator;
use crate::host_functions;

/// The most loops that may be around another.
const MAX_LOOP_DEPTH: usize = 2;

#[derive(Clone, Copy, Hash)]
enum Form {
    Unary,
    Binary,
    Comparison,
    Logic,
    Cast,
    Query,
    Fallible,
    Call,
    If,
    Select,
    Let,
    Default,
    Field,
    Probe,
    RoundTrip,
    Iterate,
    Built,
    Rearranged,
    Assembled,
}

const FORMS: [(usize, Form); 19] = [
    (4, Form::Unary),
    (16, Form::Binary),
    (16, Form::Comparison),
    (8, Form::Logic),
    (6, Form::Cast),
    (3, Form::Query),
    (20, Form::Fallible),
    (2, Form::Call),
    (4, Form::If),
    (2, Form::Select),
    (2, Form::Let),
    (3, Form::Default),
    (1, Form::Field),
    (1, Form::Probe),
    (1, Form::RoundTrip),
    (1, Form::Iterate),
    (2, Form::Built),
    (4, Form::Rearranged),
    (6, Form::Assembled),
];

impl Generator {
    pub(super) fn may_loop(&self) -> bool {
        self.loop_depth <= MAX_LOOP_DEPTH
    }

    /// An expression of type `ty`, with about `depth` levels of operators.
    pub(super) fn expr(&mut self, ty: &Type, depth: usize) -> Expr {
        let attempts = if depth == 0 || self.dice.one_in(6) { 0 } else { 8 };
        let made = (0..attempts).find_map(|_| {
            let form = self.dice.weighted(&FORMS);
            self.form(form, ty, depth - 1)
        });
        made.unwrap_or_else(|| self.leaf(ty))
    }

    pub(super) fn any_expr(&mut self, depth: usize) -> Expr {
        let ty = self.type_where(|_| true).filter(|_| self.dice.one_in(2));
        let ty = ty.unwrap_or_else(|| self.dice.value_type(1));
        self.expr(&ty, depth)
    }

    /// `None` if the form cannot have this type.
    fn form(&mut self, form: Form, ty: &Type, depth: usize) -> Option<Expr> {
        // Inside a loop, forms that keep it from being vectorized are rarer.
        let is_heavy = matches!(form, Form::Probe | Form::RoundTrip | Form::Iterate | Form::Built);
        if self.dice.kernel.is_some() && (is_heavy || matches!(form, Form::Call | Form::Query)) {
            return None;
        }
        if is_heavy && self.loop_depth > 0 && !(self.may_loop() && self.dice.one_in(3)) {
            return None;
        }
        match form {
            Form::Unary => self.unary(ty, depth),
            Form::Binary => self.binary(ty, depth),
            Form::Comparison => self.comparison(ty, depth),
            Form::Logic => self.logic(ty, depth),
            Form::Cast => self.cast(ty, depth),
            Form::Query => self.query(ty, depth),
            Form::Fallible => self.guarded(ty, depth),
            Form::Call => self.call(ty, depth),
            Form::If => {
                let branches =
                    build::if_else(self.condition(depth), self.expr(ty, depth), self.expr(ty, depth / 2));
                Some(self.hinted(branches, "predicate"))
            }
            Form::Select => {
                let by_lane = matches!(ty, Type::Simd(_)) && self.dice.one_in(2);
                let condition =
                    self.expr(&if by_lane { Type::Simd(Scalar::Bool) } else { Type::BOOL }, depth);
                Some(build::select(condition, self.expr(ty, depth), self.expr(ty, depth / 2)))
            }
            Form::Let => {
                let value = self.any_expr(depth);
                Some(self.bind(value, |generator, _| generator.expr(ty, depth)))
            }
            Form::Default => {
                let (optional, other) = (self.optional(ty, depth)?, self.expr(ty, depth));
                Some(if self.dice.one_in(2) {
                    optional.value_or(other)
                } else {
                    optional.lazy(LazyOp::Coalesce, other)
                })
            }
            Form::Field => Some(build::record([self.any_expr(depth / 2), self.expr(ty, depth)]).field(1)),
            Form::Probe => self.probe(ty, depth),
            Form::RoundTrip => self.round_trip(ty, depth),
            Form::Iterate => Some(self.iterate(ty, depth)),
            Form::Built => self.built(ty, depth),
            Form::Rearranged => self.rearranged(ty, depth),
            Form::Assembled => self.assembled(ty, depth),
        }
    }

    /// An `opt[T]`, where `ty` is that or `T`.
    pub(super) fn optional(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        (!matches!(ty, Type::Simd(_))).then(|| self.expr(&ty.clone().optional(), depth))
    }

    pub(super) fn condition(&mut self, depth: usize) -> Expr {
        let compared = self.comparison(&Type::BOOL, depth.saturating_sub(1)).filter(|_| self.dice.one_in(2));
        compared.unwrap_or_else(|| self.expr(&Type::BOOL, depth))
    }

    /// Sometimes with an annotation, which must not change what it computes.
    pub(super) fn hinted(&mut self, expr: Expr, name: &str) -> Expr {
        if self.dice.one_in(8) { expr.annotated(name, !self.dice.one_in(3)) } else { expr }
    }

    /// A value in scope whose type passes `test`. Those bound last, such as a loop's element, come most often.
    pub(super) fn place_where(&mut self, test: impl Fn(&Type) -> bool) -> Option<Expr> {
        let fitting: Vec<&Expr> = self.scope.iter().rev().filter(|place| test(place.ty())).collect();
        let bound = fitting.len().min(self.dice.pick(&[4, usize::MAX]));
        (bound > 0).then(|| fitting[self.dice.below(bound)].clone())
    }

    pub(super) fn type_where(&mut self, test: impl Fn(&Type) -> bool) -> Option<Type> {
        self.place_where(test).map(|place| place.ty().clone())
    }

    /// A variable of this type or near it, or else a constant.
    fn leaf(&mut self, ty: &Type) -> Expr {
        let same = self.place_where(|other| other == ty);
        if let Some(place) = same.filter(|_| !self.dice.one_in(6) || ty.scalar().is_none()) {
            return place;
        }
        if let Some(converted) = self.converted_place(ty).filter(|_| !self.dice.one_in(5)) {
            return converted;
        }
        self.constant(ty)
    }

    fn converted_place(&mut self, ty: &Type) -> Option<Expr> {
        let is_simd = |ty: &Type| matches!(ty, Type::Simd(_));
        let mut place = match ty.scalar() {
            Some(_) if is_simd(ty) => self.place_where(is_simd)?,
            Some(_) => self.place_where(|other| other.scalar().is_some() && !is_simd(other))?,
            None => self.place_where(|other| other.required() == ty.required())?,
        };
        if place.ty().is_optional() && !ty.is_optional() {
            let default = self.constant(&place.ty().required().clone());
            place = place.value_or(default);
        }
        if let Some(scalar) = ty.scalar().filter(|scalar| place.ty().scalar() != Some(*scalar)) {
            place = place.cast(CastMode::Wrapping, scalar);
        }
        Some(if ty.is_optional() { place.optional() } else { place })
    }

    /// A scalar or a string of this type from an argument, so that comparisons meet equal operands.
    fn sample(&mut self, ty: &Type) -> Option<Expr> {
        let vectors = self.arguments.iter().filter_map(|argument| match argument {
            Value::Vector(vector) if !vector.is_empty() => {
                Some(vector.get(self.dice.below(vector.len())).ok()?)
            }
            _ => None,
        });
        let samples = vectors.filter_map(|value| match value {
            Value::Scalar(literal) => Some(build::literal(literal)),
            Value::Str(text) => Some(build::string(text)),
            _ => None,
        });
        let samples: Vec<Expr> = samples.filter(|sample| sample.ty() == ty).collect();
        (!samples.is_empty()).then(|| self.dice.pick(&samples))
    }

    pub(super) fn constant(&mut self, ty: &Type) -> Expr {
        match ty {
            _ if self.dice.one_in(2)
                && let Some(sample) = self.sample(ty) =>
            {
                sample
            }
            Type::Scalar(scalar) => build::literal(self.dice.literal(*scalar)),
            Type::Str => build::string(self.dice.text()),
            _ => self
                .assembled(ty, 0)
                .or_else(|| self.place_where(|other| other == ty))
                .unwrap_or_else(|| stand_in(ty)),
        }
    }

    /// A value put together from its parts.
    fn assembled(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        Some(match ty {
            Type::Simd(scalar) => build::apply(Op::Broadcast, [self.expr(&(*scalar).into(), depth)]),
            Type::Opt(inner) if self.dice.one_in(4) => build::none(Type::clone(inner)),
            Type::Opt(inner) => self.expr(inner, depth).optional(),
            Type::Struct(fields) => build::record(fields.iter().map(|field| self.expr(field, depth))),
            Type::Vec(element) => {
                let len = self.dice.pick(&[0, 1, 2, 3, 5]);
                build::apply(
                    Op::MakeVector(Type::clone(element)),
                    (0..len).map(|_| self.expr(element, depth / 2)),
                )
            }
            Type::Dict(..) => self.built(ty, depth)?,
            _ => return None,
        })
    }

    /// A call of an infallible function, or an expression that has the result of one in scope.
    fn call(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let function = self.dice.pick(host_functions());
        let signature = function.signature();
        if signature.fallibility == Fallibility::MayFail {
            return None;
        }
        let is_lifted = signature.nulls == NullPolicy::Propagate;
        let arguments = signature.params.iter().map(|param| {
            let ty = if is_lifted { self.dice.maybe_optional(param.clone()) } else { param.clone() };
            self.expr(&ty, depth / 2)
        });
        let call = build::call(&function, arguments);
        Some(if call.ty() == ty { call } else { self.bind(call, |generator, _| generator.expr(ty, depth)) })
    }

    /// Up to four steps, counted beside the value.
    fn iterate(&mut self, ty: &Type, depth: usize) -> Expr {
        let first =
            build::record([self.expr(&Type::I64, 0) & build::literal(3i64), self.expr(ty, depth / 2)]);
        self.loop_depth += 1;
        let last = build::iterate(first, |pair| {
            let left = pair.clone().field(0);
            let next = self.with([pair], |generator| generator.expr(ty, depth));
            let again = left.clone().binary(BinaryOp::Gt, build::literal(0i64));
            build::record([build::record([left - build::literal(1i64), next]), again])
        });
        self.loop_depth -= 1;
        last.field(1)
    }
}

/// Stands in for a dictionary or a column of a type that no builder makes.
fn stand_in(ty: &Type) -> Expr {
    match ty {
        Type::Dict(..) => {
            build::apply(Op::Deserialize(ty.clone()), [build::apply(Op::Serialize, [build::literal(0i64)])])
        }
        _ => build::raise(ty.clone(), arcweld_ir::ErrorKind::MissingValue, "no column of this type"),
    }
}

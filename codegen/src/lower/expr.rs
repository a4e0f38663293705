//! The forms of expression, and the variables in scope.

use std::collections::HashMap;
use std::rc::Rc;

use arcweld_ir::{
    BinaryOp, CastMode, ErrorKind, Expr, Kind, LazyOp, Op, RunError, SIMD_LANES, Scalar, Symbol, Type,
    with_stack,
};

use super::Lowering;
use super::columns::Reader;
use super::val::Val;
use crate::ssa::Value;

#[derive(Clone)]
pub(super) enum Bound {
    Ready(Val),
    /// An element that is read only if and where it is used.
    Unread(Rc<Reader>, Value),
}

/// A program binds each symbol once, so bindings are replaced and never removed.
#[derive(Default)]
pub(super) struct Scope {
    bindings: HashMap<Symbol, Bound>,
    /// The elements read in the current branch, which are unread again after it.
    read_here: Vec<(Symbol, Bound)>,
}

/// Whether it is better to evaluate an expression always than to branch around it.
fn is_trivial(expr: &Expr) -> bool {
    let is_free = |part: &Expr| match part.kind() {
        Kind::Apply(op, _) => {
            matches!(op, Op::Some | Op::None(_) | Op::MakeStruct | Op::Field(_) | Op::IsSome)
        }
        kind => matches!(kind, Kind::Literal(_) | Kind::Str(_) | Kind::Var(..)),
    };
    expr.size() <= 4 && !expr.ty().is_builder() && expr.descendants().all(is_free)
}

impl Lowering<'_> {
    pub fn bind(&self, symbol: &Symbol, val: Val) {
        self.scope.borrow_mut().bindings.insert(symbol.clone(), Bound::Ready(val));
    }

    pub fn bind_element(&self, symbol: &Symbol, reader: &Rc<Reader>, index: Value) {
        self.scope.borrow_mut().bindings.insert(symbol.clone(), Bound::Unread(reader.clone(), index));
    }

    pub fn bound(&self, symbol: &Symbol) -> Option<Bound> {
        self.scope.borrow().bindings.get(symbol).cloned()
    }

    /// Lowers code that does not dominate what follows it.
    pub fn scoped<R>(&self, code: impl FnOnce() -> R) -> R {
        let outer = self.scope.borrow().read_here.len();
        let result = code();
        let Scope { bindings, read_here } = &mut *self.scope.borrow_mut();
        bindings.extend(read_here.drain(outer..));
        result
    }

    /// A variable as it was bound: one from outside a vectorized loop is still scalar.
    pub fn variable(&self, symbol: &Symbol) -> Val {
        match self.bound(symbol).expect("the checker saw it bound") {
            Bound::Ready(val) => val,
            Bound::Unread(reader, index) => {
                let val = self.read_element(&reader, index);
                self.scope.borrow_mut().read_here.push((symbol.clone(), Bound::Unread(reader, index)));
                self.bind(symbol, val.clone());
                val
            }
        }
    }

    /// Reads now the elements that the body of a loop uses, so that it does not read them each time around.
    pub fn read_ahead(&self, body: &Expr) {
        for expr in body.descendants().filter(|_| self.loop_depth.get() > 0) {
            if let Kind::Var(symbol, _) = expr.kind()
                && matches!(self.bound(symbol), Some(Bound::Unread(..)))
            {
                self.variable(symbol);
            }
        }
    }

    /// A scalar value in each of `lanes`.
    pub fn spread(&self, val: &Val, lanes: u8) -> Val {
        val.map(&mut |part| self.splat(part, lanes))
    }

    pub fn expr(&self, expr: &Expr) -> Val {
        with_stack(|| match expr.kind() {
            Kind::Literal(literal) => self.literal(*literal, self.lanes.get()),
            Kind::Str(bytes) => self.string_literal(bytes),
            Kind::Var(symbol, ty) if ty.is_builder() || matches!(ty, Type::Vec(_)) => self.variable(symbol),
            Kind::Var(symbol, _) => self.spread(&self.variable(symbol), self.lanes.get()),
            Kind::Let(bindings, body) => {
                bindings.iter().for_each(|binding| self.bind(&binding.symbol, self.expr(&binding.value)));
                self.expr(body)
            }
            Kind::If(condition, then, otherwise) if is_trivial(then) && is_trivial(otherwise) => {
                self.pick(self.expr(condition).one(), &self.expr(then), &self.expr(otherwise))
            }
            Kind::If(condition, then, otherwise) => self.choose(
                self.expr(condition).one(),
                || self.branch_of_if(then),
                || self.branch_of_if(otherwise),
            ),
            Kind::Lazy(op, left, right) => self.lazy(*op, &self.expr(left), right, expr.ty()),
            Kind::Apply(Op::Call(function), arguments) => self.host_call(expr, function, arguments),
            Kind::Apply(op, operands) => self
                .string_shortcut(op, operands)
                .or_else(|| self.constant_vector(op, operands))
                .unwrap_or_else(|| {
                    let vals: Vec<Val> = operands.iter().map(|operand| self.expr(operand)).collect();
                    self.apply(op, &operands.iter().map(Expr::ty).collect::<Vec<_>>(), &vals, expr.ty())
                }),
            Kind::For(l) => self.for_loop(expr, l),
            Kind::Iterate(first, step) => self.iterate(first, step),
            Kind::Sort(vector, order) => self.sort(vector, order),
        })
    }

    /// A long branch is skipped by a vector of rows of which none takes it.
    fn branch_of_if(&self, branch: &Expr) -> Val {
        const LONGEST_UNCHECKED: usize = 64;
        match self.guard.get() {
            Some(lanes) if branch.size() > LONGEST_UNCHECKED && !branch.ty().is_builder() => {
                self.either(self.any(lanes), || self.expr(branch), || self.zero(branch.ty()))
            }
            _ => self.expr(branch),
        }
    }

    /// A value as an optional one, if `ty` is.
    fn lifted_to(&self, ty: &Type, val: &Val) -> Val {
        let (is_some, payload) = val.unflagged();
        Val::flagged(ty.is_optional().then(|| is_some.unwrap_or(self.truth(true))), payload.clone())
    }

    fn lazy(&self, op: LazyOp, left: &Val, right: &Expr, ty: &Type) -> Val {
        let (is_some, payload) = left.unflagged();
        let (decides, eager) = match op {
            LazyOp::Coalesce => (None, None),
            LazyOp::And => (Some(self.not(payload.one())), Some(BinaryOp::And)),
            LazyOp::Or => (Some(payload.one()), Some(BinaryOp::Or)),
        };
        let decides = self.both(is_some, decides).expect("the left operand is optional or a boolean");
        let undecided = || match eager {
            Some(eager) if is_some.is_some() => self.three_valued(eager, left, &self.expr(right)),
            _ => self.expr(right),
        };
        let decided = || {
            self.lifted_to(
                ty,
                &if eager.is_some() { self.truth(op == LazyOp::Or).into() } else { payload.clone() },
            )
        };
        if is_trivial(right) {
            self.pick(decides, &decided(), &undecided())
        } else {
            self.choose(decides, decided, undecided)
        }
    }

    /// SQL's `AND` or `OR`, of which at least one operand is optional.
    fn three_valued(&self, op: BinaryOp, left: &Val, right: &Val) -> Val {
        let [(a_is_some, a), (b_is_some, b)] = [left, right].map(|val| {
            let (is_some, payload) = val.unflagged();
            (is_some.unwrap_or(self.truth(true)), payload.one())
        });
        let deciding = |value| if op == BinaryOp::Or { value } else { self.not(value) };
        let decided = self.or(self.and(a_is_some, deciding(a)), self.and(b_is_some, deciding(b)));
        Val::flagged(Some(self.or(decided, self.and(a_is_some, b_is_some))), deciding(decided).into())
    }

    /// Applies `op` to the payloads of operands that may be optional, with no error where one is none.
    fn lift(&self, vals: &[Val], op: impl FnOnce(&[&Val]) -> Val) -> Val {
        let (flags, payloads): (Vec<_>, Vec<_>) = vals.iter().map(Val::unflagged).unzip();
        let are_some = flags.into_iter().fold(None, |all, flag| self.both(all, flag));
        let result = self.guarded(are_some, || op(&payloads));
        let (is_some, payload) = result.unflagged();
        Val::flagged(self.both(are_some, is_some), payload.clone())
    }

    fn apply(&self, op: &Op, types: &[&Type], vals: &[Val], result: &Type) -> Val {
        let scalar = || types[0].scalar().expect("the checker saw a scalar");
        let is_some = || vals[0].unflagged().0.expect("the checker saw an optional");
        match op {
            Op::Unary(op) => self.lift(vals, |x| self.unary_op(*op, scalar(), x[0])),
            Op::Binary(op @ (BinaryOp::And | BinaryOp::Or))
                if result.is_optional() && scalar() == Scalar::Bool =>
            {
                self.three_valued(*op, &vals[0], &vals[1])
            }
            Op::Binary(BinaryOp::Compare) => self.order(types[0], &vals[0], &vals[1]).into(),
            Op::Binary(op) => self.lift(vals, |x| self.binary_op(*op, types[0].required(), x[0], x[1])),
            Op::Cast(CastMode::Bits, to) => self.lift(vals, |x| self.reinterpret(scalar(), *to, x[0])),
            Op::Cast(mode, to) => self.lift(vals, |x| self.cast(*mode, scalar(), *to, x[0])),
            Op::Select => self.pick(vals[0].one(), &vals[1], &vals[2]),
            Op::MakeStruct => Val::record(vals.iter().cloned()),
            Op::Field(index) => vals[0].fields()[*index].clone(),
            Op::Some => self.lifted_to(result, &vals[0]),
            Op::None(_) => self.zero(result),
            Op::IsSome => is_some().into(),
            Op::ValueOr => self.pick(is_some(), &self.lifted_to(result, vals[0].unflagged().1), &vals[1]),
            Op::Unwrap => {
                self.raise_if(self.not(is_some()), ErrorKind::MissingValue);
                vals[0].unflagged().1.clone()
            }
            Op::Assert => {
                self.raise_if(self.not(vals[0].one()), ErrorKind::AssertionFailed);
                self.truth(true).into()
            }
            Op::Raise(_, kind, message) => {
                self.raise_if(self.truth(true), RunError::new(*kind, message.to_string()));
                self.zero(result)
            }
            Op::Broadcast => self.spread(&vals[0], SIMD_LANES as u8),
            Op::MakeVector(element) => self.make_vector(element, vals),
            Op::Len => self.splat(self.len(types[0], &vals[0]), self.lanes.get()).into(),
            Op::Slice => self.slice(types[0], &vals[0], vals[1].one(), vals[2].one()),
            Op::Word => self.string_word(&vals[0], vals[1].one()).into(),
            Op::Lookup | Op::OptLookup | Op::KeyExists if matches!(types[0], Type::Dict(..)) => {
                self.dict_lookup(op, types[0], vals[0].one(), &vals[1])
            }
            Op::Lookup => self.lookup(types[0], &vals[0], vals[1].one()),
            Op::ToVec => self.pairs(result, vals[0].one()),
            Op::Serialize | Op::Deserialize(_) => self.transcode(op, types[0], &vals[0], result),
            Op::NewBuilder(_) => self.new_builder(result, vals.first()),
            Op::Merge => self.merge(types[0], &vals[0], types[1], &vals[1]),
            Op::Result => self.result(types[0], &vals[0]),
            Op::OptLookup | Op::KeyExists | Op::Call(_) => unreachable!("`{op}` does not take {}", types[0]),
        }
    }
}

//! Checks that each builder is used exactly once on every path, and that loops give back their own.
//!
//! A variable has a slot for each builder in it, so the fields of a struct are used one by one. The program is
//! known to be well typed.

use std::ops::Range;

use super::scope::Scope;
use crate::{Expr, Kind, Op, Param, ProgramError, Span, Symbol, Type, with_stack};

/// Where a builder comes from. `merge` and `for` keep it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Origin(usize);

/// The origin of each builder that an expression gives. A value has none.
type Checked = Result<Vec<Origin>, ProgramError>;

struct Slot<'e> {
    symbol: &'e Symbol,
    ty: &'e Type,
    /// Which of the variable's builders it is.
    leaf: usize,
    origin: Origin,
    is_used: bool,
}

/// The slots before `first` belong outside code that may run any number of times, and are out of its reach.
#[derive(Clone, Copy, Default)]
struct Fence {
    first: usize,
    place: &'static str,
}

#[derive(Default)]
struct Linearity<'e> {
    /// The first slot of each variable that holds builders.
    scope: Scope<'e, usize>,
    slots: Vec<Slot<'e>>,
    /// The slots that were used, in order.
    uses: Vec<usize>,
    fence: Fence,
    origins: usize,
}

pub(super) fn check(params: &[Param], body: &Expr) -> Result<(), ProgramError> {
    let mut linearity = Linearity::default();
    let states = params.first().map_or(0, |param| builders_in(&param.ty));
    let origins = (0..states).map(|_| linearity.new_origin()).collect();
    linearity.function(params, origins, body, "a streaming program")
}

fn builders_in(ty: &Type) -> usize {
    match ty {
        Type::Builder(_) => 1,
        Type::Struct(fields) if ty.is_builder() => fields.iter().map(builders_in).sum(),
        _ => 0,
    }
}

impl Slot<'_> {
    /// As the text form writes it: `b.$1.$0`.
    fn path(&self) -> String {
        let (mut path, mut ty, mut leaf) = (self.symbol.name().to_owned(), self.ty, self.leaf);
        while let Type::Struct(fields) = ty {
            let mut index = 0;
            while let Some(rest) = leaf.checked_sub(builders_in(&fields[index])) {
                (index, leaf) = (index + 1, rest);
            }
            path += &Op::Field(index).to_string();
            ty = &fields[index];
        }
        path
    }
}

impl<'e> Linearity<'e> {
    fn new_origin(&mut self) -> Origin {
        self.origins += 1;
        Origin(self.origins)
    }

    fn refusal(&self, slot: usize, problem: &str, span: Option<Span>) -> ProgramError {
        ProgramError::new(format!("the builder `{}` {problem}", self.slots[slot].path()), span)
    }

    fn bind(&mut self, symbol: &'e Symbol, ty: &'e Type, origins: &[Origin]) {
        self.scope.bind(symbol, self.slots.len());
        let slot = |(leaf, &origin)| Slot { symbol, ty, leaf, origin, is_used: false };
        self.slots.extend(origins.iter().enumerate().map(slot));
    }

    /// Ends the scope of the last variable, whose slots start at `first`.
    fn unbind(&mut self, first: usize, span: Option<Span>) -> Result<(), ProgramError> {
        if let Some(unused) = (first..self.slots.len()).find(|slot| !self.slots[*slot].is_used) {
            return Err(self.refusal(unused, "is never used", span));
        }
        self.scope.unbind(1);
        self.slots.truncate(first);
        Ok(())
    }

    fn fenced(&mut self, place: &'static str, inside: impl FnOnce(&mut Self) -> Checked) -> Checked {
        let outer = std::mem::replace(&mut self.fence, Fence { first: self.slots.len(), place });
        let origins = inside(self)?;
        self.fence = outer;
        Ok(origins)
    }

    /// Checks a body that must give back the builders in its first parameter, if it has any.
    fn function(
        &mut self,
        params: &'e [Param],
        origins: Vec<Origin>,
        body: &'e Expr,
        what: &str,
    ) -> Result<(), ProgramError> {
        let Some(param) = params.first().filter(|_| !origins.is_empty()) else {
            return self.expr(body).map(drop);
        };
        let first = self.slots.len();
        self.bind(&param.symbol, &param.ty, &origins);
        let given = self.expr(body)?;
        if let Some(leaf) = origins.iter().zip(&given).position(|(taken, given)| taken != given) {
            let problem = format!("must be given back by {what}, in the same place and on every path");
            return Err(self.refusal(first + leaf, &problem, body.span()));
        }
        self.unbind(first, body.span())
    }

    /// The slots of a variable that holds builders, or of a field of one.
    fn place(&self, expr: &Expr) -> Option<Range<usize>> {
        let first = match expr.kind() {
            Kind::Var(symbol, _) => *self.scope.get(symbol)?,
            Kind::Apply(Op::Field(index), record) => {
                let before: usize = record[0].ty().parts().take(*index).map(builders_in).sum();
                self.place(&record[0])?.start + before
            }
            _ => return None,
        };
        Some(first..first + builders_in(expr.ty()))
    }

    fn take(&mut self, slot: usize, span: Option<Span>) -> Result<Origin, ProgramError> {
        if slot < self.fence.first {
            let problem = format!("comes from outside, so it cannot be used {}", self.fence.place);
            return Err(self.refusal(slot, &problem, span));
        }
        if std::mem::replace(&mut self.slots[slot].is_used, true) {
            return Err(self.refusal(slot, "is used twice", span));
        }
        self.uses.push(slot);
        Ok(self.slots[slot].origin)
    }

    fn expr(&mut self, expr: &'e Expr) -> Checked {
        if expr.ty().is_builder()
            && let Some(slots) = self.place(expr)
        {
            return slots.map(|slot| self.take(slot, expr.span())).collect();
        }
        with_stack(|| match expr.kind() {
            Kind::Literal(_) | Kind::Str(_) | Kind::Var(..) => Ok(vec![]),
            Kind::Let(bindings, body) => {
                let mut bound = Vec::new();
                for binding in bindings {
                    let origins = self.expr(&binding.value)?;
                    if !origins.is_empty() {
                        bound.push((self.slots.len(), binding.value.span()));
                        self.bind(&binding.symbol, binding.value.ty(), &origins);
                    }
                }
                let origins = self.expr(body)?;
                bound.into_iter().rev().try_for_each(|(first, span)| self.unbind(first, span))?;
                Ok(origins)
            }
            Kind::If(condition, then, otherwise) => {
                self.expr(condition)?;
                self.branches(then, otherwise)
            }
            Kind::Lazy(_, left, right) => {
                self.expr(left)?;
                self.fenced("in an operand that may be skipped", |this| this.expr(right))
            }
            Kind::Apply(op, operands) => self.apply(op, operands, expr),
            kind @ (Kind::For(_) | Kind::Iterate(..) | Kind::Sort(..)) => {
                let children = kind.children();
                let (operands, body) = children.split_at(children.len() - 1);
                let origins = self.all(operands.iter().copied())?;
                self.fenced("in a lambda", |this| {
                    this.function(kind.lambda_params(), origins.clone(), body[0], "its loop")?;
                    Ok(origins)
                })
            }
        })
    }

    fn all(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Checked {
        let mut origins = Vec::new();
        for expr in exprs {
            origins.extend(self.expr(expr)?);
        }
        Ok(origins)
    }

    fn apply(&mut self, op: &Op, operands: &'e [Expr], expr: &Expr) -> Checked {
        let origins = self.all(operands)?;
        match op {
            Op::NewBuilder(_) => Ok(vec![self.new_origin()]),
            Op::Result => Ok(vec![]),
            Op::Field(_) if origins.len() > builders_in(expr.ty()) => Err(ProgramError::new(
                format!("`{op}` drops the other builders: bind the struct with `let`, and use each field"),
                expr.span(),
            )),
            _ => Ok(origins),
        }
    }

    /// Checks a branch, and gives the outer slots that it uses, in order. They are left unused.
    fn branch(&mut self, branch: &'e Expr) -> Result<(Vec<Origin>, Vec<usize>), ProgramError> {
        let earlier = self.uses.len();
        let origins = self.expr(branch)?;
        let mut used: Vec<usize> =
            self.uses.drain(earlier..).filter(|slot| *slot < self.slots.len()).collect();
        used.sort_unstable();
        used.iter().for_each(|slot| self.slots[*slot].is_used = false);
        Ok((origins, used))
    }

    fn branches(&mut self, then: &'e Expr, otherwise: &'e Expr) -> Checked {
        let (first, second) = (self.branch(then)?, self.branch(otherwise)?);
        for (used, other, at) in [(&first.1, &second.1, otherwise), (&second.1, &first.1, then)] {
            if let Some(slot) = used.iter().find(|slot| other.binary_search(slot).is_err()) {
                return Err(self.refusal(
                    *slot,
                    "is used in the other branch, but not in this one",
                    at.span(),
                ));
            }
        }
        first.1.iter().for_each(|slot| self.slots[*slot].is_used = true);
        self.uses.extend(first.1);
        let joined = |(left, right)| if left == right { left } else { self.new_origin() };
        Ok(first.0.into_iter().zip(second.0).map(joined).collect())
    }
}

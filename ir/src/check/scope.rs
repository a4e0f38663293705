//! Checks that each variable is in scope and has its binder's type, and finds the innermost type error.

use std::collections::HashMap;
use std::sync::Arc;

use super::types::{known, within_limits};
use crate::{Expr, Kind, Param, ProgramError, Symbol, Type, typing, with_stack};

pub(super) fn check(params: &[Param], body: &Expr) -> Result<(), ProgramError> {
    let mut scope = Scope::default();
    params.iter().for_each(|param| scope.bind(&param.symbol, &param.ty));
    expr(&mut scope, body)
}

/// What each variable in scope stands for.
pub(super) struct Scope<'e, T> {
    meanings: HashMap<&'e Symbol, T>,
    bound: Vec<(&'e Symbol, Option<T>)>,
}

impl<T> Default for Scope<'_, T> {
    fn default() -> Self {
        Scope { meanings: HashMap::new(), bound: Vec::new() }
    }
}

impl<'e, T> Scope<'e, T> {
    pub(super) fn get(&self, symbol: &Symbol) -> Option<&T> {
        self.meanings.get(symbol)
    }

    pub(super) fn bind(&mut self, symbol: &'e Symbol, meaning: T) {
        self.bound.push((symbol, self.meanings.insert(symbol, meaning)));
    }

    /// Ends the last `count` bindings.
    pub(super) fn unbind(&mut self, count: usize) {
        for (symbol, shadowed) in self.bound.drain(self.bound.len() - count..).rev() {
            match shadowed {
                Some(meaning) => self.meanings.insert(symbol, meaning),
                None => self.meanings.remove(symbol),
            };
        }
    }
}

impl Kind {
    /// The parameters that are in scope in the last child alone.
    pub(super) fn lambda_params(&self) -> &[Param] {
        match self {
            Kind::For(l) => &l.body.params,
            Kind::Iterate(_, step) => &step.params,
            Kind::Sort(_, order) => &order.params,
            _ => &[],
        }
    }
}

fn expr<'e>(scope: &mut Scope<'e, &'e Type>, node: &'e Expr) -> Result<(), ProgramError> {
    let refusal = |message| ProgramError::new(message, node.span());
    let own_type = || typing::type_of(node.kind()).map(drop).map_err(refusal);
    with_stack(|| match node.kind() {
        Kind::Var(symbol, ty) => variable(symbol, ty, scope.get(symbol).copied()).map_err(refusal),
        Kind::Apply(_, operands) => operands.iter().try_for_each(|operand| expr(scope, operand)),
        Kind::Let(bindings, body) => {
            for binding in bindings {
                expr(scope, &binding.value)?;
                scope.bind(&binding.symbol, binding.value.ty());
            }
            expr(scope, body).map(|()| scope.unbind(bindings.len()))
        }
        kind => {
            let (children, params) = (kind.children(), kind.lambda_params());
            let Some((last, others)) = children.split_last() else { return Ok(()) };
            others.iter().try_for_each(|child| expr(scope, child))?;
            // Such a parameter spoils the body, but the cause is in this node.
            if params.iter().any(|param| known(&param.ty).is_err()) {
                own_type()?;
            }
            params.iter().for_each(|param| scope.bind(&param.symbol, &param.ty));
            expr(scope, last).map(|()| scope.unbind(params.len()))
        }
    })?;
    if matches!(node.ty(), Type::Unknown) { own_type() } else { Ok(()) }
}

fn variable(symbol: &Symbol, used: &Type, declared: Option<&Type>) -> Result<(), String> {
    match (used, declared) {
        (_, None) => Err(format!("`{}` is not in scope", symbol.name())),
        (Type::Struct(used), Some(Type::Struct(declared))) if Arc::ptr_eq(used, declared) => Ok(()),
        (_, Some(declared)) if used == declared => Ok(()),
        (_, Some(declared)) => {
            within_limits(used)?;
            Err(format!("`{}` is used as {used}, but is bound as {declared}", symbol.name()))
        }
    }
}

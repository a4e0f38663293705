//! A whole program, checked and numbered.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{
    Binding, Builder, ErrorKind, Expr, Kind, Lambda, Loop, Param, ProgramError, RunError, Symbol, Type,
    Value, check, with_stack,
};

/// `|params| body`, known to be well typed.
///
/// Each variable is bound once, and numbered in order, so programs that differ only in names are equal.
///
/// A program *streams* if its first parameter is a builder or a struct of them, which its body gives back.
/// Those builders are [`State`](crate::State)s.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    params: Arc<[Param]>,
    body: Expr,
}

impl Program {
    /// Checks a program.
    pub fn new(params: Vec<Param>, body: Expr) -> Result<Program, ProgramError> {
        check::check(&params, &body)?;
        let mut numbering = Numbering::default();
        let params = params.iter().map(|param| numbering.param(param)).collect();
        Ok(Program { params, body: numbering.expr(&body) })
    }

    /// All its parameters.
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// Its body.
    pub fn body(&self) -> &Expr {
        &self.body
    }

    /// The type of its body.
    pub fn result_type(&self) -> &Type {
        self.body.ty()
    }

    /// The parameter that holds the states, if it streams.
    pub fn state_param(&self) -> Option<&Param> {
        self.params.first().filter(|param| param.ty.is_builder())
    }

    /// The builders of the states that a step takes, in order.
    pub fn states(&self) -> Vec<&Builder> {
        let leaves = self.state_param().into_iter().flat_map(|param| param.ty.leaves());
        leaves
            .filter_map(|leaf| if let Type::Builder(builder) = leaf { Some(&**builder) } else { None })
            .collect()
    }

    /// The parameters that take arguments: all but the states.
    pub fn value_params(&self) -> &[Param] {
        &self.params[usize::from(self.state_param().is_some())..]
    }

    /// Checks that there is an argument that fits each of [`value_params`](Self::value_params).
    pub fn check_arguments(&self, arguments: &[Value<'_>]) -> Result<(), RunError> {
        let params = self.value_params();
        let problem = match params.iter().zip(arguments).find(|(param, argument)| !argument.fits(&param.ty)) {
            _ if params.len() != arguments.len() => {
                format!("the program takes {} arguments, but got {}", params.len(), arguments.len())
            }
            Some((param, _)) => format!("`{}` must have type {}", param.symbol.name(), param.ty),
            None => return Ok(()),
        };
        Err(RunError::new(ErrorKind::InvalidArgument, problem))
    }
}

/// Gives each binder the next number, also where an expression is shared or a symbol is bound twice.
#[derive(Default)]
struct Numbering {
    count: usize,
    scope: HashMap<Symbol, Symbol>,
    shadowed: Vec<(Symbol, Symbol)>,
}

impl Numbering {
    fn bind(&mut self, symbol: &Symbol) -> Symbol {
        let numbered = symbol.renumbered(self.count);
        self.count += 1;
        if let Some(outer) = self.scope.insert(symbol.clone(), numbered.clone()) {
            self.shadowed.push((symbol.clone(), outer));
        }
        numbered
    }

    fn param(&mut self, param: &Param) -> Param {
        Param { symbol: self.bind(&param.symbol), ty: param.ty.clone() }
    }

    fn lambda<const N: usize>(&mut self, lambda: &Lambda<N>) -> Lambda<N> {
        Lambda {
            params: lambda.params.each_ref().map(|param| self.param(param)),
            body: self.expr(&lambda.body),
        }
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        let outer = self.shadowed.len();
        let kind = with_stack(|| match expr.kind() {
            Kind::Var(symbol, ty) => Kind::Var(self.scope[symbol].clone(), ty.clone()),
            Kind::Let(bindings, body) => {
                let number =
                    |old: &Binding| Binding { value: self.expr(&old.value), symbol: self.bind(&old.symbol) };
                Kind::Let(bindings.iter().map(number).collect(), self.expr(body))
            }
            Kind::For(l) => Kind::For(Box::new(Loop {
                iters: l.iters.iter().map(|iter| iter.map(&mut |child| self.expr(child))).collect(),
                stepping: l.stepping,
                builder: self.expr(&l.builder),
                body: self.lambda(&l.body),
            })),
            Kind::Iterate(first, step) => Kind::Iterate(self.expr(first), Box::new(self.lambda(step))),
            Kind::Sort(vector, order) => Kind::Sort(self.expr(vector), Box::new(self.lambda(order))),
            kind => kind.map_children(|child| self.expr(child)),
        });
        self.scope.extend(self.shadowed.drain(outer..).rev());
        expr.with_kind(kind)
    }
}

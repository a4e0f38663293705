//! Turns the parser's tree into expressions.
//!
//! An expression gets its type when it is made, but a `?` may be settled only by what comes later. So a program
//! that has any is read twice: first to [infer](super::infer) them, and then with their types in place.

mod lambdas;

use std::collections::HashMap;
use std::sync::Arc;

use super::infer::{Inference, Term, has_hole};
use super::macros::{Names, Site};
use super::parse::{Form, HostName, MAX_NESTING, Source};
use super::spelling::operator;
use super::{Parsed, Request, Resolver};
use crate::check::{self, too_deep};
use crate::{
    Annotations, BinaryOp, Binding, Expr, HostFunction, Kind, LazyOp, Op, Param, ProgramError, Scalar, Span,
    Symbol, Type, build, typing, with_stack,
};

/// An expression, and its type as far as it is known. If that is not far enough, the expression's own type is
/// [`Type::Unknown`].
struct Typed {
    expr: Expr,
    term: Term,
}

struct Elaborator<'t> {
    names: Names<'t>,
    inference: Inference,
    /// On the first reading: each type that has a `?`.
    holes: Vec<(Term, Span)>,
    /// On the second reading: what those turned out to be.
    solutions: std::vec::IntoIter<Type>,
    resolver: &'t dyn Resolver,
    functions: HashMap<(&'t HostName, Vec<Type>), Arc<HostFunction>>,
    depth: usize,
}

pub(super) fn program<'t>(source: &'t Source<'t>, resolver: &'t dyn Resolver) -> Parsed<(Vec<Param>, Expr)> {
    let mut elaborator = Elaborator {
        names: Names::new(source),
        inference: Inference::default(),
        holes: Vec::new(),
        solutions: Vec::new().into_iter(),
        resolver,
        functions: HashMap::new(),
        depth: 0,
    };
    let program = elaborator.program(Site::root(source))?;
    if elaborator.holes.is_empty() {
        return Ok(program);
    }
    let solutions = elaborator.inference.solve(&elaborator.holes)?.into_iter();
    Elaborator { names: Names::new(source), inference: Inference::default(), solutions, ..elaborator }
        .program(Site::root(source))
}

fn is_open(expr: &Expr) -> bool {
    matches!(expr.ty(), Type::Unknown)
}

fn spanned(kind: Kind, site: Site<'_>) -> Expr {
    Expr::with_details(kind, Annotations::new(), Some(site.span()))
}

impl<'t> Elaborator<'t> {
    fn program(&mut self, root: Site<'t>) -> Parsed<(Vec<Param>, Expr)> {
        let root = self.names.expand(root)?;
        let Form::Lambda(parameters) = root.form() else { return Ok((vec![], self.expr(root)?.expr)) };
        let mut params = Vec::new();
        for (index, parameter) in parameters.iter().enumerate() {
            let (ty, term) = self.written(parameter.ty.as_ref().unwrap_or(&Type::Unknown), parameter.span)?;
            if !has_hole(&ty) {
                check::parameter(index, parameter.name, &ty)
                    .map_err(|why| ProgramError::new(why, parameter.span))?;
            }
            params.push(Param::new(parameter.name, ty));
            self.names.bind(root, parameter.name, params[index].symbol.clone(), term);
        }
        Ok((params, self.expr(root.child(0))?.expr))
    }

    /// A type from the text. On the second reading it has no `?`.
    fn written(&mut self, ty: &Type, span: Span) -> Parsed<(Type, Term)> {
        self.inference.check_size(span)?;
        let Some(ty) = (if has_hole(ty) { self.solutions.next() } else { Some(ty.clone()) }) else {
            let term = self.inference.written(ty);
            self.holes.push((term, span));
            return Ok((ty.clone(), term));
        };
        Ok((ty.clone(), self.inference.known(ty)))
    }

    fn type_of(&mut self, term: Term) -> Type {
        self.inference.solution(term).unwrap_or(Type::Unknown)
    }

    /// Stands for an expression that has a `?` inside, on the first reading. If its type is known by now, what
    /// uses it is checked at once, and an error there is not mistaken for a failure of inference.
    fn stand_in(&mut self, term: Term, site: Site<'t>) -> Typed {
        Typed { expr: spanned(Kind::Var(Symbol::fresh(""), self.type_of(term)), site), term }
    }

    /// A new expression. `infer` gives its type if those of its parts are not known yet.
    fn node(
        &mut self,
        kind: Kind,
        site: Site<'t>,
        infer: impl FnOnce(&mut Inference) -> Term,
    ) -> Parsed<Typed> {
        let expr = spanned(kind, site);
        if !is_open(&expr) {
            return Ok(Typed { term: self.inference.known(expr.ty().clone()), expr });
        }
        let has_own_hole = matches!(expr.kind(), Kind::Apply(op, _) if typing::written_type(op).is_some_and(|ty| has_hole(&ty)));
        if !has_own_hole && !expr.kind().children().into_iter().any(is_open) {
            typing::type_of(expr.kind()).map_err(|message| site.error(message))?;
        }
        let term = infer(&mut self.inference);
        Ok(self.stand_in(term, site))
    }

    fn expr(&mut self, site: Site<'t>) -> Parsed<Typed> {
        if self.depth == MAX_NESTING {
            return Err(site.error(too_deep()));
        }
        self.names.spend(1, site)?;
        self.inference.check_size(site.span())?;
        self.depth += 1;
        let site = self.names.expand(site)?;
        let typed = with_stack(|| self.form(site))?;
        self.depth -= 1;
        Ok(typed)
    }

    fn all(&mut self, sites: impl Iterator<Item = Site<'t>>) -> Parsed<Vec<Typed>> {
        sites.map(|site| self.expr(site)).collect()
    }

    fn form(&mut self, site: Site<'t>) -> Parsed<Typed> {
        match site.form() {
            Form::Literal(literal) => self.node(Kind::Literal(*literal), site, Inference::open),
            Form::Str(bytes) => self.node(Kind::Str(bytes.clone()), site, Inference::open),
            Form::Name(name) => {
                let (symbol, term) = self.names.variable(site, name)?;
                Ok(Typed { expr: spanned(Kind::Var(symbol, self.type_of(term)), site), term })
            }
            Form::Let(names) => self.bindings(names, site),
            Form::Lambda(_) => Err(site.error(
                "a function is not a value: it can only be called, or be an argument of a loop, a sort or a macro",
            )),
            Form::Call => self.call(site),
            Form::Apply(op) => {
                let operands = self.all(site.children())?;
                self.apply(op.clone(), operands, site)
            }
            Form::Lazy(op) => self.lazy(*op, [site.child(0), site.child(1)], site),
            Form::Host(name) => self.host_call(name, site),
            Form::Ascribe(ty) => {
                let typed = self.expr(site.child(0))?;
                self.ascribe(typed, ty, site)
            }
            Form::Annotate(annotations) => {
                let Typed { expr, term } = self.expr(site.child(0))?;
                let all = expr.annotations().clone().into_iter().chain(annotations.clone()).collect();
                Ok(Typed { expr: Expr::with_details(expr.kind().clone(), all, expr.span()), term })
            }
        }
    }

    fn bindings(&mut self, names: &[&'t str], site: Site<'t>) -> Parsed<Typed> {
        let mut bindings = Vec::new();
        for (name, value) in names.iter().zip(site.children()) {
            let Typed { expr, term } = self.expr(value)?;
            let binding = Binding::new(name, expr);
            self.names.bind(site, name, binding.symbol.clone(), term);
            bindings.push(binding);
        }
        let Typed { expr, term } = self.expr(site.child(names.len()))?;
        names.iter().for_each(|name| self.names.unbind(site, name));
        Ok(Typed { expr: spanned(Kind::Let(bindings, expr), site), term })
    }

    /// Weld's strings are vectors of `i8`, so a string literal may stand for one.
    fn text_as_bytes(&mut self, expr: &Expr, site: Site<'t>) -> Parsed<Expr> {
        let Kind::Str(bytes) = expr.kind() else { return Ok(expr.clone()) };
        self.names.spend(bytes.len(), site)?;
        let items = bytes.iter().map(|byte| build::literal(*byte as i8)).collect();
        Ok(expr.with_kind(Kind::Apply(Op::MakeVector(Scalar::I8.into()), items)))
    }

    fn ascribe(&mut self, mut typed: Typed, ty: &Type, site: Site<'t>) -> Parsed<Typed> {
        let (ty, term) = self.written(ty, site.span())?;
        if ty == Type::vec(Scalar::I8) {
            typed.expr = self.text_as_bytes(&typed.expr, site)?;
        }
        if is_open(&typed.expr) || has_hole(&ty) {
            self.inference.unify(typed.term, term, site.span());
            return Ok(self.stand_in(term, site));
        }
        if *typed.expr.ty() != ty {
            return Err(site.error(format!("this is {}, but is said to be {ty}", typed.expr.ty())));
        }
        Ok(Typed { expr: typed.expr, term })
    }

    fn call(&mut self, site: Site<'t>) -> Parsed<Typed> {
        let Some(name) = self.names.callee(site) else { return self.call_lambda(site) };
        match name {
            "if" => self.branches(site.arguments(name)?, site),
            "coalesce" => self.lazy(LazyOp::Coalesce, site.arguments(name)?, site),
            "for" => self.for_loop(site.arguments(name)?, site),
            "iterate" => self.iterate(site.arguments(name)?, site),
            "sort" => self.sort(site.arguments(name)?, site),
            "zip" | "iter" | "rangeiter" | "simditer" | "fringeiter" => {
                Err(site.error(format!("`{name}` can only be what a `for` runs over")))
            }
            _ => {
                let unknown = || site.child(0).error(format!("there is no operator or macro `{name}`"));
                let (op, operands) =
                    (operator(name).ok_or_else(unknown)?, self.all(site.children().skip(1))?);
                self.apply(op, operands, site)
            }
        }
    }

    fn branches(&mut self, [condition, then, otherwise]: [Site<'t>; 3], site: Site<'t>) -> Parsed<Typed> {
        let (condition, then, otherwise) = (self.expr(condition)?, self.expr(then)?, self.expr(otherwise)?);
        self.node(Kind::If(condition.expr, then.expr, otherwise.expr), site, |inference| {
            inference.unify(otherwise.term, then.term, site.span());
            then.term
        })
    }

    fn lazy(&mut self, op: LazyOp, [left, right]: [Site<'t>; 2], site: Site<'t>) -> Parsed<Typed> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        let typed_alike = if op == LazyOp::Coalesce { Op::ValueOr } else { Op::Binary(BinaryOp::And) };
        self.node(Kind::Lazy(op, left.expr, right.expr), site, |inference| {
            inference.apply(typed_alike, vec![left.term, right.term], None, site.span())
        })
    }

    /// `op` with the type that it carries filled in, and that type's term.
    fn complete(&mut self, op: Op, operands: &[Expr], span: Span) -> Parsed<(Op, Option<Term>)> {
        if let (Op::MakeVector(_), [first, ..]) = (&op, operands) {
            return Ok((Op::MakeVector(first.ty().clone()), None));
        }
        let Some(ty) = typing::written_type(&op) else { return Ok((op, None)) };
        let (ty, term) = self.written(&ty, span)?;
        let op = match (op, ty) {
            (Op::MakeVector(_), Type::Vec(element)) => Op::MakeVector(Type::clone(&element)),
            (Op::None(_), Type::Opt(inner)) => Op::None(Type::clone(&inner)),
            (Op::Raise(_, kind, message), ty) => Op::Raise(ty, kind, message),
            (Op::Deserialize(_), ty) => Op::Deserialize(ty),
            (Op::NewBuilder(_), Type::Builder(builder)) => Op::NewBuilder(builder),
            (op, _) => op,
        };
        Ok((op, Some(term)))
    }

    fn apply(&mut self, op: Op, operands: Vec<Typed>, site: Site<'t>) -> Parsed<Typed> {
        let (mut operands, terms): (Vec<Expr>, Vec<Term>) =
            operands.into_iter().map(|o| (o.expr, o.term)).unzip();
        let (op, written) = self.complete(op, &operands, site.span())?;
        let is_text = |operand: &Expr| matches!(operand.kind(), Kind::Str(_));
        let bytes = Type::vec(Scalar::I8);
        let fits = |text: &Type| {
            let types: Vec<&Type> = operands.iter().map(|o| if is_text(o) { text } else { o.ty() }).collect();
            typing::apply(&op, &types).is_ok()
        };
        if operands.iter().any(is_text) && !fits(&Type::Str) && fits(&bytes) {
            operands =
                operands.iter().map(|operand| self.text_as_bytes(operand, site)).collect::<Parsed<_>>()?;
        }
        self.node(Kind::Apply(op.clone(), operands), site, |inference| {
            inference.apply(op, terms, written, site.span())
        })
    }

    fn host_call(&mut self, host: &'t HostName, site: Site<'t>) -> Parsed<Typed> {
        let operands = self.all(site.children())?;
        let HostName { name, place, result } = host;
        result.iter().try_for_each(check::types::well_formed).map_err(|why| site.error(why))?;
        if operands.iter().any(|operand| is_open(&operand.expr)) {
            let term = self.inference.written(result.as_ref().unwrap_or(&Type::Unknown));
            return Ok(self.stand_in(term, site));
        }
        let key = (host, operands.iter().map(|operand| operand.expr.ty().clone()).collect::<Vec<_>>());
        let request = Request { name, place: *place, arguments: &key.1, result: result.as_ref() };
        let function = self.functions.get(&key).cloned().or_else(|| self.resolver.resolve(&request));
        let function = function.ok_or_else(|| site.error(format!("there is no host function `{name}`")))?;
        self.functions.insert(key, function.clone());
        let typed = self.apply(Op::Call(function.clone()), operands, site)?;
        match (result, &function.signature().result) {
            (Some(wanted), found) if wanted != found => {
                Err(site.error(format!("`{name}` gives {found}, not {wanted}")))
            }
            _ => Ok(typed),
        }
    }
}

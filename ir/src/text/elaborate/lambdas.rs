//! The forms that take a function: loops, sorts and calls.

use super::{Elaborator, Typed, is_open, spanned};
use crate::text::Parsed;
use crate::text::infer::{Term, has_hole};
use crate::text::macros::{Site, counted};
use crate::text::parse::{Form, Parameter};
use crate::{
    BinaryOp, Binding, Iter, Kind, Lambda, Loop, Op, Param, ProgramError, Range, Stepping, Symbol, Type,
    typing,
};

/// A lambda in the text.
#[derive(Clone, Copy)]
struct Function<'t> {
    params: &'t [Parameter<'t>],
    site: Site<'t>,
}

impl<'t> Elaborator<'t> {
    fn function(&mut self, site: Site<'t>) -> Parsed<Function<'t>> {
        let site = self.names.expand(site)?;
        match site.form() {
            Form::Lambda(params) => Ok(Function { params, site }),
            _ => Err(site.error("expected a function, such as `|x| x`")),
        }
    }

    /// The body of a function whose parameters stand for these variables.
    fn body(&mut self, function: Function<'t>, variables: &[(Symbol, Term)]) -> Parsed<Typed> {
        let Function { params, site } = function;
        if params.len() != variables.len() {
            let wanted = counted(variables.len(), "parameter");
            return Err(site.error(format!("this function must have {wanted}, not {}", params.len())));
        }
        for (param, (symbol, term)) in params.iter().zip(variables) {
            if let Some(ty) = &param.ty {
                let (declared, declared_term) = self.written(ty, param.span)?;
                self.inference.unify(*term, declared_term, param.span);
                if let Some(found) = self.inference.solution(*term)
                    && !has_hole(&declared)
                    && found != declared
                {
                    let message =
                        format!("the parameter `{}` is {declared}, but must be {found}", param.name);
                    return Err(ProgramError::new(message, param.span));
                }
            }
            self.names.bind(site, param.name, symbol.clone(), *term);
        }
        let body = self.expr(site.child(0))?;
        params.iter().for_each(|param| self.names.unbind(site, param.name));
        Ok(body)
    }

    /// A function whose parameters have these types, and the term of its result.
    fn lambda<const N: usize>(
        &mut self,
        function: Function<'t>,
        terms: [Term; N],
    ) -> Parsed<(Lambda<N>, Term)> {
        let name = |index: usize| function.params.get(index).map_or("", |param| param.name);
        let variables: [_; N] = std::array::from_fn(|index| (Symbol::fresh(name(index)), terms[index]));
        let Typed { expr: body, term } = self.body(function, &variables)?;
        let params = variables.map(|(symbol, term)| Param { symbol, ty: self.type_of(term) });
        Ok((Lambda { params, body }, term))
    }

    /// `function(arguments)` binds each argument with a `let`, unless it is a variable already.
    pub(super) fn call_lambda(&mut self, site: Site<'t>) -> Parsed<Typed> {
        let function = self.function(site.child(0))?;
        let (mut bindings, mut variables) = (Vec::new(), Vec::new());
        for (index, Typed { expr, term }) in self.all(site.children().skip(1))?.into_iter().enumerate() {
            if let Kind::Var(symbol, _) = expr.kind()
                && expr.annotations().is_empty()
            {
                variables.push((symbol.clone(), term));
            } else {
                let binding = Binding::new(function.params.get(index).map_or("", |param| param.name), expr);
                variables.push((binding.symbol.clone(), term));
                bindings.push(binding);
            }
        }
        let Typed { expr, term } = self.body(function, &variables)?;
        Ok(Typed { expr: spanned(Kind::Let(bindings, expr), site), term })
    }

    fn range(&mut self, bounds: [Site<'t>; 3]) -> Parsed<Range> {
        let mut bound = |site: Site<'t>| {
            let (bound, index) = (self.expr(site)?, self.inference.known(Type::I64));
            if !is_open(&bound.expr) {
                typing::bound(&bound.expr).map_err(|message| site.error(message))?;
            }
            self.inference.unify(bound.term, index, site.span());
            Parsed::Ok(bound.expr)
        };
        Ok(Range { start: bound(bounds[0])?, end: bound(bounds[1])?, stride: bound(bounds[2])? })
    }

    /// An iterator, how it steps, and the term of its element.
    fn iter(&mut self, site: Site<'t>) -> Parsed<(Iter, Stepping, Term)> {
        let site = self.names.expand(site)?;
        let index = self.inference.known(Type::I64);
        let (name, stepping) = match self.names.callee(site) {
            Some(name @ "rangeiter") => {
                return Ok((Iter::Range(self.range(site.arguments(name)?)?), Stepping::Each, index));
            }
            name @ Some("iter") => (name, Stepping::Each),
            name @ Some("simditer") => (name, Stepping::Simd),
            name @ Some("fringeiter") => (name, Stepping::Fringe),
            _ => (None, Stepping::Each),
        };
        let (data, range) = match name {
            None => (self.expr(site)?, None),
            Some(name) if let Ok([data]) = site.arguments(name) => (self.expr(data)?, None),
            Some(name) => {
                let [data, start, end, stride] = site.arguments(name)?;
                (self.expr(data)?, Some(self.range([start, end, stride])?))
            }
        };
        let iter = Iter::Elements(self.text_as_bytes(&data.expr, site)?, range);
        let element = if iter.children().any(is_open) {
            let element = self.inference.apply(Op::Lookup, vec![data.term, index], None, site.span());
            match stepping {
                Stepping::Simd => self.inference.apply(Op::Broadcast, vec![element], None, site.span()),
                Stepping::Each | Stepping::Fringe => element,
            }
        } else {
            let element = typing::element_of(std::slice::from_ref(&iter), stepping);
            self.inference.known(element.map_err(|message| site.error(message))?)
        };
        Ok((iter, stepping, element))
    }

    /// What a loop runs over, how it steps, and the term of its element.
    fn iters(&mut self, site: Site<'t>) -> Parsed<(Vec<Iter>, Stepping, Term)> {
        let site = self.names.expand(site)?;
        if self.names.callee(site) != Some("zip") {
            return self.iter(site).map(|(iter, stepping, element)| (vec![iter], stepping, element));
        }
        let (iters, steppings, elements): (Vec<_>, Vec<_>, Vec<_>) =
            site.children().skip(1).map(|iter| self.iter(iter)).collect::<Parsed<_>>()?;
        match steppings[..] {
            [] | [_] => Err(site.error("`zip` takes at least 2 arguments")),
            [first, ..] if steppings.iter().all(|stepping| *stepping == first) => {
                Ok((iters, first, self.inference.record(elements)))
            }
            _ => Err(site.error("`simditer` and `fringeiter` can only be zipped with their own kind")),
        }
    }

    pub(super) fn for_loop(&mut self, [over, builder, body]: [Site<'t>; 3], site: Site<'t>) -> Parsed<Typed> {
        let (iters, stepping, element) = self.iters(over)?;
        let (Typed { expr: builder, term }, function) = (self.expr(builder)?, self.function(body)?);
        let index = self.inference.known(Type::I64);
        let (body, result) = self.lambda(function, [term, index, element])?;
        self.node(Kind::For(Box::new(Loop { iters, stepping, builder, body })), site, |inference| {
            inference.unify(result, term, site.span());
            term
        })
    }

    pub(super) fn iterate(&mut self, [first, step]: [Site<'t>; 2], site: Site<'t>) -> Parsed<Typed> {
        let (Typed { expr: first, term }, function) = (self.expr(first)?, self.function(step)?);
        let (step, result) = self.lambda(function, [term])?;
        self.node(Kind::Iterate(first, Box::new(step)), site, |inference| {
            let again = inference.known(Type::BOOL);
            let wanted = inference.record(vec![term, again]);
            inference.unify(result, wanted, site.span());
            term
        })
    }

    pub(super) fn sort(&mut self, [vector, order]: [Site<'t>; 2], site: Site<'t>) -> Parsed<Typed> {
        let (Typed { expr: vector, term }, function) = (self.expr(vector)?, self.function(order)?);
        if !is_open(&vector) {
            typing::sorted_element(&vector).map_err(|message| site.error(message))?;
        }
        let element = self.inference.open();
        let wanted = self.inference.vec(element);
        self.inference.unify(term, wanted, site.span());
        let order = match function.params {
            [param] => self.order_by_key(function, param.name, element)?,
            _ => self.lambda(function, [element; 2])?.0,
        };
        self.node(Kind::Sort(vector, Box::new(order)), site, |_| term)
    }

    /// `|x, y| compare(key(x), key(y))`.
    fn order_by_key(&mut self, key: Function<'t>, name: &str, element: Term) -> Parsed<Lambda<2>> {
        let symbols = [Symbol::fresh(name), Symbol::fresh(name)];
        let keys = symbols
            .iter()
            .map(|symbol| self.body(key, &[(symbol.clone(), element)]))
            .collect::<Parsed<_>>()?;
        let body = self.apply(Op::Binary(BinaryOp::Compare), keys, key.site)?.expr;
        Ok(Lambda { params: symbols.map(|symbol| Param { symbol, ty: self.type_of(element) }), body })
    }
}

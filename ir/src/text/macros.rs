//! Says what names mean, and expands macros.
//!
//! No text is ever substituted. Each expansion has a frame of names of its own, and an argument is read in the
//! frame of the call, where it was written. So macros are hygienic.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Parsed;
use super::infer::Term;
use super::parse::{self, Form, Macro, Source, Syntax};
use crate::limits::MAX_EXPANSION;
use crate::{ProgramError, Span, Symbol};

static STANDARD: LazyLock<Source<'static>> =
    LazyLock::new(|| parse::source(include_str!("standard.weld")).expect("the standard macros parse"));

/// Some syntax, and the frame in which it is read.
#[derive(Clone, Copy)]
pub(super) struct Site<'t> {
    syntax: &'t Syntax<'t>,
    frame: usize,
    /// Inside a standard macro, whose text the user cannot see: the place of its call.
    standard_call: Option<Span>,
}

impl<'t> Site<'t> {
    pub(super) fn root(source: &'t Source<'t>) -> Self {
        Site { syntax: &source.body, frame: 0, standard_call: None }
    }

    pub(super) fn form(self) -> &'t Form<'t> {
        &self.syntax.form
    }

    pub(super) fn span(self) -> Span {
        self.standard_call.unwrap_or(self.syntax.span)
    }

    pub(super) fn child(self, index: usize) -> Self {
        Site { syntax: &self.syntax.children[index], ..self }
    }

    pub(super) fn children(self) -> impl ExactSizeIterator<Item = Self> {
        self.syntax.children.iter().map(move |syntax| Site { syntax, ..self })
    }

    pub(super) fn error(self, message: impl Into<String>) -> ProgramError {
        ProgramError::new(message, self.span())
    }

    /// The arguments of a call, of which there must be `N`.
    pub(super) fn arguments<const N: usize>(self, name: &str) -> Parsed<[Self; N]> {
        self.check_count(name, N).map(|()| std::array::from_fn(|index| self.child(index + 1)))
    }

    fn check_count(self, name: &str, wanted: usize) -> Parsed<()> {
        match self.children().len() - 1 {
            found if found == wanted => Ok(()),
            found => Err(self.error(format!("`{name}` takes {}, not {found}", counted(wanted, "argument")))),
        }
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

enum Meaning<'t> {
    Variable(Symbol, Term),
    Argument(Site<'t>),
}

pub(super) struct Names<'t> {
    macros: &'t HashMap<&'t str, Macro<'t>>,
    /// What a name means in a frame. The last meaning shadows the others.
    meanings: HashMap<(usize, &'t str), Vec<Meaning<'t>>>,
    frames: usize,
    steps_left: usize,
}

impl<'t> Names<'t> {
    pub(super) fn new(source: &'t Source<'t>) -> Self {
        Names {
            macros: &source.macros,
            meanings: HashMap::new(),
            frames: 0,
            steps_left: source.size + MAX_EXPANSION,
        }
    }

    fn meaning(&self, site: Site<'t>, name: &'t str) -> Option<&Meaning<'t>> {
        self.meanings.get(&(site.frame, name))?.last()
    }

    pub(super) fn variable(&self, site: Site<'t>, name: &'t str) -> Parsed<(Symbol, Term)> {
        match self.meaning(site, name) {
            Some(Meaning::Variable(symbol, term)) => Ok((symbol.clone(), *term)),
            _ => Err(site.error(format!("`{name}` is not in scope"))),
        }
    }

    pub(super) fn bind(&mut self, site: Site<'t>, name: &'t str, symbol: Symbol, term: Term) {
        self.meanings.entry((site.frame, name)).or_default().push(Meaning::Variable(symbol, term));
    }

    pub(super) fn unbind(&mut self, site: Site<'t>, name: &'t str) {
        self.meanings.get_mut(&(site.frame, name)).and_then(Vec::pop);
    }

    /// The name that a call starts with, unless that stands for a macro's argument.
    pub(super) fn callee(&self, site: Site<'t>) -> Option<&'t str> {
        match site.form() {
            Form::Call if let Form::Name(name) = site.child(0).form() => {
                (!matches!(self.meaning(site, name), Some(Meaning::Argument(_)))).then_some(name)
            }
            _ => None,
        }
    }

    /// What `site` stands for: neither a call of a macro nor the parameter of one.
    pub(super) fn expand(&mut self, mut site: Site<'t>) -> Parsed<Site<'t>> {
        loop {
            site = match site.form() {
                Form::Name(name) if let Some(Meaning::Argument(argument)) = self.meaning(site, name) => {
                    *argument
                }
                _ if let Some(body) = self.enter_macro(site)? => body,
                _ => return Ok(site),
            };
            self.spend(1, site)?;
        }
    }

    /// Counts work against the limit on expansion, which also ends any recursion.
    pub(super) fn spend(&mut self, steps: usize, site: Site<'t>) -> Parsed<()> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(|| {
            site.error(format!("macros expand to more than the limit of {MAX_EXPANSION} expressions"))
        })?;
        Ok(())
    }

    /// The body of the macro that `call` calls, if it calls one. A program's macros hide the built-in names from
    /// it, but not from the standard macros.
    fn enter_macro(&mut self, call: Site<'t>) -> Parsed<Option<Site<'t>>> {
        let Some(name) = self.callee(call) else { return Ok(None) };
        let standard: &'t HashMap<&'t str, Macro<'t>> = &STANDARD.macros;
        let (definition, standard_call) = match (self.macros.get(name), standard.get(name)) {
            (Some(own), _) if call.standard_call.is_none() => (own, None),
            (_, Some(standard)) => (standard, Some(call.span())),
            _ => return Ok(None),
        };
        call.check_count(name, definition.params.len())?;
        self.spend(definition.params.len(), call)?;
        self.frames += 1;
        for (param, argument) in definition.params.iter().zip(call.children().skip(1)) {
            self.meanings.insert((self.frames, param), vec![Meaning::Argument(argument)]);
        }
        Ok(Some(Site { syntax: &definition.body, frame: self.frames, standard_call }))
    }
}

//! Reads a program's text into a tree, in which names are not yet resolved.

use std::collections::HashMap;
use std::sync::Arc;

use super::Parsed;
use super::lex::{Class, Tokens};
use super::parse_type::{BUILDERS, Types};
use super::spelling::{Infix, Level, is_name};
use crate::check::{too_deep, too_large};
use crate::limits::{MAX_DEPTH, MAX_SIZE};
use crate::{
    Annotations, CastMode, ErrorKind, LazyOp, Literal, Op, ProgramError, Span, Type, UnaryOp, with_stack,
};

/// The most levels of text that one expression takes when it is printed: `@(..) (let x = ..; ..)`.
const TEXT_PER_EXPRESSION: usize = 4;
/// The deepest that text may nest. The checker applies the exact limit to what it stands for.
pub(super) const MAX_NESTING: usize = MAX_DEPTH * TEXT_PER_EXPRESSION;

pub(super) struct Syntax<'t> {
    pub form: Form<'t>,
    pub children: Vec<Syntax<'t>>,
    pub span: Span,
}

/// What a node is. The comments list its children.
pub(super) enum Form<'t> {
    Literal(Literal),
    Str(Arc<[u8]>),
    Name(&'t str),
    /// A value for each name, and the body.
    Let(Vec<&'t str>),
    /// The body.
    Lambda(Vec<Parameter<'t>>),
    /// What is called, and the arguments.
    Call,
    /// The operands.
    Apply(Op),
    /// The two operands.
    Lazy(LazyOp),
    /// The arguments.
    Host(Box<HostName>),
    /// What has the type.
    Ascribe(Type),
    /// What has the annotations.
    Annotate(Annotations),
}

pub(super) struct Parameter<'t> {
    pub name: &'t str,
    pub ty: Option<Type>,
    pub span: Span,
}

/// What stands in the brackets of `call` or `cudf`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct HostName {
    pub name: String,
    pub place: Option<usize>,
    pub result: Option<Type>,
}

pub(super) struct Macro<'t> {
    pub params: Vec<&'t str>,
    pub body: Syntax<'t>,
}

pub(super) struct Source<'t> {
    pub macros: HashMap<&'t str, Macro<'t>>,
    pub body: Syntax<'t>,
    /// The count of its nodes.
    pub size: usize,
}

impl Drop for Syntax<'_> {
    fn drop(&mut self) {
        if !self.children.is_empty() {
            with_stack(|| self.children.clear());
        }
    }
}

pub(super) fn source(text: &str) -> Parsed<Source<'_>> {
    let mut parser = Parser { tokens: Tokens::new(text)?, types: Types::default(), depth: 0, size: 0 };
    let mut macros = HashMap::new();
    loop {
        if parser.tokens.eat("type")? {
            parser.types.alias(&mut parser.tokens)?;
        } else if parser.tokens.eat("macro")? {
            let span = parser.tokens.next.span;
            let name = parser.tokens.name()?;
            if macros.insert(name, parser.macro_definition()?).is_some() {
                return Err(ProgramError::new(format!("the macro `{name}` is defined twice"), span));
            }
        } else {
            let body = parser.expr()?;
            return parser.tokens.expect_end().map(|()| Source { macros, body, size: parser.size });
        }
    }
}

impl<'t> Tokens<'t> {
    fn name(&mut self) -> Parsed<&'t str> {
        self.named("a name", |text| is_name(text).then_some(text))
    }

    fn infix(&self) -> Option<(Infix, (Level, Level))> {
        let op = Some(self.next)
            .filter(|next| next.class == Class::Sign)
            .and_then(|next| Infix::from_name(next.text))?;
        Some((op, op.levels()?))
    }
}

struct Parser<'t> {
    tokens: Tokens<'t>,
    types: Types<'t>,
    depth: usize,
    size: usize,
}

impl<'t> Parser<'t> {
    /// A node that reaches from `start` to the last token taken.
    fn node(&mut self, start: Span, form: Form<'t>, children: Vec<Syntax<'t>>) -> Parsed<Syntax<'t>> {
        let span = self.tokens.span_from(start);
        self.size += 1;
        if self.size > MAX_SIZE * TEXT_PER_EXPRESSION {
            return Err(ProgramError::new(too_large(), span));
        }
        Ok(Syntax { form, children, span })
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<Syntax<'t>>) -> Parsed<Syntax<'t>> {
        if self.depth == MAX_NESTING {
            return Err(ProgramError::new(too_deep(), self.tokens.next.span));
        }
        self.depth += 1;
        let syntax = with_stack(|| parse(self));
        self.depth -= 1;
        syntax
    }

    fn ty(&mut self) -> Parsed<Type> {
        self.types.parse(&mut self.tokens)
    }

    fn type_after_colon(&mut self) -> Parsed<Option<Type>> {
        if self.tokens.eat(":")? { self.ty().map(Some) } else { Ok(None) }
    }

    fn macro_definition(&mut self) -> Parsed<Macro<'t>> {
        self.tokens.expect("(")?;
        let params = self.tokens.list(")", Tokens::name)?;
        self.tokens.expect("=")?;
        let body = self.expr()?;
        self.tokens.expect(";").map(|()| Macro { params, body })
    }

    fn expr(&mut self) -> Parsed<Syntax<'t>> {
        self.nested(|parser| match parser.tokens.next.text {
            "let" => parser.bindings(),
            "|" | "||" => parser.lambda(),
            _ => parser.operators(Level::LazyOr),
        })
    }

    fn bindings(&mut self) -> Parsed<Syntax<'t>> {
        let (start, mut names, mut children) = (self.tokens.next.span, Vec::new(), Vec::new());
        while self.tokens.eat("let")? {
            names.push(self.tokens.name()?);
            let ty = self.type_after_colon()?;
            self.tokens.expect("=")?;
            let value = self.expr()?;
            children.push(self.ascribed(value, ty)?);
            self.tokens.expect(";")?;
        }
        children.push(self.expr()?);
        self.node(start, Form::Let(names), children)
    }

    fn lambda(&mut self) -> Parsed<Syntax<'t>> {
        let (bar, mut params) = (self.tokens.take()?, Vec::new());
        while bar.text == "|" && self.tokens.has_item(params.len(), "|")? {
            let start = self.tokens.next.span;
            let (name, ty) = (self.tokens.name()?, self.type_after_colon()?);
            params.push(Parameter { name, ty, span: self.tokens.span_from(start) });
        }
        let body = self.expr()?;
        self.node(bar.span, Form::Lambda(params), vec![body])
    }

    fn ascribed(&mut self, mut syntax: Syntax<'t>, ty: Option<Type>) -> Parsed<Syntax<'t>> {
        match (ty, &mut syntax.form) {
            (None, _) => Ok(syntax),
            // This is how an empty vector is printed, and it needs no inference.
            (Some(Type::Vec(ty)), Form::Apply(Op::MakeVector(element @ Type::Unknown)))
                if syntax.children.is_empty() =>
            {
                *element = Type::clone(&ty);
                Ok(syntax)
            }
            (Some(ty), _) => self.node(syntax.span, Form::Ascribe(ty), vec![syntax]),
        }
    }

    /// Operands joined by operators of at least this level.
    fn operators(&mut self, least: Level) -> Parsed<Syntax<'t>> {
        let start = self.tokens.next.span;
        let (operand, ty) = (self.prefix()?, self.type_after_colon()?);
        let mut left = self.ascribed(operand, ty)?;
        while let Some((op, (own, tighter))) = self.tokens.infix().filter(|(_, (own, _))| *own >= least) {
            self.tokens.take()?;
            let right = self.nested(|parser| parser.operators(tighter))?;
            let form = match op {
                Infix::Strict(op) => Form::Apply(Op::Binary(op)),
                Infix::Lazy(op) => Form::Lazy(op),
            };
            left = self.node(start, form, vec![left, right])?;
            if !op.chains() && self.tokens.infix().is_some_and(|(_, (next, _))| next == own) {
                return Err(ProgramError::new(
                    "comparisons do not chain: add parentheses",
                    self.tokens.next.span,
                ));
            }
        }
        Ok(left)
    }

    fn prefix(&mut self) -> Parsed<Syntax<'t>> {
        let start = self.tokens.next.span;
        let annotations = self.tokens.annotations()?;
        let bare = self.tokens.next.span;
        let mut syntax = match self.tokens.literal(None)? {
            Some(literal) => self.node(bare, Form::Literal(literal), vec![])?,
            None if self.tokens.at("-") || self.tokens.at("!") => {
                let op = self.tokens.named("a sign", UnaryOp::from_name)?;
                let operand = self.nested(Self::prefix)?;
                self.node(bare, Form::Apply(Op::Unary(op)), vec![operand])?
            }
            None => self.primary()?,
        };
        while self.tokens.eat("(")? {
            let children = self.list(vec![syntax], ")")?;
            syntax = self.node(bare, Form::Call, children)?;
        }
        if !annotations.is_empty() {
            syntax = self.node(start, Form::Annotate(annotations), vec![syntax])?;
        }
        while self.tokens.eat(".")? {
            let index =
                self.tokens.named("a field, such as `$0`", |text| text.strip_prefix('$')?.parse().ok())?;
            syntax = self.node(start, Form::Apply(Op::Field(index)), vec![syntax])?;
        }
        Ok(syntax)
    }

    /// `children`, and then the expressions up to `close`.
    fn list(&mut self, mut children: Vec<Syntax<'t>>, close: &str) -> Parsed<Vec<Syntax<'t>>> {
        let given = children.len();
        while self.tokens.has_item(children.len() - given, close)? {
            children.push(self.expr()?);
        }
        Ok(children)
    }

    fn arguments(&mut self) -> Parsed<Vec<Syntax<'t>>> {
        self.tokens.expect("(")?;
        self.list(vec![], ")")
    }

    fn primary(&mut self) -> Parsed<Syntax<'t>> {
        let token = self.tokens.next;
        let has_brackets = token.class == Class::Word && self.tokens.following()?.text == "[";
        let (form, children) = match token.text {
            _ if token.class == Class::Str => (Form::Str(self.tokens.string()?.into()), vec![]),
            _ if self.tokens.eat("(")? => {
                let inner = self.expr()?;
                return self.tokens.expect(")").map(|()| inner);
            }
            _ if self.tokens.eat("{")? => (Form::Apply(Op::MakeStruct), self.list(vec![], "}")?),
            _ if self.tokens.eat("[")? => {
                (Form::Apply(Op::MakeVector(Type::Unknown)), self.list(vec![], "]")?)
            }
            name if (name == "appender" || (has_brackets && BUILDERS.contains(&name)))
                && let Type::Builder(builder) = self.ty()? =>
            {
                let operands = if self.tokens.at("(") { self.arguments()? } else { vec![] };
                (Form::Apply(Op::NewBuilder(builder)), operands)
            }
            _ if has_brackets => self.bracketed()?,
            _ if self.tokens.eat("none")? => (Form::Apply(Op::None(Type::Unknown)), vec![]),
            _ => (
                Form::Name(self.tokens.named("an expression", |text| is_name(text).then_some(text))?),
                vec![],
            ),
        };
        self.node(token.span, form, children)
    }

    /// An operator that has parameters in brackets, and its operands.
    fn bracketed(&mut self) -> Parsed<(Form<'t>, Vec<Syntax<'t>>)> {
        let word = self.tokens.take()?;
        self.tokens.expect("[")?;
        let mut form = match word.text {
            "none" => Form::Apply(Op::None(self.ty()?)),
            "raise" => Form::Apply(Op::Raise(self.ty()?, ErrorKind::Host, "".into())),
            "deserialize" => Form::Apply(Op::Deserialize(self.ty()?)),
            "call" | "cudf" => {
                let mut host = HostName { name: self.tokens.free_text()?, place: None, result: None };
                if word.text == "cudf" {
                    self.tokens.expect(",")?;
                    host.result = Some(self.ty()?);
                } else if self.tokens.eat(",")? {
                    host.place = Some(self.tokens.named("a whole number", |text| text.parse().ok())?);
                }
                Form::Host(Box::new(host))
            }
            name if let Some(mode) = CastMode::from_name(name) => {
                Form::Apply(Op::Cast(mode, self.tokens.scalar()?))
            }
            name => {
                let message =
                    format!("`{name:.40}` takes no brackets: an element is `lookup(vector, index)`");
                return Err(ProgramError::new(message, word.span));
            }
        };
        self.tokens.expect("]")?;
        let operands = match &mut form {
            Form::Apply(Op::None(_)) => vec![],
            Form::Apply(Op::Raise(_, kind, message)) => {
                self.tokens.expect("(")?;
                *kind = self.tokens.named("a kind of error, such as `overflow`", ErrorKind::from_name)?;
                self.tokens.expect(",")?;
                *message = self.tokens.utf8()?.into();
                self.tokens.expect(")").map(|()| vec![])?
            }
            _ => self.arguments()?,
        };
        Ok((form, operands))
    }
}

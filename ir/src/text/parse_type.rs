//! Reads types and annotations.

use std::collections::HashMap;
use std::sync::Arc;

use super::Parsed;
use super::lex::{Class, Tokens};
use super::spelling::is_name;
use crate::check::types::{type_too_deep, within_limits};
use crate::limits::MAX_TYPE_DEPTH;
use crate::{Annotations, Builder, ColumnType, Encoding, Fold, MergeOp, ProgramError, Scalar, Type};

pub(super) const BUILDERS: [&str; 7] =
    ["appender", "batcher", "merger", "dictmerger", "groupmerger", "groupbuilder", "vecmerger"];

fn is_constructor(name: &str) -> bool {
    BUILDERS.contains(&name) || ["simd", "opt", "vec", "column", "dict"].contains(&name)
}

/// Reads types, with the aliases declared so far.
#[derive(Default)]
pub(super) struct Types<'t> {
    aliases: HashMap<&'t str, Type>,
    depth: usize,
}

impl<'t> Types<'t> {
    /// A type that is within the limits. It may have `?`s, and need not be well formed.
    pub(super) fn parse(&mut self, tokens: &mut Tokens<'t>) -> Parsed<Type> {
        // Weld gives hints on builders' types, which do not take part in their equality.
        tokens.annotations()?;
        let start = tokens.next.span;
        if self.depth == MAX_TYPE_DEPTH {
            return Err(ProgramError::new(type_too_deep(), start));
        }
        self.depth += 1;
        let ty = self.form(tokens)?;
        self.depth -= 1;
        within_limits(&ty).map(|()| ty).map_err(|message| ProgramError::new(message, tokens.span_from(start)))
    }

    /// The type that one token stands for.
    fn simple(&self, name: &str) -> Option<Type> {
        match name {
            "?" => Some(Type::Unknown),
            "str" => Some(Type::Str),
            _ => Scalar::from_name(name).map(Type::Scalar),
        }
        .or_else(|| self.aliases.get(name).cloned())
    }

    /// Reads what follows `type`: `name = T;`.
    pub(super) fn alias(&mut self, tokens: &mut Tokens<'t>) -> Parsed<()> {
        let is_new = |name: &&str| self.simple(name).is_none() && !is_constructor(name);
        let name =
            tokens.named("a new name for a type", |name| Some(name).filter(is_new).filter(|n| is_name(n)))?;
        tokens.expect("=")?;
        let ty = self.parse(tokens)?;
        self.aliases.insert(name, ty);
        tokens.expect(";")
    }

    fn form(&mut self, tokens: &mut Tokens<'t>) -> Parsed<Type> {
        let name = tokens.next.text;
        if let Some(ty) = self.simple(name) {
            return tokens.take().map(|_| ty);
        }
        if tokens.eat("{")? {
            return Ok(Type::record(tokens.list("}", |tokens| self.parse(tokens))?));
        }
        if !is_constructor(name) {
            return Err(tokens.expected("a type"));
        }
        tokens.take()?;
        if name == "appender" && !tokens.at("[") {
            return Ok(Builder::Appender(Type::Unknown).into());
        }
        tokens.expect("[")?;
        let ty = match name {
            "simd" => Type::Simd(tokens.scalar()?),
            "opt" => Type::Opt(Arc::new(self.parse(tokens)?)),
            "vec" => Type::vec(self.parse(tokens)?),
            "column" => self.column(tokens)?.into(),
            "dict" => Type::dict(self.before_comma(tokens)?, self.parse(tokens)?),
            "appender" => Builder::Appender(self.parse(tokens)?).into(),
            "batcher" => Builder::Batcher(self.parse(tokens)?).into(),
            "merger" => Builder::Merger(self.fold(tokens)?).into(),
            "dictmerger" => Builder::DictMerger(self.before_comma(tokens)?, self.fold(tokens)?).into(),
            "vecmerger" => Builder::VecMerger(self.fold(tokens)?).into(),
            _ => Builder::GroupMerger(self.before_comma(tokens)?, self.parse(tokens)?).into(),
        };
        tokens.expect("]").map(|()| ty)
    }

    fn before_comma(&mut self, tokens: &mut Tokens<'t>) -> Parsed<Type> {
        let ty = self.parse(tokens)?;
        tokens.expect(",").map(|()| ty)
    }

    fn fold(&mut self, tokens: &mut Tokens<'t>) -> Parsed<Fold> {
        let ty = self.before_comma(tokens)?;
        let op = |tokens: &mut Tokens<'t>| tokens.named("one of `+ * min max & | ^`", MergeOp::from_name);
        let ops = if tokens.eat("{")? { tokens.list("}", op)? } else { vec![op(tokens)?] };
        Ok(Fold::new(ty, &ops))
    }

    fn column(&mut self, tokens: &mut Tokens<'t>) -> Parsed<ColumnType> {
        let nullable = tokens.eat("opt")?;
        if nullable {
            tokens.expect("[")?;
        }
        let mut column = tokens.named("a scalar type or `str`, optional or not", |name| {
            let element = self.simple(name)?;
            ColumnType::of(&if nullable { Type::Opt(Arc::new(element)) } else { element })
        })?;
        if nullable {
            tokens.expect("]")?;
        }
        while column.codes.is_none() && tokens.eat(",")? {
            if column.encoding == Encoding::Views && tokens.eat("offsets32")? {
                column.encoding = Encoding::Offsets32;
            } else if column.encoding == Encoding::Views && tokens.eat("offsets64")? {
                column.encoding = Encoding::Offsets64;
            } else {
                column.codes = Some(tokens.scalar()?);
            }
        }
        Ok(column)
    }
}

impl Tokens<'_> {
    pub(super) fn scalar(&mut self) -> Parsed<Scalar> {
        self.named("a scalar type", Scalar::from_name)
    }

    /// Any number of `@(name: value, ..)`.
    pub(super) fn annotations(&mut self) -> Parsed<Annotations> {
        let mut annotations = Annotations::new();
        while self.eat("@")? {
            self.expect("(")?;
            annotations.extend(self.list(")", |tokens| {
                let name = tokens.free_text()?;
                tokens.expect(":")?;
                Ok((name.into(), tokens.free_text()?.into()))
            })?);
        }
        Ok(annotations)
    }

    /// A word, a string, or a number without its suffix.
    pub(super) fn free_text(&mut self) -> Parsed<String> {
        match self.next.class {
            Class::Word => Ok(self.take()?.text.to_owned()),
            Class::Str => self.utf8(),
            _ => match self.literal(Some(Scalar::I128))? {
                Some(number) => Ok(number.as_float().map_or(number.bits().to_string(), |f| f.to_string())),
                None => Err(self.expected("a word, a number or a string")),
            },
        }
    }
}

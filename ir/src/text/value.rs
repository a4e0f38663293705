//! Values as literals.

use std::fmt;

use super::Parsed;
use super::lex::{Class, Tokens};
use super::spelling::Quoted;
use crate::check::types::well_formed;
use crate::{Column, ColumnType, Literal, ProgramError, SIMD_LANES, Scalar, Type, Value};

impl Value<'static> {
    /// Reads a literal as a value of type `ty`, so numbers need no suffix.
    ///
    /// `[1, none]` is a vector or a column, `{1, "a"}` a struct, `{1: "a"}` a dictionary and
    /// `simd(1, 2, 3, 4)` a `simd` value. An optional is `none`, `some(x)` or just `x`.
    pub fn parse(text: &str, ty: &Type) -> Result<Self, ProgramError> {
        well_formed(ty).map_err(|message| ProgramError::new(message, None))?;
        let mut tokens = Tokens::new(text)?;
        let value = tokens.value(ty)?;
        tokens.expect_end().map(|()| value)
    }
}

impl Tokens<'_> {
    fn value(&mut self, ty: &Type) -> Parsed<Value<'static>> {
        let start = self.next.span;
        let refusal = |tokens: &Self, message| ProgramError::new(message, tokens.span_from(start));
        match ty {
            Type::Scalar(scalar) => self.literal_of(*scalar).map(Value::Scalar),
            Type::Str => Ok(Value::Str(self.string()?.into())),
            Type::Opt(_) if self.eat("none")? => Ok(Value::None),
            Type::Opt(inner) if self.eat("some")? => {
                self.expect("(")?;
                let value = self.value(inner)?;
                self.expect(")").map(|()| value)
            }
            Type::Opt(inner) => self.value(inner),
            Type::Simd(scalar) if self.eat("simd")? => {
                self.expect("(")?;
                let lanes = self.list(")", |tokens| tokens.literal_of(*scalar))?.try_into();
                let lanes: [Literal; SIMD_LANES] =
                    lanes.map_err(|_| refusal(self, format!("{ty} has {SIMD_LANES} lanes")))?;
                Ok(Value::Simd(lanes.into()))
            }
            Type::Struct(types) if self.eat("{")? => {
                let mut fields = Vec::new();
                while self.has_item(fields.len(), "}")? {
                    fields.push(self.value(types.get(fields.len()).ok_or_else(|| self.expected("`}`"))?)?);
                }
                if fields.len() < types.len() {
                    return Err(refusal(self, format!("{ty} has {} fields", types.len())));
                }
                Ok(Value::record(fields))
            }
            Type::Dict(key, value) if self.eat("{")? => Ok(Value::dict(self.list("}", |tokens| {
                let key = tokens.value(key)?;
                tokens.expect(":")?;
                Ok((key, tokens.value(value)?))
            })?)),
            _ if let Some(element) = ty.element() => {
                let items = self.elements(&element)?;
                let column = match (ty, &element) {
                    (Type::Column(column), _) => Some(*column),
                    (_, Type::Scalar(scalar)) if *scalar != Scalar::Bool => ColumnType::of(&element),
                    _ => None,
                };
                let Some(column) = column else { return Ok(Value::vector(items)) };
                let column = Column::from_values(column, &items);
                column.map(Value::from).map_err(|error| refusal(self, error.to_string()))
            }
            _ => Err(self.expected(&format!("a value of type {ty}"))),
        }
    }

    /// A list in brackets, or a string for a list of bytes.
    fn elements(&mut self, element: &Type) -> Parsed<Vec<Value<'static>>> {
        match *element {
            Type::Scalar(byte @ (Scalar::I8 | Scalar::U8)) if self.next.class == Class::Str => {
                let value = |bits: u8| Value::Scalar(Literal::from_bits(byte, bits.into()));
                Ok(self.string()?.into_iter().map(value).collect())
            }
            _ => self.expect("[").and_then(|()| self.list("]", |tokens| tokens.value(element))),
        }
    }

    fn literal_of(&mut self, scalar: Scalar) -> Parsed<Literal> {
        let before = self.clone();
        let literal = self.literal(Some(scalar))?.filter(|literal| literal.ty() == scalar);
        literal.ok_or_else(|| before.expected(&format!("a value of type {scalar}")))
    }
}

fn list<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.into_iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        write(f, item)?;
    }
    f.write_str(close)
}

/// The value as a literal, on one line.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Scalar(literal) => literal.fmt(f),
            Value::Str(bytes) => Quoted(bytes).fmt(f),
            Value::Simd(lanes) => list(f, ["simd(", ")"], lanes.iter(), |f, lane| lane.fmt(f)),
            Value::None => f.write_str("none"),
            Value::Struct(fields) => list(f, ["{", "}"], fields.iter(), |f, field| field.fmt(f)),
            Value::Vector(vector) => list(f, ["[", "]"], vector.iter(), |f, item| match item {
                Ok(item) => item.fmt(f),
                Err(error) => write!(f, "<{error}>"),
            }),
            Value::Dict(dict) => {
                list(f, ["{", "}"], dict.entries().iter(), |f, (key, value)| write!(f, "{key}: {value}"))
            }
        }
    }
}

//! How operators, names and constants are written. The printer and the parser both go by this.

use std::fmt::{self, Write};

use crate::wire::canonical_nan;
use crate::{BinaryOp, CastMode, LazyOp, Literal, Op, Scalar, UnaryOp};

/// How tightly a form binds, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Let,
    LazyOr,
    LazyAnd,
    Or,
    Xor,
    And,
    Equality,
    Order,
    Shift,
    Sum,
    Product,
    Ascription,
    Prefix,
    Postfix,
    Primary,
}

/// An operator that stands between its operands.
#[derive(Clone, Copy, Debug)]
pub(super) enum Infix {
    Strict(BinaryOp),
    Lazy(LazyOp),
}

impl Infix {
    pub(super) fn from_name(name: &str) -> Option<Infix> {
        BinaryOp::from_name(name).map(Infix::Strict).or(LazyOp::from_name(name).map(Infix::Lazy))
    }

    /// Its own level, and the least that its right operand may have. `None` if it is written as a call.
    pub(super) fn levels(self) -> Option<(Level, Level)> {
        use BinaryOp::*;
        Some(match self {
            Infix::Lazy(LazyOp::Or) => (Level::LazyOr, Level::LazyAnd),
            Infix::Lazy(LazyOp::And) => (Level::LazyAnd, Level::Or),
            Infix::Strict(Or) => (Level::Or, Level::Xor),
            Infix::Strict(Xor) => (Level::Xor, Level::And),
            Infix::Strict(And) => (Level::And, Level::Equality),
            Infix::Strict(Eq | Ne) => (Level::Equality, Level::Order),
            Infix::Strict(Lt | Le | Gt | Ge) => (Level::Order, Level::Shift),
            Infix::Strict(Shl | Shr) => (Level::Shift, Level::Sum),
            Infix::Strict(Add | Sub) => (Level::Sum, Level::Product),
            Infix::Strict(Mul | Div | Rem) => (Level::Product, Level::Ascription),
            _ => return None,
        })
    }

    /// Whether `a op b op c` is allowed. Comparisons need parentheses.
    pub(super) fn chains(self) -> bool {
        !matches!(self, Infix::Strict(op) if op.is_comparison())
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Infix::Strict(op) => op.name(),
            Infix::Lazy(op) => op.name(),
        }
    }
}

/// The words that cannot name a variable.
const RESERVED: [&str; 11] =
    ["let", "macro", "type", "true", "false", "none", "appender", "nan", "inf", "nan_f32", "inf_f32"];

/// Whether `text` can name a variable, a macro or a type.
pub(super) fn is_name(text: &str) -> bool {
    is_word(text) && !RESERVED.contains(&text)
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

/// Whether `text` is read as one word.
fn is_word(text: &str) -> bool {
    text.bytes().all(is_word_byte) && text.starts_with(|first: char| !first.is_ascii_digit())
}

/// The operators that are written `name(operands)` and have no parameters of their own.
static PLAIN: [(&str, Op); 17] = [
    ("select", Op::Select),
    ("some", Op::Some),
    ("is_some", Op::IsSome),
    ("value_or", Op::ValueOr),
    ("unwrap", Op::Unwrap),
    ("assert", Op::Assert),
    ("len", Op::Len),
    ("lookup", Op::Lookup),
    ("optlookup", Op::OptLookup),
    ("keyexists", Op::KeyExists),
    ("slice", Op::Slice),
    ("word", Op::Word),
    ("tovec", Op::ToVec),
    ("broadcast", Op::Broadcast),
    ("serialize", Op::Serialize),
    ("merge", Op::Merge),
    ("result", Op::Result),
];

/// The operator that is written `name(operands)`.
pub(super) fn operator(name: &str) -> Option<Op> {
    let plain = PLAIN.iter().find(|(text, _)| *text == name).map(|(_, op)| op.clone());
    plain
        .or_else(|| Scalar::from_name(name).map(|to| Op::Cast(CastMode::Wrapping, to)))
        .or_else(|| UnaryOp::from_name(name).map(Op::Unary))
        .or_else(|| BinaryOp::from_name(name).map(Op::Binary))
}

/// What stands before the operands: `len`, `checked_cast[i32]`, `merger[i64, +]`.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Op::Unary(op) => op.name(),
            Op::Binary(op) => op.name(),
            Op::Cast(CastMode::Wrapping, to) => to.name(),
            Op::Cast(mode, to) => return write!(f, "{mode}[{to}]"),
            Op::Field(index) => return write!(f, ".${index}"),
            Op::None(ty) => return write!(f, "none[{ty}]"),
            Op::Raise(ty, ..) => return write!(f, "raise[{ty}]"),
            Op::Deserialize(ty) => return write!(f, "deserialize[{ty}]"),
            Op::NewBuilder(builder) => return builder.fmt(f),
            Op::Call(function) => return write!(f, "call[{}]", Word(function.name())),
            Op::MakeStruct => "{..}",
            Op::MakeVector(_) => "[..]",
            _ => PLAIN.iter().find(|(_, op)| op == self).map_or("", |(name, _)| name),
        })
    }
}

/// The literal as the text form writes it, to the last bit.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ty, bits) = (self.ty(), self.bits());
        let narrow = if ty == Scalar::F32 { "_f32" } else { "" };
        match (self.as_float(), ty) {
            (Some(_), _) if *self == canonical_nan(ty) => write!(f, "nan{narrow}"),
            (Some(float), _) if float.is_nan() => write!(f, "nan{narrow}({bits:#x})"),
            (Some(float), _) if float.is_infinite() => write!(f, "{float}{narrow}"),
            (Some(float), Scalar::F32) => write!(f, "{:?}f", float as f32),
            (Some(float), _) => write!(f, "{float:?}"),
            (None, Scalar::Bool) => write!(f, "{}", bits != 0),
            (None, Scalar::I32) => write!(f, "{bits}"),
            (None, Scalar::I64) => write!(f, "{bits}L"),
            (None, _) => write!(f, "{bits}{ty}"),
        }
    }
}

/// Bytes as a string literal.
pub(super) struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '\'' => f.write_char(c)?,
                    _ if c.is_alphanumeric() => f.write_char(c)?,
                    _ => c.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii().fmt(f)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        f.write_char('"')
    }
}

/// Any text, in quotes unless it is a word or a small whole number.
pub(super) struct Word<'a>(pub &'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_word(self.0) || self.0.parse::<u64>().is_ok_and(|number| number.to_string() == self.0) {
            f.write_str(self.0)
        } else {
            Quoted(self.0.as_bytes()).fmt(f)
        }
    }
}

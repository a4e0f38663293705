//! Reads scalar literals.

use super::Parsed;
use super::lex::{Class, Token, Tokens};
use crate::wire::canonical_nan;
use crate::{Literal, ProgramError, Scalar};

const SHORT_SUFFIXES: [(&str, Scalar); 7] = [
    ("c", Scalar::I8),
    ("C", Scalar::I8),
    ("si", Scalar::I16),
    ("l", Scalar::I64),
    ("L", Scalar::I64),
    ("f", Scalar::F32),
    ("F", Scalar::F32),
];

fn takes_sign(token: Token<'_>) -> bool {
    token.class == Class::Number || matches!(token.text, "inf" | "inf_f32")
}

impl Tokens<'_> {
    /// The literal that comes next, with its sign, if one does. Without a suffix it has the type `wanted`, or
    /// else `i32` or `f64`.
    pub(super) fn literal(&mut self, wanted: Option<Scalar>) -> Parsed<Option<Literal>> {
        let start = self.next.span;
        let sign = if self.at("-") && takes_sign(self.following()?) { self.take()?.text } else { "" };
        let text = self.next.text;
        let float =
            if text.ends_with("_f32") || wanted == Some(Scalar::F32) { Scalar::F32 } else { Scalar::F64 };
        let literal = match text {
            "true" | "false" => Ok(Literal::from(text == "true")),
            "nan" | "nan_f32" => return self.nan(float).map(Some),
            "inf" | "inf_f32" => float_of(&format!("{sign}inf"), float).ok_or_else(String::new),
            _ if self.next.class == Class::Number => number(sign, text, wanted),
            _ => return Ok(None),
        };
        self.take()?;
        literal.map(Some).map_err(|message| ProgramError::new(message, self.span_from(start)))
    }

    pub(super) fn following(&self) -> Parsed<Token<'_>> {
        let mut ahead = self.clone();
        ahead.take().map(|_| ahead.next)
    }

    /// `nan`, or `nan(0x..)` with all its bits.
    fn nan(&mut self, float: Scalar) -> Parsed<Literal> {
        self.take()?;
        if !self.eat("(")? {
            return Ok(canonical_nan(float));
        }
        let nan = self.named("the bits of a NaN, in hexadecimal", |text| {
            let bits = i128::from(u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()?);
            let nan = Literal::from_bits(float, bits);
            (nan.bits() == bits && nan.as_float()?.is_nan()).then_some(nan)
        })?;
        self.expect(")").map(|()| nan)
    }
}

fn float_of(text: &str, float: Scalar) -> Option<Literal> {
    match float {
        Scalar::F32 => text.parse::<f32>().ok().map(Literal::from),
        _ => text.parse::<f64>().ok().map(Literal::from),
    }
}

fn number(sign: &str, text: &str, wanted: Option<Scalar>) -> Result<Literal, String> {
    let (radix, text_after_prefix) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, text),
    };
    let suffixes = Scalar::ALL.iter().map(|scalar| (scalar.name(), *scalar)).chain(SHORT_SUFFIXES);
    let (digits, suffix) = suffixes
        .filter(|(_, scalar)| scalar.is_integer() || (scalar.is_float() && radix == 10))
        .find_map(|(suffix, scalar)| Some((text_after_prefix.strip_suffix(suffix)?, Some(scalar))))
        .filter(|(digits, _)| !digits.is_empty())
        .unwrap_or((text_after_prefix, None));
    let is_whole = !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
    let wanted =
        wanted.filter(|wanted| if wanted.is_float() { radix == 10 } else { wanted.is_integer() && is_whole });
    let ty = suffix.or(wanted).unwrap_or(if is_whole || radix != 10 { Scalar::I32 } else { Scalar::F64 });
    let signed = format!("{sign}{digits}");
    let malformed = || format!("`{text:.40}` is not a number");
    let in_range = if ty.is_float() {
        let float = float_of(&signed, ty).ok_or_else(malformed)?;
        float.as_float().is_some_and(f64::is_finite).then_some(float)
    } else if is_whole {
        let (least, greatest) = ty.bounds();
        let value =
            i128::from_str_radix(&signed, radix).ok().filter(|value| (least..=greatest).contains(value));
        value.map(|value| Literal::from_bits(ty, value))
    } else {
        return Err(malformed());
    };
    in_range.ok_or_else(|| format!("`{sign}{text:.40}` does not fit {ty}"))
}

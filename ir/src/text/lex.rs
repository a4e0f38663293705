//! Splits text into tokens, as the parser asks for them.

use super::Parsed;
use super::spelling::is_word_byte;
use crate::limits::MAX_TEXT_BYTES;
use crate::{ProgramError, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    Number,
    Str,
    Sign,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub class: Class,
    /// As it is written, with the quotes of a string.
    pub text: &'t str,
    pub span: Span,
}

#[derive(Clone)]
pub(super) struct Tokens<'t> {
    text: &'t str,
    /// The first token that has not been taken.
    pub next: Token<'t>,
    taken_end: u32,
}

const PAIRS: [&[u8]; 8] = [b"==", b"!=", b"<=", b">=", b"&&", b"||", b"<<", b">>"];
const SIGNS: &[u8] = b"()[]{},;:.?@=+-*/%&|^!<>";

fn span_of(start: usize, len: usize) -> Span {
    Span { start: start as u32, end: (start + len) as u32 }
}

fn run_len(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|byte| !belongs(*byte)).unwrap_or(bytes.len())
}

fn number_len(bytes: &[u8]) -> usize {
    let mut len = run_len(bytes, is_word_byte);
    let is_decimal = !bytes.starts_with(b"0x");
    if is_decimal && matches!(bytes[len..], [b'.', b'0'..=b'9', ..]) {
        len += 1 + run_len(&bytes[len + 1..], is_word_byte);
    }
    if is_decimal && matches!(bytes[len - 1..], [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]) {
        len += 1 + run_len(&bytes[len + 1..], is_word_byte);
    }
    len
}

fn string_len(bytes: &[u8]) -> Option<usize> {
    let mut len = 1;
    loop {
        match bytes.get(len)? {
            b'"' => return Some(len + 1),
            b'\\' => len += 2,
            _ => len += 1,
        }
    }
}

/// The first token at or after `start`.
fn scan(text: &str, mut start: usize) -> Parsed<Token<'_>> {
    let (class, len) = loop {
        let rest = &text.as_bytes()[start..];
        match rest {
            [] => break (Class::End, 0),
            [b'#', ..] => start += run_len(rest, |byte| byte != b'\n'),
            [space, ..] if space.is_ascii_whitespace() => start += 1,
            [b'0'..=b'9', ..] => break (Class::Number, number_len(rest)),
            [first, ..] if is_word_byte(*first) => break (Class::Word, run_len(rest, is_word_byte)),
            [b'"', ..] => match string_len(rest) {
                Some(len) => break (Class::Str, len),
                None => return Err(ProgramError::new("this string has no end", span_of(start, 1))),
            },
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => break (Class::Sign, 2),
            [first, ..] if SIGNS.contains(first) => break (Class::Sign, 1),
            _ => {
                let stray = &text[start..text.ceil_char_boundary(start + 1)];
                return Err(ProgramError::new(format!("unexpected {stray:?}"), span_of(start, stray.len())));
            }
        }
    };
    Ok(Token { class, text: &text[start..start + len], span: span_of(start, len) })
}

impl<'t> Tokens<'t> {
    pub(super) fn new(text: &'t str) -> Parsed<Self> {
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("the text is longer than the limit of {MAX_TEXT_BYTES} bytes");
            return Err(ProgramError::new(message, None));
        }
        Ok(Tokens { text, next: scan(text, 0)?, taken_end: 0 })
    }

    pub(super) fn take(&mut self) -> Parsed<Token<'t>> {
        self.taken_end = self.next.span.end;
        let following = scan(self.text, self.taken_end as usize)?;
        Ok(std::mem::replace(&mut self.next, following))
    }

    /// From `start` to the end of the last token taken.
    pub(super) fn span_from(&self, start: Span) -> Span {
        Span { start: start.start, end: self.taken_end }
    }

    pub(super) fn at(&self, text: &str) -> bool {
        self.next.text == text
    }

    /// Takes the next token if it is `text`.
    pub(super) fn eat(&mut self, text: &str) -> Parsed<bool> {
        if self.at(text) { self.take().map(|_| true) } else { Ok(false) }
    }

    pub(super) fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn expect_end(&self) -> Parsed<()> {
        if self.next.class == Class::End { Ok(()) } else { Err(self.expected("the end of the text")) }
    }

    pub(super) fn expected(&self, what: &str) -> ProgramError {
        match self.next.class {
            Class::End => {
                let end = span_of(self.taken_end as usize, 0);
                ProgramError::new(format!("expected {what}, but the text ends"), end)
            }
            _ => ProgramError::new(
                format!("expected {what}, but found `{:.40}`", self.next.text),
                self.next.span,
            ),
        }
    }

    /// Takes the next token, if `read` makes something of it.
    pub(super) fn named<T>(&mut self, what: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Parsed<T> {
        let found = read(self.next.text).ok_or_else(|| self.expected(what))?;
        self.take().map(|_| found)
    }

    /// Moves on in a list that has `count` items so far: whether there is another, or else past `close`.
    /// The last item may have a comma.
    pub(super) fn has_item(&mut self, count: usize, close: &str) -> Parsed<bool> {
        if count > 0 && !self.at(close) && !self.eat(",")? {
            return Err(self.expected(&format!("`,` or `{close}`")));
        }
        Ok(!self.eat(close)?)
    }

    /// The items of a list, up to and past `close`.
    pub(super) fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while self.has_item(items.len(), close)? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The bytes of a string literal.
    pub(super) fn string(&mut self) -> Parsed<Vec<u8>> {
        if self.next.class != Class::Str {
            return Err(self.expected("a string"));
        }
        let Token { text, span, .. } = self.take()?;
        let (mut bytes, mut rest) = (Vec::new(), &text[1..text.len() - 1]);
        while let Some((plain, escape)) = rest.split_once('\\') {
            let Some((byte, len)) = escaped(escape.as_bytes()) else {
                let message = r#"unknown escape: a string may have \n, \r, \t, \0, \\, \" and \xHH"#;
                return Err(ProgramError::new(message, span_of(span.end as usize - escape.len() - 2, 1)));
            };
            bytes.extend(plain.bytes().chain([byte]));
            rest = &escape[len..];
        }
        bytes.extend(rest.bytes());
        Ok(bytes)
    }

    /// A string literal that is UTF-8.
    pub(super) fn utf8(&mut self) -> Parsed<String> {
        let span = self.next.span;
        String::from_utf8(self.string()?).map_err(|_| ProgramError::new("this string must be UTF-8", span))
    }
}

/// The byte that the text after a backslash starts with, and the length of its spelling.
fn escaped(escape: &[u8]) -> Option<(u8, usize)> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    Some(match *escape {
        [b'n', ..] => (b'\n', 1),
        [b'r', ..] => (b'\r', 1),
        [b't', ..] => (b'\t', 1),
        [b'0', ..] => (0, 1),
        [same @ (b'\\' | b'"'), ..] => (same, 1),
        [b'x', high, low, ..] => (digit(high)? << 4 | digit(low)?, 3),
        _ => return None,
    })
}

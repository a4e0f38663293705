//! `LIKE` and `ILIKE` with a constant pattern.

use std::sync::Arc;

use arcweld_ir::{Column, HostFunction, RunError, Type};
use fearless_simd::{Level, Simd, dispatch};
use memchr::memchr;
use memchr::memmem::Finder;

use super::probes::{Probes, UNSURE, WORD_BYTES};
use super::strings::{HIGH_BITS, Strings, starts_char};
use super::{columns, unary_kernel};

/// One place in a pattern.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Token {
    Byte(u8),
    /// `_`.
    AnyChar,
    /// `%`.
    AnyRun,
}

/// The tokens that match just this text.
pub fn exactly(text: &str) -> impl Iterator<Item = Token> {
    text.bytes().map(Token::Byte)
}

/// The tokens of a pattern. A backslash escapes what follows it, and at the end stands for itself.
pub fn parse(pattern: &str) -> Vec<Token> {
    let mut bytes = pattern.bytes();
    let next = || {
        Some(match bytes.next()? {
            b'%' => Token::AnyRun,
            b'_' => Token::AnyChar,
            b'\\' => Token::Byte(bytes.next().unwrap_or(b'\\')),
            byte => Token::Byte(byte),
        })
    };
    std::iter::from_fn(next).collect()
}

/// Whether a string matches the tokens.
pub fn matches(tokens: Vec<Token>) -> Arc<HostFunction> {
    unary_kernel("like", tokens.clone(), (Type::Str, Type::BOOL), || {
        let pattern = Pattern::new(&tokens);
        let sift = pattern.sift();
        move |column: &Column<'_>, rows: &[u32]| {
            let (strings, mut flags) = (Strings::of(column, rows)?, vec![UNSURE; rows.len()]);
            dispatch!(Level::new(), simd => sift.apply(simd, &strings, rows, &mut flags))?;
            // A second pass keeps the branch to the full match from being mispredicted on every row.
            let mut next = 0;
            while let Some(skipped) = memchr(UNSURE, &flags[next..]) {
                next += skipped + 1;
                flags[next - 1] = pattern.matches(strings.get(rows[next - 1])?.bytes()).into();
            }
            columns::of_flags(&flags)
        }
    })
}

/// A pattern that looks at no more than this many bytes at a string's start is matched in one step.
pub const PREFIX_BYTES: usize = size_of::<u128>();

/// What a search for a few bytes says of a pattern, before it is matched.
enum Sift {
    None,
    /// The pattern is a literal between two `%`, which fits the word of these.
    Exact(Probes),
    /// The pattern is any `_`, a literal and a `%`, and takes `len` bytes if the skipped characters are ASCII.
    Prefix {
        word: u128,
        /// Masks for the bytes of the literal, and for the high bits of those before it.
        literal: u128,
        skipped: u128,
        len: usize,
    },
    /// A string that lacks these cannot match.
    Rough(Probes),
    /// The same for either of these.
    RoughPair([Probes; 2]),
}

impl Sift {
    #[inline(always)]
    fn apply<S: Simd>(
        &self,
        simd: S,
        strings: &Strings<'_>,
        rows: &[u32],
        flags: &mut [u8],
    ) -> Result<(), RunError> {
        macro_rules! flag_each {
            (|$text:ident| $flag:expr) => {
                strings.each(
                    rows,
                    #[inline(always)]
                    move |place, $text| flags[place] = $flag,
                )
            };
        }
        match *self {
            Sift::None => Ok(()),
            Sift::Exact(probes) => flag_each!(|text| probes.are_in(simd, text)),
            Sift::Prefix { word, literal, skipped, len } => flag_each!(|text| {
                let head = text.onward.first_chunk().map(|head| u128::from_le_bytes(*head));
                let head = head.filter(|head| head & skipped == 0);
                head.map_or(UNSURE, |head| ((head & literal == word) & (len <= text.len)).into())
            }),
            Sift::Rough(probes) => flag_each!(|text| UNSURE * u8::from(probes.are_in(simd, text) != 0)),
            Sift::RoughPair([first, second]) => flag_each!(|text| {
                UNSURE * u8::from((first.are_in(simd, text) != 0) & (second.are_in(simd, text) != 0))
            }),
        }
    }
}

/// Whether a string matches a pattern of ASCII characters, in any case.
pub fn matches_any_case(pattern: &str) -> Arc<HostFunction> {
    let tokens = parse(&pattern.to_ascii_lowercase());
    unary_kernel("ilike", tokens.clone(), (Type::Str, Type::BOOL), || {
        let pattern = Pattern::new(&tokens);
        move |column: &Column<'_>, rows: &[u32]| {
            let (strings, mut folded) = (Strings::of(column, rows)?, vec![]);
            columns::of_tests(rows, |row| {
                fold_case(strings.get(row)?.bytes(), &mut folded);
                Ok(pattern.matches(&folded))
            })
        }
    })
}

/// Lowers every character that is an ASCII letter in some case. Only two of those are not ASCII.
fn fold_case(mut text: &[u8], folded: &mut Vec<u8>) {
    const KELVIN: &[u8] = "\u{212a}".as_bytes();
    const LONG_S: &[u8] = "\u{17f}".as_bytes();
    folded.clear();
    if text.is_ascii() {
        return folded.extend(text.iter().map(u8::to_ascii_lowercase));
    }
    while let [first, rest @ ..] = text {
        let special = text.strip_prefix(KELVIN).map(|rest| (b'k', rest));
        let special = special.or_else(|| text.strip_prefix(LONG_S).map(|rest| (b's', rest)));
        let (byte, rest) = special.unwrap_or((first.to_ascii_lowercase(), rest));
        folded.push(byte);
        text = rest;
    }
}

/// So many characters of any kind, and then a literal.
struct Piece {
    skipped: usize,
    literal: Finder<'static>,
}

/// What stands between two `%`. Only its last piece can have an empty literal.
struct Segment(Vec<Piece>);

fn skip_chars(mut text: &[u8], count: usize) -> Option<&[u8]> {
    for _ in 0..count {
        let (_, rest) = text.split_first()?;
        text = &rest[rest.iter().take_while(|byte| !starts_char(**byte)).count()..];
    }
    Some(text)
}

/// What is left of `text` after pieces that match at its start.
#[inline(always)]
fn strip_pieces<'a>(pieces: &[Piece], text: &'a [u8]) -> Option<&'a [u8]> {
    pieces
        .iter()
        .try_fold(text, |text, piece| skip_chars(text, piece.skipped)?.strip_prefix(piece.literal.needle()))
}

impl Segment {
    fn new(mut tokens: &[Token]) -> Segment {
        let mut pieces = vec![];
        while !tokens.is_empty() {
            let skipped = tokens.iter().take_while(|token| **token == Token::AnyChar).count();
            let byte = |token: &Token| if let Token::Byte(byte) = token { Some(*byte) } else { None };
            let literal: Vec<u8> = tokens[skipped..].iter().map_while(byte).collect();
            tokens = &tokens[skipped + literal.len()..];
            pieces.push(Piece { skipped, literal: Finder::new(&literal).into_owned() });
        }
        Segment(pieces)
    }

    /// What is left of `text` before a match at its end.
    #[inline(always)]
    fn strip_from_end<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        self.0.iter().try_rfold(text, |text, piece| {
            let text = text.strip_suffix(piece.literal.needle())?;
            (0..piece.skipped)
                .try_fold(text, |text, _| Some(&text[..text.iter().rposition(|byte| starts_char(*byte))?]))
        })
    }

    /// What is left of `text` after the first match.
    #[inline(always)]
    fn strip_first_match<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let Some((first, later)) = self.0.split_first() else { return Some(text) };
        let mut text = skip_chars(text, first.skipped)?;
        loop {
            text = &text[first.literal.find(text)?..];
            match strip_pieces(later, &text[first.literal.needle().len()..]) {
                Some(rest) => return Some(rest),
                None => text = &text[1..],
            }
        }
    }
}

struct Pattern {
    head: Segment,
    floating: Vec<Segment>,
    /// What follows the last `%`, if there is one.
    tail: Option<Segment>,
}

impl Pattern {
    fn new(tokens: &[Token]) -> Pattern {
        let mut segments = tokens.split(|token| *token == Token::AnyRun).map(Segment::new);
        let (head, tail) = (segments.next().unwrap_or(Segment(vec![])), segments.next_back());
        Pattern { head, floating: segments.filter(|segment| !segment.0.is_empty()).collect(), tail }
    }

    #[inline(always)]
    fn matches(&self, text: &[u8]) -> bool {
        let Some(text) = strip_pieces(&self.head.0, text) else { return false };
        let Some(tail) = &self.tail else { return text.is_empty() };
        let middle = tail.strip_from_end(text);
        middle
            .and_then(|text| self.floating.iter().try_fold(text, |text, next| next.strip_first_match(text)))
            .is_some()
    }

    fn sift(&self) -> Sift {
        let pieces = || self.floating.iter().flat_map(|segment| &segment.0);
        let mut literals: Vec<&[u8]> = pieces().map(|piece| piece.literal.needle()).collect();
        let is_open = self.tail.as_ref().is_some_and(|tail| tail.0.is_empty());
        if let [Piece { skipped: skipped @ ..PREFIX_BYTES, literal }] = &self.head.0[..]
            && let len @ ..=PREFIX_BYTES = skipped + literal.needle().len()
            && is_open
            && literals.is_empty()
        {
            let place = |byte: fn(u8) -> u8| {
                let word = literal.needle().iter().rfold(0, |word, next| word << 8 | u128::from(byte(*next)));
                word << (8 * skipped)
            };
            let skipped = HIGH_BITS & ((1 << (8 * skipped)) - 1);
            return Sift::Prefix { word: place(|byte| byte), literal: place(|_| u8::MAX), skipped, len };
        }
        let is_plain = is_open
            && self.head.0.is_empty()
            && literals.len() == 1
            && pieces().all(|piece| piece.skipped == 0);
        literals.retain(|literal| !literal.is_empty());
        literals.sort_by_key(|literal| literal.len());
        match literals[..] {
            [] => Sift::None,
            [only] if is_plain && only.len() <= WORD_BYTES => Sift::Exact(Probes::new(only)),
            [only] => Sift::Rough(Probes::new(only)),
            [.., shorter, longest] => Sift::RoughPair([longest, shorter].map(Probes::new)),
        }
    }
}

//! String functions. Their arguments are valid UTF-8, and all but the first are constants.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{Block, Column, HostFunction, RunError, Scalar, Type};
use fearless_simd::{Level, dispatch};
use memchr::memmem::{Finder, FinderRev};

use super::strings::{Strings, Text, Views};
use super::{columns, kernel, unary_kernel};

type Function = Arc<HostFunction>;

/// The characters in the part of each string that `part` finds, counted from `first`; or 0 where it finds none.
fn measure(
    name: &'static str,
    key: impl Hash + Eq + Send + Sync + 'static,
    first: usize,
    part: impl Fn(Text<'_>) -> Option<Text<'_>> + Send + Sync + 'static,
) -> Function {
    unary_kernel(name, key, (Type::Str, Scalar::I32.into()), || {
        move |column: &Column<'_>, rows: &[u32]| {
            let (strings, mut results) = (Strings::of(column, rows)?, vec![0; rows.len()]);
            let slots = &mut results[..];
            dispatch!(Level::new(), simd => strings.each(
                rows,
                #[inline(always)]
                |place, text| {
                    if let Some(part) = part(text) {
                        slots[place] = (first + part.chars(simd)) as i32;
                    }
                },
            ))?;
            columns::of_numbers(results)
        }
    })
}

fn transform(
    name: &'static str,
    key: impl Hash + Eq + Send + Sync + 'static,
    write: impl Fn(Text<'_>, &mut Views) + Send + Sync + 'static,
) -> Function {
    unary_kernel(name, key, (Type::Str, Type::Str), || {
        move |column: &Column<'_>, rows: &[u32]| {
            let (strings, mut views) = (Strings::of(column, rows)?, Views::with_capacity(rows.len()));
            strings.each(
                rows,
                #[inline(always)]
                |_, text| write(text, &mut views),
            )?;
            views.finish()
        }
    })
}

fn cut(
    name: &'static str,
    key: impl Hash + Eq + Send + Sync + 'static,
    part: impl Fn(Text<'_>) -> Range<usize> + Send + Sync + 'static,
) -> Function {
    transform(
        name,
        key,
        #[inline(always)]
        move |text, views| views.push(text.slice(part(text))),
    )
}

pub fn char_length() -> Function {
    measure("char_length", (), 0, |text| Some(text))
}

/// The position, in characters from 1, of the first `needle`, or 0.
pub fn position(needle: &str) -> Function {
    let finder = Finder::new(needle).into_owned();
    measure("strpos", needle.to_owned(), 1, move |text| Some(text.slice(0..finder.find(text.bytes())?)))
}

/// Up to `count` characters after the first `skipped`.
pub fn middle(skipped: usize, count: Option<usize>) -> Function {
    cut(
        "substr",
        (skipped, count),
        #[inline(always)]
        move |text| {
            let end = count.map_or(text.len, |count| text.len.min(skipped + count));
            if count.is_some() && text.slice(0..end).is_ascii() {
                return skipped.min(end)..end;
            }
            let start = text.after(skipped);
            start..count.map_or(text.len, |count| start + text.slice(start..text.len).after(count))
        },
    )
}

pub fn last(count: usize) -> Function {
    cut("right", count, move |text| text.before_last(count)..text.len)
}

pub fn all_but_last(count: usize) -> Function {
    cut("left", count, move |text| 0..text.before_last(count))
}

/// The ends that a trim takes characters from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ends {
    Start,
    End,
    Both,
}

/// Takes off the characters of an ASCII `set`.
pub fn trim(ends: Ends, set: &str) -> Function {
    let set = set.bytes().fold(0u128, |set, byte| set | 1 << byte);
    cut("trim", (ends, set), move |text| {
        let is_in_set = |byte: &&u8| byte.is_ascii() && set >> **byte & 1 == 1;
        let bytes = text.bytes();
        let start = if ends == Ends::End { 0 } else { bytes.iter().take_while(is_in_set).count() };
        let cut =
            if ends == Ends::Start { 0 } else { bytes[start..].iter().rev().take_while(is_in_set).count() };
        start..text.len - cut
    })
}

/// The field at `place`, which counts from 1, or from the end if it is negative.
pub fn split_part(delimiter: &str, place: i64) -> Function {
    let (forward, backward) = (Finder::new(delimiter).into_owned(), FinderRev::new(delimiter).into_owned());
    let (width, passed) = (delimiter.len(), place.unsigned_abs() - 1);
    let field = move |text: &[u8]| {
        if place > 0 {
            let start =
                (0..passed).try_fold(0, |start, _| Some(start + forward.find(&text[start..])? + width))?;
            Some(start..forward.find(&text[start..]).map_or(text.len(), |len| start + len))
        } else {
            let end = (0..passed).try_fold(text.len(), |end, _| backward.rfind(&text[..end]))?;
            Some(backward.rfind(&text[..end]).map_or(0, |at| at + width)..end)
        }
    };
    cut("split_part", (delimiter.to_owned(), place), move |text| field(text.bytes()).unwrap_or(0..0))
}

/// Puts `to` in place of each `from`, which is not empty.
pub fn replace(from: &str, to: &str) -> Function {
    let (finder, to) = (Finder::new(from).into_owned(), to.to_owned());
    transform("replace", (from.to_owned(), to.clone()), move |text, views| {
        views.write(|output| {
            let mut rest = text.bytes();
            while let Some(at) = finder.find(rest) {
                output.extend_from_slice(&rest[..at]);
                output.extend_from_slice(to.as_bytes());
                rest = &rest[at + finder.needle().len()..];
            }
            output.extend_from_slice(rest);
        });
    })
}

fn change_case(
    name: &'static str,
    ascii: impl Fn(&u8) -> u8 + Send + Sync + 'static,
    unicode: fn(&str, &mut Vec<u8>),
) -> Function {
    transform(name, (), move |text, views| {
        views.write(|output| match text.bytes() {
            bytes if text.is_ascii() => output.extend(bytes.iter().map(&ascii)),
            bytes => unicode(&String::from_utf8_lossy(bytes), output),
        });
    })
}

fn append_chars(chars: impl Iterator<Item = char>, output: &mut Vec<u8>) {
    chars.for_each(|next| output.extend_from_slice(next.encode_utf8(&mut [0; 4]).as_bytes()));
}

pub fn upper() -> Function {
    change_case("upper", u8::to_ascii_uppercase, |text, output| {
        append_chars(text.chars().flat_map(char::to_uppercase), output);
    })
}

pub fn lower() -> Function {
    change_case("lower", u8::to_ascii_lowercase, |text, output| {
        // Only a capital sigma depends on its neighbours.
        if text.contains('Σ') {
            output.extend_from_slice(text.to_lowercase().as_bytes());
        } else {
            append_chars(text.chars().flat_map(char::to_lowercase), output);
        }
    })
}

/// Joins so many strings, none of which need be constant.
pub fn concat(count: usize) -> Function {
    kernel("concat", (), (vec![Type::Str; count], Type::Str), || {
        move |block: Block<'_>| {
            let read = |index| {
                let (column, rows) = columns::decoded(columns::argument(&block, index)?, block.selection)?;
                Ok((Strings::of(column, &rows)?, rows))
            };
            let args = (0..count).map(read).collect::<Result<Vec<_>, RunError>>()?;
            let (mut views, mut parts) = (Views::with_capacity(block.selection.len()), vec![]);
            for place in 0..block.selection.len() {
                parts.clear();
                for (strings, rows) in &args {
                    parts.push(strings.get(rows[place])?.bytes());
                }
                views.write(|output| parts.iter().for_each(|part| output.extend_from_slice(part)));
            }
            views.finish()
        }
    })
}

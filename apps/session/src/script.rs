//! Cuts SQL text into statements.

use std::io::BufRead;

use anyhow::{Context, Result};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

/// Calls `run` on each statement as soon as it has been read, until one fails.
pub fn for_each_statement(source: impl BufRead, mut run: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut pending = String::new();
    for line in source.split(b'\n') {
        let line = String::from_utf8(line.context("cannot read the SQL")?).context("the SQL is not UTF-8")?;
        pending.push_str(if pending.is_empty() { line.trim_start_matches('\u{feff}') } else { &line });
        pending.push('\n');
        if line.trim_end().ends_with(';') {
            let Split { statements, unfinished } = split(&pending);
            statements.into_iter().try_for_each(&mut run)?;
            pending = unfinished.unwrap_or_default().to_owned();
        }
    }
    let Split { statements, unfinished } = split(&pending);
    statements.into_iter().chain(unfinished).try_for_each(run)
}

/// The statements of a text.
pub struct Split<'a> {
    /// Those that end in a semicolon, without it.
    pub statements: Vec<&'a str>,
    /// What follows, unless it is only space and comments.
    pub unfinished: Option<&'a str>,
}

/// Cuts a text at each semicolon that is outside quotes and comments.
pub fn split(text: &str) -> Split<'_> {
    let mut tokens = Vec::new();
    // After a bad token the rest is one unfinished statement, whose error the parser will give.
    let tokenized = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens);
    let mut offsets = Offsets::new(text);
    let (mut statements, mut start, mut end_of_last) = (Vec::new(), None, 0);
    for token in tokens {
        match token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => {
                let end = offsets.of(token.span.start);
                statements.extend(start.take().map(|start| &text[start..end]));
                end_of_last = end + 1;
            }
            _ => _ = start.get_or_insert_with(|| offsets.of(token.span.start)),
        }
    }
    let start = start.or(tokenized.err().map(|_| end_of_last));
    Split { statements, unfinished: start.map(|start| &text[start..]) }
}

/// Turns the tokenizer's lines and columns, asked for in order, into byte offsets.
pub(crate) struct Offsets<'a> {
    rest: std::str::CharIndices<'a>,
    here: Location,
}

impl<'a> Offsets<'a> {
    pub fn new(text: &'a str) -> Self {
        Offsets { rest: text.char_indices(), here: Location::new(1, 1) }
    }

    pub fn of(&mut self, location: Location) -> usize {
        while self.here < location {
            self.here = match self.rest.next() {
                Some((_, '\n')) => Location::new(self.here.line + 1, 1),
                Some(_) => Location::new(self.here.line, self.here.column + 1),
                None => break,
            };
        }
        self.rest.offset()
    }
}

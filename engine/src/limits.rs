//! Refuses statements that would overflow the stack.
//!
//! DataFusion limits the nesting of brackets, but a chain such as `a + b + c` also makes a tree as deep as it is
//! long, which it clones, hashes and drops by recursion.

use datafusion::common::{ParamValues, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::DFParserBuilder;
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::keywords::Keyword::{CASE, END, EXCEPT, INTERSECT, JOIN, MINUS, UNION, WHEN};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::placeholders::with_types;

/// A stack, for each thread, that is enough for any statement that [`sql`](crate::sql) accepts.
/// Only the part in use takes memory.
pub const STACK_BYTES: usize = 64 << 20;
const MAX_CHAIN_TOKENS: usize = 10_000;
const MAX_COMBINED_QUERIES: usize = 2_000;

/// Plans one statement that is within the limits. Its placeholders get the types of `parameters`.
pub async fn plan_sql(
    state: &SessionState,
    sql: &str,
    parameters: Option<&ParamValues>,
) -> Result<LogicalPlan> {
    let options = &state.config_options().sql_parser;
    // A long text is tokenized once, for both the check and the parser. DataFusion words any other error.
    let parse = || {
        let dialect = dialect_from_str(options.dialect)
            .filter(|_| sql.len() > MAX_CHAIN_TOKENS || parameters.is_some())?;
        let tokens = Tokenizer::new(&*dialect, sql).tokenize_with_location().ok()?;
        if let Err(refusal) = check_tokens(tokens.iter().map(|spanned| &spanned.token)) {
            return Some(Err(refusal));
        }
        let tokens = parameters.into_iter().fold(tokens, with_types);
        let parser = DFParserBuilder::new(tokens).with_dialect(&*dialect);
        let parser = parser.with_recursion_limit(options.recursion_limit.get()).build();
        let mut statements = parser.and_then(|mut parser| parser.parse_statements()).ok()?;
        statements.pop_front().filter(|_| statements.is_empty()).map(Ok)
    };
    match parse() {
        Some(statement) => state.statement_to_plan(statement?).await,
        None => state.create_logical_plan(sql).await,
    }
}

pub fn check_sql_size(sql: &str) -> Result<()> {
    if sql.len() <= MAX_CHAIN_TOKENS {
        return Ok(());
    }
    // The parser gives the error for a bad token.
    check_tokens(Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default().iter())
}

fn check_tokens<'a>(tokens: impl Iterator<Item = &'a Token>) -> Result<()> {
    let (mut chain, mut combined) = (0, 0);
    // The length of the chain at each open bracket or CASE.
    let mut outer = Vec::new();
    for token in tokens {
        match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if word.keyword == CASE => outer.push(chain),
            Token::Word(word) if word.keyword == END => chain = outer.pop().unwrap_or(chain),
            Token::LParen | Token::LBracket | Token::LBrace => outer.push(chain),
            Token::RParen | Token::RBracket | Token::RBrace => chain = outer.pop().unwrap_or(chain),
            Token::Comma => chain = outer.last().copied().unwrap_or(0),
            Token::Word(word) if word.keyword == WHEN => chain = outer.last().copied().unwrap_or(0),
            Token::Word(word) if [UNION, EXCEPT, INTERSECT, MINUS, JOIN].contains(&word.keyword) => {
                combined += 1;
                chain = outer.last().copied().unwrap_or(0);
            }
            _ => {}
        }
        chain += 1;
        if chain > MAX_CHAIN_TOKENS {
            return plan_err!("an expression is past the limit of {MAX_CHAIN_TOKENS} chained tokens");
        }
        if combined > MAX_COMBINED_QUERIES {
            return plan_err!(
                "the statement is past the limit of {MAX_COMBINED_QUERIES} joins and set operations"
            );
        }
    }
    Ok(())
}

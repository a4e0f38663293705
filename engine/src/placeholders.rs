//! Tells the planner the type of each parameter.
//!
//! DataFusion gives a placeholder the type of what stands beside it, so that it refuses `day + $1` whatever the value.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ParamValues;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The tokens with `arrow_cast($1, 'its type')` for each placeholder that has a value with a type.
pub fn with_types(tokens: Vec<TokenWithSpan>, parameters: &ParamValues) -> Vec<TokenWithSpan> {
    let mut typed = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        let value = match &token {
            Token::Placeholder(name) => parameters.get_placeholders_with_values(name).ok(),
            _ => None,
        };
        match value.map(|value| value.value.data_type()) {
            None | Some(DataType::Null) => typed.push(TokenWithSpan { token, span }),
            Some(data_type) => {
                let (function, name) =
                    (Token::make_word("arrow_cast", None), Token::SingleQuotedString(data_type.to_string()));
                let call = [function, Token::LParen, token, Token::Comma, name, Token::RParen];
                typed.extend(call.map(|token| TokenWithSpan { token, span }));
            }
        }
    }
    typed
}

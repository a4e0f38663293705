//! Lets `amount` name a column that a file calls `Amount`.
//!
//! DataFusion folds unquoted names to lower case. Only a name that would otherwise be an error is changed, so
//! no query that stock DataFusion accepts gets another meaning.

use datafusion::common::{Column, ParamValues, SchemaError};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::script::Offsets;

/// A name that no column has.
const PROBE: &str = "\u{0}probe";

/// Plans a statement.
pub async fn plan(ctx: &SessionContext, sql: &str, parameters: Option<ParamValues>) -> Result<DataFrame> {
    let mut sql = sql.to_owned();
    // Each round quotes one more name, so they come to an end.
    loop {
        let planned = match parameters.clone() {
            Some(parameters) => arcweld::sql_with_parameters(ctx, &sql, parameters).await,
            None => arcweld::sql(ctx, &sql).await,
        };
        match planned {
            Ok(frame) => return Ok(frame),
            Err(error) => sql = mend(ctx, &sql, &error).await.ok_or(error)?,
        }
    }
}

/// Respells the name that the error is about, if just one column differs from it only in case.
async fn mend(ctx: &SessionContext, sql: &str, error: &DataFusionError) -> Option<String> {
    let (missing, scope) = not_found(error)?;
    let fits = |column: &&Column| {
        column.name.to_lowercase() == missing.name.to_lowercase()
            && (missing.relation.is_none() || missing.relation == column.relation)
    };
    let mut names = scope.iter().filter(fits).map(|column| column.name.as_str());
    let name = names.next().filter(|&name| names.all(|other| other == name))?;

    // The same word may also be a keyword, an alias or another scope's column, and the error does not say
    // where it is. It is in the place where another unknown name gives the same error.
    let (state, mut offsets) = (ctx.state(), Offsets::new(sql));
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().ok()?;
    for token in tokens {
        let Token::Word(word) = token.token else { continue };
        if word.quote_style.is_some() || !word.value.eq_ignore_ascii_case(&missing.name) {
            continue;
        }
        let (before, after) = (&sql[..offsets.of(token.span.start)], &sql[offsets.of(token.span.end)..]);
        let spelled = |name| format!("{before}{}{after}", Ident::with_quote('"', name));
        let error = state.create_logical_plan(&spelled(PROBE)).await.err();
        if error.as_ref().and_then(not_found).is_some_and(|(probe, within)| {
            probe.name == PROBE && probe.relation == missing.relation && within == scope
        }) {
            return Some(spelled(name));
        }
    }
    None
}

/// The column that was not found, and those that there were.
fn not_found(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = &**error else { return None };
    Some((field, valid_fields))
}

//! Lets `amount` name a column that a file calls `Amount`.
//!
//! DataFusion folds unquoted names to lower case. Only a name that would otherwise be an error is changed, so
//! no query that stock DataFusion accepts gets another meaning.

use datafusion::common::{Column, SchemaError};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::tokenizer::Location;

use crate::script::Offsets;

/// Plans a statement.
pub async fn plan(ctx: &SessionContext, sql: &str) -> Result<DataFrame> {
    let planned = arcweld::sql(ctx, sql).await;
    if planned.as_ref().err().and_then(misspelled).is_none() {
        return planned;
    }
    let mut state = ctx.state();
    state.config_mut().options_mut().sql_parser.collect_spans = true;
    let mut sql = sql.to_owned();
    while let Some(mended) = state.create_logical_plan(&sql).await.err().and_then(|error| mend(&sql, &error))
    {
        sql = mended;
    }
    arcweld::sql(ctx, &sql).await
}

/// The column that was not found, and the only name that differs from it just in case.
fn misspelled(error: &DataFusionError) -> Option<(&Column, &str)> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = &**error else { return None };
    let fits = |valid: &&Column| {
        valid.name.to_lowercase() == field.name.to_lowercase()
            && (field.relation.is_none() || field.relation == valid.relation)
    };
    let mut names = valid_fields.iter().filter(fits).map(|valid| valid.name.as_str());
    let name = names.next()?;
    names.all(|other| other == name).then_some((field, name))
}

/// Quotes the name that the error is about. Each call quotes one more, so they come to an end.
fn mend(sql: &str, error: &DataFusionError) -> Option<String> {
    let (column, name) = misspelled(error)?;
    let end = column.spans().first()?.end;
    let end = Offsets::new(sql).of(Location::new(end.line, end.column));
    let start = end.checked_sub(column.name.len())?;
    let is_unquoted_name = sql.get(start..end)?.eq_ignore_ascii_case(&column.name);
    is_unquoted_name.then(|| format!("{}{}{}", &sql[..start], Ident::with_quote('"', name), &sql[end..]))
}

//! `CREATE TABLE AS`, as a stream into a packed table.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionContext};

use super::PackedTable;
use crate::{BackendChoice, Settings};

/// As [`SessionContext::execute_logical_plan`], but a table that is made from a query is packed.
pub async fn execute(ctx: &SessionContext, plan: LogicalPlan) -> Result<DataFrame> {
    match plan {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) if is_packed(ctx, &create)? => {
            let CreateMemoryTable { name, input, constraints, column_defaults, or_replace, .. } = create;
            let query = ctx.state().optimize(&input)?;
            let table = PackedTable::load(DataFrame::new(ctx.state(), query)).await?;
            let table = table
                .with_constraints(constraints)
                .with_column_defaults(column_defaults.into_iter().collect());
            if or_replace {
                ctx.deregister_table(name.clone())?;
            }
            ctx.register_table(name, Arc::new(table))?;
            Ok(DataFrame::new(ctx.state(), LogicalPlanBuilder::empty(false).build()?))
        }
        other => ctx.execute_logical_plan(other).await,
    }
}

/// DataFusion keeps the statements that load no rows, and so gives all of its own errors.
fn is_packed(ctx: &SessionContext, create: &CreateMemoryTable) -> Result<bool> {
    let config = ctx.copied_config();
    let settings = config.options().extensions.get::<Settings>();
    let mut names = HashSet::new();
    Ok(settings.is_some_and(|settings| settings.pack_tables && settings.backend != BackendChoice::Off)
        && !create.temporary
        && !matches!(*create.input, LogicalPlan::EmptyRelation(_))
        && create.input.schema().fields().iter().all(|field| names.insert(field.name()))
        && ((create.or_replace && !create.if_not_exists) || !ctx.table_exist(create.name.clone())?))
}

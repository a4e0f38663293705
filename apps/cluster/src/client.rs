//! Sends a session's queries to a scheduler.

use std::sync::Arc;

use anyhow::{Context, Result};
use ballista::prelude::SessionContextExt;
use datafusion::catalog::information_schema::INFORMATION_SCHEMA;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{TableReference, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::AnalyzerRule;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::TableFactor;
use url::Url;

const SCHEDULER_PORT: u16 = 50050;

/// From now on, the queries of a stock DataFusion session run on the cluster at `df://HOST:PORT`.
pub async fn attach(ctx: &SessionContext, url: &str) -> Result<()> {
    let (host, port) = address(url)?;
    // Ballista would connect only for the first query, and then not say to what.
    let reached = tokio::net::TcpStream::connect(format!("{host}:{port}")).await;
    reached.with_context(|| format!("cannot reach a scheduler at {url}"))?;
    let mut state = ctx.state();
    // Ballista would put an empty catalog in the place of the session's.
    state.config_mut().options_mut().catalog.create_default_catalog_and_schema = false;
    let remote = SessionContext::remote_with_state(url, state).await?;
    remote.register_relation_planner(Arc::new(PathsWithoutDots))?;
    remote.add_analyzer_rule(Arc::new(OnlySharedFiles));
    *ctx.state_ref().write() = remote.state();
    Ok(())
}

/// The host and the port in `df://HOST:PORT`.
pub(crate) fn address(url: &str) -> Result<(String, u16)> {
    let parsed = Url::parse(url).ok().filter(|parsed| parsed.scheme() == "df");
    let address =
        parsed.and_then(|url| Some((url.host_str()?.to_owned(), url.port().unwrap_or(SCHEDULER_PORT))));
    address.with_context(|| format!("`{url}` is not like df://HOST:PORT"))
}

/// Scans `'sales.parquet'` as `sales_parquet`. On its way to the scheduler, a dot would split a column's table in two.
#[derive(Debug)]
struct PathsWithoutDots;

impl RelationPlanner for PathsWithoutDots {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::common::Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, args: None, .. } = &relation
            && let table = context.object_name_to_table_reference(name.clone())?
            && table.table().contains('.')
            && let Ok(source) = context.context_provider().get_table_source(table.clone())
            && source_as_provider(&source)?.is::<ListingTable>()
        {
            let scan = LogicalPlanBuilder::scan(
                TableReference::bare(table.table().replace('.', "_")),
                source,
                None,
            )?;
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                scan.build()?,
                alias.clone(),
            ))));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

/// Names a table that cannot be sent, where Ballista would name a missing codec.
#[derive(Debug)]
struct OnlySharedFiles;

impl AnalyzerRule for OnlySharedFiles {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> datafusion::common::Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| match node {
            LogicalPlan::TableScan(scan)
                if scan.table_name.schema() != Some(INFORMATION_SCHEMA)
                    && !source_as_provider(&scan.source)?.is::<ListingTable>() =>
            {
                plan_err!("a cluster cannot read `{}`: copy it to a Parquet file first", scan.table_name)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        Ok(plan)
    }

    fn name(&self) -> &str {
        "only_shared_files"
    }
}

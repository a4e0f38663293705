//! Installs arcweld in a DataFusion session.

use std::sync::Arc;

use datafusion::catalog::TableFunction;
use datafusion::common::ParamValues;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::session_state::SessionStateBuilder;
use datafusion::optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};

use crate::exec::AnalyzePlanner;
use crate::import::ExpandDistinct;
use crate::join_order::OrderJoins;
use crate::limits::plan_sql;
use crate::planning::DistinctKeys;
use crate::rules::{replace_physical, wrap_logical};
use crate::tiers::CountersFunction;
use crate::{BackendChoice, CutStages, Settings, corrections, tables};

/// Adds arcweld to a [`SessionStateBuilder`].
pub trait WithArcweld {
    /// Installs the rules, functions and settings. Call it after `with_default_features` and `with_config`, which
    /// would replace some of them. [`Settings`] that the configuration already has are kept.
    #[must_use]
    fn with_arcweld(self) -> Self;
}

impl WithArcweld for SessionStateBuilder {
    fn with_arcweld(mut self) -> Self {
        let options = self.config().get_or_insert_default().options_mut();
        let settings = Settings::of(options);
        options.extensions.insert(settings);
        let counters = TableFunction::new(CountersFunction::NAME.to_owned(), Arc::new(CountersFunction));
        self.table_functions().get_or_insert_default().insert(counters.name().to_owned(), Arc::new(counters));
        replace_physical(&mut self, JoinSelection::new(), OrderJoins::default());
        wrap_logical(&mut self, EliminateDuplicatedExpr::new(), DistinctKeys);
        let planner = AnalyzePlanner(self.query_planner().take());
        corrections::install(self)
            .with_optimizer_rule(Arc::new(ExpandDistinct))
            .with_physical_optimizer_rule(Arc::new(CutStages))
            .with_query_planner(Arc::new(planner))
    }
}

/// A DataFusion session that compiles its queries.
pub fn session() -> SessionContext {
    SessionStateBuilder::new_with_default_features().with_arcweld().build().into()
}

/// A session that starts on `backend`. With [`BackendChoice::Off`] it is stock DataFusion, with nothing installed.
pub fn session_with(
    backend: BackendChoice,
    config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
) -> Result<SessionContext> {
    let builder = SessionStateBuilder::new_with_default_features().with_runtime_env(runtime);
    let builder = match backend.available()? {
        BackendChoice::Off => builder.with_config(config),
        backend => {
            let settings = Settings { backend, ..Settings::of(config.options()) };
            builder.with_config(config.with_option_extension(settings)).with_arcweld()
        }
    };
    Ok(builder.build().into())
}

/// Plans one statement, as [`SessionContext::sql`] does, except that `CREATE TABLE AS` streams its rows into a
/// [`PackedTable`](crate::PackedTable), and that a statement too large for a stack of
/// [`STACK_BYTES`](crate::STACK_BYTES) is refused.
pub async fn sql(ctx: &SessionContext, statement: &str) -> Result<DataFrame> {
    tables::execute(ctx, plan_sql(&ctx.state(), statement, None).await?).await
}

/// As [`sql`], with values for placeholders such as `$1` or `$name`. Each has the type of its value, whatever
/// stands beside it.
pub async fn sql_with_parameters(
    ctx: &SessionContext,
    statement: &str,
    parameters: ParamValues,
) -> Result<DataFrame> {
    let plan = plan_sql(&ctx.state(), statement, Some(&parameters)).await?;
    tables::execute(ctx, plan.with_param_values(parameters)?).await
}

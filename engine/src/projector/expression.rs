//! The forms in which a projector takes expressions, and how DataFusion plans them.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;

use crate::expr::{SqlExpr, Unsupported};
use crate::import;
use crate::{BackendChoice, CodeCache, Settings};

use crate::corrections::correct_expression;
use crate::limits::check_sql_size;

/// SQL text, a logical [`Expr`] or a [`PhysicalExpr`].
pub trait Expression {
    /// The name of its column, and what computes it on batches of `schema`.
    fn plan(&self, session: &SessionState, schema: &DFSchemaRef) -> Result<(String, Arc<dyn PhysicalExpr>)>;
}

impl Expression for Arc<dyn PhysicalExpr> {
    fn plan(&self, _: &SessionState, _: &DFSchemaRef) -> Result<(String, Arc<dyn PhysicalExpr>)> {
        Ok((self.to_string(), self.clone()))
    }
}

impl Expression for Expr {
    fn plan(&self, session: &SessionState, schema: &DFSchemaRef) -> Result<(String, Arc<dyn PhysicalExpr>)> {
        let context = SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(session.config_options().clone())
            .with_current_time();
        // Besides folding constants, this is the only implementation of functions such as COALESCE.
        let simplifier = ExprSimplifier::new(context.build());
        let coerced = simplifier.coerce(self.clone().unalias(), schema)?;
        let simplified = simplifier.simplify(correct_expression(coerced, schema)?)?;
        Ok((self.schema_name().to_string(), session.create_physical_expr(simplified, schema)?))
    }
}

impl Expression for &str {
    fn plan(&self, session: &SessionState, schema: &DFSchemaRef) -> Result<(String, Arc<dyn PhysicalExpr>)> {
        check_sql_size(self)?;
        session.create_logical_expr(self, schema)?.plan(session, schema)
    }
}

impl Expression for String {
    fn plan(&self, session: &SessionState, schema: &DFSchemaRef) -> Result<(String, Arc<dyn PhysicalExpr>)> {
        self.as_str().plan(session, schema)
    }
}

/// Building a session takes far longer than compiling an expression, so all share one.
pub(super) fn default_session() -> &'static SessionState {
    static SESSION: LazyLock<SessionState> = LazyLock::new(|| crate::session().state());
    &SESSION
}

#[derive(Clone)]
pub(super) struct Planner {
    session: Arc<SessionState>,
    schema: DFSchemaRef,
}

/// An expression in DataFusion's form and, if it compiles, in ours.
#[derive(Clone)]
pub(super) struct Planned {
    pub field: Field,
    pub physical: Arc<dyn PhysicalExpr>,
    pub imported: Result<SqlExpr, Unsupported>,
    width: usize,
}

impl Planner {
    pub fn new(session: &SessionState, schema: &Schema) -> Result<Planner> {
        Ok(Planner {
            session: Arc::new(session.clone()),
            schema: Arc::new(DFSchema::try_from(schema.clone())?),
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.schema.inner()
    }

    pub fn settings(&self) -> Settings {
        Settings::of(self.session.config_options())
    }

    pub fn cache(&self) -> Arc<CodeCache> {
        CodeCache::of(self.session.config())
    }

    pub fn plan(&self, expr: &impl Expression) -> Result<Planned> {
        let (name, physical) = expr.plan(&self.session, &self.schema)?;
        let field = Field::clone(&*physical.return_field(self.schema())?).with_name(name);
        let imported = match self.settings().backend {
            BackendChoice::Off => Err(Unsupported("arcweld.backend is off".into())),
            _ => import::expr::import(&physical, self.schema()),
        };
        Ok(Planned { field, physical, imported, width: self.schema().fields().len() })
    }
}

impl Planned {
    /// The columns that it may read.
    pub fn columns(&self) -> Vec<usize> {
        match &self.imported {
            Ok(imported) => imported.columns().into_iter().collect(),
            Err(_) => (0..self.width).collect(),
        }
    }

    pub fn delegated(&self) -> Vec<String> {
        self.imported.as_ref().map_or_else(|_| vec![self.physical.to_string()], SqlExpr::delegated)
    }
}

//! Scalar expressions: the engine's own tree, and its lowering to the IR.
//!
//! A tree has a few forms for control flow. Every other node evaluates all its arguments and has a *rule*,
//! which [`operators`] and [`functions`] choose from the arguments' types and constants. Where they have none,
//! [`host::delegate`] gives one that calls DataFusion.

mod branching;
mod calendar;
mod dictionary;
mod error;
pub mod functions;
pub mod host;
mod keys;
mod lower;
mod operand;
pub mod operators;
mod parameters;
mod scope;
mod types;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arcweld_ir::{Expr, LazyOp, Purity, Type, with_stack};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};

pub use dictionary::{Coded, Dictionary, look_up};
use dictionary::{Evaluate, Reads};
pub use error::to_datafusion_error;
pub use keys::{from_order_key, group_key, order_key};
pub use lower::Lowering;
pub use operand::Operand;
pub use parameters::Parameters;
use scope::Scope;
pub use types::carrier;
use types::value_type;

/// Why something cannot be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// A typed scalar expression over numbered columns. It is cheap to clone.
#[derive(Clone)]
pub struct SqlExpr(Arc<Node>);

struct Node {
    form: Form,
    args: Vec<SqlExpr>,
    data_type: DataType,
    cost: u32,
    nesting: usize,
    is_uniform: bool,
    reads: Reads,
}

type Rule = dyn Fn(&mut Scope, &[Operand]) -> Operand + Send + Sync;

/// Gives a value that is known only once the query runs.
type Deferred = Arc<dyn Fn() -> Result<ScalarValue> + Send + Sync>;

#[derive(Clone)]
enum Form {
    Column(usize),
    /// Becomes a parameter, so that queries which differ only in it share their code.
    Literal(ScalarValue),
    /// A literal that shapes the code.
    Constant(ScalarValue),
    Subquery(Deferred),
    /// Each argument runs only if those before it have not decided the result.
    Lazy(LazyOp),
    /// The arguments are pairs of a condition and a result, and then the result if none holds.
    Case,
    /// The first argument runs once, and is the `Subject` in the second.
    With,
    Subject,
    /// The string that the argument is the code of.
    Decoded(Dictionary),
    /// The argument, which depends only on this column, and how to get its value for each entry of a dictionary.
    ByEntry(usize, Evaluate),
    Rule(Arc<Rule>),
    /// The argument, which is `count` characters of `whole` after the first `skipped`, or as many as there are.
    Substring {
        whole: SqlExpr,
        skipped: usize,
        count: usize,
    },
    /// A rule that calls DataFusion, and the name of what it calls.
    Delegated(Arc<Rule>, String, Purity),
}

impl SqlExpr {
    fn new(form: Form, args: Vec<SqlExpr>, data_type: DataType, own_cost: u32) -> SqlExpr {
        let own_nesting = match form {
            Form::Lazy(_) | Form::Case => branching::nesting(args.len()),
            _ => 0,
        };
        let varies = matches!(form, Form::Column(_) | Form::Delegated(_, _, Purity::Volatile));
        let reads = match form {
            Form::Column(index) if carrier(&data_type) == Some(Type::Str) => Reads::Strings(index),
            Form::Subquery(_) => Reads::Other,
            _ if varies => Reads::Other,
            _ => args.iter().fold(Reads::Nothing, |reads, arg| reads.and(arg.0.reads)),
        };
        SqlExpr(Arc::new(Node {
            reads,
            cost: args.iter().fold(own_cost, |cost, arg| cost.saturating_add(arg.cost())),
            nesting: own_nesting + args.iter().map(SqlExpr::nesting).max().unwrap_or(0),
            is_uniform: !varies && args.iter().all(SqlExpr::is_uniform),
            form,
            args,
            data_type,
        }))
    }

    /// The column at `index`, whose type has a [`carrier`].
    pub fn column(index: usize, data_type: DataType) -> SqlExpr {
        SqlExpr::new(Form::Column(index), vec![], data_type, 0)
    }

    /// A value whose type has a [`carrier`].
    pub fn literal(value: ScalarValue) -> SqlExpr {
        let data_type = value.data_type();
        SqlExpr::new(Form::Literal(types::plain(value)), vec![], data_type, 0)
    }

    /// The result of a scalar subquery, which `read` gives once the query runs.
    pub fn subquery(
        data_type: DataType,
        read: impl Fn() -> Result<ScalarValue> + Send + Sync + 'static,
    ) -> SqlExpr {
        SqlExpr::new(Form::Subquery(Arc::new(read)), vec![], data_type, 0)
    }

    /// `AND`, `OR` or `COALESCE` of one or more terms of one type.
    pub fn lazy(op: LazyOp, terms: Vec<SqlExpr>) -> SqlExpr {
        let (data_type, cost) = (terms[0].data_type().clone(), terms.len() as u32);
        SqlExpr::new(Form::Lazy(op), terms, data_type, cost)
    }

    /// The result of the first arm whose condition is true.
    pub fn case(arms: Vec<[SqlExpr; 2]>, otherwise: SqlExpr) -> SqlExpr {
        let (data_type, cost) = (otherwise.data_type().clone(), arms.len() as u32);
        SqlExpr::new(Form::Case, arms.into_iter().flatten().chain([otherwise]).collect(), data_type, cost)
    }

    /// An expression that may use this one many times, and evaluates it once.
    pub fn shared_in(self, body: impl FnOnce(&SqlExpr) -> Option<SqlExpr>) -> Option<SqlExpr> {
        let body = body(&SqlExpr::new(Form::Subject, vec![], self.data_type().clone(), 0))?;
        let data_type = body.data_type().clone();
        Some(SqlExpr::new(Form::With, vec![self, body], data_type, 0))
    }

    /// A node that evaluates all its arguments, and hands them to `rule`.
    fn rule(
        args: impl IntoIterator<Item = SqlExpr>,
        data_type: &DataType,
        cost: u32,
        rule: impl Fn(&mut Scope, &[Operand]) -> Operand + Send + Sync + 'static,
    ) -> SqlExpr {
        SqlExpr::new(Form::Rule(Arc::new(rule)), args.into_iter().collect(), data_type.clone(), cost)
    }

    /// `rule` of this expression, which may be optional.
    fn map(
        &self,
        data_type: &DataType,
        cost: u32,
        rule: impl Fn(Expr) -> Expr + Send + Sync + 'static,
    ) -> SqlExpr {
        SqlExpr::rule([self.clone()], data_type, cost, move |_, args| rule(args[0].expr.clone()).into())
    }

    /// NULL where this expression is, and elsewhere `rule` of its value, which is cheap to repeat.
    fn map_value(
        &self,
        data_type: &DataType,
        cost: u32,
        rule: impl Fn(&mut Scope, &Operand) -> Operand + Send + Sync + 'static,
    ) -> SqlExpr {
        SqlExpr::rule([self.clone()], data_type, cost, move |scope, args| {
            scope.lift(args, |scope, values| rule(scope, &values[0]))
        })
    }

    /// The same expression, kept in the code if it is a literal.
    fn pinned(&self) -> SqlExpr {
        match &self.0.form {
            Form::Literal(value) => {
                SqlExpr::new(Form::Constant(value.clone()), vec![], self.data_type().clone(), 0)
            }
            _ => self.clone(),
        }
    }

    /// `CAST(self AS to)`, if that has a rule.
    pub fn cast(&self, to: &DataType) -> Option<SqlExpr> {
        operators::cast(self, to, operators::OnMisfit::Fail)
    }

    /// Its Arrow type.
    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// Its type, without any dictionary encoding.
    fn value_type(&self) -> &DataType {
        value_type(self.data_type())
    }

    /// The index of the column, if it is one.
    pub fn as_column(&self) -> Option<usize> {
        if let Form::Column(index) = self.0.form { Some(index) } else { None }
    }

    /// Its value, if it is a literal.
    pub fn as_literal(&self) -> Option<&ScalarValue> {
        if let Form::Literal(value) | Form::Constant(value) = &self.0.form { Some(value) } else { None }
    }

    /// Its text, if it is a string literal other than NULL.
    fn as_text(&self) -> Option<&str> {
        self.as_literal()?.try_as_str()?
    }

    /// Its value, if it is an integer literal other than NULL.
    fn as_integer(&self) -> Option<i64> {
        let literal = types::number(self.as_literal().filter(|_| self.value_type().is_integer())?)?;
        literal.bits().try_into().ok()
    }

    /// Whether it is sure to have the same value on every row.
    pub fn is_uniform(&self) -> bool {
        self.0.is_uniform
    }

    /// Roughly the work for one row, where an addition is 1.
    pub fn cost(&self) -> u32 {
        self.0.cost
    }

    /// Roughly how deep its branches nest in the IR. Other depth is flattened into bindings.
    pub fn nesting(&self) -> usize {
        self.0.nesting
    }

    fn nodes(&self) -> impl Iterator<Item = &SqlExpr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|next| pending.extend(next.0.args.iter().rev())))
    }

    /// The columns that it reads.
    pub fn columns(&self) -> BTreeSet<usize> {
        self.nodes().filter_map(SqlExpr::as_column).collect()
    }

    /// The names of the parts that DataFusion evaluates.
    pub fn delegated(&self) -> Vec<String> {
        let name = |node: &SqlExpr| match &node.0.form {
            Form::Delegated(_, name, _) => Some(name.clone()),
            _ => None,
        };
        self.nodes().filter_map(name).collect()
    }
}

impl fmt::Debug for SqlExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of columns {:?}", self.data_type(), self.columns())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        with_stack(|| self.args.clear());
    }
}

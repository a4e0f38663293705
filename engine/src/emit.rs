//! Turns a pipeline into one IR program.
//!
//! The source produces a row of IR expressions. Each operator consumes a row and produces the next, adding
//! bindings and guards to the loop's body as it goes, and the sink merges the last row into a builder.

use std::collections::{BTreeMap, HashSet};
use std::mem;

use arcweld_ir::{
    Binding, Builder, Expr, Fold, Iter, Kind, Lambda, Loop, MergeOp, Param, Program, Stepping, Symbol, Type,
    build,
};
use datafusion::common::{Result, internal_datafusion_err};

use crate::exec::Assumptions;
use crate::expr::{Lowering, Operand, Parameters, SqlExpr};
use crate::operators::Sink;
use crate::plan::Pipeline;

/// The columns of a row that something uses, by position. Each is cheap to repeat.
pub type Row = BTreeMap<usize, Operand>;

/// Whether a program counts the rows out of each guard, in a second state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowCounts {
    Skipped,
    Kept,
}

/// A pipeline's program. Its arguments are the count of rows, the assumed columns and the parameters.
pub struct Emitted<Layout> {
    pub program: Program,
    pub parameters: Parameters,
    pub layout: Layout,
    /// For each operator, how many guards a row has passed when it comes out.
    pub guards_passed: Vec<usize>,
}

/// The body of the loop, as far as it is written.
pub struct Body {
    lowering: Lowering,
    index: Param,
    /// Each guard, after the bindings that come before it.
    guarded: Vec<(Vec<Binding>, Expr)>,
    bindings: Vec<Binding>,
    /// The variables whose values take a step that can fail.
    fallible: HashSet<Symbol>,
}

impl Body {
    /// The position of the row in the source's batch, as an `i64`.
    pub fn index(&self) -> Expr {
        self.index.var()
    }

    /// The value of an expression, which is computed where it is used.
    pub fn lower(&mut self, expr: &SqlExpr, row: &Row) -> Operand {
        self.lowering.value(expr, &|column| row[&column].clone())
    }

    /// Whether an expression is true, as a plain `bool`.
    pub fn test(&mut self, predicate: &SqlExpr, row: &Row) -> Expr {
        self.lowering.predicate(predicate, &|column| row[&column].clone())
    }

    /// Computes a value here, and gives a form of it that is cheap to repeat.
    pub fn bind(&mut self, name: &str, value: &Operand) -> Operand {
        let known = self.bindings.len();
        let bound = value.bound(name, &mut self.bindings);
        if self.bindings.len() > known && self.can_fail(&value.expr) {
            self.fallible.insert(self.bindings[known].symbol.clone());
        }
        bound
    }

    /// Whether computing a value can fail, in itself or in a variable that it uses.
    pub fn can_fail(&self, value: &Expr) -> bool {
        let is_fallible =
            |part: &Expr| matches!(part.kind(), Kind::Var(var, _) if self.fallible.contains(var));
        value.can_fail() || (!self.fallible.is_empty() && value.descendants().any(is_fallible))
    }

    /// Lets only the rows where `condition` holds go further.
    pub fn guard(&mut self, condition: Expr) {
        self.guarded.push((mem::take(&mut self.bindings), condition));
    }

    /// The whole body: `innermost` under the guards, of which each calls `passed` on the builder first.
    fn close(
        guarded: &[(Vec<Binding>, Expr)],
        builder: Expr,
        passed: &dyn Fn(usize, Expr) -> Option<Expr>,
        innermost: &dyn Fn(Expr) -> Expr,
    ) -> Expr {
        let [(bindings, condition), later @ ..] = guarded else { return innermost(builder) };
        let go_on = |builder| Body::close(later, builder, passed, innermost);
        let then = match passed(later.len(), builder.clone()) {
            Some(counted) => build::bind("b", counted, go_on),
            None => go_on(builder.clone()),
        };
        build::scope(bindings.clone(), build::if_else(condition.clone(), then, builder))
    }

    /// The state's type, and the body for a builder of that type.
    fn finish(&self, sink: Builder, item: &Expr, counts: RowCounts) -> (Param, Expr) {
        let guards = self.guarded.len();
        let merge = |builder: Expr| build::scope(self.bindings.clone(), builder.merge(item.clone()));
        if counts == RowCounts::Skipped || guards == 0 {
            let builder = Param::new("b", sink);
            return (builder.clone(), Body::close(&self.guarded, builder.var(), &|_, _| None, &merge));
        }
        let counter = Builder::Merger(Fold::new(Type::record(vec![Type::I64; guards]), &[MergeOp::Add]));
        let both = Param::new("b", Type::record([sink.into(), counter.into()]));
        let count = |later_guards: usize, both: Expr| {
            let ones = (0..guards).rev().map(|later| build::literal(i64::from(later == later_guards)));
            Some(build::record([both.clone().field(0), both.field(1).merge(build::record(ones))]))
        };
        let innermost = |both: Expr| build::record([merge(both.clone().field(0)), both.field(1)]);
        (both.clone(), Body::close(&self.guarded, both.var(), &count, &innermost))
    }
}

/// The program of a pipeline, for batches that meet `assumptions`.
pub fn emit<S: Sink>(
    pipeline: &Pipeline,
    sink: &S,
    assumptions: &Assumptions,
    counts: RowCounts,
) -> Result<Emitted<S::Layout>> {
    let rows = Param::new("rows", Type::I64);
    let name = |column: usize| pipeline.source_schema.field(column).name();
    let columns: Vec<Param> = assumptions.columns().map(|(at, ty)| Param::new(name(at), ty)).collect();
    let (iters, element) = iterate(&rows, &columns);
    let fields = (0..columns.len())
        .map(|field| if columns.len() == 1 { element.var() } else { element.var().field(field) });
    let mut row: Row = assumptions.columns().map(|(at, _)| at).zip(fields.map(Operand::from)).collect();

    let index = Param::new("i", Type::I64);
    let mut body = Body {
        lowering: Lowering::default(),
        index: index.clone(),
        guarded: Vec::new(),
        bindings: Vec::new(),
        fallible: HashSet::new(),
    };
    let mut guards_passed = Vec::new();
    for (operator, wanted) in pipeline.operators.iter().zip(&pipeline.live_columns(sink)[1..]) {
        row = operator.consume(&mut body, &row, wanted);
        guards_passed.push(body.guarded.len());
    }
    let (builder, item, layout) = sink.consume(&mut body, &row);

    let (builder, each_row) = body.finish(builder, &item, counts);
    let state = Param::new("state", builder.ty.clone());
    let each_row = Lambda { params: [builder, index, element], body: each_row };
    let all_rows = Loop { iters, stepping: Stepping::Each, builder: state.var(), body: each_row };
    let parameters = body.lowering.finish();
    let params = [state, rows].into_iter().chain(columns).chain(parameters.params()).collect();
    let program = Program::new(params, Expr::new(Kind::For(Box::new(all_rows))))
        .map_err(|error| internal_datafusion_err!("the pipeline's program was refused: {error}"))?;
    Ok(Emitted { program, parameters, layout, guards_passed })
}

/// What the loop runs over, and the parameter for its element.
fn iterate(rows: &Param, columns: &[Param]) -> (Vec<Iter>, Param) {
    let element = |column: &Param| column.ty.element().unwrap_or(Type::Unknown);
    let ty = match columns {
        [] => return (vec![build::indices(rows.var())], Param::new("x", Type::I64)),
        [only] => element(only),
        _ => Type::record(columns.iter().map(element)),
    };
    (columns.iter().map(|column| column.var().into()).collect(), Param::new("x", ty))
}

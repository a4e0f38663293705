//! Turns a pipeline into one IR program.
//!
//! The source produces a row of IR expressions. Each operator consumes a row and produces the next, adding
//! bindings, guards and inner loops to the loop's body as it goes, and the sink merges the last row into a builder.

mod body;

use std::collections::BTreeMap;
use std::sync::Arc;

use arcweld_ir::{Builder, Expr, Iter, Kind, Lambda, Loop, Op, Param, Program, Stepping, Type, Value, build};
use datafusion::common::{Result, internal_datafusion_err};

pub use self::body::{Body, Length};
use crate::exec::Assumptions;
use crate::expr::{Operand, Parameters};
use crate::operators::Sink;
use crate::operators::join::Table;
use crate::plan::{Columns, Pipeline};
use crate::tables::MemoryScanExec;

/// The columns of a row that something uses, by position. Each is cheap to repeat.
pub type Row = BTreeMap<usize, Operand>;

/// Whether a program counts the rows out of each operator, in a second state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowCounts {
    Skipped,
    Kept,
}

/// A pipeline's program. Its arguments are the count of rows, the assumed columns, the parameters and `arguments`.
pub struct Emitted<Layout> {
    pub program: Program,
    parameters: Parameters,
    arguments: Vec<Value<'static>>,
    pub layout: Layout,
    /// For each operator, how many counters a row has passed when it comes out.
    pub counters_passed: Vec<usize>,
}

impl<Layout> Emitted<Layout> {
    /// The arguments that follow the columns.
    pub fn values(&self) -> Result<Vec<Value<'static>>> {
        Ok([self.parameters.values()?, self.arguments.clone()].concat())
    }
}

/// The program of a pipeline, for batches that meet `assumptions`, with a table for each join.
pub fn emit<S: Sink>(
    pipeline: &Pipeline,
    sink: &S,
    assumptions: &Assumptions,
    tables: &[Arc<Table>],
    counts: RowCounts,
) -> Result<Emitted<S::Layout>> {
    let live = pipeline.live_columns(sink);
    emit_loop(pipeline, &live, assumptions, tables, counts, |body, row| sink.consume(body, row))
}

/// As [`emit`], with just the operators that `live` has columns for, and `end` in the place of a sink.
pub fn emit_loop<Layout>(
    pipeline: &Pipeline,
    live: &[Columns],
    assumptions: &Assumptions,
    tables: &[Arc<Table>],
    counts: RowCounts,
    end: impl FnOnce(&mut Body, &Row) -> (Builder, Expr, Layout),
) -> Result<Emitted<Layout>> {
    let rows = Param::new("rows", Type::I64);
    let name = |column: usize| pipeline.source_schema.field(column).name();
    let columns: Vec<Param> = assumptions.columns().map(|(at, ty)| Param::new(name(at), ty)).collect();
    let (iters, element) = iterate(&rows, &columns);
    let fields = (0..columns.len())
        .map(|field| if columns.len() == 1 { element.var() } else { element.var().field(field) });
    let index = Param::new("i", Type::I64);
    let mut body = Body::new(index.clone(), tables);
    let read = assumptions.columns().zip(fields);
    let mut row: Row = read.map(|((at, _), value)| (at, assumptions.operand(at, value, &mut body))).collect();
    let table_rows = pipeline.table().map(MemoryScanExec::table_rows);
    body.most_rows = pipeline.operators.iter().fold(table_rows, |rows, operator| operator.most_rows(rows));
    let mut counters_passed = Vec::new();
    for (operator, wanted) in pipeline.operators.iter().zip(&live[1..]) {
        row = operator.consume(&mut body, &row, wanted);
        if counts == RowCounts::Kept && !operator.keeps_rows() {
            body.count();
        }
        counters_passed.push(body.counters());
    }
    let (builder, item, layout) = end(&mut body, &row);

    let (builder, each_row) = body.finish(builder, &item);
    let state = Param::new("state", builder.ty.clone());
    let each_row = Lambda { params: [builder, index, element], body: each_row };
    let all_rows = Loop { iters, stepping: Stepping::Each, builder: state.var(), body: each_row };
    let all_rows = Expr::new(Kind::For(Box::new(all_rows))).annotated("vectorize", true);
    let (parameters, arguments) = body.into_parameters();
    let (given, arguments): (Vec<_>, _) = arguments.into_iter().unzip();
    let params = [state, rows].into_iter().chain(columns).chain(parameters.params()).chain(given).collect();
    let program = Program::new(params, all_rows)
        .map_err(|error| internal_datafusion_err!("the pipeline's program was refused: {error}"))?;
    Ok(Emitted { program, parameters, arguments, layout, counters_passed })
}

/// Whether a program calls the host in a loop that does not run in blocks, and so once for each row.
pub fn calls_row_by_row(program: &Program) -> bool {
    let is_call = |part: &Expr| matches!(part.kind(), Kind::Apply(Op::Call(_), _));
    let is_short_loop =
        |part: &&Expr| matches!(part.kind(), Kind::Iterate(..)) || part.flag("vectorize") == Some(false);
    let has_such_call = |program: &Program| {
        program.body().descendants().filter(is_short_loop).any(|short| short.descendants().any(is_call))
    };
    // The optimizer moves out the calls that are the same for each iteration.
    has_such_call(program) && has_such_call(&program.optimized())
}

/// What the loop runs over, and the parameter for its element.
pub fn iterate(rows: &Param, columns: &[Param]) -> (Vec<Iter>, Param) {
    let element = |column: &Param| column.ty.element().unwrap_or(Type::Unknown);
    let ty = match columns {
        [] => return (vec![build::indices(rows.var())], Param::new("x", Type::I64)),
        [only] => element(only),
        _ => Type::record(columns.iter().map(element)),
    };
    (columns.iter().map(|column| column.var().into()).collect(), Param::new("x", ty))
}

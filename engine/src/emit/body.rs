//! The body of a pipeline's loop, as operators write it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arcweld_ir::{
    BinaryOp, Binding, Builder, Expr, Fold, Iter, Kind, Lambda, Loop, MergeOp, Param, Stepping, Symbol, Type,
    Value, build, with_stack,
};

use super::Row;
use crate::expr::{Coded, Dictionary, Lowering, Operand, Parameters, SqlExpr};
use crate::operators::join::Table;

/// How long an inner loop is expected to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// A few iterations, which run one at a time.
    Short,
    /// Enough to repay running in blocks.
    Long,
}

/// What a row goes through. Each step encloses all later ones.
enum Step {
    Bind(Vec<Binding>),
    Guard(Expr),
    Each {
        iter: Iter,
        element: Param,
        length: Length,
    },
    /// Adds one to the counter with this number.
    Count(usize),
}

/// The body of the loop, as far as it is written.
pub struct Body {
    lowering: Lowering,
    index: Param,
    steps: Vec<Step>,
    counters: usize,
    /// The variables whose values take a step that can fail.
    fallible: HashSet<Symbol>,
    /// The tables of the joins that are still to come.
    tables: VecDeque<Arc<Table>>,
    arguments: Vec<(Param, Value<'static>)>,
    /// A sure bound on the rows that reach the sink in a whole run.
    pub most_rows: Option<usize>,
}

impl Body {
    pub(super) fn new(index: Param, tables: &[Arc<Table>]) -> Body {
        Body {
            lowering: Lowering::default(),
            index,
            steps: Vec::new(),
            counters: 0,
            fallible: HashSet::new(),
            tables: tables.iter().cloned().collect(),
            arguments: Vec::new(),
            most_rows: None,
        }
    }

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

    /// The code and the dictionary of a string that has them.
    pub fn coded(&self, string: &Operand) -> Option<Coded> {
        self.lowering.coded(string)
    }

    /// The parameter that holds a dictionary.
    pub fn dictionary(&mut self, dictionary: &Dictionary) -> Expr {
        self.lowering.dictionary(dictionary)
    }

    /// A parameter of the program that has this value in this run, and so is no part of the cache key.
    pub fn argument(&mut self, name: &str, ty: Type, value: Value<'static>) -> Expr {
        let param = Param::new(name, ty);
        self.arguments.push((param.clone(), value));
        param.var()
    }

    /// The table of the next join.
    pub fn next_table(&mut self) -> Arc<Table> {
        self.tables.pop_front().expect("there is a table for each join")
    }

    /// Computes a value here, and gives a form of it that is cheap to repeat.
    pub fn bind(&mut self, name: &str, value: &Operand) -> Operand {
        let mut bindings = Vec::new();
        let bound = value.bound(name, &mut bindings);
        if self.can_fail(&value.expr) {
            self.fallible.extend(bindings.iter().map(|binding| binding.symbol.clone()));
        }
        match self.steps.last_mut() {
            Some(Step::Bind(earlier)) => earlier.append(&mut bindings),
            _ => self.steps.push(Step::Bind(bindings)),
        }
        bound
    }

    /// Whether computing a value can fail, in itself or in a variable that it uses.
    pub fn can_fail(&self, value: &Expr) -> bool {
        value.can_fail()
            || (!self.fallible.is_empty() && variables(value).any(|var| self.fallible.contains(var)))
    }

    /// Lets only the rows where `condition` holds go further.
    pub fn guard(&mut self, condition: Expr) {
        self.steps.push(Step::Guard(condition));
    }

    /// As [`guard`](Self::guard), but as soon as the condition's variables are known, and beside the guards that
    /// are there. It must not be able to fail.
    pub fn guard_early(&mut self, condition: Expr) {
        let used: HashSet<&Symbol> = variables(&condition).collect();
        let must_precede = |step: &Step| match step {
            Step::Bind(bindings) => bindings.iter().any(|binding| used.contains(&binding.symbol)),
            Step::Each { element, .. } => used.contains(&element.symbol),
            Step::Count(_) => true,
            Step::Guard(_) => false,
        };
        let earliest = self.steps.iter().rposition(must_precede).map_or(0, |position| position + 1);
        let is_harmless = |step: &&Step| match step {
            Step::Bind(bindings) => bindings.is_empty(),
            _ => matches!(step, Step::Guard(_)),
        };
        let position = earliest + self.steps[earliest..].iter().take_while(is_harmless).count();
        self.steps.insert(position, Step::Guard(condition));
    }

    /// Repeats all that follows for each element of a vector or a range, and gives the element. A step can pause
    /// in this loop, unless something volatile comes before it.
    pub fn each(&mut self, iter: Iter, length: Length) -> Expr {
        let element = match &iter {
            Iter::Elements(data, _) => Param::new("y", data.ty().element().unwrap_or(Type::Unknown)),
            Iter::Range(_) => Param::new("j", Type::I64),
        };
        let var = element.var();
        self.steps.push(Step::Each { iter, element, length });
        var
    }

    /// Counts the rows that get here, in a second state.
    pub(super) fn count(&mut self) {
        self.steps.push(Step::Count(self.counters));
        self.counters += 1;
    }

    /// How many counts there are so far.
    pub(super) fn counters(&self) -> usize {
        self.counters
    }

    /// The loop's builder, and the whole body, which ends by merging `item` into `sink`.
    pub(super) fn finish(&self, sink: Builder, item: &Expr) -> (Param, Expr) {
        let counter = || Fold::new(Type::record(vec![Type::I64; self.counters]), &[MergeOp::Add]);
        let builder = match self.counters {
            0 => Param::new("b", sink),
            _ => Param::new("b", Type::record([sink.into(), Builder::Merger(counter()).into()])),
        };
        (builder.clone(), self.close(&self.steps, builder.var(), item))
    }

    fn close(&self, steps: &[Step], builder: Expr, item: &Expr) -> Expr {
        let [step, later @ ..] = steps else {
            return match self.counters {
                0 => builder.merge(item.clone()),
                _ => build::record([builder.clone().field(0).merge(item.clone()), builder.field(1)]),
            };
        };
        let go_on = |builder| with_stack(|| self.close(later, builder, item));
        match step {
            Step::Bind(bindings) => build::scope(bindings.clone(), go_on(builder)),
            Step::Guard(condition) => build::if_else(condition.clone(), go_on(builder.clone()), builder),
            Step::Each { iter, element, length } => nest(iter, element, *length, builder, go_on),
            Step::Count(counter) => {
                let count = |both: Expr| {
                    let ones = (0..self.counters).map(|each| build::literal(i64::from(each == *counter)));
                    build::record([both.clone().field(0), both.field(1).merge(build::record(ones))])
                };
                if !later.iter().any(|step| matches!(step, Step::Each { .. })) {
                    return build::bind("b", count(builder), go_on);
                }
                // No step pauses in a loop that follows a merge, so the count takes an iteration of its own.
                let turn = Param::new("turn", Type::I64);
                let is_first = turn.var().binary(BinaryOp::Eq, build::literal(0i64));
                nest(&build::indices(build::literal(2i64)), &turn, Length::Short, builder, |both| {
                    build::if_else(is_first, count(both.clone()), go_on(both))
                })
            }
        }
    }

    /// The parameters of the expressions, and those that have their values already.
    pub(super) fn into_parameters(self) -> (Parameters, Vec<(Param, Value<'static>)>) {
        (self.lowering.finish(), self.arguments)
    }
}

fn variables(expr: &Expr) -> impl Iterator<Item = &Symbol> {
    expr.descendants().filter_map(|part| if let Kind::Var(var, _) = part.kind() { Some(var) } else { None })
}

fn nest(
    iter: &Iter,
    element: &Param,
    length: Length,
    builder: Expr,
    body: impl FnOnce(Expr) -> Expr,
) -> Expr {
    let params = [Param::new("b", builder.ty().clone()), Param::new("n", Type::I64), element.clone()];
    let body = Lambda { body: body(params[0].var()), params };
    let inner = Loop { iters: vec![iter.clone()], stepping: Stepping::Each, builder, body };
    Expr::new(Kind::For(Box::new(inner))).annotated("vectorize", length == Length::Long)
}

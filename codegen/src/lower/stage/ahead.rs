//! Finds the work that is better done for a whole block ahead of a kernel: host calls, and prefetching from
//! hash tables. Each gets an expression that computes its operands on just the rows that reach it.

use std::sync::Arc;

use arcweld_ir::{
    Binding, Builder, Expr, HostFunction, Kind, LazyOp, NullPolicy, Op, Param, Symbol, Type, build,
    with_stack,
};

use super::plan::needed;

/// Gives `some({reaches, operands..})`, or none for a row whose guards lead elsewhere.
pub(super) type Reach = Expr;

pub(super) struct Call {
    pub function: Arc<HostFunction>,
    /// For each argument, the loop's column that it is, or else `None` for the next operand of `reach`.
    pub columns: Vec<Option<Symbol>>,
    /// `None` if every row reaches the call, and there are no operands to compute.
    pub reach: Option<Reach>,
    /// The variable that stands for the call in the kernel.
    pub result: Param,
}

pub(super) struct Prefetch {
    /// A dictionary, or a builder with a table, that is the same for all rows.
    pub table: Expr,
    /// Its one operand is the key.
    pub reach: Reach,
}

/// An expression, and what comes ahead of it.
pub(super) struct Prepared {
    pub calls: Vec<Call>,
    pub prefetches: Vec<Prefetch>,
    pub expr: Expr,
}

/// What is evaluated on the way to an expression.
enum Step {
    Bind(Binding),
    Guard(Expr),
}

/// What a loop knows about its variables.
pub(super) trait Variables {
    /// Whether it is the element of a column that a host function can take in place.
    fn is_column(&self, symbol: &Symbol) -> bool;
    /// Whether it is bound outside the loop, or is the loop's builder.
    fn is_invariant(&self, symbol: &Symbol) -> bool;
}

struct Finder<'a, V> {
    variables: &'a V,
    path: Vec<Step>,
    /// How many more nodes the reaches may have. Past it, calls are made row by row, so that code stays linear.
    budget: usize,
    calls: Vec<Call>,
    prefetches: Vec<Prefetch>,
}

pub(super) fn prepare(expr: &Expr, variables: &impl Variables) -> Prepared {
    let mut finder =
        Finder { variables, path: vec![], budget: 2000 + 4 * expr.size(), calls: vec![], prefetches: vec![] };
    let expr = finder.rewrite(expr);
    Prepared { calls: finder.calls, prefetches: finder.prefetches, expr }
}

/// Whether an expression is a variable that is the same for all rows, or a field of one.
pub(super) fn is_invariant(expr: &Expr, variables: &impl Variables) -> bool {
    match expr.kind() {
        Kind::Var(symbol, _) => variables.is_invariant(symbol),
        Kind::Apply(Op::Field(_), operands) => is_invariant(&operands[0], variables),
        _ => false,
    }
}

/// The condition on which a lazy operator evaluates its right operand.
fn goes_on(op: LazyOp, left: Expr) -> Expr {
    let or_else = |left: Expr, unknown: bool| {
        if left.ty().is_optional() { left.value_or(build::literal(unknown)) } else { left }
    };
    match op {
        LazyOp::And => or_else(left, true),
        LazyOp::Or => !or_else(left, false),
        LazyOp::Coalesce => !left.is_some(),
    }
}

impl<V: Variables> Finder<'_, V> {
    fn rewrite(&mut self, expr: &Expr) -> Expr {
        with_stack(|| match expr.kind() {
            Kind::Let(bindings, _) => {
                let (outer, mut bindings) = (self.path.len(), bindings.iter());
                let rewritten = expr.map_children(|child| {
                    let value = self.rewrite(child);
                    self.path.extend(
                        bindings
                            .next()
                            .map(|binding| Step::Bind(Binding { value: value.clone(), ..binding.clone() })),
                    );
                    value
                });
                self.path.truncate(outer);
                rewritten
            }
            Kind::If(..) | Kind::Lazy(..) => {
                let mut guards: Option<Vec<Expr>> = None;
                expr.map_children(|child| match guards.as_mut().and_then(Vec::pop) {
                    Some(guard) => {
                        self.path.push(Step::Guard(guard));
                        let rewritten = self.rewrite(child);
                        self.path.pop();
                        rewritten
                    }
                    None => {
                        let first = self.rewrite(child);
                        guards = Some(match expr.kind() {
                            Kind::Lazy(op, ..) => vec![goes_on(*op, first.clone())],
                            _ => vec![!first.clone(), first.clone()],
                        });
                        first
                    }
                })
            }
            Kind::For(_) | Kind::Iterate(..) | Kind::Sort(..) => {
                // The last child is the lambda's body, which runs any number of times for a row.
                let mut left = expr.kind().children().len();
                expr.map_children(|child| {
                    left -= 1;
                    if left > 0 { self.rewrite(child) } else { child.clone() }
                })
            }
            _ => {
                let rewritten = expr.map_children(|child| self.rewrite(child));
                self.find_prefetch(&rewritten);
                self.take_call(&rewritten).unwrap_or(rewritten)
            }
        })
    }

    /// `None` if evaluating the way there once more would cost too much or change something.
    fn reach(&mut self, reaches: Expr, operands: Vec<Expr>) -> Option<Reach> {
        self.budget = self.budget.checked_sub(self.path.len())?;
        let payload = build::record([reaches].into_iter().chain(operands));
        let elsewhere = build::none(payload.ty().clone());
        let mut reach = payload.optional();
        for steps in self.path.chunk_by(|a, b| matches!((a, b), (Step::Bind(_), Step::Bind(_)))).rev() {
            let bindings = steps
                .iter()
                .filter_map(|step| if let Step::Bind(binding) = step { Some(binding.clone()) } else { None });
            reach = match steps {
                [Step::Guard(guard)] => build::if_else(guard.clone(), reach, elsewhere.clone()),
                _ => build::scope(needed(&bindings.collect::<Vec<_>>(), &reach, |_| false), reach),
            };
        }
        let is_affordable = reach.size() <= self.budget;
        self.budget = self.budget.saturating_sub(reach.size());
        // A loop may merge into the builders that the kernel itself merges into.
        let has_loop = |part: &Expr| matches!(part.kind(), Kind::For(_) | Kind::Apply(Op::Merge, _));
        (is_affordable && !reach.is_volatile() && !reach.descendants().any(has_loop)).then_some(reach)
    }

    fn take_call(&mut self, call: &Expr) -> Option<Expr> {
        let Kind::Apply(Op::Call(function), arguments) = call.kind() else { return None };
        let column = |argument: &Expr| match argument.kind() {
            Kind::Var(symbol, _) if self.variables.is_column(symbol) => Some(symbol.clone()),
            _ => None,
        };
        let columns: Vec<_> = arguments.iter().map(column).collect();
        let (in_place, computed): (Vec<_>, Vec<_>) =
            arguments.iter().cloned().partition(|argument| column(argument).is_some());
        let skips_nulls = function.signature().nulls == NullPolicy::Propagate;
        let nullable = in_place.into_iter().filter(|argument| skips_nulls && argument.ty().is_optional());
        let reaches = nullable.map(Expr::is_some).reduce(|a, b| a & b);
        let is_guarded = self.path.iter().any(|step| matches!(step, Step::Guard(_)));
        let reach = match reaches {
            None if computed.is_empty() && !is_guarded => None,
            _ => Some(self.reach(reaches.unwrap_or(build::literal(true)), computed)?),
        };
        let result = Param::new(function.name(), call.ty().clone());
        let variable = result.var();
        self.calls.push(Call { function: function.clone(), columns, reach, result });
        Some(variable)
    }

    fn find_prefetch(&mut self, expr: &Expr) {
        let Kind::Apply(op, operands) = expr.kind() else { return };
        let (table, key) = match (op, &operands[..]) {
            (Op::Lookup | Op::OptLookup | Op::KeyExists, [table, key])
                if matches!(table.ty(), Type::Dict(..)) =>
            {
                (table, key)
            }
            (Op::Merge, [table, pair])
                if let (Type::Builder(builder), Kind::Apply(Op::MakeStruct, pair)) =
                    (table.ty(), pair.kind())
                    && matches!(**builder, Builder::DictMerger(..) | Builder::GroupMerger(..)) =>
            {
                (table, &pair[0])
            }
            _ => return,
        };
        if is_invariant(table, self.variables)
            && let Some(reach) = self.reach(build::literal(true), vec![key.clone()])
            && !reach.descendants().any(|part| {
                matches!(part.kind(), Kind::Apply(Op::Call(_), _) | Kind::Iterate(..) | Kind::Sort(..))
            })
        {
            self.prefetches.push(Prefetch { table: table.clone(), reach });
        }
    }
}

//! How often, and where, each variable is used.

use super::Map;
use super::walk::{Reach, for_children};
use crate::{Expr, Kind, Op, Symbol, with_stack};

/// The uses of a variable, or of one of its fields.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    /// The places that name it.
    pub count: usize,
    /// The widest reach of any of them from its `let`.
    pub reach: Reach,
}

impl Usage {
    fn add(&mut self, reach: Reach) {
        self.count += 1;
        self.reach = self.reach.max(reach);
    }
}

/// The count of guards and of lambdas around a node.
#[derive(Clone, Copy, Default)]
struct Nesting {
    guards: u32,
    lambdas: u32,
}

#[derive(Default)]
struct Variable {
    bound_at: Nesting,
    usage: Usage,
    /// How many of its uses just take a field.
    projections: usize,
}

/// The uses of every variable in an expression. Reaches hold for those that a `let` binds.
#[derive(Default)]
pub(super) struct Uses {
    variables: Map<Symbol, Variable>,
    fields: Map<(Symbol, usize), Usage>,
}

impl Uses {
    pub(super) fn of(expr: &Expr) -> Uses {
        let mut uses = Uses::default();
        uses.visit(expr, Nesting::default());
        uses
    }

    pub(super) fn usage(&self, symbol: &Symbol) -> Usage {
        self.variables.get(symbol).map(|variable| variable.usage).unwrap_or_default()
    }

    pub(super) fn usage_mut(&mut self, symbol: &Symbol) -> &mut Usage {
        &mut self.variables.entry(symbol.clone()).or_default().usage
    }

    pub(super) fn field_usage(&self, symbol: &Symbol, index: usize) -> Usage {
        self.fields.get(&(symbol.clone(), index)).copied().unwrap_or_default()
    }

    /// Whether it is used, and only ever to take a field.
    pub(super) fn is_only_projected(&self, symbol: &Symbol) -> bool {
        self.variables.get(symbol).is_some_and(|v| v.projections > 0 && v.projections == v.usage.count)
    }

    fn visit(&mut self, expr: &Expr, at: Nesting) {
        match expr.kind() {
            Kind::Var(symbol, _) => self.record(symbol, None, at),
            Kind::Apply(Op::Field(index), record) if let Kind::Var(symbol, _) = record[0].kind() => {
                self.record(symbol, Some(*index), at);
            }
            Kind::Let(bindings, body) => with_stack(|| {
                for binding in bindings {
                    self.visit(&binding.value, at);
                    self.variables
                        .insert(binding.symbol.clone(), Variable { bound_at: at, ..Variable::default() });
                }
                self.visit(body, at);
            }),
            _ => for_children(expr, |child, reach| {
                let guards = at.guards + u32::from(reach == Reach::Guarded);
                let lambdas = at.lambdas + u32::from(reach == Reach::Repeated);
                self.visit(child, Nesting { guards, lambdas });
            }),
        }
    }

    fn record(&mut self, symbol: &Symbol, field: Option<usize>, at: Nesting) {
        let variable = self.variables.entry(symbol.clone()).or_default();
        let reach = if at.lambdas > variable.bound_at.lambdas {
            Reach::Repeated
        } else if at.guards > variable.bound_at.guards {
            Reach::Guarded
        } else {
            Reach::Always
        };
        variable.usage.add(reach);
        if let Some(index) = field {
            variable.projections += 1;
            self.fields.entry((symbol.clone(), index)).or_default().add(reach);
        }
    }
}

//! Turns expression trees into IR.

use arcweld_ir::{Expr, LazyOp, Type, build, with_stack};

use super::parameters::{self, Parameters};
use super::{Form, Operand, Scope, SqlExpr, branching, carrier};

/// A deeper operand goes into a binding, so that a long chain of operators nests no deeper than this.
const MAX_OPERAND_DEPTH: usize = 32;

/// Gives the value of a column, optional or not, in a form that is cheap to repeat.
type Inputs<'a> = &'a dyn Fn(usize) -> Operand;

/// Lowers the expressions of one program, and collects their parameters.
#[derive(Default)]
pub struct Lowering {
    pub(super) parameters: Parameters,
    subjects: Vec<Operand>,
}

impl Lowering {
    /// The value of `expr`. It is optional only where it can be NULL on these inputs.
    pub fn value(&mut self, expr: &SqlExpr, inputs: Inputs<'_>) -> Operand {
        Scope::enclose(|scope| self.operand(expr, inputs, scope))
    }

    /// Whether `expr` is true, as a plain `bool`. Its conjuncts are joined by `&&`.
    pub fn predicate(&mut self, expr: &SqlExpr, inputs: Inputs<'_>) -> Expr {
        if let Form::ByEntry(column, evaluate) = &expr.0.form {
            let test = self.test_by_entry(evaluate, &inputs(*column));
            return test.unwrap_or_else(|| self.predicate(&expr.0.args[0], inputs));
        }
        if let Form::Lazy(op @ (LazyOp::And | LazyOp::Or)) = expr.0.form {
            let terms = expr.0.args.iter().map(|term| with_stack(|| self.predicate(term, inputs)));
            return branching::chain(op, terms.collect());
        }
        let value = self.value(expr, inputs).expr;
        if value.ty().is_optional() { value.value_or(build::literal(false)) } else { value }
    }

    /// The parameters that the lowered expressions use.
    pub fn finish(self) -> Parameters {
        self.parameters
    }

    fn operand(&mut self, expr: &SqlExpr, inputs: Inputs<'_>, scope: &mut Scope) -> Operand {
        let args = &expr.0.args;
        let ty = || carrier(expr.data_type()).unwrap_or(Type::Unknown);
        let operand = with_stack(|| match &expr.0.form {
            Form::Column(index) => inputs(*index),
            Form::Literal(value) => self.parameters.literal(value, &ty()).into(),
            Form::Constant(value) => parameters::constant(value, &ty()).into(),
            Form::Subquery(read) => self.parameters.subquery(read, ty()).into(),
            Form::Lazy(LazyOp::Coalesce) => {
                branching::coalesce(args.iter().map(|term| self.value(term, inputs)))
            }
            Form::Lazy(op) => {
                branching::chain(*op, args.iter().map(|term| self.value(term, inputs).expr).collect()).into()
            }
            Form::Case => {
                let conditions =
                    args.as_chunks().0.iter().map(|[when, _]| self.predicate(when, inputs)).collect();
                let results = args.chunks(2).filter_map(<[_]>::last).map(|result| self.value(result, inputs));
                branching::case(conditions, results.collect(), scope)
            }
            Form::With => {
                let subject = self.operand(&args[0], inputs, scope);
                self.subjects.push(scope.keep(&subject));
                let body = self.operand(&args[1], inputs, scope);
                self.subjects.pop();
                body
            }
            Form::Subject => self.subjects[self.subjects.len() - 1].clone(),
            Form::Decoded(dictionary) => {
                let code = self.operand(&args[0], inputs, scope);
                self.decoded(dictionary, &code)
            }
            Form::ByEntry(column, evaluate) => {
                let value = self.value_by_entry(evaluate, &inputs(*column));
                value.unwrap_or_else(|| self.operand(&args[0], inputs, scope))
            }
            Form::Substring { .. } => self.operand(&args[0], inputs, scope),
            Form::Rule(rule) | Form::Delegated(rule, ..) => {
                let args: Vec<Operand> = args.iter().map(|arg| self.operand(arg, inputs, scope)).collect();
                rule(scope, &args)
            }
        });
        if operand.expr.depth() > MAX_OPERAND_DEPTH { scope.keep(&operand) } else { operand }
    }
}

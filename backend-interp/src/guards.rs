//! How a survey goes on behind a guard that is poison.
//!
//! The guard is an unused value wherever its branches agree, so an optimized program may do without it.

use std::collections::BTreeSet;
use std::mem;

use arcweld_ir::{ErrorKind, Expr, RunError};

use crate::datum::Datum;
use crate::ill_typed;
use crate::machine::{Evaluated, Machine};

/// Items for builders that were made outside a guard, each with its builder's number.
pub(crate) type Merges<'a> = Vec<(usize, Datum<'a>)>;

/// What an expression would do, were it to run.
pub(crate) struct Imagined<'a> {
    pub(crate) value: Datum<'a>,
    pub(crate) merges: Merges<'a>,
    errors: BTreeSet<ErrorKind>,
}

impl<'a> Machine<'a, '_> {
    pub(crate) fn imagine(&mut self, expr: &Expr) -> Result<Imagined<'a>, RunError> {
        let known = mem::take(&mut self.findings.as_mut().ok_or_else(ill_typed)?.errors);
        self.poisoned_guards.push(Merges::new());
        let value = self.eval(expr)?;
        let merges = self.poisoned_guards.pop().unwrap_or_default();
        let errors = mem::replace(&mut self.findings.as_mut().ok_or_else(ill_typed)?.errors, known);
        Ok(Imagined { value, merges, errors })
    }

    /// Keeps the errors, the merges and the parts of the result that both branches have in common.
    pub(crate) fn either(&mut self, then: &Expr, otherwise: &Expr) -> Evaluated<'a> {
        if then == otherwise {
            return self.eval(then);
        }
        let (first, second) = (self.imagine(then)?, self.imagine(otherwise)?);
        self.findings
            .iter_mut()
            .for_each(|found| found.errors.extend(first.errors.intersection(&second.errors)));
        if first.merges.iter().map(|merge| merge.0).eq(second.merges.iter().map(|merge| merge.0)) {
            for ((number, left), (_, right)) in first.merges.iter().zip(&second.merges) {
                self.merge(*number, left.common(right))?;
            }
        } else {
            self.mark_incomplete(&[first.merges, second.merges].concat());
        }
        Ok(first.value.common(&second.value))
    }
}

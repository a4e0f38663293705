//! The checker: what it accepts, every backend runs.

use crate::{Expr, Param, ProgramError, Type, typing};

pub(crate) fn check(_params: &[Param], body: &Expr) -> Result<(), ProgramError> {
    let ill_typed = body.descendants().filter(|expr| *expr.ty() == Type::Unknown);
    match ill_typed.min_by_key(|expr| expr.depth()).map(|expr| (expr, typing::type_of(expr.kind()))) {
        Some((expr, Err(message))) => Err(ProgramError { message, span: expr.span() }),
        _ => Ok(()),
    }
}

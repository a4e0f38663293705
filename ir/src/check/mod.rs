//! The checker: what it accepts, every backend runs.

mod linearity;
pub(crate) mod mismatch;
mod scope;
pub(crate) mod types;

use crate::limits::{MAX_DEPTH, MAX_SIZE};
use crate::{Expr, Param, ProgramError, Type};

pub(crate) fn check(params: &[Param], body: &Expr) -> Result<(), ProgramError> {
    if body.depth() > MAX_DEPTH {
        return Err(ProgramError::new(too_deep(), body.span()));
    }
    if body.size() > MAX_SIZE {
        return Err(ProgramError::new(too_large(), body.span()));
    }
    for (index, param) in params.iter().enumerate() {
        let name = param.symbol.name();
        parameter(index, name, &param.ty).map_err(|message| ProgramError::new(message, None))?;
    }
    scope::check(params, body)?;
    let problem = match params.first().filter(|param| param.ty.is_builder()) {
        Some(states) if states.ty != *body.ty() => {
            format!("a streaming program gives back its states, {}, not {}", states.ty, body.ty())
        }
        None if body.ty().is_builder() => {
            format!("a program gives a value, not {}: call `result` on it", body.ty())
        }
        _ => return linearity::check(params, body),
    };
    Err(ProgramError::new(problem, body.span()))
}

pub(crate) fn too_deep() -> String {
    format!("the program nests deeper than the limit of {MAX_DEPTH}")
}

pub(crate) fn too_large() -> String {
    format!("the program is larger than the limit of {MAX_SIZE} expressions")
}

/// Checks the type of the program's parameter at `index`.
pub(crate) fn parameter(index: usize, name: &str, ty: &Type) -> Result<(), String> {
    types::well_formed(ty).map_err(|why| format!("the parameter `{name}` has a bad type: {why}"))?;
    if !ty.is_builder() {
        return Ok(());
    }
    if index > 0 {
        return Err(format!("`{name}` is a builder, which only the first parameter may be"));
    }
    let is_stateless = |leaf: &&Type| matches!(leaf, Type::Builder(b) if b.state_columns().is_none());
    ty.leaves().into_iter().find(is_stateless).map_or(Ok(()), |leaf| {
        Err(format!(
            "{leaf} cannot be a state: that is a batcher, merger, dictmerger or groupmerger of scalars and strings"
        ))
    })
}

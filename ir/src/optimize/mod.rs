//! The optimizer: passes that rewrite a program into a faster one with the same meaning.

mod vectorize;

use crate::{Expr, Program, named_enum};

named_enum! {
    /// A rewrite that an [`Optimizer`] can apply.
    pub enum Pass {
        /// Marks innermost loops for the backend to vectorize.
        Vectorize = "vectorize",
    }
}

impl Pass {
    fn apply(self, body: &Expr) -> Expr {
        match self {
            Pass::Vectorize => vectorize::run(body),
        }
    }
}

/// A choice of passes. The default has them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Optimizer {
    switched_off: u32,
}

impl Optimizer {
    /// An optimizer with just these passes.
    pub fn only(passes: &[Pass]) -> Optimizer {
        let others = Pass::ALL.iter().filter(|pass| !passes.contains(pass));
        others.fold(Optimizer::default(), |optimizer, pass| optimizer.without(*pass))
    }

    /// This optimizer with a pass switched off.
    pub fn without(self, pass: Pass) -> Optimizer {
        Optimizer { switched_off: self.switched_off | 1 << pass as u32 }
    }

    /// A program with the same parameters and meaning.
    pub fn optimize(self, program: &Program) -> Program {
        let passes = Pass::ALL.iter().filter(|pass| self.without(**pass) != self);
        let body = passes.fold(program.body().clone(), |body, pass| pass.apply(&body));
        Program::new(program.params().to_vec(), body).unwrap_or_else(|_| program.clone())
    }
}

impl Program {
    /// The program after every pass of the [`Optimizer`].
    pub fn optimized(&self) -> Program {
        Optimizer::default().optimize(self)
    }
}

//! The optimizer: passes that rewrite a program into a faster one with the same meaning.
//!
//! A pass never adds an error or moves one out of its guard, and drops only those of unused values. Which of
//! several errors comes first may change. Each pass keeps every variable bound once, so code moves without
//! capture, and gives back the very same node if it has nothing to do.

mod common;
mod cost;
mod dead_code;
mod effects;
mod fold;
mod fuse_horizontal;
mod fuse_vertical;
mod hoist;
mod inline;
mod loops;
mod predicate;
mod short_circuit;
mod simplify;
mod size_hints;
mod unroll;
mod uses;
mod vectorize;
mod walk;

use crate::{Expr, Program, limits, named_enum};

type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type Set<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;

named_enum! {
    /// A rewrite that an [`Optimizer`] can apply.
    pub enum Pass {
        /// Puts values in place of their variables, and takes structs apart.
        Inline = "inline",
        /// Computes what is constant.
        Fold = "fold",
        /// Applies algebraic identities, each exact for floats and optionals.
        Simplify = "simplify",
        /// Drops unused bindings and loops that merge nothing.
        DeadCode = "dead-code",
        /// Writes out short loops of a constant length.
        Unroll = "unroll",
        /// Fuses a loop with the loops that build the vectors it reads.
        FuseVertical = "fuse-vertical",
        /// Fuses independent loops over the same data.
        FuseHorizontal = "fuse-horizontal",
        /// Computes each common subexpression once.
        Common = "common",
        /// Moves expensive invariant work out of loops.
        Hoist = "hoist",
        /// Skips expensive operands that do not decide the result.
        ShortCircuit = "short-circuit",
        /// Evaluates cheap operands rather than branch around them.
        Predicate = "predicate",
        /// Tells appenders their final length.
        SizeHints = "size-hints",
        /// Marks innermost loops for the backend to vectorize.
        Vectorize = "vectorize",
    }
}

/// These make work for each other, so they repeat until nothing changes.
const REPEATED: [Pass; 7] = [
    Pass::Inline,
    Pass::Fold,
    Pass::Simplify,
    Pass::DeadCode,
    Pass::Unroll,
    Pass::FuseVertical,
    Pass::FuseHorizontal,
];

/// Keeps the time linear in the size of a program that would go on shrinking.
const MAX_ROUNDS: usize = 8;

const FINAL: [Pass; 7] = [
    Pass::Common,
    Pass::Hoist,
    Pass::ShortCircuit,
    Pass::Predicate,
    Pass::SizeHints,
    Pass::Inline,
    Pass::Vectorize,
];

impl Pass {
    fn apply(self, original: &Program, body: &Expr) -> Expr {
        match self {
            Pass::Inline => inline::run(body),
            Pass::Fold => fold::run(body),
            Pass::Simplify => simplify::run(body),
            Pass::DeadCode => dead_code::run(body),
            Pass::Unroll => unroll::run(original, body),
            Pass::FuseVertical => fuse_vertical::run(body),
            Pass::FuseHorizontal => fuse_horizontal::run(body),
            Pass::Common => common::run(body),
            Pass::Hoist => hoist::run(body),
            Pass::ShortCircuit => short_circuit::run(body),
            Pass::Predicate => predicate::run(body),
            Pass::SizeHints => size_hints::run(body),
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

    /// A program with the same parameters and meaning. Rewrites that would pass one of the
    /// [limits](crate::limits) are left out.
    pub fn optimize(self, program: &Program) -> Program {
        let mut progress = Progress { original: program, body: program.body().clone(), idle: self };
        for _ in 0..MAX_ROUNDS {
            REPEATED.into_iter().for_each(|pass| progress.apply(pass, self));
        }
        FINAL.into_iter().for_each(|pass| progress.apply(pass, self));
        if progress.body.is(program.body()) {
            return program.clone();
        }
        // Fused loops have wider types than their parts, and the checker limits those too.
        Program::new(program.params().to_vec(), progress.body).unwrap_or_else(|_| program.clone())
    }
}

struct Progress<'a> {
    original: &'a Program,
    body: Expr,
    /// Has off the passes that are known to leave this body as it is.
    idle: Optimizer,
}

impl Progress<'_> {
    fn apply(&mut self, pass: Pass, choice: Optimizer) {
        if self.idle.without(pass) == self.idle {
            return;
        }
        let body = pass.apply(self.original, &self.body);
        if body.is(&self.body) || body.depth() > limits::MAX_DEPTH || body.size() > limits::MAX_SIZE {
            self.idle = self.idle.without(pass);
            return;
        }
        if cfg!(debug_assertions) {
            self.verify(pass, &body);
        }
        self.body = body;
        self.idle = choice;
    }

    fn verify(&self, pass: Pass, body: &Expr) {
        let checked = crate::check::check(self.original.params(), body);
        assert!(
            checked.is_ok() && body.ty() == self.body.ty(),
            "the {pass} pass broke a program: {checked:?}\nbefore:\n{}\nafter:\n{body}",
            self.body
        );
    }
}

impl Program {
    /// The program after every pass of the [`Optimizer`].
    pub fn optimized(&self) -> Program {
        Optimizer::default().optimize(self)
    }
}

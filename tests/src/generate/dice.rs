//! Random choices, among the options that this case's swarm has left on.

use std::hash::{DefaultHasher, Hash, Hasher};

use arcweld_ir::Scalar;

pub(super) struct Dice {
    rng: fastrand::Rng,
    swarm: u64,
    /// Some cases are kernels: plain arithmetic, mostly on this type, so that whole loops are vectorized.
    pub(super) kernel: Option<Scalar>,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Dice {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scalars = [Scalar::ALL, &[Scalar::I64, Scalar::F32, Scalar::F64]].concat();
        let kernel = rng.choice(scalars).filter(|_| rng.usize(..3) == 0);
        Dice { swarm: rng.u64(..), kernel, rng }
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.rng.usize(..bound)
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(super) fn bits(&mut self) -> i128 {
        self.rng.i128(..)
    }

    pub(super) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// Whether this case may use a construct. Each is on in two cases of three.
    pub(super) fn allows(&self, construct: &impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.swarm, construct).hash(&mut hasher);
        !hasher.finish().is_multiple_of(3)
    }

    /// One of the options that the swarm allows, or any if it allows none.
    pub(super) fn construct<T: Clone + Hash>(&mut self, options: &[T]) -> T {
        let allowed: Vec<T> = options.iter().filter(|option| self.allows(option)).cloned().collect();
        self.pick(if allowed.is_empty() { options } else { &allowed })
    }

    /// As [`construct`](Self::construct), with a weight for each option.
    pub(super) fn weighted<T: Clone + Hash>(&mut self, options: &[(usize, T)]) -> T {
        let repeated = options.iter().flat_map(|(weight, option)| std::iter::repeat_n(option, *weight));
        self.construct(&repeated.collect::<Vec<_>>()).clone()
    }
}

//! Scalar expressions, `Projector` and `Filter`.

mod delegation;
mod grammar;
mod manual;
mod oracle;
mod projector;
mod queries;
mod random;
mod rows;
mod strings;
mod table;
mod views;

use std::sync::Arc;

use arcweld::{BackendChoice, CodeCache};
use datafusion::execution::SessionState;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::support::setting;

/// A session with a cache of its own, so that its counters tell of it alone.
fn session(backend: BackendChoice) -> SessionContext {
    let config =
        SessionConfig::new().with_target_partitions(1).with_extension(Arc::new(CodeCache::default()));
    arcweld::session_with(backend, config, Arc::default()).unwrap()
}

/// A session's state for each backend in this build.
fn states() -> impl Iterator<Item = SessionState> {
    arcweld::built_in_backends().iter().map(|backend| session(*backend).state())
}

/// The SplitMix64 generator.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

//! Which backend runs a program, and the cache of what they have compiled.

mod cache;
mod counters;
mod threshold;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

use arcweld_ir::{Backend, Executable, Program};

pub use cache::CodeCache;
use cache::Entry;
pub(crate) use counters::CountersFunction;
pub use counters::{Counters, counters};
pub(crate) use threshold::Threshold;

use crate::backends::{Target, native_backends};
use crate::{BackendChoice, BackendError, Settings};

/// About how many times longer LLVM takes than Cranelift over one program.
const LLVM_SLOWDOWN: u32 = 8;

/// LLVM gains by its wide vectors, which a loop that probes tables has little use for. Such code must run this many
/// times as long to repay it.
const PROBING_DISCOUNT: u32 = 64;

/// One use of a program, and the best code that there is for it so far.
pub(crate) struct Code {
    entry: Arc<Entry>,
    settings: Settings,
    was_cached: bool,
    compile_nanos: AtomicU64,
    first_request: Once,
}

/// Code that is ready to run.
#[derive(Clone)]
pub(crate) struct Tier {
    pub choice: BackendChoice,
    pub executable: Arc<dyn Executable>,
}

impl Code {
    /// Looks a program up in `cache`. It is neither optimized nor compiled yet.
    pub fn in_cache(cache: &Arc<CodeCache>, program: Program, settings: &Settings) -> Code {
        let entry = cache.entry(program, settings);
        let was_cached = choices(settings).iter().any(|choice| entry.ready(*choice).is_some());
        let (compile_nanos, first_request) = (AtomicU64::new(0), Once::new());
        Code { entry, settings: settings.clone(), was_cached, compile_nanos, first_request }
    }

    /// The fastest code that is ready, or else the quickest to compile.
    pub fn executable(&self) -> Result<Arc<dyn Executable>, BackendError> {
        Ok(self.tier()?.executable)
    }

    /// A backend whose states all of its code takes.
    pub fn backend(&self) -> Result<Arc<dyn Backend>, BackendError> {
        Target::new(self.settings.backend, &self.settings).backend()
    }

    /// As [`executable`](Self::executable), with its backend. Under `auto`, a failed compile tries the next.
    pub fn tier(&self) -> Result<Tier, BackendError> {
        let choices = choices(&self.settings);
        let mut tier = match choices.iter().rev().find(|choice| self.entry.ready(**choice).is_some()) {
            Some(ready) => self.tier_on(*ready),
            None => self.tier_on(self.settings.backend),
        };
        for next in choices.iter().skip(1) {
            tier = tier.or_else(|first| self.tier_on(*next).map_err(|_| first));
        }
        self.first_request.call_once(|| self.count_run());
        tier
    }

    /// The code of one backend, compiled now if need be.
    pub fn tier_on(&self, choice: BackendChoice) -> Result<Tier, BackendError> {
        let target = Target::new(choice, &self.settings);
        let (executable, waited) = self.entry.compiled(target);
        if !waited.is_zero() {
            self.compile_nanos.fetch_add(waited.as_nanos() as u64, Ordering::Relaxed);
        }
        Ok(Tier { choice: target.choice, executable: executable? })
    }

    fn count_run(&self) {
        let run = self.entry.count_run();
        if self.was_cached {
            self.entry.count(|counters| counters.cache_hits += 1);
        }
        if (1..=run).contains(&self.settings.promote_on_run) {
            self.promote();
        }
    }

    /// Says how much longer this run is expected to take, which may repay a slower compile.
    pub fn expect(&self, remaining: Duration) {
        // Faster code saves only a part of that time, and the compile takes a core from this very run.
        const CAUTION: u32 = 4;
        self.promote_for(remaining / CAUTION);
    }

    /// Counts time that it has run. Code that has run for some time is expected to run as long again.
    pub fn ran(&self, took: Duration) {
        self.promote_for(self.entry.count_run_time(took));
    }

    fn promote_for(&self, work: Duration) {
        let work = if self.entry.probes_tables { work / PROBING_DISCOUNT } else { work };
        if let Some(quick) = self.entry.ready(BackendChoice::Cranelift)
            && work.as_secs_f64() >= (quick * LLVM_SLOWDOWN).as_secs_f64() * self.settings.promote_ratio
        {
            self.promote();
        }
    }

    /// Whether slower compiling could still make it faster.
    pub fn can_promote(&self) -> bool {
        matches!(choices(&self.settings), [_, last] if !self.entry.is_requested(*last))
    }

    fn promote(&self) {
        if let [_, last] = choices(&self.settings) {
            self.entry.compile_in_background(Target::new(*last, &self.settings));
        }
    }

    /// Lets the compile of its faster code have this core first, if it runs again. The other workers take up the
    /// morsels meanwhile, so no more work is done in all, and less of it on the slower code.
    pub fn give_way_to_compile(&self) {
        if self.was_cached && matches!(choices(&self.settings), [_, last] if self.entry.is_compiling(*last)) {
            thread::yield_now();
        }
    }

    /// Whether the cache had code for it.
    pub fn was_cached(&self) -> bool {
        self.was_cached
    }

    /// Whether another thread is at its first compile, which [`tier`](Self::tier) would wait for.
    pub fn is_compiling(&self) -> bool {
        let choices = choices(&self.settings);
        choices.first().is_some_and(|first| self.entry.is_compiling(*first))
            && choices.iter().all(|choice| self.entry.ready(*choice).is_none())
    }

    /// The time that this use has spent compiling since the last call.
    pub fn take_compile_time(&self) -> Duration {
        Duration::from_nanos(self.compile_nanos.swap(0, Ordering::Relaxed))
    }

    /// Counts rows that went through stock operators for want of this code, and gives the total over all uses.
    pub fn count_stock_rows(&self, rows: usize) -> usize {
        self.entry.count_stock_rows(rows)
    }
}

/// The backends that the settings allow, the quickest to compile first.
fn choices(settings: &Settings) -> &[BackendChoice] {
    match settings.backend {
        BackendChoice::Auto if !native_backends().is_empty() => native_backends(),
        _ => std::slice::from_ref(&settings.backend),
    }
}

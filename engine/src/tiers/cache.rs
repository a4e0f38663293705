//! Compiled code by program, bounded in bytes.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use arcweld_ir::{Executable, Program, Type};
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;

use crate::backends::Target;
use crate::{BackendChoice, BackendError, Counters, Settings};

/// About what a node of a program takes on the heap.
const BYTES_PER_NODE: usize = 256;

/// Compiled code, of which the least recently used goes when there is more than `arcweld.cache_bytes`. Its memory
/// is freed once no query runs it.
///
/// Sessions share the cache of the process, unless their `SessionConfig` has one as an extension.
#[derive(Default)]
pub struct CodeCache {
    hasher: RandomState,
    shelf: Mutex<Shelf>,
    counters: Mutex<Counters>,
}

#[derive(Default)]
struct Shelf {
    slots: HashMap<Arc<Key>, Slot>,
    by_last_use: BTreeMap<u64, Arc<Key>>,
    clock: u64,
    bytes: usize,
    limit_bytes: usize,
}

struct Slot {
    entry: Arc<Entry>,
    last_use: u64,
    bytes: usize,
}

/// A program as it was before optimizing, so that a hit costs no optimizing. It is compared in full.
#[derive(PartialEq, Eq)]
struct Key {
    hash: u64,
    /// Stands for the settings that change machine code.
    machine: Target,
    program: Program,
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl CodeCache {
    pub(crate) fn global() -> Arc<CodeCache> {
        static GLOBAL: LazyLock<Arc<CodeCache>> = LazyLock::new(Arc::default);
        GLOBAL.clone()
    }

    pub(crate) fn of(config: &SessionConfig) -> Arc<CodeCache> {
        config.get_extension().unwrap_or_else(CodeCache::global)
    }

    /// What has been compiled and run through this cache.
    pub fn counters(&self) -> Counters {
        let shelf = self.shelf.lock();
        Counters {
            cache_entries: shelf.slots.len() as u64,
            cache_bytes: shelf.bytes as u64,
            ..*self.counters.lock()
        }
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut self.counters.lock());
    }

    pub(super) fn entry(self: &Arc<Self>, program: Program, settings: &Settings) -> Arc<Entry> {
        let machine = Target::new(BackendChoice::Auto, settings);
        let key = Key { hash: self.hasher.hash_one(&program), machine, program };
        let mut shelf = self.shelf.lock();
        shelf.limit_bytes = settings.cache_bytes;
        let entry = shelf.touch(&key).unwrap_or_else(|| shelf.insert(Entry::new(key, self)));
        self.trim(shelf);
        entry
    }

    fn grow(&self, entry: &Entry, bytes: usize) {
        let mut shelf = self.shelf.lock();
        if let Some(slot) = shelf.slots.get_mut(&entry.key)
            && std::ptr::eq(&*slot.entry, entry)
        {
            slot.bytes += bytes;
            shelf.bytes += bytes;
        }
        self.trim(shelf);
    }

    fn trim(&self, mut shelf: parking_lot::MutexGuard<'_, Shelf>) {
        let evicted: Vec<Slot> = std::iter::from_fn(|| shelf.evict()).collect();
        // Freeing code takes system calls, which other queries should not wait for.
        drop(shelf);
        self.count(|counters| counters.cache_evictions += evicted.len() as u64);
    }
}

impl fmt::Debug for CodeCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counters().fmt(f)
    }
}

impl Shelf {
    fn touch(&mut self, key: &Key) -> Option<Arc<Entry>> {
        let slot = self.slots.get_mut(key)?;
        self.by_last_use.remove(&slot.last_use);
        self.clock += 1;
        slot.last_use = self.clock;
        self.by_last_use.insert(self.clock, slot.entry.key.clone());
        Some(slot.entry.clone())
    }

    fn insert(&mut self, entry: Arc<Entry>) -> Arc<Entry> {
        let bytes = entry.key.program.body().size() * BYTES_PER_NODE;
        self.clock += 1;
        self.bytes += bytes;
        self.by_last_use.insert(self.clock, entry.key.clone());
        self.slots.insert(entry.key.clone(), Slot { entry: entry.clone(), last_use: self.clock, bytes });
        entry
    }

    /// Takes out the least recently used, if there is too much.
    fn evict(&mut self) -> Option<Slot> {
        if self.bytes <= self.limit_bytes {
            return None;
        }
        let slot = self.slots.remove(&self.by_last_use.pop_first()?.1)?;
        self.bytes -= slot.bytes;
        Some(slot)
    }
}

type Compiled = Result<Arc<dyn Executable>, BackendError>;

/// A program, and what each backend has made of it.
pub(super) struct Entry {
    key: Arc<Key>,
    pub probes_tables: bool,
    cache: Weak<CodeCache>,
    builds: [Build; BackendChoice::ALL.len()],
    runs: AtomicUsize,
    run_nanos: AtomicU64,
    stock_rows: AtomicUsize,
}

#[derive(Default)]
struct Build {
    requested: AtomicBool,
    outcome: OnceLock<(Compiled, Duration)>,
}

impl Entry {
    fn new(key: Key, cache: &Arc<CodeCache>) -> Arc<Entry> {
        Arc::new(Entry {
            probes_tables: key.program.value_params().iter().any(|param| matches!(param.ty, Type::Dict(..))),
            key: Arc::new(key),
            cache: Arc::downgrade(cache),
            builds: Default::default(),
            runs: AtomicUsize::new(0),
            run_nanos: AtomicU64::new(0),
            stock_rows: AtomicUsize::new(0),
        })
    }

    /// How long the backend took, if it has made code.
    pub fn ready(&self, choice: BackendChoice) -> Option<Duration> {
        let (compiled, took) = self.builds[choice as usize].outcome.get()?;
        compiled.is_ok().then_some(*took)
    }

    pub fn is_requested(&self, choice: BackendChoice) -> bool {
        self.builds[choice as usize].requested.load(Ordering::Relaxed)
    }

    pub fn is_compiling(&self, choice: BackendChoice) -> bool {
        self.is_requested(choice) && self.builds[choice as usize].outcome.get().is_none()
    }

    /// The code, and the time spent compiling it in this call. Of concurrent calls, one compiles.
    pub fn compiled(&self, target: Target) -> (Compiled, Duration) {
        let build = &self.builds[target.choice as usize];
        let mut spent = Duration::ZERO;
        let (compiled, _) = build.outcome.get_or_init(|| {
            build.requested.store(true, Ordering::Relaxed);
            let start = Instant::now();
            let compiled = self.compile(target);
            spent = start.elapsed();
            self.count(|counters| counters.add_compile(compiled.is_ok().then_some(target.choice), spent));
            (compiled, spent)
        });
        (compiled.clone(), spent)
    }

    fn compile(&self, target: Target) -> Compiled {
        let executable = target.backend()?.compile(&self.key.program.optimized())?;
        if let Some(cache) = self.cache.upgrade() {
            cache.grow(self, executable.code_bytes());
        }
        Ok(executable)
    }

    /// Queues a compile. One thread does them all, so they take at most one core from queries.
    pub fn compile_in_background(self: &Arc<Self>, target: Target) {
        static QUEUE: LazyLock<mpsc::Sender<(Weak<Entry>, Target)>> = LazyLock::new(|| {
            let (queue, requests) = mpsc::channel::<(Weak<Entry>, Target)>();
            let serve = move || {
                for (entry, target) in requests {
                    entry.upgrade().map(|entry| entry.compiled(target));
                }
            };
            // Without the thread, requests are dropped and programs stay on their first tier.
            drop(thread::Builder::new().name("arcweld-compile".into()).stack_size(16 << 20).spawn(serve));
            queue
        });
        if !self.builds[target.choice as usize].requested.swap(true, Ordering::Relaxed)
            && QUEUE.send((Arc::downgrade(self), target)).is_ok()
        {
            self.count(|counters| counters.promotions += 1);
        }
    }

    /// The number of this run, from 1.
    pub fn count_run(&self) -> usize {
        self.runs.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Adds to the time that its code has run on all threads, and gives the total.
    pub fn count_run_time(&self, took: Duration) -> Duration {
        Duration::from_nanos(self.run_nanos.fetch_add(took.as_nanos() as u64, Ordering::Relaxed)) + took
    }

    pub fn count_stock_rows(&self, rows: usize) -> usize {
        self.stock_rows.fetch_add(rows, Ordering::Relaxed) + rows
    }

    pub fn count(&self, change: impl FnOnce(&mut Counters)) {
        if let Some(cache) = self.cache.upgrade() {
            cache.count(change);
        }
    }
}

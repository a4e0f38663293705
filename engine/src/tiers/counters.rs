//! Counts of what has been compiled and run, for Rust and for SQL.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;

use crate::{BackendChoice, CodeCache};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Totals of a [`CodeCache`]. In SQL they are `SELECT * FROM arcweld_counters()`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counters {
            fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((stringify!($name), self.$name),)*].into_iter()
            }
        }
    };
}

counters! {
    /// Programs that Cranelift compiled.
    compiles_cranelift,
    /// Programs that LLVM compiled.
    compiles_llvm,
    /// Programs that the interpreter took.
    compiles_interp,
    /// Compiles that failed.
    compile_failures,
    /// The time of all compiles, in microseconds.
    compile_micros,
    /// LLVM compiles that were queued in the background.
    promotions,
    /// Runs of a pipeline that found its code in the cache.
    cache_hits,
    /// Programs that were dropped from the cache.
    cache_evictions,
    /// Programs in the cache now.
    cache_entries,
    /// Their size, with that of their code.
    cache_bytes,
    /// Batches that `ArcweldExec` ran on stock operators.
    batches_stock,
    /// Batches that ran on Cranelift's code.
    batches_cranelift,
    /// Batches that ran on LLVM's code.
    batches_llvm,
    /// Batches that the interpreter ran.
    batches_interp,
}

impl Counters {
    /// The batches that ran on a backend, or for `off` on stock operators. For `auto`, those on any backend.
    pub fn batches(&self, choice: BackendChoice) -> u64 {
        match choice {
            BackendChoice::Auto => self.batches_cranelift + self.batches_llvm + self.batches_interp,
            BackendChoice::Llvm => self.batches_llvm,
            BackendChoice::Cranelift => self.batches_cranelift,
            BackendChoice::Interp => self.batches_interp,
            BackendChoice::Off => self.batches_stock,
        }
    }

    pub(crate) fn add_batches(&mut self, choice: BackendChoice, batches: usize) {
        *match choice {
            BackendChoice::Llvm => &mut self.batches_llvm,
            BackendChoice::Cranelift => &mut self.batches_cranelift,
            BackendChoice::Interp => &mut self.batches_interp,
            BackendChoice::Auto | BackendChoice::Off => &mut self.batches_stock,
        } += batches as u64;
    }

    /// Counts a compile, by the backend that made code if one did.
    pub(super) fn add_compile(&mut self, made_by: Option<BackendChoice>, took: Duration) {
        self.compile_micros += took.as_micros() as u64;
        *match made_by {
            Some(BackendChoice::Llvm) => &mut self.compiles_llvm,
            Some(BackendChoice::Cranelift) => &mut self.compiles_cranelift,
            Some(BackendChoice::Interp) => &mut self.compiles_interp,
            _ => &mut self.compile_failures,
        } += 1;
    }
}

/// The counters of the cache that a session uses.
pub fn counters(ctx: &SessionContext) -> Counters {
    CodeCache::of(ctx.state_ref().read().config()).counters()
}

/// `arcweld_counters()`: one row, with a column for each counter.
#[derive(Debug)]
pub(crate) struct CountersFunction;

impl CountersFunction {
    pub const NAME: &str = "arcweld_counters";
}

impl TableFunctionImpl for CountersFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        if !args.exprs().is_empty() {
            return plan_err!("{} takes no arguments", Self::NAME);
        }
        let counters = CodeCache::of(args.session().config()).counters();
        let column = |(name, count)| (name, Arc::new(UInt64Array::from(vec![count])) as ArrayRef);
        let row = RecordBatch::try_from_iter(counters.named().map(column))?;
        Ok(Arc::new(MemTable::try_new(row.schema(), vec![vec![row]])?))
    }
}

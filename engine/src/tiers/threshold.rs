//! How many rows repay a compile.

use crate::{BackendChoice, CodeCache, Counters, Settings};

/// A compile grows with the program, as the gain on each row does. At this cost of a row, that part of it equals
/// the fixed part.
const COST_OF_FIXED_PART: usize = 32;

/// From this cost on, values no longer fit in registers, and each operation gains less on a stock kernel.
const COST_OF_CROWDING: usize = 256;

/// With fewer rows, stock operators finish before a program could be written and looked up.
const LOOKUP_ROWS: usize = 4096;

/// An estimate is believed once one part in this many of the break-even rows has really come.
const PROOF_DIVISOR: usize = 16;

/// The first compile takes about this many times as long, since the compiler's own code is cold.
const COLD_MARGIN: usize = 3;

/// A query that has come twice is likely to come about this many times.
const EXPECTED_RUNS: usize = 4;

/// Decides between stock operators and compiled code, from the rows that a pipeline has seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threshold {
    break_even_rows: usize,
    is_cold: bool,
    /// Whether no batch has run before, compiled or not.
    is_first: bool,
}

impl Threshold {
    /// The threshold for a pipeline that does about `cost` additions on each row.
    pub fn new(settings: &Settings, cache: &CodeCache, cost: usize) -> Threshold {
        let work = match (settings.backend, settings.force_switch_batches) {
            (BackendChoice::Auto, 0) => settings.compile_threshold,
            _ => 0,
        };
        let for_size = (work / COST_OF_FIXED_PART).saturating_mul(1 + cost / COST_OF_CROWDING);
        let Counters { compiles_cranelift, compiles_llvm, batches_stock, .. } = cache.counters();
        let is_cold = compiles_cranelift + compiles_llvm == 0;
        let break_even_rows = (work / cost.max(1)).saturating_add(for_size);
        Threshold { break_even_rows, is_cold, is_first: is_cold && batches_stock == 0 }
    }

    /// Whether any input is too small to compile for.
    pub fn is_set(self) -> bool {
        self.break_even_rows > 0
    }

    /// The rows from which on a compile is sure to repay.
    pub fn break_even_rows(self) -> usize {
        self.break_even_rows
    }

    fn proof_rows(self) -> usize {
        self.break_even_rows / PROOF_DIVISOR
    }

    /// Whether it is worth a look in the cache.
    pub fn repays_lookup(self, seen_rows: usize, estimate: impl FnOnce() -> usize) -> bool {
        // There is nothing to find, and a process that runs one query should not pay to have its rows counted.
        if self.is_first {
            return self.repays_compile(seen_rows, 0, estimate);
        }
        seen_rows >= self.proof_rows() || (seen_rows >= LOOKUP_ROWS && estimate() >= self.proof_rows())
    }

    /// Whether it is worth a compile, given the rows that wanted this code in this query and in earlier ones.
    pub fn repays_compile(
        self,
        seen_rows: usize,
        earlier_rows: usize,
        estimate: impl FnOnce() -> usize,
    ) -> bool {
        let enough = match earlier_rows {
            // A query that may never come again must repay the compile by itself.
            0 => self.break_even_rows.saturating_mul(if self.is_cold { COLD_MARGIN } else { 1 }),
            _ => self.break_even_rows / EXPECTED_RUNS,
        };
        let all_rows = seen_rows + earlier_rows;
        all_rows >= enough || (all_rows >= enough / PROOF_DIVISOR && estimate() >= enough)
    }
}

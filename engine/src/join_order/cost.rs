//! What a compiled hash join costs, in rough nanoseconds.

/// To collect a build row and put its key in the table.
const BUILD_ROW: f64 = 5.0;
const BUILD_COLUMN: f64 = 2.0;
/// What keys that repeat add to a build row and to a match: a list for each key, and a loop over it.
const REPEATED_KEY: f64 = 4.0;
/// To test a key, which is all that a row without a match costs.
const PROBE_ROW: f64 = 1.0;
const MATCH: f64 = 2.0;
/// What a match adds in a table that is too large for the cache.
const CACHE_MISS: f64 = 4.0;
const CACHED_ROWS: f64 = 200_000.0;
/// For a build row that comes out after the probes, as in a left semi join.
const LEFTOVER: f64 = 4.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    Unique,
    Repeated,
}

/// The side that is built.
#[derive(Clone, Copy)]
pub struct Build {
    pub rows: f64,
    /// The columns that the table holds besides its key.
    pub width: usize,
    pub keys: Keys,
}

impl Build {
    /// The cost of a join that visits so many matches.
    pub fn join(self, probe_rows: f64, matches: f64) -> f64 {
        let repeated = if self.keys == Keys::Repeated { REPEATED_KEY } else { 0.0 };
        let missed = if self.width > 0 { CACHE_MISS * (self.rows / CACHED_ROWS).min(1.0) } else { 0.0 };
        self.rows * (BUILD_ROW + repeated + BUILD_COLUMN * self.width as f64)
            + probe_rows * PROBE_ROW
            + matches * (MATCH + repeated + missed)
    }

    /// As [`join`](Self::join), where build rows come out according to whether they were matched.
    pub fn marking_join(self, probe_rows: f64, matches: f64) -> f64 {
        self.join(probe_rows, matches) + self.rows * LEFTOVER + matches * MATCH
    }
}

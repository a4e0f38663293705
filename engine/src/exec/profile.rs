//! What a pipeline did, for `EXPLAIN ANALYZE`.

use std::fmt;
use std::time::Duration;

use crate::BackendChoice;

/// Totals over all workers and runs of one pipeline.
#[derive(Default)]
pub struct Profile {
    /// The input rows of each backend, in the order of first use. `Off` stands for stock operators.
    inputs: Vec<(BackendChoice, usize)>,
    /// The rows out of each operator, where they are counted.
    pub rows_out: Vec<usize>,
    /// The rows out of the sink, where they are counted.
    pub sink_rows: usize,
    pub compile_time: Duration,
    pub run_time: Duration,
    pub cache_hits: usize,
    /// Why there is no code.
    pub failure: Option<String>,
}

impl Profile {
    pub fn add_input(&mut self, choice: BackendChoice, rows: usize) {
        match self.inputs.iter_mut().find(|(known, _)| *known == choice) {
            Some((_, total)) => *total += rows,
            None => self.inputs.push((choice, rows)),
        }
    }

    pub fn compiled_rows(&self) -> usize {
        self.inputs.iter().filter(|(choice, _)| *choice != BackendChoice::Off).map(|(_, rows)| rows).sum()
    }

    pub fn add_rows_out(&mut self, rows: impl IntoIterator<Item = usize>) {
        for (operator, rows) in rows.into_iter().enumerate() {
            self.rows_out.resize(self.rows_out.len().max(operator + 1), 0);
            self.rows_out[operator] += rows;
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |choice: BackendChoice| if choice == BackendChoice::Off { "stock" } else { choice.name() };
        let join = |parts: Vec<String>| if parts.is_empty() { "none".to_owned() } else { parts.join("+") };
        let backends = join(self.inputs.iter().map(|(choice, _)| name(*choice).to_owned()).collect());
        let rows = join(self.inputs.iter().map(|(_, rows)| rows.to_string()).collect());
        write!(f, "backend={backends}, input_rows={rows}, compile_time={:.2?}", self.compile_time)?;
        write!(f, ", run_time={:.2?}, cache_hits={}", self.run_time, self.cache_hits)?;
        match (&self.failure, self.inputs.as_slice()) {
            (Some(failure), _) => write!(f, ", fallback={failure}"),
            (None, [(BackendChoice::Off, _)]) => f.write_str(", fallback=too little work to repay a compile"),
            _ => Ok(()),
        }
    }
}

//! The line that shows a long statement's progress on a terminal.

use std::cell::{Cell, OnceCell};
use std::convert::Infallible;
use std::io::{IsTerminal, stderr, stdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use console::Term;
use datafusion::physical_plan::ExecutionPlan;

const FIRST_SHOWN_AFTER: Duration = Duration::from_millis(500);
const REDRAWN_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Progress {
    plan: OnceCell<Arc<dyn ExecutionPlan>>,
    visible: Cell<bool>,
}

impl Progress {
    /// From now on, counts the rows that this plan reads.
    pub fn watch(&self, plan: &Arc<dyn ExecutionPlan>) {
        self.plan.get_or_init(|| plan.clone());
    }

    /// Keeps the line up to date, until it is dropped.
    pub async fn show(&self) -> Infallible {
        let start = Instant::now();
        tokio::time::sleep(FIRST_SHOWN_AFTER).await;
        // With a pager on standard output, the line would be drawn over it.
        while stderr().is_terminal() && stdout().is_terminal() {
            let rows = match self.plan.get().map_or(0, rows_read) {
                0 => String::new(),
                rows => format!(", {:.1} million rows read", rows as f64 / 1e6),
            };
            self.clear();
            let line = format!("{:.1} s{rows} (Ctrl-C cancels)", start.elapsed().as_secs_f64());
            self.visible.set(Term::stderr().write_str(&line).is_ok());
            tokio::time::sleep(REDRAWN_EVERY).await;
        }
        std::future::pending().await
    }

    /// Takes the line away, to make room for output.
    pub fn clear(&self) {
        if self.visible.take() {
            _ = Term::stderr().clear_line();
        }
    }
}

fn rows_read(plan: &Arc<dyn ExecutionPlan>) -> usize {
    match plan.children().as_slice() {
        [] => plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0),
        children => children.iter().copied().map(rows_read).sum(),
    }
}

//! Keeps a task from holding its thread for long, so that a dropped query stops soon.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::task::coop::{consume_budget, has_budget_remaining};

const LONGEST_TURN: Duration = Duration::from_millis(4);

/// The steps that Tokio allows a task in one turn, however long each takes.
const TOKIO_BUDGET: usize = 128;

thread_local! {
    static TURN_START: Cell<Instant> = Cell::new(Instant::now());
}

/// Counts a step of work, and pauses the task if its turn is over.
pub async fn give_way() {
    let now = Instant::now();
    if now - TURN_START.get() >= LONGEST_TURN {
        TURN_START.set(now);
        // A plain yield would let the task go on with another of its streams. With no budget, all of them pause.
        for _ in (0..TOKIO_BUDGET).take_while(|_| has_budget_remaining()) {
            consume_budget().await;
        }
    }
    consume_budget().await;
}

//! Orders the conjuncts of a filter by what they are measured to cost and to drop.

use std::sync::LazyLock;
use std::time::Instant;

/// The most conjuncts that are ordered among themselves.
pub(crate) const MOST_CONJUNCTS: usize = 16;

/// One block in this many is timed, after the first few.
const SAMPLE_PERIOD_BLOCKS: u64 = 32;
const WARM_UP_BLOCKS: u64 = 4;

/// Decaying sums over the timed blocks.
#[derive(Clone, Copy, Default)]
struct Measure {
    nanoseconds: f32,
    dropped_rows: f32,
}

/// It lives in the workspace, where all zeros stand for the order as written.
#[derive(Default)]
pub(crate) struct ConjunctOrder {
    /// The conjunct at each position, xored with the position.
    order: [u8; MOST_CONJUNCTS],
    measures: [Measure; MOST_CONJUNCTS],
    blocks: u64,
    started_nanoseconds: u64,
    rows_before: usize,
}

impl ConjunctOrder {
    fn conjunct_at(&self, position: usize) -> usize {
        self.order[position] as usize ^ position
    }

    /// Notes the time, and that `rows` are left after the conjuncts before `position`.
    fn measure(&mut self, position: usize, rows: usize, now_nanoseconds: u64) {
        if let Some(previous) = position.checked_sub(1) {
            let measure = &mut self.measures[self.conjunct_at(previous)];
            measure.nanoseconds =
                measure.nanoseconds * 0.75 + (now_nanoseconds - self.started_nanoseconds) as f32;
            measure.dropped_rows = measure.dropped_rows * 0.75 + (self.rows_before - rows) as f32;
        }
        (self.started_nanoseconds, self.rows_before) = (now_nanoseconds, rows);
    }

    /// Puts first those that drop a row most cheaply. One that was never reached goes first, to be measured.
    fn reorder(&mut self, count: usize) {
        let price = |&conjunct: &usize| {
            self.measures[conjunct].nanoseconds / (self.measures[conjunct].dropped_rows + 0.1)
        };
        let mut conjuncts: [usize; MOST_CONJUNCTS] =
            std::array::from_fn(|position| self.conjunct_at(position));
        conjuncts[..count].sort_by(|a, b| price(a).total_cmp(&price(b)));
        self.order = std::array::from_fn(|position| (conjuncts[position] ^ position) as u8);
    }

    fn next(&mut self, count: usize, position: usize, rows: usize, clock: impl FnOnce() -> u64) -> usize {
        let is_timed = self.blocks < WARM_UP_BLOCKS || self.blocks.is_multiple_of(SAMPLE_PERIOD_BLOCKS);
        if is_timed {
            self.measure(position, rows, clock());
        }
        if position < count && rows > 0 {
            return self.conjunct_at(position);
        }
        if is_timed {
            self.reorder(count);
        }
        self.blocks += 1;
        count
    }
}

/// The conjunct to run on the `rows` that are left, after `position` others; or `count` if the block is done.
pub(crate) extern "C" fn next_conjunct(
    order: &mut ConjunctOrder,
    count: usize,
    position: usize,
    rows: usize,
) -> usize {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    order.next(count, position, rows, || EPOCH.elapsed().as_nanos() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order after some blocks, for conjuncts that each have a cost a row and a share of rows kept.
    fn settled(order: &mut ConjunctOrder, conjuncts: &[(u64, f64)]) -> Vec<usize> {
        let (mut now, mut ran) = (0, Vec::new());
        for _ in 0..500 {
            let mut rows = 1024;
            ran.clear();
            while let next = order.next(conjuncts.len(), ran.len(), rows, || now)
                && let Some((cost, kept)) = conjuncts.get(next)
            {
                now += cost * rows as u64;
                rows = (rows as f64 * kept) as usize;
                ran.push(next);
            }
        }
        ran
    }

    #[test]
    fn the_cheapest_way_to_drop_rows_goes_first_and_follows_the_data() {
        let mut order = ConjunctOrder::default();
        assert_eq!(settled(&mut order, &[(50, 0.5), (1, 0.9), (1, 0.2)]), [2, 1, 0]);
        assert_eq!(settled(&mut order, &[(2, 0.1), (1, 0.8), (1, 1.0)]), [0, 1, 2]);
    }
}

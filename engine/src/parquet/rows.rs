//! The rows of a row group that are to be decoded.

use std::mem;
use std::ops::Range;

/// By their numbers in the row group, in ascending order.
#[derive(Clone)]
pub enum Rows {
    All(Range<usize>),
    Picked(Vec<usize>),
}

impl Rows {
    pub fn len(&self) -> usize {
        self.count_before(usize::MAX)
    }

    pub fn first(&self) -> Option<usize> {
        self.ranges().next().map(|range| range.start)
    }

    pub fn count_before(&self, end: usize) -> usize {
        match self {
            Rows::All(range) => range.end.min(end).saturating_sub(range.start),
            Rows::Picked(rows) => rows.partition_point(|row| *row < end),
        }
    }

    /// None of them is empty.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let (all, picked) = match self {
            Rows::All(range) => (Some(range.clone()).filter(|range| !range.is_empty()), &[][..]),
            Rows::Picked(rows) => (None, &rows[..]),
        };
        all.into_iter().chain(picked.iter().map(|row| *row..row + 1))
    }

    /// Takes off the first `count`, or all if there are fewer.
    pub fn take(&mut self, count: usize) -> Rows {
        let count = count.min(self.len());
        match self {
            Rows::All(range) => {
                range.start += count;
                Rows::All(range.start - count..range.start)
            }
            Rows::Picked(rows) => {
                let rest = rows.split_off(count);
                Rows::Picked(mem::replace(rows, rest))
            }
        }
    }
}

//! Tests for membership in a long list of constants.

use std::hash::Hash;
use std::sync::Arc;

use arcweld_ir::{Column, HostFunction, Number, Type};
use datafusion::common::HashSet;

use super::strings::Strings;
use super::{columns, unary_kernel};

/// Numbers that span no more than this are looked up in a bitmap.
const MAX_BITMAP_BITS: u64 = 1 << 20;

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Arc<[T]> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items.into()
}

pub fn of_strings<'a>(items: impl Iterator<Item = &'a [u8]>) -> Arc<HostFunction> {
    let items = sorted(items.map(Arc::<[u8]>::from));
    unary_kernel("is_in", items.clone(), (Type::Str, Type::BOOL), || {
        let set: HashSet<Arc<[u8]>> = items.iter().cloned().collect();
        move |column: &Column<'_>, rows: &[u32]| {
            let strings = Strings::of(column, rows)?;
            columns::of_tests(rows, |row| Ok(set.contains(strings.get(row)?.bytes())))
        }
    })
}

pub fn of_numbers<T: Number + Ord + Hash>(items: impl Iterator<Item = T>) -> Arc<HostFunction> {
    let items = sorted(items);
    unary_kernel("is_in", items.clone(), (T::SCALAR.into(), Type::BOOL), || {
        let set = NumberSet::new(&items);
        move |column: &Column<'_>, rows: &[u32]| {
            let mut numbers = columns::numbers::<T>(column, rows)?.into_iter();
            columns::of_tests(rows, |_| Ok(numbers.next().is_some_and(|number| set.contains(number))))
        }
    })
}

enum NumberSet<T> {
    /// A bit for each number from `least` on, and then at least one clear bit that stands for all others.
    Bitmap {
        least: i128,
        words: Vec<u64>,
    },
    Hashed(HashSet<T>),
}

impl<T: Number + Ord + Hash> NumberSet<T> {
    fn new(sorted: &[T]) -> Self {
        let [least, greatest] =
            [sorted.first(), sorted.last()].map(|end| end.map_or(0, |end| end.literal_bits()));
        if greatest.abs_diff(least) >= MAX_BITMAP_BITS.into() {
            return NumberSet::Hashed(sorted.iter().copied().collect());
        }
        let mut words = vec![0; (greatest - least) as usize / 64 + 2];
        for bit in sorted.iter().map(|number| (number.literal_bits() - least) as usize) {
            words[bit / 64] |= 1 << (bit % 64);
        }
        NumberSet::Bitmap { least, words }
    }

    #[inline(always)]
    fn contains(&self, number: T) -> bool {
        match self {
            NumberSet::Bitmap { least, words } => {
                let last = 64 * words.len() - 1;
                let bit = (number.literal_bits().wrapping_sub(*least) as u128).min(last as u128) as usize;
                words[bit / 64] >> (bit % 64) & 1 == 1
            }
            NumberSet::Hashed(set) => set.contains(&number),
        }
    }
}

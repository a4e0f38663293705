//! Tests a whole block of keys against a ranked directory, to clear the bits of rows that a join would drop.
//!
//! A sieve only spares work: the rows that are left still take the program's own test. So it runs when and where
//! the counts of earlier blocks say that it pays.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

use arcweld_ir::{Primitive, Scalar};

use super::bits::{BlockBits, count_rows};
use super::directory::Directory;
use super::{BLOCK_ROWS, get, with_number};
use crate::options::Kernels;

/// One block in this many runs the sieve after the other filters, whatever it keeps, to count both.
const SAMPLE_PERIOD_BLOCKS: u64 = 32;

/// What the lowering knows of a sieve.
pub(crate) struct Site {
    /// An integer of 16, 32 or 64 bits.
    pub key: Scalar,
    pub kernels: Kernels,
}

/// It lives in the workspace, and starts as zeros.
#[repr(C)]
pub(crate) struct Sieve {
    /// These three are written for each block. `keys` is the address of its first row's.
    pub directory: *const Directory,
    pub keys: *const u8,
    pub rows: usize,
    blocks: u64,
    /// The rows that it keeps of a whole block, and that the filters before it keep, when last counted.
    kept: usize,
    kept_by_others: usize,
    has_run: bool,
}

impl Sieve {
    fn is_sampling(&self) -> bool {
        self.blocks.is_multiple_of(SAMPLE_PERIOD_BLOCKS)
    }

    /// Reading every key beats fetching those of `live` rows one by one.
    unsafe fn can_pay(&self, live: usize) -> bool {
        // SAFETY: the module's contract.
        let span = unsafe { (*self.directory).span };
        (1..1 << 31).contains(&span) && 6 * live >= self.rows
    }

    unsafe fn run(&mut self, site: &Site, mask: &mut BlockBits) {
        let mut found = [0; BLOCK_ROWS / 64];
        // SAFETY: the module's contract; and the CPU has the site's kernels.
        unsafe {
            let directory = &*self.directory;
            let done = match site.kernels {
                Kernels::Portable => 0,
                #[cfg(target_arch = "x86_64")]
                Kernels::Avx2 => avx2::find(directory, site.key, self.keys, self.rows, &mut found),
                #[cfg(target_arch = "x86_64")]
                Kernels::Avx512 => avx512::find(directory, site.key, self.keys, self.rows, &mut found),
            };
            find(directory, site.key, self.keys, done..self.rows, &mut found);
        }
        mask.iter_mut().zip(found).for_each(|(live, found)| *live &= found);
        (self.kept, self.has_run) = (count_rows(&found, self.rows), true);
    }
}

/// Sets the bit of each of these rows whose key is there.
unsafe fn find(
    directory: &Directory,
    key: Scalar,
    keys: *const u8,
    rows: std::ops::Range<usize>,
    found: &mut BlockBits,
) {
    with_number!(key, T => for (index, found) in found.iter_mut().enumerate() {
        let (first, end) = (rows.start.max(64 * index), rows.end.min(64 * index + 64));
        // SAFETY: the module's contract.
        let key = |row: usize| unsafe { get::<T>(keys.add(row * size_of::<T>())) }.literal_bits() as u64;
        let bits = (first..end).rfold(0, |later, row| 2 * later + u64::from(directory.has_rank(key(row))));
        *found |= bits << (first % 64);
    });
}

/// Runs ahead of the other filters, if it keeps few rows, and fewer than they do.
pub(crate) unsafe extern "C" fn sieve_first(sieve: &mut Sieve, site: &Site, mask: &mut BlockBits) {
    let is_best = !sieve.is_sampling() && 8 * sieve.kept <= sieve.rows && sieve.kept < sieve.kept_by_others;
    // SAFETY: the module's contract.
    unsafe {
        if is_best && sieve.can_pay(count_rows(mask, sieve.rows)) {
            sieve.run(site, mask);
        }
    }
}

/// Runs after them, unless it has run or keeps most rows.
pub(crate) unsafe extern "C" fn sieve_last(sieve: &mut Sieve, site: &Site, mask: &mut BlockBits) {
    if !sieve.has_run {
        sieve.kept_by_others = count_rows(mask, sieve.rows);
        let drops_enough = sieve.is_sampling() || 2 * sieve.kept <= sieve.rows;
        // SAFETY: the module's contract.
        unsafe {
            if drops_enough
                && sieve.can_pay(if sieve.is_sampling() { sieve.rows } else { sieve.kept_by_others })
            {
                sieve.run(site, mask);
            }
        }
    }
    (sieve.blocks, sieve.has_run) = (sieve.blocks + 1, false);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CpuLevel;
    use crate::runtime::directory::KeyRange;
    use crate::runtime::memory::Meter;

    fn check<T: Primitive + Copy>(key: Scalar, stored: &[i64], keys: &[T]) {
        let words: Vec<u64> = stored.iter().map(|key| *key as u64).collect();
        let range = words.iter().fold(KeyRange::EMPTY, |range, key| range.with(*key));
        let (directory, _) = Directory::ranked(range, &words, &Meter::new(None)).unwrap();
        let mut expected = [0; BLOCK_ROWS / 64];
        for (row, key) in keys.iter().enumerate().filter(|(row, _)| row % 64 != 3) {
            expected[row / 64] |= u64::from(stored.contains(&(key.literal_bits() as i64))) << (row % 64);
        }
        assert_ne!(count_rows(&expected, keys.len()), 0);
        for kernels in CpuLevel::ALL.map(CpuLevel::kernels) {
            let (keys, rows) = (keys.as_ptr().cast(), keys.len());
            let mut sieve = Sieve {
                directory: &directory,
                keys,
                rows,
                blocks: 0,
                kept: 0,
                kept_by_others: 0,
                has_run: false,
            };
            let mut mask = [!(1 << 3); BLOCK_ROWS / 64];
            // SAFETY: the keys are of this type, and outlive the call.
            unsafe { sieve_last(&mut sieve, &Site { key, kernels }, &mut mask) };
            assert_eq!(mask, expected, "{key}, {kernels:?}");
        }
    }

    #[test]
    fn keys_do_not_wrap_into_the_range() {
        let stored = [i64::from(i32::MAX), i64::from(i32::MAX) + 1];
        check(Scalar::I32, &stored, &[i32::MAX, i32::MIN].repeat(32));
        check(Scalar::U32, &[-1, 0], &[0, u32::MAX].repeat(32));
        check(Scalar::I64, &[5], &[5, 5 + (1i64 << 32), 5 - (1 << 32)].repeat(32));
    }

    #[test]
    fn it_keeps_the_live_rows_whose_keys_are_there() {
        for (stride, rows) in [(1, BLOCK_ROWS as i64), (3, 1001), (7919, 1024), (7919, 15)] {
            let scattered = |first: i64| (0..rows).map(move |row| first + row * stride % 50_000);
            for first in [-20_000, 0, i64::from(u32::MAX) - 60_000, i64::MAX - 60_000] {
                for count in [1, 20, 200] {
                    let stored: Vec<i64> = scattered(first).skip(5).step_by(4).take(count).collect();
                    check(
                        Scalar::I64,
                        &stored,
                        &scattered(first).chain([i64::MIN]).skip(1).collect::<Vec<_>>(),
                    );
                    if let Ok(keys) = scattered(first).map(i32::try_from).collect::<Result<Vec<_>, _>>() {
                        check(Scalar::I32, &stored, &keys);
                    }
                    if let Ok(keys) = scattered(first).map(u32::try_from).collect::<Result<Vec<_>, _>>() {
                        check(Scalar::U32, &stored, &keys);
                    }
                    if let Ok(keys) = scattered(first).map(i16::try_from).collect::<Result<Vec<_>, _>>() {
                        check(Scalar::I16, &stored, &keys);
                        check(Scalar::I16, &[&stored[..], &[-40_000, 70_000]].concat(), &keys);
                    }
                    if let Ok(keys) = scattered(first).map(u16::try_from).collect::<Result<Vec<_>, _>>() {
                        check(Scalar::U16, &stored, &keys);
                    }
                }
            }
        }
    }
}

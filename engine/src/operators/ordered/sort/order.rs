//! Puts the rows of a run in order, by their words.
//!
//! A sample gives the limits of buckets that fit the cache. All threads deal first words into them, and then sort
//! a bucket each, so nothing is left to merge. Later words are looked at only for rows that tie.

use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{BinaryOp, Column, Param, Scalar, Type, Value, build};
use datafusion::common::Result;
use futures::TryStreamExt;
use tokio::task::yield_now;

use super::run::Run;
use super::words::Packer;
use crate::exec::{Kernel, Kernels, give_way, in_order, in_parallel};
use crate::operators::ordered::SortKey;

/// A bucket has about this many batches' worth of rows, unless that would make too many.
const BUCKET_BATCHES: usize = 4;
const MOST_BUCKETS: usize = 1024;
const SAMPLES_PER_BUCKET: usize = 16;

/// More words are halved before they are sorted, so that the task can be stopped in between.
const MOST_SORTED_AT_ONCE: usize = 1 << 19;

/// Fewer words are sorted in place, which is quicker than a call.
const FEWEST_FOR_KERNEL: usize = 256;

/// The numbers of a run's rows in order, in buckets. It must have a row.
pub async fn of(
    run: &Arc<Run>,
    keys: &[SortKey],
    kernels: &Kernels,
    threads: usize,
) -> Result<Vec<Vec<u64>>> {
    let batch_size = kernels.context.session_config().batch_size();
    let bucket_count = run.rows.div_ceil(BUCKET_BATCHES * batch_size).min(MOST_BUCKETS);
    let threads = threads.min(bucket_count).min(run.batches.len());
    let packer = Arc::new(Packer::new(run, keys, kernels, threads).await?);
    let limits = Arc::new(bucket_limits(run, &packer, bucket_count).await?);

    let share = |at: usize| at * run.batches.len() / threads..(at + 1) * run.batches.len() / threads;
    let jobs: Vec<_> =
        (0..threads).map(|at| deal(run.clone(), packer.clone(), limits.clone(), share(at))).collect();
    let mut buckets = vec![Vec::new(); limits.len() + 1];
    let mut later_words = Vec::new();
    for dealt in in_parallel(jobs.into_iter()).await? {
        buckets.iter_mut().zip(dealt.buckets).for_each(|(pieces, piece)| pieces.push(piece));
        later_words.extend(dealt.later_words);
    }

    let words = Param::new("words", Type::vec(Scalar::U64));
    let sorted = build::sort(words.var(), |x, y| x.binary(BinaryOp::Compare, y));
    let sorter = Arc::new(Sorter {
        run: run.clone(),
        keys: keys.to_vec(),
        kernel: kernels.compile(vec![words], sorted)?,
        later_words,
        is_exact: packer.is_exact,
    });
    let jobs = buckets.into_iter().map(|pieces| sorter.clone().sort_bucket(pieces));
    in_order(jobs.collect(), threads).try_collect().await
}

fn as_words<'a>(column: &'a Column<'_>) -> &'a [u64] {
    column.as_slice().expect("a packer writes aligned columns of u64")
}

/// The least word of each bucket but the first. Rows that tie in their first word share a bucket.
async fn bucket_limits(run: &Run, packer: &Packer, bucket_count: usize) -> Result<Vec<u64>> {
    if bucket_count == 1 {
        return Ok(Vec::new());
    }
    let sample_count = (bucket_count * SAMPLES_PER_BUCKET).min(run.rows);
    let pick = |sample: usize| {
        let batch = sample * run.batches.len() / sample_count;
        // A large prime stride keeps out of step with any period in the data.
        run.first_number(batch) + (sample * 104_729 % run.batches[batch].num_rows()) as u64
    };
    let rows: Vec<u64> = (0..sample_count).map(pick).collect();
    let words = packer.words(&run.gather(packer.columns(), &rows)?, 0).await?;
    let mut sample: Vec<u64> =
        as_words(&words[0]).iter().map(|word| word >> run.number_bits << run.number_bits).collect();
    sample.sort_unstable();
    let mut limits: Vec<u64> = sample.into_iter().step_by(SAMPLES_PER_BUCKET).skip(1).collect();
    limits.dedup();
    Ok(limits)
}

/// One thread's share of the rows.
struct Dealt {
    buckets: Vec<Vec<u64>>,
    /// For each batch, its words after the first.
    later_words: Vec<Vec<Column<'static>>>,
}

async fn deal(
    run: Arc<Run>,
    packer: Arc<Packer>,
    limits: Arc<Vec<u64>>,
    batches: Range<usize>,
) -> Result<Dealt> {
    let rows: usize = run.batches[batches.clone()].iter().map(|batch| batch.num_rows()).sum();
    let mut buckets: Vec<_> =
        (0..=limits.len()).map(|_| Vec::with_capacity(rows / (limits.len() + 1))).collect();
    let (mut later_words, mut targets) = (Vec::new(), Vec::new());
    for at in batches {
        let columns: Vec<_> = packer.columns().map(|column| run.batches[at].column(column).clone()).collect();
        let mut words = packer.words(&columns, run.first_number(at)).await?;
        let first = words.remove(0);
        // In a loop of their own, many searches are under way at once.
        targets.clear();
        targets.extend(as_words(&first).iter().map(|word| limits.partition_point(|limit| limit <= word)));
        as_words(&first).iter().zip(&targets).for_each(|(word, target)| buckets[*target].push(*word));
        later_words.push(words);
        give_way().await;
    }
    Ok(Dealt { buckets, later_words })
}

struct Sorter {
    run: Arc<Run>,
    keys: Vec<SortKey>,
    kernel: Kernel,
    later_words: Vec<Vec<Column<'static>>>,
    is_exact: bool,
}

impl Sorter {
    async fn sort_bucket(self: Arc<Self>, pieces: Vec<Vec<u64>>) -> Result<Vec<u64>> {
        let mut words = pieces.concat();
        drop(pieces);
        self.sort_words(&mut words).await?;
        let (word_count, mut ties) = (self.later_words[0].len(), Vec::new());
        if word_count > 0 || !self.is_exact {
            self.find_ties(&words, 0..words.len(), &mut ties);
        }
        for level in 0..word_count {
            // All the words are fetched before any is sorted, so that their cache misses overlap.
            for at in ties.iter().flat_map(Range::clone) {
                let (batch, position) = self.run.place(words[at]);
                words[at] = as_words(&self.later_words[batch][level])[position];
            }
            for tie in std::mem::take(&mut ties) {
                match tie.len() < FEWEST_FOR_KERNEL {
                    true => words[tie.clone()].sort_unstable(),
                    false => self.sort_words(&mut words[tie.clone()]).await?,
                }
                self.find_ties(&words, tie, &mut ties);
            }
            give_way().await;
        }
        if !self.is_exact {
            let tied: Vec<u64> = ties.iter().flat_map(|tie| &words[tie.clone()]).copied().collect();
            let sorted = self.run.compare(&self.keys, &tied, None)?;
            ties.into_iter().flatten().zip(sorted).for_each(|(at, word)| words[at] = word);
        }
        Ok(words)
    }

    /// Adds each stretch of two or more words in `within` that differ only in their rows' numbers.
    fn find_ties(&self, words: &[u64], within: Range<usize>, ties: &mut Vec<Range<usize>>) {
        let mut start = within.start;
        for equal in words[within].chunk_by(|a, b| (a ^ b) >> self.run.number_bits == 0) {
            if equal.len() > 1 {
                ties.push(start..start + equal.len());
            }
            start += equal.len();
        }
    }

    async fn sort_words(&self, words: &mut [u64]) -> Result<()> {
        let mut pending = vec![words];
        while let Some(words) = pending.pop() {
            if words.len() > MOST_SORTED_AT_ONCE {
                let (lesser, _, greater) = words.select_nth_unstable(words.len() / 2);
                pending.extend([greater, lesser]);
            } else if !words.is_empty() {
                let sorted = self.kernel.evaluate(&[Value::from(&*words)])?;
                match (sorted.as_slice(), &sorted) {
                    (Some(sorted), _) => words.copy_from_slice(sorted),
                    (None, Value::Vector(sorted)) => {
                        let sorted = sorted.iter().filter_map(|word| word.ok()?.get::<u64>());
                        words.iter_mut().zip(sorted).for_each(|(word, sorted)| *word = sorted);
                    }
                    (None, _) => unreachable!("the program gives a vector"),
                }
            }
            if !pending.is_empty() {
                yield_now().await;
            }
        }
        Ok(())
    }
}

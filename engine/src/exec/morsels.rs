//! Hands the batches of a source's partitions to whichever worker is free.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;

use super::Batches;
use crate::plan::Lanes;

/// One worker's access to some partitions. It reads its own until that has no batch ready, and then any other.
///
/// No lock is held between polls, so a worker that is no longer polled keeps no other waiting.
#[derive(Clone)]
pub struct Morsels {
    source: Arc<Source>,
    home: usize,
}

struct Source {
    partitions: Vec<Partition>,
    waiters: Arc<Waiters>,
    /// Wakes all the waiters: a partition only remembers the last waker that it was polled with.
    waker: Waker,
}

struct Partition {
    batches: Mutex<Batches>,
    has_ended: AtomicBool,
}

#[derive(Default)]
struct Waiters {
    wakers: Mutex<Vec<Waker>>,
    any: AtomicBool,
    wake_count: AtomicUsize,
}

impl Waiters {
    fn add(&self, waker: &Waker) {
        let mut wakers = self.wakers.lock();
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        self.any.store(true, Ordering::SeqCst);
    }

    fn release(&self) {
        // Orders this after the unlock of a partition, against a waiter that signs up and then tries the lock.
        std::sync::atomic::fence(Ordering::SeqCst);
        if self.any.load(Ordering::SeqCst) {
            let mut wakers = self.wakers.lock();
            self.any.store(false, Ordering::SeqCst);
            let waiting = mem::take(&mut *wakers);
            drop(wakers);
            waiting.into_iter().for_each(Waker::wake);
        }
    }
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.wake_count.fetch_add(1, Ordering::SeqCst);
        self.release();
    }
}

impl Morsels {
    /// The access of each worker.
    pub fn divide(partitions: Vec<Batches>, lanes: Lanes) -> Vec<Morsels> {
        match lanes {
            Lanes::Own => partitions.into_iter().flat_map(|own| Morsels::share(vec![own], 1)).collect(),
            Lanes::Shared(workers) => Morsels::share(partitions, workers),
        }
    }

    fn share(partitions: Vec<Batches>, workers: usize) -> Vec<Morsels> {
        let waiters = Arc::<Waiters>::default();
        let partition =
            |batches| Partition { batches: Mutex::new(batches), has_ended: AtomicBool::new(false) };
        let partitions = partitions.into_iter().map(partition).collect();
        let source = Arc::new(Source { partitions, waker: waiters.clone().into(), waiters });
        (0..workers).map(|home| Morsels { source: source.clone(), home }).collect()
    }

    fn try_each(&self) -> Poll<Option<Result<RecordBatch>>> {
        let Source { partitions, waiters, waker } = &*self.source;
        let mut outcome = Poll::Ready(None);
        for step in 0..partitions.len() {
            let partition = &partitions[(self.home + step) % partitions.len()];
            if partition.has_ended.load(Ordering::SeqCst) {
                continue;
            }
            let Some(mut batches) = partition.batches.try_lock() else {
                outcome = Poll::Pending;
                continue;
            };
            let wakes_before = waiters.wake_count.load(Ordering::SeqCst);
            let polled = batches.poll_next_unpin(&mut Context::from_waker(waker));
            if matches!(polled, Poll::Ready(None)) {
                *batches = stream::empty().boxed();
                partition.has_ended.store(true, Ordering::SeqCst);
            }
            drop(batches);
            // Whoever found it locked must look again, unless it is still waiting for its own wake-up.
            if polled.is_ready() || waiters.wake_count.load(Ordering::SeqCst) != wakes_before {
                waiters.release();
            }
            match polled {
                Poll::Ready(Some(_)) => return polled,
                Poll::Ready(None) => {}
                Poll::Pending => outcome = Poll::Pending,
            }
        }
        outcome
    }
}

impl Stream for Morsels {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let first_try = self.try_each();
        if first_try.is_ready() {
            return first_try;
        }
        self.source.waiters.add(cx.waker());
        self.try_each()
    }
}

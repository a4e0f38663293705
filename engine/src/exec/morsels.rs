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
use super::streams::free_woken_task;
use crate::plan::Lanes;

/// One worker's access to some partitions. It reads its own first, and then helps with the others.
///
/// No lock is held between polls, so a worker that is no longer polled keeps no other waiting.
#[derive(Clone)]
pub struct Morsels {
    partitions: Arc<[Partition]>,
    home: usize,
    when_pending: WhenPending,
}

/// What a worker does when a partition has no batch ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenPending {
    /// For files, whose reads finish on their own. A worker that also waited for a busy one's partition would be
    /// woken by it, and Tokio would hold it on that one's thread while its own core stood idle.
    Wait,
    /// For sources in which one partition may stall until another is read.
    TryOthers,
}

/// Each has cache lines of its own, as each is mostly read by one thread.
#[repr(align(128))]
struct Partition {
    batches: Mutex<Batches>,
    has_ended: AtomicBool,
    waiters: Arc<Waiters>,
    /// Wakes all the waiters: a stream only remembers the last waker that it was polled with.
    waker: Waker,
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

    /// Wakes the waiters, and tells whether there were any.
    fn release(&self) -> bool {
        // Orders this after the unlock of a partition, against a waiter that signs up and then tries the lock.
        std::sync::atomic::fence(Ordering::SeqCst);
        let any = self.any.load(Ordering::SeqCst);
        if any {
            let mut wakers = self.wakers.lock();
            self.any.store(false, Ordering::SeqCst);
            let waiting = mem::take(&mut *wakers);
            drop(wakers);
            waiting.into_iter().for_each(Waker::wake);
        }
        any
    }
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.wake_count.fetch_add(1, Ordering::SeqCst);
        self.release();
    }
}

impl Partition {
    fn new(batches: Batches) -> Partition {
        let waiters = Arc::<Waiters>::default();
        let waker = waiters.clone().into();
        Partition { batches: Mutex::new(batches), has_ended: AtomicBool::new(false), waiters, waker }
    }

    fn poll(&self, cx: &Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        let first_try = self.try_poll();
        if first_try.is_ready() {
            return first_try;
        }
        self.waiters.add(cx.waker());
        self.try_poll()
    }

    fn try_poll(&self) -> Poll<Option<Result<RecordBatch>>> {
        if self.has_ended.load(Ordering::SeqCst) {
            return Poll::Ready(None);
        }
        let Some(mut batches) = self.batches.try_lock() else { return Poll::Pending };
        let wakes_before = self.waiters.wake_count.load(Ordering::SeqCst);
        let polled = batches.poll_next_unpin(&mut Context::from_waker(&self.waker));
        if matches!(polled, Poll::Ready(None)) {
            *batches = stream::empty().boxed();
            self.has_ended.store(true, Ordering::SeqCst);
        }
        drop(batches);
        // Whoever found it locked must look again, unless it is still waiting for its own wake-up.
        let may_go_on = polled.is_ready() || self.waiters.wake_count.load(Ordering::SeqCst) != wakes_before;
        if may_go_on && self.waiters.release() {
            free_woken_task();
        }
        polled
    }
}

impl Morsels {
    /// The access of each worker.
    pub fn divide(partitions: Vec<Batches>, lanes: Lanes, when_pending: WhenPending) -> Vec<Morsels> {
        match lanes {
            Lanes::Own => {
                partitions.into_iter().flat_map(|own| Morsels::share(vec![own], 1, when_pending)).collect()
            }
            Lanes::Shared(workers) => Morsels::share(partitions, workers, when_pending),
        }
    }

    fn share(partitions: Vec<Batches>, workers: usize, when_pending: WhenPending) -> Vec<Morsels> {
        let partitions: Arc<[Partition]> = partitions.into_iter().map(Partition::new).collect();
        (0..workers).map(|home| Morsels { partitions: partitions.clone(), home, when_pending }).collect()
    }
}

impl Stream for Morsels {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let count = self.partitions.len();
        let mut outcome = Poll::Ready(None);
        for step in 0..count {
            match self.partitions[(self.home + step) % count].poll(cx) {
                Poll::Ready(None) => {}
                Poll::Pending if self.when_pending == WhenPending::TryOthers => outcome = Poll::Pending,
                polled => return polled,
            }
        }
        outcome
    }
}

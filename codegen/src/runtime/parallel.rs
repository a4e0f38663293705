//! Runs a top-level loop on several threads.

use std::sync::Arc;

use rayon::prelude::*;

use super::context::{Context, status};
use super::memory::Block;
use super::{Result, builders};
use crate::shape::Shape;

/// A loop's body as a function of what it captures, its builders, and a range of iterations.
type LoopFunction = unsafe extern "C" fn(*mut Context, *const u8, *mut u8, usize, usize) -> i64;

/// What the lowering knows about a top-level loop.
pub(crate) struct ParallelLoop {
    pub builders: Arc<Shape>,
    /// The fewest iterations that repay a thread.
    pub grain: usize,
}

/// One thread's share of the iterations.
struct Share {
    context: Context,
    builders: Block,
    _workspace: Block,
}

impl ParallelLoop {
    /// The first share goes on with the loop's own builders, and the others get empty ones.
    unsafe fn share(&self, parent: &Context, index: usize, original: *const u8) -> Result<Share> {
        let workspace = Block::zeroed(parent.workspace_bytes, 1, &super::memory::Meter::new(None))?;
        let mut context =
            Context { cancelled: parent.cancelled, ..Context::new(&workspace, parent.meter.clone()) };
        let builders = Block::new(1, self.builders.size, &parent.meter)?;
        // SAFETY: the module's contract.
        unsafe {
            builders.address().copy_from_nonoverlapping(original, self.builders.size);
            for leaf in self.builders.leaves().iter().filter(|_| index > 0) {
                builders::start_like(
                    &mut context,
                    &leaf.shape,
                    original.add(leaf.offset),
                    builders.address().add(leaf.offset),
                )?;
            }
        }
        Ok(Share { context, builders, _workspace: workspace })
    }

    /// Combines the shares in order, and takes over what they allocated.
    unsafe fn combine(&self, parent: &mut Context, shares: Vec<Share>, builders: *mut u8) -> Result<()> {
        // SAFETY: the module's contract.
        unsafe {
            builders.copy_from_nonoverlapping(shares[0].builders.address(), self.builders.size);
            for share in &shares[1..] {
                for leaf in self.builders.leaves() {
                    builders::combine(
                        &leaf.shape,
                        builders.add(leaf.offset),
                        share.builders.address().add(leaf.offset),
                    )?;
                }
            }
        }
        parent.objects.extend(shares.into_iter().flat_map(|share| share.context.objects));
        Ok(())
    }
}

/// Runs all `count` iterations, and gives a [`status`].
pub(crate) unsafe extern "C" fn run_loop(
    context: &mut Context,
    site: &ParallelLoop,
    function: LoopFunction,
    captures: usize,
    builders: *mut u8,
    count: usize,
) -> i64 {
    let threads = match count / site.grain {
        0 | 1 => 1,
        most => most.min(context.threads.unwrap_or_else(rayon::current_num_threads)),
    };
    // SAFETY: the module's contract. Threads share only what the loop captures, which none of them writes.
    unsafe {
        if threads <= 1 {
            return function(context, captures as *const u8, builders, 0, count);
        }
        let shares: Result<Vec<_>> = (0..threads).map(|index| site.share(context, index, builders)).collect();
        let outcome = shares.and_then(|mut shares| {
            let bound = |index: usize| (count as u128 * index as u128 / threads as u128) as usize;
            let run = |(index, share): (usize, &mut Share)| {
                function(
                    &mut share.context,
                    captures as *const u8,
                    share.builders.address(),
                    bound(index),
                    bound(index + 1),
                )
            };
            let statuses: Vec<i64> = shares.par_iter_mut().enumerate().map(run).collect();
            match statuses.iter().position(|&status| status != status::DONE) {
                Some(failed) => shares[failed].context.error.take().map_or(Ok(statuses[failed]), Err),
                None => site.combine(context, shares, builders).map(|()| status::DONE),
            }
        });
        outcome.map_err(|error| context.error = Some(error)).unwrap_or(status::FAILED)
    }
}

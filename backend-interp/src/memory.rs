//! Counts the memory that a run holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arcweld_ir::{ErrorKind, RunError};

/// A limit that the collections of one run share. The default has no limit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Budget(Option<Arc<AtomicUsize>>);

/// The bytes that one collection holds. Dropping it gives them back to the budget.
#[derive(Debug, Default)]
pub(crate) struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit_bytes: Option<usize>) -> Budget {
        Budget(limit_bytes.map(|bytes| Arc::new(bytes.into())))
    }

    pub(crate) fn empty_charge(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn grow(&mut self, bytes: usize) -> Result<(), RunError> {
        if let Some(left) = &self.budget.0 {
            let taken = left.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
            taken.map_err(|_| ErrorKind::OutOfMemory)?;
        }
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(left) = &self.budget.0 {
            left.fetch_add(self.bytes, Ordering::Relaxed);
        }
    }
}

//! Raw memory that is counted against a limit.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arcweld_ir::{Cancellation, ErrorKind, RunError};
use bytes::Bytes;

use super::Result;

/// Counts the bytes that a run or a state holds.
pub(crate) struct Meter {
    used_bytes: AtomicUsize,
    pub limit_bytes: Option<usize>,
    cancellation: Option<Cancellation>,
}

impl Meter {
    pub fn new(limit_bytes: Option<usize>) -> Arc<Meter> {
        Arc::new(Meter { used_bytes: AtomicUsize::new(0), limit_bytes, cancellation: None })
    }

    /// One with no limit, whose blocks are not cleared to their end once the work is cancelled.
    pub fn until(cancellation: &Cancellation) -> Arc<Meter> {
        Arc::new(Meter {
            used_bytes: AtomicUsize::new(0),
            limit_bytes: None,
            cancellation: Some(cancellation.clone()),
        })
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        let within_limit =
            |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.limit_bytes.unwrap_or(sum));
        match self.used_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, within_limit) {
            Ok(_) => Ok(()),
            Err(used) => {
                let detail = format!("{bytes} more bytes on top of {used} would pass the limit");
                Err(RunError::new(ErrorKind::OutOfMemory, detail))
            }
        }
    }

    fn refund(&self, bytes: usize) {
        self.used_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// Counts memory that something else owns, for as long as it lives.
pub(crate) struct Charge(Arc<Meter>, usize);

impl Charge {
    pub fn new(meter: &Arc<Meter>, bytes: usize) -> Charge {
        meter.used_bytes.fetch_add(bytes, Ordering::Relaxed);
        Charge(meter.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.refund(self.1);
    }
}

/// Enough for Arrow's widest values.
const ALIGNMENT: usize = 16;

/// An allocation. Compiled code reads its address.
#[repr(C)]
pub(crate) struct Block {
    pub address: NonNull<u8>,
    size: usize,
    meter: Option<Arc<Meter>>,
}

// SAFETY: a block owns its memory, as a `Vec` does.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    pub fn empty(meter: &Arc<Meter>) -> Block {
        Block { address: NonNull::<u128>::dangling().cast(), size: 0, meter: Some(meter.clone()) }
    }

    /// Room for `count` records of `stride` bytes, not initialized.
    pub fn new(count: usize, stride: usize, meter: &Arc<Meter>) -> Result<Block> {
        let mut block = Block::empty(meter);
        block.grow(count, stride)?;
        Ok(block)
    }

    pub fn zeroed(count: usize, stride: usize, meter: &Arc<Meter>) -> Result<Block> {
        let block = Block::new(count, stride, meter)?;
        // The first touch of each page can take long.
        const STEP_BYTES: usize = 2 << 20;
        for start in (0..block.size).step_by(STEP_BYTES) {
            meter.cancellation.iter().try_for_each(Cancellation::check)?;
            // SAFETY: the block has this size.
            unsafe { block.address().add(start).write_bytes(0, STEP_BYTES.min(block.size - start)) };
        }
        Ok(block)
    }

    pub fn address(&self) -> *mut u8 {
        self.address.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Makes room for at least `count` records, and keeps the contents.
    pub fn grow(&mut self, count: usize, stride: usize) -> Result<()> {
        let size = count.saturating_mul(stride);
        if size <= self.size {
            return Ok(());
        }
        let refused = || RunError::new(ErrorKind::OutOfMemory, format!("could not allocate {size} bytes"));
        let layout = Layout::from_size_align(size, ALIGNMENT).map_err(|_| refused())?;
        self.meter.iter().try_for_each(|meter| meter.charge(size - self.size))?;
        // SAFETY: the new size is valid and not zero, and a block that has a size came from this allocator.
        let address = unsafe {
            if self.size == 0 {
                alloc::alloc(layout)
            } else {
                alloc::realloc(self.address(), self.layout(), size)
            }
        };
        let Some(address) = NonNull::new(address) else {
            self.meter.iter().for_each(|meter| meter.refund(size - self.size));
            return Err(refused());
        };
        (self.address, self.size) = (address, size);
        Ok(())
    }

    fn layout(&self) -> Layout {
        Layout::from_size_align(self.size, ALIGNMENT).expect("it was valid when the block grew")
    }

    /// Takes it off its meter, for someone else to count.
    pub fn stop_counting(&mut self) {
        if let Some(meter) = self.meter.take() {
            meter.refund(self.size);
        }
    }

    /// Hands the first `len` bytes, which must be initialized, to a caller. They no longer count.
    pub unsafe fn into_bytes(mut self, len: usize) -> Bytes {
        struct Filled(Block, usize);
        impl AsRef<[u8]> for Filled {
            fn as_ref(&self) -> &[u8] {
                // SAFETY: the caller of `into_bytes` vouched for these bytes.
                unsafe { std::slice::from_raw_parts(self.0.address(), self.1) }
            }
        }
        self.stop_counting();
        Bytes::from_owner(Filled(self, len))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.size > 0 {
            self.meter.iter().for_each(|meter| meter.refund(self.size));
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.address(), self.layout()) };
        }
    }
}

/// A growable array of records of one size, which compiled code appends to in place.
#[repr(C)]
pub(crate) struct Records {
    pub block: Block,
    pub len: usize,
    pub capacity: usize,
    pub stride: usize,
}

impl Records {
    pub fn new(stride: usize, meter: &Arc<Meter>) -> Records {
        Records { block: Block::empty(meter), len: 0, capacity: 0, stride }
    }

    pub fn at(&self, index: usize) -> *mut u8 {
        self.block.address().wrapping_add(index * self.stride)
    }

    /// Makes room for `more` records, at least doubling if it must grow.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let needed = self.len.saturating_add(more);
        if needed > self.capacity {
            let capacity = needed.max(self.capacity * 2).max(8);
            self.block.grow(capacity, self.stride)?;
            self.capacity = capacity;
        }
        Ok(())
    }

    /// Adds a record, and gives its address for the caller to fill.
    pub fn push(&mut self) -> Result<*mut u8> {
        self.reserve(1)?;
        self.len += 1;
        Ok(self.at(self.len - 1))
    }

    pub fn append(&mut self, other: &Records) -> Result<()> {
        self.reserve(other.len)?;
        // SAFETY: both have the same stride, and there is room.
        unsafe { ptr::copy_nonoverlapping(other.at(0), self.at(self.len), other.len * self.stride) };
        self.len += other.len;
        Ok(())
    }
}

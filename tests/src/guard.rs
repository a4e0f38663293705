//! Buffers that end at a guard page, since no sanitizer sees generated code.

use std::cell::RefCell;

use region::{Allocation, Protection};

/// Read-only copies of buffers. A write, a read past the end, and a read after this is dropped all fault.
#[derive(Default)]
pub struct GuardedMemory(RefCell<Vec<Allocation>>);

impl GuardedMemory {
    /// A copy of `bytes` whose last byte is the last before an unreadable page.
    ///
    /// # Panics
    ///
    /// If the system has no pages to give.
    pub fn place(&self, bytes: &[u8]) -> &[u8] {
        let page = region::page::size();
        let readable = bytes.len().max(1).next_multiple_of(page);
        let mut pages = region::alloc(readable + page, Protection::READ_WRITE).expect("pages for a buffer");
        let first = pages.as_mut_ptr::<u8>();
        self.0.borrow_mut().push(pages);
        // SAFETY: every range lies in the new pages, which nothing else uses, and which stay mapped until `self`
        // is dropped. The slice is in the part that stays readable.
        unsafe {
            let start = first.add(readable - bytes.len());
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            region::protect(first, readable, Protection::READ).expect("read-only pages");
            region::protect(first.add(readable), page, Protection::NONE).expect("a guard page");
            std::slice::from_raw_parts(start, bytes.len())
        }
    }
}

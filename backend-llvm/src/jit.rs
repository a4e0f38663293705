//! Loads object files through one ORC session. inkwell does not wrap ORC, so this uses LLVM's C interface.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use arcweld_codegen::MachineCode;
use arcweld_codegen::perf_map::LoadedFunction;
use arcweld_codegen::ssa::Module;
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::orc2::lljit::{
    LLVMOrcCreateLLJIT, LLVMOrcLLJITAddObjectFileWithRT, LLVMOrcLLJITGetExecutionSession,
    LLVMOrcLLJITGetMainJITDylib, LLVMOrcLLJITLookup, LLVMOrcLLJITRef,
};
use inkwell::llvm_sys::orc2::{
    LLVMOrcExecutionSessionGetSymbolStringPool, LLVMOrcJITDylibCreateResourceTracker,
    LLVMOrcReleaseResourceTracker, LLVMOrcResourceTrackerRef, LLVMOrcResourceTrackerRemove,
    LLVMOrcSymbolStringPoolClearDeadEntries,
};
use inkwell::memory_buffer::MemoryBuffer;

use crate::process;

/// The smallest page of any supported system.
const PAGE_BYTES: usize = 4096;

/// The session, which is never disposed of. It finds functions such as `floor` among the process's symbols.
struct Jit(LLVMOrcLLJITRef);

// SAFETY: an ORC session may be used from any thread.
unsafe impl Send for Jit {}

static JIT: LazyLock<Result<Mutex<Jit>, String>> = LazyLock::new(|| {
    let mut jit = ptr::null_mut();
    // SAFETY: a null builder asks for the host's defaults.
    unsafe { check(LLVMOrcCreateLLJIT(&mut jit, ptr::null_mut())) }?;
    Ok(Mutex::new(Jit(jit)))
});

/// # Safety
///
/// `error` is null, or an error that nothing else consumes.
unsafe fn check(error: LLVMErrorRef) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: getting the message consumes the error, and the message is copied before it is freed.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

impl Jit {
    fn lock() -> Result<MutexGuard<'static, Jit>, String> {
        Ok(JIT.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The first look-up of a symbol links its object.
    fn address(&self, symbol: &str) -> Result<usize, String> {
        let symbol = CString::new(symbol).map_err(|error| error.to_string())?;
        let mut address = 0;
        // SAFETY: the session is live, and the name is a C string.
        unsafe { check(LLVMOrcLLJITLookup(self.0, &mut address, symbol.as_ptr())) }?;
        Ok(address as usize)
    }

    /// # Safety
    ///
    /// Neither the tracker nor its code is used again.
    unsafe fn remove(&self, tracker: LLVMOrcResourceTrackerRef) {
        // SAFETY: the caller gives the tracker up, and the session is live.
        unsafe {
            // If the memory cannot be unmapped, there is nothing to do but leave it.
            _ = check(LLVMOrcResourceTrackerRemove(tracker));
            LLVMOrcReleaseResourceTracker(tracker);
            // Otherwise the names of all code ever loaded would pile up.
            let session = LLVMOrcLLJITGetExecutionSession(self.0);
            LLVMOrcSymbolStringPoolClearDeadEntries(LLVMOrcExecutionSessionGetSymbolStringPool(session));
        }
    }
}

/// The size of each of these symbols of an object.
fn sizes(object: &MemoryBuffer<'_>, symbols: &[String]) -> Result<Vec<usize>, String> {
    let file = object.create_binary_file(None).map_err(|error| error.to_string())?;
    let mut defined = file.get_symbols().ok_or("the object has no symbols")?;
    let mut sizes = HashMap::new();
    while let Some(symbol) = defined.next_symbol() {
        if let Some(name) = symbol.get_name() {
            sizes.insert(name.to_string_lossy().into_owned(), symbol.get_size() as usize);
        }
    }
    Ok(symbols.iter().map(|symbol| sizes.get(symbol).copied().unwrap_or(0)).collect())
}

/// Links an object that defines `symbols`, the first of which is its entry.
pub fn load(object: MemoryBuffer<'static>, symbols: &[String]) -> Result<Code, String> {
    let sizes = sizes(&object, symbols)?;
    // Code and constants have separate pages. Some of the rest of the object is not loaded.
    let code_bytes: usize = sizes.iter().sum();
    let bytes = [code_bytes, object.get_size() - code_bytes].map(|bytes| bytes.next_multiple_of(PAGE_BYTES));

    let jit = Jit::lock()?;
    // SAFETY: the session is live.
    let tracker = unsafe { LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit.0)) };
    let object = ManuallyDrop::new(object).as_mut_ptr();
    // SAFETY: the session takes the buffer, even if it fails, and we no longer free it.
    let added = unsafe { check(LLVMOrcLLJITAddObjectFileWithRT(jit.0, tracker, object)) };
    let addresses = added.and_then(|()| symbols.iter().map(|symbol| jit.address(symbol)).collect());
    // SAFETY: after an error the tracker is not used again.
    let addresses = addresses.inspect_err(|_| unsafe { jit.remove(tracker) })?;
    Ok(Code { tracker, addresses, sizes, bytes: bytes.iter().sum() })
}

/// A loaded module.
pub struct Code {
    tracker: LLVMOrcResourceTrackerRef,
    addresses: Vec<usize>,
    sizes: Vec<usize>,
    bytes: usize,
}

impl Code {
    /// Where the functions of its module are.
    pub fn functions<'a>(&self, module: &'a Module) -> Vec<LoadedFunction<'a>> {
        let places = module.functions.iter().zip(&self.addresses).zip(&self.sizes);
        places
            .map(|((function, &address), &bytes)| LoadedFunction { name: &function.name, address, bytes })
            .collect()
    }
}

// SAFETY: only `drop` touches the tracker, under the session's lock.
unsafe impl Send for Code {}
// SAFETY: as for `Send`.
unsafe impl Sync for Code {}

// SAFETY: the code stays mapped until its tracker is removed, in `drop`.
unsafe impl MachineCode for Code {
    fn entry(&self) -> *const u8 {
        self.addresses[0] as *const u8
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Ok(_running) = process::enter()
            && let Ok(jit) = Jit::lock()
        {
            // SAFETY: whoever calls the code holds this value meanwhile.
            unsafe { jit.remove(self.tracker) }
        }
    }
}

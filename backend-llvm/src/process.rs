//! The state that LLVM keeps for the whole process: its set-up, and its end.

use std::ffi::{CStr, c_int};
use std::sync::{Once, PoisonError, RwLock, RwLockReadGuard};

use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::targets::{InitializationConfig, Target};

/// Settings that LLVM takes only as a command line.
const COMMAND_LINE: [&CStr; 3] = [
    c"arcweld",
    // Selects are on data that no branch predictor can learn.
    if cfg!(target_arch = "x86_64") { c"-x86-cmov-converter=false" } else { c"-aarch64-select-opt=false" },
    // Strength reduction is slow, and gains nothing on loops that index their columns with one counter.
    c"-disable-lsr",
];

/// Whether `exit` is about to run LLVM's static destructors. Each thread inside LLVM holds a read lock.
static IS_EXITING: RwLock<bool> = RwLock::new(false);

fn set_up() {
    // Not `initialize_native`, which in a cross build sets up the architecture of the machine that built it.
    let initialize =
        if cfg!(target_arch = "x86_64") { Target::initialize_x86 } else { Target::initialize_aarch64 };
    initialize(&InitializationConfig::default());
    let arguments = COMMAND_LINE.map(CStr::as_ptr);
    // SAFETY: the arguments are C strings, and no compile starts before this ends.
    unsafe { LLVMParseCommandLineOptions(arguments.len() as c_int, arguments.as_ptr(), c"".as_ptr()) };
}

// SAFETY: this is the C library's declaration, and it takes any function.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// A process may exit while another thread compiles, which would crash once LLVM's statics are gone.
extern "C" fn stop_compiles() {
    *IS_EXITING.write().unwrap_or_else(PoisonError::into_inner) = true;
}

/// `exit` runs the latest handlers first, and the first compile adds destructors all along its way. So ours
/// must be added when no compile is under way. `exit` drops its thread's locals before any handler, so the
/// main thread keeps this among them.
struct StopCompilesFirst;

impl Drop for StopCompilesFirst {
    fn drop(&mut self) {
        let _no_compiles = IS_EXITING.write();
        atexit(stop_compiles);
    }
}

/// Runs before `main`, on its thread.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static WATCH_MAIN_THREAD: extern "C" fn() = {
    extern "C" fn watch() {
        thread_local!(static WATCHER: StopCompilesFirst = const { StopCompilesFirst });
        WATCHER.with(|_| ());
    }
    watch
};

/// Keeps LLVM usable while it lives. A thread must not hold two.
pub struct Running {
    _lock: RwLockReadGuard<'static, bool>,
}

impl Drop for Running {
    /// Another thread than the main one may call `exit`, and is safe from the end of the first compile.
    fn drop(&mut self) {
        static ADDED: Once = Once::new();
        ADDED.call_once(|| _ = atexit(stop_compiles));
    }
}

/// Sets LLVM up, the first time.
pub fn enter() -> Result<Running, String> {
    let is_exiting = IS_EXITING.read().unwrap_or_else(PoisonError::into_inner);
    if *is_exiting {
        return Err("the process is exiting".into());
    }
    static SET_UP: Once = Once::new();
    SET_UP.call_once(set_up);
    Ok(Running { _lock: is_exiting })
}

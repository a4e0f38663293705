//! What a native backend supplies.

use crate::CpuLevel;
use crate::ssa::Module;

/// Turns [SSA](crate::ssa) into machine code. [`Native`](crate::Native) makes a whole backend of it.
///
/// # Safety
///
/// The code must do just what the module says: the runtime calls it.
pub unsafe trait Translator: Send + Sync + 'static {
    /// The backend's name.
    fn name(&self) -> &'static str;

    /// The lanes of a vectorized loop, 4, 8 or 16: as many as a vector register has of 32 bits.
    fn lanes(&self) -> u8;

    /// The cap on its instructions, which holds for the kernels that its code calls too.
    fn cpu_level(&self) -> CpuLevel;

    /// Whether [`Inst::Prefetch`](crate::ssa::Inst::Prefetch) does anything. If not, it is left out with its address.
    fn can_prefetch(&self) -> bool {
        true
    }

    /// Compiles and loads a module.
    fn translate(&self, module: &Module) -> Result<Box<dyn MachineCode>, String>;

    /// The module at a stage of this backend, such as `asm`; `None` if it has no such stage.
    fn listing(&self, module: &Module, stage: &str) -> Option<Result<String, String>>;
}

/// Loaded code, which is freed on drop and may outlive its translator.
///
/// # Safety
///
/// [`entry`](Self::entry) must be executable, from any thread, until then.
pub unsafe trait MachineCode: Send + Sync {
    /// The address of the module's first function.
    fn entry(&self) -> *const u8;

    /// The memory that it holds.
    fn bytes(&self) -> usize;
}

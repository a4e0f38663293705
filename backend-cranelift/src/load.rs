//! Puts a module's code into one executable mapping, which is freed on drop.

use std::ops::Range;
use std::ptr;

use arcweld_codegen::MachineCode;
use arcweld_codegen::perf_map::LoadedFunction;
use arcweld_codegen::ssa::Module;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self, ExternalName, LibCall};
use cranelift_codegen::{CompiledCode, RelocTarget};
use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};

/// A cache line, and more than Cranelift asks for a function or its constants.
const FUNCTION_ALIGNMENT: usize = 64;

/// The smallest page of any supported system.
const PAGE_BYTES: usize = 4096;

/// What an address in the code points to.
enum Referent {
    Function(usize),
    Address(usize),
}

/// The code of a module's functions, end to end.
#[derive(Default)]
pub struct Image {
    bytes: Vec<u8>,
    functions: Vec<Range<usize>>,
    /// The offset of each address that is yet to be filled in.
    relocations: Vec<(usize, Referent)>,
}

impl Image {
    /// Adds the module's next function.
    pub fn push(&mut self, code: &CompiledCode, function: &ir::Function) -> Result<(), String> {
        let start = self.bytes.len().next_multiple_of(FUNCTION_ALIGNMENT);
        self.bytes.resize(start, 0);
        self.bytes.extend_from_slice(code.code_buffer());
        self.functions.push(start..self.bytes.len());
        for relocation in code.buffer.relocs() {
            // Nothing is declared as near, so every reference is a whole address.
            let referent = match (relocation.kind, &relocation.target, relocation.addend) {
                (Reloc::Abs8, RelocTarget::ExternalName(name), 0) => resolve(name, function),
                _ => None,
            };
            let referent = referent.ok_or_else(|| format!("cannot link {relocation:?}"))?;
            self.relocations.push((start + relocation.offset as usize, referent));
        }
        Ok(())
    }

    /// Links the code and makes it executable.
    pub fn load(self) -> Result<Code, String> {
        let Image { mut bytes, functions, relocations } = self;
        let failed = |error: &dyn std::error::Error| format!("cannot map the code: {error}");
        let mut memory = ArenaMemoryProvider::new_with_size(bytes.len()).map_err(|error| failed(&error))?;
        let start = memory
            .allocate(bytes.len(), FUNCTION_ALIGNMENT as u64, JITMemoryKind::Executable)
            .map_err(|error| failed(&error))?;
        for (offset, referent) in relocations {
            let address = match referent {
                Referent::Function(index) => start as usize + functions[index].start,
                Referent::Address(address) => address,
            };
            bytes[offset..][..size_of::<usize>()].copy_from_slice(&address.to_ne_bytes());
        }
        // SAFETY: `start` is a new allocation of this length, and is writable until it is finalized.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len()) };
        memory.finalize(BranchProtection::None).map_err(|error| failed(&error))?;
        Ok(Code { memory, start: start as usize, functions })
    }
}

fn resolve(name: &ExternalName, function: &ir::Function) -> Option<Referent> {
    match *name {
        ExternalName::User(name) => {
            Some(Referent::Function(function.params.user_named_funcs()[name].index as usize))
        }
        ExternalName::LibCall(call) => rounding_function(call).map(Referent::Address),
        _ => None,
    }
}

/// Cranelift calls these on x86-64 without SSE4.1.
fn rounding_function(call: LibCall) -> Option<usize> {
    macro_rules! address {
        ($float:ty, $method:ident) => {{
            extern "C" fn round(x: $float) -> $float {
                x.$method()
            }
            Some(round as *const () as usize)
        }};
    }
    match call {
        LibCall::FloorF32 => address!(f32, floor),
        LibCall::FloorF64 => address!(f64, floor),
        LibCall::CeilF32 => address!(f32, ceil),
        LibCall::CeilF64 => address!(f64, ceil),
        LibCall::TruncF32 => address!(f32, trunc),
        LibCall::TruncF64 => address!(f64, trunc),
        _ => None,
    }
}

/// A loaded module.
pub struct Code {
    memory: ArenaMemoryProvider,
    start: usize,
    functions: Vec<Range<usize>>,
}

impl Code {
    /// Where the functions of its module are.
    pub fn functions<'a>(&self, module: &'a Module) -> Vec<LoadedFunction<'a>> {
        let places = module.functions.iter().zip(&self.functions);
        places
            .map(|(function, place)| LoadedFunction {
                name: &function.name,
                address: self.start + place.start,
                bytes: place.len(),
            })
            .collect()
    }
}

// SAFETY: only `drop` touches `memory`.
unsafe impl Sync for Code {}

// SAFETY: the mapping starts with the first function, and stays executable until `drop`.
unsafe impl MachineCode for Code {
    fn entry(&self) -> *const u8 {
        self.start as *const u8
    }

    fn bytes(&self) -> usize {
        self.functions.last().map_or(0, |last| last.end.next_multiple_of(PAGE_BYTES))
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: whoever calls the code holds this value meanwhile. Left alone, the arena would leak.
        unsafe { self.memory.free_memory() }
    }
}

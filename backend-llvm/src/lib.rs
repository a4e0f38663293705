//! The LLVM backend for the arcweld IR.

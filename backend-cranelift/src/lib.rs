//! The Cranelift backend for the arcweld IR.

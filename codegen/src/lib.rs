//! Lowers the arcweld IR to vectorized SSA, and holds the runtime that compiled code calls.

//! The reference interpreter for the arcweld IR.

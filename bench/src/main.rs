//! Times arcweld beside stock DataFusion and other engines.

fn main() {}

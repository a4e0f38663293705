//! SQL over Parquet, CSV, JSON and Arrow files, compiled to machine code.

fn main() {}

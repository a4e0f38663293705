//! A query compiler for Apache Arrow that plugs into DataFusion.

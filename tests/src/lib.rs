//! Program generators and a differential harness for arcweld backends.

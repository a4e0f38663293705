//! The native part of arcweld's Python package. `python/arcweld` wraps it in the documented classes.

mod connection;
mod error;
mod program;
mod projector;
mod table;
mod values;
mod waiting;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _arcweld {
    #[pymodule_export]
    use crate::connection::Connection;
    #[pymodule_export]
    use crate::program::Program;
    #[pymodule_export]
    use crate::projector::{Filter, Projector};
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

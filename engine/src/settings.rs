//! The settings under `arcweld.`.

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigField, ExtensionOptions, Visit};
use datafusion::common::{config_datafusion_err, config_field, config_namespace};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};

use crate::BackendChoice;

config_namespace! {
    /// The settings that `SET arcweld.<name> = ..` changes.
    pub struct Settings {
        /// What runs queries: auto, llvm, cranelift, interp or off.
        pub backend: BackendChoice, default = BackendChoice::Auto

        /// The most that compiled code may assume of the CPU: baseline, sse4, avx2 or host.
        pub cpu_features: CpuFeatures, default = CpuFeatures::Host

        /// Whether to name compiled code in /tmp/perf-PID.map, where perf looks.
        pub perf_map: bool, default = false

        /// Under auto, the work that repays a compile, in rows times operations on each. 0 compiles everything.
        pub compile_threshold: usize, default = 8_000_000

        /// Under auto, LLVM takes over code that has run this many times as long as that compile would take.
        pub promote_ratio: f64, default = 0.25

        /// Under auto, LLVM takes over a pipeline on this run of it, however short its runs. 0 is never.
        pub promote_on_run: usize, default = 100

        /// Whether to choose the order of joins by their cost, rather than keep that of the query.
        pub reorder_joins: bool, default = true

        /// Joins are reordered only in a query that reads a table of at least this many rows.
        pub reorder_threshold: usize, default = 20_000

        /// For tests: under auto, go round Cranelift, LLVM and stock operators, this many batches each. 0 is off.
        pub force_switch_batches: usize, default = 0

        /// Whether CREATE TABLE AS stores each column in its narrowest form.
        pub pack_tables: bool, default = true

        /// Whether to read Parquet with arcweld's scan, which keeps decimals narrow and strings coded.
        pub decode_parquet: bool, default = true

        /// The most machine code and programs that the cache keeps, in bytes.
        pub cache_bytes: usize, default = 64 << 20
    }
}

impl Settings {
    /// A session's settings: the defaults, if it has none.
    pub fn of(options: &ConfigOptions) -> Settings {
        options.extensions.get::<Settings>().cloned().unwrap_or_default()
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "arcweld";
}

// DataFusion's `extensions_options!` lists keys without their prefix, and then `SHOW` does not find them.
impl ExtensionOptions for Settings {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        ConfigField::set(self, key, value)
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let mut entries = Entries(Vec::new());
        self.visit(&mut entries, Self::PREFIX, "");
        entries.0
    }
}

struct Entries(Vec<ConfigEntry>);

impl Visit for Entries {
    fn some<V: fmt::Display>(&mut self, key: &str, value: V, description: &'static str) {
        self.0.push(ConfigEntry { key: key.to_owned(), value: Some(value.to_string()), description });
    }

    fn none(&mut self, key: &str, description: &'static str) {
        self.0.push(ConfigEntry { key: key.to_owned(), value: None, description });
    }
}

/// A cap on the instructions that compiled code uses. It never uses any that the machine lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuFeatures {
    /// SSE2 on x86-64, and NEON on AArch64.
    Baseline,
    /// Up to x86-64-v2.
    Sse4,
    /// Up to x86-64-v3.
    Avx2,
    /// All that the machine has.
    #[default]
    Host,
}

impl fmt::Display for CpuFeatures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for CpuFeatures {
    type Err = DataFusionError;

    fn from_str(name: &str) -> Result<Self> {
        let mut levels = [Self::Baseline, Self::Sse4, Self::Avx2, Self::Host].into_iter();
        levels.find(|level| level.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            config_datafusion_err!("unknown CPU features `{name}`: choose baseline, sse4, avx2 or host")
        })
    }
}

config_field!(BackendChoice, value => value.parse()?);
config_field!(CpuFeatures, value => value.parse()?);

//! The backends that are built in, by name.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use arcweld_ir::{Backend, CompileError};
use datafusion::error::DataFusionError;
use parking_lot::Mutex;

use crate::{CpuFeatures, Settings};

/// What runs queries: the value of `arcweld.backend`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BackendChoice {
    /// Stock operators for little work, then Cranelift, then LLVM, as far as they are built in.
    #[default]
    Auto,
    /// LLVM for every stage, whatever its size.
    Llvm,
    /// Cranelift for every stage, whatever its size.
    Cranelift,
    /// The interpreter for every stage.
    Interp,
    /// Stock DataFusion.
    Off,
}

impl BackendChoice {
    /// Every choice.
    pub const ALL: [BackendChoice; 5] = [Self::Auto, Self::Llvm, Self::Cranelift, Self::Interp, Self::Off];

    /// Its name in settings, which for a backend is also that of its Cargo feature.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Llvm => "llvm",
            Self::Cranelift => "cranelift",
            Self::Interp => "interp",
            Self::Off => "off",
        }
    }

    /// The choice itself, unless it names a backend that this build lacks.
    pub fn available(self) -> Result<Self, BackendError> {
        if matches!(self, Self::Auto | Self::Off) || built_in_backends().contains(&self) {
            Ok(self)
        } else {
            Err(BackendError::NotBuiltIn(self))
        }
    }

    /// Whether plans are cut into stages under this choice.
    pub(crate) fn compiles(self) -> Result<bool, BackendError> {
        Ok(match self.available()? {
            BackendChoice::Off => false,
            BackendChoice::Auto => !native_backends().is_empty(),
            _ => true,
        })
    }
}

impl fmt::Display for BackendChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for BackendChoice {
    type Err = BackendError;

    /// Refuses a backend that is not built in.
    fn from_str(name: &str) -> Result<Self, BackendError> {
        let known = Self::ALL.into_iter().find(|choice| choice.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| BackendError::Unknown(name.to_owned()))?.available()
    }
}

/// Why there is no backend to use.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BackendError {
    /// The name means nothing.
    #[error("unknown backend `{0}`: choose auto, llvm, cranelift, interp or off")]
    Unknown(String),
    /// This build lacks the backend.
    #[error("the {0} backend is not built in: enable the Cargo feature `{0}`")]
    NotBuiltIn(BackendChoice),
    /// The choice stands for no backend.
    #[error("`{0}` is not a backend that can run this: choose llvm, cranelift or interp")]
    NoBackend(BackendChoice),
    /// The backend does not work on this machine.
    #[error(transparent)]
    Start(#[from] CompileError),
}

impl From<BackendError> for DataFusionError {
    fn from(error: BackendError) -> Self {
        DataFusionError::Configuration(error.to_string())
    }
}

/// The backends in this build, the quickest to start first and the interpreter last.
pub fn built_in_backends() -> &'static [BackendChoice] {
    &[
        #[cfg(feature = "cranelift")]
        BackendChoice::Cranelift,
        #[cfg(feature = "llvm")]
        BackendChoice::Llvm,
        #[cfg(feature = "interp")]
        BackendChoice::Interp,
    ]
}

/// A backend for this machine's CPU, shared by the whole process. `auto` is the first that is built in.
pub fn backend(choice: BackendChoice) -> Result<Arc<dyn Backend>, BackendError> {
    Target::new(choice, &Settings::default()).backend()
}

/// The backends that `auto` uses, the quickest to compile first. They take each other's states.
pub(crate) fn native_backends() -> &'static [BackendChoice] {
    let all = built_in_backends();
    all.strip_suffix(&[BackendChoice::Interp]).unwrap_or(all)
}

/// A backend with the settings that change its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) choice: BackendChoice,
    cpu: CpuFeatures,
    perf_map: bool,
}

/// Starts a native backend: both crates have the same interface.
#[cfg(any(feature = "cranelift", feature = "llvm"))]
macro_rules! start_native {
    ($library:ident, $target:expr) => {{
        let cpu = match $target.cpu {
            CpuFeatures::Baseline => $library::CpuLevel::Baseline,
            CpuFeatures::Sse4 => $library::CpuLevel::Sse4,
            CpuFeatures::Avx2 => $library::CpuLevel::Avx2,
            CpuFeatures::Host => $library::CpuLevel::Host,
        };
        let options = $library::TranslatorOptions { cpu, perf_map: $target.perf_map };
        Ok(Arc::new($library::backend_with(options)?))
    }};
}

impl Target {
    pub(crate) fn new(choice: BackendChoice, settings: &Settings) -> Target {
        let choice = match (choice, built_in_backends()) {
            (BackendChoice::Auto, [first, ..]) => *first,
            _ => choice,
        };
        Target { choice, cpu: settings.cpu_features, perf_map: settings.perf_map }
    }

    pub(crate) fn backend(self) -> Result<Arc<dyn Backend>, BackendError> {
        static STARTED: LazyLock<Mutex<HashMap<Target, Arc<dyn Backend>>>> = LazyLock::new(Mutex::default);
        if let Some(backend) = STARTED.lock().get(&self) {
            return Ok(backend.clone());
        }
        let backend = self.start()?;
        Ok(STARTED.lock().entry(self).or_insert(backend).clone())
    }

    fn start(self) -> Result<Arc<dyn Backend>, BackendError> {
        match self.choice.available()? {
            #[cfg(feature = "cranelift")]
            BackendChoice::Cranelift => start_native!(arcweld_cranelift, self),
            #[cfg(feature = "llvm")]
            BackendChoice::Llvm => start_native!(arcweld_llvm, self),
            #[cfg(feature = "interp")]
            BackendChoice::Interp => Ok(Arc::new(arcweld_interp::backend())),
            other => Err(BackendError::NoBackend(other)),
        }
    }
}

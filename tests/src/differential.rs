//! The property: on random programs and inputs, a backend agrees with the reference interpreter.

use std::cell::Cell;
use std::path::PathBuf;
use std::{env, fmt, fs};

use arcweld_ir::Backend;
use proptest::prelude::{RngExt, Strategy};
use proptest::strategy::NewTree;
use proptest::test_runner::{Config, TestCaseError, TestError, TestRunner};

use crate::{Case, FileTest, Shrinking};

const DEFAULT_CASES: u64 = 300;
const MAX_SHRINK_MILLISECONDS: u32 = 60_000;

/// A proptest strategy for [random](Case::random) cases, for properties of your own.
#[derive(Clone, Copy, Debug)]
pub struct Cases;

impl Strategy for Cases {
    type Tree = Shrinking;
    type Value = Case;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        Ok(Shrinking::new(Case::random(runner.rng().random())))
    }
}

/// A run of the property.
#[derive(Clone, Debug)]
pub struct Differential {
    /// The seed of the first case. Each case after it has the next seed.
    pub seed: u64,
    /// How many cases to compare. Those whose answer the IR leaves open do not count.
    pub cases: u64,
    /// A file that each case is written to before it runs, to find one that crashes or hangs the process.
    pub trace: Option<PathBuf>,
}

/// How the cases of a run ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// Those that have a value.
    pub values: u64,
    /// Those that raise an error.
    pub errors: u64,
    /// Those that were not compared, since the IR leaves their answer open or they run too long.
    pub skipped: u64,
}

/// A case that a backend fails, shrunk. It prints as a file test.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The seed that gave the case before shrinking.
    pub seed: u64,
    /// What went wrong.
    pub reason: String,
    /// The case and its right answer.
    pub test: FileTest,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.test.with_comment(&format!("ARCWELD_SEED={}: {}", self.seed, self.reason)))
    }
}

impl Differential {
    /// A quick run from seed 0, or what `ARCWELD_SEED`, `ARCWELD_CASES` and `ARCWELD_TRACE` ask for.
    ///
    /// # Panics
    ///
    /// If a variable that must be a number is not.
    pub fn from_env() -> Differential {
        let number = |name: &str| {
            env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
        };
        Differential {
            seed: number("ARCWELD_SEED").unwrap_or(0),
            cases: number("ARCWELD_CASES").unwrap_or(DEFAULT_CASES),
            trace: env::var_os("ARCWELD_TRACE").map(PathBuf::from),
        }
    }

    /// As [`run`](Self::run), for a test.
    ///
    /// # Panics
    ///
    /// With the counterexample, if there is one.
    pub fn check(&self, backends: &[&dyn Backend]) -> Summary {
        self.run(backends)
            .unwrap_or_else(|found| panic!("a backend disagrees with the reference:\n\n{found}\n"))
    }

    /// [Checks](Case::check) each case on the backends, up to the first that one fails.
    pub fn run(&self, backends: &[&dyn Backend]) -> Result<Summary, Box<Counterexample>> {
        let mut summary = Summary::default();
        let mut seed = self.seed;
        while summary.values + summary.errors < self.cases {
            match self.run_seed(seed, backends)? {
                None => summary.skipped += 1,
                Some(0) => summary.values += 1,
                Some(_) => summary.errors += 1,
            }
            seed = seed.wrapping_add(1);
        }
        Ok(summary)
    }

    /// The count of errors that the case can reach, unless it was skipped.
    fn run_seed(&self, seed: u64, backends: &[&dyn Backend]) -> Result<Option<usize>, Box<Counterexample>> {
        let errors = Cell::new(None);
        let property = |case: Case| {
            let Some(expected) = case.expected() else { return Ok(()) };
            errors.set(Some(expected.errors.len()));
            let test = FileTest { case, expected };
            if let Some(path) = &self.trace {
                fs::write(path, test.with_comment(&format!("ARCWELD_SEED={seed}")))
                    .expect("a trace file to write");
            }
            test.case.check(&test.expected, backends).map_err(TestCaseError::fail)
        };
        let config = Config {
            max_shrink_iters: 1 << 20,
            max_shrink_time: MAX_SHRINK_MILLISECONDS,
            ..Config::default()
        };
        match TestRunner::new(config).run_one(Shrinking::new(Case::random(seed)), property) {
            Err(TestError::Fail(reason, case)) => {
                let test = FileTest { expected: case.expected().unwrap_or_default(), case };
                Err(Box::new(Counterexample { seed, reason: reason.message().to_owned(), test }))
            }
            _ => Ok(errors.get()),
        }
    }
}

//! A program, its arguments, and how to run it.

use std::fmt;

use arcweld_interp::{Precision, survey};
use arcweld_ir::{Binding, Expr, Program, Type, Value, build};

use crate::Expected;

/// The most turns of loops that the reference spends on a case.
const MAX_TURNS: u64 = 1_000_000;

/// One experiment.
#[derive(Clone)]
pub struct Case {
    /// The program. If it streams, its answer is the `result` of its states.
    pub program: Program,
    /// Its arguments, whatever their layout in memory.
    pub arguments: Vec<Value<'static>>,
    /// How to run it.
    pub plan: Plan,
}

/// How to run a [`Case`]. Only `morsels` changes the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The seed for slices, alignment, dictionaries and garbage under nulls. Zero gives none of them.
    pub layout: usize,
    /// The most threads for a top-level loop.
    pub threads: usize,
    /// The count of roundings by which a float in the answer may be off.
    pub tolerance: usize,
    /// How many times a streaming program gets the arguments.
    pub morsels: usize,
    /// As in [`StepLimits`](arcweld_ir::StepLimits).
    pub output_rows: usize,
    /// As in [`StepLimits`](arcweld_ir::StepLimits). It grows after each pause.
    pub state_bytes: usize,
    /// How many partitions states are drained in, to be absorbed by others. With zero, only full batchers are.
    pub partitions: usize,
    /// The most rows of one drain.
    pub drain_rows: usize,
}

impl Default for Plan {
    fn default() -> Plan {
        let unlimited = usize::MAX;
        Plan {
            layout: 0,
            threads: 1,
            tolerance: 0,
            morsels: 1,
            output_rows: unlimited,
            state_bytes: unlimited,
            partitions: 0,
            drain_rows: unlimited,
        }
    }
}

impl Plan {
    /// Each setting with its name in file tests.
    pub(crate) fn settings(&mut self) -> [(&'static str, &mut usize); 8] {
        [
            ("layout", &mut self.layout),
            ("threads", &mut self.threads),
            ("tolerance", &mut self.tolerance),
            ("morsels", &mut self.morsels),
            ("output_rows", &mut self.output_rows),
            ("state_bytes", &mut self.state_bytes),
            ("partitions", &mut self.partitions),
            ("drain_rows", &mut self.drain_rows),
        ]
    }
}

impl Case {
    /// What the reference interpreter expects. `None` if the IR leaves that open, or the case runs too long.
    pub fn expected(&self) -> Option<Expected> {
        let found = survey(&self.one_shot()?, &self.arguments, MAX_TURNS).ok()?;
        let allowed = if self.plan.tolerance > 0 { Precision::Rounded } else { Precision::Exact };
        (found.precision <= allowed).then_some(Expected { value: found.value, errors: found.errors })
    }

    /// A program without states that computes the answer in one run.
    fn one_shot(&self) -> Option<Program> {
        let Some(states) = self.program.state_param() else { return Some(self.program.clone()) };
        let morsels = build::indices(build::literal(self.plan.morsels as i64));
        let filled = build::for_each([morsels], new_builders(&states.ty), |builders, _, _| {
            build::scope(
                vec![Binding { symbol: states.symbol.clone(), value: builders }],
                self.program.body().clone(),
            )
        });
        Program::new(self.program.value_params().to_vec(), filled.result()).ok()
    }

    /// The type of its answer.
    pub(crate) fn answer_type(program: &Program) -> Type {
        program
            .state_param()
            .map_or(program.result_type().clone(), |states| states.var().result().ty().clone())
    }
}

fn new_builders(ty: &Type) -> Expr {
    match ty {
        Type::Builder(builder) => build::new((**builder).clone()),
        Type::Struct(fields) => build::record(fields.iter().map(new_builders)),
        _ => unreachable!("states are builders"),
    }
}

/// The case as a file test, up to its answer.
impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.program)?;
        let (mut plan, mut default) = (self.plan, Plan::default());
        let changed = plan.settings().into_iter().zip(default.settings()).filter(|(own, usual)| own != usual);
        let settings: String = changed.map(|((name, value), _)| format!(" {name}={value}")).collect();
        if !settings.is_empty() {
            writeln!(f, "with{settings}")?;
        }
        let arguments: Vec<String> = self.arguments.iter().map(|argument| format!(" {argument}")).collect();
        write!(f, "run{}", arguments.join(","))
    }
}

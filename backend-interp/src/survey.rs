//! Everything that a correct backend may answer for one program and its arguments.

use std::collections::BTreeSet;

use arcweld_ir::{Builder, ErrorKind, Fold, Literal, MergeOp, Program, RunError, RunOptions, Scalar, Value};

use crate::datum::Datum;
use crate::machine::Machine;

/// What [`survey`] found.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The result, unless it depends on a value that failed. With `errors`, only a program whose unused values
    /// were optimized away may give it.
    pub value: Option<Value<'static>>,
    /// Each error that some order of evaluation meets first.
    pub errors: BTreeSet<ErrorKind>,
    /// How far the answers of correct backends may differ from these.
    pub precision: Precision,
}

/// How much of a run depends on what the IR leaves open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// Nothing does.
    #[default]
    Exact,
    /// Sums of floats depend on their order, but have no negative term and cannot overflow. So a sum of `n`
    /// terms is within `n` roundings of any other.
    Rounded,
    /// The run read the bits of a NaN, or has a float reduction with no such bound.
    Unspecified,
}

/// Runs a program without states, and goes on past each error.
///
/// A value that fails is poison, and so is whatever is computed from it; no operator raises on poison, and
/// a poisoned guard leaves only what both its branches have in common. Other fields, lanes, elements and iterations are not affected,
/// since fusion and vectorization may evaluate them first.
///
/// It fails with `cancelled` after `max_turns` turns of loops, or if the arguments do not fit.
pub fn survey(program: &Program, arguments: &[Value<'_>], max_turns: u64) -> Result<Survey, RunError> {
    let mut machine = Machine::new(program, Vec::new(), arguments, &RunOptions::default())?;
    machine.findings = Some(Findings { turns_left: max_turns, ..Findings::default() });
    let result = machine.eval(program.body())?;
    let value = (!result.holds_poison()).then(|| result.export(program.result_type())).transpose()?;
    let findings = machine.findings.unwrap_or_default();
    Ok(Survey { value, precision: findings.precision(), errors: findings.errors })
}

/// What a survey has seen so far.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) errors: BTreeSet<ErrorKind>,
    turns_left: u64,
    is_unspecified: bool,
    f32_terms: Terms,
    f64_terms: Terms,
}

/// The finite terms of all the sums of one float type.
#[derive(Default)]
struct Terms {
    magnitude: f64,
    has_fraction: bool,
    has_negative: bool,
}

impl Terms {
    fn precision(&self, mantissa_digits: u32, max: f64) -> Precision {
        if !self.has_fraction && self.magnitude < f64::from(mantissa_digits).exp2() {
            // Every partial sum is a whole number that the type holds.
            Precision::Exact
        } else if !self.has_negative && self.magnitude < max / 2.0 {
            Precision::Rounded
        } else {
            Precision::Unspecified
        }
    }
}

impl Findings {
    /// Whether there was a turn left to spend.
    pub(crate) fn spend_turn(&mut self) -> bool {
        self.turns_left.checked_sub(1).map(|left| self.turns_left = left).is_some()
    }

    pub(crate) fn note_bits_read(&mut self, literal: Literal) {
        self.is_unspecified |= literal.as_float().is_some_and(f64::is_nan);
    }

    pub(crate) fn note_merged(&mut self, builder: &Builder, item: &Datum<'_>) {
        match builder {
            Builder::Merger(fold) => self.note_folded(fold, item),
            Builder::DictMerger(_, fold) | Builder::VecMerger(fold) => self.note_folded(fold, &item.part(1)),
            _ => {}
        }
    }

    pub(crate) fn note_folded(&mut self, fold: &Fold, value: &Datum<'_>) {
        self.note_leaves(value, &mut fold.ops().iter().copied().cycle());
    }

    fn note_leaves(&mut self, value: &Datum<'_>, ops: &mut impl Iterator<Item = MergeOp>) {
        if let Datum::Struct(fields) = value {
            return fields.iter().for_each(|field| self.note_leaves(field, ops));
        }
        let (Some(op), Datum::Scalar(literal)) = (ops.next(), value) else { return };
        let Some(float) = literal.as_float().filter(|float| float.is_finite()) else { return };
        let terms = if literal.ty() == Scalar::F32 { &mut self.f32_terms } else { &mut self.f64_terms };
        match op {
            MergeOp::Add => {
                terms.magnitude += float.abs();
                terms.has_fraction |= float.fract() != 0.0;
                terms.has_negative |= float < 0.0;
            }
            MergeOp::Mul => self.is_unspecified |= float != 0.0 && float.abs() != 1.0,
            _ => {}
        }
    }

    fn precision(&self) -> Precision {
        if self.is_unspecified {
            return Precision::Unspecified;
        }
        let narrow = self.f32_terms.precision(f32::MANTISSA_DIGITS, f32::MAX.into());
        narrow.max(self.f64_terms.precision(f64::MANTISSA_DIGITS, f64::MAX))
    }
}

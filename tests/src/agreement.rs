//! When a backend's answer is right.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arcweld_ir::{Backend, ErrorKind, Program, RunError, Scalar, Type, Value, Vector};

use crate::Case;
use crate::drive::{Stop, drive};

/// The answers that are right.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// The result. If there are errors too, they come from unused values, and only an optimized program may
    /// give it.
    pub value: Option<Value<'static>>,
    /// The errors that the program can reach. If there are any, it must give one of them.
    pub errors: BTreeSet<ErrorKind>,
}

/// As in file tests.
impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.errors.iter().map(|kind| kind.name()).collect();
        let errors = (!names.is_empty()).then(|| format!("error {}", names.join(", ")));
        let choices: Vec<String> =
            errors.into_iter().chain(self.value.iter().map(Value::to_string)).collect();
        f.write_str(&choices.join(" or "))
    }
}

impl Case {
    /// Checks that the program prints and parses back, and that each backend gives an expected answer, with
    /// and without the optimizer. An error says who went wrong, and how.
    pub fn check(&self, expected: &Expected, backends: &[&dyn Backend]) -> Result<(), String> {
        match Program::parse_with(&self.program.to_string(), &self.program) {
            Ok(parsed) if parsed == self.program => {}
            Ok(parsed) => return Err(format!("the program parses back as {parsed}")),
            Err(error) => return Err(format!("the program does not parse back: {error}")),
        }
        let optimized =
            without_panic(|| Ok(self.program.optimized())).map_err(|why| format!("the optimizer {why}"))?;
        let strict = Expected {
            value: expected.value.clone().filter(|_| expected.errors.is_empty()),
            ..expected.clone()
        };
        for backend in backends {
            let name = backend.name();
            self.check_one(&self.program, &strict, *backend).map_err(|why| format!("{name} {why}"))?;
            if optimized != self.program {
                let explain = |why| format!("{name}, optimized, {why}\noptimized: {optimized}");
                self.check_one(&optimized, expected, *backend).map_err(explain)?;
            }
        }
        Ok(())
    }

    fn check_one(&self, program: &Program, expected: &Expected, backend: &dyn Backend) -> Result<(), String> {
        let ty = Case::answer_type(program);
        without_panic(|| match drive(backend, program, &self.arguments, self.plan) {
            Ok(value) if !value.fits(&ty) || !has_plain_numbers(&value, &ty) => {
                Err(format!("gave {value:?}, which is not in the form of a {ty}"))
            }
            Ok(value) => match &expected.value {
                Some(wanted) if agree(wanted, &value, self.plan.tolerance) => Ok(()),
                _ => Err(format!("gave {value}")),
            },
            Err(Stop::Raised(RunError { kind, .. })) if expected.errors.contains(&kind) => Ok(()),
            Err(Stop::Raised(error)) => Err(format!("gave error {} ({error})", error.kind)),
            Err(Stop::Broken(why)) => Err(why),
        })
    }
}

fn without_panic<T>(action: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("panicked: {}", message.unwrap_or("no message")))
    })
}

/// Whether each `vec` of numbers in the value is a plain column, as backends promise.
fn has_plain_numbers(value: &Value<'_>, ty: &Type) -> bool {
    match (value, ty.required()) {
        (Value::Struct(fields), Type::Struct(types)) => {
            fields.iter().zip(&**types).all(|(field, ty)| has_plain_numbers(field, ty))
        }
        (Value::Vector(vector), Type::Vec(element)) => match (vector, &**element) {
            (Vector::Column(column), Type::Scalar(_)) => column.ty().codes.is_none() && !column.ty().nullable,
            (Vector::Column(_), _) => true,
            (Vector::Items(_), Type::Scalar(scalar)) => *scalar == Scalar::Bool,
            (Vector::Items(items), _) => items.iter().all(|item| has_plain_numbers(item, element)),
        },
        _ => true,
    }
}

/// Whether values are equal, with floats up to `tolerance` roundings apart.
fn agree(left: &Value<'_>, right: &Value<'_>, tolerance: usize) -> bool {
    let within = |left: &Value<'_>, right: &Value<'_>| agree(left, right, tolerance);
    match (left, right) {
        _ if left == right => true,
        _ if tolerance == 0 => false,
        (Value::Scalar(left), Value::Scalar(right))
            if let (Some(x), Some(y)) = (left.as_float(), right.as_float()) =>
        {
            let epsilon = if left.ty() == Scalar::F32 { f32::EPSILON.into() } else { f64::EPSILON };
            x.is_finite() && (x - y).abs() <= tolerance as f64 * epsilon * x.abs()
        }
        (Value::Struct(left), Value::Struct(right)) => left.iter().zip(&**right).all(|(x, y)| within(x, y)),
        (Value::Vector(left), Value::Vector(right)) => {
            left.len() == right.len()
                && left.iter().zip(right.iter()).all(|pair| matches!(pair, (Ok(x), Ok(y)) if within(&x, &y)))
        }
        (Value::Dict(left), Value::Dict(right)) => {
            let (left, right) = (left.sorted_entries(), right.sorted_entries());
            left.len() == right.len()
                && left.iter().zip(&right).all(|(x, y)| x.0 == y.0 && within(&x.1, &y.1))
        }
        _ => false,
    }
}

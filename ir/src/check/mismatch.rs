//! Says what an operator takes, when it got something else.

use crate::{BinaryOp, Builder, CastMode, Op, Type, UnaryOp};

/// The most types that a message lists.
const MAX_LISTED: usize = 16;

pub(crate) fn describe(op: &Op, operands: &[&Type]) -> String {
    let wanted = match op {
        Op::MakeVector(element) => {
            let other = operands.iter().copied().filter(|item| *item != element).take(1);
            return format!("a vector's elements must all be {element}, not {}", listed(other));
        }
        Op::Call(function) => listed(function.signature().params.iter()),
        Op::NewBuilder(builder) => match &**builder {
            Builder::Appender(_) => "at most an i64, the expected length".to_owned(),
            Builder::Merger(fold) => format!("at most a first {}", fold.ty()),
            Builder::VecMerger(_) => format!("a {} to start from", builder.result()),
            _ => "nothing".to_owned(),
        },
        _ => takes(op).to_owned(),
    };
    format!("`{op}` takes {wanted}, not {}", listed(operands.iter().copied()))
}

fn listed<'t>(mut types: impl Iterator<Item = &'t Type>) -> String {
    let mut names: Vec<String> = types.by_ref().take(MAX_LISTED).map(Type::to_string).collect();
    names.extend(types.next().map(|_| "..".to_owned()));
    if let [only] = &names[..] { only.clone() } else { format!("({})", names.join(", ")) }
}

fn takes(op: &Op) -> &'static str {
    use BinaryOp::*;
    match op {
        Op::Unary(UnaryOp::Neg | UnaryOp::Abs) => "a signed integer or a float",
        Op::Unary(UnaryOp::CheckedNeg | UnaryOp::CheckedAbs) => "a signed integer",
        Op::Unary(UnaryOp::Not) => "a boolean or an integer",
        Op::Unary(_) => "a float",
        Op::Binary(Add | Sub | Mul | Div | Rem) => "two numbers of one type",
        Op::Binary(CheckedAdd | CheckedSub | CheckedMul | Shl | Shr) => "two integers of one type",
        Op::Binary(And | Or | Xor) => "two booleans, or two integers of one type",
        Op::Binary(Min | Max) => "two strings, or two scalars of one type",
        Op::Binary(Pow) => "two floats of one type",
        Op::Binary(_) => "two values of one type that has an order",
        Op::Cast(CastMode::Bits, _) => "a number of the same width",
        Op::Cast(..) => "a scalar",
        Op::Field(_) => "a struct that has that field",
        Op::Select => "a condition and two values of one type",
        Op::Some => "a value that is not optional",
        Op::IsSome | Op::Unwrap => "an optional",
        Op::ValueOr => "an optional and a value",
        Op::Assert => "a bool",
        Op::Raise(..) => "the type of a value, and no operands",
        Op::Len => "a vec, column, str or dict",
        Op::Lookup => "a vec, column or str and an i64, or a dict and its key",
        Op::OptLookup | Op::KeyExists => "a dict and its key",
        Op::Slice => "a vec, column or str and two i64s",
        Op::Word => "a str and an i64",
        Op::ToVec => "a dict",
        Op::Broadcast => "a scalar other than i128",
        Op::Serialize => "a value",
        Op::Deserialize(_) => "a type without builders or columns, and a vec[u8] or vec[i8]",
        Op::Merge => "a builder and a value",
        Op::Result => "a builder or a struct of them",
        _ => "nothing",
    }
}

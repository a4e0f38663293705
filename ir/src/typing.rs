//! The rules for one node: its type, given its children's, and whether it can raise an error.

use std::fmt::Display;

use crate::check::mismatch;
use crate::check::types::{self, has_order, is_plain_data, known, well_formed};
use crate::{
    BinaryOp, Builder, CastMode, Expr, Fallibility, HostFunction, Iter, Kind, Lambda, LazyOp, Loop,
    NullPolicy, Op, Scalar, Stepping, Type, UnaryOp,
};

/// A type, or why there is none.
type Typed = Result<Type, String>;

pub(crate) fn type_of(kind: &Kind) -> Typed {
    match kind {
        Kind::Literal(literal) => Ok(literal.ty().into()),
        Kind::Str(_) => Ok(Type::Str),
        Kind::Var(_, ty) => Ok(ty.clone()),
        Kind::Let(_, body) => Ok(body.ty().clone()),
        Kind::If(condition, then, otherwise) => {
            expect("the condition", condition.ty(), &Type::BOOL)?;
            expect("the second branch", otherwise.ty(), operand(then)?)?;
            Ok(then.ty().clone())
        }
        Kind::Lazy(LazyOp::Coalesce, left, right) => value_or(operand(left)?, operand(right)?),
        Kind::Lazy(op, left, right) => match (operand(left)?.required(), operand(right)?.required()) {
            (&Type::BOOL, &Type::BOOL) => Ok(lifted(Type::BOOL, &[left.ty(), right.ty()])),
            _ => Err(format!("`{op}` takes booleans, not {} and {}", left.ty(), right.ty())),
        },
        Kind::Apply(op, operands) => apply(op, &operands.iter().map(Expr::ty).collect::<Vec<_>>()),
        Kind::For(l) => for_loop(l),
        Kind::Iterate(first, step) => {
            if operand(first)?.is_builder() {
                return Err(format!("`iterate` carries a value, not {}", first.ty()));
            }
            lambda(step, [first.ty()], &Type::record([first.ty().clone(), Type::BOOL]))?;
            Ok(first.ty().clone())
        }
        Kind::Sort(vector, order) => {
            let element = sorted_element(vector)?;
            lambda(order, [element, element], &Scalar::I32.into())?;
            Ok(vector.ty().clone())
        }
    }
}

/// The type of a child, once it is safe to compare and to print.
fn operand(child: &Expr) -> Result<&Type, String> {
    known(child.ty()).map(|()| child.ty())
}

fn expect(what: impl Display, found: &Type, wanted: &Type) -> Result<(), String> {
    known(found)?;
    if found == wanted { Ok(()) } else { Err(format!("{what} is {found}, but must be {wanted}")) }
}

fn lambda<const N: usize>(lambda: &Lambda<N>, params: [&Type; N], result: &Type) -> Result<(), String> {
    for (param, wanted) in lambda.params.iter().zip(params) {
        expect(format_args!("the parameter `{}`", param.symbol.name()), &param.ty, wanted)?;
    }
    expect("the function's result", lambda.body.ty(), result)
}

pub(crate) fn bound(bound: &Expr) -> Result<(), String> {
    expect("an iterator's bound", bound.ty(), &Type::I64)
}

/// The type of the element that a loop over `iters` hands to its body.
pub(crate) fn element_of(iters: &[Iter], stepping: Stepping) -> Typed {
    let element = |iter: &Iter| {
        let data = match iter {
            Iter::Elements(data, _) => Some(operand(data)?),
            Iter::Range(_) => None,
        };
        iter.children().skip(usize::from(data.is_some())).try_for_each(bound)?;
        match (stepping, data) {
            (Stepping::Each, None) => Ok(Type::I64),
            (Stepping::Each, Some(data)) => data.element().ok_or_else(|| format!("cannot loop over {data}")),
            (_, Some(Type::Vec(element))) if let Some(lanes) = as_lanes(element) => {
                Ok(if stepping == Stepping::Simd { lanes } else { Type::clone(element) })
            }
            _ => Err("`simditer` and `fringeiter` take a vec of scalars other than i128".to_owned()),
        }
    };
    match iters {
        [] => Err("a loop needs something to run over".to_owned()),
        [only] => element(only),
        _ => {
            let row = Type::Struct(iters.iter().map(element).collect::<Result<_, _>>()?);
            known(&row).map(|()| row)
        }
    }
}

pub(crate) fn sorted_element(vector: &Expr) -> Result<&Type, String> {
    match operand(vector)? {
        Type::Vec(element) => Ok(element),
        other => Err(format!("`sort` takes a vec, not {other}")),
    }
}

fn for_loop(l: &Loop) -> Typed {
    let builder = operand(&l.builder)?;
    if !builder.is_builder() {
        return Err(format!("a loop merges into a builder, not {builder}"));
    }
    lambda(&l.body, [builder, &Type::I64, &element_of(&l.iters, l.stepping)?], builder)?;
    Ok(builder.clone())
}

fn as_lanes(ty: &Type) -> Option<Type> {
    match ty {
        Type::Scalar(scalar) if *scalar != Scalar::I128 => Some(Type::Simd(*scalar)),
        _ => None,
    }
}

/// Whether `lanes` is `item` with `simd[T]` in place of each scalar.
fn is_lanes_of(lanes: &Type, item: &Type) -> bool {
    match (lanes, item) {
        (Type::Struct(lanes), Type::Struct(fields)) => {
            !fields.is_empty()
                && lanes.len() == fields.len()
                && lanes.iter().zip(&**fields).all(|(lanes, field)| is_lanes_of(lanes, field))
        }
        _ => as_lanes(item).as_ref() == Some(lanes),
    }
}

fn lifted(result: Type, operands: &[&Type]) -> Type {
    if operands.iter().any(|operand| operand.is_optional()) { result.optional() } else { result }
}

/// `scalar`, in the shape of `like`: `simd` or not.
fn shaped(scalar: Scalar, like: &Type) -> Type {
    if matches!(like, Type::Simd(_)) { Type::Simd(scalar) } else { Type::Scalar(scalar) }
}

fn value_or(optional: &Type, other: &Type) -> Typed {
    let Type::Opt(inner) = optional else {
        return Err(format!("the first operand is {optional}, but must be optional"));
    };
    expect("the second operand", other.required(), inner)?;
    Ok(other.clone())
}

fn unary(op: UnaryOp, operand: &Type) -> Option<Type> {
    let scalar = operand.scalar()?;
    let allowed = match op {
        UnaryOp::Neg | UnaryOp::Abs => scalar.is_signed() || scalar.is_float(),
        UnaryOp::CheckedNeg | UnaryOp::CheckedAbs => scalar.is_signed(),
        UnaryOp::Not => !scalar.is_float(),
        _ => scalar.is_float(),
    };
    allowed.then(|| operand.clone())
}

fn binary(op: BinaryOp, left: &Type, right: &Type) -> Option<Type> {
    use BinaryOp::*;
    let operand = left.required();
    let is = |test: fn(Scalar) -> bool| operand.scalar().is_some_and(test);
    let allowed = match op {
        Compare => return (left == right && has_order(left)).then_some(Scalar::I32.into()),
        Add | Sub | Mul | Div | Rem => is(|scalar| scalar != Scalar::Bool),
        CheckedAdd | CheckedSub | CheckedMul | Shl | Shr => is(Scalar::is_integer),
        And | Or | Xor => is(|scalar| !scalar.is_float()),
        Min | Max => is(|_| true) || *operand == Type::Str,
        Pow => is(Scalar::is_float),
        Eq | Ne | Lt | Le | Gt | Ge => has_order(operand),
    };
    let result = if op.is_comparison() { shaped(Scalar::Bool, operand) } else { operand.clone() };
    (allowed && operand == right.required()).then(|| lifted(result, &[left, right]))
}

fn cast(mode: CastMode, to: Scalar, operand: &Type) -> Option<Type> {
    let from = operand.scalar()?;
    let result = lifted(shaped(to, operand), &[operand]);
    match mode {
        _ if matches!(operand, Type::Simd(_)) && (to == Scalar::I128 || mode == CastMode::Try) => None,
        CastMode::Bits if from.bytes() != to.bytes() || from == Scalar::Bool || to == Scalar::Bool => None,
        CastMode::Try => Some(result.optional()),
        _ => Some(result),
    }
}

fn new_builder(builder: &Builder, operands: &[&Type]) -> bool {
    match (builder, operands) {
        (Builder::VecMerger(_), _) => operands == [&builder.result()],
        (Builder::Appender(_) | Builder::Batcher(_), [hint]) => **hint == Type::I64,
        (Builder::Merger(fold), [first]) => *first == fold.ty(),
        _ => operands.is_empty(),
    }
}

fn result(builder: &Type) -> Option<Type> {
    match builder {
        Type::Builder(builder) => Some(builder.result()),
        Type::Struct(fields) if !fields.is_empty() => {
            fields.iter().map(result).collect::<Option<_>>().map(Type::Struct)
        }
        _ => None,
    }
}

fn call(function: &HostFunction, operands: &[&Type]) -> Option<Type> {
    let signature = function.signature();
    let mut pairs = signature.params.iter().zip(operands);
    match signature.nulls {
        _ if operands.len() != signature.params.len() => None,
        NullPolicy::Pass => pairs.all(|(param, operand)| param == *operand).then(|| signature.result.clone()),
        NullPolicy::Propagate => pairs
            .all(|(param, operand)| param == operand.required())
            .then(|| lifted(signature.result.clone(), operands)),
    }
}

/// The type of the result, for an operator that carries it.
pub(crate) fn written_type(op: &Op) -> Option<Type> {
    match op {
        Op::MakeVector(element) => Some(Type::vec(element.clone())),
        Op::None(inner) => Some(Type::Opt(inner.clone().into())),
        Op::Raise(ty, ..) | Op::Deserialize(ty) => Some(ty.clone()),
        Op::NewBuilder(builder) => Some(Type::Builder(builder.clone())),
        _ => None,
    }
}

/// The type of an operator's result. It is well formed if the operands' types are.
pub(crate) fn apply(op: &Op, operands: &[&Type]) -> Typed {
    // A field is picked without a walk over a struct that may be wide.
    if let (Op::Field(index), [Type::Struct(fields)]) = (op, operands)
        && let Some(field) = fields.get(*index)
    {
        return Ok(field.clone());
    }
    operands.iter().try_for_each(|operand| known(operand))?;
    written_type(op).iter().try_for_each(well_formed)?;
    if let Op::Call(function) = op {
        types::signature(function)?;
    }
    let is_sequence = |ty: &Type| matches!(ty, Type::Vec(_) | Type::Column(_) | Type::Str);
    let ty = match (op, operands) {
        (Op::Unary(op), [operand]) => unary(*op, operand),
        (Op::Binary(op), [left, right]) => binary(*op, left, right),
        (Op::Cast(mode, to), [operand]) => cast(*mode, *to, operand),
        (
            Op::Select,
            [Type::Scalar(Scalar::Bool), then, otherwise]
            | [Type::Simd(Scalar::Bool), then @ Type::Simd(_), otherwise],
        ) => (then == otherwise && !then.is_builder()).then(|| Type::clone(then)),
        (Op::MakeStruct, fields) => Some(Type::record(fields.iter().copied().cloned())),
        (Op::MakeVector(element), items) => {
            items.iter().all(|item| *item == element).then(|| Type::vec(element.clone()))
        }
        (Op::Some, [inner]) => (!inner.is_optional()).then(|| Type::clone(inner).optional()),
        (Op::None(_), []) => written_type(op),
        (Op::IsSome, [Type::Opt(_)]) | (Op::Assert, [Type::Scalar(Scalar::Bool)]) => Some(Type::BOOL),
        (Op::ValueOr, [optional, other]) => return value_or(optional, other),
        (Op::Unwrap, [Type::Opt(inner)]) => Some(Type::clone(inner)),
        (Op::Raise(ty, ..), []) => (!ty.is_builder()).then(|| ty.clone()),
        (Op::Len, [x]) if is_sequence(x) || matches!(x, Type::Dict(..)) => Some(Type::I64),
        (Op::Lookup, [Type::Dict(key, value), at]) if **key == **at => Some(Type::clone(value)),
        (Op::Lookup, [Type::Str, Type::Scalar(Scalar::I64)]) => Some(Scalar::U8.into()),
        (Op::Lookup, [x, Type::Scalar(Scalar::I64)]) => x.element(),
        (Op::OptLookup, [Type::Dict(key, value), at]) if **key == **at => {
            Some(Type::record([Type::BOOL, Type::clone(value)]))
        }
        (Op::KeyExists, [Type::Dict(key, _), at]) if **key == **at => Some(Type::BOOL),
        (Op::Slice, [x, Type::Scalar(Scalar::I64), Type::Scalar(Scalar::I64)]) if is_sequence(x) => {
            Some(Type::clone(x))
        }
        (Op::Word, [Type::Str, Type::Scalar(Scalar::I64)]) => Some(Scalar::U64.into()),
        (Op::ToVec, [Type::Dict(key, value)]) => {
            Some(Type::vec(Type::record([Type::clone(key), Type::clone(value)])))
        }
        (Op::Broadcast, [scalar]) => as_lanes(scalar),
        (Op::Serialize, [x]) if !x.is_builder() => Some(Type::vec(Scalar::U8)),
        (Op::Deserialize(ty), [Type::Vec(byte)])
            if matches!(**byte, Type::Scalar(Scalar::U8 | Scalar::I8)) =>
        {
            is_plain_data(ty).then(|| ty.clone())
        }
        (Op::NewBuilder(builder), _) => {
            new_builder(builder, operands).then(|| Type::Builder(builder.clone()))
        }
        (Op::Merge, [Type::Builder(builder), item]) => {
            let takes_lanes = matches!(**builder, Builder::Appender(_) | Builder::Merger(_));
            if !(takes_lanes && is_lanes_of(item, &builder.item())) {
                expect("the merged value", item, &builder.item())?;
            }
            return Ok(operands[0].clone());
        }
        (Op::Result, [builder]) => result(builder),
        (Op::Call(function), _) => call(function, operands),
        _ => None,
    };
    let ty = ty.ok_or_else(|| mismatch::describe(op, operands))?;
    well_formed(&ty).map(|()| ty)
}

/// Whether the node itself, apart from its children, might raise an error or never end.
pub(crate) fn can_raise(kind: &Kind) -> bool {
    let (op, operands) = match kind {
        Kind::Apply(op, operands) => (op, operands.as_slice()),
        Kind::For(l) => return !matches!(l.iters[..], [Iter::Elements(_, None)]),
        Kind::Iterate(..) => return true,
        _ => return false,
    };
    match (op, operands) {
        (Op::Unary(op), _) => matches!(op, UnaryOp::CheckedNeg | UnaryOp::CheckedAbs),
        (Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem)), [_, divisor]) => {
            let is_safe = |divisor: i128| divisor != 0 && (divisor != -1 || *op == BinaryOp::Rem);
            !divisor.ty().scalar().is_some_and(Scalar::is_float)
                && !divisor.as_literal().is_some_and(|divisor| is_safe(divisor.bits()))
        }
        (Op::Binary(op), _) => {
            matches!(op, BinaryOp::CheckedAdd | BinaryOp::CheckedSub | BinaryOp::CheckedMul)
        }
        (Op::Cast(CastMode::Checked, to), [operand]) => {
            !operand.ty().scalar().is_some_and(|from| from.always_fits(*to))
        }
        (Op::Merge, [builder, _]) => {
            matches!(builder.ty(), Type::Builder(b) if matches!(**b, Builder::VecMerger(_)))
        }
        (Op::Call(function), _) => function.signature().fallibility == Fallibility::MayFail,
        _ => matches!(
            op,
            Op::Unwrap | Op::Assert | Op::Raise(..) | Op::Lookup | Op::Slice | Op::Deserialize(_)
        ),
    }
}

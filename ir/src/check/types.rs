//! Which types are well formed.

use crate::limits::{MAX_TYPE_DEPTH, MAX_TYPE_SIZE};
use crate::{Builder, ColumnType, Fold, HostFunction, MergeOp, Scalar, Type};

impl Type {
    /// The types directly inside, as the text form lists them.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Type> {
        let (first, rest): (Option<&Type>, &[Type]) = match self {
            Type::Struct(fields) => (None, fields),
            Type::Opt(inner) | Type::Vec(inner) => (Some(inner), &[]),
            Type::Dict(key, value) => (Some(key), std::slice::from_ref(value)),
            Type::Builder(builder) => match &**builder {
                Builder::Appender(item) | Builder::Batcher(item) => (Some(item), &[]),
                Builder::Merger(fold) | Builder::VecMerger(fold) => (Some(fold.ty()), &[]),
                Builder::DictMerger(key, fold) => (Some(key), std::slice::from_ref(fold.ty())),
                Builder::GroupMerger(key, value) => (Some(key), std::slice::from_ref(value)),
            },
            Type::Scalar(_) | Type::Str | Type::Simd(_) | Type::Column(_) | Type::Unknown => (None, &[]),
        };
        first.into_iter().chain(rest)
    }
}

pub(crate) fn type_too_deep() -> String {
    format!("a type nests deeper than the limit of {MAX_TYPE_DEPTH}")
}

/// Visits `ty` and every type in it, innermost first, and stops at the limits. Types share their parts, so one
/// that is small in memory can be exponentially large: nothing else may walk a type before this has.
fn visit(ty: &Type, rule: impl Fn(&Type) -> Result<(), String> + Copy) -> Result<(), String> {
    fn walk(
        ty: &Type,
        depth: usize,
        size: &mut usize,
        rule: impl Fn(&Type) -> Result<(), String> + Copy,
    ) -> Result<(), String> {
        *size += 1;
        if depth > MAX_TYPE_DEPTH {
            return Err(type_too_deep());
        }
        if *size > MAX_TYPE_SIZE {
            return Err(format!("a type is larger than the limit of {MAX_TYPE_SIZE} parts"));
        }
        ty.parts().try_for_each(|part| walk(part, depth + 1, size, rule))?;
        rule(ty)
    }
    if matches!(ty, Type::Scalar(_)) { Ok(()) } else { walk(ty, 1, &mut 0, rule) }
}

/// Checks the size and depth of a type.
pub(crate) fn within_limits(ty: &Type) -> Result<(), String> {
    visit(ty, |_| Ok(()))
}

fn not_unknown(ty: &Type) -> Result<(), String> {
    if matches!(ty, Type::Unknown) { Err("`?` stands where a type must be known".to_owned()) } else { Ok(()) }
}

/// Checks that a type is within the limits and has no `?`.
pub(crate) fn known(ty: &Type) -> Result<(), String> {
    visit(ty, not_unknown)
}

/// Checks that a type can stand in a program.
pub(crate) fn well_formed(ty: &Type) -> Result<(), String> {
    visit(ty, |ty| {
        not_unknown(ty)?;
        let builders = ty.parts().filter(|part| part.is_builder()).count();
        match ty {
            Type::Struct(fields) if builders == 0 || builders == fields.len() => Ok(()),
            Type::Struct(_) => Err(format!("{ty} mixes builders and values")),
            _ if builders > 0 => Err(format!("{ty} holds a builder, which only a struct of builders may")),
            Type::Simd(Scalar::I128) => Err("`simd` has no lanes of i128".to_owned()),
            Type::Opt(inner) if inner.is_optional() => Err(format!("optionals do not nest, as in {ty}")),
            Type::Opt(inner) if matches!(**inner, Type::Simd(_)) => {
                Err(format!("{inner} cannot be optional"))
            }
            Type::Column(ColumnType { codes: Some(code), .. }) if !code.is_integer() || code.bits() > 64 => {
                Err(format!("a column's codes are integers of up to 64 bits, not {code}"))
            }
            Type::Dict(key, _) => dictionary_key(key),
            Type::Builder(builder) => builder_parts(builder),
            _ => Ok(()),
        }
    })
}

/// Whether values of this type compare in the canonical order.
pub(crate) fn has_order(ty: &Type) -> bool {
    !ty.any(&mut |part| matches!(part, Type::Dict(..) | Type::Builder(_) | Type::Column(_)))
}

/// Whether values of this type can be made from bytes or by the host: it has no builders or columns.
pub(crate) fn is_plain_data(ty: &Type) -> bool {
    !ty.any(&mut |part| matches!(part, Type::Builder(_) | Type::Column(_)))
}

fn dictionary_key(key: &Type) -> Result<(), String> {
    if has_order(key) { Ok(()) } else { Err(format!("{key} has no order, so it cannot be a key")) }
}

fn builder_parts(builder: &Builder) -> Result<(), String> {
    match builder {
        Builder::DictMerger(key, _) | Builder::GroupMerger(key, _) => dictionary_key(key)?,
        Builder::Batcher(row)
            if let Some(leaf) = row.leaves().iter().find(|l| ColumnType::of(l).is_none()) =>
        {
            return Err(format!("a batcher's columns hold scalars and strings, not {leaf}"));
        }
        _ => {}
    }
    builder.fold().map_or(Ok(()), operators)
}

fn operators(fold: &Fold) -> Result<(), String> {
    let (ops, leaves) = (fold.ops().len(), fold.ty().leaves().len());
    if ops != 1 && ops != leaves {
        return Err(format!("{} takes one operator, or {leaves}, but has {ops}", fold.ty()));
    }
    let combines = |leaf: &Type, op: MergeOp| match (leaf.required(), op) {
        (Type::Scalar(_), MergeOp::Min | MergeOp::Max) => true,
        (Type::Scalar(scalar), MergeOp::Add | MergeOp::Mul) => *scalar != Scalar::Bool,
        (Type::Scalar(scalar), MergeOp::And | MergeOp::Or | MergeOp::Xor) => !scalar.is_float(),
        (Type::Str, MergeOp::Min | MergeOp::Max) => leaf.is_optional(),
        _ => false,
    };
    let illegal = fold.leaves().find(|(leaf, op)| !combines(leaf, *op));
    illegal.map_or(Ok(()), |(leaf, op)| Err(format!("a merger cannot combine {leaf} with `{op}`")))
}

/// Checks the types that a host function declares.
pub(crate) fn signature(function: &HostFunction) -> Result<(), String> {
    let (name, signature) = (function.name(), function.signature());
    for ty in signature.params.iter().chain([&signature.result]) {
        well_formed(ty).map_err(|why| format!("the host function `{name}` declares a bad type: {why}"))?;
        if !is_plain_data(ty) {
            return Err(format!("the host function `{name}` declares {ty}, which has a builder or a column"));
        }
    }
    Ok(())
}

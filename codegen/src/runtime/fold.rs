//! Merge operators on values in memory, for combining builders. Compiled code merges its rows inline.

use std::sync::Arc;

use arcweld_ir::{Fold, Literal, MergeOp, Scalar, Type};

use super::strings::Str;
use super::{get, put, with_number};
use crate::shape::{Field, Shape};

/// The value that merging starts from.
pub(crate) fn identity(scalar: Scalar, op: MergeOp) -> Literal {
    let float = |value: f64| if scalar == Scalar::F32 { Literal::from(value as f32) } else { value.into() };
    let integer = |value: i128| Literal::from_bits(scalar, value);
    match op {
        MergeOp::Mul if scalar.is_float() => float(1.0),
        MergeOp::Min if scalar.is_float() => float(f64::NAN),
        MergeOp::Max if scalar.is_float() => float(f64::NEG_INFINITY),
        MergeOp::Add | MergeOp::Or | MergeOp::Xor => integer(0),
        MergeOp::Mul => integer(1),
        MergeOp::And => integer(-1),
        MergeOp::Min => integer(scalar.bounds().1),
        MergeOp::Max => integer(scalar.bounds().0),
    }
}

/// A fold with its layout.
pub(crate) struct Folder(Vec<(Field, MergeOp)>);

impl Folder {
    pub fn new(fold: &Fold, value: &Arc<Shape>) -> Folder {
        Folder(value.leaves().into_iter().zip(fold.leaves().map(|(_, op)| op)).collect())
    }

    /// Writes the value that merging starts from. Under none, a scalar is its identity.
    pub unsafe fn start(&self, value: *mut u8) {
        for (Field { offset, shape }, op) in &self.0 {
            // SAFETY: the module's contract.
            unsafe {
                value.add(*offset).write_bytes(0, shape.size);
                if let Some(scalar) = shape.ty.scalar() {
                    value
                        .add(*offset)
                        .copy_from(identity(scalar, *op).bits().to_le_bytes().as_ptr(), scalar.bytes());
                }
            }
        }
    }

    /// Merges one value into another, which may then point to its strings.
    pub unsafe fn merge(&self, into: *mut u8, from: *const u8) {
        // SAFETY: the module's contract.
        unsafe { self.merge_pairs(0, &[(into, from)]) }
    }

    /// Merges the second record of each pair into the first, a leaf at a time. Their values lie at `value_offset`.
    pub unsafe fn merge_pairs(&self, value_offset: usize, pairs: &[(*mut u8, *const u8)]) {
        for (Field { offset, shape }, op) in &self.0 {
            let at = value_offset + offset;
            let leaves = pairs.iter().map(|(into, from)| (into.wrapping_add(at), from.wrapping_add(at)));
            // SAFETY: the module's contract.
            unsafe {
                if !shape.ty.is_optional() {
                    merge_leaves(&shape.ty, *op, leaves);
                    continue;
                }
                let is_some = |value: *const u8| get::<bool>(value.add(shape.flag()));
                for (into, from) in leaves.filter(|(_, from)| is_some(*from)) {
                    if is_some(into) {
                        merge_leaves(shape.ty.required(), *op, [(into, from)].into_iter());
                    } else {
                        into.copy_from(from, shape.size);
                    }
                }
            }
        }
    }
}

unsafe fn merge_leaves(ty: &Type, op: MergeOp, pairs: impl Iterator<Item = (*mut u8, *const u8)>) {
    let replaces = |order: std::cmp::Ordering| if op == MergeOp::Min { order.is_lt() } else { order.is_gt() };
    // SAFETY: the module's contract.
    unsafe {
        let Type::Scalar(scalar) = ty else {
            for (into, from) in pairs {
                if replaces(get::<Str>(from).bytes().cmp(get::<Str>(into).bytes())) {
                    put(into, get::<Str>(from));
                }
            }
            return;
        };
        with_number!(scalar, T => for (into, from) in pairs {
            let (a, b) = (get::<T>(into), get::<T>(from));
            put(into, match op {
                MergeOp::Add => a.wrapping_add(b),
                MergeOp::Mul => a.wrapping_mul(b),
                MergeOp::Min => a.min(b),
                MergeOp::Max => a.max(b),
                MergeOp::And => a & b,
                MergeOp::Or => a | b,
                MergeOp::Xor => a ^ b,
            });
        }, for (into, from) in pairs {
            let (a, b) = (get::<T>(into), get::<T>(from));
            put(into, match op {
                MergeOp::Add => a + b,
                MergeOp::Mul => a * b,
                _ if replaces(Literal::from(b).order_key().cmp(&Literal::from(a).order_key())) => b,
                _ => a,
            });
        });
    }
}

//! Unary and binary operators and casts, lifted over optionals and `simd` lanes.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, CastMode, Literal, RunError, SIMD_LANES, Scalar, UnaryOp, eval};

use crate::datum::{Datum, Key};
use crate::ill_typed;
use crate::machine::{Evaluated, Machine};

impl<'a> Machine<'a, '_> {
    /// A `simd` of `lane(0)`, `lane(1)` and so on. A survey meets the error of every lane.
    pub(crate) fn lanes(&mut self, mut lane: impl FnMut(&mut Self, usize) -> Evaluated<'a>) -> Evaluated<'a> {
        let mut lanes = [const { Datum::None }; SIMD_LANES];
        for (index, slot) in lanes.iter_mut().enumerate() {
            *slot = lane(self, index).or_else(|error| self.recover(error))?;
        }
        Ok(Datum::Simd(Arc::new(lanes)))
    }

    pub(crate) fn unary(&mut self, op: UnaryOp, operand: &Datum<'a>) -> Evaluated<'a> {
        match operand {
            Datum::Scalar(literal) => Ok(Datum::Scalar(eval::unary(op, *literal)?)),
            Datum::Simd(lanes) => self.lanes(|machine, index| machine.unary(op, &lanes[index])),
            none_or_poison => Ok(none_or_poison.clone()),
        }
    }

    pub(crate) fn cast(&mut self, mode: CastMode, to: Scalar, operand: &Datum<'a>) -> Evaluated<'a> {
        match operand {
            Datum::Scalar(literal) => {
                if let (CastMode::Bits, Some(findings)) = (mode, &mut self.findings) {
                    findings.note_bits_read(*literal);
                }
                Ok(eval::cast(mode, to, *literal)?.map_or(Datum::None, Datum::Scalar))
            }
            Datum::Simd(lanes) => self.lanes(|machine, index| machine.cast(mode, to, &lanes[index])),
            none_or_poison => Ok(none_or_poison.clone()),
        }
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, left: &Datum<'a>, right: &Datum<'a>) -> Evaluated<'a> {
        Ok(match (left, right) {
            (Datum::Scalar(left), Datum::Scalar(right)) => Datum::Scalar(eval::binary(op, *left, *right)?),
            _ if op == BinaryOp::Compare => ordered(op, left, right)?,
            (Datum::Simd(left), Datum::Simd(right)) => {
                self.lanes(|machine, index| machine.binary(op, &left[index], &right[index]))?
            }
            (Datum::Poison, Datum::Scalar(known)) | (Datum::Scalar(known), Datum::Poison)
                if decides(op, *known) =>
            {
                Datum::Scalar(*known)
            }
            // A none makes the result none, unless the logic is three-valued.
            (Datum::None, _) | (_, Datum::None) if !matches!(op, BinaryOp::And | BinaryOp::Or) => Datum::None,
            _ if left.is_poison() || right.is_poison() => Datum::Poison,
            (Datum::None, other) | (other, Datum::None) => match (op, other.get()) {
                (BinaryOp::And, Some(false)) | (BinaryOp::Or, Some(true)) => other.clone(),
                _ => Datum::None,
            },
            _ => ordered(op, left, right)?,
        })
    }
}

/// Whether this operand is the result, so that the other one is unused.
fn decides(op: BinaryOp, operand: Literal) -> bool {
    match op {
        BinaryOp::And | BinaryOp::Mul => !operand.ty().is_float() && operand.bits() == 0,
        BinaryOp::Or => operand == Literal::from_bits(operand.ty(), -1),
        _ => false,
    }
}

/// An operator that goes by the canonical order.
fn ordered<'a>(op: BinaryOp, left: &Datum<'a>, right: &Datum<'a>) -> Result<Datum<'a>, RunError> {
    let (Some(left), Some(right)) = (Key::new(left)?, Key::new(right)?) else { return Ok(Datum::Poison) };
    Ok(match op {
        BinaryOp::Compare => Datum::scalar(left.cmp(&right) as i32),
        BinaryOp::Min => left.min(right).datum().clone(),
        BinaryOp::Max => left.max(right).datum().clone(),
        _ => Datum::scalar(eval::comparison(op, left, right).ok_or_else(ill_typed)?),
    })
}

//! The operators on scalars, as pure functions. The interpreter and constant folding both use them.
//!
//! Operands of a type that the checker would refuse give [`ErrorKind::InvalidArgument`].

use crate::{BinaryOp, CastMode, ErrorKind, Literal, Scalar, UnaryOp};

/// `op(operand)`.
pub fn unary(op: UnaryOp, operand: Literal) -> Result<Literal, ErrorKind> {
    let (ty, value) = (operand.ty(), operand.bits());
    match (op, operand.get::<f32>(), operand.get::<f64>()) {
        (_, Some(float), _) => f32::unary(op, float),
        (_, _, Some(float)) => f64::unary(op, float),
        (UnaryOp::Not, ..) => Ok(Literal::from_bits(ty, !value)),
        (UnaryOp::Neg, ..) => Ok(Literal::from_bits(ty, value.wrapping_neg())),
        (UnaryOp::Abs, ..) => Ok(Literal::from_bits(ty, value.wrapping_abs())),
        (UnaryOp::CheckedNeg, ..) => exact(ty, value.checked_neg()).ok_or(ErrorKind::Overflow),
        (UnaryOp::CheckedAbs, ..) => exact(ty, value.checked_abs()).ok_or(ErrorKind::Overflow),
        _ => Err(ErrorKind::InvalidArgument),
    }
}

/// `left op right`.
pub fn binary(op: BinaryOp, left: Literal, right: Literal) -> Result<Literal, ErrorKind> {
    let order = || left.order_key().cmp(&right.order_key());
    match op {
        _ if left.ty() != right.ty() => Err(ErrorKind::InvalidArgument),
        BinaryOp::Compare => Ok((order() as i32).into()),
        BinaryOp::Min => Ok(if order().is_le() { left } else { right }),
        BinaryOp::Max => Ok(if order().is_ge() { left } else { right }),
        _ if let (Some(left), Some(right)) = (left.get(), right.get()) => f64::binary(op, left, right),
        _ if let (Some(left), Some(right)) = (left.get(), right.get()) => f32::binary(op, left, right),
        _ => integer_binary(op, left.ty(), left.bits(), right.bits()),
    }
}

/// `left op right` for one of `== != < <= > >=`, and `None` for any other operator.
pub fn comparison<T: PartialOrd>(op: BinaryOp, left: T, right: T) -> Option<bool> {
    Some(match op {
        BinaryOp::Eq => left == right,
        BinaryOp::Ne => left != right,
        BinaryOp::Lt => left < right,
        BinaryOp::Le => left <= right,
        BinaryOp::Gt => left > right,
        BinaryOp::Ge => left >= right,
        _ => return None,
    })
}

/// `mode[to](operand)`. Only [`CastMode::Try`] gives `None`.
pub fn cast(mode: CastMode, to: Scalar, operand: Literal) -> Result<Option<Literal>, ErrorKind> {
    match mode {
        CastMode::Bits => Ok(Some(Literal::from_bits(to, operand.bits()))),
        _ if mode == CastMode::Wrapping || fits(to, operand) => Ok(Some(convert(to, operand))),
        CastMode::Try => Ok(None),
        _ => Err(ErrorKind::InvalidCast),
    }
}

/// The integer of type `ty` that has just this value.
fn exact(ty: Scalar, value: Option<i128>) -> Option<Literal> {
    value.map(|value| Literal::from_bits(ty, value)).filter(|literal| Some(literal.bits()) == value)
}

fn integer_binary(op: BinaryOp, ty: Scalar, left: i128, right: i128) -> Result<Literal, ErrorKind> {
    let checked = |value| exact(ty, value).ok_or(ErrorKind::Overflow);
    let count = right as u32 % ty.bits();
    let bits = match op {
        BinaryOp::Div | BinaryOp::Rem if right == 0 => return Err(ErrorKind::DivideByZero),
        BinaryOp::Div => return checked(left.checked_div(right)),
        BinaryOp::CheckedAdd => return checked(left.checked_add(right)),
        BinaryOp::CheckedSub => return checked(left.checked_sub(right)),
        BinaryOp::CheckedMul => return checked(left.checked_mul(right)),
        BinaryOp::Add => left.wrapping_add(right),
        BinaryOp::Sub => left.wrapping_sub(right),
        BinaryOp::Mul => left.wrapping_mul(right),
        BinaryOp::Rem => left.wrapping_rem(right),
        BinaryOp::And => left & right,
        BinaryOp::Or => left | right,
        BinaryOp::Xor => left ^ right,
        BinaryOp::Shl => left << count,
        BinaryOp::Shr => left >> count,
        _ => return comparison(op, left, right).map(Literal::from).ok_or(ErrorKind::InvalidArgument),
    };
    Ok(Literal::from_bits(ty, bits))
}

fn fits(to: Scalar, operand: Literal) -> bool {
    if !to.is_integer() {
        return true;
    }
    let (least, greatest) = to.bounds();
    match operand.as_float() {
        // Both ends of this range are zero or a power of two, which a float holds exactly.
        Some(float) => (least as f64..(greatest as u128 + 1) as f64).contains(&float.trunc()),
        None => (least..=greatest).contains(&operand.bits()),
    }
}

/// As Rust's `as`.
fn convert(to: Scalar, operand: Literal) -> Literal {
    match (to, operand.as_float()) {
        _ if to == operand.ty() => operand,
        (Scalar::Bool, Some(float)) => (float != 0.0).into(),
        (Scalar::F32, Some(float)) => (float as f32).into(),
        (Scalar::F64, Some(float)) => float.into(),
        (_, Some(float)) => Literal::from_bits(to, (float as i128).clamp(to.bounds().0, to.bounds().1)),
        (Scalar::Bool, None) => (operand.bits() != 0).into(),
        (Scalar::F32, None) => (operand.bits() as f32).into(),
        (Scalar::F64, None) => (operand.bits() as f64).into(),
        (_, None) => Literal::from_bits(to, operand.bits()),
    }
}

/// Each width computes in its own precision, so that nothing is rounded twice.
trait Float: Sized {
    fn unary(op: UnaryOp, operand: Self) -> Result<Literal, ErrorKind>;
    fn binary(op: BinaryOp, left: Self, right: Self) -> Result<Literal, ErrorKind>;
}

macro_rules! float {
    ($($float:ty: $erf:path),*) => {$(
        impl Float for $float {
            fn unary(op: UnaryOp, operand: Self) -> Result<Literal, ErrorKind> {
                Ok(Literal::from(match op {
                    UnaryOp::Neg => -operand,
                    UnaryOp::Abs => operand.abs(),
                    UnaryOp::Sqrt => operand.sqrt(),
                    UnaryOp::Floor => operand.floor(),
                    UnaryOp::Ceil => operand.ceil(),
                    UnaryOp::Trunc => operand.trunc(),
                    UnaryOp::Round => operand.round(),
                    UnaryOp::Exp => operand.exp(),
                    UnaryOp::Log => operand.ln(),
                    UnaryOp::Erf => $erf(operand),
                    UnaryOp::Sin => operand.sin(),
                    UnaryOp::Cos => operand.cos(),
                    UnaryOp::Tan => operand.tan(),
                    UnaryOp::Asin => operand.asin(),
                    UnaryOp::Acos => operand.acos(),
                    UnaryOp::Atan => operand.atan(),
                    UnaryOp::Sinh => operand.sinh(),
                    UnaryOp::Cosh => operand.cosh(),
                    UnaryOp::Tanh => operand.tanh(),
                    UnaryOp::Not | UnaryOp::CheckedNeg | UnaryOp::CheckedAbs => {
                        return Err(ErrorKind::InvalidArgument);
                    }
                }))
            }

            fn binary(op: BinaryOp, left: Self, right: Self) -> Result<Literal, ErrorKind> {
                Ok(match op {
                    BinaryOp::Add => (left + right).into(),
                    BinaryOp::Sub => (left - right).into(),
                    BinaryOp::Mul => (left * right).into(),
                    BinaryOp::Div => (left / right).into(),
                    BinaryOp::Rem => (left % right).into(),
                    BinaryOp::Pow => left.powf(right).into(),
                    _ => comparison(op, left, right).ok_or(ErrorKind::InvalidArgument)?.into(),
                })
            }
        }
    )*};
}

float!(f32: libm::erff, f64: libm::erf);

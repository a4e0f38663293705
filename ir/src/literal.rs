//! Scalar constants, and the Rust types that stand for scalars.

use std::fmt;

use crate::Scalar;

/// A boolean or a number. Two literals are equal when their types and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Literal {
    ty: Scalar,
    bits: i128,
}

impl Literal {
    /// The value of type `ty` that has the low bits of `bits`: integers wrap, and floats take a bit pattern.
    pub fn from_bits(ty: Scalar, bits: i128) -> Literal {
        let unused = if ty == Scalar::Bool { 127 } else { 128 - ty.bits() };
        let high = bits << unused;
        Literal { ty, bits: if ty.is_signed() { high >> unused } else { (high as u128 >> unused) as i128 } }
    }

    /// Reads a value from its little-endian bytes, of which there are `ty.bytes()`.
    pub fn from_le_bytes(ty: Scalar, bytes: &[u8]) -> Literal {
        let mut wide = [0; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        Literal::from_bits(ty, i128::from_le_bytes(wide))
    }

    /// Its type.
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// The value of an integer, 0 or 1 for a boolean, and the bit pattern of a float.
    pub fn bits(self) -> i128 {
        self.bits
    }

    /// The value, if it has type `T`.
    pub fn get<T: Primitive>(self) -> Option<T> {
        (self.ty == T::SCALAR).then(|| T::from_literal_bits(self.bits))
    }

    /// The value of a float of either width.
    pub fn as_float(self) -> Option<f64> {
        self.get::<f64>().or(self.get::<f32>().map(f64::from))
    }

    /// An integer that sorts as the value does in the canonical order, where -0.0 is less than 0.0, and all
    /// NaNs are equal and greater than every number.
    pub fn order_key(self) -> i128 {
        match self.as_float() {
            Some(float) if float.is_nan() => i128::MAX,
            Some(float) if float.is_sign_negative() => -1 - i128::from(float.abs().to_bits()),
            Some(float) => i128::from(float.to_bits()),
            None => self.bits,
        }
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_float() {
            Some(float) => write!(f, "{float:?}{}", self.ty),
            None if self.ty == Scalar::Bool => write!(f, "{}", self.bits != 0),
            None => write!(f, "{}{}", self.bits, self.ty),
        }
    }
}

/// A Rust type that stands for a [`Scalar`].
pub trait Primitive: Copy + Send + Sync + 'static {
    /// The IR's type.
    const SCALAR: Scalar;
    /// As [`Literal::bits`].
    fn literal_bits(self) -> i128;
    /// The inverse of [`literal_bits`](Self::literal_bits).
    fn from_literal_bits(bits: i128) -> Self;
}

/// A [`Primitive`] whose slices are read in place: every one but `bool`.
pub trait Number: Primitive + bytemuck::Pod {}

impl<T: Primitive + bytemuck::Pod> Number for T {}

impl<T: Primitive> From<T> for Literal {
    fn from(value: T) -> Literal {
        Literal::from_bits(T::SCALAR, value.literal_bits())
    }
}

macro_rules! primitive {
    ($($rust:ty: $scalar:ident),* => |$value:ident| $to:expr, |$bits:ident| $from:expr) => {$(
        impl Primitive for $rust {
            const SCALAR: Scalar = Scalar::$scalar;

            fn literal_bits(self) -> i128 {
                let $value = self;
                i128::from($to)
            }

            fn from_literal_bits($bits: i128) -> Self {
                $from
            }
        }
    )*};
}

primitive!(bool: Bool => |value| value, |bits| bits != 0);
primitive!(i8: I8, i16: I16, i32: I32, i64: I64, i128: I128 => |value| value, |bits| bits as Self);
primitive!(u8: U8, u16: U16, u32: U32, u64: U64 => |value| value, |bits| bits as Self);
primitive!(f32: F32, f64: F64 => |value| value.to_bits(), |bits| Self::from_bits(bits as _));

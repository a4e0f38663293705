//! The canonical order and the hash of values in memory. Compiled code does both inline, except for vectors.

use std::cmp::Ordering;

use arcweld_ir::{Literal, SIMD_LANES, Scalar, Type};

use super::strings::{Str, hash_long_string};
use super::vectors::Slice;
use super::{get, with_number};
use crate::hash::{Eager, KeyHasher};
use crate::shape::Shape;

pub(crate) unsafe fn read_scalar(scalar: Scalar, address: *const u8) -> Literal {
    // SAFETY: the module's contract.
    let literal = with_number!(scalar, T => Literal::from(unsafe { get::<T>(address) }));
    Literal::from_bits(scalar, literal.bits())
}

/// The offsets of the lanes of a scalar or a `simd`.
fn lanes(ty: &Type, scalar: Scalar) -> impl Iterator<Item = usize> {
    (0..if matches!(ty, Type::Simd(_)) { SIMD_LANES } else { 1 }).map(move |lane| lane * scalar.bytes())
}

fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

pub(crate) unsafe fn compare(shape: &Shape, a: *const u8, b: *const u8) -> Ordering {
    // SAFETY: the module's contract. Each offset is within the shape.
    unsafe {
        match &shape.ty {
            Type::Scalar(scalar) | Type::Simd(scalar) => {
                first_difference(lanes(&shape.ty, *scalar).map(|at| {
                    read_scalar(*scalar, a.add(at))
                        .order_key()
                        .cmp(&read_scalar(*scalar, b.add(at)).order_key())
                }))
            }
            Type::Str => get::<Str>(a).bytes().cmp(get::<Str>(b).bytes()),
            Type::Opt(_) => match (get::<bool>(a.add(shape.flag())), get::<bool>(b.add(shape.flag()))) {
                (true, true) => compare(shape.inner(), a, b),
                (a_is_some, b_is_some) => a_is_some.cmp(&b_is_some),
            },
            Type::Vec(_) => compare_slices(shape.inner(), get(a), get(b)),
            _ => first_difference(
                shape
                    .fields
                    .iter()
                    .map(|field| compare(&field.shape, a.add(field.offset), b.add(field.offset))),
            ),
        }
    }
}

unsafe fn compare_slices(element: &Shape, a: Slice, b: Slice) -> Ordering {
    let pairs = a.elements(element).zip(b.elements(element));
    // SAFETY: the module's contract.
    first_difference(pairs.map(|(a, b)| unsafe { compare(element, a, b) })).then(a.len.cmp(&b.len))
}

pub(crate) unsafe fn hash(shape: &Shape, key: *const u8) -> u64 {
    let mut hasher = KeyHasher::new(&Eager);
    // SAFETY: the module's contract.
    unsafe { push_pieces(&mut hasher, shape, key, u64::MAX) };
    hasher.finish()
}

/// The twin of `Lowering::push_pieces`. `mask` is zero under a none, whose payload must not count.
unsafe fn push_pieces(hasher: &mut KeyHasher<'_, Eager>, shape: &Shape, key: *const u8, mask: u64) {
    // SAFETY: the module's contract. Each offset is within the shape.
    unsafe {
        match &shape.ty {
            Type::Scalar(Scalar::I128) => {
                get::<[u64; 2]>(key).iter().for_each(|half| hasher.push(half & mask, 64))
            }
            Type::Scalar(scalar) | Type::Simd(scalar) => {
                for at in lanes(&shape.ty, *scalar) {
                    let value = read_scalar(*scalar, key.add(at));
                    let bits = if value.as_float().is_some_and(f64::is_nan) {
                        u64::MAX
                    } else {
                        value.bits() as u64
                    };
                    hasher.push(bits & mask & (u64::MAX >> (64 - scalar.bits())), scalar.bits());
                }
            }
            Type::Str => {
                let string @ Str { head, tail } = get(key);
                hasher.push(head & mask, 64);
                hasher.push(if string.is_long() { hash_long_string(head, tail) } else { tail } & mask, 64);
            }
            Type::Opt(_) => {
                let is_some = u64::from(get::<u8>(key.add(shape.flag()))) & mask;
                hasher.push(is_some, 1);
                push_pieces(hasher, shape.inner(), key, is_some.wrapping_neg());
            }
            Type::Vec(_) => {
                let Slice { start, len } = get(key);
                hasher.push(hash_vector(shape.inner(), start, len) & mask, 64);
            }
            _ => shape
                .fields
                .iter()
                .for_each(|field| push_pieces(hasher, &field.shape, key.add(field.offset), mask)),
        }
    }
}

pub(crate) unsafe extern "C" fn hash_vector(element: &Shape, start: *mut u8, len: usize) -> u64 {
    let mut hasher = KeyHasher::new(&Eager);
    hasher.push(len as u64, 64);
    for address in (Slice { start, len }).elements(element) {
        // SAFETY: the module's contract.
        unsafe { push_pieces(&mut hasher, element, address, u64::MAX) };
    }
    hasher.finish()
}

pub(crate) unsafe extern "C" fn compare_vectors(
    element: &Shape,
    a: *mut u8,
    a_len: usize,
    b: *mut u8,
    b_len: usize,
) -> i64 {
    // SAFETY: the module's contract.
    unsafe { compare_slices(element, Slice { start: a, len: a_len }, Slice { start: b, len: b_len }) as i64 }
}

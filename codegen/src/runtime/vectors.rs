//! Whole-vector operations.

use std::any::type_name;
use std::ops::{BitAnd, BitXor};
use std::slice::from_raw_parts_mut;

use arcweld_ir::{Scalar, Type, wire};

use super::context::Context;
use super::marshal::{self, Exporter};
use super::table::Table;
use super::with_number;
use crate::shape::Shape;

/// A `vec[T]` in memory. An empty one may have a null start.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub start: *mut u8,
    pub len: usize,
}

impl Slice {
    pub fn elements(self, element: &Shape) -> impl Iterator<Item = *mut u8> + use<> {
        let stride = element.size;
        (0..self.len).map(move |index| self.start.wrapping_add(index * stride))
    }
}

pub(crate) extern "C" fn allocate_vector(context: &mut Context, len: usize, stride: usize) -> usize {
    let start = context.allocate(len, stride);
    context.report(start.map(|start| start as usize))
}

pub(crate) unsafe extern "C" fn copy_vector(
    context: &mut Context,
    start: *const u8,
    len: usize,
    stride: usize,
) -> usize {
    let copy = allocate_vector(context, len, stride);
    if copy != 0 {
        // SAFETY: the module's contract, and the copy has the same size.
        unsafe { start.copy_to_nonoverlapping(copy as *mut u8, len * stride) };
    }
    copy
}

/// Sorts a vector of scalars, which the runtime allocated, in place and in the canonical order or its reverse.
pub(crate) unsafe extern "C" fn sort_scalars(
    element: &Shape,
    start: *mut u8,
    len: usize,
    is_descending: usize,
) {
    let Type::Scalar(scalar) = element.ty else { unreachable!("the lowering sorts {} itself", element.ty) };
    // SAFETY: the module's contract, and the runtime aligns what it allocates.
    unsafe {
        match scalar {
            Scalar::F32 => sort_floats::<i32>(start, len, f32::INFINITY.to_bits() as i32, i32::MAX),
            Scalar::F64 => sort_floats::<i64>(start, len, f64::INFINITY.to_bits() as i64, i64::MAX),
            _ => with_number!(scalar, T => from_raw_parts_mut(start.cast::<T>(), len).sort_unstable(), {
                unreachable!("{} is a float", type_name::<T>())
            }),
        }
        if is_descending != 0 {
            with_number!(scalar, T => from_raw_parts_mut(start.cast::<T>(), len).reverse());
        }
    }
}

/// Sorts floats as the signed integers `T` of their width, which is quicker than comparing them.
unsafe fn sort_floats<T>(start: *mut u8, len: usize, infinity: T, magnitude: T)
where
    T: Copy + Default + Ord + BitAnd<Output = T> + BitXor<Output = T>,
{
    // SAFETY: the module's contract.
    let floats = unsafe { from_raw_parts_mut(start.cast::<T>(), len) };
    let flip = |bits: T| if bits < T::default() { bits ^ magnitude } else { bits };
    floats
        .iter_mut()
        .for_each(|bits| *bits = if *bits & magnitude > infinity { *bits & magnitude } else { flip(*bits) });
    floats.sort_unstable();
    floats.iter_mut().for_each(|key| *key = flip(*key));
}

/// A dictionary's `{key, value}` pairs.
pub(crate) unsafe extern "C" fn table_pairs(context: &mut Context, table: &Table, pair: &Shape) -> usize {
    let start = allocate_vector(context, table.entries.len, pair.size);
    if start != 0 {
        for (index, to) in
            (Slice { start: start as *mut u8, len: table.entries.len }).elements(pair).enumerate()
        {
            for (target, source) in pair.fields.iter().zip([table.entry().key(), table.entry().value()]) {
                // SAFETY: both fields have the same shape.
                unsafe {
                    to.add(target.offset)
                        .copy_from(table.entries.at(index).add(source.offset), source.shape.size)
                };
            }
        }
    }
    start
}

/// Reads a `value` at `address`, and writes its bytes there as a `bytes`.
pub(crate) unsafe extern "C" fn serialize(
    context: &mut Context,
    value: &Shape,
    bytes: &Shape,
    address: *mut u8,
) -> usize {
    // SAFETY: the module's contract.
    let outcome = unsafe {
        let serialized =
            Exporter::lending().read(value, address).and_then(|read| wire::serialize(&read, &value.ty));
        serialized.and_then(|serialized| marshal::write_owned(context, bytes, serialized.into(), address))
    };
    context.succeed(outcome)
}

/// Reads a vector of bytes at `address`, and writes the `value` that they stand for there.
pub(crate) unsafe extern "C" fn deserialize(context: &mut Context, value: &Shape, address: *mut u8) -> usize {
    // SAFETY: the module's contract.
    let outcome = unsafe {
        let Slice { start, len } = super::get(address);
        let bytes = if len == 0 { &[] } else { std::slice::from_raw_parts(start, len) };
        wire::deserialize(bytes, &value.ty)
            .and_then(|read| marshal::write_owned(context, value, read, address))
    };
    context.succeed(outcome)
}

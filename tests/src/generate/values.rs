//! Random values, rich in the edges of their types.

use std::sync::Arc;

use arcweld_ir::{CastMode, Literal, Scalar, Type, Value, eval};

use super::dice::Dice;
use crate::shrink::vector_of;

/// Few enough for the narrowest dictionary codes, with room for repeated entries.
const MAX_DICTIONARY_ENTRIES: usize = 100;

const FLOAT_EDGES: [f64; 16] = [
    0.0,
    f64::NAN,
    f64::INFINITY,
    f64::MAX,
    f64::MIN_POSITIVE,
    5e-324,
    f32::MAX as f64,
    1e-45,
    0.5,
    0.499_999_999_999_999_94,
    1.5,
    2.5,
    0.1,
    8_388_607.5,
    4_503_599_627_370_497.0,
    127.9,
];

impl Dice {
    pub(super) fn literal(&mut self, scalar: Scalar) -> Literal {
        match self.below(8) {
            0..4 => self.small(scalar),
            4..7 => self.edge(scalar),
            _ => Literal::from_bits(scalar, self.bits() >> self.below(128)),
        }
    }

    fn small(&mut self, scalar: Scalar) -> Literal {
        let least = if scalar.is_integer() && !scalar.is_signed() { 0 } else { -3 };
        number(scalar, least + self.below(10) as i128)
    }

    fn edge(&mut self, scalar: Scalar) -> Literal {
        let sign = self.pick(&[1i8, -1]);
        if scalar.is_float() && self.one_in(2) {
            return convert(scalar, self.pick(&FLOAT_EDGES).copysign(sign.into()).into());
        }
        let width = if scalar.is_float() { 128 } else { scalar.bits() };
        let any = self.below(width as usize) as u32;
        let power =
            self.pick(&[width - 1, width - 1, width / 2, width / 2 - 1, 7, 8, 31, 32, 63, 64, any]) % width;
        number(scalar, (1i128 << power).wrapping_mul(sign.into()).wrapping_add(self.pick(&[-1, 0, 0, 1])))
    }

    /// Strings share prefixes, and have lengths around the 12 bytes that a view holds inline.
    pub(super) fn text(&mut self) -> Vec<u8> {
        let len = self.pick(&[0, 1, 1, 3, 4, 5, 8, 11, 12, 12, 13, 13, 16, 17, 33]);
        let mut text: Vec<u8> = (b'a'..=b'z').cycle().take(len).collect();
        if len > 0 && self.one_in(2) {
            let at = self.pick(&[0, len / 2, len - 1, len - 1]);
            text[at] = self.pick(&[0, b'A', b'"', b'z', 0x80, 0xff]);
        }
        text
    }

    /// An argument. `len` is the length of a vector or a dictionary.
    pub(super) fn argument(&mut self, ty: &Type, len: usize) -> Value<'static> {
        match ty {
            _ if let Some(element) = ty.element() => {
                let has_codes = matches!(ty, Type::Column(column) if column.codes.is_some());
                let distinct = self.pick(&[1, 3, 20, 20, len / 2 + 1, len + 1]);
                let distinct = if has_codes { distinct.min(MAX_DICTIONARY_ENTRIES) } else { distinct };
                vector_of(self.elements(&element, len, distinct), ty).expect("elements of the column's type")
            }
            Type::Dict(key, value) => {
                let dict = arcweld_ir::Dict::Entries(
                    (0..len).map(|_| (self.value(key), self.value(value))).collect(),
                );
                if self.one_in(4) { Value::Dict(dict) } else { Value::dict(dict.sorted_entries()) }
            }
            _ => self.value(ty),
        }
    }

    /// `len` elements, in runs or not, drawn from `distinct` values. Some columns have only a rare large value or
    /// a rare null, so that most of their blocks take a fast path and a few do not.
    fn elements(&mut self, ty: &Type, len: usize, distinct: usize) -> Vec<Value<'static>> {
        let nulls_in_1000 = if ty.is_optional() { self.pick(&[0, 5, 100, 100, 500, 500, 1000]) } else { 0 };
        let wild_in_1000 = self.pick(&[0, 10, 1000, 1000]);
        let range = self.pick(&[4, 100, 100_000]);
        let mut draw = || match ty.required() {
            Type::Scalar(scalar) if self.below(1000) >= wild_in_1000 => {
                Value::Scalar(number(*scalar, self.below(range) as i128))
            }
            required => self.value(required),
        };
        let pool: Vec<Value<'static>> = (0..distinct).map(|_| draw()).collect();
        let run = self.pick(&[1, 1, 1, 6, 70]);
        let mut current = 0;
        let mut next = || {
            if self.one_in(run) {
                current = self.below(pool.len());
            }
            if self.below(1000) < nulls_in_1000 { Value::None } else { pool[current].clone() }
        };
        (0..len).map(|_| next()).collect()
    }

    fn value(&mut self, ty: &Type) -> Value<'static> {
        match ty {
            Type::Scalar(scalar) => Value::Scalar(self.literal(*scalar)),
            Type::Str => Value::Str(self.text().into()),
            Type::Simd(scalar) => Value::Simd(Arc::new(std::array::from_fn(|_| self.literal(*scalar)))),
            Type::Opt(_) if self.one_in(4) => Value::None,
            Type::Opt(inner) => self.value(inner),
            Type::Struct(fields) => Value::record(fields.iter().map(|field| self.value(field))),
            _ => {
                let len = self.pick(&[0, 1, 1, 2, 2, 3, 5]);
                self.argument(ty, len)
            }
        }
    }
}

/// An integer as a value of this type. Narrow integers and booleans take its low bits.
pub(super) fn number(scalar: Scalar, value: i128) -> Literal {
    if scalar.is_float() { convert(scalar, value.into()) } else { Literal::from_bits(scalar, value) }
}

fn convert(to: Scalar, literal: Literal) -> Literal {
    eval::cast(CastMode::Wrapping, to, literal).ok().flatten().expect("a wrapping cast has a value")
}

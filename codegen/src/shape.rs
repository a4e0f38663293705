//! How values and builders lie in memory. Compiled code and the runtime both follow it.
//!
//! | Type | In memory |
//! |---|---|
//! | scalar, `simd` | its lanes; a boolean is a byte |
//! | `str` | a [`Str`](crate::runtime::strings::Str) |
//! | `opt[T]` | `T`, then a flag byte. Under none a scalar is arbitrary, and anything else is still safe to read |
//! | struct | its fields in order, aligned to at most 8 bytes |
//! | `vec[T]`, vecmerger | the address of the elements, and their count |
//! | merger | the value so far |
//! | the rest | the address of a runtime object |

use std::sync::Arc;

use arcweld_ir::{Builder, SIMD_LANES, Scalar, Type};

/// A type with its layout.
#[derive(Debug)]
pub(crate) struct Shape {
    pub ty: Type,
    pub size: usize,
    align: usize,
    /// A struct's fields, or the shapes that any other type holds or points to.
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub offset: usize,
    pub shape: Arc<Shape>,
}

/// The integer that a key is, if it is just one that fits a word. Tables keep such keys in arrays when they can.
pub(crate) fn word_key(key: &Type) -> Option<Scalar> {
    match key.leaves()[..] {
        [&Type::Scalar(scalar)] if scalar.is_integer() && scalar != Scalar::I128 => Some(scalar),
        _ => None,
    }
}

/// A table's entry: the key's hash unless it is a [word](word_key), the key and the value.
fn entry(key: &Type, value: &Type) -> Type {
    let hash = word_key(key).is_none().then_some(Scalar::U64.into());
    Type::record(hash.into_iter().chain([key.clone(), value.clone()]))
}

impl Shape {
    pub fn new(ty: &Type) -> Arc<Shape> {
        let inner = match ty {
            Type::Opt(payload) => vec![Type::clone(payload), Type::BOOL],
            Type::Struct(fields) => fields.to_vec(),
            Type::Vec(element) => vec![Type::clone(element)],
            Type::Dict(key, value) => vec![entry(key, value)],
            Type::Builder(builder) => match &**builder {
                Builder::Appender(item) | Builder::Batcher(item) => vec![item.clone()],
                Builder::Merger(fold) | Builder::VecMerger(fold) => vec![fold.ty().clone()],
                Builder::DictMerger(key, fold) => vec![entry(key, fold.ty())],
                Builder::GroupMerger(key, value) => {
                    vec![entry(key, &Type::vec(value.clone())), Type::record([Type::I64, value.clone()])]
                }
            },
            _ => vec![],
        };
        let mut fields: Vec<_> = inner.iter().map(|ty| Field { offset: 0, shape: Shape::new(ty) }).collect();
        let (size, align) = match ty {
            Type::Scalar(scalar) => (scalar.bytes(), scalar.bytes().min(8)),
            Type::Simd(scalar) => (scalar.bytes() * SIMD_LANES, scalar.bytes()),
            Type::Opt(_) | Type::Struct(_) => place(&mut fields),
            Type::Str | Type::Vec(_) => (16, 8),
            Type::Builder(builder) if matches!(**builder, Builder::Merger(_)) => place(&mut fields),
            Type::Builder(builder) if matches!(**builder, Builder::VecMerger(_)) => (16, 8),
            _ => (8, 8),
        };
        Arc::new(Shape { ty: ty.clone(), size, align, fields })
    }

    /// An optional's payload, a vector's element, a table's entry, or a builder's item or value.
    pub fn inner(&self) -> &Arc<Shape> {
        &self.fields[0].shape
    }

    /// The offset of an optional's flag.
    pub fn flag(&self) -> usize {
        self.fields[1].offset
    }

    /// The key in a table's entry.
    pub fn key(&self) -> &Field {
        &self.fields[self.fields.len() - 2]
    }

    /// The value in a table's entry, or in a record of a groupmerger's log.
    pub fn value(&self) -> &Field {
        &self.fields[self.fields.len() - 1]
    }

    /// A record of a groupmerger's log: the offset of a key's entry, and a value merged for it.
    pub fn log_record(&self) -> Option<&Arc<Shape>> {
        self.fields.get(1).map(|field| &field.shape)
    }

    /// The builder, if this is the shape of one.
    pub fn builder(&self) -> &Builder {
        match &self.ty {
            Type::Builder(builder) => builder,
            other => unreachable!("{other} is not a builder"),
        }
    }

    /// The ends of nested structs, with their offsets from the start of this shape.
    pub fn leaves(self: &Arc<Self>) -> Vec<Field> {
        let Type::Struct(_) = self.ty else { return vec![Field { offset: 0, shape: self.clone() }] };
        self.fields.iter().flat_map(Field::leaves).collect()
    }
}

impl Field {
    /// The ends of nested structs, with their offsets from the start of the struct that has this field.
    pub fn leaves(&self) -> Vec<Field> {
        let shift = |leaf: Field| Field { offset: self.offset + leaf.offset, ..leaf };
        self.shape.leaves().into_iter().map(shift).collect()
    }
}

/// Lays fields out as C does, and gives the size and alignment of the whole.
fn place(fields: &mut [Field]) -> (usize, usize) {
    let (mut end, mut align) = (0usize, 1);
    for field in fields {
        field.offset = end.next_multiple_of(field.shape.align);
        end = field.offset + field.shape.size;
        align = align.max(field.shape.align);
    }
    (end.next_multiple_of(align), align)
}

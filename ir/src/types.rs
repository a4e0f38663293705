//! The types of values and builders.

use std::fmt;
use std::sync::Arc;

use crate::{BinaryOp, named_enum};

/// The lanes of `simd[T]`. It is fixed so that a program means the same on every backend; loops that a
/// backend vectorizes by itself use the machine's own width.
pub const SIMD_LANES: usize = 4;

named_enum! {
    /// A boolean or a number.
    pub enum Scalar {
        Bool = "bool",
        I8 = "i8",
        I16 = "i16",
        I32 = "i32",
        I64 = "i64",
        I128 = "i128",
        U8 = "u8",
        U16 = "u16",
        U32 = "u32",
        U64 = "u64",
        F32 = "f32",
        F64 = "f64",
    }
}

impl Scalar {
    /// The size in memory. A boolean takes a byte, except in a column.
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 => 16,
        }
    }

    /// The size in memory, in bits.
    pub fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// Whether this is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is a signed or an unsigned integer.
    pub fn is_integer(self) -> bool {
        self != Self::Bool && !self.is_float()
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128)
    }

    /// The least and the greatest value of an integer or a boolean.
    pub fn bounds(self) -> (i128, i128) {
        match self {
            Self::Bool => (0, 1),
            _ if self.is_signed() => (i128::MIN >> (128 - self.bits()), i128::MAX >> (128 - self.bits())),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// Whether a checked cast from this type to `to` never fails.
    pub fn always_fits(self, to: Scalar) -> bool {
        !to.is_integer()
            || (!self.is_float() && to.bounds().0 <= self.bounds().0 && self.bounds().1 <= to.bounds().1)
    }
}

/// The type of an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A boolean or a number.
    Scalar(Scalar),
    /// `str`: bytes, fewer than 2^31, ordered by value. Text is UTF-8 by convention only.
    Str,
    /// `simd[T]`: [`SIMD_LANES`] scalars, of any type but `i128`.
    Simd(Scalar),
    /// `opt[T]`: a value or none. `T` is neither optional nor `simd`.
    Opt(Arc<Type>),
    /// `{T, U, ..}`. Its fields are all values or all builders.
    Struct(Arc<[Type]>),
    /// `vec[T]`.
    Vec(Arc<Type>),
    /// `column[T]`: a vector that reads Arrow memory in place.
    Column(ColumnType),
    /// `dict[K, V]`. Entries keep the order in which their keys first came.
    Dict(Arc<Type>, Arc<Type>),
    /// A write-only collection, used exactly once.
    Builder(Arc<Builder>),
    /// `?`: not yet inferred, or the type of an ill-typed expression. A [`Program`](crate::Program) has none.
    Unknown,
}

impl Type {
    /// `bool`.
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    /// `i64`, the type of lengths and indices.
    pub const I64: Type = Type::Scalar(Scalar::I64);

    /// `vec[element]`.
    pub fn vec(element: impl Into<Type>) -> Type {
        Type::Vec(Arc::new(element.into()))
    }

    /// `dict[key, value]`.
    pub fn dict(key: impl Into<Type>, value: impl Into<Type>) -> Type {
        Type::Dict(Arc::new(key.into()), Arc::new(value.into()))
    }

    /// `{fields..}`.
    pub fn record(fields: impl IntoIterator<Item = Type>) -> Type {
        Type::Struct(fields.into_iter().collect())
    }

    /// This type made optional, unless it already is.
    pub fn optional(self) -> Type {
        if self.is_optional() { self } else { Type::Opt(Arc::new(self)) }
    }

    /// Whether this is `opt[T]`.
    pub fn is_optional(&self) -> bool {
        matches!(self, Type::Opt(_))
    }

    /// `T` for `opt[T]`, and otherwise the type itself.
    pub fn required(&self) -> &Type {
        match self {
            Type::Opt(inner) => inner,
            _ => self,
        }
    }

    /// The scalar in `T`, `opt[T]` or `simd[T]`.
    pub fn scalar(&self) -> Option<Scalar> {
        match self.required() {
            Type::Scalar(scalar) | Type::Simd(scalar) => Some(*scalar),
            _ => None,
        }
    }

    /// The element of a vector or a column.
    pub fn element(&self) -> Option<Type> {
        match self {
            Type::Vec(element) => Some(Type::clone(element)),
            Type::Column(column) => Some(column.element()),
            _ => None,
        }
    }

    /// The types at the ends of nested structs, left to right. Any other type is its own only leaf.
    pub fn leaves(&self) -> Vec<&Type> {
        match self {
            Type::Struct(fields) => fields.iter().flat_map(Type::leaves).collect(),
            _ => vec![self],
        }
    }

    /// Whether this is a builder or a struct of builders.
    pub fn is_builder(&self) -> bool {
        match self {
            Type::Struct(fields) => fields.first().is_some_and(Type::is_builder),
            _ => matches!(self, Type::Builder(_)),
        }
    }

    /// Whether this type, or any type inside it, passes `test`.
    pub fn any(&self, test: &mut impl FnMut(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Type::Opt(inner) | Type::Vec(inner) => inner.any(test),
                Type::Struct(fields) => fields.iter().any(|field| field.any(test)),
                Type::Dict(key, value) => key.any(test) || value.any(test),
                Type::Builder(builder) => builder.item().any(test),
                _ => false,
            }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::Scalar(scalar)
    }
}

impl From<ColumnType> for Type {
    fn from(column: ColumnType) -> Type {
        Type::Column(column)
    }
}

impl From<Builder> for Type {
    fn from(builder: Builder) -> Type {
        Type::Builder(Arc::new(builder))
    }
}

/// How an Arrow array stores its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// Numbers side by side, or booleans as bits.
    Fixed(Scalar),
    /// Strings as 16-byte views (`Utf8View`, `BinaryView`).
    Views,
    /// Strings between 32-bit offsets (`Utf8`, `Binary`).
    Offsets32,
    /// Strings between 64-bit offsets (`LargeUtf8`, `LargeBinary`).
    Offsets64,
}

/// The type of a column. Its text is `column[T]`, where `T` may be optional; `offsets32` or `offsets64`
/// follows for strings that are not views, and then the integer type of dictionary codes, if any:
/// `column[opt[str], offsets32, i16]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ColumnType {
    /// How the values are stored: those of the dictionary, if there is one.
    pub encoding: Encoding,
    /// The integer type of the dictionary codes, at most 64 bits wide.
    pub codes: Option<Scalar>,
    /// Whether elements are optional. A valid code that points to a null value is none.
    pub nullable: bool,
}

impl ColumnType {
    /// The column that batchers and states write for `element`, which must be a scalar or a string, or an
    /// optional one.
    pub fn of(element: &Type) -> Option<ColumnType> {
        let encoding = match element.required() {
            Type::Scalar(scalar) => Encoding::Fixed(*scalar),
            Type::Str => Encoding::Views,
            _ => return None,
        };
        Some(ColumnType { encoding, codes: None, nullable: element.is_optional() })
    }

    /// The type of an element.
    pub fn element(&self) -> Type {
        let value = match self.encoding {
            Encoding::Fixed(scalar) => Type::Scalar(scalar),
            _ => Type::Str,
        };
        if self.nullable { value.optional() } else { value }
    }
}

named_enum! {
    /// A commutative and associative way to combine values.
    pub enum MergeOp {
        /// Integers wrap. Floats start from 0.0 and may be added in any order.
        Add = "+",
        /// Integers wrap. Floats may be multiplied in any order.
        Mul = "*",
        /// As [`BinaryOp::Min`](crate::BinaryOp::Min). It starts from the greatest value: NaN for floats.
        Min = "min",
        /// As [`BinaryOp::Max`](crate::BinaryOp::Max). It starts from the least value.
        Max = "max",
        And = "&",
        Or = "|",
        Xor = "^",
    }
}

impl From<MergeOp> for BinaryOp {
    fn from(op: MergeOp) -> BinaryOp {
        match op {
            MergeOp::Add => BinaryOp::Add,
            MergeOp::Mul => BinaryOp::Mul,
            MergeOp::Min => BinaryOp::Min,
            MergeOp::Max => BinaryOp::Max,
            MergeOp::And => BinaryOp::And,
            MergeOp::Or => BinaryOp::Or,
            MergeOp::Xor => BinaryOp::Xor,
        }
    }
}

/// The values that a merger combines, and how: `i64, +` or `{f64, opt[i32]}, {+, min}`.
///
/// Leaves are scalars or optional scalars, or `opt[str]` under `min` and `max`. An optional leaf starts as
/// none and ignores each none, as SQL's aggregates do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    ty: Type,
    ops: Arc<[MergeOp]>,
}

impl Fold {
    /// Combines `ty` with one operator for all its leaves, or with one for each leaf.
    pub fn new(ty: impl Into<Type>, ops: &[MergeOp]) -> Fold {
        let ty = ty.into();
        let uniform = ops.len() > 1 && ops.len() == ty.leaves().len() && ops.iter().all(|op| *op == ops[0]);
        let ops = if uniform { &ops[..1] } else { ops };
        Fold { ops: ops.into(), ty }
    }

    /// The type of the values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// One operator if all leaves share it, and otherwise one for each leaf.
    pub fn ops(&self) -> &[MergeOp] {
        &self.ops
    }

    /// Each leaf with its operator.
    pub fn leaves(&self) -> impl Iterator<Item = (&Type, MergeOp)> {
        self.ty.leaves().into_iter().zip(self.ops.iter().copied().cycle())
    }
}

/// A write-only collection: `merge` adds to it, and `result` turns it into a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Builder {
    /// `appender[T]` builds a `vec[T]`, in order.
    Appender(Type),
    /// `batcher[T]` appends rows to Arrow columns, one for each leaf of `T`. Its result has the shape of `T`
    /// with a column in place of each leaf.
    Batcher(Type),
    /// `merger[T, op]` combines values into one.
    Merger(Fold),
    /// `dictmerger[K, V, op]` combines `{K, V}` pairs by key into a `dict[K, V]`.
    DictMerger(Type, Fold),
    /// `groupmerger[K, V]` gathers `{K, V}` pairs by key, in order, into a `dict[K, vec[V]]`.
    GroupMerger(Type, Type),
    /// `vecmerger[T, op]` combines `{i64, T}` pairs by index into a copy of a `vec[T]`.
    VecMerger(Fold),
}

impl Builder {
    /// The type of what is merged in.
    pub fn item(&self) -> Type {
        match self {
            Builder::Appender(item) | Builder::Batcher(item) => item.clone(),
            Builder::Merger(fold) => fold.ty.clone(),
            Builder::DictMerger(key, Fold { ty: value, .. }) | Builder::GroupMerger(key, value) => {
                Type::record([key.clone(), value.clone()])
            }
            Builder::VecMerger(fold) => Type::record([Type::I64, fold.ty.clone()]),
        }
    }

    /// The type of its result.
    pub fn result(&self) -> Type {
        fn as_columns(row: &Type) -> Type {
            match row {
                Type::Struct(fields) => Type::record(fields.iter().map(as_columns)),
                leaf => ColumnType::of(leaf).map_or(Type::Unknown, Type::Column),
            }
        }
        match self {
            Builder::Appender(item) | Builder::VecMerger(Fold { ty: item, .. }) => Type::vec(item.clone()),
            Builder::Batcher(row) => as_columns(row),
            Builder::Merger(fold) => fold.ty.clone(),
            Builder::DictMerger(key, fold) => Type::dict(key.clone(), fold.ty.clone()),
            Builder::GroupMerger(key, value) => Type::dict(key.clone(), Type::vec(value.clone())),
        }
    }

    /// How it combines values, if it does.
    pub fn fold(&self) -> Option<&Fold> {
        match self {
            Builder::Merger(fold) | Builder::DictMerger(_, fold) | Builder::VecMerger(fold) => Some(fold),
            _ => None,
        }
    }

    /// The columns that a [`State`](crate::State) of this builder drains and absorbs: one for each leaf of
    /// [`item`](Self::item). `None` if it cannot be a state.
    pub fn state_columns(&self) -> Option<Vec<ColumnType>> {
        match self {
            Builder::Appender(_) | Builder::VecMerger(_) => None,
            _ => self.item().leaves().into_iter().map(ColumnType::of).collect(),
        }
    }
}

/// Writes `{a, b, ..}`.
fn braced<T: fmt::Display>(f: &mut fmt::Formatter<'_>, items: &[T]) -> fmt::Result {
    let items: Vec<String> = items.iter().map(T::to_string).collect();
    write!(f, "{{{}}}", items.join(", "))
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Str => f.write_str("str"),
            Type::Simd(scalar) => write!(f, "simd[{scalar}]"),
            Type::Opt(inner) => write!(f, "opt[{inner}]"),
            Type::Struct(fields) => braced(f, fields),
            Type::Vec(element) => write!(f, "vec[{element}]"),
            Type::Column(column) => column.fmt(f),
            Type::Dict(key, value) => write!(f, "dict[{key}, {value}]"),
            Type::Builder(builder) => builder.fmt(f),
            Type::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encoding = match self.encoding {
            Encoding::Offsets32 => ", offsets32",
            Encoding::Offsets64 => ", offsets64",
            Encoding::Fixed(_) | Encoding::Views => "",
        };
        let codes = self.codes.map(|codes| format!(", {codes}")).unwrap_or_default();
        write!(f, "column[{}{encoding}{codes}]", self.element())
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", self.ty)?;
        match &*self.ops {
            [op] => op.fmt(f),
            ops => braced(f, ops),
        }
    }
}

impl fmt::Display for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Builder::Appender(item) => write!(f, "appender[{item}]"),
            Builder::Batcher(row) => write!(f, "batcher[{row}]"),
            Builder::Merger(fold) => write!(f, "merger[{fold}]"),
            Builder::DictMerger(key, fold) => write!(f, "dictmerger[{key}, {fold}]"),
            Builder::GroupMerger(key, value) => write!(f, "groupmerger[{key}, {value}]"),
            Builder::VecMerger(fold) => write!(f, "vecmerger[{fold}]"),
        }
    }
}

//! The operators, and what each means.
//!
//! Unary and binary operators and casts are *lifted*. They apply to `simd[T]` lane by lane. If an operand is
//! optional, so is the result, which is none, with no error, whenever an operand is none.
//!
//! The *canonical order* sorts floats as [`Literal::order_key`](crate::Literal::order_key) does, none before
//! any value, and strings, structs, vectors and `simd` values lexicographically. Dictionary keys are the same
//! key when they are equal in it. Dictionaries themselves have no order.

use std::sync::Arc;

use crate::{Builder, ErrorKind, HostFunction, Scalar, Type, named_enum};

named_enum! {
    /// An operator on one scalar. Those from `sqrt` on take floats, and give what Rust's methods of the same
    /// meaning give (`erf` is the `libm` crate's).
    pub enum UnaryOp {
        /// On signed integers, which wrap, and floats.
        Neg = "-",
        /// On booleans, and on the bits of integers.
        Not = "!",
        /// On signed integers, which wrap, and floats.
        Abs = "abs",
        /// On signed integers. Raises `overflow`.
        CheckedNeg = "checked_neg",
        /// On signed integers. Raises `overflow`.
        CheckedAbs = "checked_abs",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        /// Halves go away from zero.
        Round = "round",
        Exp = "exp",
        /// The natural logarithm.
        Log = "log",
        Erf = "erf",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        Asin = "asin",
        Acos = "acos",
        Atan = "atan",
        Sinh = "sinh",
        Cosh = "cosh",
        Tanh = "tanh",
    }
}

named_enum! {
    /// An operator on two operands of one type. Floats follow IEEE 754, with no fusing or reordering; the sign
    /// and payload of a computed NaN are unspecified.
    pub enum BinaryOp {
        /// Integers wrap.
        Add = "+",
        /// Integers wrap.
        Sub = "-",
        /// Integers wrap.
        Mul = "*",
        /// Integers truncate, and raise `divide_by_zero`, or `overflow` for `MIN / -1`.
        Div = "/",
        /// Has the sign of the dividend. Integers raise `divide_by_zero`; `MIN % -1` is 0.
        Rem = "%",
        /// On integers. Raises `overflow`.
        CheckedAdd = "checked_add",
        /// On integers. Raises `overflow`.
        CheckedSub = "checked_sub",
        /// On integers. Raises `overflow`.
        CheckedMul = "checked_mul",
        /// On integers and booleans. Optional booleans are three-valued: `false & none` is false.
        And = "&",
        /// On integers and booleans. Optional booleans are three-valued: `true | none` is true.
        Or = "|",
        /// On integers and booleans.
        Xor = "^",
        /// On integers. The count is taken modulo the width.
        Shl = "<<",
        /// On integers: arithmetic if they are signed. The count is taken modulo the width.
        Shr = ">>",
        /// The lesser scalar or string in the canonical order.
        Min = "min",
        /// The greater scalar or string in the canonical order.
        Max = "max",
        /// On floats.
        Pow = "pow",
        /// Like the five after it, it compares scalars as IEEE 754 does, and other values in the canonical
        /// order. So `{a} == {b}` is SQL's `IS NOT DISTINCT FROM`.
        Eq = "==",
        Ne = "!=",
        Lt = "<",
        Le = "<=",
        Gt = ">",
        Ge = ">=",
        /// -1, 0 or 1, as an `i32`, by the canonical order. It is not lifted: both operands have one type.
        Compare = "compare",
    }
}

impl BinaryOp {
    /// Whether this is one of `== != < <= > >=`.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

named_enum! {
    /// An operator that evaluates its right operand only when the left one does not decide the result.
    pub enum LazyOp {
        /// On booleans, three-valued if either is optional. Only false decides.
        And = "&&",
        /// On booleans, three-valued if either is optional. Only true decides.
        Or = "||",
        /// The value in the left `opt[T]`, or else the right `T` or `opt[T]`, whose type the result has.
        Coalesce = "coalesce",
    }
}

named_enum! {
    /// What a conversion between scalars does with a value that does not fit. Only conversions to an integer
    /// can meet one: an integer out of range, or a float that is NaN or out of range once truncated. A
    /// conversion to a float rounds to nearest, and one to a boolean tests for non-zero.
    pub enum CastMode {
        /// Written `i32(x)`. As Rust's `as`: integers wrap, floats saturate and NaN gives 0.
        Wrapping = "cast",
        /// Raises `invalid_cast`.
        Checked = "checked_cast",
        /// Gives none, so the result is optional. Not on `simd`.
        Try = "try_cast",
        /// Reinterprets a number as another of the same width.
        Bits = "bitcast",
    }
}

/// An operator that evaluates all its operands, left to right. Indices and lengths are `i64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `op(x)`.
    Unary(UnaryOp),
    /// `x op y`.
    Binary(BinaryOp),
    /// `mode[T](x)`.
    Cast(CastMode, Scalar),
    /// `select(condition, x, y)` picks between values. A `simd[bool]` picks lanes of `simd` values.
    Select,
    /// `{x, y, ..}`.
    MakeStruct,
    /// `x.$n`.
    Field(usize),
    /// `[x, y, ..]`, with the type of the elements.
    MakeVector(Type),
    /// `some(x)`.
    Some,
    /// `none[T]`, of type `opt[T]`.
    None(Type),
    /// `is_some(x)`.
    IsSome,
    /// `value_or(x, y)`: [`LazyOp::Coalesce`], with both operands evaluated.
    ValueOr,
    /// `unwrap(x)`: the value in an optional. Raises `missing_value`.
    Unwrap,
    /// `assert(condition)` is true. Raises `assertion_failed`.
    Assert,
    /// `raise[T](kind, "message")` raises an error where a value of type `T` is expected.
    Raise(Type, ErrorKind, Arc<str>),
    /// `len(x)` of a vector, column, string or dictionary.
    Len,
    /// `lookup(x, at)`: an element of a vector or column, or a `u8` of a string, which raise
    /// `index_out_of_bounds`; or the value for a key of a dictionary, which raises `key_not_found`.
    Lookup,
    /// `optlookup(dictionary, key)`: `{true, value}`, or `{false, zero}` where zero is 0, false, none or empty.
    OptLookup,
    /// `keyexists(dictionary, key)`.
    KeyExists,
    /// `slice(x, start, count)`: up to `count` elements of a vector, column or string. Raises
    /// `index_out_of_bounds` if `start` is negative or past the length, or `count` is negative.
    Slice,
    /// `word(string, at)`: the 8 bytes from `at` on, as a little-endian `u64`. Those past the end are zero, and
    /// all are if `at` is negative.
    Word,
    /// `tovec(dictionary)`: its `{key, value}` pairs, in order.
    ToVec,
    /// `broadcast(x)`: a `simd` with `x` in every lane.
    Broadcast,
    /// `serialize(x)`: a `vec[u8]`.
    Serialize,
    /// `deserialize[T](bytes)` reads a `vec[u8]` or a `vec[i8]`. Raises `invalid_data`.
    Deserialize(Type),
    /// A new builder. An appender may take an `i64` that hints at its final length, a merger may take a first
    /// value to merge, and a vecmerger must take the vector to start from.
    NewBuilder(Arc<Builder>),
    /// `merge(builder, item)`. An appender or a merger also takes an item with `simd[T]` in place of each
    /// scalar, as one item for each lane. A vecmerger raises `index_out_of_bounds`.
    Merge,
    /// `result(builder)`, of a builder or a struct of them.
    Result,
    /// A call of a function of the host.
    Call(Arc<HostFunction>),
}

//! Constructs programs from Rust. Mistakes in types are reported by [`Program::new`](crate::Program::new).
//!
//! ```
//! use arcweld_ir::{Builder, Fold, MergeOp, Param, Program, Scalar, Type, build};
//!
//! let xs = Param::new("xs", Type::vec(Scalar::F64));
//! let sum = build::new(Builder::Merger(Fold::new(Scalar::F64, &[MergeOp::Add])));
//! let squares = build::for_each([xs.var()], sum, |sum, _, row| sum.merge(row[0].clone() * row[0].clone()));
//! let program = Program::new(vec![xs], squares.result())?;
//! assert_eq!(program.result_type(), &Type::Scalar(Scalar::F64));
//! # Ok::<(), arcweld_ir::ProgramError>(())
//! ```

use std::sync::Arc;

use crate::{
    BinaryOp, Binding, Builder, CastMode, ErrorKind, Expr, HostFunction, Iter, Kind, Lambda, LazyOp, Literal,
    Loop, Op, Param, Range, Scalar, Stepping, Type, UnaryOp, typing,
};

/// A scalar constant.
pub fn literal(value: impl Into<Literal>) -> Expr {
    Expr::new(Kind::Literal(value.into()))
}

/// A string constant.
pub fn string(bytes: impl AsRef<[u8]>) -> Expr {
    Expr::new(Kind::Str(bytes.as_ref().into()))
}

/// Any operator that evaluates all its operands.
pub fn apply(op: Op, operands: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::new(Kind::Apply(op, operands.into_iter().collect()))
}

/// `{fields..}`.
pub fn record(fields: impl IntoIterator<Item = Expr>) -> Expr {
    apply(Op::MakeStruct, fields)
}

/// `none[ty]`.
pub fn none(ty: impl Into<Type>) -> Expr {
    apply(Op::None(ty.into()), [])
}

/// `raise[ty](kind, message)`.
pub fn raise(ty: impl Into<Type>, kind: ErrorKind, message: &str) -> Expr {
    apply(Op::Raise(ty.into(), kind, message.into()), [])
}

/// A new, empty builder.
pub fn new(builder: Builder) -> Expr {
    apply(Op::NewBuilder(Arc::new(builder)), [])
}

/// A call of a function of the host.
pub fn call(function: &Arc<HostFunction>, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    apply(Op::Call(function.clone()), arguments)
}

/// `if(condition, then, otherwise)`.
pub fn if_else(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::new(Kind::If(condition, then, otherwise))
}

/// `select(condition, then, otherwise)`.
pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    apply(Op::Select, [condition, then, otherwise])
}

/// `let name = value; body`, where `body` gets the variable.
pub fn bind(name: &str, value: Expr, body: impl FnOnce(Expr) -> Expr) -> Expr {
    let binding = Binding::new(name, value);
    let body = body(binding.var());
    scope(vec![binding], body)
}

/// `body` under a list of bindings.
pub fn scope(bindings: Vec<Binding>, body: Expr) -> Expr {
    Expr::new(Kind::Let(bindings, body))
}

/// `rangeiter(0, count, 1)`.
pub fn indices(count: Expr) -> Iter {
    Iter::Range(Range { start: literal(0i64), end: count, stride: literal(1i64) })
}

/// A loop over `iters`, zipped. `body` gets the builder, the index and an element of each iterator.
pub fn for_each(
    iters: impl IntoIterator<Item = impl Into<Iter>>,
    builder: Expr,
    body: impl FnOnce(Expr, Expr, &[Expr]) -> Expr,
) -> Expr {
    let iters: Vec<Iter> = iters.into_iter().map(Into::into).collect();
    let element = Param::new("x", typing::element_of(&iters, Stepping::Each).unwrap_or(Type::Unknown));
    let row: Vec<Expr> = match iters.len() {
        1 => vec![element.var()],
        count => (0..count).map(|index| element.var().field(index)).collect(),
    };
    let params = [Param::new("b", builder.ty().clone()), Param::new("i", Type::I64), element];
    let body = Lambda { body: body(params[0].var(), params[1].var(), &row), params };
    Expr::new(Kind::For(Box::new(Loop { iters, stepping: Stepping::Each, builder, body })))
}

/// `iterate(first, step)`, where `step` gives `{next, again}`.
pub fn iterate(first: Expr, step: impl FnOnce(Expr) -> Expr) -> Expr {
    let value = Param::new("v", first.ty().clone());
    Expr::new(Kind::Iterate(first, Box::new(Lambda { body: step(value.var()), params: [value] })))
}

/// `sort(vector, order)`.
pub fn sort(vector: Expr, order: impl FnOnce(Expr, Expr) -> Expr) -> Expr {
    let params = ["x", "y"].map(|name| Param::new(name, vector.ty().element().unwrap_or(Type::Unknown)));
    Expr::new(Kind::Sort(vector, Box::new(Lambda { body: order(params[0].var(), params[1].var()), params })))
}

impl From<Expr> for Iter {
    fn from(data: Expr) -> Iter {
        Iter::Elements(data, None)
    }
}

impl Expr {
    /// `op(self)`.
    pub fn unary(self, op: UnaryOp) -> Expr {
        apply(Op::Unary(op), [self])
    }

    /// `self op right`.
    pub fn binary(self, op: BinaryOp, right: Expr) -> Expr {
        apply(Op::Binary(op), [self, right])
    }

    /// `self op right`, for an operator that may skip `right`.
    pub fn lazy(self, op: LazyOp, right: Expr) -> Expr {
        Expr::new(Kind::Lazy(op, self, right))
    }

    /// `mode[to](self)`.
    pub fn cast(self, mode: CastMode, to: Scalar) -> Expr {
        apply(Op::Cast(mode, to), [self])
    }

    /// `self.$index`.
    pub fn field(self, index: usize) -> Expr {
        apply(Op::Field(index), [self])
    }

    /// `some(self)`, unless it is optional already.
    pub fn optional(self) -> Expr {
        if self.ty().is_optional() { self } else { apply(Op::Some, [self]) }
    }

    /// `is_some(self)`.
    pub fn is_some(self) -> Expr {
        apply(Op::IsSome, [self])
    }

    /// `value_or(self, other)`.
    pub fn value_or(self, other: Expr) -> Expr {
        apply(Op::ValueOr, [self, other])
    }

    /// `merge(self, item)`.
    pub fn merge(self, item: Expr) -> Expr {
        apply(Op::Merge, [self, item])
    }

    /// `result(self)`.
    pub fn result(self) -> Expr {
        apply(Op::Result, [self])
    }
}

macro_rules! operators {
    ($($rust:ident::$method:ident => $op:ident),*) => {$(
        impl std::ops::$rust for Expr {
            type Output = Expr;

            fn $method(self, right: Expr) -> Expr {
                self.binary(BinaryOp::$op, right)
            }
        }
    )*};
}

operators!(Add::add => Add, Sub::sub => Sub, Mul::mul => Mul, Div::div => Div, Rem::rem => Rem);
operators!(BitAnd::bitand => And, BitOr::bitor => Or, BitXor::bitxor => Xor, Shl::shl => Shl, Shr::shr => Shr);

impl std::ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        self.unary(UnaryOp::Neg)
    }
}

impl std::ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        self.unary(UnaryOp::Not)
    }
}

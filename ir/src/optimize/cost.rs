//! A coarse measure of the work in one node.

use crate::{BinaryOp, Expr, Kind, Op, Scalar, Type, UnaryOp};

/// The work that a node does, apart from its children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    /// None: it names or regroups values.
    #[default]
    Free,
    /// An instruction or a few, with no branch.
    Cheap,
    /// A branch, or an access to memory.
    Moderate,
    /// A call, an allocation, or work on strings or dictionaries.
    Expensive,
    /// A loop, or a pass over a whole collection.
    Unbounded,
}

impl Cost {
    pub(super) fn of_node(expr: &Expr) -> Cost {
        match expr.kind() {
            Kind::Literal(_) | Kind::Str(_) | Kind::Var(..) | Kind::Let(..) => Cost::Free,
            Kind::If(..) | Kind::Lazy(..) => Cost::Moderate,
            Kind::For(_) | Kind::Iterate(..) | Kind::Sort(..) => Cost::Unbounded,
            Kind::Apply(op, operands) => Cost::of_operator(op, operands.first().map_or(expr.ty(), Expr::ty)),
        }
    }

    fn of_operator(op: &Op, operand: &Type) -> Cost {
        use UnaryOp::*;
        match op {
            Op::MakeStruct | Op::Field(_) | Op::Some | Op::None(_) => Cost::Free,
            Op::Unary(Neg | Not | Abs | CheckedNeg | CheckedAbs | Sqrt | Floor | Ceil | Trunc | Round) => {
                Cost::Cheap
            }
            Op::Binary(op) => match (op, operand.scalar()) {
                (_, None)
                | (BinaryOp::Pow, _)
                | (BinaryOp::Rem, Some(Scalar::F32 | Scalar::F64))
                | (BinaryOp::Div | BinaryOp::Rem, Some(Scalar::I128)) => Cost::Expensive,
                _ => Cost::Cheap,
            },
            Op::Cast(..) | Op::Select | Op::IsSome | Op::ValueOr | Op::Len | Op::Broadcast => Cost::Cheap,
            Op::Lookup if matches!(operand, Type::Dict(..)) => Cost::Expensive,
            Op::Lookup | Op::Slice | Op::Word | Op::Unwrap | Op::Assert | Op::Raise(..) | Op::Merge => {
                Cost::Moderate
            }
            Op::Unary(_) | Op::Call(_) | Op::OptLookup | Op::KeyExists | Op::MakeVector(_) => Cost::Expensive,
            Op::NewBuilder(_) => Cost::Expensive,
            Op::Result | Op::ToVec | Op::Serialize | Op::Deserialize(_) => Cost::Unbounded,
        }
    }
}

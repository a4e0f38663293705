//! A small functional IR in the style of Weld: vectors, structs, dictionaries, and `for` and `merge` over
//! builders. It adds what SQL needs: optional values, strings, checked arithmetic, Arrow columns read in
//! place, and state that outlives a call.
//!
//! A [`Program`] comes from text or from the [`build`] functions, and is always well typed. A [`Backend`]
//! turns it into an [`Executable`], which runs on [`Value`]s.

#![forbid(unsafe_code)]

mod backend;
pub mod build;
mod check;
mod column;
mod embed;
mod encode;
mod error;
pub mod eval;
mod expr;
mod host;
pub mod limits;
mod literal;
mod op;
mod optimize;
mod order;
mod program;
mod text;
mod types;
mod typing;
mod value;
pub mod wire;

pub use backend::{
    Backend, Batch, Cancellation, Cursor, Executable, Parcel, Partition, Progress, RunOptions, State,
    StepLimits,
};
pub use column::{Buffer, Column, Layout, pack_flags};
pub use embed::{Arguments, Closure, Error, FromValue, Function, HostType, Lazy, Outcome};
pub use error::{CompileError, ErrorKind, ProgramError, RunError};
pub use expr::{
    Annotations, Binding, Expr, Iter, Kind, Lambda, Loop, Param, Range, Span, Stepping, Symbol, with_stack,
};
pub use host::{Block, Fallibility, HostFunction, NullPolicy, Purity, Signature};
pub use literal::{Literal, Number, Primitive};
pub use op::{BinaryOp, CastMode, LazyOp, Op, UnaryOp};
pub use optimize::{Optimizer, Pass};
pub use program::Program;
pub use text::{Request, Resolver};
pub use types::{Builder, ColumnType, Encoding, Fold, MergeOp, SIMD_LANES, Scalar, Type};
pub use value::{Dict, FrozenDict, Value, Vector};

/// Declares a fieldless enum whose variants each have one name in the text form.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$doc])* $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in the text form.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The variant that has this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

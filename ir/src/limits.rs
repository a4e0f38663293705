//! The limits on a program. Past one of them it is refused, before any work that grows with the excess.

/// The most expressions on one path from a program's body to a leaf. A list of `let`s counts as one.
pub const MAX_DEPTH: usize = 2_000;

/// The most expressions in a program. One that is shared counts each time that it appears.
pub const MAX_SIZE: usize = 1_000_000;

/// The most types on one path from a type to a leaf.
pub const MAX_TYPE_DEPTH: usize = 64;

/// The most types in a type, with itself: `{i32, vec[i32]}` has four.
pub const MAX_TYPE_SIZE: usize = 10_000;

/// The most expressions and macro calls that macros may add to a program's text.
pub const MAX_EXPANSION: usize = 100_000;

/// The most bytes in the text of a program or a value.
pub const MAX_TEXT_BYTES: usize = 1 << 28;

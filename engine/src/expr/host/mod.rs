//! Functions of the host that compiled expressions call, a block of rows at a time.

mod columns;
mod delegate;
mod intern;
pub(super) mod like;
pub(super) mod numerals;
mod probes;
pub(super) mod sets;
mod strings;
pub(super) mod text;

use std::hash::Hash;
use std::sync::Arc;

use arcweld_ir::{
    Block, Column, Fallibility, HostFunction, NullPolicy, Number, Purity, RunError, Signature, Type,
};

pub use delegate::{Delegate, delegate};

/// A function's value for each of some rows.
type Results = Result<Column<'static>, RunError>;

/// A pure function that cannot fail and gives none for none. `key` must decide all that `prepare` captures.
fn kernel<Body>(
    name: &'static str,
    key: impl Hash + Eq + Send + Sync + 'static,
    (params, result): (Vec<Type>, Type),
    prepare: impl FnOnce() -> Body,
) -> Arc<HostFunction>
where
    Body: Fn(Block<'_>) -> Results + Send + Sync + 'static,
{
    let (purity, fallibility) = (Purity::Pure, Fallibility::Infallible);
    let signature = Signature { params, result, purity, fallibility, nulls: NullPolicy::Propagate };
    intern::intern(name, key, signature, prepare)
}

/// A kernel of one argument. It gets a plain column: for a dictionary, the entries that are used.
fn unary_kernel<Body>(
    name: &'static str,
    key: impl Hash + Eq + Send + Sync + 'static,
    (param, result): (Type, Type),
    prepare: impl FnOnce() -> Body,
) -> Arc<HostFunction>
where
    Body: Fn(&Column<'_>, &[u32]) -> Results + Send + Sync + 'static,
{
    kernel(name, key, (vec![param], result), || {
        let body = prepare();
        move |block: Block<'_>| on_entries(&block, &body)
    })
}

fn on_entries(block: &Block<'_>, body: impl Fn(&Column<'_>, &[u32]) -> Results) -> Results {
    columns::by_entry(columns::argument(block, 0)?, block.selection, |column, rows| {
        let (column, rows) = columns::decoded(column, rows)?;
        body(column, &rows)
    })
}

/// A function of `N` numbers, which `name` tells from all others.
pub(super) fn numeric<T: Number, const N: usize>(
    name: &'static str,
    function: impl Fn([T; N]) -> T + Send + Sync + 'static,
) -> Arc<HostFunction> {
    kernel(name, (), (vec![T::SCALAR.into(); N], T::SCALAR.into()), || {
        move |block: Block<'_>| {
            let read = |index| columns::numbers::<T>(columns::argument(&block, index)?, block.selection);
            let args = (0..N).map(read).collect::<Result<Vec<_>, _>>()?;
            let result = |row: usize| function(std::array::from_fn(|index| args[index][row]));
            columns::of_numbers((0..block.selection.len()).map(result).collect())
        }
    })
}

//! The assumption that all batches of a column of coded strings have one dictionary, or the start of one.

use std::sync::Arc;

use arcweld_ir::{CastMode, ColumnType, Encoding, Expr, Scalar};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};

use crate::emit::Body;
use crate::expr::{Dictionary, Operand, look_up};
use crate::tables::{Interner, bytes_of};

/// Work on each entry of a larger dictionary may well cost more than the rows would.
const MOST_ENTRIES: usize = 1 << 16;

/// So many entries are compared whatever the length of the batch.
const FEW_ENTRIES: usize = 256;

/// Each time that a dictionary grows, states move to a new variant.
const MOST_GROWTHS: usize = 8;

/// While it holds, code reads the column's codes, and expressions on its strings run once for each entry.
#[derive(Clone)]
pub enum Entries {
    /// No batch has come.
    Unknown,
    Shared {
        values: ArrayRef,
        /// The values and NULL.
        dictionary: Dictionary,
        /// For rows that have no code.
        null_code: u32,
        /// How often a batch has come with more entries after these.
        growths: usize,
    },
    Varying,
}

/// Whether `all` has the entries of `first` at its start, if that is quick to tell beside the work on a `column`.
fn starts_with(all: &ArrayRef, first: &ArrayRef, column: &dyn Array) -> bool {
    // Batches that were read from one file share its buffers, or else repeat a few entries.
    Arc::ptr_eq(all, first)
        || (first.len() <= all.len() && {
            let (start, first) = (all.slice(0, first.len()).to_data(), first.to_data());
            start.ptr_eq(&first) || (first.len() <= (column.len() / 8).max(FEW_ENTRIES) && start == first)
        })
}

impl Entries {
    pub fn hold_for(&self, column: &dyn Array) -> bool {
        match self {
            Entries::Unknown => false,
            Entries::Shared { values, .. } => {
                starts_with(values, column.as_any_dictionary().values(), column)
            }
            Entries::Varying => true,
        }
    }

    pub fn weaken_for(&mut self, column: &dyn Array) {
        let found = column.as_any_dictionary().values();
        let weaker = match &*self {
            Entries::Unknown => Entries::shared(found, 0),
            _ if self.hold_for(column) => return,
            Entries::Shared { values, growths, .. }
                if *growths < MOST_GROWTHS && starts_with(found, values, column) =>
            {
                Entries::shared(found, growths + 1)
            }
            _ => None,
        };
        *self = weaker.unwrap_or(Entries::Varying);
    }

    fn shared(values: &ArrayRef, growths: usize) -> Option<Entries> {
        let entries = (values.len() <= MOST_ENTRIES).then(|| values.clone())?;
        let (strings, mut interner) = (bytes_of(&entries).ok()?, Interner::default());
        interner.codes(&strings);
        let mut dictionary = Dictionary { is_distinct: interner.entries.len() == entries.len(), entries };
        let null_code = dictionary.null_code()?;
        Some(Entries::Shared { values: values.clone(), dictionary, null_code, growths })
    }

    /// The type that a column is read as.
    pub fn column_type(&self, ty: ColumnType) -> ColumnType {
        match (self, ty.codes) {
            (Entries::Shared { .. }, Some(code)) => {
                ColumnType { encoding: Encoding::Fixed(code), codes: None, ..ty }
            }
            _ => ty,
        }
    }

    /// The array that is read for a column.
    pub fn array<'a>(&self, column: &'a dyn Array) -> &'a dyn Array {
        if let Entries::Shared { .. } = self { column.as_any_dictionary().keys() } else { column }
    }

    /// The string of a row, from the element that is read.
    pub fn string(&self, element: Expr, body: &mut Body) -> Operand {
        let Entries::Shared { dictionary, null_code, .. } = self else { return element.into() };
        let mut code = element.cast(CastMode::Wrapping, Scalar::U32);
        if code.ty().is_optional() {
            code = code.value_or(body.argument("null_code", Scalar::U32.into(), (*null_code).into()));
        }
        let code = body.bind("code", &code.into());
        look_up(body.dictionary(dictionary), &code).into()
    }
}

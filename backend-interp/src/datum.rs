//! The values of a running program.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{Column, ErrorKind, Literal, Primitive, RunError, SIMD_LANES};
use indexmap::IndexMap;

use crate::ill_typed;
use crate::memory::Charge;

/// A value, a builder, or the mark that an error left. It is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) enum Datum<'a> {
    Scalar(Literal),
    Str(Arc<[u8]>),
    Simd(Arc<[Datum<'a>; SIMD_LANES]>),
    None,
    Struct(Arc<[Datum<'a>]>),
    Vector(Sequence<'a>),
    Dict(Arc<Table<'a>>),
    /// A builder's place in the machine.
    Builder(usize),
    /// In a survey: what an error left in place of a value.
    Poison,
    /// In a survey: the elements known to be in a vector that may have had more, but for an error.
    Incomplete(Sequence<'a>),
}

/// The elements of a vector or a column.
#[derive(Clone, Debug)]
pub(crate) enum Sequence<'a> {
    Items(Arc<(Vec<Datum<'a>>, Charge)>, Range<usize>),
    Column(Arc<Column<'a>>),
}

/// A dictionary.
#[derive(Debug, Default)]
pub(crate) struct Table<'a> {
    pub(crate) entries: IndexMap<Key<'a>, Datum<'a>>,
    pub(crate) _charge: Charge,
}

/// A value that has a place in the canonical order, with nothing left to read that could fail.
#[derive(Clone, Debug)]
pub(crate) struct Key<'a>(Datum<'a>);

impl<'a> Datum<'a> {
    pub(crate) fn scalar(value: impl Into<Literal>) -> Self {
        Datum::Scalar(value.into())
    }

    pub(crate) fn pair(first: Self, second: Self) -> Self {
        Datum::Struct([first, second].into())
    }

    /// A vector, whose items are added to `charge`.
    pub(crate) fn vector(items: Vec<Self>, mut charge: Charge) -> Result<Self, RunError> {
        charge.grow(items.iter().map(Datum::bytes).sum())?;
        Ok(Datum::Vector(Sequence::new(items, charge)))
    }

    pub(crate) fn get<T: Primitive>(&self) -> Option<T> {
        if let Datum::Scalar(literal) = self { literal.get() } else { None }
    }

    /// A field of a struct, or a lane of a `simd`.
    pub(crate) fn part(&self, index: usize) -> Self {
        self.parts().get(index).cloned().unwrap_or(Datum::Poison)
    }

    /// The fields of a struct, the lanes of a `simd`, or the items of a vector that is not a column.
    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Datum::Struct(fields) => fields,
            Datum::Simd(lanes) => &**lanes,
            Datum::Vector(Sequence::Items(items, range)) => &items.0[range.clone()],
            _ => &[],
        }
    }

    /// Whether an error took its place.
    pub(crate) fn is_poison(&self) -> bool {
        matches!(self, Datum::Poison | Datum::Incomplete(_))
    }

    /// Whether an error took its place or that of anything inside it.
    pub(crate) fn holds_poison(&self) -> bool {
        match self {
            Datum::Dict(table) => table.entries.values().any(Datum::holds_poison),
            _ => self.is_poison() || self.parts().iter().any(Datum::holds_poison),
        }
    }

    /// In a survey: the parts in which two values agree, with poison for the rest.
    pub(crate) fn common(&self, other: &Self) -> Self {
        match (self, other) {
            (Datum::Struct(left), Datum::Struct(right)) => {
                Datum::Struct(left.iter().zip(&**right).map(|(left, right)| left.common(right)).collect())
            }
            (Datum::Scalar(left), Datum::Scalar(right)) if left == right => self.clone(),
            (Datum::Str(left), Datum::Str(right)) if left == right => self.clone(),
            (Datum::Builder(left), Datum::Builder(right)) if left == right => self.clone(),
            (Datum::None, Datum::None) => Datum::None,
            (Datum::Simd(left), Datum::Simd(right)) => {
                Datum::Simd(Arc::new(std::array::from_fn(|lane| left[lane].common(&right[lane]))))
            }
            (Datum::Vector(left), Datum::Vector(right)) if left.len() == right.len() => {
                let items = left.iter().zip(right.iter()).map(|(left, right)| Ok(left?.common(&right?)));
                let vector =
                    items.collect::<Result<_, _>>().and_then(|items| Datum::vector(items, Charge::default()));
                vector.unwrap_or(Datum::Poison)
            }
            (Datum::Dict(left), Datum::Dict(right)) if Arc::ptr_eq(left, right) => self.clone(),
            _ => Datum::Poison,
        }
    }

    /// The memory that it takes in a collection. Vectors and dictionaries carry their own charges.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Datum::Str(bytes) => bytes.len(),
                Datum::Struct(_) | Datum::Simd(_) => self.parts().iter().map(Datum::bytes).sum(),
                _ => 0,
            }
    }

    /// The value with each column in it read out.
    fn loaded(&self) -> Result<Self, RunError> {
        Ok(match self {
            Datum::Struct(fields) if self.holds_vector() => {
                Datum::Struct(fields.iter().map(Datum::loaded).collect::<Result<_, _>>()?)
            }
            Datum::Vector(sequence) => {
                let items = sequence.iter().map(|item| item?.loaded()).collect::<Result<_, _>>()?;
                Datum::Vector(Sequence::new(items, Charge::default()))
            }
            _ => self.clone(),
        })
    }

    fn holds_vector(&self) -> bool {
        matches!(self, Datum::Vector(_)) || self.parts().iter().any(Datum::holds_vector)
    }

    /// A row of a state, which holds only scalars and strings and so borrows nothing.
    pub(crate) fn detached(&self) -> Result<Datum<'static>, RunError> {
        Ok(match self {
            Datum::Scalar(literal) => Datum::Scalar(*literal),
            Datum::Str(bytes) => Datum::Str(bytes.clone()),
            Datum::None => Datum::None,
            Datum::Struct(fields) => {
                Datum::Struct(fields.iter().map(Datum::detached).collect::<Result<_, _>>()?)
            }
            _ => return Err(ill_typed()),
        })
    }
}

impl<'a> Sequence<'a> {
    /// These items, which `charge` already counts.
    pub(crate) fn new(items: Vec<Datum<'a>>, charge: Charge) -> Self {
        let all = 0..items.len();
        Sequence::Items(Arc::new((items, charge)), all)
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Sequence::Items(_, range) => range.len(),
            Sequence::Column(column) => column.len(),
        }
    }

    pub(crate) fn get(&self, index: usize) -> Result<Datum<'a>, RunError> {
        match self {
            Sequence::Items(items, range) => {
                items.0[range.clone()].get(index).cloned().ok_or_else(|| ErrorKind::IndexOutOfBounds.into())
            }
            Sequence::Column(column) => {
                column.get(index)?.map_or(Ok(Datum::None), |item| Datum::import(&item))
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Result<Datum<'a>, RunError>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The elements at these positions, which are in bounds.
    pub(crate) fn slice(&self, part: Range<usize>) -> Self {
        match self {
            Sequence::Items(items, range) => {
                Sequence::Items(items.clone(), range.start + part.start..range.start + part.end)
            }
            Sequence::Column(column) => Sequence::Column(Arc::new(column.slice(part.start, part.len()))),
        }
    }
}

impl<'a> Key<'a> {
    /// `None` if the value holds poison.
    pub(crate) fn new(datum: &Datum<'a>) -> Result<Option<Self>, RunError> {
        if datum.holds_poison() { Ok(None) } else { Ok(Some(Key(datum.loaded()?))) }
    }

    pub(crate) fn datum(&self) -> &Datum<'a> {
        &self.0
    }
}

fn compare(left: &Datum<'_>, right: &Datum<'_>) -> Ordering {
    match (left, right) {
        (Datum::Scalar(left), Datum::Scalar(right)) => left.order_key().cmp(&right.order_key()),
        (Datum::Str(left), Datum::Str(right)) => left.cmp(right),
        (Datum::None, Datum::None) => Ordering::Equal,
        (Datum::None, _) => Ordering::Less,
        (_, Datum::None) => Ordering::Greater,
        _ => {
            let (left, right) = (left.parts(), right.parts());
            let mut orders = left.iter().zip(right).map(|(left, right)| compare(left, right));
            orders.find(|order| order.is_ne()).unwrap_or(left.len().cmp(&right.len()))
        }
    }
}

fn hash(datum: &Datum<'_>, hasher: &mut impl Hasher) {
    match datum {
        Datum::Scalar(literal) => literal.order_key().hash(hasher),
        Datum::Str(bytes) => bytes.hash(hasher),
        _ => {
            datum.parts().len().hash(hasher);
            datum.parts().iter().for_each(|part| hash(part, hasher));
        }
    }
}

impl Ord for Key<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

impl PartialOrd for Key<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key<'_> {}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hash(&self.0, hasher);
    }
}

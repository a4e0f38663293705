//! Passes over the integers of a build column, whatever their width.

use arcweld_ir::{Column, Layout, Number, Scalar};

/// The least and the greatest value.
pub type Range = (i128, i128);

/// The range of no values.
pub const EMPTY: Range = (i128::MAX, i128::MIN);

pub fn union(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

/// Evaluates an expression for the slice that a column of integers is, and gives `None` for any other column.
macro_rules! with_integers {
    ($column:expr, |$values:ident| $body:expr) => {
        with_integers!($column, $values, $body, i8, i16, i32, i64, i128, u8, u16, u32, u64)
    };
    ($column:expr, $values:ident, $body:expr, $($ty:ty),*) => {
        None$(.or_else(|| $column.as_slice::<$ty>().map(|$values| $body)))*
    };
}

/// The range of the values that are not NULL.
pub fn range(column: &Column<'_>) -> Option<Range> {
    fn of<T: Copy + Ord + Into<i128>>(values: impl Iterator<Item = T>) -> Range {
        let range = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        range.map_or(EMPTY, |(low, high)| (low.into(), high.into()))
    }
    with_integers!(column, |values| match column.validity() {
        None => of(values.iter().copied()),
        Some(_) => of((0..values.len()).filter(|row| column.is_valid(*row)).map(|row| values[row])),
    })
}

pub fn column_of<T: Number>(values: Vec<T>) -> Option<Column<'static>> {
    let len = values.len();
    Column::new(Layout::Fixed(T::SCALAR), values.into(), 0, len).ok()
}

fn low_word(value: impl Into<i128>) -> i64 {
    value.into() as i64
}

/// The values as `i32` or `i64`, which must hold them.
pub fn narrowed(column: &Column<'static>, to: Scalar) -> Option<Column<'static>> {
    fn convert<T: Number>(column: &Column<'_>, narrow: impl Fn(i64) -> T) -> Option<Column<'static>> {
        let values: Vec<T> =
            with_integers!(column, |values| values.iter().map(|value| narrow(low_word(*value))).collect())?;
        column_of(values)
    }
    let narrow =
        if to == Scalar::I32 { convert(column, |word| word as i32) } else { convert(column, |word| word) }?;
    with_nulls_of(column, narrow)
}

/// `values`, but NULL wherever `source` is.
pub fn with_nulls_of(source: &Column<'static>, values: Column<'static>) -> Option<Column<'static>> {
    match source.validity() {
        Some((bits, offset)) => values.with_validity(bits.clone(), offset).ok(),
        None => Some(values),
    }
}

/// Adds each value times `factor` to its word, with wrapping.
pub fn add_multiples(words: &mut [i64], column: &Column<'_>, factor: i64) -> Option<()> {
    with_integers!(column, |values| {
        for (word, value) in words.iter_mut().zip(values) {
            *word = word.wrapping_add(low_word(*value).wrapping_mul(factor));
        }
    })
}

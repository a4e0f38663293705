//! Tables, each as a short query over `range`.

use super::generator::{Generator, Relation};
use super::values::{Family, Value};

/// A type of column, as an expression that makes a value of it from the small number `#`.
pub type Kind = (&'static str, Family);

pub const KINDS: &[Kind] = &[
    ("(# - 2)::INT", Family::Integer),
    ("(# % 100 - 2)::TINYINT", Family::Integer),
    ("#::INT UNSIGNED", Family::Integer),
    ("# * 1000000007", Family::Integer),
    ("# + 9223372036854775806", Family::Integer),
    ("# * 0.25e0 - 1", Family::Float),
    ("(# * 0.5e0)::REAL", Family::Float),
    ("(['0', '-0', 'NaN', 'inf', '1.5', '-inf', '-2'][# % 7 + 1])::DOUBLE", Family::OddFloat),
    ("(# * 1.25e0 - 5)::DECIMAL(9, 2)", Family::Decimal),
    ("(# * 1e18)::DECIMAL(26, 2)", Family::Decimal),
    ("(# * 9 - 18)::INT::DATE", Family::Date),
    ("arrow_cast(#, 'Utf8')", Family::Text),
    ("arrow_cast(repeat('é', # % 9) || (# / 9), 'Utf8View')", Family::Text),
    ("arrow_cast('a long shared prefix ' || #, 'Utf8View')", Family::Text),
    ("arrow_cast(repeat('1', # % 15), 'LargeUtf8')", Family::Text),
    ("arrow_cast(#::TEXT, 'Dictionary(Int32, Utf8)')", Family::Text),
    ("# % 2 = 0", Family::Boolean),
];

/// How the numbers below `$` are spread over the rows.
const SPREADS: &[&str] = &[
    "value % $",
    "value * 7919 % $",
    "$ / (1 + value * 31 % $)",
    "CASE WHEN value % 4 = 1 THEN value * 13 % $ ELSE 3 END",
    "value / 3",
];

/// Which rows are not NULL. In the last, NULLs start late, and break what the first batches suggest.
const PRESENCES: &[&str] =
    &["", "value % 7 > 2", "value % 5 > 0", "value % 11 = 1", "value < 70 OR value % 2 = 0"];

pub struct Table {
    pub name: String,
    pub query: String,
}

impl Generator {
    pub fn table(&mut self) -> Relation {
        let rows = self.dice.pick(&[2, 0, 1, 9, 30, 30, 90, 90, 90, 300, 300, 300, 1100, 2500]);
        let id = Value { is_unique: true, ..Value::new("value", Family::Integer) };
        let values = [vec![id], self.several(1, 4, Generator::table_column)].concat();
        let (items, columns) = self.name_all(&values);
        let name = self.fresh_name("t");
        self.tables.push(Table { name: name.clone(), query: format!("SELECT {items} FROM range({rows})") });
        self.most_rows = self.most_rows.max(rows);
        Relation { sql: format!("SELECT * FROM {name}"), source: name, columns, rows }
    }

    fn table_column(&mut self) -> Value {
        let (form, family) = self.dice.pick(&self.kinds);
        let count = self.dice.pick(&["3", "12", "70", "1000"]);
        let number = self.dice.construct(SPREADS).replace('$', count);
        let number = match self.dice.construct(PRESENCES) {
            "" => format!("({number})"),
            presence => format!("(CASE WHEN {presence} THEN {number} END)"),
        };
        Value::new(form.replace('#', &number), family)
    }
}

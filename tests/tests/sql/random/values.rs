//! Columns, and expressions over them that cannot fail.

use super::generator::Generator;

/// Types whose values can be compared with each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Integer,
    /// Small multiples of a quarter, whose sums are exact in any order.
    Float,
    /// With NaN, infinities and both zeros. These are only keys: stock's aggregates of them depend on row order.
    OddFloat,
    Decimal,
    Date,
    Text,
    Boolean,
}

#[derive(Clone)]
pub struct Value {
    pub sql: String,
    pub family: Family,
    pub is_unique: bool,
}

impl Value {
    pub fn new(sql: impl Into<String>, family: Family) -> Value {
        Value { sql: sql.into(), family, is_unique: false }
    }
}

pub fn list(values: &[Value]) -> String {
    values.iter().map(|value| value.sql.as_str()).collect::<Vec<_>>().join(", ")
}

impl Family {
    fn literals(self) -> &'static [&'static str] {
        match self {
            Family::Integer => &["1", "0", "3", "10", "60"],
            Family::Float | Family::OddFloat => &["0.25e0", "1.5e0", "12e0"],
            Family::Decimal => &["1.25::DECIMAL(9, 2)", "10::DECIMAL(9, 2)"],
            Family::Date => &["DATE '1970-01-01'", "DATE '1970-03-01'"],
            Family::Text => &["'1'", "'3'", "''", "'a long shared prefix 2'"],
            Family::Boolean => &["true", "false"],
        }
    }

    /// `#` is a column of the family, `$` a literal and `?` a condition.
    fn forms(self) -> &'static [&'static str] {
        match self {
            Family::Integer => {
                &["# % 5", "# + 1", "# / 3", "# - #", "# * #", "coalesce(#, $)", "nullif(#, $)"]
            }
            Family::Float | Family::Decimal => &["# + #", "# - $", "CASE WHEN ? THEN # ELSE $ END"],
            Family::Text => &["substr(#, 1, 2)", "# || #", "upper(#)", "CASE WHEN ? THEN # END"],
            Family::OddFloat | Family::Date => &["coalesce(#, $)", "CASE WHEN ? THEN # END"],
            Family::Boolean => &["NOT #", "?"],
        }
    }
}

impl Generator {
    /// A column of a family, or a literal if there is none.
    pub fn column_of(&mut self, scope: &[Value], family: Family) -> Value {
        let columns: Vec<Value> = scope.iter().filter(|column| column.family == family).cloned().collect();
        if columns.is_empty() { self.literal(family) } else { self.dice.pick(&columns) }
    }

    pub fn literal(&mut self, family: Family) -> Value {
        Value::new(self.dice.pick(family.literals()), family)
    }

    pub fn value_of(&mut self, scope: &[Value], family: Family) -> Value {
        if !self.dice.chance(20) {
            return self.column_of(scope, family);
        }
        let form = self.dice.construct(family.forms());
        Value::new(format!("({})", self.expand(form, scope, family)), family)
    }

    pub fn value(&mut self, scope: &[Value]) -> Value {
        let family = self.dice.pick(scope).family;
        self.value_of(scope, family)
    }

    pub fn expand(&mut self, form: &str, scope: &[Value], family: Family) -> String {
        let fill = |symbol| match symbol {
            '#' => self.column_of(scope, family).sql,
            '$' => self.literal(family).sql,
            '?' => self.condition(scope),
            other => other.to_string(),
        };
        form.chars().map(fill).collect()
    }

    pub fn condition(&mut self, scope: &[Value]) -> String {
        let family = self.dice.pick(scope).family;
        let mut forms = vec!["# > $", "# <= $", "# <> $", "# >= #", "# IS NOT NULL", "# IS DISTINCT FROM $"];
        forms.extend(["(?) OR # IS NULL", "(?) AND # >= $", "# IN ($, $, $)"]);
        match family {
            Family::Integer => {
                forms.extend(["# % 3 <> 1", "# BETWEEN 1 AND 40", "# NOT IN (1, 2, 5, 8, 13)"])
            }
            Family::Text => forms.extend(["# LIKE '%1%'", "# !~ '[27]'"]),
            _ => {}
        }
        let form = self.dice.construct(&forms);
        format!("({})", self.expand(form, scope, family))
    }

    /// A value of each side, of one family.
    pub fn pair(&mut self, left: &[Value], right: &[Value]) -> [Value; 2] {
        let is_shared = |family: &Family| right.iter().any(|column| column.family == *family);
        let shared: Vec<Family> = left.iter().map(|column| column.family).filter(is_shared).collect();
        if shared.is_empty() {
            return [left, right]
                .map(|side| Value::new(format!("({} IS NULL)", self.dice.pick(side).sql), Family::Boolean));
        }
        let family = self.dice.pick(&shared);
        [left, right].map(|side| self.value_of(side, family))
    }

    /// Some of the columns, each once, and at least one.
    pub fn some_of(&mut self, scope: &[Value], most: usize) -> Vec<Value> {
        distinct(self.several(1, most, |this| this.dice.pick(scope)))
    }

    pub fn sort_keys(&mut self, keys: &[Value]) -> String {
        let directions = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"];
        let keys = keys.iter().map(|key| format!("{}{}", key.sql, self.dice.construct(&directions)));
        keys.collect::<Vec<_>>().join(", ")
    }

    /// Keys under which only equal rows tie.
    pub fn total_keys(&mut self, scope: &[Value]) -> Vec<Value> {
        let mut keys = self.several(1, 3, |this| this.dice.pick(scope));
        match scope.iter().find(|column| column.is_unique) {
            Some(unique) => keys.push(unique.clone()),
            None => keys.extend_from_slice(scope),
        }
        distinct(keys)
    }

    /// An order for a limit. Its comments hold keys for stock alone, whose top-k takes one zero for the other.
    pub fn total_order(&mut self, scope: &[Value]) -> String {
        let keys = self.total_keys(scope).into_iter().map(|key| match (key.family, self.sort_keys(&[key])) {
            (Family::OddFloat, key) => format!("{key} /*, 1 / {key} */"),
            (_, key) => key,
        });
        keys.collect::<Vec<_>>().join(", ")
    }
}

pub fn distinct(mut values: Vec<Value>) -> Vec<Value> {
    let mut seen = std::collections::HashSet::new();
    values.retain(|value| seen.insert(value.sql.clone()));
    values
}

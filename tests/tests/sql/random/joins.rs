//! Joins and subqueries.

use super::generator::{Generator, Relation, repeatable};
use super::values::{Family, Value};

/// The most pairs of rows that a join may have to look at.
const MAX_PAIRS: usize = 30_000;

const JOINS: &[&str] = &[
    "JOIN",
    "JOIN",
    "LEFT JOIN",
    "RIGHT JOIN",
    "FULL JOIN",
    "LEFT SEMI JOIN",
    "LEFT ANTI JOIN",
    "RIGHT SEMI JOIN",
    "RIGHT ANTI JOIN",
];

/// `#` and `$` are values of the outer and the inner side, `@` is the inner side, `~` a correlation, and `?` a
/// condition on the outer side. Stock is wrong about a `NOT IN` that is correlated or under `OR`.
const SUBQUERIES: &[&str] = &[
    "EXISTS (SELECT 1 FROM @ WHERE ~)",
    "NOT EXISTS (SELECT 1 FROM @ WHERE ~)",
    "? OR EXISTS (SELECT 1 FROM @ WHERE ~)",
    "? OR NOT EXISTS (SELECT 1 FROM @ WHERE ~)",
    "# IN (SELECT $ FROM @)",
    "# IN (SELECT $ FROM @ WHERE ~)",
    "? OR # IN (SELECT $ FROM @)",
    "# NOT IN (SELECT $ FROM @)",
    "# NOT IN (SELECT $ FROM @ WHERE $ IS NOT NULL)",
    "# >= (SELECT $ FROM @ ORDER BY 1 LIMIT 1)",
    "# < (SELECT max($) FROM @)",
    "# >= (SELECT min($) FROM @ WHERE ~)",
    "2 > (SELECT count($) FROM @ WHERE ~)",
];

/// The other side of a join, and equalities that match its rows.
struct Partner {
    relation: Relation,
    keys: Vec<String>,
    rows: usize,
}

impl Generator {
    fn partner(&mut self, left: &Relation, least_keys: usize) -> Partner {
        let mut right = match self.dice.construct(&["other rows", "other rows", "other rows", "self join"]) {
            "self join" => self.select(&left.columns, &left.source, left.rows),
            _ => self.relation(),
        };
        let mut keys = vec![];
        let unique = right.columns.iter().find(|column| column.is_unique).cloned();
        let is_large = left.rows * right.rows > MAX_PAIRS;
        let is_lookup = self.dice.chance(if is_large { 70 } else { 20 });
        let rows = match unique.filter(|_| is_lookup) {
            Some(key) => {
                keys.push(format!("{} = {}", self.value_of(&left.columns, key.family).sql, key.sql));
                left.rows + right.rows
            }
            None => {
                if is_large {
                    right = self.first_rows(right, MAX_PAIRS.div_ceil(left.rows));
                }
                (left.rows * right.rows / 4).max(left.rows + right.rows)
            }
        };
        let (least, most) =
            if keys.is_empty() { (least_keys, 2) } else { (0, usize::from(self.dice.chance(30))) };
        keys.extend(self.several(least, most, |this| {
            let [left, right] = this.pair(&left.columns, &right.columns);
            format!(
                "({} {} {})",
                left.sql,
                this.dice.construct(&["=", "=", "IS NOT DISTINCT FROM"]),
                right.sql
            )
        }));
        Partner { relation: right, keys, rows }
    }

    fn residual(&mut self, left: &Relation, right: &Relation) -> String {
        let [a, b] = self.pair(&left.columns, &right.columns).map(|value| value.sql);
        match self.dice.construct(&["less", "unequal", "either side", "left side", "right side"]) {
            "less" => format!("{a} < {b}"),
            "unequal" => format!("{a} <> {b}"),
            "either side" => {
                format!("({} OR {})", self.condition(&left.columns), self.condition(&right.columns))
            }
            "left side" => self.condition(&left.columns),
            _ => self.condition(&right.columns),
        }
    }

    pub fn join(&mut self, left: Relation) -> Relation {
        let least_keys = usize::from(!self.dice.chance(30));
        let Partner { relation: right, keys: mut terms, rows } = self.partner(&left, least_keys);
        if self.dice.chance(40) {
            terms.push(self.residual(&left, &right));
        }
        // A volatile condition keeps a join on DataFusion, where it relies on how its inputs are partitioned.
        if self.dice.chance(10) {
            let [a, b] = [&left, &right].map(|side| &side.columns[0].sql);
            terms.push(format!("(random() < 2 OR {a} IS NULL OR {b} IS NULL)"));
        }
        let join =
            if terms.is_empty() { self.dice.construct(&["CROSS JOIN"]) } else { self.dice.construct(JOINS) };
        let (scope, rows) = match join {
            "LEFT SEMI JOIN" | "LEFT ANTI JOIN" => (left.columns, left.rows),
            "RIGHT SEMI JOIN" | "RIGHT ANTI JOIN" => (right.columns, right.rows),
            _ => (repeatable(&[left.columns, right.columns].concat()), rows),
        };
        let on = if terms.is_empty() { String::new() } else { format!(" ON {}", terms.join(" AND ")) };
        let values = self.several(2, 6, |this| this.dice.pick(&scope));
        self.select(&values, &format!("{} {join} {}{on}", left.source, right.source), rows)
    }

    pub fn subquery(&mut self, outer: Relation) -> Relation {
        let Partner { relation: inner, keys: mut terms, .. } = self.partner(&outer, 1);
        let form = self.dice.construct(SUBQUERIES);
        if self.dice.chance(40) && form.contains("EXISTS") {
            terms.push(self.residual(&outer, &inner));
        }
        let mut pair = self.pair(&outer.columns, &inner.columns);
        if pair[0].family == Family::OddFloat && (form.contains("min") || form.contains("max")) {
            pair = pair.map(|value| Value::new(format!("({} > 0)", value.sql), Family::Boolean));
        }
        // Stock is also wrong about `NOT IN` a value that is NULL where its columns are not.
        let makes_nulls = pair[0].sql.contains("nullif") || pair[0].sql.contains("CASE");
        let form = if makes_nulls { form.replace("NOT IN", "IN") } else { form.to_owned() };
        let fill = |symbol| match symbol {
            '#' => pair[0].sql.clone(),
            '$' => pair[1].sql.clone(),
            '@' => inner.source.clone(),
            '~' => terms.join(" AND "),
            '?' => self.condition(&outer.columns),
            other => other.to_string(),
        };
        let condition: String = form.chars().map(fill).collect();
        self.refine(outer, &format!("WHERE {condition}"))
    }
}

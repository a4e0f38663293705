//! Builds a query as a tree of relations. Each has one right answer, as a bag of rows.

use super::dice::Dice;
use super::tables::{KINDS, Kind, Table};
use super::values::{Family, Value, distinct, list};

pub struct Generator {
    pub dice: Dice,
    /// The few types that this case's tables have, so that they have some in common.
    pub kinds: Vec<Kind>,
    pub tables: Vec<Table>,
    /// A bound on the rows of any relation.
    pub most_rows: usize,
    names: usize,
    depth: usize,
}

#[derive(Clone)]
pub struct Relation {
    pub sql: String,
    /// What follows `FROM` to read it.
    pub source: String,
    /// No other relation in its scope has their names.
    pub columns: Vec<Value>,
    /// About the most that it can have.
    pub rows: usize,
}

type Rule = fn(&mut Generator, Relation) -> Relation;

const RULES: &[(&str, Rule)] = &[
    ("filter", Generator::filter),
    ("projection", Generator::projection),
    ("join", Generator::join),
    ("join", Generator::join),
    ("join", Generator::join),
    ("subquery", Generator::subquery),
    ("subquery", Generator::subquery),
    ("aggregate", Generator::aggregate),
    ("aggregate", Generator::aggregate),
    ("aggregate", Generator::aggregate),
    ("window", Generator::window),
    ("window", Generator::window),
    ("sort", Generator::sort),
    ("sort", Generator::sort),
    ("set operation", Generator::set_operation),
    ("rarity", Generator::rarity),
];

impl Generator {
    pub fn new(mut dice: Dice) -> Generator {
        let kinds = (0..3).map(|_| dice.named(KINDS)).collect();
        Generator { dice, kinds, tables: vec![], most_rows: 0, names: 0, depth: 0 }
    }

    pub fn relation(&mut self) -> Relation {
        let start = self.dice.position();
        let percent_derived = [100, 65, 40, 20].get(self.depth).copied().unwrap_or(0);
        self.depth += 1;
        let relation = if self.dice.chance(percent_derived) {
            let ((_, rule), input) = (self.dice.named(RULES), self.relation());
            rule(self, input)
        } else {
            self.table()
        };
        self.depth -= 1;
        self.dice.end_part(start);
        relation
    }

    /// From `least` to `most` items.
    pub fn several<T>(&mut self, least: usize, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut items: Vec<T> = (0..least).map(|_| item(self)).collect();
        loop {
            let start = self.dice.position();
            if !self.dice.chance(if items.len() < most { 60 } else { 0 }) {
                return items;
            }
            items.push(item(self));
            self.dice.end_part(start);
        }
    }

    pub fn fresh_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A select list that gives each value a new name, and the columns that it makes.
    pub fn name_all(&mut self, values: &[Value]) -> (String, Vec<Value>) {
        let rename = |value: &Value| Value { sql: self.fresh_name("c"), ..value.clone() };
        let columns: Vec<Value> = values.iter().map(rename).collect();
        let items =
            values.iter().zip(&columns).map(|(value, column)| format!("{} {}", value.sql, column.sql));
        (items.collect::<Vec<_>>().join(", "), columns)
    }

    pub fn derived(&mut self, sql: String, columns: Vec<Value>, rows: usize) -> Relation {
        self.most_rows = self.most_rows.max(rows);
        Relation { source: format!("({sql}) {}", self.fresh_name("r")), sql, columns, rows }
    }

    /// `SELECT values FROM rest`.
    pub fn select(&mut self, values: &[Value], rest: &str, rows: usize) -> Relation {
        let (items, columns) = self.name_all(values);
        self.derived(format!("SELECT {items} FROM {rest}"), columns, rows)
    }

    /// `SELECT * FROM input clause`.
    pub fn refine(&mut self, input: Relation, clause: &str) -> Relation {
        self.derived(format!("SELECT * FROM {} {clause}", input.source), input.columns, input.rows)
    }

    fn filter(&mut self, input: Relation) -> Relation {
        let clause = format!("WHERE {}", self.condition(&input.columns));
        self.refine(input, &clause)
    }

    fn projection(&mut self, input: Relation) -> Relation {
        let values = self.several(2, 5, |this| this.value(&input.columns));
        self.select(&values, &input.source, input.rows)
    }

    fn sort(&mut self, input: Relation) -> Relation {
        // A subquery's order means nothing without a limit.
        let limits = ["", "LIMIT 1", "LIMIT 7", "LIMIT 150", "LIMIT 20 OFFSET 5", "OFFSET 3"];
        let limit = self.dice.construct(&limits);
        let clause = format!("ORDER BY {} {limit}", self.total_order(&input.columns));
        self.refine(input, &clause)
    }

    pub fn first_rows(&mut self, input: Relation, rows: usize) -> Relation {
        let clause = format!("ORDER BY {} LIMIT {rows}", self.total_order(&input.columns));
        self.refine(Relation { rows, ..input }, &clause)
    }

    fn set_operation(&mut self, left: Relation) -> Relation {
        let right = self.relation();
        let operator = self.dice.construct(&["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"]);
        let pairs = self.several(1, 3, |this| this.pair(&left.columns, &right.columns));
        let [first, second] = [(0, &left), (1, &right)].map(|(side, input)| {
            let values: Vec<Value> = pairs.iter().map(|pair| pair[side].clone()).collect();
            self.select(&repeatable(&values), &input.source, input.rows)
        });
        self.derived(
            format!("{} {operator} {}", first.sql, second.sql),
            first.columns,
            left.rows + right.rows,
        )
    }

    fn rarity(&mut self, input: Relation) -> Relation {
        let mut values = self.some_of(&input.columns, 3);
        match self.dice.construct(&["SELECT DISTINCT", "unordered LIMIT", "unnest"]) {
            "SELECT DISTINCT" => {
                let sql = format!("SELECT DISTINCT {} FROM {}", list(&values), input.source);
                self.derived(sql, values, input.rows)
            }
            "unordered LIMIT" => {
                let some = self.refine(input, "LIMIT 25");
                self.select(&[Value::new("count(*)", Family::Integer)], &some.source, 1)
            }
            _ => {
                values.push(Value::new("unnest([1, 2])", Family::Integer));
                self.select(&repeatable(&distinct(values)), &input.source, input.rows * 2)
            }
        }
    }
}

/// The values, in a relation that may repeat them.
pub fn repeatable(values: &[Value]) -> Vec<Value> {
    values.iter().map(|value| Value::new(&value.sql, value.family)).collect()
}

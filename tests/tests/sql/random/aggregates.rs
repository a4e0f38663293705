//! Aggregates and windows.

use super::generator::{Generator, Relation, repeatable};
use super::values::{Family, Value, distinct, list};

/// Functions whose results are rounded, in a way that depends on the order of rows.
const STATISTICS: &[&str] = &[
    "avg(# % 100)",
    "avg(DISTINCT # % 100)",
    "var_samp(# % 100)",
    "stddev_pop(# % 100)",
    "covar_samp(# % 100, # % 7)",
    "corr(# % 100, # % 7)",
    "median(# % 100)",
];

/// Frames that hold all of a row's peers or none, so that ties do not matter.
const PEER_FRAMES: &[&str] =
    &["", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING", "GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW"];

const ROW_FRAMES: &[&str] = &[
    "ROWS UNBOUNDED PRECEDING",
    "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
];

/// The aggregates that are exact on a family, and the family of each one's result.
fn exact_calls(family: Family) -> Vec<(&'static str, Family)> {
    let mut calls = vec![("count(*)", Family::Integer), ("count(#)", Family::Integer)];
    let others: &[&str] = match family {
        Family::OddFloat => return calls,
        Family::Integer => &["sum(#::BIGINT)", "bit_and(#)", "bit_or(#)", "bit_xor(#)"],
        Family::Float => &["sum(#)"],
        Family::Decimal => &["sum(#)", "avg(#)"],
        Family::Boolean => &["bool_and(#)", "bool_or(#)"],
        Family::Date | Family::Text => &[],
    };
    calls.extend(["min(#)", "max(#)"].iter().chain(others).map(|call| (*call, family)));
    calls
}

impl Generator {
    pub fn aggregate(&mut self, input: Relation) -> Relation {
        let scope = &input.columns;
        let mut keys = vec![];
        if self.dice.chance(80) {
            keys = repeatable(&distinct(self.several(1, 3, |this| this.value(scope))));
        }
        let mut values = keys.clone();
        let (all, mut rows) = (list(&keys), input.rows * 2);
        let grouping = match keys.len() {
            0 => "nothing",
            _ if self.dice.chance(20) => self.dice.construct(&["ROLLUP", "CUBE", "GROUPING SETS"]),
            _ => "keys",
        };
        let clause = match grouping {
            "nothing" => {
                rows = 1;
                String::new()
            }
            "keys" => {
                (values[0].is_unique, rows) = (keys.len() == 1, input.rows);
                format!(" GROUP BY {all}")
            }
            "GROUPING SETS" => {
                format!(" GROUP BY GROUPING SETS (({all}), ({}), ())", self.dice.pick(&keys).sql)
            }
            _ => {
                values.push(Value::new(format!("grouping({})", self.dice.pick(&keys).sql), Family::Integer));
                format!(" GROUP BY {grouping} ({all})")
            }
        };
        values.extend(self.several(1, 4, |this| this.aggregate_call(scope)));
        let having = if self.dice.chance(15) { " HAVING count(*) > 1" } else { "" };
        self.select(&values, &format!("{}{clause}{having}", input.source), rows)
    }

    fn aggregate_call(&mut self, scope: &[Value]) -> Value {
        let filter = if self.dice.chance(20) {
            format!(" FILTER (WHERE {})", self.condition(scope))
        } else {
            String::new()
        };
        if self.dice.chance(20) {
            let form = self.dice.construct(STATISTICS);
            let call = self.expand(form, scope, Family::Integer);
            // No result comes near a step of this, so rounding does not show in what reads it.
            return Value::new(format!("floor({call}{filter} * 100 + 0.3183099e0)"), Family::Float);
        }
        let argument = self.value(scope);
        let mut calls = exact_calls(argument.family);
        match argument.family {
            Family::OddFloat => {}
            Family::Integer | Family::Decimal => {
                calls.extend([
                    ("count(DISTINCT #)", Family::Integer),
                    ("sum(DISTINCT # + 0)", argument.family),
                ]);
            }
            _ => calls.push(("count(DISTINCT #)", Family::Integer)),
        }
        let (form, family) = self.dice.named(&calls);
        Value::new(form.replace('#', &argument.sql) + &filter, family)
    }

    /// Its calls share one order, so equal rows may trade places without changing the bag of results.
    pub fn window(&mut self, input: Relation) -> Relation {
        let scope = &input.columns;
        let mut window = String::new();
        if self.dice.chance(80) {
            window = format!("PARTITION BY {} ", list(&self.some_of(scope, 2)));
        }
        let shape = self.dice.construct(&["no order", "order with ties", "total order", "top of each group"]);
        let order = match shape {
            "no order" => String::new(),
            "order with ties" => {
                let keys = self.some_of(scope, 2);
                format!("ORDER BY {}", self.sort_keys(&keys))
            }
            _ => {
                let keys = self.total_keys(scope);
                format!("ORDER BY {}", self.sort_keys(&keys))
            }
        };
        window += &order;
        if shape == "top of each group" {
            return self.top_of_groups(&input, &window);
        }
        let calls = self.several(1, 3, |this| {
            let argument = this.value(scope);
            let (mut calls, own) = (exact_calls(argument.family), argument.family);
            let ranks = [("rank()", Family::Integer), ("dense_rank()", Family::Integer)];
            let frame = match shape {
                "no order" => "",
                _ if this.dice.chance(50) => {
                    calls = ranks.to_vec();
                    if shape == "total order" {
                        calls.extend([("row_number()", Family::Integer), ("ntile(3)", Family::Integer)]);
                        calls.extend(
                            ["lag(#)", "lead(#, 2)", "lag(#, 3, $)", "first_value(#)"]
                                .map(|call| (call, own)),
                        );
                    }
                    ""
                }
                "total order" => this.dice.construct(ROW_FRAMES),
                _ => this.dice.construct(PEER_FRAMES),
            };
            if frame.contains("BETWEEN") && !frame.contains("UNBOUNDED PRECEDING") {
                // Stock cannot take a row back out of these.
                calls.retain(|(call, _)| !call.starts_with("bit_") && !call.starts_with("bool_"));
            }
            let (form, family) = this.dice.named(&calls);
            let call = form.replace('$', &this.literal(own).sql).replace('#', &argument.sql);
            // Ranks are unsigned, and arithmetic would make decimals of them.
            let cast = if family == Family::Integer && !form.contains('#') { "::BIGINT" } else { "" };
            Value::new(format!("({call} OVER ({window} {frame})){cast}"), family)
        });
        let values = [self.some_of(scope, 4), calls].concat();
        self.select(&values, &input.source, input.rows)
    }

    fn top_of_groups(&mut self, input: &Relation, window: &str) -> Relation {
        let function = self.dice.pick(&["row_number", "rank", "dense_rank"]);
        let ranked = format!("(SELECT *, {function}() OVER ({window}) place FROM {})", input.source);
        let rest = format!("{ranked} WHERE place {}", self.dice.construct(&["= 1", "<= 2", "< 9"]));
        let values = [self.some_of(&input.columns, 4), vec![Value::new("place::BIGINT", Family::Integer)]];
        self.select(&values.concat(), &rest, input.rows)
    }
}

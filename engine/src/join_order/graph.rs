//! Which relations of a region can be joined, and how many rows any set of them yields.

use datafusion::common::JoinType;

use super::cost::Keys;
use super::estimate::{Domain, Planned, Values, bounded};
use super::region::{ColumnId, Condition, Region, columns_of};
use super::selectivity::estimated;

/// Relations, a bit for each.
pub type Set = u64;

/// Guesses at the share of rows with a match that a residual keeps, and at the least that an anti join keeps.
const RESIDUAL_SHARE: f64 = 0.7;
const LEAST_UNMATCHED: f64 = 0.1;
/// How far counts may be off before keys are taken to repeat.
const TOLERANCE: f64 = 1.25;

pub fn members(mut set: Set) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(member)
    })
}

/// The columns that the inner joins make equal to each column, itself among them.
pub fn equal_columns(region: &Region, column: ColumnId) -> Vec<ColumnId> {
    let (mut found, mut next) = (vec![column], 0);
    while let Some(&column) = found.get(next) {
        for &(a, b) in &region.equalities {
            let other = if a == column { b } else { a };
            if (a == column || b == column) && !found.contains(&other) {
                found.push(other);
            }
        }
        next += 1;
    }
    found
}

/// Columns of inner relations that are equal in every row of the result.
pub struct Class {
    pub columns: Vec<ColumnId>,
    pub relations: Set,
    pub domain: Domain,
}

pub struct Residual {
    pub condition: Condition,
    pub relations: Set,
    share: f64,
}

/// What a semi or anti join needs and does.
pub struct Sieve {
    /// The class of each key.
    pub classes: Vec<usize>,
    /// The inner relations that its residuals read.
    reads: Set,
    /// The columns of its own that they read.
    pub width: usize,
    /// The share of rows that it keeps.
    pub share: f64,
    /// The pairs with equal keys, for each row that it tests.
    pub matches: f64,
}

pub struct Graph<'a> {
    pub region: &'a Region,
    pub inputs: &'a [Planned],
    /// By [`ColumnId`].
    pub values: Vec<Values>,
    pub classes: Vec<Class>,
    pub residuals: Vec<Residual>,
    /// For each relation; `None` for an inner one.
    pub sieves: Vec<Option<Sieve>>,
    /// The inner relations, the largest table first.
    by_size: Vec<usize>,
    /// How many columns of the result each relation has.
    widths: Vec<usize>,
}

impl<'a> Graph<'a> {
    pub fn new(region: &'a Region, inputs: &'a [Planned]) -> Graph<'a> {
        let mut by_size: Vec<usize> =
            (0..inputs.len()).filter(|at| region.relations[*at].test.is_none()).collect();
        by_size.sort_by(|a, b| inputs[*b].unfiltered_rows.total_cmp(&inputs[*a].unfiltered_rows));
        let mut graph = Graph {
            region,
            inputs,
            values: inputs.iter().flat_map(|input| input.columns.clone()).collect(),
            classes: Vec::new(),
            residuals: Vec::new(),
            sieves: Vec::new(),
            by_size,
            widths: vec![0; inputs.len()],
        };
        region.output.iter().for_each(|column| graph.widths[region.locate(*column).0] += 1);
        region.equalities.iter().for_each(|(column, _)| _ = graph.class_of(*column));
        for condition in &region.residuals {
            let (relations, share) =
                (graph.set_of(&columns_of(condition)), estimated(condition, &graph.values));
            graph.residuals.push(Residual { condition: condition.clone(), relations, share });
        }
        graph.sieves = (0..inputs.len()).map(|relation| graph.sieve(relation)).collect();
        graph
    }

    pub fn set_of(&self, columns: &[ColumnId]) -> Set {
        columns.iter().fold(0, |set, column| set | 1 << self.region.locate(*column).0)
    }

    fn class_of(&mut self, column: ColumnId) -> usize {
        self.classes.iter().position(|class| class.columns.contains(&column)).unwrap_or_else(|| {
            let columns = equal_columns(self.region, column);
            let domain = Domain::shared(columns.iter().map(|column| self.values[*column].domain));
            self.classes.push(Class { relations: self.set_of(&columns), columns, domain });
            self.classes.len() - 1
        })
    }

    fn sieve(&mut self, relation: usize) -> Option<Sieve> {
        let (region, input) = (self.region, &self.inputs[relation]);
        let (test, own) = (region.relations[relation].test.as_ref()?, &region.relations[relation].columns);
        let classes: Vec<usize> = test.keys.iter().map(|(outer, _)| self.class_of(*outer)).collect();
        let domains = test.keys.iter().zip(&classes).map(|((_, own), class)| {
            Domain::shared([self.values[*own].domain, self.classes[*class].domain].into_iter()).size()
        });
        let outer = &self.inputs[region.locate(test.keys[0].0).0];
        let domain = combined(domains, outer.unfiltered_rows.max(input.rows));
        let found = (input.distinct(test.keys.iter().map(|(_, key)| key - own.start)) / domain).min(1.0);
        let found = if test.residuals.is_empty() { found } else { found * RESIDUAL_SHARE };
        let read: Vec<ColumnId> = test.residuals.iter().flat_map(columns_of).collect();
        Some(Sieve {
            classes,
            reads: self.set_of(&read) & !(1 << relation),
            width: read.iter().filter(|column| own.contains(column)).count(),
            share: if test.join_type == JoinType::RightSemi {
                found
            } else {
                (1.0 - found).max(LEAST_UNMATCHED)
            },
            matches: input.rows / domain,
        })
    }

    /// The sieve, if the set is nothing else.
    pub fn as_sieve(&self, set: Set) -> Option<&Sieve> {
        self.sieves[set.trailing_zeros() as usize].as_ref().filter(|_| set.is_power_of_two())
    }

    pub fn can_test(&self, sieve: &Sieve, set: Set) -> bool {
        sieve.reads & !set == 0 && sieve.classes.iter().all(|class| self.classes[*class].relations & set != 0)
    }

    /// The classes that join two sets.
    pub fn links(&self, a: Set, b: Set) -> impl Iterator<Item = &Class> + Clone {
        self.classes.iter().filter(move |class| class.relations & a != 0 && class.relations & b != 0)
    }

    pub fn width(&self, set: Set) -> usize {
        members(set).map(|relation| self.widths[relation]).sum()
    }

    /// The rows of a set that has an inner relation, whatever the order of its joins.
    pub fn rows(&self, set: Set) -> f64 {
        let sieves = members(set).filter_map(|relation| Some(self.sieves[relation].as_ref()?.share));
        let residuals = self.residuals.iter().filter(|residual| residual.relations & !set == 0);
        let share: f64 = sieves.chain(residuals.map(|residual| residual.share)).product();
        bounded(share * self.joined(set, |input| input.rows))
    }

    /// The rows with equal keys, if each inner relation has so many.
    pub fn joined(&self, set: Set, rows_of: fn(&Planned) -> f64) -> f64 {
        let (mut rows, mut earlier) = (1.0, 0);
        for &relation in self.by_size.iter().filter(|relation| set & 1 << **relation != 0) {
            let (input, links) = (&self.inputs[relation], self.links(earlier, 1 << relation));
            // Columns that all join one other relation are a compound key, and far from independent.
            let is_compound = links.clone().fold(earlier, |common, class| common & class.relations) != 0;
            let most = if is_compound { input.unfiltered_rows } else { f64::MAX };
            rows =
                (rows * rows_of(input) / combined(links.map(|class| class.domain.size()), most)).min(1e200);
            earlier |= 1 << relation;
        }
        rows
    }

    /// Whether a set of so many `rows` has each value of these classes once.
    pub fn keys<'c>(&self, set: Set, rows: f64, classes: impl Iterator<Item = &'c Class> + Clone) -> Keys {
        let is_keyed = |relation: usize| {
            let own = classes.clone().filter(|class| class.relations & 1 << relation != 0);
            let (input, domain) =
                (&self.inputs[relation], own.map(|class| class.domain.size()).product::<f64>());
            input.unfiltered_rows <= domain * TOLERANCE && rows <= input.rows * TOLERANCE
        };
        if members(set).any(is_keyed) { Keys::Unique } else { Keys::Repeated }
    }
}

/// The values that several columns of a table have between them.
fn combined(domains: impl Iterator<Item = f64> + Clone, rows: f64) -> f64 {
    domains.clone().product::<f64>().min(domains.fold(rows, f64::max))
}

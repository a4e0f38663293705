//! Takes from a `GROUP BY` the strings that another key decides, and joins them back to the groups.
//!
//! ```sql
//! SELECT id, name, sum(price) FROM customer JOIN sale ON id = buyer GROUP BY id, name
//! -- becomes, if no two customers have one id
//! SELECT id, name, total
//! FROM (SELECT id, sum(price) AS total FROM customer JOIN sale ON id = buyer GROUP BY id) JOIN customer USING (id)
//! ```

use datafusion::common::{JoinType, Result};

use super::assemble::{hash_join, project};
use super::graph::equal_columns;
use super::grouped::{Grouped, Stored, column_of};
use super::region::{ColumnId, Region};
use crate::plan::StockNode;

/// `None` if there are no such strings. `largest_rows` counts those of the largest table under the aggregate.
pub fn drop_dependents(
    grouped: &Grouped,
    largest_rows: impl Fn() -> Result<usize>,
) -> Result<Option<StockNode>> {
    let input = grouped.first.input();
    let has_strings = grouped.keys.iter().any(|key| input.schema().field(*key).data_type().is_string());
    if !(has_strings && Region::starts_at(input)) {
        return Ok(None);
    }
    let region = Region::of(input)?;
    let stored = |column: ColumnId| {
        let (relation, index) = region.locate(column);
        Stored::behind(&region.relations[relation].node, index).map(|stored| (relation, stored))
    };
    for deciding in &grouped.keys {
        for (table, id) in equal_columns(&region, region.output[*deciding]).into_iter().filter_map(stored) {
            // For each key, the table's column if it depends on the deciding one.
            let dependent = |key: &usize| {
                let own =
                    stored(region.output[*key]).filter(|(relation, _)| *relation == table && key != deciding);
                own.map(|(_, own)| own.column)
            };
            let dependents: Vec<Option<usize>> = grouped.keys.iter().map(dependent).collect();
            let pays = dependents.iter().flatten().any(|column| id.scan.has_plain_strings(*column))
                && 2 * id.scan.table_rows() <= largest_rows()?;
            if pays && id.scan.is_unique(id.column) {
                return joined_back(grouped, *deciding, id, &dependents);
            }
        }
    }
    Ok(None)
}

fn joined_back(
    grouped: &Grouped,
    deciding: usize,
    id: Stored,
    dependents: &[Option<usize>],
) -> Result<Option<StockNode>> {
    let kept = grouped.keys.iter().zip(dependents).filter(|(_, dependent)| dependent.is_none());
    let kept: Vec<usize> = kept.map(|(key, _)| *key).collect();
    let groups = grouped.regrouped(grouped.first.input(), &kept, |column| column)?;
    let (schema, fetched) =
        (id.node.schema(), [id.column].into_iter().chain(dependents.iter().flatten().copied()));
    let table = project(id.node, fetched.map(|column| (column, &schema.fields()[column])))?;
    let (width, position) =
        (groups.schema().fields().len(), kept.iter().take_while(|key| **key != deciding).count());
    let on = vec![(column_of(&groups, position), column_of(&table, 0))];
    let joined = hash_join(groups, table, on, JoinType::Inner).build_exec()?;

    let (mut of_groups, mut of_table) = (0..width, width + 1..);
    let keys =
        dependents.iter().filter_map(|own| if own.is_some() { of_table.next() } else { of_groups.next() });
    let values = keys.chain(kept.len()..width).map(|column| column_of(&joined, column)).collect();
    grouped.stand_in(joined, values)
}

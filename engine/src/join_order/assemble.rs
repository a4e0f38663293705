//! Makes the operators for a tree of joins.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{JoinSide, JoinType, Result, internal_datafusion_err};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, JoinOn, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::estimate::{Planned, Superset, Values, bounded};
use super::graph::{Graph, Set, equal_columns, members};
use super::offers::{keys_of, pays};
use super::region::{ColumnId, Condition, Test, columns_of, map_columns};
use super::search::{Tree, cheapest};
use crate::plan::StockNode;

/// The cheapest plan for a region, whose columns get the names in `schema`.
pub fn assemble(graph: &Graph, schema: &Schema) -> Result<Planned> {
    let tree =
        cheapest(graph).ok_or_else(|| internal_datafusion_err!("a region of joins is not connected"))?;
    let output = &graph.region.output;
    let part = Assembly { graph, fields: distinct_fields(graph) }.part(&tree, output)?;
    let picks = output.iter().map(|column| part.position(*column));
    Ok(Planned {
        node: project(&part.node, picks.zip(schema.fields()))?,
        rows: tree.rows,
        unfiltered_rows: bounded(graph.joined(tree.set, |input| input.unfiltered_rows)).max(tree.rows),
        columns: output.iter().map(|column| values_after(graph, *column)).collect(),
    })
}

/// A column's values, once it has been joined.
fn values_after(graph: &Graph, column: ColumnId) -> Values {
    let values = graph.values[column].clone();
    let Some(class) = graph.classes.iter().find(|class| class.columns.contains(&column)) else {
        return values;
    };
    let supersets = class.columns.iter().filter_map(|column| graph.values[*column].superset.as_ref());
    Values { domain: class.domain, superset: Superset::smallest(supersets), ..values }
}

/// A field for each column, no two with one name: DataFusion finds columns by name when it pushes a filter down.
fn distinct_fields(graph: &Graph) -> Vec<FieldRef> {
    let mut names = HashSet::new();
    let all = graph.inputs.iter().flat_map(|input| input.node.schema().fields().to_vec());
    let rename = |(column, mut field): (ColumnId, FieldRef)| {
        while !names.insert(field.name().clone()) {
            field = Arc::new(field.as_ref().clone().with_name(format!("{}_{column}", field.name())));
        }
        field
    };
    all.enumerate().map(rename).collect()
}

/// These columns of `input`, under the names of these fields.
pub fn project<'a>(
    input: &StockNode,
    picks: impl Iterator<Item = (usize, &'a FieldRef)>,
) -> Result<StockNode> {
    let (schema, picks) = (input.schema(), picks.collect::<Vec<_>>());
    let is_kept = |(at, (pick, field)): (usize, &(usize, &FieldRef))| {
        at == *pick && schema.field(at).name() == field.name()
    };
    if picks.len() == schema.fields().len() && picks.iter().enumerate().all(is_kept) {
        return Ok(input.clone());
    }
    let items = picks.into_iter().map(|(pick, field)| {
        (
            Arc::new(Column::new(schema.field(pick).name(), pick)) as Arc<dyn PhysicalExpr>,
            field.name().clone(),
        )
    });
    Ok(Arc::new(ProjectionExec::try_new(items, input.clone())?))
}

/// One table serves all partitions, so there is no call for an exchange.
pub fn hash_join(build: StockNode, probe: StockNode, on: JoinOn, join_type: JoinType) -> HashJoinExecBuilder {
    HashJoinExecBuilder::new(build, probe, on, join_type).with_partition_mode(PartitionMode::CollectLeft)
}

/// A column of the build side, and one of the probe side.
type Key = (ColumnId, ColumnId);

/// The operator for a subtree, and the columns that it yields.
struct Part {
    node: StockNode,
    columns: Vec<ColumnId>,
}

impl Part {
    fn find(&self, column: ColumnId) -> Option<usize> {
        self.columns.iter().position(|own| *own == column)
    }

    fn position(&self, column: ColumnId) -> usize {
        self.find(column).expect("a part yields the columns that were asked of it")
    }
}

/// The conditions of one join.
struct Conditions {
    join_type: JoinType,
    keys: Vec<Key>,
    residuals: Vec<Condition>,
}

struct Assembly<'a> {
    graph: &'a Graph<'a>,
    /// By [`ColumnId`].
    fields: Vec<FieldRef>,
}

impl Assembly<'_> {
    /// A part that yields at least the `wanted` columns.
    fn part(&self, tree: &Tree, wanted: &[ColumnId]) -> Result<Part> {
        let Some((build, probe)) = &tree.sides else {
            let relation = tree.set.trailing_zeros() as usize;
            let (start, columns) =
                (self.graph.region.relations[relation].columns.start, BTreeSet::from_iter(wanted));
            let picks = columns.iter().map(|column| (*column - start, &self.fields[**column]));
            let node = project(&self.graph.inputs[relation].node, picks)?;
            return Ok(Part { node, columns: columns.into_iter().copied().collect() });
        };
        let Conditions { join_type, keys, residuals } = self.conditions(build, probe);
        let residual = conjunction_opt(residuals);
        let read: BTreeSet<ColumnId> = residual.iter().flat_map(columns_of).collect();
        let keyed = keys.iter().flat_map(|(build, probe)| [build, probe]);
        let needed: BTreeSet<ColumnId> = wanted.iter().chain(&read).chain(keyed).copied().collect();
        let side = |tree: &Tree| {
            let own = needed.iter().copied().filter(|column| self.is_in(*column, tree.set));
            self.part(tree, &own.collect::<Vec<_>>())
        };
        let screen =
            (join_type == JoinType::Inner && keys.len() > 1).then(|| self.screen(&keys, build, probe));
        let (build, mut probe) = (side(build)?, side(probe)?);
        if let Some(((built, probing), superset)) = screen.flatten() {
            let table = keys_of(&superset, &self.fields[built])?.node;
            let key = self.column(probing, probe.position(probing));
            let on = vec![(Arc::new(self.column(built, 0)) as _, Arc::new(key) as _)];
            probe.node = hash_join(table, probe.node, on, JoinType::RightSemi).build_exec()?;
        }

        let mut columns = Vec::new();
        wanted.iter().for_each(|column| columns.extend((!columns.contains(column)).then_some(*column)));
        let first_probed = if join_type == JoinType::Inner { build.columns.len() } else { 0 };
        let place =
            |column: &ColumnId| build.find(*column).unwrap_or_else(|| first_probed + probe.position(*column));
        let projection = columns.iter().map(place).collect();
        let key = |part: &Part, column| {
            Arc::new(self.column(column, part.position(column))) as Arc<dyn PhysicalExpr>
        };
        let on = keys.into_iter().map(|(a, b)| (key(&build, a), key(&probe, b))).collect();
        let filter = residual.map(|residual| self.filter(&residual, read, &build, &probe)).transpose()?;
        let join = hash_join(build.node, probe.node, on, join_type)
            .with_filter(filter)
            .with_projection(Some(projection));
        Ok(Part { node: join.build_exec()?, columns })
    }

    /// A key of several columns is hashed, which takes far longer than a test of one in a bitmap. This finds a part
    /// of it whose values come from a small filtered table, to test first.
    fn screen(&self, keys: &[Key], build: &Tree, probe: &Tree) -> Option<(Key, Superset)> {
        keys.iter().find_map(|&(built, probing)| {
            let equal = equal_columns(self.graph.region, built)
                .into_iter()
                .filter(|column| self.is_in(*column, build.set));
            let superset =
                Superset::smallest(equal.filter_map(|column| self.graph.values[column].superset.as_ref()))?;
            let (relation, index) = self.graph.region.locate(probing);
            let is_worth = superset.table.unfiltered_rows < probe.rows
                && pays(&superset, &self.graph.inputs[relation], index);
            is_worth.then_some(((built, probing), superset))
        })
    }

    fn column(&self, column: ColumnId, index: usize) -> Column {
        Column::new(self.fields[column].name(), index)
    }

    fn is_in(&self, column: ColumnId, set: Set) -> bool {
        self.graph.set_of(&[column]) & set != 0
    }

    fn filter(
        &self,
        residual: &Condition,
        read: BTreeSet<ColumnId>,
        build: &Part,
        probe: &Part,
    ) -> Result<JoinFilter> {
        let mut read = Vec::from_iter(read);
        read.sort_by_key(|column| build.find(*column).is_none());
        let source = |column: &ColumnId| match build.find(*column) {
            Some(index) => ColumnIndex { index, side: JoinSide::Left },
            None => ColumnIndex { index: probe.position(*column), side: JoinSide::Right },
        };
        let renumber = |column: &Column| {
            self.column(column.index(), read.iter().take_while(|other| **other != column.index()).count())
        };
        let schema = Schema::new(read.iter().map(|column| self.fields[*column].clone()).collect::<Vec<_>>());
        Ok(JoinFilter::new(
            map_columns(residual, renumber)?,
            read.iter().map(source).collect(),
            Arc::new(schema),
        ))
    }

    fn conditions(&self, build: &Tree, probe: &Tree) -> Conditions {
        if let Some((test, keys)) = self.test(build, probe) {
            return Conditions { join_type: test.join_type, keys, residuals: test.residuals.clone() };
        }
        if let Some((test, keys)) = self.test(probe, build) {
            let keys = keys.into_iter().map(|(own, outer)| (outer, own)).collect();
            return Conditions { join_type: test.join_type.swap(), keys, residuals: test.residuals.clone() };
        }
        let mut keys = Vec::new();
        for class in self.graph.links(build.set, probe.set) {
            let [built, probing] = [build, probe].map(|side| self.unequated(&class.columns, side));
            keys.extend(probing.iter().map(|column| (built[0], *column)));
            keys.extend(built[1..].iter().map(|column| (*column, probing[0])));
        }
        // A join below has the residuals that its relations are enough for.
        let has = |side: &Tree, relations: Set| relations & !side.set == 0 && self.has_inner_join(side);
        let residuals = self.graph.residuals.iter().filter(|residual| {
            let relations = residual.relations;
            relations & !(build.set | probe.set) == 0 && !has(build, relations) && !has(probe, relations)
        });
        let residuals = residuals.map(|residual| residual.condition.clone()).collect();
        Conditions { join_type: JoinType::Inner, keys, residuals }
    }

    fn has_inner_join(&self, tree: &Tree) -> bool {
        members(tree.set).filter(|relation| self.graph.sieves[*relation].is_none()).count() > 1
    }

    /// If `subquery` is that of a semi or anti join, its test, and its keys each with a column of `outer`.
    fn test(&self, subquery: &Tree, outer: &Tree) -> Option<(&Test, Vec<(ColumnId, ColumnId)>)> {
        let sieve = self.graph.as_sieve(subquery.set)?;
        let test = self.graph.region.relations[subquery.set.trailing_zeros() as usize].test.as_ref()?;
        let keys = test.keys.iter().zip(&sieve.classes);
        let keys = keys
            .map(|((_, own), class)| (*own, self.unequated(&self.graph.classes[*class].columns, outer)[0]));
        Some((test, keys.collect()))
    }

    /// The columns of a class in a tree, with just one for those that its joins have made equal. That one is from
    /// the probe side, so that a key can be tested as early as the scan.
    fn unequated(&self, class: &[ColumnId], tree: &Tree) -> Vec<ColumnId> {
        let Some((build, probe)) = &tree.sides else {
            return class.iter().copied().filter(|column| self.is_in(*column, tree.set)).collect();
        };
        match [build, probe].map(|side| self.unequated(class, side)) {
            [built, probing] if built.is_empty() || probing.is_empty() => [built, probing].concat(),
            [_, probing] => vec![probing[0]],
        }
    }
}

//! Finds a cheap tree of joins: the cheapest of all for a few relations, and a greedy one for more.

use std::rc::Rc;

use super::cost::{Build, Keys};
use super::graph::{Graph, Set};

/// The search of all trees looks at 3 to the power of this many pairs of sets.
const MAX_EXHAUSTIVE: usize = 9;

pub struct Tree {
    pub set: Set,
    pub rows: f64,
    cost: f64,
    /// The side that is built and the side that probes. `None` for one relation.
    pub sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

/// `None` only if the relations are not connected, which those of a region are.
pub fn cheapest(graph: &Graph) -> Option<Rc<Tree>> {
    let leaf = |relation: usize| Tree {
        set: 1 << relation,
        rows: graph.inputs[relation].rows,
        cost: 0.0,
        sides: None,
    };
    let leaves: Vec<Rc<Tree>> = (0..graph.inputs.len()).map(leaf).map(Rc::new).collect();
    if leaves.len() <= MAX_EXHAUSTIVE { exhaustive(graph, leaves) } else { greedy(graph, leaves) }
}

fn exhaustive(graph: &Graph, leaves: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << leaves.len()];
    for leaf in leaves {
        best[leaf.set as usize] = Some(leaf.clone());
    }
    for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
        let mut rows = None;
        let parts = std::iter::successors(Some((set - 1) & set), |part| Some(part.checked_sub(1)? & set));
        let trees = parts.filter_map(|part| {
            let (build, probe) = (best[part].as_ref()?, best[set ^ part].as_ref()?);
            join(graph, build, probe, || *rows.get_or_insert_with(|| graph.rows(set as Set)))
        });
        best[set] = trees.min_by(|a, b| a.cost.total_cmp(&b.cost)).map(Rc::new);
    }
    best.pop()?
}

/// Each round makes the join that shrinks its larger side the most, so that filters reach the large tables first.
fn greedy(graph: &Graph, mut trees: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
    let candidate = |a: &Rc<Tree>, b: &Rc<Tree>| {
        let both =
            [(a, b), (b, a)].map(|(build, probe)| join(graph, build, probe, || graph.rows(a.set | b.set)));
        let tree = both.into_iter().flatten().min_by(|a, b| a.cost.total_cmp(&b.cost))?;
        Some((tree.rows / a.rows.max(b.rows), Rc::new(tree)))
    };
    let pairs = trees.iter().enumerate().flat_map(|(at, a)| trees[..at].iter().map(move |b| (a, b)));
    let mut candidates: Vec<(f64, Rc<Tree>)> = pairs.filter_map(|(a, b)| candidate(a, b)).collect();
    while trees.len() > 1 {
        let joined = candidates.iter().min_by(|a, b| a.0.total_cmp(&b.0))?.1.clone();
        trees.retain(|tree| tree.set & joined.set == 0);
        candidates.retain(|(_, tree)| tree.set & joined.set == 0);
        candidates.extend(trees.iter().filter_map(|tree| candidate(tree, &joined)));
        trees.push(joined);
    }
    trees.pop()
}

/// The join of two trees, if it has a key.
fn join(graph: &Graph, build: &Rc<Tree>, probe: &Rc<Tree>, rows: impl FnOnce() -> f64) -> Option<Tree> {
    let table = |keys| Build { rows: build.rows, width: graph.width(build.set), keys };
    let (rows, cost) = match (graph.as_sieve(build.set), graph.as_sieve(probe.set)) {
        (Some(sieve), None) if graph.can_test(sieve, probe.set) => {
            // Without a residual, the table is a set of keys, and a test is all that there is to a probe.
            let (keys, matches) = match sieve.width {
                0 => (Keys::Unique, 0.0),
                _ if sieve.matches <= 1.0 => (Keys::Unique, probe.rows * sieve.matches),
                _ => (Keys::Repeated, probe.rows),
            };
            (rows(), Build { rows: build.rows, width: sieve.width, keys }.join(probe.rows, matches))
        }
        (None, Some(sieve)) if graph.can_test(sieve, build.set) => {
            let keys =
                graph.keys(build.set, build.rows, sieve.classes.iter().map(|class| &graph.classes[*class]));
            (rows(), table(keys).marking_join(probe.rows, build.rows * sieve.matches))
        }
        (None, None) => {
            let links = graph.links(build.set, probe.set);
            links.clone().next()?;
            let rows = rows();
            (rows, table(graph.keys(build.set, build.rows, links)).join(probe.rows, rows))
        }
        _ => return None,
    };
    let sides = Some((build.clone(), probe.clone()));
    Some(Tree { set: build.set | probe.set, rows, cost: cost + build.cost + probe.cost, sides })
}

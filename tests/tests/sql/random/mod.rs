//! Random queries give stock DataFusion's answers, on every tier and under any settings.
//!
//! `ARCWELD_SEED` is the first seed, and `ARCWELD_CASES` the least number of cases.

mod aggregates;
mod case;
mod dice;
mod generator;
mod joins;
mod tables;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use self::case::{Case, Verdict};
use self::dice::Dice;
use crate::support::setting;

/// Past its count, a run looks through this many seeds for cases that hold what it has not covered.
const SEEDS_TO_COVER: usize = 2000;
const MAX_SHRINK_RUNS: usize = 300;
const MAX_FAILURES: usize = 5;

/// What some stage must have held, each with SQL that may lead to it.
const IN_PLANS: &[(&str, &str)] = &[
    ("[Filter", "WHERE"),
    ("[Projection", "SELECT"),
    ("[Aggregate", "GROUP BY"),
    ("[Sort:", "ORDER BY"),
    ("TopK", "LIMIT"),
    ("WindowAgg:", " OVER "),
    ("[GroupLimit", "place"),
    ("[CrossJoin", "CROSS JOIN"),
    ("[NestedLoopJoin", " JOIN"),
    ("[SortMergeJoin", "prefer_hash_join"),
    ("join_type=Inner", " JOIN"),
    ("join_type=Left,", "LEFT JOIN"),
    ("join_type=Right,", "RIGHT JOIN"),
    ("join_type=Full", "FULL JOIN"),
    ("join_type=LeftSemi", "SEMI JOIN"),
    ("join_type=RightSemi", "SEMI JOIN"),
    ("join_type=LeftAnti", "ANTI JOIN"),
    ("join_type=RightAnti", "ANTI JOIN"),
    ("Mark,", "OR EXISTS"),
    (STOCK_ABOVE, "random()"),
    (STOCK_BELOW, "random()"),
];
const STOCK_ABOVE: &str = "a stock operator above a stage";
const STOCK_BELOW: &str = "a stock operator below a stage";

/// What has been in a case that ran compiled code and was compared.
struct Coverage {
    wanted: BTreeSet<&'static str>,
    seen: BTreeSet<&'static str>,
}

impl Coverage {
    fn new() -> Coverage {
        Coverage { wanted: IN_PLANS.iter().map(|(part, _)| *part).collect(), seen: BTreeSet::new() }
    }

    fn add(&mut self, dice: &Dice, plan: &str) {
        self.seen.extend(&dice.chosen);
        let is_stage = |line: &str| line.trim_start().starts_with("ArcweldExec");
        let is_stock = |line: &str| line.trim_start().starts_with("ArcweldFallback");
        let depth = |line: &str| line.len() - line.trim_start().len();
        let mut ancestors: Vec<&str> = vec![];
        for line in plan.lines() {
            ancestors.retain(|ancestor| depth(ancestor) < depth(line));
            if is_stage(line) {
                self.seen.extend(IN_PLANS.iter().map(|(part, _)| *part).filter(|part| line.contains(part)));
                self.seen.extend(ancestors.iter().any(|above| is_stock(above)).then_some(STOCK_ABOVE));
            } else if is_stock(line) {
                self.seen.extend(ancestors.iter().any(|above| is_stage(above)).then_some(STOCK_BELOW));
            }
            ancestors.push(line);
        }
    }

    fn may_grow_by(&self, case: &Case) -> bool {
        let query = case.to_string();
        !case.dice.chosen.is_subset(&self.seen)
            || IN_PLANS.iter().any(|(part, sql)| !self.seen.contains(part) && query.contains(sql))
    }

    fn missing(&self) -> Vec<&'static str> {
        self.wanted.difference(&self.seen).copied().collect()
    }
}

/// The shortest failing case that a bounded search finds, with its fault.
async fn shrink(mut case: Case, mut fault: String) -> (Case, String) {
    let mut tried = BTreeSet::new();
    'smaller: loop {
        let length = case.to_string().len();
        for tape in case.dice.simpler_tapes() {
            let candidate = Case::new(Dice::replaying(tape));
            let text = candidate.to_string();
            if text.len() < length
                && tried.len() < MAX_SHRINK_RUNS
                && tried.insert(text)
                && let Verdict::Differs(difference) = candidate.judge().await
            {
                (case, fault) = (candidate, difference);
                continue 'smaller;
            }
        }
        return (case, fault);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn random_queries_give_the_stock_answers() {
    let (first_seed, least_cases) = (setting("ARCWELD_SEED", 0), setting("ARCWELD_CASES", 50) as usize);
    let (mut coverage, mut voids) = (Coverage::new(), BTreeMap::new());
    let (mut cases, mut compiled, mut failures) = (0, 0, vec![]);
    for seed in (first_seed..).take(least_cases.max(SEEDS_TO_COVER)) {
        let case = Case::new(Dice::seeded(seed));
        coverage.wanted.extend(&case.dice.offered);
        if failures.len() == MAX_FAILURES {
            break;
        } else if cases >= least_cases && !(failures.is_empty() && coverage.may_grow_by(&case)) {
            continue;
        }
        cases += 1;
        match case.judge().await {
            Verdict::Agrees(None) => {}
            Verdict::Agrees(Some(plan)) => {
                compiled += 1;
                coverage.add(&case.dice, &plan);
            }
            Verdict::Void(reason) => drop(voids.insert(seed, reason)),
            Verdict::Differs(fault) => {
                let (case, fault) = shrink(case, fault).await;
                println!("-- ARCWELD_SEED={seed}: {}\n{case}", fault.replace('\n', "\n-- "));
                failures.push(seed);
            }
        }
    }
    for (seed, reason) in &voids {
        println!("seed {seed} is void: {:.200}", reason.replace('\n', " "));
    }
    println!("{cases} cases: {compiled} ran compiled code, and {} are void", voids.len());
    assert!(failures.is_empty(), "seeds {failures:?} fail, as the SQL above shows");
    assert!(coverage.missing().is_empty(), "never compared: {:?}", coverage.missing());
    assert!(compiled * 3 >= cases * 2, "too few cases ran compiled code");
}

//! `AND`, `OR`, `COALESCE` and `CASE` of any length, as IR of little depth.

use arcweld_ir::{BinaryOp, Expr, Kind, LazyOp, Op, build};

use super::operand::{Operand, resized, union, working_type};
use super::scope::Scope;

/// The most terms or arms that nest in one another.
const RUN: usize = 16;

/// A bound on the depth that a form of so many arguments adds.
pub(super) fn nesting(arguments: usize) -> usize {
    arguments.min(RUN) + 2 * arguments.max(1).ilog2() as usize + 4
}

/// `op` between one or more terms. Regrouping changes neither the result nor which terms run.
pub(super) fn chain(op: LazyOp, mut terms: Vec<Expr>) -> Expr {
    if terms.len() > RUN {
        let later = terms.split_off(terms.len() / 2);
        return chain(op, terms).lazy(op, chain(op, later));
    }
    let first = terms.remove(0);
    terms.into_iter().fold(first, |left, right| left.lazy(op, right))
}

/// The first of one or more terms that is not none.
pub(super) fn coalesce(terms: impl Iterator<Item = Operand>) -> Operand {
    let mut reachable = vec![];
    for term in terms {
        let is_last = !term.expr.ty().is_optional();
        reachable.push(term);
        if is_last {
            break;
        }
    }
    one_of(&reachable, |terms| chain(LazyOp::Coalesce, terms))
}

/// The result for the first condition that holds, or else the last result.
pub(super) fn case(conditions: Vec<Expr>, results: Vec<Operand>, scope: &mut Scope) -> Operand {
    one_of(&results, |mut results| {
        if results.iter().any(|result| result.ty().is_optional()) {
            results = results.into_iter().map(Expr::optional).collect();
        }
        if conditions.len() <= RUN {
            return first_match(&conditions, &results);
        }
        // Runs of conditions find the number of the arm, and a binary search finds its result.
        let no_arm = build::literal(conditions.len() as i32);
        let mut arm = no_arm.clone();
        for (run, conditions) in conditions.chunks(RUN).enumerate() {
            let numbers = (0..conditions.len()).map(|index| build::literal((run * RUN + index) as i32));
            let found = first_match(conditions, &numbers.chain([no_arm.clone()]).collect::<Vec<_>>());
            arm = scope.share(build::if_else(arm.clone().binary(BinaryOp::Eq, no_arm.clone()), found, arm));
        }
        search(&arm, 0, &results)
    })
}

fn first_match(conditions: &[Expr], results: &[Expr]) -> Expr {
    let otherwise = results[conditions.len()].clone();
    let arms = conditions.iter().cloned().zip(results.iter().cloned());
    arms.rfold(otherwise, |otherwise, (condition, then)| build::if_else(condition, then, otherwise))
}

fn search(arm: &Expr, first: usize, results: &[Expr]) -> Expr {
    if let [only] = results {
        return only.clone();
    }
    let (earlier, later) = results.split_at(results.len() / 2);
    let middle = first + earlier.len();
    let is_earlier = arm.clone().binary(BinaryOp::Lt, build::literal(middle as i32));
    build::if_else(is_earlier, search(arm, first, earlier), search(arm, middle, later))
}

/// The choice that `choose` makes between operands of one type, in the narrowest type that holds them all.
pub(super) fn one_of(choices: &[Operand], choose: impl FnOnce(Vec<Expr>) -> Expr) -> Operand {
    let is_none = |choice: &Operand| matches!(choice.expr.kind(), Kind::Apply(Op::None(_), _));
    let integers = choices.iter().filter(|choice| choice.is_integer() && !is_none(choice));
    let Some(bounds) = integers.map(Operand::range).reduce(union) else {
        return choose(choices.iter().map(|choice| choice.expr.clone()).collect()).into();
    };
    let scalar = choices[0].scalar();
    let working = working_type(bounds, scalar);
    let narrow = |choice| if is_none(choice) { build::none(working) } else { choice.low_bits(working) };
    Operand { expr: resized(choose(choices.iter().map(narrow).collect()), scalar), bounds: Some(bounds) }
}

//! Writes out short loops over vector literals and constant ranges.

use super::loops::{pass, zipped};
use super::walk::{as_apply, bottom_up};
use crate::{Binding, Expr, Iter, Kind, Op, Program, Range, Stepping, build};

const MAX_ITERATIONS: usize = 8;
/// The most nodes in all the copies of a body.
const MAX_UNROLLED_SIZE: usize = 256;

pub(super) fn run(original: &Program, body: &Expr) -> Expr {
    // A step pauses between iterations, so a loop that may be merging into a state must stay a loop.
    let may_pause = |builder: &Expr| {
        original.state_param().is_some() && !matches!(builder.kind(), Kind::Apply(Op::NewBuilder(_), _))
    };
    let unrolled = bottom_up(body, &mut |expr| match expr.kind() {
        Kind::For(l) if !may_pause(&l.builder) => unroll(expr),
        _ => None,
    });
    if unrolled.is(body) {
        return unrolled;
    }
    // The copies of a body bind the same variables, until they are numbered again.
    Program::new(original.params().to_vec(), unrolled).map_or_else(|_| body.clone(), |new| new.body().clone())
}

fn unroll(expr: &Expr) -> Option<Expr> {
    let Kind::For(l) = expr.kind() else { return None };
    let columns: Vec<Vec<Expr>> = l.iters.iter().map(elements).collect::<Option<_>>()?;
    let count = columns[0].len();
    if l.stepping != Stepping::Each
        || count * l.body.body.size() > MAX_UNROLLED_SIZE
        || columns.iter().any(|column| column.len() != count)
    {
        return None;
    }
    let [builder, index, element] = &l.body.params;
    let mut bindings = vec![pass(builder, l.builder.clone())];
    for at in 0..count {
        let row = Binding::new("x", zipped(columns.iter().map(|column| column[at].clone()).collect()));
        let arguments = vec![pass(index, build::literal(at as i64)), pass(element, row.var())];
        bindings.extend([row, pass(builder, build::scope(arguments, l.body.body.clone()))]);
    }
    Some(build::scope(bindings, builder.var()))
}

/// What an iterator gives, if that is known and short.
fn elements(iter: &Iter) -> Option<Vec<Expr>> {
    match iter {
        Iter::Elements(data, None) => match as_apply(data)? {
            (Op::MakeVector(_), items) if items.len() <= MAX_ITERATIONS => Some(items.to_vec()),
            _ => None,
        },
        Iter::Elements(_, Some(_)) => None,
        Iter::Range(Range { start, end, stride }) => {
            let [start, end, stride] = [start, end, stride].map(|bound| bound.as_literal()?.get::<i64>());
            let stride = usize::try_from(stride?).ok().filter(|stride| *stride > 0)?;
            end?.checked_sub(start?)?;
            let values: Vec<Expr> =
                (start?..end?).step_by(stride).take(MAX_ITERATIONS + 1).map(build::literal).collect();
            (values.len() <= MAX_ITERATIONS).then_some(values)
        }
    }
}

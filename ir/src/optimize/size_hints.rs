//! Tells a new appender its final length, where its loop merges into it exactly once for each element.

use super::loops::only_item;
use super::walk::{as_apply, bottom_up, is_path, split_lets};
use crate::{Builder, Expr, Iter, Kind, Loop, Op, Stepping, build};

pub(super) fn run(body: &Expr) -> Expr {
    bottom_up(body, &mut |expr| {
        let Kind::For(l) = expr.kind() else { return None };
        let data = l.iters.iter().find_map(|iter| match iter {
            Iter::Elements(data, None) if l.stepping == Stepping::Each && is_path(data) => Some(data),
            _ => None,
        })?;
        let builder = hinted(&l.builder, &l.body.params[0].var(), &l.body.body, data)?;
        Some(expr.with_kind(Kind::For(Box::new(Loop { builder, ..Loop::clone(l) }))))
    })
}

/// `builder` with hints, if it can take any. The loop's body knows it as `state`, and gives it back as `merged`.
fn hinted(builder: &Expr, state: &Expr, merged: &Expr, data: &Expr) -> Option<Expr> {
    match as_apply(builder)? {
        (Op::NewBuilder(kind), []) if matches!(**kind, Builder::Appender(_)) => {
            only_item(merged, state)?;
            let length = build::apply(Op::Len, [data.clone()]);
            Some(builder.with_kind(Kind::Apply(Op::NewBuilder(kind.clone()), vec![length])))
        }
        (Op::MakeStruct, builders) => {
            let (Op::MakeStruct, merges) = as_apply(split_lets(merged).1)? else { return None };
            let hint = |(at, (builder, merged)): (usize, (&Expr, &Expr))| {
                hinted(builder, &state.clone().field(at), merged, data).unwrap_or_else(|| builder.clone())
            };
            let fields: Vec<Expr> = builders.iter().zip(merges).enumerate().map(hint).collect();
            fields.iter().zip(builders).any(|(new, old)| !new.is(old)).then(|| build::record(fields))
        }
        _ => None,
    }
}

//! Recognizes the shapes of loops, and puts loops together.

use super::walk::{as_apply, split_lets};
use crate::{Binding, Expr, Iter, Kind, Lambda, Loop, Op, Param, Stepping, Type, build, typing, with_stack};

/// The loop in `result(for(..))`, if it steps one element at a time.
pub(super) fn as_finished_loop(expr: &Expr) -> Option<&Loop> {
    let (Op::Result, [builder]) = as_apply(expr)? else { return None };
    match builder.kind() {
        Kind::For(l) if l.stepping == Stepping::Each => Some(l),
        _ => None,
    }
}

/// The item in `merge(builder, item)`, if it is one item and not `simd` lanes.
pub(super) fn merged_item<'a>(expr: &'a Expr, builder: &Expr) -> Option<&'a Expr> {
    let (Op::Merge, [target, item]) = as_apply(expr)? else { return None };
    let is_one_item = matches!(builder.ty(), Type::Builder(b) if b.item() == *item.ty());
    (is_one_item && target == builder).then_some(item)
}

/// What a loop's body merges into `builder`, if it merges exactly once on every path.
pub(super) fn only_item(body: &Expr, builder: &Expr) -> Option<Expr> {
    let (bindings, tail) = split_lets(body);
    let item = match tail.kind() {
        Kind::If(condition, then, otherwise) => with_stack(|| {
            let kind = Kind::If(condition.clone(), only_item(then, builder)?, only_item(otherwise, builder)?);
            Some(tail.with_kind(kind))
        })?,
        _ => merged_item(tail, builder)?.clone(),
    };
    Some(build::scope(bindings.to_vec(), item))
}

/// The element that a loop's body gets, given one from each iterator.
pub(super) fn zipped(mut elements: Vec<Expr>) -> Expr {
    if elements.len() == 1 { elements.remove(0) } else { build::record(elements) }
}

/// The type of what an iterator gives, one at a time.
pub(super) fn element_type(iter: &Iter) -> Type {
    typing::element_of(std::slice::from_ref(iter), Stepping::Each).unwrap_or(Type::Unknown)
}

/// `let param = value;`, which stands in for passing an argument to a lambda.
pub(super) fn pass(param: &Param, value: Expr) -> Binding {
    Binding { symbol: param.symbol.clone(), value }
}

/// An iterator, and the variable that stands for its element.
pub(super) struct Source {
    pub iter: Iter,
    pub element: Param,
}

impl Source {
    pub(super) fn new(iter: &Iter) -> Source {
        Source { iter: iter.clone(), element: Param::new("e", element_type(iter)) }
    }
}

/// A loop over zipped sources. Its body can use each one's element and the two parameters.
pub(super) fn zip_loop(sources: Vec<Source>, builder: Expr, [state, index]: [Param; 2], body: Expr) -> Loop {
    let (iters, mut elements): (Vec<_>, Vec<_>) = sources.into_iter().map(|s| (s.iter, s.element)).unzip();
    let (row, body) = if elements.len() == 1 {
        (elements.remove(0), body)
    } else {
        let row = Param::new("x", Type::record(elements.iter().map(|element| element.ty.clone())));
        let fields = elements.iter().enumerate().map(|(at, element)| pass(element, row.var().field(at)));
        let body = build::scope(fields.collect(), body);
        (row, body)
    };
    Loop { iters, stepping: Stepping::Each, builder, body: Lambda { params: [state, index, row], body } }
}

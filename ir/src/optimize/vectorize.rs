//! Marks each innermost loop with `@(vectorize: true)`. A backend then runs as much of it as it can at the
//! machine's own width, which the IR does not know.

use super::walk::map_children;
use crate::{Expr, Kind, Stepping};

pub(super) fn run(body: &Expr) -> Expr {
    mark(body, &mut 0)
}

/// `loops` counts the loops met so far, which tells whether a body holds one.
fn mark(expr: &Expr, loops: &mut usize) -> Expr {
    let mut last_child_loops = false;
    let marked = map_children(expr, |child, _| {
        let before = *loops;
        let child = mark(child, loops);
        last_child_loops = *loops > before;
        child
    });
    let Kind::For(l) = marked.kind() else { return marked };
    *loops += 1;
    if last_child_loops || l.stepping != Stepping::Each || marked.flag("vectorize").is_some() {
        return marked;
    }
    marked.annotated("vectorize", true)
}

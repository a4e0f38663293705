//! The passes that work on one loop.

use arcweld_ir::Pass;

use crate::{keeps, rewrites};

#[test]
fn unroll() {
    let passes = &[Pass::Unroll, Pass::Inline, Pass::Simplify];
    rewrites(passes, "map([a, c], |x| x * x)", "[a * a, c * c]");
    rewrites(passes, "sum([a, c, 5])", "a + c + 5");
    rewrites(
        passes,
        "map(rangeiter(1L, 6L, 2L), |k| lookup(v, k))",
        "[lookup(v, 1L), lookup(v, 3L), lookup(v, 5L)]",
    );
    let pass = &[Pass::Unroll];
    keeps(pass, "sum(rangeiter(0L, 9L, 1L))");
    keeps(pass, "sum(rangeiter(0L, 2L, 0L))");
    keeps(pass, "map(zip([a, c], [a]), |x| x.$0)");
    keeps(pass, "|out: batcher[i64]| for(rangeiter(0L, 2L, 1L), out, |b, i, x| merge(b, x))");
}

#[test]
fn hoist() {
    let pass = &[Pass::Hoist];
    rewrites(
        pass,
        "map(v, |x| f64(x) * exp(f))",
        "result(let h = exp(f); for(v, appender[f64], |b, i, x| merge(b, f64(x) * h)))",
    );
    rewrites(
        &[Pass::Hoist, Pass::Inline],
        "map(v, |x| map(w, |y| f64(y) + exp(f64(x)) + f64(sum(u))))",
        "let total = sum(u);
         result(for(v, appender[vec[f64]], |b, i, x|
             let e = exp(f64(x));
             merge(b, map(w, |y| f64(y) + e + f64(total)))))",
    );
    keeps(pass, "map(v, |x| call[risky](a))");
    keeps(pass, "map(v, |x| call[random]())");
    keeps(pass, "map(v, |x| if(x > 0, sum(w), 0))");
    keeps(pass, "map(v, |x| let y = f64(x); exp(y))");
}

#[test]
fn size_hints() {
    let pass = &[Pass::SizeHints];
    rewrites(pass, "map(v, |x| x)", "result(for(v, appender[i32](len(v)), |b, i, x| merge(b, x)))");
    let two = "|b, i, x| {merge(b.$0, x), if(p, merge(b.$1, x), b.$1)}";
    rewrites(
        pass,
        &format!("result(for(v, {{appender[i32], appender[i32]}}, {two}))"),
        &format!("result(for(v, {{appender[i32](len(v)), appender[i32]}}, {two}))"),
    );
    keeps(pass, "filter(v, |x| x > 0)");
    keeps(pass, "result(for(v, appender[i32](7L), |b, i, x| merge(b, x)))");
}

#[test]
fn vectorize() {
    let pass = &[Pass::Vectorize];
    rewrites(
        pass,
        "flatten(nested)",
        "result(for(nested, appender[i32], |b, i, row| @(vectorize: true) for(row, b, |b, j, x| merge(b, x))))",
    );
    keeps(pass, "result(@(vectorize: false) for(v, merger[i32, +], |b, i, x| merge(b, x)))");
    keeps(pass, "result(for(simditer(v), merger[i32, +], |b, i, x| merge(b, x)))");
}

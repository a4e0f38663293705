//! The passes that do not look at loops.

use arcweld_ir::Pass;

use crate::{keeps, rewrites};

#[test]
fn inline() {
    let pass = &[Pass::Inline];
    rewrites(pass, "let x = a / c; x + 1", "a / c + 1");
    rewrites(pass, "let x = a; let y = 2; x * x + y * y", "a * a + 2 * 2");
    rewrites(pass, "let x = a * c; if(p, x, 0)", "if(p, a * c, 0)");
    rewrites(pass, "let x = {a + 1, c * 2}; x.$0 + x.$1 * x.$1", "let y = c * 2; a + 1 + y * y");
    rewrites(pass, "{a, c}.$1", "c");
    rewrites(pass, "1 + (let x = a * c; x * x)", "let x = a * c; 1 + x * x");
    keeps(pass, "let x = a * c; x * x");
    keeps(pass, "let x = a / c; if(p, x, 0)");
    keeps(pass, "let x = a * c; map(v, |y| y + x)");
    keeps(pass, "let x = call[random](); x + 1");
    keeps(pass, "{assert(p), c}.$1");
    keeps(pass, "let bs = for(v, {appender[i32]}, |b, i, x| b); let r = result(bs.$0); if(p, r, v)");
}

#[test]
fn fold() {
    let pass = &[Pass::Fold];
    rewrites(pass, "let x = 1 + 2; let y = x * x; a + y", "a + 9");
    rewrites(pass, "2147483647 + 1", "-2147483648");
    rewrites(pass, "if(1 < 2, a, a / 0)", "a");
    rewrites(pass, "{false && a / c > 0, true && t, true || t}", "{false, t, some(true)}");
    rewrites(pass, "{some(1) + 2, n + none[i32], try_cast[u8](300)}", "{some(3), none[i32], none[u8]}");
    rewrites(pass, "{coalesce(some(a), c), value_or(none[i32], c), is_some(some(a))}", "{a, c, true}");
    rewrites(pass, r#"{len("abc"), "a" < "b", lookup([a, c], 1L)}"#, "{3L, true, c}");
    keeps(pass, "if(p, 1 / 0, checked_add(2147483647, 1))");
    keeps(pass, "t & none[bool]");
    keeps(pass, "a / c + none[i32]");
    keeps(pass, "lookup([a, c], 2L)");
}

#[test]
fn simplify() {
    let pass = &[Pass::Simplify];
    rewrites(pass, "{a + 0, 1 * n, a * 0, (a + 1) + 2, -(-a), !(!p)}", "{a, n, 0, a + 3, a, p}");
    rewrites(pass, "{f * 1.0, f - 0.0, f + -0.0, f / 4.0}", "{f, f, f, f * 0.25}");
    rewrites(pass, "{t & true, t & false, p || false, p && some(true)}", "{t, some(false), p, some(p)}");
    rewrites(pass, "{!(a < c), !(f == 1.0), if(p, true, false), if(p, a, a)}", "{a >= c, f != 1.0, p, a}");
    rewrites(
        pass,
        "{i32(a), checked_cast[i64](a), f64(i64(s)), i64(s) < 7L}",
        "{a, i64(a), f64(s), s < 7i16}",
    );
    rewrites(pass, "n / some(2)", "n / 2");
    rewrites(pass, "value_or(t && p, false)", "value_or(t, false) && p");
    rewrites(pass, "result(merge(merge(appender[i32], a), c))", "[a, c]");
    rewrites(
        pass,
        "result(for(v, appender[i32], |b, i, x| if(p, if(q, b, merge(b, x)), b)))",
        "filter(v, |x| p && !q)",
    );
    keeps(pass, "{f + 0.0, f * 0.0, f / 3.0, (f + 1.0) + 2.0, !(f < 1.0), f / 0.0}");
    keeps(pass, "{n * 0, a / c * 0, checked_add(checked_add(a, 1), -1), i64(s) < 70000L, i32(i16(a))}");
    keeps(pass, "value_or(t && a / c > 0, false)");
}

#[test]
fn dead_code() {
    let pass = &[Pass::DeadCode];
    rewrites(pass, "let x = a / c; let y = x + 1; let z = map(v, |e| y); c", "c");
    rewrites(pass, "result(for(v, appender[i32], |b, i, x| b))", "result(appender[i32])");
    keeps(pass, "let checked = assert(p); c");
    keeps(pass, "result(for(zip(v, w), appender[i32], |b, i, x| b))");
    keeps(pass, "let bs = {appender[i32], appender[i32]}; let unused = result(bs.$0); result(bs.$1)");
}

#[test]
fn common_subexpressions() {
    let pass = &[Pass::Common];
    rewrites(pass, "(a * c + 1) * (c * a + 1)", "let x = a * c + 1; x * x");
    rewrites(pass, "if(a / c > 0, a / c, 0)", "let x = a / c; if(x > 0, x, 0)");
    rewrites(pass, "if(c != 0, a / c + a / c, 0)", "if(c != 0, let x = a / c; x + x, 0)");
    rewrites(pass, "{sum(v), sum(v)}", "let x = sum(v); {x, x}");
    keeps(pass, "if(p, a / c, 0) + if(q, a / c, 1)");
    keeps(pass, "{p && a / c > 0, a / c}");
    keeps(pass, "{map(v, |x| a / c), a / c}");
    keeps(pass, "{map(v, |x| x + 1), map(w, |x| x + 1)}");
    keeps(pass, "call[random]() + call[random]()");
    keeps(pass, "let x = appender[i32]; let y = appender[i32]; {result(x), result(y)}");
    keeps(pass, "{sort(v, |x, y| x - y), sort(w, |x, y| i32(len(sort(v, |k, l| x - y))))}");
}

#[test]
fn predicate() {
    let pass = &[Pass::Predicate];
    rewrites(pass, "if(p, a + 1, if(q, c, 0))", "select(p, a + 1, select(q, c, 0))");
    rewrites(pass, "{a / c > 0 && q, t || p, coalesce(n, a)}", "{(a / c > 0) & q, t | p, value_or(n, a)}");
    rewrites(pass, "@(predicate: true) if(p, exp(f), f)", "@(predicate: true) select(p, exp(f), f)");
    rewrites(pass, "filter(v, |x| x > 0 && (p || q))", "filter(v, |x| x > 0 && (p | q))");
    keeps(pass, "{if(p, a / c, 0), if(p, exp(f), f), p && call[slow](a), if(p, call[random](), 0)}");
    keeps(pass, "@(predicate: false) if(p, a, c)");
    keeps(pass, "@(predicate: true) if(p, a / c, 0)");
}

#[test]
fn short_circuit() {
    let pass = &[Pass::ShortCircuit];
    rewrites(pass, "{p & call[slow](a), call[slow](c) | q}", "{p && call[slow](a), q || call[slow](c)}");
    rewrites(pass, "{select(p, exp(f), f), value_or(n, sum(v))}", "{if(p, exp(f), f), coalesce(n, sum(v))}");
    keeps(pass, "{p & q, p & call[risky](a), p & (call[random]() > 0), select(p, sum(v), a / c)}");
    keeps(pass, "@(predicate: true) select(p, exp(f), f)");
}

//! Loop fusion, with the inlining that tidies up after it.

use arcweld_ir::Pass;

use crate::{keeps, rewrites};

const VERTICAL: &[Pass] = &[Pass::FuseVertical, Pass::Inline];
const HORIZONTAL: &[Pass] = &[Pass::FuseHorizontal, Pass::Inline];

#[test]
fn maps_and_filters_fuse_into_their_consumer() {
    rewrites(VERTICAL, "map(map(v, |x| x + 1), |y| y * 2)", "map(v, |x| (x + 1) * 2)");
    rewrites(
        VERTICAL,
        "let kept = filter(map(v, |x| x * a), |y| y > 0); sum(kept)",
        "result(for(v, merger[i32, +], |b, i, x| let y = x * a; if(y > 0, merge(b, y), b)))",
    );
    rewrites(
        VERTICAL,
        "sum(flatten(nested))",
        "result(for(nested, merger[i32, +], |b, i, row| for(row, b, |b, j, x| merge(b, x))))",
    );
}

#[test]
fn a_map_joins_the_zip_which_still_checks_every_length() {
    rewrites(
        VERTICAL,
        "map(zip(map(zip(v, w), |x| x.$0 + x.$1), u), |y| y.$0 * y.$1)",
        "map(zip(u, v, w), |x| (x.$1 + x.$2) * x.$0)",
    );
    rewrites(VERTICAL, "map(zip(v, v), |x| x.$0 * x.$1)", "map(v, |x| x * x)");
}

#[test]
fn a_shared_map_fuses_once_all_its_readers_have() {
    rewrites(
        VERTICAL,
        "let shared = map(v, |x| x * a); map(zip(map(shared, |x| x + 1), shared), |x| x.$0 * x.$1)",
        "result(for(v, appender[i32], |b, i, x| let y = x * a; merge(b, (y + 1) * y)))",
    );
}

#[test]
fn a_map_keeps_its_index() {
    rewrites(
        VERTICAL,
        "sum(result(for(v, appender[i64], |b, i, x| merge(b, i))))",
        "result(for(v, merger[i64, +], |b, i, x| merge(b, i)))",
    );
}

#[test]
fn a_filter_does_not_fuse_where_its_positions_matter() {
    let pass = &[Pass::FuseVertical];
    keeps(pass, "result(for(filter(v, |x| x > 0), merger[i64, +], |b, i, x| merge(b, i)))");
    keeps(pass, "map(zip(filter(v, |x| x > 0), w), |x| x.$0)");
    keeps(pass, "sum(iter(map(v, |x| x + 1), 0L, 4L, 2L))");
    rewrites(
        VERTICAL,
        "sum(result(for(filter(v, |x| x > 0), appender[i64], |b, i, x| merge(b, i))))",
        "result(for(filter(v, |x| x > 0), merger[i64, +], |b, i, x| merge(b, i)))",
    );
}

#[test]
fn a_producer_is_not_repeated_or_put_under_a_guard() {
    let pass = &[Pass::FuseVertical];
    keeps(pass, "let m = map(v, |x| x + 1); {sum(m), m}");
    keeps(pass, "let m = map(v, |x| a / x); if(p, sum(m), 0)");
    keeps(pass, "let m = map(v, |x| x + 1); map(w, |y| sum(m))");
    keeps(pass, "sum(map(v, |x| call[random]()))");
    keeps(pass, "sum(result(for(v, appender[i32], |b, i, x| merge(merge(b, x), x))))");
}

#[test]
fn loops_over_the_same_data_fuse() {
    rewrites(
        HORIZONTAL,
        "{sum(v), map(zip(w, v), |x| x.$0 * x.$1)}",
        "let r = result(for(zip(v, w), {merger[i32, +], appender[i32]}, |b, i, x|
             {merge(b.$0, x.$0), merge(b.$1, x.$1 * x.$0)}));
         {r.$0, r.$1}",
    );
}

#[test]
fn loops_that_are_dependent_guarded_or_unrelated_stay_apart() {
    let pass = &[Pass::FuseHorizontal];
    keeps(pass, "let total = sum(v); map(v, |x| x - total)");
    keeps(pass, "{sum(v), if(p, map(v, |x| a / x), w)}");
    keeps(pass, "{sum(v), sum(w)}");
    keeps(pass, "{sum(v), let k = a * c; map(v, |x| x * k)}");
}

//! Each kind of kernel in a staged loop: that it is emitted, and that it agrees with the interpreter over several
//! blocks, at every vector width.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arcweld_ir::{
    Backend, Column, Fallibility, HostFunction, NullPolicy, Param, Program, Purity, RunError, RunOptions,
    Scalar, Signature, Type, Value, Vector,
};
use arcweld_llvm::{CpuLevel, TranslatorOptions};

/// Three whole blocks and a part of one that fills no vector.
const ROWS: i64 = 3 * 1024 + 515;

fn backends() -> Vec<Box<dyn Backend>> {
    let llvm = |cpu| arcweld_llvm::backend_with(TranslatorOptions { cpu, ..Default::default() }).unwrap();
    vec![
        Box::new(arcweld_cranelift::backend().unwrap()),
        Box::new(llvm(CpuLevel::Avx2)),
        Box::new(llvm(CpuLevel::Host)),
    ]
}

/// A number below `bound` that looks random.
fn scattered(row: i64, bound: i64) -> i64 {
    ((row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33) as i64 % bound
}

type Cell<'a> = &'a dyn Fn(i64) -> Value<'static>;

/// Runs a program whose parameters are columns, and gives the result that all backends agree on.
fn check(
    text: &str,
    hosts: Vec<Arc<HostFunction>>,
    cells: &[Cell<'_>],
    in_listing: &str,
) -> Result<Value<'static>, RunError> {
    let program =
        Program::parse_with(text, &hosts).unwrap_or_else(|error| panic!("{}", error.render("test", text)));
    let column = |(param, cell): (&Param, &Cell<'_>)| {
        let Type::Column(ty) = param.ty else { panic!("{} is not a column", param.ty) };
        Column::from_values(ty, &(0..ROWS).map(cell).collect::<Vec<_>>()).unwrap().into()
    };
    let arguments: Vec<Value<'_>> = program.params().iter().zip(cells).map(column).collect();
    let run = |backend: &dyn Backend, program| {
        backend.compile(program).unwrap().run(&arguments, &RunOptions::default())
    };
    let (expected, optimized) = (run(&arcweld_interp::backend(), &program), program.optimized());
    for backend in backends() {
        let listing = backend.listing(&optimized, "ssa").unwrap().unwrap();
        assert!(listing.contains(in_listing), "{} has no `{in_listing}`:\n{listing}", backend.name());
        let kinds = |outcome: &Result<_, RunError>| outcome.clone().map_err(|error| error.kind);
        assert_eq!(kinds(&run(&*backend, &optimized)), kinds(&expected), "on {}", backend.name());
    }
    expected
}

#[test]
fn few_groups_are_matched_in_simd_until_there_are_more() {
    let text = "|k: column[opt[str]], n: column[i8], v: column[i128]|
        result(for(zip(k, n, v), dictmerger[{opt[str], i8}, {i128, i64}, +], |b, i, x|
            if(x.$2 != 3i128, merge(b, {{x.$0, x.$1}, {checked_mul(x.$2, x.$2 - 5i128), 1L}}), b)))";
    let words =
        [Some("a"), None, Some("longer than twelve bytes"), Some("longer than twelve bites"), Some("")];
    let key = |row| words[scattered(row, if row < 2048 { 3 } else { 5 }) as usize].into();
    let small = |row| (scattered(row + 1, if row < 3072 { 1 } else { 9 }) as i8).into();
    let value = |row| (i128::from(scattered(row, 11) - 5) << if row % 500 == 0 { 58 } else { 0 }).into();
    check(text, vec![], &[&key, &small, &value], "unzip").unwrap();
}

#[test]
fn blocks_of_short_strings_and_of_long_ones_share_their_groups() {
    let text = "|k: column[str]| result(for(k, dictmerger[str, i64, +], |b, i, x| merge(b, {x, i})))";
    let key = |row| format!("{:1$}", scattered(row, 40), if row == 1500 { 13 } else { 12 }).as_str().into();
    check(text, vec![], &[&key], "views_are_short").unwrap();
}

#[test]
fn wide_products_are_exact_and_overflow_only_on_live_rows() {
    let text = "|a: column[i128], b: column[i128], live: column[bool]|
        result(for(zip(a, b, live), merger[i128, ^], |s, i, x| if(x.$2, merge(s, checked_mul(x.$0, x.$1)), s)))";
    let edges =
        [0, 1, -1, i64::MAX.into(), i64::MIN.into(), 1 << 32, -(1 << 32) - 1, 1 << 63, u32::MAX.into()];
    let a = |row| if row == 77 { i128::MAX } else { edges[row as usize % 9] }.into();
    let b = |row| if row == 77 { 2 } else { edges[row as usize / 9 % 9] }.into();
    check(text, vec![], &[&a, &b, &|row| (row != 77).into()], "multiply_i128").unwrap();
    check(text, vec![], &[&a, &b, &|_| true.into()], "multiply_i128").unwrap_err();
}

#[test]
fn a_sink_takes_dense_and_sparse_blocks() {
    let text = "|a: column[i32], d: column[opt[i64]]|
        result(for(zip(a, d), merger[opt[i64], +], |s, i, x| if(x.$0 > 0, merge(s, 1000000L / x.$1), s)))";
    let is_live = |row: i64| row % if row / 1024 == 1 { 200 } else { 2 } == 0;
    let divisor = |row| (row % 7 != 0).then(|| if is_live(row) { row + 1 } else { 0 }).into();
    check(text, vec![], &[&|row| i32::from(is_live(row)).into(), &divisor], "count_rows").unwrap();
}

#[test]
fn wide_filters_take_dense_and_sparse_blocks() {
    let text = "|a: column[i32], d: column[opt[i128]]|
        result(for(zip(a, d), appender[i64], |s, i, x|
            if(value_or(x.$1 > 2i128, false) && x.$0 > 0 && value_or(x.$1 < 8i128, true), merge(s, i), s)))";
    let is_live = |row: i64| row % if row / 1024 == 1 { 200 } else { 2 } == 0;
    let decimal = |row| (row % 7 != 0).then(|| i128::from(scattered(row, 10))).into();
    check(text, vec![], &[&|row| i32::from(is_live(row)).into(), &decimal], "unzip").unwrap();
}

#[test]
fn arithmetic_is_hoisted_out_of_a_sink_that_appends() {
    let text = "|a: column[opt[i32]], s: column[str, offsets32]|
        result(for(zip(a, s), batcher[{opt[i128], str}], |b, i, x|
            if(i % 3L != 1L, merge(b, {checked_add(i128(x.$0 * 3 + 1), 1i128 << 70i128), x.$1}), b)))";
    let number = |row| (row % 5 != 0).then_some(scattered(row, 99) as i32 - 50).into();
    check(text, vec![], &[&number, &|row| "x".repeat(row as usize % 20).as_str().into()], "count_rows")
        .unwrap();
}

#[test]
fn long_branches_are_skipped_when_no_lane_takes_them() {
    let arm = |first: i64| {
        (first..first + 20).fold("-1L".to_owned(), |rest, n| format!("if(x == {n}L, 9L / (x - 50L), {rest})"))
    };
    let text = format!(
        "|a: column[i64]| result(for(a, merger[i64, +], |s, i, x| merge(s, if(x < 20L, {}, {}))))",
        arm(0),
        arm(20)
    );
    check(&text, vec![], &[&|row| (row / 40 % 60).into()], "masktobits").unwrap();
}

#[test]
fn exp_and_log_run_for_the_whole_block() {
    let text = "|k: column[i64], a: column[opt[f64]]|
        result(for(zip(k, a), appender[opt[f64]], |b, i, x|
            if(x.$0 > 0L, let y = x.$1 / f64(90L / x.$0); merge(b, exp(log(y) * 0.5) + log(y + 1.0)), b)))";
    // The blocks are dense and sparse in turn.
    let key = |row| (scattered(row, 50) - row / 1024 % 2 * 48).into();
    let number = |row| (row % 5 != 0).then_some(scattered(row, 9999) as f64 + 0.5).into();
    for backend in backends().iter().filter(|backend| backend.name() == "cranelift") {
        let listing = backend.listing(&Program::parse(text).unwrap().optimized(), "ssa").unwrap().unwrap();
        assert_eq!(listing.matches("log_rows").count(), if has_vector_math() { 2 } else { 0 });
    }
    check(text, vec![], &[&key, &number], "exp").unwrap();
}

fn has_vector_math() -> bool {
    #[cfg(target_arch = "x86_64")]
    return cfg!(target_env = "gnu") && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[test]
fn entries_are_guessed_in_the_order_that_keys_come() {
    // The first 20,000 keys fill the table, so that the column's rows meet both old and new ones.
    let text = |stride: i64| {
        format!(
            "|k: column[i64]|
            let filled = for(rangeiter(0L, 20000L, 1L), dictmerger[i64, i64, min], |b, i, x| merge(b, {{x * {stride}L, i}}));
            tovec(result(for(k, filled, |b, i, x| if(x != 19007L, merge(b, {{x * {stride}L, i - 9L}}), b))))"
        )
    };
    let in_runs = |row: i64| (19_000 + row / 3 * 7).into();
    let nearly_in_runs = |row: i64| (20_000 + row / 3 * 7 - row % 1500 / 1499 * 70).into();
    let with_strays = |row: i64| if row % 900 == 899 { -row * 4 } else { scattered(row, 30_000) }.into();
    for stride in [1, 1_000_003] {
        for key in [&in_runs as Cell<'_>, &nearly_in_runs, &with_strays] {
            check(&text(stride), vec![], &[key], "guess_entries").unwrap();
        }
    }
    let text = "|s: column[str]|
        tovec(result(for(s, dictmerger[str, i64, +], |b, i, x| merge(b, {x, i}))))";
    for prefix in ["", "a string too long for a view "] {
        let key = |row| format!("{prefix}{}", scattered(row, 1500)).as_str().into();
        check(text, vec![], &[&key], "guess_entries").unwrap();
    }
}

#[test]
fn a_key_that_several_lookups_share_has_a_sieve() {
    let text = "|k: column[opt[i16]]|
        let table = result(for(rangeiter(0L, 90L, 3L), dictmerger[i64, i64, +], |b, i, x| merge(b, {x, i})));
        result(for(k, merger[i64, +], |s, i, x| let key = value_or(i64(x), 0L);
            if(is_some(x) && keyexists(table, key), merge(s, lookup(table, key) + key), s)))";
    check(text, vec![], &[&|row| (row % 9 > 0).then(|| scattered(row, 500) as i16).into()], "sieve_last")
        .unwrap();
}

#[test]
fn large_tables_are_prefetched() {
    let text = "|k: column[i64]|
        let table = result(for(rangeiter(0L, 40000L, 1L), dictmerger[i64, i64, +], |b, i, x| merge(b, {x * 1000003L, i})));
        result(for(k, merger[i64, +], |s, i, x| if(keyexists(table, x), merge(s, lookup(table, x)), s)))";
    check(text, vec![], &[&|row| (scattered(row, 80_000) * 1_000_003).into()], "table_prefetch").unwrap();
}

#[test]
fn host_functions_get_a_block_of_just_the_rows_that_reach_them() {
    static BLOCK_CALLS: AtomicUsize = AtomicUsize::new(0);
    let signature = Signature {
        params: vec![Type::Str],
        result: Scalar::I64.into(),
        purity: Purity::Pure,
        fallibility: Fallibility::MayFail,
        nulls: NullPolicy::Propagate,
    };
    let parse = HostFunction::new("parse", signature, |block| {
        BLOCK_CALLS.fetch_add(usize::from(block.selection.len() > 1), Ordering::Relaxed);
        let parse = |&row: &u32| match block.arguments[0].get(row as usize)? {
            Value::Str(text) => String::from_utf8_lossy(&text).parse().map_err(RunError::host),
            other => panic!("{other:?} reached the function"),
        };
        block.selection.iter().map(parse).collect::<Result<Vec<i64>, _>>().map(Vector::from)
    });
    let text = "|s: column[opt[str]]| result(for(s, merger[opt[i64], +], |b, i, x| merge(b, if(i % 2L == 0L, call[parse](x), none[i64]))))";
    let cell = |row: i64| {
        if row % 2 == 1 { "odd".into() } else { (row % 6 != 0).then_some(row.to_string().as_str()).into() }
    };
    check(text, vec![parse], &[&cell], "call_host").unwrap();
    assert_eq!(BLOCK_CALLS.load(Ordering::Relaxed), 4 * backends().len());
}

#[test]
fn computed_arguments_take_no_more_room_than_their_rows() {
    let signature = Signature {
        params: vec![Scalar::I64.into()],
        result: Scalar::I64.into(),
        purity: Purity::Pure,
        fallibility: Fallibility::Infallible,
        nulls: NullPolicy::Propagate,
    };
    let same = HostFunction::new("same", signature, |block| {
        assert_eq!(block.arguments[0].len(), block.selection.len());
        let value = |&row: &u32| Ok(block.arguments[0].get(row as usize)?.get::<i64>().unwrap());
        block.selection.iter().map(value).collect::<Result<Vec<i64>, _>>().map(Vector::from)
    });
    let text = "|v: column[i64]| result(for(v, appender[i64], |b, i, x| if(x < 2L, merge(b, call[same](x + i)), b)))";
    check(text, vec![same], &[&|row| scattered(row, 100).into()], "call_host").unwrap();
}

#[test]
fn a_long_chain_that_a_filter_shares_is_computed_once() {
    let steps: String = (0..12).map(|n| format!("let s{} = s{n} * 7919 + (s{n} >> 3); ", n + 1)).collect();
    let text = format!(
        "|v: column[i32]| result(for(v, merger[i32, +], |b, i, s0| {steps} if(s12 > 0, merge(b, s12), b)))"
    );
    let listing = backends()[0].listing(&Program::parse(&text).unwrap().optimized(), "ssa").unwrap().unwrap();
    assert_eq!(listing.matches("i32x4 = mul").count(), 12, "{listing}");
    check(&text, vec![], &[&|row| (scattered(row, 1000) as i32).into()], "= mul").unwrap();
}

#[test]
fn vectors_that_do_not_change_are_made_ahead_of_their_loop() {
    let text = "|v: column[i64], p: i32| result(for(v, merger[i64, +], |b, i, x| merge(b, x * i64(p))))";
    for backend in backends() {
        let listing = backend.listing(&Program::parse(text).unwrap().optimized(), "ssa").unwrap().unwrap();
        let in_loop =
            listing.split("\nblock").find(|block| block.contains("i64x") && block.contains("= mul"));
        assert!(listing.contains("splat") && !in_loop.unwrap().contains("splat"), "{listing}");
    }
}

#[test]
fn conjuncts_that_cannot_fail_run_in_any_order() {
    let text = r#"|a: column[str, offsets32], b: column[str, offsets64]|
        result(for(zip(a, b), appender[i64], |s, i, x| if(x.$0 != "3" && x.$1 < "2" && x.$0 != x.$1, merge(s, i), s)))"#;
    let digit = |row| scattered(row, 10).to_string().as_str().into();
    check(text, vec![], &[&digit, &|row| digit(row + 9)], "next_conjunct").unwrap();
}

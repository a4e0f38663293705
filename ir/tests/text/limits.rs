//! What is within the limits works, and what is past them is refused. Either would hang or overflow the stack
//! if the work were exponential or the recursion unguarded.

use arcweld_ir::limits::{MAX_DEPTH, MAX_TYPE_DEPTH};
use arcweld_ir::{Expr, Param, Program, Scalar, Type, build};

use crate::built::refusal;
use crate::cases::assert_round_trips;

const TOO_DEEP: &str = "the program nests deeper than the limit of 2000";
const TOO_LARGE_TYPE: &str = "a type is larger than the limit of 10000 parts";
const TOO_DEEP_TYPE: &str = "a type nests deeper than the limit of 64";
const TOO_MUCH_EXPANSION: &str = "macros expand to more than the limit of 100000 expressions";

fn text_refusal(text: &str) -> String {
    Program::parse(text).expect_err("the text is refused").message
}

fn nest(open: &str, inner: &str, close: &str, count: usize) -> String {
    [open.repeat(count), inner.to_owned(), close.repeat(count)].concat()
}

#[test]
fn the_deepest_programs_print_in_linear_size_and_parse_back() {
    let levels: [fn(Expr) -> Expr; 5] = [
        |inner| build::if_else(build::literal(true), build::literal(0), inner),
        |inner| build::if_else(build::literal(true), inner, build::literal(0)),
        |inner| inner - build::literal(1),
        |inner| (build::literal(1) - inner).annotated("a", 1),
        |inner| build::bind("x", inner, |x| x).annotated("a", 1),
    ];
    for level in levels {
        let body = (1..MAX_DEPTH).fold(build::literal(1), |inner, _| level(inner));
        let program = Program::new(vec![], body.clone()).unwrap();
        assert!(program.to_string().len() < 250 * MAX_DEPTH);
        assert_round_trips(&program);
        assert_eq!(refusal(vec![], level(body)), TOO_DEEP);
    }
}

#[test]
fn deep_text_is_refused() {
    for (open, close) in [("(", ")"), ("!", ""), ("abs(", ")"), ("", "+1"), ("", ".$0"), ("let x = ", "; x")]
    {
        assert_eq!(text_refusal(&nest(open, "1", close, 50_000)), TOO_DEEP);
    }
    assert_eq!(text_refusal("macro f(x) = 1 + f(x); f(1)"), TOO_DEEP);
}

#[test]
fn a_long_list_of_lets_is_not_deep() {
    let text = format!("let b = appender; {} result(b)", "let b = merge(b, 1);".repeat(10_000));
    assert_round_trips(&Program::parse(&text).unwrap());
}

#[test]
fn a_shared_expression_counts_each_time() {
    let body = (0..100).fold(build::literal(1), |x, _| x.clone() + x);
    assert_eq!(refusal(vec![], body), "the program is larger than the limit of 1000000 expressions");
}

#[test]
fn expansion_is_limited() {
    assert_eq!(text_refusal("macro f(x) = f(x); f(1)"), TOO_MUCH_EXPANSION);
    assert_eq!(
        text_refusal(&format!("macro d(x) = x + x; {}", nest("d(", "1", ")", 60))),
        TOO_MUCH_EXPANSION
    );
    assert_eq!(text_refusal(&nest("sort([1], |x| ", "x", ")", 60)), TOO_MUCH_EXPANSION);
}

#[test]
fn types_are_limited() {
    assert!(Program::parse(&format!("|x: {}| x", nest("vec[", "i32", "]", MAX_TYPE_DEPTH - 1))).is_ok());
    assert!(
        Program::parse(&format!("|x: {}| x", nest("vec[", "column[opt[i8]]", "]", MAX_TYPE_DEPTH - 1)))
            .is_ok()
    );
    assert_eq!(text_refusal(&format!("|x: {}| x", nest("vec[", "i32", "]", 50_000))), TOO_DEEP_TYPE);
    assert_eq!(text_refusal(&nest("[", "1", "]", MAX_TYPE_DEPTH)), TOO_DEEP_TYPE);
    assert_eq!(text_refusal(&format!("let x = 1; {} x == x", "let x = {x, x};".repeat(60))), TOO_LARGE_TYPE);
    let aliases: String = (0..60).map(|n| format!("type t{} = {{t{n}, t{n}}};", n + 1)).collect();
    assert_eq!(text_refusal(&format!("type t0 = i32; {aliases} 1")), TOO_LARGE_TYPE);
    let inferred = format!("let v = []; let x = v; {} {{x == x, v == [1]}}", "let x = {x, x};".repeat(60));
    assert_eq!(text_refusal(&inferred), TOO_LARGE_TYPE);
}

#[test]
fn inference_is_limited() {
    let text = format!("type t = {{{}}}; {{{}}}", "?,".repeat(9_000), "is_some(none[t]),".repeat(9_000));
    assert_eq!(text_refusal(&text), "the types are too large to infer: write them out");
}

#[test]
fn a_huge_type_from_rust_is_never_walked() {
    let huge = || (0..60).fold(Type::from(Scalar::I32), |ty, _| Type::record([ty.clone(), ty]));
    let (x, y) = (Param::new("x", huge()), Param::new("y", huge()));
    let body = build::if_else(build::literal(true), x.var(), y.var());
    assert_eq!(refusal(vec![x, y], body), format!("the parameter `x` has a bad type: {TOO_LARGE_TYPE}"));
    assert_eq!(refusal(vec![], build::none(huge())), TOO_LARGE_TYPE);
}

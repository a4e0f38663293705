//! Programs made through the Rust API, which can go wrong in ways that text cannot.

use arcweld_ir::{Binding, Builder, Expr, Kind, Param, Program, Scalar, Type, build};

use crate::cases::{assert_round_trips, host_function};

pub fn refusal(params: Vec<Param>, body: Expr) -> String {
    Program::new(params, body).expect_err("the program is refused").message
}

#[test]
fn a_variable_has_its_binders_scope_and_type() {
    let x = Param::new("x", Scalar::I32);
    assert_eq!(refusal(vec![], x.var()), "`x` is not in scope");
    let misused = Expr::new(Kind::Var(x.symbol.clone(), Type::Str));
    assert_eq!(refusal(vec![x], misused), "`x` is used as str, but is bound as i32");
    let y = Binding::new("y", build::literal(1));
    assert_eq!(refusal(vec![], build::scope(vec![y.clone()], y.var()) + y.var()), "`y` is not in scope");
}

#[test]
fn a_symbol_may_be_bound_again() {
    let outer = Binding::new("b", build::new(Builder::Appender(Type::I64)));
    let inner = Binding { symbol: outer.symbol.clone(), value: build::literal(1i64) };
    let item = build::scope(vec![inner.clone()], inner.var());
    let body = build::record([item.clone(), outer.var().merge(item).result()]);
    assert_round_trips(&Program::new(vec![], build::scope(vec![outer], body)).unwrap());
}

#[test]
fn the_cause_is_reported_and_not_what_it_spoils() {
    let appender = || build::new(Builder::Appender(Type::I64));
    let bad_loop = build::for_each([build::literal(1)], appender(), |b, _, row| b.merge(row[0].clone()));
    assert_eq!(refusal(vec![], bad_loop.result()), "cannot loop over i32");
    let bad_let = build::bind("x", -build::literal(true), |x| x.clone() + x);
    assert_eq!(refusal(vec![], bad_let), "`-` takes a signed integer or a float, not bool");
    assert_eq!(refusal(vec![], build::none(Type::Unknown)), "`?` stands where a type must be known");
    let carried = build::iterate(appender(), |b| b);
    assert_eq!(refusal(vec![], carried), "`iterate` carries a value, not appender[i64]");
}

#[test]
fn a_host_function_declares_plain_types() {
    let function = host_function("f", Scalar::I32, Builder::Appender(Type::I64));
    assert_eq!(
        refusal(vec![], build::call(&function, [build::literal(1)]).result()),
        "the host function `f` declares appender[i64], which has a builder or a column"
    );
}

#[test]
fn names_are_made_legal_and_unique() {
    let params = ["x", "x", "x_2", "let", "", "1st", "a.b é"].map(|name| Param::new(name, Scalar::U8));
    let program = Program::new(params.to_vec(), params[1].var() + params[2].var()).unwrap();
    let text = "|x: u8, x_2: u8, x_2_2: u8, _let: u8, _: u8, _1st: u8, a_b__: u8| x_2 + x_2_2";
    assert_eq!(program.to_string(), text);
    assert_round_trips(&program);
}

#[test]
fn host_functions_that_share_a_name_stay_apart() {
    let [first, second] = [(); 2].map(|()| host_function("f", Scalar::I32, Scalar::I32));
    let body = [&first, &second, &first].iter().fold(build::literal(1), |x, f| build::call(f, [x]));
    let program = Program::new(vec![], body).unwrap();
    assert_eq!(program.to_string(), "|| call[f](call[f, 1](call[f](1)))");
    assert_round_trips(&program);
}

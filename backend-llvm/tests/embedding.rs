//! The embedding API, on all three backends.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arcweld_ir::{Backend, ErrorKind, Function, HostFunction, Lazy, Program, Scalar, Type};
use arcweld_llvm::{CFunctionError, CLibrary};

fn backends() -> [Box<dyn Backend>; 3] {
    let native = (arcweld_cranelift::backend().unwrap(), arcweld_llvm::backend().unwrap());
    [Box::new(arcweld_interp::backend()), Box::new(native.0), Box::new(native.1)]
}

fn compiled(text: &str, resolver: &dyn arcweld_ir::Resolver) -> [Function; 3] {
    backends().map(|backend| Function::compile_with(&*backend, text, resolver).unwrap())
}

#[test]
fn one_function_serves_many_threads() {
    let numbers: Vec<i64> = (0..1000).collect();
    for function in compiled("|v: vec[i64], k: i64| sum(map(v, |x| x * k))", &Vec::new()) {
        std::thread::scope(|threads| {
            for k in 0..4i64 {
                let (function, numbers) = (&function, &numbers);
                threads.spawn(move || assert_eq!(function.call::<i64>((numbers, k)).unwrap(), 499_500 * k));
            }
        });
    }
}

#[test]
fn results_convert_and_wrong_types_are_errors() {
    let text = "|s: str, n: opt[i32]| {[s], n + 1, result(merge(dictmerger[str, i64, +], {s, 2L}))}";
    for function in compiled(text, &Vec::new()) {
        let result: (Vec<String>, Option<i32>, HashMap<String, i64>) =
            function.call(("a", None::<i32>)).unwrap();
        assert_eq!(result, (vec!["a".into()], None, HashMap::from([("a".into(), 2)])));
        assert_eq!(function.call::<i32>(("a", 1)).unwrap_err().kind, ErrorKind::InvalidArgument);
        assert!(function.call::<i32>((1, 1)).unwrap_err().to_string().contains("`s` must have type str"));
    }
}

#[test]
fn closures_take_typed_rows_and_report_errors() {
    let functions = vec![
        HostFunction::pure("repeat", |text: String, count: u8| text.repeat(count.into())),
        HostFunction::pure("or_zero", |x: Option<u8>| (x.unwrap_or(0), x.is_some())),
        HostFunction::pure("narrow", |x: i32| u8::try_from(x)),
    ];
    let text = r#"|v: vec[i32]| map(v, |x|
        let n = if(x >= 0, some(call[narrow](x)), none[u8]);
        {call[repeat]("ab", n), call[or_zero](n)})"#;
    type Row = (Option<String>, (u8, bool));
    for function in compiled(text, &functions) {
        let rows: Vec<Row> = function.call((&[2, -1],)).unwrap();
        assert_eq!(rows, [(Some("abab".into()), (2, true)), (None, (0, false))]);
        assert_eq!(function.call::<Vec<Row>>((&[256],)).unwrap_err().kind, ErrorKind::Host);
    }
}

#[test]
fn a_shared_handle_is_computed_once() {
    for backend in backends() {
        let calls = Arc::new(AtomicI64::new(0));
        let counter = calls.clone();
        let next = HostFunction::volatile("next", move || counter.fetch_add(1, Ordering::Relaxed));
        let fragment =
            Program::parse_with("|v: vec[i64]| map(v, |x| x + call[next]())", &vec![next]).unwrap();
        let shared = Lazy::apply(&fragment, &[&Lazy::from(&[10i64, 20, 30][..])]).unwrap();
        let total = Lazy::parse("sum(v)", &[("v", &shared)]).unwrap();
        let both = Lazy::parse("{total, sum(v)}", &[("total", &total), ("v", &shared)]).unwrap();
        assert_eq!(both.evaluate::<(i64, i64)>(&*backend).unwrap(), (63, 63));
        assert_eq!(calls.load(Ordering::Relaxed), 3);
    }
}

#[test]
fn a_handle_that_does_not_fit_is_refused_where_it_is_made() {
    let number = Lazy::from(1.0);
    let error = Lazy::apply(&Program::parse("|x: i32| x").unwrap(), &[&number]).unwrap_err();
    assert_eq!(error.to_string(), "the fragment takes {i32}, but its inputs are {f64}");
    assert!(Lazy::parse("x + 1L", &[("x", &number)]).unwrap_err().to_string().contains('^'));
    assert!(Lazy::parse("x", &[("y: i32, x", &number)]).unwrap_err().to_string().contains("is not a name"));
    assert!(Lazy::data(1, Type::vec(Scalar::I32)).is_err());
}

fn c_library() -> CLibrary {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("embedding.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/embedding.c");
    assert!(
        Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&path).status().unwrap().success()
    );
    // SAFETY: the tests give each function its own types.
    unsafe { CLibrary::open(path) }.unwrap()
}

#[test]
fn c_functions_see_c_layouts() {
    let text = r#"|v: vec[i32]| {
        cudf[answer, i32](),
        cudf[tail, vec[i32]](v),
        cudf[behead, str]("a string of some length"),
        cudf[last, {bool, f64, i16}]([{false, 1.0, 1i16}, {true, 2.5, -3i16}]),
        cudf[widen, i128]({-1i8, 3i128}, 100i8)
    }"#;
    for function in compiled(text, &c_library()) {
        let result: (i32, Vec<i32>, String, (bool, f64, i16), i128) = function.call((&[1, 2, 3],)).unwrap();
        assert_eq!(
            result,
            (42, vec![2, 3], " string of some length".into(), (true, 2.5, -3), (3 << 100) - 1)
        );
    }
}

#[test]
fn native_backends_pass_numbers_to_c_in_place() {
    let numbers = [1, 2, 3];
    let [_, native @ ..] = compiled("|v: vec[i32]| cudf[address, u64](v)", &c_library());
    for function in native {
        assert_eq!(function.call::<u64>((&numbers[1..],)).unwrap(), numbers[1..].as_ptr() as u64);
    }
}

#[test]
fn what_c_cannot_do_is_an_error() {
    let library = c_library();
    for function in compiled("|| cudf[null_vector, vec[i32]]()", &library) {
        assert_eq!(function.call::<Vec<i32>>(()).unwrap_err().kind, ErrorKind::Host);
    }
    let signature = HostFunction::pure("answer", || Some(0)).signature().clone();
    assert!(matches!(library.function("answer", signature.clone()), Err(CFunctionError::Type(_))));
    assert!(library.function("missing", signature).unwrap_err().to_string().contains("missing"));
}

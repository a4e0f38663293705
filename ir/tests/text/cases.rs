//! Runs the files in `cases/`. A blank line ends a case, and each case is one of these:
//!
//! - a program, a line `==`, and another text of the same program;
//! - a program, a line `::`, and the type of its result;
//! - a program with the cause of its refusal between `«` and `»`, a line `!!`, and the message;
//! - a program alone, written just as it prints.
//!
//! Every program that is accepted must also print and parse back equal.

use std::sync::Arc;

use arcweld_ir::{Fallibility, HostFunction, NullPolicy, Program, Purity, RunError, Scalar, Signature, Type};

pub fn host_function(name: &str, param: impl Into<Type>, result: impl Into<Type>) -> Arc<HostFunction> {
    let signature = Signature {
        params: vec![param.into()],
        result: result.into(),
        purity: Purity::Pure,
        fallibility: Fallibility::Infallible,
        nulls: NullPolicy::Propagate,
    };
    HostFunction::new(name, signature, |_| Err(RunError::host("these programs are never run")))
}

pub fn assert_round_trips(program: &Program) {
    let text = program.to_string();
    let again = Program::parse_with(&text, program)
        .unwrap_or_else(|error| panic!("{}", error.render("printed", &text)));
    assert!(again == *program, "{text}\nparses as\n{again}");
}

fn run(file: &str) {
    let functions = vec![
        host_function("twice", Scalar::I64, Scalar::I64),
        host_function("twice", Scalar::F64, Scalar::F64),
        host_function("is valid", Type::Str, Scalar::Bool),
    ];
    let accept = |text: &str| {
        let program = Program::parse_with(text, &functions).map_err(|error| error.render("case", text))?;
        assert_round_trips(&program);
        Ok::<_, String>(program)
    };
    let outcome = |case: &str| {
        let (found, wanted) = if let Some((text, other)) = case.split_once("\n==\n") {
            let (found, wanted) = (accept(text)?, accept(other)?);
            return if found == wanted { Ok(()) } else { Err(found.to_string()) };
        } else if let Some((text, ty)) = case.split_once("\n::\n") {
            (accept(text)?.result_type().to_string(), ty.to_owned())
        } else if let Some((marked, message)) = case.split_once("\n!!\n") {
            let mut text = marked.replace(['«', '»'], "");
            let error = Program::parse_with(&text, &functions).err().ok_or("accepted")?;
            let span = error.span.ok_or("no span")?;
            text.insert(span.end as usize, '»');
            text.insert(span.start as usize, '«');
            (format!("{text}\n!!\n{error}"), format!("{marked}\n!!\n{message}"))
        } else {
            (accept(case)?.to_string(), case.to_owned())
        };
        if found == wanted { Ok(()) } else { Err(found) }
    };
    let failures: Vec<String> = file
        .trim()
        .split("\n\n")
        .filter_map(|case| outcome(case).err().map(|found| format!("{case}\n-- but got --\n{found}")))
        .collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            run(include_str!(concat!("cases/", stringify!($name), ".txt")));
        }
    )*};
}

files!(syntax, printing, inference, macros, types, linearity);

#[test]
fn an_error_is_shown_in_its_line() {
    let source = "|x: i32|\n  \"é\" == (x + 1L)";
    let error = Program::parse(source).unwrap_err();
    let shown = r#"error: `+` takes two numbers of one type, not (i32, i64)
 --> add.weld:2:11
  |
2 |   "é" == (x + 1L)
  |           ^^^^^^"#;
    assert_eq!(error.render("add.weld", source), shown);
    assert_eq!(error.render("add.weld", "other"), format!("error: {error}"));
}

//! Any text is either refused with an error that renders, or is a program that prints and parses back equal.

#![no_main]

use std::sync::Arc;

use arcweld_ir::{
    Fallibility, HostFunction, NullPolicy, Program, Purity, Request, Resolver, RunError, Signature, Type,
};

/// Has a function for every call.
struct AnyFunction;

impl Resolver for AnyFunction {
    fn resolve(&self, request: &Request<'_>) -> Option<Arc<HostFunction>> {
        let signature = Signature {
            params: request.arguments.to_vec(),
            result: request.result.cloned().unwrap_or(Type::I64),
            purity: Purity::Pure,
            fallibility: Fallibility::MayFail,
            nulls: NullPolicy::Pass,
        };
        Some(HostFunction::new(request.name, signature, |_| Err(RunError::host("nothing is run"))))
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Program::parse_with(text, &AnyFunction) {
        Ok(program) => {
            let printed = program.to_string();
            let again =
                Program::parse_with(&printed, &program).unwrap_or_else(|error| panic!("{error}\n{printed}"));
            assert!(again == program, "{printed}\nparses as\n{again}");
        }
        Err(error) => {
            assert!(error.span.is_none_or(|span| text.get(span.start as usize..span.end as usize).is_some()));
            assert!(error.render("input", text).starts_with("error: "));
        }
    }
});

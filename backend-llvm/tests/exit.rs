//! A process may exit while another thread compiles. This program runs itself to do so, and so has no
//! harness.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use arcweld_codegen::Translator;
use arcweld_codegen::ssa::{Block, Exit, Function, Module, Ty, Value};
use arcweld_llvm::{Llvm, TranslatorOptions};

const DELAY_VARIABLE: &str = "EXIT_AFTER_MICROSECONDS";

fn compile_forever() {
    let param = Value::at(0);
    let entry = Block { params: vec![param], insts: vec![], exit: Exit::Return(param), is_cold: false };
    let function = Function { name: "identity".into(), blocks: vec![entry], types: vec![Ty::WORD] };
    let module = Module { functions: vec![function] };
    loop {
        _ = Llvm::new(TranslatorOptions::default()).unwrap().translate(&module);
    }
}

fn main() {
    if let Ok(delay) = env::var(DELAY_VARIABLE) {
        thread::spawn(compile_forever);
        return thread::sleep(Duration::from_micros(delay.parse().unwrap()));
    }
    for delay in (0..12_000).step_by(200) {
        let status =
            Command::new(env::current_exe().unwrap()).env(DELAY_VARIABLE, delay.to_string()).status();
        assert!(status.as_ref().unwrap().success(), "an exit after {delay} microseconds gave {status:?}");
    }
}

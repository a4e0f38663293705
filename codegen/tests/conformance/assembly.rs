//! What results cannot show: which x86-64 instructions compute them.

use arcweld_codegen::ssa::{Binary, Condition, Function, Inst, Lane, Module};
use arcweld_codegen::{CpuLevel, Native, Translator};
use arcweld_ir::{Backend, Program};

use super::builder::Builder;
use super::{for_each_shape, translator_at};

fn assembly(translator: &dyn Translator, function: Function) -> String {
    translator.listing(&Module { functions: vec![function] }, "asm").unwrap().unwrap()
}

fn widest_register(translator: &dyn Translator) -> &'static str {
    ["%xmm", "%ymm", "%zmm"][translator.lanes().ilog2() as usize - 2]
}

fn has_mnemonic_from(assembly: &str, letter: char) -> bool {
    assembly.lines().any(|line| line.starts_with([' ', '\t']) && line.trim_start().starts_with(letter))
}

#[test]
fn selects_do_not_branch() {
    for_each_shape(|translator, lanes| {
        for lane in [Lane::I8, Lane::I16, Lane::I32, Lane::I64, Lane::F32, Lane::F64] {
            for (compared, condition) in [(Lane::I64, Condition::SLt), (Lane::F64, Condition::FLt)] {
                let mut f = Builder::new("select");
                let (address, ty) = (f.params[0], lane.times(lanes));
                let [x, y] =
                    [0, 200].map(|offset| f.value(compared.times(lanes), Inst::Load(address, offset)));
                let [a, b] = [400, 600].map(|offset| f.value(ty, Inst::Load(address, offset)));
                let holds = f.compare(condition, x, y);
                let computed = f.binary(if lane.is_float() { Binary::FDiv } else { Binary::Mul }, a, a);
                let selected = f.value(ty, Inst::Select(holds, computed, b));
                f.effect(Inst::Store(address, 0, selected));
                let assembly = assembly(translator, f.finish(address));
                assert!(!has_mnemonic_from(&assembly, 'j'), "{assembly}");
            }
        }
    });
}

#[test]
fn a_sum_over_columns_is_vectorized() {
    for item in ["i32", "opt[i32]"] {
        let text = format!(
            "|a: column[{item}], b: column[{item}], c: column[{item}]|
                result(for(zip(a, b, c), merger[{item}, +], |sum, i, x| merge(sum, x.$0 + x.$1 * x.$2 + 5)))"
        );
        let program = Program::parse(&text).unwrap().optimized();
        for cpu in CpuLevel::ALL {
            let translator = translator_at(cpu);
            let register = widest_register(&translator);
            let assembly = Native::new(translator).listing(&program, "asm").unwrap().unwrap();
            // SSE2 multiplies with `pmuludq`, and later sets with `pmulld`.
            for mnemonic in ["pmul", "paddd"] {
                let is_wide = |line: &str| line.contains(mnemonic) && line.contains(register);
                assert!(assembly.lines().any(is_wide), "no {mnemonic} on {register} in\n{assembly}");
            }
        }
    }
}

#[test]
fn vectors_fill_the_registers_of_their_cpu_level() {
    for cpu in CpuLevel::ALL {
        let translator = translator_at(cpu);
        let mut f = Builder::new("add");
        let (address, ty) = (f.params[0], Lane::I32.times(translator.lanes()));
        let [a, b] = [0, 100].map(|offset| f.value(ty, Inst::Load(address, offset)));
        let sum = f.binary(Binary::Add, a, b);
        f.effect(Inst::Store(address, 0, sum));
        let assembly = assembly(&translator, f.finish(address));
        let register = widest_register(&translator);
        let adds: Vec<_> = assembly.lines().filter(|line| line.contains("paddd")).collect();
        assert!(matches!(adds[..], [add] if add.contains(register)), "{assembly}");
        let may_use_avx = cpu >= CpuLevel::Avx2 && is_x86_feature_detected!("avx");
        assert_eq!(has_mnemonic_from(&assembly, 'v'), may_use_avx, "{assembly}");
        assert!(cpu == CpuLevel::Host || ty.lanes < 16);
    }
}

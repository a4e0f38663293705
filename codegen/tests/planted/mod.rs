//! Shows that the harness works: a translator with a planted bug must be caught, by a small file test.
//!
//! Each native backend includes this module in its own suite.

use arcweld_codegen::ssa::{Binary, Condition, Inst, Module};
use arcweld_codegen::{CpuLevel, MachineCode, Native, Translator};
use arcweld_testing::{Differential, FileTest};

/// The most nodes that a shrunk program may have.
const SHRUNK_SIZE: usize = 30;

/// A wrong translation of one kind of instruction on floats.
#[derive(Clone, Copy, Debug)]
enum Bug {
    /// Every product is a sum.
    Product,
    /// In vectors alone, `<` is `<=`. Only equal operands in a vectorized loop or a `simd` show it.
    VectorLess,
}

struct Buggy<T>(T, Bug);

// SAFETY: the code differs from the module only in floats and in tests of floats. The lowering checks every
// address that can come from those, as it must for any input.
unsafe impl<T: Translator> Translator for Buggy<T> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn lanes(&self) -> u8 {
        self.0.lanes()
    }

    fn cpu_level(&self) -> CpuLevel {
        self.0.cpu_level()
    }

    fn translate(&self, module: &Module) -> Result<Box<dyn MachineCode>, String> {
        let mut module = module.clone();
        for function in &mut module.functions {
            for (_, inst) in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
                match (self.1, inst) {
                    (Bug::Product, Inst::Binary(op @ Binary::FMul, ..)) => *op = Binary::FAdd,
                    (Bug::VectorLess, Inst::Compare(condition @ Condition::FLt, left, _))
                        if function.types[left.index()].is_vector() =>
                    {
                        *condition = Condition::FLe;
                    }
                    _ => {}
                }
            }
        }
        self.0.translate(&module)
    }

    fn listing(&self, module: &Module, stage: &str) -> Option<Result<String, String>> {
        self.0.listing(module, stage)
    }
}

/// Plants each bug in a translator.
pub fn check<T: Translator>(translator: impl Fn() -> T) {
    let sound = Native::new(translator());
    for bug in [Bug::Product, Bug::VectorLess] {
        let buggy = Native::new(Buggy(translator(), bug));
        let property = Differential { seed: 0, cases: 3000, trace: None };
        let found = property.run(&[&buggy]).expect_err("the property misses the bug");
        println!("{bug:?}:\n{found}\n");
        assert!(found.test.case.program.body().size() <= SHRUNK_SIZE, "it is not shrunk:\n{found}");

        let [printed] = &FileTest::parse(&found.to_string()).expect("a file test")[..] else {
            panic!("it is not one test:\n{found}");
        };
        assert!(printed.check(&buggy).is_err(), "the printed test misses the bug:\n{found}");
        assert_eq!(printed.check(&sound), Ok(()), "the printed test fails without the bug");
    }
}

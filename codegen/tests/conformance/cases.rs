//! Compiles tiny functions, runs them on every combination of edge values, and checks each lane.

use arcweld_codegen::Translator;
use arcweld_codegen::ssa::{Condition, Conversion, Function, FunctionId, Inst, Lane, Module, Ty, Value};
use region::Protection;

use super::builder::{Builder, call};
use super::reference::{edges, float, signed, wrap};

/// How an operand is made. Backends treat constants, splats and each kind of mask apart.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Loaded(Lane),
    Splat(Lane),
    Const(Lane, u128),
    /// Booleans, from a comparison of lanes of this type.
    Compared(Lane),
    /// A mask, from bits.
    Bits,
}

impl Operand {
    fn values(self) -> Vec<u128> {
        match self {
            Operand::Loaded(lane) | Operand::Splat(lane) => edges(lane),
            Operand::Const(_, bits) => vec![bits],
            Operand::Compared(_) | Operand::Bits => vec![0, 1],
        }
    }

    fn emit(self, builder: &mut Builder, lanes: u8, address: Value) -> Value {
        let mut load = |ty| builder.value(ty, Inst::Load(address, 0));
        match self {
            Operand::Loaded(lane) => load(lane.times(lanes)),
            Operand::Splat(lane) => {
                let scalar = load(lane.times(1));
                builder.value(lane.times(lanes), Inst::Splat(scalar))
            }
            Operand::Const(lane, bits) => builder.value(lane.times(lanes), Inst::Const(bits)),
            Operand::Compared(lane) => {
                let loaded = load(lane.times(lanes));
                let zero = builder.value(lane.times(lanes), Inst::Const(0));
                builder.compare(Condition::Ne, loaded, zero)
            }
            Operand::Bits => {
                let bits = load(Ty::WORD);
                builder.value(Lane::Bool.times(lanes), Inst::BitsToMask(bits))
            }
        }
    }

    /// The memory that gives these lanes.
    fn bytes(self, lanes: &[u128]) -> Vec<u8> {
        match self {
            Operand::Loaded(lane) | Operand::Compared(lane) => encode(lane, lanes),
            Operand::Splat(lane) => encode(lane, &lanes[..1]),
            Operand::Const(..) => vec![],
            // The bits past the last lane are set, and must be ignored.
            Operand::Bits => encode(Lane::I64, &[lanes.iter().rfold(!0, |bits, lane| bits << 1 | lane)]),
        }
    }
}

fn encode(lane: Lane, lanes: &[u128]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(lanes.len() * 16);
    for bits in lanes {
        bytes.extend_from_slice(&bits.to_le_bytes()[..lane.bits() as usize / 8]);
    }
    bytes
}

/// Memory whose last byte is the last before a guard page.
struct Guarded(region::Allocation);

impl Guarded {
    fn new() -> Guarded {
        let page = region::page::size();
        let memory = region::alloc(2 * page, Protection::READ_WRITE).unwrap();
        // SAFETY: the second page is ours, and nothing refers to it.
        unsafe { region::protect(memory.as_ptr::<u8>().add(page), page, Protection::NONE) }.unwrap();
        Guarded(memory)
    }

    fn last(&mut self, bytes: usize) -> &mut [u8] {
        let page = self.0.len() / 2;
        // SAFETY: the first page is ours, and is readable and writable.
        let first = unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr(), page) };
        &mut first[page - bytes..]
    }

    fn put(&mut self, bytes: &[u8]) -> usize {
        let place = self.last(bytes.len());
        place.copy_from_slice(bytes);
        place.as_mut_ptr() as usize
    }
}

/// The result for one lane of the operands, or `None` if they are not allowed.
type Expect = Box<dyn Fn(&[u128]) -> Option<u128>>;

struct Case {
    function: Function,
    operands: Vec<Operand>,
    result: Lane,
    stored: Lane,
    expect: Expect,
}

/// Functions with the same number of lanes.
pub struct Cases {
    pub lanes: u8,
    cases: Vec<Case>,
}

impl Cases {
    pub fn new(lanes: u8) -> Cases {
        Cases { lanes, cases: vec![] }
    }

    /// Adds a function whose result is stored as it is, or as bytes if it is booleans.
    pub fn add_stored(
        &mut self,
        operands: &[Operand],
        build: impl FnOnce(&mut Builder, &[Value]) -> Value,
        expect: impl Fn(&[u128]) -> Option<u128> + 'static,
    ) {
        self.push(operands, build, Lane::I8, Box::new(expect));
    }

    /// Adds a function whose result is sign-extended to 32 bits if it is narrower, which shows any stray bits
    /// that a backend keeps beside it.
    pub fn add(
        &mut self,
        operands: &[Operand],
        build: impl FnOnce(&mut Builder, &[Value]) -> Value,
        expect: impl Fn(&[u128]) -> Option<u128> + 'static,
    ) {
        self.push(operands, build, Lane::I32, Box::new(expect));
    }

    fn push(
        &mut self,
        operands: &[Operand],
        build: impl FnOnce(&mut Builder, &[Value]) -> Value,
        narrowest: Lane,
        expect: Expect,
    ) {
        let mut builder = Builder::new(&format!("case{}", self.cases.len()));
        let [output, inputs @ ..] = builder.params;
        let emit = |(operand, input): (&Operand, Value)| operand.emit(&mut builder, self.lanes, input);
        let values: Vec<_> = operands.iter().zip(inputs).map(emit).collect();
        let mut value = build(&mut builder, &values);
        let result = builder.function.ty(value).lane;
        if result.bits() < narrowest.bits() {
            let extend = if result == Lane::Bool { Conversion::ZeroExtend } else { Conversion::SignExtend };
            value = builder.convert(extend, value, narrowest);
        }
        let stored = builder.function.ty(value).lane;
        builder.effect(Inst::Store(output, 0, value));
        let function = builder.finish(output);
        self.cases.push(Case { function, operands: operands.into(), result, stored, expect });
    }

    /// Compiles all as one module, whose first function gives the addresses of the others.
    pub fn check(self, translator: &dyn Translator) {
        let mut directory = Builder::new("directory");
        let table = directory.params[0];
        for index in 0..self.cases.len() as u32 {
            let address = directory.value(Ty::WORD, Inst::FunctionAddress(FunctionId::at(index + 1)));
            directory.effect(Inst::Store(table, 8 * index as i32, address));
        }
        let mut functions = vec![directory.finish(table)];
        functions.extend(self.cases.iter().map(|case| case.function.clone()));
        let code = translator.translate(&Module { functions }).unwrap_or_else(|error| panic!("{error}"));
        let mut addresses = vec![std::ptr::null(); self.cases.len()];
        // SAFETY: the table has room for each address.
        unsafe { call(code.entry(), [addresses.as_mut_ptr() as usize, 0, 0, 0]) };
        let mut memory = [(); 4].map(|()| Guarded::new());
        for (case, address) in self.cases.iter().zip(addresses) {
            case.check(address, self.lanes.into(), &mut memory);
        }
    }
}

impl Case {
    /// Each allowed combination of operands, with its result. The last operand changes most slowly.
    fn rows(&self) -> Vec<([u128; 3], u128)> {
        let mut rows = vec![[0; 3]];
        for (index, operand) in self.operands.iter().enumerate() {
            let earlier = std::mem::take(&mut rows);
            for value in operand.values() {
                let start = rows.len();
                rows.extend_from_slice(&earlier);
                rows[start..].iter_mut().for_each(|row| row[index] = value);
            }
        }
        rows.into_iter().filter_map(|row| Some((row, wrap(self.result, (self.expect)(&row)?)))).collect()
    }

    fn check(&self, code: *const u8, lanes: usize, memory: &mut [Guarded; 4]) {
        let rows = self.rows();
        assert!(!rows.is_empty(), "nothing to run on\n{}", self.function);
        let splat = self.operands.iter().position(|operand| matches!(operand, Operand::Splat(_)));
        for group in rows.chunk_by(|a, b| splat.is_none_or(|index| a.0[index] == b.0[index])) {
            // A few rows take each lane in turn, and many share the calls.
            let step = if group.len() <= 8 { 1 } else { lanes };
            for start in (0..group.len()).step_by(step) {
                let rows: Vec<_> = (start..start + lanes).map(|index| group[index % group.len()]).collect();
                self.check_call(code, &rows, memory);
            }
        }
    }

    fn check_call(&self, code: *const u8, rows: &[([u128; 3], u128)], memory: &mut [Guarded; 4]) {
        let [output, inputs @ ..] = memory;
        let width = self.stored.bits() as usize / 8;
        let mut arguments = [output.put(&vec![0xa5; width * rows.len()]), 0, 0, 0];
        for (index, (operand, input)) in self.operands.iter().zip(inputs).enumerate() {
            let lanes: Vec<_> = rows.iter().map(|(row, _)| row[index]).collect();
            arguments[index + 1] = input.put(&operand.bytes(&lanes));
        }
        // SAFETY: each argument points to what the function loads or stores there.
        unsafe { call(code, arguments) };
        for (bytes, &(row, expected)) in output.last(width * rows.len()).chunks(width).zip(rows) {
            let mut actual = [0; 16];
            actual[..width].copy_from_slice(bytes);
            let actual = u128::from_le_bytes(actual);
            let expected = match self.result {
                Lane::Bool => expected,
                lane => wrap(self.stored, signed(lane, expected) as u128),
            };
            let is_nan = |bits| self.stored.is_float() && float(self.stored, bits).is_nan();
            assert!(
                actual == expected || (is_nan(actual) && is_nan(expected)),
                "{row:#x?} gave {actual:#x}, not {expected:#x}, in\n{}",
                self.function
            );
        }
    }
}

//! Control flow, calls, large frames, and the life of loaded code.

use std::thread;

use arcweld_codegen::ssa::{Binary, Callee, Condition, Conversion, Exit, Function, Inst, Lane, Module, Ty};
use arcweld_codegen::{CpuLevel, MachineCode, Translator, TranslatorOptions};

use super::builder::{Builder, call, to};
use super::{for_each_shape, translator_at};

fn load(translator: &dyn Translator, function: Function) -> Box<dyn MachineCode> {
    translator.translate(&Module { functions: vec![function] }).unwrap_or_else(|error| panic!("{error}"))
}

fn constant(name: &str, number: usize) -> Function {
    let mut f = Builder::new(name);
    let number = f.word(number as u64);
    f.finish(number)
}

fn run(code: &dyn MachineCode, argument: usize) -> usize {
    // SAFETY: the code is live, and no function here reads through its arguments.
    unsafe { call(code.entry(), [argument, 0, 0, 0]) }
}

#[test]
fn a_loop_swaps_its_parameters_and_leaves_by_a_cold_block() {
    for_each_shape(|translator, lanes| {
        let mut f = Builder::new("fibonacci");
        let ty = Lane::I64.times(lanes);
        let (body, [left, a, b]) = f.block([Ty::WORD, ty, ty]);
        let (done, [last]) = f.block([ty]);
        f.function.blocks[done.index()].is_cold = true;
        let [zeros, ones] = [0, 1].map(|bits| f.value(ty, Inst::Const(bits)));
        f.exit(Exit::Jump(to(body, &[f.params[0], zeros, ones])), body);
        let (sum, one) = (f.binary(Binary::Add, a, b), f.word(1));
        let (is_last, left) = (f.compare(Condition::Eq, left, one), f.binary(Binary::Sub, left, one));
        f.exit(Exit::Branch(is_last, to(done, &[b]), to(body, &[left, b, sum])), done);
        let result = if lanes == 1 { last } else { f.value(Ty::WORD, Inst::Extract(last, lanes - 1)) };
        assert_eq!(run(&*load(translator, f.finish(result)), 50), 12_586_269_025);
    });
}

#[test]
fn calls_pass_words_and_floats_and_keep_live_vectors() {
    extern "C" fn mix(a: i64, x: f32, y: f64, b: i64, c: i64, d: i64, e: i64, f: i64, g: i64) -> f64 {
        f64::from(x) * y + (a + b + c + d + e + f - g) as f64
    }
    extern "C" fn double(number: &mut i64) {
        *number *= 2;
    }
    for_each_shape(|translator, lanes| {
        let mut f = Builder::new("calls");
        let [n, memory, ..] = f.params;
        let live = if lanes == 1 { n } else { f.value(Lane::I64.times(lanes), Inst::Splat(n)) };
        let x = f.convert(Conversion::SignedToFloat, n, Lane::F32);
        let (y, one) = (f.value(Lane::F64.times(1), Inst::Const(0.5_f64.to_bits().into())), f.word(1));
        let callee = Callee { name: "mix", address: mix as *const () as usize };
        let mixed = f.value(Lane::F64.times(1), Inst::Call(callee, vec![n, x, y, n, n, n, n, n, one]));
        f.effect(Inst::Store(memory, 0, live));
        f.effect(Inst::Call(Callee { name: "double", address: double as *const () as usize }, vec![memory]));
        let doubled = f.value(Ty::WORD, Inst::Load(memory, 0));
        let mixed = f.convert(Conversion::FloatToSigned, mixed, Lane::I64);
        let sum = f.binary(Binary::Add, mixed, doubled);
        let (code, mut memory) = (load(translator, f.finish(sum)), [0_i64; 16]);
        // SAFETY: the memory has room for the widest vector.
        let sum = unsafe { call(code.entry(), [10, memory.as_mut_ptr() as usize, 0, 0]) };
        assert_eq!(sum, 5 + 59 + 20);
        assert!(memory[1..lanes.into()].iter().all(|&lane| lane == 10));
    });
}

#[test]
fn spills_may_fill_several_pages() {
    const WORDS: usize = 1200;
    let mut f = Builder::new("reverse");
    let address = f.params[0];
    let offsets = (0..WORDS as i32).map(|index| 8 * index);
    let words: Vec<_> =
        offsets.clone().map(|offset| f.value(Ty::WORD, Inst::Load(address, offset))).collect();
    for (offset, &word) in offsets.zip(words.iter().rev()) {
        f.effect(Inst::Store(address, offset, word));
    }
    let code = load(&translator_at(CpuLevel::Host), f.finish(address));
    let mut memory: Vec<usize> = (0..WORDS).collect();
    // SAFETY: the memory has that many words.
    unsafe { call(code.entry(), [memory.as_mut_ptr() as usize, 0, 0, 0]) };
    assert!(memory.into_iter().eq((0..WORDS).rev()));
}

#[test]
fn threads_compile_at_once_and_code_outlives_its_translator() {
    let translator = translator_at(CpuLevel::Host);
    let compile_some = |first: usize| {
        let all = (first..first + 20).map(|number| (number, load(&translator, constant("same", number))));
        all.step_by(2).collect::<Vec<_>>()
    };
    let kept = thread::scope(|scope| {
        [0, 100, 200, 300]
            .map(|first| scope.spawn(move || compile_some(first)))
            .map(|thread| thread.join().unwrap())
    });
    drop(translator);
    for (number, code) in kept.into_iter().flatten() {
        assert_eq!(run(&*code, 0), number);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn dropping_code_unmaps_it() {
    use std::os::unix::fs::FileExt;

    // Another test may map the same address again, so this looks for the code itself.
    let memory = std::fs::File::open("/proc/self/mem").unwrap();
    let read = |address: u64| {
        let mut bytes = [0; 32];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    let code = load(&translator_at(CpuLevel::Host), constant("dropped", 0x1234_5678_9abc));
    assert!(code.bytes() > 0);
    let address = code.entry() as u64;
    let loaded = read(address).unwrap();
    drop(code);
    assert_ne!(read(address), Some(loaded));
}

#[test]
#[cfg(unix)]
fn the_perf_map_is_written_only_on_request() {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let _unlisted = load(&translator_at(CpuLevel::Host), constant("unlisted", 1));
    let translator = crate::translator(TranslatorOptions { perf_map: true, ..TranslatorOptions::default() });
    let listed = load(&translator, constant("listed", 2));
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let [address, bytes, name] = map.lines().last().unwrap().split(' ').collect::<Vec<_>>()[..] else {
        panic!("{map}")
    };
    assert_eq!(usize::from_str_radix(address, 16), Ok(listed.entry() as usize));
    assert!((1..64).contains(&usize::from_str_radix(bytes, 16).unwrap()));
    assert_eq!(name, format!("{}::listed", translator.name()));
    assert!(!map.contains("unlisted"));
}

#[test]
fn listings_name_their_functions() {
    let translator = translator_at(CpuLevel::Host);
    let module = Module { functions: vec![constant("first", 1), constant("second", 2)] };
    for stage in [crate::OWN_STAGE, "asm"] {
        let listing = translator.listing(&module, stage).unwrap().unwrap();
        assert!(["first", "second", "ret"].iter().all(|word| listing.contains(word)), "{listing}");
    }
    assert!(translator.listing(&module, "other").is_none());
}

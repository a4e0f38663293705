//! Builds polynomial.c into a shared library with `cc`, and calls it from a loop.
//!
//! Run it with `cargo run -p arcweld-cranelift --example c_udf`.

use std::error::Error;
use std::process::Command;

use arcweld_cranelift::CLibrary;
use arcweld_ir::Function;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/polynomial.c");
const PROGRAM: &str =
    "|coefficients: vec[f64], xs: vec[f64]| map(xs, |x| cudf[polynomial, f64](coefficients, x))";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("polynomial.so");
    if !Command::new("cc").args(["-shared", "-fPIC", "-O2", SOURCE, "-o"]).arg(&path).status()?.success() {
        return Err("cc could not build the library".into());
    }

    // SAFETY: `polynomial` has the types that the program gives it, and writes only its result.
    let library = unsafe { CLibrary::open(&path) }?;
    let function = Function::compile_with(&arcweld_cranelift::backend()?, PROGRAM, &library)?;
    let values: Vec<f64> = function.call((&[2.0, 0.0, 1.0], &[0.0, 1.0, 2.0, 3.0]))?;
    println!("2x² + 1 at 0, 1, 2 and 3 is {values:?}");
    assert_eq!(values, [1.0, 3.0, 9.0, 19.0]);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

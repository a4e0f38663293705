//! Compiles and runs a program, with nothing of DataFusion or Arrow in the build.

use arcweld_ir::{Error, Function};

fn main() -> Result<(), Error> {
    let backend = arcweld_cranelift::backend()?;
    let squares = Function::compile(&backend, "|xs: vec[i64]| sum(map(xs, |x| x * x))")?;
    let total: i64 = squares.call((&[1i64, 2, 3],))?;
    println!("1 + 4 + 9 = {total}");
    assert_eq!(total, 14);
    Ok(())
}

//! Two small libraries that know nothing of each other, and whose work still fuses into one loop.
//!
//! Run it with `cargo run -p arcweld-cranelift --example lazy_array`.

use arcweld_ir::{Error, Function};

/// Arithmetic on arrays, written in the text form.
mod arrays {
    use arcweld_ir::{Error, Lazy};

    pub struct Array<'a>(pub Lazy<'a>);

    impl<'a> Array<'a> {
        pub fn of(numbers: &'a [f64]) -> Self {
            Array(numbers.into())
        }

        pub fn times(&self, other: &Array<'a>) -> Result<Self, Error> {
            Lazy::parse("map(zip(a, b), |x| x.$0 * x.$1)", &[("a", &self.0), ("b", &other.0)]).map(Array)
        }

        pub fn above(&self, least: f64) -> Result<Self, Error> {
            Lazy::parse("filter(a, |x| x > least)", &[("a", &self.0), ("least", &least.into())]).map(Array)
        }
    }
}

/// Statistics, written with the Rust API.
mod statistics {
    use arcweld_ir::{Builder, Error, Expr, Fold, Lazy, MergeOp, Scalar, build};

    fn fold<'a>(data: &Lazy<'a>, op: MergeOp, term: impl FnOnce(Expr) -> Expr) -> Result<Lazy<'a>, Error> {
        let merger = build::new(Builder::Merger(Fold::new(Scalar::F64, &[op])));
        Lazy::build([data], |[data]| {
            build::for_each([data], merger, |b, _, x| b.merge(term(x[0].clone()))).result()
        })
    }

    /// The mean and the greatest value.
    pub fn summary<'a>(data: &Lazy<'a>) -> Result<Lazy<'a>, Error> {
        let total = fold(data, MergeOp::Add, |x| x)?;
        let count = fold(data, MergeOp::Add, |_| build::literal(1.0))?;
        let greatest = fold(data, MergeOp::Max, |x| x)?;
        Lazy::build([&total, &count, &greatest], |[total, count, greatest]| {
            build::record([total / count, greatest])
        })
    }
}

fn main() -> Result<(), Error> {
    let prices = arrays::Array::of(&[2.5, 10.0, 4.0, 8.0]);
    let quantities = arrays::Array::of(&[2.0, 3.0, 5.0, 0.5]);
    let large_orders = prices.times(&quantities)?.above(10.0)?;
    let summary = statistics::summary(&large_orders.0)?;

    let (program, arguments) = summary.program()?;
    let function = Function::new(&arcweld_cranelift::backend()?, &program)?;
    let (mean, greatest): (f64, f64) = function.call(arguments)?;
    println!("Five loops became one:\n{}\nmean {mean}, greatest {greatest}", function.program());
    assert_eq!((mean, greatest), (25.0, 30.0));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

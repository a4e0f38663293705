//! The random cases and the file tests each use every construct of the IR.

use std::collections::BTreeSet;
use std::fmt::Debug;

use arcweld_ir::{
    BinaryOp, Builder, CastMode, ErrorKind, Expr, Iter, Kind, LazyOp, MergeOp, Op, Scalar, Type, UnaryOp,
    Value,
};
use arcweld_testing::{Case, FileTest, host_functions};

const SEEDS: u64 = 2000;

/// The names of the constructs that have been seen.
#[derive(Default)]
struct Seen(BTreeSet<String>);

/// A variant's name without its fields.
fn variant(value: &impl Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}

/// Names each variant of an enum. It does not compile if one is left out.
macro_rules! variants {
    ($function:ident, $list:ident: $ty:ident { $($name:ident)* }) => {
        const $list: &[&str] = &[$(concat!(stringify!($ty), " ", stringify!($name))),*];

        fn $function(value: &$ty) -> &'static str {
            match value { $($ty::$name { .. } => concat!(stringify!($ty), " ", stringify!($name))),* }
        }
    };
}

variants!(kind_name, KINDS: Kind { Literal Str Var Let If Lazy Apply For Iterate Sort });
variants!(builder_name, BUILDERS: Builder { Appender Batcher Merger DictMerger GroupMerger VecMerger });
variants!(type_name, TYPES: Type { Scalar Str Simd Opt Struct Vec Column Dict Builder Unknown });
variants!(op_name, OPS: Op {
    Unary Binary Cast Select MakeStruct Field MakeVector Some None IsSome ValueOr Unwrap Assert Raise Len Lookup
    OptLookup KeyExists Slice Word ToVec Broadcast Serialize Deserialize NewBuilder Merge Result Call
});

fn debugged<T: Debug>(group: &str, items: &[T]) -> Vec<String> {
    items.iter().map(|item| format!("{group} {item:?}")).collect()
}

fn named(group: &str, names: &str) -> Vec<String> {
    names.split(' ').map(|name| format!("{group} {name}")).collect()
}

fn language() -> Vec<String> {
    let variants = [KINDS, BUILDERS, TYPES, OPS].concat().into_iter().filter(|name| *name != "Type Unknown");
    let is_from_outside = |kind: &&ErrorKind| {
        matches!(kind, ErrorKind::InvalidArgument | ErrorKind::OutOfMemory | ErrorKind::Cancelled)
    };
    let errors: Vec<_> = ErrorKind::ALL.iter().filter(|kind| !is_from_outside(kind)).collect();
    let groups = [
        debugged("unary", UnaryOp::ALL),
        debugged("binary", BinaryOp::ALL),
        debugged("lazy", LazyOp::ALL),
        debugged("cast", CastMode::ALL),
        debugged("scalar", Scalar::ALL),
        debugged("merge", MergeOp::ALL),
        debugged("call", host_functions()),
        debugged("error", &errors),
        named("stepping", "Each Simd Fringe"),
        named("iter", "whole strided range zip"),
        named("column", "Fixed Views Offsets32 Offsets64 nullable codes"),
        named("state", "Batcher Merger DictMerger GroupMerger"),
        named("plan", "layout tolerance morsels output_rows state_bytes partitions drain_rows"),
    ];
    variants.map(str::to_owned).chain(groups.concat()).collect()
}

/// What only random cases must have.
fn combinations() -> Vec<String> {
    let lengths = debugged("rows", &[0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 63, 64, 65, 1023, 1024, 1025]);
    let keys = named("key Type", "Scalar Str Simd Opt Struct Vec");
    let operands = named("operand Type", "Scalar Str Simd Opt Struct Vec");
    [lengths, keys, operands, named("rows", "parallel"), named("merge", "lanes")].concat()
}

impl Seen {
    fn add(&mut self, group: &str, item: impl Debug) {
        self.0.insert(format!("{group} {item:?}").replace('"', ""));
    }

    fn add_each(&mut self, group: &str, flags: &[(&str, bool)]) {
        flags.iter().filter(|flag| flag.1).for_each(|flag| self.add(group, flag.0));
    }

    fn test(&mut self, FileTest { case, expected }: &FileTest) {
        case.program.body().descendants().for_each(|expr| self.expr(expr));
        case.program.states().iter().for_each(|state| self.add("state", variant(state)));
        expected.errors.iter().for_each(|kind| self.add("error", kind));
        let plan = case.plan;
        self.add_each(
            "plan",
            &[
                ("layout", plan.layout > 0),
                ("tolerance", plan.tolerance > 0),
                ("morsels", plan.morsels > 1),
                ("output_rows", plan.output_rows < usize::MAX),
                ("state_bytes", plan.state_bytes < usize::MAX),
                ("partitions", plan.partitions > 1),
                ("drain_rows", plan.drain_rows < usize::MAX),
            ],
        );
        for argument in &case.arguments {
            if let Value::Vector(vector) = argument {
                self.add("rows", vector.len());
                self.add_each("rows", &[("parallel", vector.len() > 70_000 && plan.threads > 1)]);
            }
        }
    }

    fn expr(&mut self, expr: &Expr) {
        self.0.extend([kind_name(expr.kind()), type_name(expr.ty())].map(str::to_owned));
        match expr.ty() {
            Type::Scalar(scalar) => self.add("scalar", scalar),
            Type::Dict(key, _) => self.add("key", type_name(key)),
            Type::Column(column) => {
                self.add("column", variant(&column.encoding));
                self.add_each("column", &[("nullable", column.nullable), ("codes", column.codes.is_some())]);
            }
            Type::Builder(builder) => {
                self.0.insert(builder_name(builder).to_owned());
                builder.fold().iter().flat_map(|fold| fold.ops()).for_each(|op| self.add("merge", op));
            }
            _ => {}
        }
        match expr.kind() {
            Kind::Lazy(op, ..) => self.add("lazy", op),
            Kind::Apply(op, operands) => self.op(op, operands),
            Kind::For(l) => {
                self.add("stepping", l.stepping);
                self.add_each("iter", &[("zip", l.iters.len() > 1)]);
                l.iters.iter().for_each(|iter| match iter {
                    Iter::Elements(_, None) => self.add("iter", "whole"),
                    Iter::Elements(_, Some(_)) => self.add("iter", "strided"),
                    Iter::Range(_) => self.add("iter", "range"),
                });
            }
            _ => {}
        }
    }

    fn op(&mut self, op: &Op, operands: &[Expr]) {
        self.0.insert(op_name(op).to_owned());
        match op {
            Op::Unary(op) => self.add("unary", op),
            Op::Binary(op) => {
                self.add("binary", op);
                self.add("operand", type_name(operands[0].ty()));
            }
            Op::Cast(mode, _) => self.add("cast", mode),
            Op::Call(function) => self.add("call", function),
            Op::Merge if matches!(operands[0].ty(), Type::Builder(b) if b.item() != *operands[1].ty()) => {
                self.add("merge", "lanes");
            }
            _ => {}
        }
    }
}

fn assert_covers(tests: &[FileTest], wanted: Vec<String>) {
    let mut seen = Seen::default();
    tests.iter().for_each(|test| seen.test(test));
    let missing: Vec<String> = wanted.into_iter().filter(|name| !seen.0.contains(name)).collect();
    assert!(missing.is_empty(), "no case has {missing:?}");
}

#[test]
fn file_tests_cover_the_language() {
    assert_covers(&FileTest::built_in(), language());
}

#[test]
fn random_cases_cover_the_language() {
    let cases = (0..SEEDS).map(Case::random);
    let tests: Vec<_> =
        cases.filter_map(|case| Some(FileTest { expected: case.expected()?, case })).collect();
    assert_covers(&tests, [language(), combinations()].concat());

    // A case that is skipped tests nothing, and one that raises tests little.
    let with_value = tests.iter().filter(|test| test.expected.errors.is_empty()).count() as u64;
    assert!(with_value > SEEDS * 85 / 100, "only {with_value} of {SEEDS} cases have a value");
}

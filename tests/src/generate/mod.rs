//! Random cases: well-typed, linear programs and their inputs.
//!
//! Most have the shape of a SQL pipeline, which is what native backends stage and vectorize. The others are
//! free-form expressions over short inputs. Fallible operators mostly stand behind a guard that is just tight
//! enough, so that a long input still has a value, and a masked lane would raise if it ran.

mod builders;
mod collections;
mod dice;
mod expressions;
mod fallible;
mod scalars;
mod types;
mod values;

use arcweld_ir::{Binding, Expr, Iter, Op, Param, Program, Stepping, Type, Value, build};

use self::builders::Sums;
use self::dice::Dice;
use crate::{Case, Plan};

/// Around the widths of vectors, of a word of bits and of a block.
const SHORT_LENGTHS: [usize; 12] = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17];
const MIDDLE_LENGTHS: [usize; 7] = [31, 33, 63, 64, 65, 100, 129];
const BLOCK_LENGTHS: [usize; 5] = [1023, 1024, 1025, 1100, 2051];
/// Long enough for a top-level loop to run on several threads.
const PARALLEL_LENGTH: usize = 70_001;

struct Generator {
    dice: Dice,
    /// The variables that hold values, and their fields, oldest first.
    scope: Vec<Expr>,
    params: Vec<Param>,
    arguments: Vec<Value<'static>>,
    /// How many loops are around the expression being made.
    loop_depth: usize,
    /// Whether a fallible operator may go without its guard.
    is_careless: bool,
}

impl Case {
    /// The case for a seed. As in swarm testing, each seed switches off a share of the constructs, so that the
    /// rest meet more often.
    pub fn random(seed: u64) -> Case {
        let mut dice = Dice::new(seed);
        let mut plan = Plan { layout: dice.below(1000), ..Plan::default() };
        let is_careless = dice.one_in(3);
        let (scope, params, arguments) = Default::default();
        let mut generator = Generator { dice, scope, params, arguments, loop_depth: 0, is_careless };
        let body = match generator.dice.below(10) {
            0..4 if generator.dice.kernel.is_none() => generator.free_form(),
            0..7 => generator.pipeline(&mut plan),
            _ => generator.stream(&mut plan),
        };
        let program = Program::new(generator.params, body.clone());
        let program =
            program.unwrap_or_else(|error| panic!("seed {seed} gives a bad program: {error}\n{body}"));
        Case { program, arguments: generator.arguments, plan }
    }
}

impl Generator {
    /// A new parameter, with its argument. `len` is the length of a vector or a dictionary.
    fn param(&mut self, name: &str, ty: Type, len: usize) -> Expr {
        let argument = self.dice.argument(&ty, len);
        let param = Param::new(name, ty);
        self.arguments.push(argument);
        self.params.push(param.clone());
        param.var()
    }

    /// Puts a value and its fields in scope.
    fn declare(&mut self, place: Expr) {
        self.scope.push(place.clone());
        if let Type::Struct(fields) = place.ty() {
            (0..fields.len()).for_each(|index| self.declare(place.clone().field(index)));
        }
    }

    /// Runs `make` with these values in scope.
    fn with<T>(&mut self, places: impl IntoIterator<Item = Expr>, make: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        places.into_iter().for_each(|place| self.declare(place));
        let made = make(self);
        self.scope.truncate(outer);
        made
    }

    /// `let v = value; body`, where the body has the variable in scope.
    fn bind(&mut self, value: Expr, body: impl FnOnce(&mut Self, Expr) -> Expr) -> Expr {
        let binding = Binding::new("v", value);
        let body = self.with([binding.var()], |generator| body(generator, binding.var()));
        build::scope(vec![binding], body)
    }

    fn free_form(&mut self) -> Expr {
        let len = self.dice.pick(&SHORT_LENGTHS);
        for _ in 0..1 + self.dice.below(4) {
            let ty = match self.dice.below(6) {
                0 => self.dice.column_type().into(),
                1 => Type::vec(self.dice.value_type(1)),
                2 => Type::dict(self.dice.key_type(1), self.dice.value_type(1)),
                _ => self.dice.value_type(2),
            };
            let param = self.param("p", ty, len);
            self.declare(param);
        }
        let outputs = 1 + self.dice.below(2);
        build::record((0..outputs).map(|_| self.any_expr(4)).collect::<Vec<_>>())
    }

    /// Columns of one length to zip, and in scope a few small parameters: constants and join tables.
    fn inputs(&mut self, len: usize) -> Vec<Iter> {
        let mut leaves = Vec::new();
        let mut iters = Vec::new();
        for _ in 0..1 + self.dice.below(if len < PARALLEL_LENGTH { 4 } else { 2 }) {
            let column = self.dice.column_type();
            leaves.push(column.element());
            let ty = if self.dice.one_in(4) { Type::vec(column.element()) } else { column.into() };
            iters.push(self.param("c", ty, len).into());
        }
        for _ in 0..self.dice.below(3) {
            let leaf = self.dice.pick(&leaves);
            let ty = match self.dice.below(if self.dice.kernel.is_some() { 18 } else { 6 }) {
                0 => Type::dict(leaf, self.dice.fold().ty().clone()),
                1 => Type::dict(leaf, Type::vec(self.dice.row_type())),
                2 => self.dice.column_type().into(),
                _ => leaf,
            };
            let len = self.dice.pick(&SHORT_LENGTHS);
            let param = self.param("p", ty, len);
            self.declare(param);
        }
        iters
    }

    fn input_len(&mut self) -> usize {
        match self.dice.below(20) {
            0..9 if self.dice.kernel.is_none() || self.dice.one_in(3) => self.dice.pick(&SHORT_LENGTHS),
            0..18 => self.dice.pick(&MIDDLE_LENGTHS),
            _ => self.dice.pick(&BLOCK_LENGTHS),
        }
    }

    /// Lets some cases have float sums that depend on their order.
    fn sums(&mut self, len: usize, plan: &mut Plan) -> Sums {
        if !self.dice.one_in(8) {
            return Sums::Exact;
        }
        // A row seldom merges more than a few terms, and the bound is for the worst order of them all.
        plan.tolerance = 8 * (len + 1) * plan.morsels;
        Sums::Rounded
    }

    fn pipeline(&mut self, plan: &mut Plan) -> Expr {
        let len =
            if self.dice.one_in(150) { PARALLEL_LENGTH + self.dice.below(3000) } else { self.input_len() };
        plan.threads = if len < PARALLEL_LENGTH { 1 + self.dice.below(2) } else { 2 + self.dice.below(3) };
        let sums = self.sums(len, plan);
        let mut iters = self.inputs(len);
        if self.dice.one_in(6) {
            // A loop over another's result is what the optimizer fuses.
            let appender = build::new(arcweld_ir::Builder::Appender(self.dice.row_type()));
            iters = vec![self.scan(iters, appender, Sums::Exact).result().into()];
        }
        let builders = self.builders(Dice::builder);
        let builders = self.new_builders(&builders);
        let result = self.scan(iters, builders, sums).result();
        match result.ty() {
            // This makes the order of the entries count.
            Type::Dict(..) if self.dice.one_in(2) => build::apply(Op::ToVec, [result]),
            _ => result,
        }
    }

    fn stream(&mut self, plan: &mut Plan) -> Expr {
        let len = self.input_len();
        plan.morsels = 1 + self.dice.below(3);
        plan.output_rows = self.dice.pick(&[1, 2, 7, 64, 1000, 1024, usize::MAX]);
        plan.state_bytes = self.dice.pick(&[0, 500, 20_000, usize::MAX]);
        plan.partitions = self.dice.pick(&[0, 0, 1, 2, 3, 16]);
        plan.drain_rows = self.dice.pick(&[if len < 100 { 1 } else { 50 }, 64, 1000, usize::MAX]);
        let sums = self.sums(len, plan);
        let states = Param::new("s", self.builders(Dice::state));
        self.params.push(states.clone());
        let iters = self.inputs(len);
        self.scan(iters, states.var(), sums)
    }

    fn scan(&mut self, iters: Vec<Iter>, builders: Expr, sums: Sums) -> Expr {
        self.for_loop(iters, Stepping::Each, builders, |generator, builders| {
            generator.feed(builders, sums, 3)
        })
    }
}

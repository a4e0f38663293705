//! Walks expressions: variables, control flow and builders.

use std::sync::Arc;

use arcweld_ir::{
    BinaryOp, Binding, Builder, Cancellation, ErrorKind, Expr, Kind, LazyOp, Op, Program, RunError,
    RunOptions, SIMD_LANES, Symbol, Type, Value, with_stack,
};

use crate::collector::Collector;
use crate::datum::Datum;
use crate::guards::Merges;
use crate::memory::Budget;
use crate::state::Rows;
use crate::survey::Findings;
use crate::{ill_typed, invalid_argument};

pub(crate) type Evaluated<'a> = Result<Datum<'a>, RunError>;

/// One run or step of a program.
pub(crate) struct Machine<'a, 's> {
    /// The value of each variable, by its number.
    variables: Vec<Datum<'a>>,
    /// Builders are numbered through these, and then through `collectors`.
    pub(crate) states: Vec<&'s mut Rows>,
    collectors: Vec<Option<Collector<'a>>>,
    free_collectors: Vec<usize>,
    pub(crate) budget: Budget,
    cancellation: Cancellation,
    /// The turns of all loops so far.
    pub(crate) turns: usize,
    /// Present in a survey, which goes on past errors.
    pub(crate) findings: Option<Findings>,
    /// In a survey: the merges held back by each poisoned guard around the expression being evaluated.
    pub(crate) poisoned_guards: Vec<Merges<'a>>,
}

impl<'a, 's> Machine<'a, 's> {
    pub(crate) fn new(
        program: &Program,
        mut states: Vec<&'s mut Rows>,
        arguments: &[Value<'a>],
        options: &RunOptions,
    ) -> Result<Self, RunError> {
        if !states.iter().map(|state| &**state.live.builder()).eq(program.states()) {
            return Err(invalid_argument("the states are not those that the program takes"));
        }
        program.check_arguments(arguments)?;
        states.iter_mut().for_each(|state| state.is_touched = true);
        let mut machine = Machine {
            variables: Vec::new(),
            states,
            collectors: Vec::new(),
            free_collectors: Vec::new(),
            budget: Budget::new(options.memory_limit_bytes),
            cancellation: options.cancellation.clone(),
            turns: 0,
            findings: None,
            poisoned_guards: Vec::new(),
        };
        if let Some(param) = program.state_param() {
            machine.bind(&param.symbol, number_builders(&param.ty, &mut 0));
        }
        for (param, argument) in program.value_params().iter().zip(arguments) {
            machine.bind(&param.symbol, Datum::import(argument)?);
        }
        machine.tick()?;
        Ok(machine)
    }

    pub(crate) fn bind(&mut self, symbol: &Symbol, value: Datum<'a>) {
        if self.variables.len() <= symbol.index() {
            self.variables.resize(symbol.index() + 1, Datum::None);
        }
        self.variables[symbol.index()] = value;
    }

    pub(crate) fn bind_all(&mut self, bindings: &[Binding]) -> Result<(), RunError> {
        for binding in bindings {
            let value = self.eval(&binding.value)?;
            self.bind(&binding.symbol, value);
        }
        Ok(())
    }

    /// Comes before each turn of every kind of loop.
    pub(crate) fn tick(&mut self) -> Result<(), RunError> {
        self.turns += 1;
        let is_spent = self.findings.as_mut().is_some_and(|findings| !findings.spend_turn());
        if is_spent || self.cancellation.is_cancelled() { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
    }

    /// Stops at an error, unless this is a survey, which notes it and goes on with poison.
    pub(crate) fn recover(&mut self, error: impl Into<RunError>) -> Evaluated<'a> {
        let error = error.into();
        let Some(findings) = &mut self.findings else { return Err(error) };
        findings.errors.insert(error.kind);
        Ok(Datum::Poison)
    }

    pub(crate) fn eval(&mut self, expr: &Expr) -> Evaluated<'a> {
        // Shallow trees, where the time goes, fit in the room that the last check left.
        if expr.depth() > 12 { with_stack(|| self.eval_kind(expr)) } else { self.eval_kind(expr) }
    }

    fn eval_kind(&mut self, expr: &Expr) -> Evaluated<'a> {
        match expr.kind() {
            Kind::Literal(literal) => Ok(Datum::Scalar(*literal)),
            Kind::Str(bytes) => Ok(Datum::Str(bytes.clone())),
            Kind::Var(symbol, _) => Ok(self.variables[symbol.index()].clone()),
            Kind::Let(bindings, body) => {
                self.bind_all(bindings)?;
                let result = self.eval(body);
                // A value that is out of scope must not count against the memory limit.
                bindings.iter().for_each(|binding| self.bind(&binding.symbol, Datum::None));
                result
            }
            Kind::If(condition, then, otherwise) => match self.eval(condition)?.get() {
                Some(true) => self.eval(then),
                Some(false) => self.eval(otherwise),
                None => self.either(then, otherwise),
            },
            Kind::Lazy(op, left, right) => self.lazy(*op, left, right),
            Kind::Apply(op, operands) => match &operands[..] {
                [only] => {
                    let values = [self.eval(only)?];
                    self.apply(op, expr.ty(), operands, &values)
                }
                [left, right] => {
                    let values = [self.eval(left)?, self.eval(right)?];
                    self.apply(op, expr.ty(), operands, &values)
                }
                _ => {
                    let values: Vec<_> =
                        operands.iter().map(|operand| self.eval(operand)).collect::<Result<_, _>>()?;
                    self.apply(op, expr.ty(), operands, &values)
                }
            },
            Kind::For(l) => self.for_loop(l),
            Kind::Iterate(first, step) => self.iterate(first, step),
            Kind::Sort(vector, order) => self.sort(vector, order),
        }
    }

    fn lazy(&mut self, op: LazyOp, left: &Expr, right: &Expr) -> Evaluated<'a> {
        let left = self.eval(left)?;
        let (strict, decisive) = match op {
            LazyOp::Coalesce if matches!(left, Datum::None) => return self.eval(right),
            LazyOp::Coalesce => return Ok(left),
            LazyOp::And => (BinaryOp::And, false),
            LazyOp::Or => (BinaryOp::Or, true),
        };
        if left.is_poison() {
            return Ok(self.imagine(right)?.value.common(&Datum::scalar(decisive)));
        }
        if left.get() == Some(decisive) {
            return Ok(left);
        }
        let right = self.eval(right)?;
        self.binary(strict, &left, &right)
    }

    /// `operands` gave `values`, and the result has type `ty`.
    fn apply(&mut self, op: &Op, ty: &Type, operands: &[Expr], values: &[Datum<'a>]) -> Evaluated<'a> {
        match (op, values) {
            (Op::NewBuilder(builder), _) => self.new_builder(builder, values.first()),
            (Op::Merge, [Datum::Builder(number), item]) => {
                let Type::Builder(builder) = ty else { return Err(ill_typed()) };
                if is_lanes(operands[1].ty(), builder) {
                    (0..SIMD_LANES).try_for_each(|index| self.merge(*number, lane(item, index)))?;
                } else {
                    self.merge(*number, item.clone())?;
                }
                Ok(Datum::Builder(*number))
            }
            (Op::Result, [builder]) => self.result(builder),
            _ => self.operate(op, ty, operands, values).or_else(|error| self.recover(error)),
        }
    }

    fn new_builder(&mut self, builder: &Arc<Builder>, first: Option<&Datum<'a>>) -> Evaluated<'a> {
        let mut collector = Collector::new(builder.clone(), self.budget.empty_charge());
        collector.poisoned_guards = self.poisoned_guards.len();
        match (&**builder, first) {
            (Builder::Merger(fold), Some(first)) => {
                self.findings.iter_mut().for_each(|findings| findings.note_folded(fold, first));
                collector.merge(first.clone())?;
            }
            (Builder::VecMerger(fold), Some(Datum::Vector(items))) => {
                for item in items.iter() {
                    let item = item?;
                    self.findings.iter_mut().for_each(|findings| findings.note_folded(fold, &item));
                    collector.push(item)?;
                }
            }
            (Builder::VecMerger(_), _) => return Ok(Datum::Poison),
            _ => {}
        }
        let place = self.free_collectors.pop().unwrap_or_else(|| {
            self.collectors.push(None);
            self.collectors.len() - 1
        });
        self.collectors[place] = Some(collector);
        Ok(Datum::Builder(self.states.len() + place))
    }

    pub(crate) fn merge(&mut self, number: usize, item: Datum<'a>) -> Result<(), RunError> {
        let Some(place) = number.checked_sub(self.states.len()) else {
            return self.states[number].live.merge(item.detached()?);
        };
        let collector = self.collectors[place].as_mut().ok_or_else(ill_typed)?;
        if let Some(held_back) = self.poisoned_guards[collector.poisoned_guards..].last_mut() {
            held_back.push((number, item));
            return Ok(());
        }
        if let Some(findings) = &mut self.findings {
            findings.note_merged(collector.builder(), &item);
        }
        if let Err(error) = collector.merge(item) {
            collector.is_incomplete = true;
            self.recover(error)?;
        }
        Ok(())
    }

    /// In a survey: notes that these merges may or may not have happened.
    pub(crate) fn mark_incomplete(&mut self, merges: &[(usize, Datum<'a>)]) {
        for (number, _) in merges {
            self.collectors[*number].iter_mut().for_each(|collector| collector.is_incomplete = true);
        }
    }

    fn result(&mut self, builder: &Datum<'a>) -> Evaluated<'a> {
        match builder {
            Datum::Struct(fields) => {
                fields.iter().map(|field| self.result(field)).collect::<Result<_, _>>().map(Datum::Struct)
            }
            Datum::Builder(number) => {
                let place = number.checked_sub(self.states.len()).ok_or_else(ill_typed)?;
                if self.collectors[place]
                    .as_ref()
                    .is_some_and(|own| own.poisoned_guards < self.poisoned_guards.len())
                {
                    return Ok(Datum::Poison);
                }
                self.free_collectors.push(place);
                Ok(self.collectors[place].take().ok_or_else(ill_typed)?.result())
            }
            _ => Ok(Datum::Poison),
        }
    }
}

/// A value of this type whose builders are numbered in order from `next`.
fn number_builders(ty: &Type, next: &mut usize) -> Datum<'static> {
    if let Type::Struct(fields) = ty {
        return Datum::Struct(fields.iter().map(|field| number_builders(field, next)).collect());
    }
    *next += 1;
    Datum::Builder(*next - 1)
}

/// Whether a merge of this type stands for one item in each lane.
fn is_lanes(merged: &Type, builder: &Builder) -> bool {
    match builder {
        Builder::Appender(item) => merged != item,
        Builder::Merger(fold) => merged != fold.ty(),
        _ => false,
    }
}

fn lane<'a>(lanes: &Datum<'a>, index: usize) -> Datum<'a> {
    match lanes {
        Datum::Struct(fields) => Datum::Struct(fields.iter().map(|field| lane(field, index)).collect()),
        _ => lanes.part(index),
    }
}

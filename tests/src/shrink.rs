//! Shrinks a failing case by editing its plan, its arguments and its program's tree.
//!
//! An edit need not keep the program's meaning. One that the checker refuses is skipped, and so is one whose
//! answer the reference finds open.

use std::collections::BTreeSet;
use std::ops::Range;

use arcweld_ir::{
    Annotations, Binding, Column, Expr, Kind, Lambda, Literal, Loop, Op, Param, Program, Symbol, Type, Value,
    Vector, build,
};
use proptest::strategy::ValueTree;

use crate::layout::elements;
use crate::{Case, Plan};

/// A case and the search for a smaller one.
pub struct Shrinking {
    /// The smallest case known to fail.
    best: Case,
    trial: Option<Case>,
    edits: Vec<Edit>,
    /// The edit that made the trial. After a success the search goes on from here, and later starts over.
    position: usize,
    has_shrunk_in_this_round: bool,
}

/// A step that makes a case smaller, or at least plainer, so that the search ends.
enum Edit {
    ResetSetting(usize),
    /// Removes rows from each vector of this length at once, so that zipped ones stay equal.
    DropRows(usize, Range<usize>),
    ReplaceArgument(usize, Value<'static>),
    DropParam(usize),
    Replace(Expr, Expr),
}

impl Shrinking {
    /// Starts from this case.
    pub fn new(case: Case) -> Shrinking {
        Shrinking { best: case, trial: None, edits: Vec::new(), position: 0, has_shrunk_in_this_round: false }
    }

    fn next_trial(&mut self) -> bool {
        self.trial = None;
        while self.trial.is_none() {
            match self.edits.get(self.position) {
                Some(edit) => self.trial = edit.apply(&self.best),
                None if std::mem::take(&mut self.has_shrunk_in_this_round) => {
                    self.position = 0;
                    continue;
                }
                None => return false,
            }
            self.position += usize::from(self.trial.is_none());
        }
        true
    }
}

impl ValueTree for Shrinking {
    type Value = Case;

    fn current(&self) -> Case {
        self.trial.as_ref().unwrap_or(&self.best).clone()
    }

    fn simplify(&mut self) -> bool {
        if let Some(smaller) = self.trial.take() {
            self.best = smaller;
            self.has_shrunk_in_this_round = true;
        }
        self.edits = edits(&self.best);
        self.next_trial()
    }

    fn complicate(&mut self) -> bool {
        self.position += 1;
        self.trial.is_some() && self.next_trial()
    }
}

fn edits(case: &Case) -> Vec<Edit> {
    let mut edits: Vec<Edit> = (0..Plan::default().settings().len()).map(Edit::ResetSetting).collect();
    let length =
        |value: &Value<'_>| if let Value::Vector(vector) = value { Some(vector.len()) } else { None };
    for len in case.arguments.iter().filter_map(length).collect::<BTreeSet<_>>().into_iter().rev() {
        edits.extend(chunks(len).map(|rows| Edit::DropRows(len, rows)));
    }
    let body = case.program.body();
    let inner = body.descendants().skip(1).filter(|inner| inner.ty() != body.ty());
    edits.extend(inner.map(|inner| Edit::Replace(body.clone(), inner.clone())));
    for expr in body.descendants() {
        edits.extend(simpler_exprs(expr).into_iter().map(|simpler| Edit::Replace(expr.clone(), simpler)));
    }
    for (index, (value, param)) in case.arguments.iter().zip(case.program.value_params()).enumerate() {
        edits.push(Edit::DropParam(index));
        edits.extend(
            simpler_values(value, &param.ty).into_iter().map(|simpler| Edit::ReplaceArgument(index, simpler)),
        );
    }
    edits
}

/// Halves of `0..len`, then quarters, down to sixteenths.
fn chunks(len: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes: BTreeSet<usize> = [2, 4, 8, 16].iter().map(|parts| (len / parts).max(1)).collect();
    sizes
        .into_iter()
        .rev()
        .flat_map(move |size| (0..len).step_by(size).map(move |start| start..len.min(start + size)))
}

impl Edit {
    fn apply(&self, case: &Case) -> Option<Case> {
        let mut edited = case.clone();
        let mut params = case.program.params().to_vec();
        match self {
            Edit::ResetSetting(index) => {
                *edited.plan.settings()[*index].1 = *Plan::default().settings()[*index].1;
                return (edited.plan != case.plan).then_some(edited);
            }
            Edit::DropRows(len, rows) => {
                for (value, param) in edited.arguments.iter_mut().zip(case.program.value_params()) {
                    if let Value::Vector(vector) = value
                        && vector.len() == *len
                    {
                        let mut items = elements(vector).ok()?;
                        items.drain(rows.clone());
                        *value = vector_of(items, &param.ty)?;
                    }
                }
            }
            Edit::ReplaceArgument(index, value) => edited.arguments[*index] = value.clone(),
            Edit::DropParam(index) => {
                params.remove(params.len() - case.arguments.len() + index);
                edited.arguments.remove(*index);
                edited.program = Program::new(params, case.program.body().clone()).ok()?;
            }
            Edit::Replace(old, new) => {
                let body = rewrite(case.program.body(), &|expr| expr.is(old).then(|| new.clone()));
                edited.program = Program::new(params, body).ok()?;
            }
        }
        Some(edited)
    }
}

fn rewrite(expr: &Expr, replace: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
    replace(expr).unwrap_or_else(|| expr.map_children(|child| rewrite(child, replace)))
}

fn is_var(expr: &Expr, symbol: &Symbol) -> bool {
    matches!(expr.kind(), Kind::Var(used, _) if used == symbol)
}

fn simpler_exprs(expr: &Expr) -> Vec<Expr> {
    let mut inner: Vec<&Expr> = expr.descendants().skip(1).filter(|inner| inner.ty() == expr.ty()).collect();
    inner.sort_by_key(|inner| inner.size());
    inner.dedup();
    let is_constant = |expr: &Expr| expr.descendants().all(|part| !matches!(part.kind(), Kind::Var(..)));
    let is_plainer = |constant: &Expr| {
        constant.size() < expr.size() || (constant.size() == expr.size() && !is_constant(expr))
    };
    let mut simpler: Vec<Expr> = constants(expr.ty()).into_iter().filter(is_plainer).collect();
    simpler.extend(inner.into_iter().cloned());
    if !expr.annotations().is_empty() {
        simpler.push(Expr::with_details(expr.kind().clone(), Annotations::new(), None));
    }
    match expr.kind() {
        Kind::Let(bindings, body) => {
            simpler.extend((0..bindings.len()).filter_map(|at| inline(bindings, body, at)))
        }
        Kind::For(l) if l.iters.len() > 1 => {
            simpler.extend((0..l.iters.len()).map(|at| expr.with_kind(without_iter(l, at))));
        }
        Kind::Apply(op @ (Op::MakeStruct | Op::MakeVector(_)), items) => {
            let without = |at| build::apply(op.clone(), [&items[..at], &items[at + 1..]].concat());
            simpler.extend((0..items.len()).map(without));
        }
        Kind::Apply(Op::Field(index), record)
            if let Kind::Apply(Op::MakeStruct, fields) = record[0].kind() =>
        {
            simpler.push(fields[*index].clone());
        }
        _ => {}
    }
    simpler
}

fn constants(ty: &Type) -> Vec<Expr> {
    match ty {
        Type::Scalar(scalar) => [0, 1].map(|bits| build::literal(Literal::from_bits(*scalar, bits))).to_vec(),
        Type::Str => vec![build::string("")],
        Type::Opt(inner) => {
            let none = build::none(Type::clone(inner));
            [none].into_iter().chain(constants(inner).into_iter().map(Expr::optional)).collect()
        }
        Type::Simd(scalar) => {
            vec![build::apply(Op::Broadcast, [build::literal(Literal::from_bits(*scalar, 0))])]
        }
        Type::Vec(element) => vec![build::apply(Op::MakeVector(Type::clone(element)), [])],
        Type::Struct(fields) => {
            let fields: Option<Vec<Expr>> =
                fields.iter().map(|field| constants(field).into_iter().next()).collect();
            fields.map(build::record).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// The `let` with one binding in place of its uses, unless that would make it larger.
fn inline(bindings: &[Binding], body: &Expr, at: usize) -> Option<Expr> {
    let Binding { symbol, value } = &bindings[at];
    let rest = build::scope([&bindings[..at], &bindings[at + 1..]].concat(), body.clone());
    let uses = rest.descendants().filter(|expr| is_var(expr, symbol)).count();
    (uses <= 1 || value.size() == 1)
        .then(|| rewrite(&rest, &|expr| is_var(expr, symbol).then(|| value.clone())))
}

/// The loop without one of its zipped iterators. If the body reads that one, the checker refuses the result.
fn without_iter(l: &Loop, at: usize) -> Kind {
    let mut iters = l.iters.clone();
    iters.remove(at);
    let [builder, index, old] = l.body.params.clone();
    let Type::Struct(fields) = &old.ty else { unreachable!("a zip gives structs") };
    let fields = [&fields[..at], &fields[at + 1..]].concat();
    let new = Param::new("x", if let [only] = &fields[..] { only.clone() } else { Type::record(fields) });
    let body = rewrite(&l.body.body, &|expr| match expr.kind() {
        Kind::Apply(Op::Field(field), record) if is_var(&record[0], &old.symbol) && *field != at => {
            Some(if iters.len() == 1 { new.var() } else { new.var().field(field - usize::from(*field > at)) })
        }
        _ => None,
    });
    Kind::For(Box::new(Loop { iters, body: Lambda { params: [builder, index, new], body }, ..l.clone() }))
}

pub(crate) fn vector_of(items: Vec<Value<'static>>, ty: &Type) -> Option<Value<'static>> {
    match ty.required() {
        Type::Column(column) => Column::from_values(*column, &items).ok().map(Value::from),
        _ => Some(Value::Vector(Vector::Items(items.into()))),
    }
}

fn simpler_values(value: &Value<'static>, ty: &Type) -> Vec<Value<'static>> {
    match (value, ty.required()) {
        (Value::Scalar(literal), _) => {
            let plainer = [0, 1].into_iter().take_while(|bits| *bits != literal.bits());
            plainer.map(|bits| Value::Scalar(Literal::from_bits(literal.ty(), bits))).collect()
        }
        (Value::Str(text), _) if !text.is_empty() => vec!["".into(), Value::Str(text[1..].into())],
        (Value::Struct(fields), Type::Struct(types)) => {
            with_one_simpler(fields, |index| types[index].clone()).map(Value::record).collect()
        }
        (Value::Vector(vector), _)
            if let (Ok(items), Some(element)) = (elements(vector), ty.required().element()) =>
        {
            if items.len() > 16 {
                // Where the length matters, all that can be plainer is every element at once.
                let plainest = |item: &Value<'static>| simpler_values(item, &element).into_iter().next();
                let plain: Vec<_> = items.iter().map(|item| plainest(item).unwrap_or(item.clone())).collect();
                return (plain != items).then(|| vector_of(plain, ty)).flatten().into_iter().collect();
            }
            let shorter = chunks(items.len()).map(|rows| [&items[..rows.start], &items[rows.end..]].concat());
            shorter
                .chain(with_one_simpler(&items, |_| element.clone()))
                .filter_map(|items| vector_of(items, ty))
                .collect()
        }
        (Value::Dict(dict), _) => {
            let entries = dict.entries();
            chunks(entries.len())
                .map(|rows| Value::dict([&entries[..rows.start], &entries[rows.end..]].concat()))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn with_one_simpler(
    items: &[Value<'static>],
    type_at: impl Fn(usize) -> Type,
) -> impl Iterator<Item = Vec<Value<'static>>> {
    (0..items.len()).flat_map(move |at| {
        let simpler = simpler_values(&items[at], &type_at(at)).into_iter();
        simpler.map(move |item| [&items[..at], &[item], &items[at + 1..]].concat())
    })
}

//! Expressions: immutable trees that know their own type, size and effects.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, mem};

use crate::{LazyOp, Literal, Op, Purity, Type, typing};

/// Runs one level of a recursion over expressions, on a new piece of stack if this one is nearly full.
pub fn with_stack<R>(level: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(256 << 10, 4 << 20, level)
}

/// A variable. Its name is only for readers: two symbols are equal when their ids are.
#[derive(Clone, Debug)]
pub struct Symbol {
    id: u64,
    name: Arc<str>,
}

impl Symbol {
    /// A symbol unlike any other.
    pub fn fresh(name: impl Into<Arc<str>>) -> Symbol {
        // Programs number their own symbols from zero, and never reach this.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 32);
        Symbol { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), name: name.into() }
    }

    pub(crate) fn renumbered(&self, id: usize) -> Symbol {
        Symbol { id: id as u64, name: self.name.clone() }
    }

    /// Its number in its [`Program`](crate::Program), which counts its variables from zero.
    pub fn index(&self) -> usize {
        self.id as usize
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Symbol) -> bool {
        self.id == other.id
    }
}

impl Eq for Symbol {}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// A range of bytes in a program's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

/// Hints, written `@(name: value, ..)`. They never change what a program computes.
pub type Annotations = BTreeMap<Arc<str>, Arc<str>>;

/// A parameter of a program or a lambda.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// The variable that it binds.
    pub symbol: Symbol,
    /// Its type.
    pub ty: Type,
}

impl Param {
    /// A parameter with a fresh symbol.
    pub fn new(name: &str, ty: impl Into<Type>) -> Param {
        Param { symbol: Symbol::fresh(name), ty: ty.into() }
    }

    /// A use of the parameter.
    pub fn var(&self) -> Expr {
        Expr::new(Kind::Var(self.symbol.clone(), self.ty.clone()))
    }
}

/// `let symbol = value;`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    /// The variable that it binds.
    pub symbol: Symbol,
    /// Its value.
    pub value: Expr,
}

impl Binding {
    /// A binding with a fresh symbol.
    pub fn new(name: &str, value: Expr) -> Binding {
        Binding { symbol: Symbol::fresh(name), value }
    }

    /// A use of the variable.
    pub fn var(&self) -> Expr {
        Expr::new(Kind::Var(self.symbol.clone(), self.value.ty().clone()))
    }
}

/// `|params| body`. Functions are not values: a lambda is only ever part of a loop or a sort.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lambda<const N: usize> {
    /// Its parameters.
    pub params: [Param; N],
    /// Its result.
    pub body: Expr,
}

/// The `i64`s from `start` up to but not including `end`, `stride` apart. A stride that is not positive raises
/// `invalid_iterator`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The first.
    pub start: Expr,
    /// The bound.
    pub end: Expr,
    /// The step.
    pub stride: Expr,
}

/// What a loop runs over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Iter {
    /// The elements of a vector or a column, or `iter(data, start, end, stride)`, which raises
    /// `invalid_iterator` unless `0 <= start <= end <= len(data)`.
    Elements(Expr, Option<Range>),
    /// `rangeiter(start, end, stride)`. It is empty if `end <= start`, and raises `invalid_iterator` if
    /// `end - start` is past `i64`'s range.
    Range(Range),
}

/// How a loop steps through what its iterators give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stepping {
    /// One element at a time.
    Each,
    /// `simditer`: whole groups of [`SIMD_LANES`](crate::SIMD_LANES) elements of vectors of scalars, as `simd`
    /// values. The index is that of the first lane.
    Simd,
    /// `fringeiter`: one at a time, the elements that `simditer` leaves over. The index goes on from there.
    Fringe,
}

/// `for(zip(iters..), builder, |builder, index, element| ..)`.
///
/// The index counts elements from zero. With one iterator the element is its own, and with several it is a
/// struct of theirs; if their lengths differ, the loop raises `length_mismatch`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// At least one iterator.
    pub iters: Vec<Iter>,
    /// How it steps.
    pub stepping: Stepping,
    /// A builder, or a struct of them.
    pub builder: Expr,
    /// Gives back the builder that it takes, after any merges.
    pub body: Lambda<3>,
}

/// The forms of expression. Evaluation is strict and goes left to right, except where a form says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A scalar constant.
    Literal(Literal),
    /// A string constant.
    Str(Arc<[u8]>),
    /// A use of a variable of this type.
    Var(Symbol, Type),
    /// Bindings, each in scope for those after it, and a body.
    Let(Vec<Binding>, Expr),
    /// `if(condition, then, otherwise)` evaluates one branch.
    If(Expr, Expr, Expr),
    /// An operator that may skip its right operand.
    Lazy(LazyOp, Expr, Expr),
    /// An operator and its operands.
    Apply(Op, Vec<Expr>),
    /// A loop that merges into builders.
    For(Box<Loop>),
    /// `iterate(value, |value| {next, again})` repeats the step until `again` is false, and gives that `next`.
    Iterate(Expr, Box<Lambda<1>>),
    /// `sort(vector, |x, y| order)`, where `order` is an `i32` like that of `compare(x, y)`.
    ///
    /// The result is that of a bottom-up merge sort, which takes `x` from the left run and `y` from the right,
    /// and emits `x` unless `order > 0`. So it is stable, and defined even for an inconsistent order.
    Sort(Expr, Box<Lambda<2>>),
}

impl Range {
    fn parts(&self) -> [&Expr; 3] {
        [&self.start, &self.end, &self.stride]
    }

    fn map(&self, f: &mut impl FnMut(&Expr) -> Expr) -> Range {
        Range { start: f(&self.start), end: f(&self.end), stride: f(&self.stride) }
    }
}

impl Iter {
    /// Its expressions, in the order of evaluation.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let (data, range) = match self {
            Iter::Elements(data, range) => (Some(data), range.as_ref()),
            Iter::Range(range) => (None, Some(range)),
        };
        data.into_iter().chain(range.into_iter().flat_map(Range::parts))
    }

    /// The iterator with `f` applied to each of its expressions.
    pub fn map(&self, f: &mut impl FnMut(&Expr) -> Expr) -> Iter {
        match self {
            Iter::Elements(data, range) => Iter::Elements(f(data), range.as_ref().map(|range| range.map(f))),
            Iter::Range(range) => Iter::Range(range.map(f)),
        }
    }
}

impl<const N: usize> Lambda<N> {
    fn map(&self, f: &mut impl FnMut(&Expr) -> Expr) -> Lambda<N> {
        Lambda { params: self.params.clone(), body: f(&self.body) }
    }
}

impl Kind {
    /// The expressions directly inside, in the order of evaluation.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Kind::Literal(_) | Kind::Str(_) | Kind::Var(..) => vec![],
            Kind::Let(bindings, body) => {
                bindings.iter().map(|binding| &binding.value).chain([body]).collect()
            }
            Kind::If(condition, then, otherwise) => vec![condition, then, otherwise],
            Kind::Lazy(_, left, right) => vec![left, right],
            Kind::Apply(_, operands) => operands.iter().collect(),
            Kind::For(l) => {
                l.iters.iter().flat_map(Iter::children).chain([&l.builder, &l.body.body]).collect()
            }
            Kind::Iterate(first, step) => vec![first, &step.body],
            Kind::Sort(vector, order) => vec![vector, &order.body],
        }
    }

    /// The same form with `f` applied to each child, in the order of evaluation.
    pub fn map_children(&self, mut f: impl FnMut(&Expr) -> Expr) -> Kind {
        let f = &mut f;
        match self {
            Kind::Literal(_) | Kind::Str(_) | Kind::Var(..) => self.clone(),
            Kind::Let(bindings, body) => {
                let map =
                    |binding: &Binding| Binding { symbol: binding.symbol.clone(), value: f(&binding.value) };
                Kind::Let(bindings.iter().map(map).collect(), f(body))
            }
            Kind::If(condition, then, otherwise) => Kind::If(f(condition), f(then), f(otherwise)),
            Kind::Lazy(op, left, right) => Kind::Lazy(*op, f(left), f(right)),
            Kind::Apply(op, operands) => Kind::Apply(op.clone(), operands.iter().map(f).collect()),
            Kind::For(l) => Kind::For(Box::new(Loop {
                iters: l.iters.iter().map(|iter| iter.map(f)).collect(),
                stepping: l.stepping,
                builder: f(&l.builder),
                body: l.body.map(f),
            })),
            Kind::Iterate(first, step) => Kind::Iterate(f(first), Box::new(step.map(f))),
            Kind::Sort(vector, order) => Kind::Sort(f(vector), Box::new(order.map(f))),
        }
    }
}

/// An expression. It is cheap to clone, and its span takes no part in equality.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    kind: Kind,
    ty: Type,
    annotations: Annotations,
    span: Option<Span>,
    size: u32,
    depth: u32,
    can_fail: bool,
    is_volatile: bool,
}

impl Expr {
    /// An expression of this form. If it is ill typed its type is [`Type::Unknown`], and
    /// [`Program::new`](crate::Program::new) says why.
    pub fn new(kind: Kind) -> Expr {
        Expr::with_details(kind, Annotations::new(), None)
    }

    /// As [`new`](Self::new), with annotations and a place in the text. A `let` whose body is a plain `let`
    /// becomes one list of bindings, and one with no bindings becomes its body.
    pub fn with_details(mut kind: Kind, annotations: Annotations, span: Option<Span>) -> Expr {
        if let Kind::Let(bindings, body) = &mut kind {
            if bindings.is_empty() {
                return body.clone();
            }
            if let Kind::Let(more, inner) = body.clone().kind()
                && body.annotations().is_empty()
            {
                bindings.extend_from_slice(more);
                *body = inner.clone();
            }
        }
        let children = kind.children();
        let calls_volatile =
            matches!(&kind, Kind::Apply(Op::Call(f), _) if f.signature().purity != Purity::Pure);
        Expr(Arc::new(Node {
            ty: typing::type_of(&kind).unwrap_or(Type::Unknown),
            size: children.iter().fold(1, |size, child| child.0.size.saturating_add(size)),
            depth: children.iter().map(|child| child.0.depth).max().unwrap_or(0) + 1,
            can_fail: children.iter().any(|child| child.can_fail()) || typing::can_raise(&kind),
            is_volatile: children.iter().any(|child| child.is_volatile()) || calls_volatile,
            kind,
            annotations,
            span,
        }))
    }

    /// Its form.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// Its type.
    pub fn ty(&self) -> &Type {
        &self.0.ty
    }

    /// Where it stands in the text that it came from.
    pub fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// Its annotations.
    pub fn annotations(&self) -> &Annotations {
        &self.0.annotations
    }

    /// The value of an annotation that is `true` or `false`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.annotations().get(name)?.parse().ok()
    }

    /// The expression with one more annotation.
    pub fn annotated(&self, name: &str, value: impl ToString) -> Expr {
        let mut annotations = self.annotations().clone();
        annotations.insert(name.into(), value.to_string().into());
        Expr::with_details(self.kind().clone(), annotations, self.span())
    }

    /// The count of its nodes, as a tree.
    pub fn size(&self) -> usize {
        self.0.size as usize
    }

    /// The length of its longest path.
    pub fn depth(&self) -> usize {
        self.0.depth as usize
    }

    /// Whether evaluating it might raise an error or never end. Running out of memory, cancellation and
    /// malformed Arrow buffers do not count.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    /// Whether it calls a volatile function, so that its evaluations may not be merged or repeated.
    pub fn is_volatile(&self) -> bool {
        self.0.is_volatile
    }

    /// Its value, if it is a scalar constant.
    pub fn as_literal(&self) -> Option<Literal> {
        match self.kind() {
            Kind::Literal(literal) => Some(*literal),
            _ => None,
        }
    }

    /// Whether both are the very same node, which is quicker to tell than equality.
    pub fn is(&self, other: &Expr) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Another form in this one's place, with its annotations and span.
    pub fn with_kind(&self, kind: Kind) -> Expr {
        Expr::with_details(kind, self.annotations().clone(), self.span())
    }

    /// The expression with `f` applied to each child. It is the same node if no child changed.
    pub fn map_children(&self, mut f: impl FnMut(&Expr) -> Expr) -> Expr {
        let mut changed = false;
        let kind = self.kind().map_children(|child| {
            let mapped = with_stack(|| f(child));
            changed |= !mapped.is(child);
            mapped
        });
        if changed { self.with_kind(kind) } else { self.clone() }
    }

    /// This expression and every one inside it, parents first and in the order of evaluation.
    pub fn descendants(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.kind().children().into_iter().rev());
            Some(next)
        })
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        self.is(other)
            || (self.size() == other.size()
                && self.annotations() == other.annotations()
                && with_stack(|| self.kind() == other.kind()))
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        with_stack(|| self.kind().hash(state));
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_stack(|| self.kind().fmt(f))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.depth > 32 {
            let kind = mem::replace(&mut self.kind, Kind::Literal(false.into()));
            with_stack(|| drop(kind));
        }
    }
}

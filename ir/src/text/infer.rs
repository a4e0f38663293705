//! Finds the types that `?`s stand for, by unification.
//!
//! This only proposes types. The rules in [`typing`] then judge the program that has them in place.

use std::mem::discriminant;

use super::Parsed;
use crate::check::types::within_limits;
use crate::limits::{MAX_SIZE, MAX_TYPE_DEPTH};
use crate::{Builder, Fold, Op, ProgramError, Span, Type, typing};

/// How often operators that wait for their operands' types are tried again. Each round follows a whole chain
/// that runs forward through the program, so only a chain that keeps turning back needs many.
const MAX_ROUNDS: usize = 16;

/// An expression takes a few terms, so only a program that keeps taking wide types apart can reach this.
const MAX_TERMS: usize = 4 * MAX_SIZE;

/// A type that may not be known yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Term(usize);

#[derive(Clone)]
enum Node {
    Open,
    Same(Term),
    Known(Type),
    /// The outermost form of the type, and a term for each of its [parts](Type::parts).
    Shaped(Type, Vec<Term>),
}

/// `result` is the type of `op` on `operands`.
struct Rule {
    op: Op,
    operands: Vec<Term>,
    result: Term,
    span: Span,
}

#[derive(Default)]
pub(super) struct Inference {
    nodes: Vec<Node>,
    waiting: Vec<Rule>,
    /// The first two types that could not be made equal: the likely cause, if a `?` stays open.
    clash: Option<ProgramError>,
}

/// The type that has the outermost form of `shape`, and these parts.
fn with_parts(shape: &Type, parts: impl IntoIterator<Item = Type>) -> Type {
    let mut parts = parts.into_iter();
    let mut next = || parts.next().unwrap_or(Type::Unknown);
    match shape {
        Type::Opt(_) => Type::Opt(next().into()),
        Type::Vec(_) => Type::vec(next()),
        Type::Dict(..) => Type::dict(next(), next()),
        Type::Builder(builder) => Type::from(match &**builder {
            Builder::Appender(_) => Builder::Appender(next()),
            Builder::Batcher(_) => Builder::Batcher(next()),
            Builder::Merger(fold) => Builder::Merger(Fold::new(next(), fold.ops())),
            Builder::DictMerger(_, fold) => Builder::DictMerger(next(), Fold::new(next(), fold.ops())),
            Builder::GroupMerger(..) => Builder::GroupMerger(next(), next()),
            Builder::VecMerger(fold) => Builder::VecMerger(Fold::new(next(), fold.ops())),
        }),
        Type::Struct(_) => Type::record(parts),
        leaf => leaf.clone(),
    }
}

fn same_form(left: &Type, right: &Type) -> bool {
    match (left, right) {
        (Type::Builder(left), Type::Builder(right)) => discriminant(&**left) == discriminant(&**right),
        _ => discriminant(left) == discriminant(right),
    }
}

/// The item of which `ty` has one in each lane, if all its leaves are `simd`.
fn lane_of(ty: &Type) -> Option<Type> {
    match ty {
        Type::Simd(scalar) => Some(Type::Scalar(*scalar)),
        Type::Struct(fields) => fields.iter().map(lane_of).collect::<Option<_>>().map(Type::Struct),
        _ => None,
    }
}

pub(super) fn has_hole(ty: &Type) -> bool {
    matches!(ty, Type::Unknown) || ty.parts().any(has_hole)
}

impl Inference {
    fn add(&mut self, node: Node) -> Term {
        self.nodes.push(node);
        Term(self.nodes.len() - 1)
    }

    pub(super) fn check_size(&self, span: Span) -> Parsed<()> {
        if self.nodes.len() > MAX_TERMS {
            return Err(ProgramError::new("the types are too large to infer: write them out", span));
        }
        Ok(())
    }

    pub(super) fn open(&mut self) -> Term {
        self.add(Node::Open)
    }

    /// The term for a type that has no `?`.
    pub(super) fn known(&mut self, ty: Type) -> Term {
        self.add(Node::Known(ty))
    }

    /// The term for a type, with a new unknown for each `?`.
    pub(super) fn written(&mut self, ty: &Type) -> Term {
        match ty {
            Type::Unknown => self.open(),
            _ if ty.parts().next().is_none() => self.known(ty.clone()),
            _ => {
                let parts = ty.parts().map(|part| self.written(part)).collect();
                self.add(Node::Shaped(ty.clone(), parts))
            }
        }
    }

    pub(super) fn record(&mut self, fields: Vec<Term>) -> Term {
        self.add(Node::Shaped(Type::record([]), fields))
    }

    pub(super) fn vec(&mut self, element: Term) -> Term {
        self.add(Node::Shaped(Type::vec(Type::Unknown), vec![element]))
    }

    fn optional(&mut self, inner: Term) -> Term {
        self.add(Node::Shaped(Type::Unknown.optional(), vec![inner]))
    }

    fn dict(&mut self, key: Term, value: Term) -> Term {
        self.add(Node::Shaped(Type::dict(Type::Unknown, Type::Unknown), vec![key, value]))
    }

    fn root(&mut self, mut term: Term) -> Term {
        while let Node::Same(parent) = self.nodes[term.0] {
            if let Node::Same(grandparent) = self.nodes[parent.0] {
                self.nodes[term.0] = Node::Same(grandparent);
            }
            term = parent;
        }
        term
    }

    /// The outermost form of a term, and its parts, unless it is open.
    fn split(&mut self, term: Term) -> Option<(Type, Vec<Term>)> {
        let root = self.root(term);
        match self.nodes[root.0].clone() {
            Node::Known(_) if self.nodes.len() > MAX_TERMS => None,
            Node::Known(ty) => Some((ty.clone(), ty.parts().map(|part| self.known(part.clone())).collect())),
            Node::Shaped(shape, parts) => Some((shape, parts)),
            Node::Open | Node::Same(_) => None,
        }
    }

    /// The type of a term, if all of it is known and within the limits.
    pub(super) fn solution(&mut self, term: Term) -> Option<Type> {
        self.solution_within(term, MAX_TYPE_DEPTH)
    }

    /// The bound on the depth also ends the walk through a term that contains itself.
    fn solution_within(&mut self, term: Term, depth: usize) -> Option<Type> {
        let root = self.root(term);
        if let Node::Known(ty) = &self.nodes[root.0] {
            return Some(ty.clone());
        }
        let ((shape, parts), depth) = (self.split(root)?, depth.checked_sub(1)?);
        let parts: Vec<Type> =
            parts.into_iter().map(|part| self.solution_within(part, depth)).collect::<Option<_>>()?;
        within_limits(&Type::record(parts.iter().cloned())).ok()?;
        let ty = with_parts(&shape, parts);
        self.nodes[root.0] = Node::Known(ty.clone());
        Some(ty)
    }

    /// Makes two terms equal as far as they can be.
    pub(super) fn unify(&mut self, found: Term, wanted: Term, span: Span) {
        let mut pairs = vec![(found, wanted)];
        while let Some((found, wanted)) = pairs.pop() {
            let (found, wanted) = (self.root(found), self.root(wanted));
            let (absorbed, kept) = match (&self.nodes[found.0], &self.nodes[wanted.0]) {
                (Node::Known(_), Node::Known(_)) => continue,
                _ if found == wanted => continue,
                (Node::Known(_), _) | (_, Node::Open) => (wanted, found),
                _ => (found, wanted),
            };
            if !matches!(self.nodes[absorbed.0], Node::Open)
                && let (Some(found), Some(wanted)) = (self.split(found), self.split(wanted))
            {
                if !same_form(&found.0, &wanted.0) || found.1.len() != wanted.1.len() {
                    let [found, wanted] = [found, wanted]
                        .map(|(shape, parts)| with_parts(&shape, parts.iter().map(|_| Type::Unknown)));
                    self.clash
                        .get_or_insert(ProgramError::new(format!("expected {wanted}, not {found}"), span));
                    continue;
                }
                pairs.extend(found.1.into_iter().zip(wanted.1));
            }
            self.nodes[absorbed.0] = Node::Same(kept);
        }
    }

    /// The term for the result of an operator. `written` is that of the type that the operator carries.
    pub(super) fn apply(&mut self, op: Op, operands: Vec<Term>, written: Option<Term>, span: Span) -> Term {
        let result = written.unwrap_or_else(|| self.open());
        let rule = Rule { op, operands, result, span };
        match self.try_rule(&rule) {
            Some(found) => self.unify(found, result, span),
            None => self.waiting.push(rule),
        }
        result
    }

    /// The rule's result, or `None` if it must wait for its operands.
    fn try_rule(&mut self, rule: &Rule) -> Option<Term> {
        let span = rule.span;
        Some(match (&rule.op, &rule.operands[..]) {
            (Op::MakeStruct, fields) => self.record(fields.to_vec()),
            (Op::MakeVector(_), [first, rest @ ..]) => {
                rest.iter().for_each(|item| self.unify(*item, *first, span));
                self.vec(*first)
            }
            (Op::NewBuilder(builder), &[first]) if let Some((_, parts)) = self.split(rule.result) => {
                let wanted = match **builder {
                    Builder::Merger(_) => parts[0],
                    Builder::VecMerger(_) => self.vec(parts[0]),
                    _ => first,
                };
                self.unify(first, wanted, span);
                rule.result
            }
            (op, _) if typing::written_type(op).is_some() => rule.result,
            (Op::Some, &[inner]) => self.optional(inner),
            (Op::Len, _) => self.known(Type::I64),
            (Op::IsSome, _) => self.known(Type::BOOL),
            (Op::Slice, &[sequence, ..]) => sequence,
            (Op::Select, &[_, then, otherwise]) => {
                self.unify(otherwise, then, span);
                then
            }
            (Op::ValueOr, &[optional, other]) => {
                let is_optional = self.split(other)?.0.is_optional();
                let wanted = if is_optional { other } else { self.optional(other) };
                self.unify(optional, wanted, span);
                other
            }
            (Op::Merge, &[builder, item]) => {
                self.unify(rule.result, builder, span);
                self.merge(builder, item, span).map(|()| builder)?
            }
            (op, operands) => {
                match operands.iter().map(|term| self.solution(*term)).collect::<Option<Vec<_>>>() {
                    Some(types) => match typing::apply(op, &types.iter().collect::<Vec<_>>()) {
                        Ok(ty) => self.known(ty),
                        Err(message) => {
                            self.clash.get_or_insert(ProgramError::new(message, span));
                            rule.result
                        }
                    },
                    None => self.read(rule)?,
                }
            }
        })
    }

    fn merge(&mut self, builder: Term, mut item: Term, span: Span) -> Option<()> {
        let (Type::Builder(builder), parts) = self.split(builder)? else { return Some(()) };
        if matches!(*builder, Builder::Appender(_) | Builder::Merger(_))
            && let Some(lane) = self.solution(item).as_ref().and_then(lane_of)
        {
            item = self.known(lane);
        }
        let wanted = match *builder {
            Builder::VecMerger(_) => {
                let index = self.known(Type::I64);
                self.record(vec![index, parts[0]])
            }
            Builder::DictMerger(..) | Builder::GroupMerger(..) => self.record(parts),
            _ => parts[0],
        };
        self.unify(item, wanted, span);
        Some(())
    }

    /// The result of an operator that reads part of its first operand, of which only the form is known.
    fn read(&mut self, rule: &Rule) -> Option<Term> {
        let (shape, parts) = self.split(*rule.operands.first()?)?;
        if let (Type::Dict(..), &[_, key]) = (&shape, &rule.operands[..]) {
            self.unify(key, parts[0], rule.span);
        }
        Some(match (&rule.op, shape) {
            (Op::Field(index), Type::Struct(_)) => *parts.get(*index)?,
            (Op::Unwrap, Type::Opt(_)) | (Op::Lookup, Type::Vec(_) | Type::Dict(..)) => *parts.last()?,
            (Op::KeyExists, _) => self.known(Type::BOOL),
            (Op::OptLookup, Type::Dict(..)) => {
                let found = self.known(Type::BOOL);
                self.record(vec![found, parts[1]])
            }
            (Op::ToVec, Type::Dict(..)) => {
                let entry = self.record(parts);
                self.vec(entry)
            }
            (Op::Result, Type::Builder(builder)) => match *builder {
                Builder::Appender(_) | Builder::VecMerger(_) => self.vec(parts[0]),
                Builder::Merger(_) => parts[0],
                Builder::DictMerger(..) => self.dict(parts[0], parts[1]),
                Builder::GroupMerger(..) => {
                    let group = self.vec(parts[1]);
                    self.dict(parts[0], group)
                }
                Builder::Batcher(_) => return None,
            },
            _ => return None,
        })
    }

    /// The type of each of `holes`, once the whole program has been seen.
    pub(super) fn solve(&mut self, holes: &[(Term, Span)]) -> Parsed<Vec<Type>> {
        for _ in 0..MAX_ROUNDS {
            let mut rules = std::mem::take(&mut self.waiting);
            let count = rules.len();
            rules.retain(|rule| {
                self.try_rule(rule).map(|found| self.unify(found, rule.result, rule.span)).is_none()
            });
            if rules.len() == count {
                // One operand may be optional and the other not, so that they are equal is only a last guess.
                for rule in &rules {
                    if let (Op::Binary(_), &[left, right]) = (&rule.op, &rule.operands[..]) {
                        self.unify(right, left, rule.span);
                    }
                }
            }
            self.waiting = rules;
        }
        let solve = |&(term, span): &(Term, Span)| {
            self.check_size(span)?;
            let open = || ProgramError::new("cannot infer this type: write it out", span);
            self.solution(term).ok_or_else(|| self.clash.take().unwrap_or_else(open))
        };
        holes.iter().map(solve).collect()
    }
}

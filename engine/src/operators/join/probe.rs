//! The code that finds a row's matches.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Expr, LazyOp, Op, build};

use super::keys::ProbeKey;
use super::{Join, Kind, Origin, Table};
use crate::emit::{Body, Length, Row};
use crate::expr::{Operand, SqlExpr};
use crate::operators::Operator;
use crate::plan::{Columns, columns_of};

/// A key of at most this many nodes is computed again where it is used, so that a test of it can move.
const MAX_REPEATED_KEY_SIZE: usize = 6;

impl Operator for Arc<Join> {
    fn expressions(&self) -> Vec<&SqlExpr> {
        let residual = self.residual.iter().map(|residual| &residual.predicate);
        self.keys.iter().map(|key| &key.probe).chain(residual).collect()
    }

    fn reads(&self, wanted: &Columns) -> Columns {
        let probed = |origin| if let Origin::Probe(column) = origin { Some(column) } else { None };
        let keys = columns_of(self.keys.iter().map(|key| &key.probe));
        self.origins(wanted).into_iter().filter_map(probed).chain(keys).collect()
    }

    fn origin(&self, column: usize) -> Option<usize> {
        if let Origin::Probe(column) = self.columns[column] { Some(column) } else { None }
    }

    fn keeps_rows(&self) -> bool {
        false
    }

    fn consume(&self, body: &mut Body, row: &Row, wanted: &Columns) -> Row {
        let probe = Probe::new(self, body, row);
        let found = match self.kind {
            Kind::Inner => probe.each_match(body),
            Kind::Outer => probe.each_match_or_none(body),
            Kind::Semi | Kind::Anti | Kind::Mark => probe.any_match(body),
        };
        let output = |column: &usize| {
            let value = probe.column(self.columns[*column], &found);
            (*column, body.bind("joined", &value))
        };
        wanted.iter().map(output).collect()
    }
}

impl Join {
    /// Drops the rows whose keys the table lacks.
    pub fn require_candidate(&self, body: &mut Body, row: &Row) {
        Probe::new(self, body, row).require_key(body);
    }
}

/// One join, for one row.
struct Probe<'a> {
    join: &'a Join,
    row: &'a Row,
    table: Arc<Table>,
    dict: Expr,
    dictionaries: Vec<Option<Expr>>,
    keys: Vec<Operand>,
    key: ProbeKey,
}

/// What a row has found.
struct Found {
    /// The match's entry in the table, which is evaluated only if there is a match.
    entry: Expr,
    /// Whether there is one, unless there always is.
    is_match: Option<Expr>,
}

impl Found {
    fn entry(entry: Expr) -> Found {
        Found { entry, is_match: None }
    }
}

fn bind(body: &mut Body, name: &str, value: Expr) -> Expr {
    body.bind(name, &value.into()).expr
}

fn len(vector: &Expr) -> Expr {
    build::apply(Op::Len, [vector.clone()])
}

fn at(vector: &Expr, index: Expr) -> Expr {
    build::apply(Op::Lookup, [vector.clone(), index])
}

impl<'a> Probe<'a> {
    fn new(join: &'a Join, body: &mut Body, row: &'a Row) -> Probe<'a> {
        let table = body.next_table();
        let dict = body.argument("table", table.ty.clone(), table.dict.clone());
        let lower = |key: &super::Key| match body.lower(&key.probe, row) {
            key if key.expr.can_fail() || key.expr.size() > MAX_REPEATED_KEY_SIZE => body.bind("key", &key),
            key => key,
        };
        let keys: Vec<Operand> = join.keys.iter().map(lower).collect();
        let key = table.key.probe(body, &keys.iter().map(|key| key.expr.clone()).collect::<Vec<_>>());
        Probe { join, row, dictionaries: table.dictionaries(body), table, dict, keys, key }
    }

    fn column(&self, origin: Origin, found: &Found) -> Operand {
        let or_null = |value: Expr| match &found.is_match {
            Some(is_match) => {
                let null = build::none(value.ty().required().clone());
                build::if_else(is_match.clone(), value.optional(), null)
            }
            None => value,
        };
        match origin {
            Origin::Probe(column) => self.row[&column].clone(),
            Origin::Build(column) => match self.join.key_for(column) {
                Some(key) => self.keys[key].clone(),
                None => self
                    .table
                    .read(column, &found.entry, &self.dictionaries, or_null)
                    .expect("the table has the payload"),
            },
            Origin::Mark => found.is_match.clone().unwrap_or_else(|| build::literal(true)).into(),
        }
    }

    fn has_key(&self) -> Expr {
        build::apply(Op::KeyExists, [self.dict.clone(), self.key.value.clone()])
    }

    /// Whether the key is there, and its entry or its entries.
    fn look_up(&self, body: &mut Body) -> (Expr, Expr) {
        let found =
            bind(body, "found", build::apply(Op::OptLookup, [self.dict.clone(), self.key.value.clone()]));
        (found.clone().field(0), found.field(1))
    }

    /// `test`, for a key that means something.
    fn if_valid(&self, test: Expr) -> Expr {
        self.key
            .conditions
            .iter()
            .rev()
            .fold(test, |test, condition| condition.clone().lazy(LazyOp::And, test))
    }

    /// Whether the residual holds of an entry, if there is a residual.
    fn residual(&self, body: &mut Body, entry: Expr) -> Option<Expr> {
        let residual = self.join.residual.as_ref()?;
        Some(build::bind("entry", entry, |entry| {
            let found = Found::entry(entry);
            let columns = residual.predicate.columns().into_iter();
            let row = columns.map(|column| (column, self.column(residual.columns[column], &found))).collect();
            body.test(&residual.predicate, &row)
        }))
    }

    fn length(&self) -> Length {
        if self.join.keys.is_empty() { Length::Long } else { Length::Short }
    }

    /// Drops the rows that have no candidate, beside the scan's own filters if the key comes from the scan.
    fn require_key(&self, body: &mut Body) {
        self.require_valid(body);
        body.guard_early(self.has_key());
    }

    fn require_valid(&self, body: &mut Body) {
        self.key.conditions.iter().for_each(|condition| body.guard_early(condition.clone()));
    }

    fn each_match(&self, body: &mut Body) -> Found {
        let is_tested_early = self.join.is_selective || !self.table.has_payload();
        if is_tested_early {
            self.require_key(body);
        } else {
            self.require_valid(body);
        }
        let (has_key, mut entry) = self.look_up(body);
        if !is_tested_early {
            body.guard(has_key);
        }
        if !self.table.is_unique() {
            entry = body.each(entry.into(), self.length());
        }
        if let Some(holds) = self.residual(body, entry.clone()) {
            body.guard(holds);
        }
        Found::entry(entry)
    }

    /// Whether the row has a match, and the key's entry or entries.
    fn search(&self, body: &mut Body) -> (Expr, Expr) {
        let (has_key, entries) = self.look_up(body);
        let holds = match self.join.residual {
            None => None,
            Some(_) if self.table.is_unique() => self.residual(body, entries.clone()),
            Some(_) => {
                let step = |state: Expr| {
                    let next = state.clone().field(0) + build::literal(1i64);
                    let holds = self.residual(body, at(&entries, state.field(0)));
                    build::bind("holds", holds.unwrap_or_else(|| build::literal(true)), |holds| {
                        let again = !holds.clone() & next.clone().binary(BinaryOp::Lt, len(&entries));
                        build::record([build::record([next, holds]), again])
                    })
                };
                Some(
                    build::iterate(build::record([build::literal(0i64), build::literal(false)]), step)
                        .field(1),
                )
            }
        };
        let is_match = holds.into_iter().fold(has_key, |has_key, holds| has_key.lazy(LazyOp::And, holds));
        (bind(body, "is_match", self.if_valid(is_match)), entries)
    }

    fn each_match_or_none(&self, body: &mut Body) -> Found {
        let (is_match, entries) = self.search(body);
        if self.table.is_unique() {
            return Found { entry: entries, is_match: Some(is_match) };
        }
        let turns = build::select(is_match.clone(), len(&entries), build::literal(1i64));
        let entry = at(&entries, body.each(build::indices(turns), self.length()));
        if let Some(holds) = self.residual(body, entry.clone()) {
            body.guard((!is_match.clone()).lazy(LazyOp::Or, holds));
        }
        Found { entry, is_match: Some(is_match) }
    }

    fn any_match(&self, body: &mut Body) -> Found {
        if self.join.kind == Kind::Semi {
            self.require_key(body);
        }
        let is_match = match self.join.residual {
            None => self.if_valid(self.has_key()),
            Some(_) => {
                let (is_match, _) = self.search(body);
                if !self.table.is_unique() {
                    // A search can be long, and a loop lets the step pause after each one.
                    body.each(build::indices(build::literal(1i64)), Length::Short);
                }
                is_match
            }
        };
        match self.join.kind {
            Kind::Semi if self.join.residual.is_some() => body.guard(is_match.clone()),
            Kind::Anti => body.guard(!is_match.clone()),
            _ => {}
        }
        Found { entry: build::record([]), is_match: Some(is_match) }
    }
}

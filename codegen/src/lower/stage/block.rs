//! One block of a staged loop: where its values come from, and the skeleton of a kernel.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::mem::offset_of;
use std::rc::Rc;

use arcweld_ir::{Encoding, Expr, Kind, Param, Scalar, Symbol, Type};

use super::ahead::Variables;
use super::plan::variables;
use super::vectorize::{Access, Lanes, Vectorizer};
use crate::lower::columns::{Bits, Reader};
use crate::lower::loops::{Body, Source};
use crate::lower::val::Val;
use crate::lower::{Lowering, callee};
use crate::runtime::BLOCK_ROWS;
use crate::runtime::bits::BlockBits;
use crate::runtime::column::RawColumn;
use crate::runtime::host::RowBuffer;
use crate::ssa::{Lane, Ty, Value};

/// The rows of a block that are still live.
#[derive(Clone, Copy)]
pub(super) enum Rows {
    All,
    /// The few from this one to the end of the block, which fill no vector.
    Last(Value),
    /// Those in a list of `u32`.
    Listed {
        list: Value,
        count: Value,
    },
}

/// Where the workspace has a bit for each row that is live; or `None` if all are.
pub(super) type Mask = Option<usize>;

#[derive(Clone)]
enum Input {
    /// A source whose elements lie side by side, with the places of the block's copies of its bits.
    Contiguous {
        source: Source,
        booleans: Option<Bits>,
        validity: Option<Bits>,
    },
    Strided(Source),
    Buffer(RowBuffer),
}

pub(super) struct Block<'a> {
    pub lowering: &'a Lowering<'a>,
    pub body: &'a Body,
    /// The iteration of row 0.
    pub start: Value,
    pub len: Value,
    /// How far to prefetch: a block, or nowhere in the last one, past which lies other data.
    rows_ahead: Value,
    inputs: RefCell<HashMap<Symbol, Input>>,
    /// The variables that the body takes from outside the loop.
    outer: HashSet<Symbol>,
    /// The variables whose strings the current kernel may take to be short.
    short_views: RefCell<HashSet<Symbol>>,
    /// The inputs that an earlier kernel has brought into the cache for all live rows.
    fetched: RefCell<HashSet<Symbol>>,
}

impl<'a> std::ops::Deref for Block<'a> {
    type Target = Lowering<'a>;

    fn deref(&self) -> &Lowering<'a> {
        self.lowering
    }
}

impl Variables for Block<'_> {
    fn is_column(&self, symbol: &Symbol) -> bool {
        self.column(symbol).is_some()
    }

    fn is_invariant(&self, symbol: &Symbol) -> bool {
        *symbol == self.body.builder.symbol || self.outer.contains(symbol)
    }
}

impl<'a> Block<'a> {
    pub fn new(lowering: &'a Lowering<'a>, body: &'a Body, start: Value, end: Value) -> Block<'a> {
        let left = lowering.sub(end, start);
        let used: HashSet<_> = variables(&body.expr).collect();
        let outer = used
            .iter()
            .filter(|symbol| lowering.bound(symbol).is_some())
            .map(|&symbol| symbol.clone())
            .collect();
        let block = Block {
            lowering,
            body,
            start,
            len: lowering.umin(left, BLOCK_ROWS),
            rows_ahead: lowering.select(lowering.ult(BLOCK_ROWS, left), lowering.word(BLOCK_ROWS), 0),
            inputs: RefCell::default(),
            outer,
            short_views: RefCell::default(),
            fetched: RefCell::default(),
        };
        for (param, source) in body.sources.iter().filter(|(param, _)| used.contains(&param.symbol)) {
            let input = block.input(source);
            block.inputs.borrow_mut().insert(param.symbol.clone(), input);
        }
        block
    }

    fn input(&self, source: &Source) -> Input {
        if self.known(source.stride) != Some(1) {
            return Input::Strided(source.clone());
        }
        let Some((Type::Column(ty), column)) = &source.data else {
            return Input::Contiguous { source: source.clone(), booleans: None, validity: None };
        };
        let copy = |field: usize| {
            let offset = self.unit.reserve(size_of::<BlockBits>());
            let arguments = [
                self.add(column.one(), field),
                self.position(source, self.start),
                self.add(self.workspace, offset),
            ];
            self.call_void(callee!(bits::copy_block_bits), &arguments);
            Bits::Copied(offset)
        };
        let has_booleans = ty.codes.is_none() && ty.encoding == Encoding::Fixed(Scalar::Bool);
        Input::Contiguous {
            source: source.clone(),
            booleans: has_booleans.then(|| copy(offset_of!(RawColumn, booleans))),
            validity: ty.nullable.then(|| copy(offset_of!(RawColumn, validity))),
        }
    }

    /// The column whose element a variable is, if the loop runs over it from its start.
    pub fn column(&self, symbol: &Symbol) -> Option<Value> {
        match self.inputs.borrow().get(symbol)? {
            Input::Contiguous {
                source: Source { data: Some((Type::Column(_), column)), start, .. }, ..
            } => (self.known(*start) == Some(0)).then(|| column.one()),
            _ => None,
        }
    }

    /// Gives a variable a buffer, from which later kernels read it.
    pub fn buffer_for(&self, param: &Param) -> RowBuffer {
        let inputs = &mut *self.inputs.borrow_mut();
        match inputs
            .entry(param.symbol.clone())
            .or_insert_with(|| Input::Buffer(self.new_buffer(&param.ty, BLOCK_ROWS)))
        {
            Input::Buffer(buffer) => buffer.clone(),
            _ => unreachable!("`{}` is an element of the loop", param.symbol.name()),
        }
    }

    pub fn access(&self, symbol: &Symbol) -> Option<Access> {
        let of_records =
            |ty: &Type| if matches!(ty, Type::Scalar(_)) { Access::Lanes } else { Access::OneRow };
        Some(match self.inputs.borrow().get(symbol)? {
            Input::Contiguous { source, .. } => match &source.data {
                None => Access::Lanes,
                Some((Type::Vec(element), _)) => of_records(element),
                Some((Type::Column(ty), _)) if ty.codes.is_none() => match ty.encoding {
                    Encoding::Fixed(_) => Access::Lanes,
                    Encoding::Views => Access::Views,
                    _ => Access::OneRow,
                },
                _ => Access::OneRow,
            },
            Input::Strided(_) => Access::OneRow,
            Input::Buffer(buffer) => of_records(&buffer.payload.ty),
        })
    }

    pub fn vectorizes(&self, expr: &Expr, lanes: Lanes) -> bool {
        Vectorizer {
            builder: self.body.builder.symbol.clone(),
            machine_lanes: self.unit.machine_lanes,
            access: |symbol: &Symbol| self.access(symbol),
        }
        .accepts(expr, lanes)
    }

    /// Lowers a kernel twice if `expr` reads string views: once for blocks where all of those are short, so that
    /// a string is just two words.
    pub fn by_string_length(&self, expr: &Expr, rows: Rows, kernel: impl Fn() -> Val) -> Val {
        let is_view = |symbol: &&Symbol| self.access(symbol) == Some(Access::Views);
        let mut seen = HashSet::new();
        let views = variables(expr).filter(is_view).filter(|symbol| seen.insert(*symbol));
        let views: Vec<_> = views.filter_map(|symbol| Some((symbol.clone(), self.column(symbol)?))).collect();
        // Looking at every view pays only if a good part of the rows is live.
        let is_worthwhile =
            self.and(self.truth(!views.is_empty()), self.ule(self.len, self.mul(self.as_list(rows).1, 4)));
        let are_short = views.iter().fold(is_worthwhile, |all, (_, column)| {
            let check = || {
                self.ne(
                    self.call(Ty::WORD, callee!(column::views_are_short), &[*column, self.start, self.len]),
                    0,
                )
                .into()
            };
            self.either(all, check, || self.truth(false).into()).one()
        });
        let for_short = || {
            self.short_views.replace(views.iter().map(|(symbol, _)| symbol.clone()).collect());
            let result = kernel();
            self.short_views.take();
            result
        };
        self.either(are_short, for_short, &kernel)
    }

    /// The most bytes that an expression reads from one input for each row.
    pub fn widest_input(&self, expr: &Expr) -> usize {
        let bytes = |part: &Expr| match part.kind() {
            Kind::Var(symbol, ty) if self.access(symbol).is_some() => self.unit.shape(ty.required()).size,
            _ => 0,
        };
        expr.descendants().map(bytes).max().unwrap_or(0)
    }

    /// Opens the inputs that some expressions use, and gives a function that binds them for a row. Each kernel
    /// opens its own, so that no register holds an address across the others.
    pub fn open_inputs<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> impl Fn(Value) {
        let opened = self.readers(exprs);
        move |row| {
            for (symbol, reader, strided) in &opened {
                let index =
                    strided.as_ref().map_or(row, |source| self.position(source, self.add(self.start, row)));
                self.bind_element(symbol, reader, index);
            }
        }
    }

    /// Gives a function that prefetches, for a vector of rows, what some expressions will read in the next block.
    /// Kernels take turns, so the hardware's own prefetcher would idle during most of them.
    pub fn open_prefetches<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> impl Fn(Value) {
        self.prefetches(self.readers(exprs))
    }

    /// The same for half of the inputs, in a kernel too short to hide the arrival of all.
    pub fn open_some_prefetches(&self, expr: &Expr) -> impl Fn(Value) {
        let mut opened = self.readers([expr]);
        opened.truncate(opened.len().div_ceil(2));
        self.prefetches(opened)
    }

    /// The same for one row, in a kernel that takes every row.
    pub fn open_row_prefetches(&self, expr: &Expr) -> impl Fn(Value) {
        let ahead = self.next_block(self.readers([expr]));
        move |row| {
            ahead.iter().for_each(|(start, stride)| self.prefetch(self.element(*start, row, *stride), 0))
        }
    }

    fn prefetches(&self, opened: Vec<(Symbol, Rc<Reader>, Option<Source>)>) -> impl Fn(Value) {
        let ahead = self.next_block(opened);
        move |row| ahead.iter().for_each(|(start, stride)| self.prefetch_vector(*start, *stride, row))
    }

    /// Where each contiguous input goes on after this block, and the size of its values.
    fn next_block(&self, opened: Vec<(Symbol, Rc<Reader>, Option<Source>)>) -> Vec<(Value, usize)> {
        let is_wanted = |(.., strided): &&(_, _, Option<_>)| self.unit.can_prefetch && strided.is_none();
        let contiguous = opened.iter().filter(is_wanted).filter_map(|opened| opened.1.values());
        contiguous.map(|(start, stride)| (self.element(start, self.rows_ahead, stride), stride)).collect()
    }

    /// The address of a variable's number in the block's first row, and its size, unless it is coded or strided.
    pub fn values_of(&self, symbol: &Symbol) -> Option<(Value, usize)> {
        self.access(symbol).filter(|access| *access == Access::Lanes)?;
        let Input::Contiguous { source, .. } = self.inputs.borrow().get(symbol)?.clone() else { return None };
        self.open(&source, self.position(&source, self.start)).values()
    }

    /// Starts to load what an expression is the first to read of some listed rows.
    pub fn fetch(&self, expr: &Expr, rows: Rows) {
        let Rows::Listed { list, count } = rows else { return };
        for (symbol, reader, strided) in self.readers([expr]) {
            if let (Some((values, stride)), None) = (reader.values(), strided)
                && !self.fetched.borrow().contains(&symbol)
            {
                self.call_void(callee!(bits::prefetch_rows), &[values, self.word(stride), list, count]);
            }
        }
    }

    pub fn note_fetched<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) {
        self.fetched.borrow_mut().extend(exprs.into_iter().flat_map(variables).cloned());
    }

    /// A reader for each input, with its source if that is strided.
    fn readers<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Vec<(Symbol, Rc<Reader>, Option<Source>)> {
        let mut seen = HashSet::new();
        let used = exprs.into_iter().flat_map(variables).filter(|symbol| seen.insert(*symbol));
        let open = |symbol: &Symbol| {
            let (reader, strided) = match self.inputs.borrow().get(symbol)?.clone() {
                Input::Contiguous { source, booleans, validity } => {
                    let mut reader = self.open(&source, self.position(&source, self.start));
                    if let Reader::Column(column) = &mut reader {
                        (column.booleans, column.validity) = (booleans, validity);
                        column.has_short_views = self.short_views.borrow().contains(symbol);
                    }
                    (reader, None)
                }
                Input::Strided(source) => (self.open(&source, self.word(0)), Some(source)),
                Input::Buffer(buffer) => (Reader::Buffer(buffer), None),
            };
            Some((symbol.clone(), Rc::new(reader), strided))
        };
        used.filter_map(open).collect()
    }

    /// A kernel that runs `step` for each live row, with the inputs of `expr` bound.
    pub fn each_row(
        &self,
        expr: &Expr,
        rows: Rows,
        first: &Val,
        step: impl FnOnce(Value, Val) -> Val,
    ) -> Val {
        let bind = self.open_inputs([expr]);
        let step = |row, carried| {
            bind(row);
            step(row, carried)
        };
        match rows {
            Rows::All => self.count((0, self.len, 1), first, step),
            Rows::Last(start) => self.count_few((start, self.len, 1), first, step),
            Rows::Listed { list, count } => self.count((0, count, 1), first, |index, carried| {
                step(self.load_unsigned(Lane::I32, self.element(list, index, 4), 0), carried)
            }),
        }
    }

    /// The rows that fill whole vectors.
    pub fn vector_rows(&self) -> Value {
        self.and(self.len, -i64::from(self.unit.machine_lanes))
    }

    /// A kernel that runs `step` for each whole vector of rows, with the inputs of `exprs` bound.
    pub fn each_vector<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        first: &Val,
        step: impl FnOnce(Value, Val) -> Val,
    ) -> Val {
        let (bind, lanes) = (self.open_inputs(exprs), self.unit.machine_lanes);
        self.hoisting(|| {
            self.count((0, self.vector_rows(), i64::from(lanes)), first, |row, carried| {
                bind(row);
                self.with_lanes(lanes, || step(row, carried))
            })
        })
    }

    /// A kernel that lists the rows for which `keep` holds, with no branch. `list` may be that of `rows`.
    pub fn list_rows(&self, expr: &Expr, rows: Rows, list: Value, keep: impl FnOnce(Value) -> Value) -> Rows {
        let count = self.each_row(expr, rows, &self.word(0).into(), |row, count| {
            let kept = keep(row);
            self.store(self.element(list, count.one(), 4), 0, self.resize(Lane::I32, row));
            self.add(count.one(), self.resize(Lane::I64, kept)).into()
        });
        Rows::Listed { list, count: count.one() }
    }

    pub fn new_list(&self) -> Value {
        self.scratch(4 * BLOCK_ROWS)
    }

    /// The address and the length of a list of these rows.
    pub fn as_list(&self, rows: Rows) -> (Value, Value) {
        match rows {
            Rows::All => (self.all_rows(), self.len),
            Rows::Last(start) => (self.element(self.all_rows(), start, 4), self.sub(self.len, start)),
            Rows::Listed { list, count } => (list, count),
        }
    }
}

//! Prints programs, so that they read well and parse back equal.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};
use std::sync::Arc;

use super::spelling::{Infix, Level, Quoted, Word, is_name, is_word_byte};
use crate::{
    Binding, Expr, HostFunction, Iter, Kind, Lambda, Loop, Op, Program, Stepping, Symbol, UnaryOp, with_stack,
};

const LINE_WIDTH: usize = 100;
/// Deeper lines are indented no further, so that the text grows only as the program does.
const MAX_INDENT: usize = 24;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::default();
        printer.out.push('|');
        for (index, param) in self.params().iter().enumerate() {
            let text = format!("{}: {}", printer.name(&param.symbol), param.ty);
            if index > 0 {
                printer.out.push(',');
                if printer.room() <= text.len() {
                    printer.newline()?;
                }
                printer.out.push(' ');
            }
            printer.out.push_str(&text);
        }
        printer.out.push('|');
        printer.beside_or_below(self.body(), Level::Let, "")?;
        f.write_str(&printer.out)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::default();
        printer.expr(self, Level::Let)?;
        f.write_str(&printer.out)
    }
}

#[derive(Default)]
struct Printer {
    out: String,
    line_start: usize,
    indent: usize,
    /// Set while trying to fit something on the current line. Then an error means that it does not fit.
    is_flat: bool,
    names: HashMap<Symbol, Arc<str>>,
    taken: HashSet<Arc<str>>,
    last_suffixes: HashMap<String, usize>,
    /// For each name, the host functions that have it, each with its place among them.
    namesakes: HashMap<String, HashMap<*const HostFunction, usize>>,
}

impl Write for Printer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.is_flat && text.len() > self.room() {
            return Err(fmt::Error);
        }
        self.out.write_str(text)
    }
}

fn as_infix(kind: &Kind) -> Option<(Infix, &Expr, &Expr)> {
    match kind {
        Kind::Lazy(op, left, right) => Some((Infix::Lazy(*op), left, right)),
        Kind::Apply(Op::Binary(op), operands) if let [left, right] = &operands[..] => {
            Some((Infix::Strict(*op), left, right))
        }
        _ => None,
    }
}

fn level_of(kind: &Kind) -> Level {
    match kind {
        Kind::Let(..) => Level::Let,
        Kind::Apply(Op::MakeVector(_), items) if items.is_empty() => Level::Ascription,
        Kind::Apply(Op::Unary(UnaryOp::Neg | UnaryOp::Not), _) => Level::Prefix,
        Kind::Apply(Op::Field(_), _) => Level::Postfix,
        _ => as_infix(kind).and_then(|(op, ..)| op.levels()).map_or(Level::Primary, |(level, _)| level),
    }
}

impl Printer {
    /// A legal name that no other symbol has.
    fn name(&mut self, symbol: &Symbol) -> Arc<str> {
        if let Some(name) = self.names.get(symbol) {
            return name.clone();
        }
        let legal = |c: char| if u8::try_from(c).is_ok_and(is_word_byte) { c } else { '_' };
        let mut stem: String = symbol.name().chars().take(LINE_WIDTH).map(legal).collect();
        if !is_name(&stem) {
            stem.insert(0, '_');
        }
        let mut name: Arc<str> = stem.as_str().into();
        let suffix = self.last_suffixes.entry(stem.clone()).or_insert(1);
        while !self.taken.insert(name.clone()) {
            *suffix += 1;
            name = format!("{stem}_{suffix}").into();
        }
        self.names.insert(symbol.clone(), name.clone());
        name
    }

    fn room(&self) -> usize {
        LINE_WIDTH.saturating_sub(self.out.len() - self.line_start)
    }

    fn newline(&mut self) -> fmt::Result {
        self.out.push('\n');
        self.line_start = self.out.len();
        self.out.extend(std::iter::repeat_n("  ", self.indent.min(MAX_INDENT)));
        Ok(())
    }

    /// A new line, or `flat` if everything is to go on this one.
    fn gap(&mut self, flat: &str) -> fmt::Result {
        if self.is_flat { self.write_str(flat) } else { self.newline() }
    }

    fn indented(&mut self, print: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        self.indent += 1;
        let printed = print(self);
        self.indent -= 1;
        printed
    }

    /// Prints `lead` and `expr` if they fit on the current line, and otherwise nothing.
    fn fit(&mut self, lead: &str, expr: &Expr, level: Level) -> fmt::Result {
        if expr.size() > self.room() {
            return Err(fmt::Error);
        }
        self.on_this_line(|printer| printer.write_str(lead).and_then(|()| printer.operand(expr, level)))
    }

    fn on_this_line(&mut self, print: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        let (start, was_flat) = (self.out.len(), std::mem::replace(&mut self.is_flat, true));
        let printed = print(self);
        self.is_flat = was_flat;
        printed.inspect_err(|_| self.out.truncate(start))
    }

    fn expr(&mut self, expr: &Expr, level: Level) -> fmt::Result {
        match self.fit("", expr, level) {
            Err(_) if !self.is_flat => self.operand(expr, level),
            printed => printed,
        }
    }

    /// `lead` and `expr` after a space if they fit, and otherwise indented on the next line.
    fn beside_or_below(&mut self, expr: &Expr, level: Level, lead: &str) -> fmt::Result {
        match self.fit(&format!(" {lead}"), expr, level) {
            Err(_) if !self.is_flat => self.indented(|printer| {
                printer.newline()?;
                printer.write_str(lead)?;
                printer.expr(expr, level)
            }),
            printed => printed,
        }
    }

    /// `expr` with its annotations, in parentheses if it binds less tightly than `level`.
    fn operand(&mut self, expr: &Expr, mut level: Level) -> fmt::Result {
        if !expr.annotations().is_empty() {
            for (index, (name, value)) in expr.annotations().iter().enumerate() {
                write!(self, "{}{}: {}", if index == 0 { "@(" } else { ", " }, Word(name), Word(value))?;
            }
            self.write_str(") ")?;
            level = Level::Primary;
        }
        with_stack(|| match level_of(expr.kind()) {
            own if own >= level => self.form(expr.kind()),
            Level::Let => self.enclosed("(", ")", |printer| printer.form(expr.kind())),
            _ => {
                self.write_char('(')?;
                self.form(expr.kind())?;
                self.write_char(')')
            }
        })
    }

    fn enclosed(
        &mut self,
        open: &str,
        close: &str,
        print: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        self.write_str(open)?;
        self.indented(|printer| printer.gap("").and_then(|()| print(printer)))?;
        self.gap("")?;
        self.write_str(close)
    }

    /// A list in brackets. Small items share lines, and a lone item stays next to the brackets.
    fn list<'e>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = &'e Expr>,
        close: &str,
    ) -> fmt::Result {
        let items: Vec<&Expr> = items.into_iter().collect();
        let Some((first, rest)) = items.split_first() else { return write!(self, "{open}{close}") };
        if rest.is_empty() && level_of(first.kind()) != Level::Let {
            self.write_str(open)?;
            self.expr(first, Level::Let)?;
            return self.write_str(close);
        }
        let are_small = items.iter().all(|item| item.size() <= 2);
        self.enclosed(open, close, |printer| {
            printer.expr(first, Level::Let)?;
            for item in rest {
                printer.write_char(',')?;
                if !are_small || printer.fit(" ", item, Level::Let).is_err() {
                    printer.gap(" ")?;
                    printer.expr(item, Level::Let)?;
                }
            }
            Ok(())
        })
    }

    fn form(&mut self, kind: &Kind) -> fmt::Result {
        if let Some((op, left, right)) = as_infix(kind)
            && let Some((own, tighter)) = op.levels()
        {
            self.expr(left, if op.chains() { own } else { tighter })?;
            return self.beside_or_below(right, tighter, &format!("{} ", op.name()));
        }
        match kind {
            Kind::Literal(literal) => write!(self, "{literal}"),
            Kind::Str(bytes) => write!(self, "{}", Quoted(bytes)),
            Kind::Var(symbol, _) => {
                let name = self.name(symbol);
                self.write_str(&name)
            }
            Kind::Let(bindings, body) => self.bindings(bindings, body),
            Kind::If(condition, then, otherwise) => self.branches(condition, then, otherwise),
            Kind::Lazy(op, left, right) => self.list(&format!("{op}("), [left, right], ")"),
            Kind::Apply(op, operands) => self.apply(op, operands),
            Kind::For(l) => self.for_loop(l),
            Kind::Iterate(first, step) => {
                self.write_str("iterate(")?;
                self.with_lambda(first, step)
            }
            Kind::Sort(vector, order) => {
                self.write_str("sort(")?;
                self.with_lambda(vector, order)
            }
        }
    }

    fn bindings(&mut self, bindings: &[Binding], body: &Expr) -> fmt::Result {
        if self.is_flat {
            return Err(fmt::Error);
        }
        for Binding { symbol, value } in bindings {
            let name = self.name(symbol);
            write!(self, "let {name} = ")?;
            self.expr(value, Level::LazyOr)?;
            self.write_char(';')?;
            self.newline()?;
        }
        self.expr(body, Level::Let)
    }

    /// The `if`s of a chain stand one below the other.
    fn branches(&mut self, condition: &Expr, then: &Expr, otherwise: &Expr) -> fmt::Result {
        self.write_str("if(")?;
        self.indented(|printer| printer.expr(condition, Level::LazyOr))?;
        self.write_char(',')?;
        let is_chain = matches!(otherwise.kind(), Kind::If(..));
        if is_chain {
            self.beside_or_below(then, Level::Let, "")?;
            self.write_char(',')?;
            self.gap(" ")?;
            self.expr(otherwise, Level::Let)?;
        } else {
            self.indented(|printer| {
                printer.gap(" ")?;
                printer.expr(then, Level::Let)?;
                printer.write_char(',')?;
                printer.gap(" ")?;
                printer.expr(otherwise, Level::Let)
            })?;
            self.gap("")?;
        }
        self.write_char(')')
    }

    fn apply(&mut self, op: &Op, operands: &[Expr]) -> fmt::Result {
        match (op, operands) {
            (Op::MakeStruct, _) => self.list("{", operands, "}"),
            (Op::MakeVector(element), []) => write!(self, "[]: vec[{element}]"),
            (Op::MakeVector(_), _) => self.list("[", operands, "]"),
            (Op::Field(_), [record]) => {
                self.expr(record, Level::Postfix)?;
                write!(self, "{op}")
            }
            // Without its parentheses, the sign would become part of the literal.
            (Op::Unary(UnaryOp::Neg), [operand]) if operand.as_literal().is_some() => {
                self.list("-(", operands, ")")
            }
            (Op::Unary(sign @ (UnaryOp::Neg | UnaryOp::Not)), [operand]) => {
                self.write_str(sign.name())?;
                self.expr(operand, Level::Prefix)
            }
            (Op::Raise(_, kind, message), []) => write!(self, "{op}({kind}, {})", Quoted(message.as_bytes())),
            (Op::None(_) | Op::NewBuilder(_), []) => write!(self, "{op}"),
            (Op::Call(function), _) if let place @ 1.. = self.place_among_namesakes(function) => {
                self.list(&format!("call[{}, {place}](", Word(function.name())), operands, ")")
            }
            _ => self.list(&format!("{op}("), operands, ")"),
        }
    }

    fn place_among_namesakes(&mut self, function: &Arc<HostFunction>) -> usize {
        let places = self.namesakes.entry(function.name().to_owned()).or_default();
        let next = places.len();
        *places.entry(Arc::as_ptr(function)).or_insert(next)
    }

    fn for_loop(&mut self, l: &Loop) -> fmt::Result {
        let (open, close) = if l.iters.len() == 1 { ("for(", ",") } else { ("for(zip(", "),") };
        self.write_str(open)?;
        for (index, iter) in l.iters.iter().enumerate() {
            if index > 0 {
                self.write_char(',')?;
                self.indented(|printer| printer.space_for(16))?;
            }
            match self.on_this_line(|printer| printer.iter(iter, l.stepping)) {
                Err(_) if !self.is_flat => self.iter(iter, l.stepping)?,
                printed => printed?,
            }
        }
        self.write_str(close)?;
        self.indented(|printer| printer.space_for(16))?;
        self.with_lambda(&l.builder, &l.body)
    }

    fn iter(&mut self, iter: &Iter, stepping: Stepping) -> fmt::Result {
        match (iter, stepping) {
            (Iter::Elements(data, None), Stepping::Each) => self.expr(data, Level::LazyOr),
            (Iter::Range(_), _) => self.list("rangeiter(", iter.children(), ")"),
            (_, Stepping::Each) => self.list("iter(", iter.children(), ")"),
            (_, Stepping::Simd) => self.list("simditer(", iter.children(), ")"),
            (_, Stepping::Fringe) => self.list("fringeiter(", iter.children(), ")"),
        }
    }

    /// A space, or a new line if fewer than `width` columns are left.
    fn space_for(&mut self, width: usize) -> fmt::Result {
        if self.room() < width { self.gap(" ") } else { self.write_char(' ') }
    }

    /// The last two arguments of a form that takes a lambda, whose parameters' types follow from the rest.
    fn with_lambda<const N: usize>(&mut self, argument: &Expr, lambda: &Lambda<N>) -> fmt::Result {
        self.expr(argument, Level::LazyOr)?;
        let names = lambda.params.each_ref().map(|param| self.name(&param.symbol));
        write!(self, ", |{}|", names.join(", "))?;
        self.indented(|printer| printer.gap(" ").and_then(|()| printer.expr(&lambda.body, Level::Let)))?;
        self.gap("")?;
        self.write_char(')')
    }
}

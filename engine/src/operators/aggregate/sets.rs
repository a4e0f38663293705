//! Grouping sets: each row goes to a group of each set, with NULL for the keys that the set leaves out.

use arcweld_ir::{BinaryOp, CastMode, Expr, Scalar, Type, Value, build};

use crate::emit::{Body, Length};
use crate::expr::{Coded, Operand, look_up};
use crate::plan::StockNode;

pub struct GroupingSets {
    /// Each set's value of the key after the others. Its lowest bit is set if the last of those is left out.
    pub ids: Vec<u64>,
    pub id_type: Scalar,
    /// The stock partial aggregate, which gives the rows that empty sets have even without input.
    pub partial: StockNode,
}

impl GroupingSets {
    /// Whether a set leaves out all of so many keys.
    pub fn has_total(&self, keys: usize) -> bool {
        self.ids.iter().any(|id| id.trailing_ones() as usize >= keys)
    }

    /// Repeats what follows for each set, and gives the keys there. `keys` must be cheap to repeat.
    pub fn expand(&self, keys: Vec<Operand>, body: &mut Body) -> Vec<Operand> {
        let ids = body.argument("sets", Type::vec(Scalar::U64), Value::from(self.ids.clone()));
        let id = body.each(ids.into(), Length::Short);
        let in_set = |(key, bit): (Operand, usize)| {
            if self.ids.iter().all(|id| id >> bit & 1 == 0) {
                return key;
            }
            let is_kept =
                (id.clone() & build::literal(1u64 << bit)).binary(BinaryOp::Eq, build::literal(0u64));
            if let Some(coded) = coded_or_null(&key, &is_kept, body) {
                return coded;
            }
            let none = build::none(key.expr.ty().required().clone());
            Operand { expr: build::select(is_kept, key.expr.optional(), none), bounds: key.bounds }
        };
        let bits = (0..keys.len()).rev();
        let mut keys: Vec<Operand> = keys.into_iter().zip(bits).map(in_set).collect();
        let greatest = self.ids.iter().copied().max().unwrap_or(0);
        keys.push(Operand::from(id.cast(CastMode::Wrapping, self.id_type)).within(0, greatest.into()));
        keys
    }
}

/// A string that has a code, or else NULL by a code too, so that the key can still be packed.
fn coded_or_null(key: &Operand, is_kept: &Expr, body: &mut Body) -> Option<Operand> {
    let Coded { code, mut dictionary } = body.coded(key).filter(|coded| coded.dictionary.is_distinct)?;
    let null = body.argument("null", Scalar::U32.into(), dictionary.null_code()?.into());
    let code = build::select(is_kept.clone(), code.expr.cast(CastMode::Wrapping, Scalar::U32), null);
    Some(look_up(body.dictionary(&dictionary), &code.into()).into())
}

//! `sort`: a merge sort with the comparison inline, or the runtime's sort for plain scalars.

use arcweld_ir::{BinaryOp, Expr, Lambda, Type};

use super::val::Val;
use super::{Lowering, callee};
use crate::shape::Shape;
use crate::ssa::{Lane, Value};

impl Lowering<'_> {
    pub fn sort(&self, vector: &Expr, order: &Lambda<2>) -> Val {
        let element = self.unit.shape(&order.params[0].ty);
        let sorted = self.copy_vector(&element.ty, &self.expr(vector));
        let (start, len) = sorted.pair();
        let [x, y] = order.params.each_ref().map(|param| param.var());
        let orders = [x.clone().binary(BinaryOp::Compare, y.clone()), y.binary(BinaryOp::Compare, x)];
        if let (Type::Scalar(_), Some(is_descending)) =
            (&element.ty, orders.iter().position(|plain| *plain == order.body))
        {
            self.call_void(
                callee!(vectors::sort_scalars),
                &[self.pin(element), start, len, self.word(is_descending)],
            );
            return sorted;
        }

        self.read_ahead(&order.body);
        let spare = self.try_call(callee!(vectors::allocate_vector), &[len, self.word(element.size)]);
        let mark = self.mark(&order.body, &Type::BOOL);
        let passes = self.repeat(&Val::record([Val::Pair(start, spare), self.word(1).into()]), |pass| {
            let ((from, to), width) = (pass.fields()[0].pair(), pass.fields()[1].one());
            let doubled = self.shl(width, 1);
            self.count((0, len, doubled), &Val::unit(), |low, unit| {
                let [middle, high] = [width, doubled].map(|count| self.umin(self.add(low, count), len));
                self.merge_runs(&element, order, mark, (from, to), [low, middle, high]);
                self.check_cancellation();
                unit
            });
            (self.ult(doubled, len), Val::record([Val::Pair(to, from), doubled.into()]))
        });
        Val::Pair(passes.fields()[0].pair().0, len)
    }

    fn merge_runs(
        &self,
        element: &Shape,
        order: &Lambda<2>,
        mark: Option<Value>,
        (from, to): (Value, Value),
        [low, middle, high]: [Value; 3],
    ) {
        let read = |index| self.read(element, self.element(from, index, element.size), 0);
        self.count((low, high, 1), &Val::Pair(low, middle), |position, heads| {
            let (left, right) = heads.pair();
            let compare = || {
                self.bind(&order.params[0].symbol, read(left));
                self.bind(&order.params[1].symbol, read(right));
                let order = self.inside_loop(|| self.expr(&order.body)).one();
                self.release(mark);
                self.slt(0, order).into()
            };
            let left_is_spent = self.eq(left, middle);
            let takes_right = self
                .either(self.or(left_is_spent, self.eq(right, high)), || left_is_spent.into(), compare)
                .one();
            self.write(
                element,
                self.element(to, position, element.size),
                0,
                &read(self.select(takes_right, right, left)),
            );
            let step = self.resize(Lane::I64, takes_right);
            Val::Pair(self.sub(self.add(left, 1), step), self.add(right, step))
        });
    }
}

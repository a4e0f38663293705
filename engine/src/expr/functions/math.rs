//! Rules for functions of numbers, and for those that choose among their arguments.

use arcweld_ir::{BinaryOp, Expr, Scalar, UnaryOp, build};
use datafusion::arrow::datatypes::DataType;

use super::Call;
use crate::expr::error::Failure;
use crate::expr::keys::{from_order_key, order_key};
use crate::expr::operators::{is_same, not};
use crate::expr::types::{decimal, power_of_ten, scalar, value_type};
use crate::expr::{Operand, Scope, SqlExpr, host};

const LIBRARY_COST: u32 = 40;

impl Call<'_> {
    /// The arguments, if they are `N` floats of one type.
    fn floats<const N: usize>(&self) -> Option<&[SqlExpr; N]> {
        let args: &[SqlExpr; N] = self.args.try_into().ok()?;
        let is_float =
            |arg: &SqlExpr| arg.data_type().is_floating() && arg.data_type() == args[0].data_type();
        args.iter().all(is_float).then_some(args)
    }

    /// `rule` of the values of `N` floats, which are cheap to repeat.
    fn of_floats<const N: usize>(
        &self,
        cost: u32,
        rule: impl Fn([Expr; N]) -> Operand + Send + Sync + 'static,
    ) -> Option<SqlExpr> {
        Some(SqlExpr::rule(self.floats::<N>()?.clone(), self.result, cost, move |scope, args| {
            scope.lift(args, |_, values| rule(std::array::from_fn(|index| values[index].expr.clone())))
        }))
    }
}

/// A constant of the same type as `like`.
fn float(like: &Expr, value: f64) -> Expr {
    if like.ty().scalar() == Some(Scalar::F32) { build::literal(value as f32) } else { build::literal(value) }
}

fn versus_zero(op: BinaryOp, x: &Expr) -> Expr {
    x.clone().binary(op, float(x, 0.0))
}

pub fn unary(call: Call<'_>, op: UnaryOp) -> Option<SqlExpr> {
    let [x] = call.floats()?;
    let cost = if matches!(op, UnaryOp::Abs | UnaryOp::Floor | UnaryOp::Ceil) { 1 } else { LIBRARY_COST };
    Some(x.map(call.result, cost, move |x| x.unary(op)))
}

/// A function that the IR lacks, at both widths.
pub fn library<const N: usize>(
    call: Call<'_>,
    name: &'static str,
    single: fn([f32; N]) -> f32,
    double: fn([f64; N]) -> f64,
) -> Option<SqlExpr> {
    let args = call.floats::<N>()?;
    let is_single = *args[0].data_type() == DataType::Float32;
    let function = if is_single { host::numeric(name, single) } else { host::numeric(name, double) };
    Some(SqlExpr::rule(args.clone(), call.result, LIBRARY_COST, move |_, args| {
        build::call(&function, args.iter().map(|arg| arg.expr.clone())).into()
    }))
}

pub fn times(call: Call<'_>, single: f32, double: f64) -> Option<SqlExpr> {
    let [x] = call.floats()?;
    let factor = if *x.data_type() == DataType::Float32 { single.into() } else { double };
    Some(x.map(call.result, 1, move |x| x.clone() * float(&x, factor)))
}

pub fn cot(call: Call<'_>) -> Option<SqlExpr> {
    call.of_floats(LIBRARY_COST, |[x]| (float(&x, 1.0) / x.unary(UnaryOp::Tan)).into())
}

pub fn log(call: Call<'_>) -> Option<SqlExpr> {
    let ratio = |base: Expr, x: Expr| Operand::from(x.unary(UnaryOp::Log) / base.unary(UnaryOp::Log));
    let in_base_ten = || call.of_floats(LIBRARY_COST, move |[x]| ratio(float(&x, 10.0), x));
    call.of_floats(2 * LIBRARY_COST, move |[base, x]| ratio(base, x)).or_else(in_base_ten)
}

pub fn sqrt(call: Call<'_>) -> Option<SqlExpr> {
    let failure = Failure::compute("cannot take square root of a negative number");
    call.of_floats(8, move |[x]| {
        Operand::from(x.clone().unary(UnaryOp::Sqrt)).fail_unless(!versus_zero(BinaryOp::Lt, &x), &failure)
    })
}

pub fn power(call: Call<'_>) -> Option<SqlExpr> {
    let failure = Failure::compute("zero raised to a negative power is undefined");
    call.of_floats(LIBRARY_COST, move |[base, exponent]| {
        let is_undefined = versus_zero(BinaryOp::Eq, &base) & versus_zero(BinaryOp::Lt, &exponent);
        Operand::from(base.binary(BinaryOp::Pow, exponent)).fail_unless(!is_undefined, &failure)
    })
}

pub fn signum(call: Call<'_>) -> Option<SqlExpr> {
    call.of_floats(6, |[x]| {
        let cases = [(BinaryOp::Gt, 1.0), (BinaryOp::Lt, -1.0), (BinaryOp::Eq, 0.0)];
        let choose = |other, (op, sign)| build::select(versus_zero(op, &x), float(&x, sign), other);
        cases.into_iter().fold(float(&x, f64::NAN), choose).into()
    })
}

pub fn trunc(call: Call<'_>) -> Option<SqlExpr> {
    call.of_floats(3, |[x]| {
        build::select(versus_zero(BinaryOp::Eq, &x), float(&x, 0.0), x.clone().unary(UnaryOp::Trunc)).into()
    })
}

pub fn isnan(call: Call<'_>) -> Option<SqlExpr> {
    call.of_floats(1, |[x]| x.clone().binary(BinaryOp::Ne, x).into())
}

pub fn iszero(call: Call<'_>) -> Option<SqlExpr> {
    call.of_floats(1, |[x]| versus_zero(BinaryOp::Eq, &x).into())
}

pub fn nanvl(call: Call<'_>) -> Option<SqlExpr> {
    Some(SqlExpr::rule(call.floats::<2>()?.clone(), call.result, 2, |scope, args| {
        let other = scope.share(args[1].expr.clone());
        scope.lift(&args[..1], |_, values| {
            let x = &values[0].expr;
            let kept = if other.ty().is_optional() { x.clone().optional() } else { x.clone() };
            build::select(x.clone().binary(BinaryOp::Ne, x.clone()), other, kept).into()
        })
    }))
}

pub fn abs(call: Call<'_>) -> Option<SqlExpr> {
    let [x] = call.args else { return None };
    match x.data_type() {
        ty if ty.is_unsigned_integer() => Some(x.clone()),
        ty if ty.is_floating() || ty.is_decimal() => Some(x.map(ty, 1, |x| x.unary(UnaryOp::Abs))),
        ty if ty.is_signed_integer() => {
            let (least, greatest) = scalar(ty)?.bounds();
            let failure = Failure::compute(format!("{ty}Array overflow on abs({least})"));
            Some(x.map_value(ty, 2, move |_, x| {
                let has_opposite = x.is_within((least + 1, greatest));
                Operand::from(x.expr.clone().unary(UnaryOp::Abs)).fail_unless(has_opposite, &failure)
            }))
        }
        _ => None,
    }
}

pub fn round(call: Call<'_>) -> Option<SqlExpr> {
    let (x, places) = match call.args {
        [x] => (x, 0),
        [x, places] => (x, i32::try_from(places.as_integer()?).ok()?),
        _ => return None,
    };
    if x.data_type().is_floating() {
        let factor = 10f64.powi(places);
        return Some(x.map(call.result, 12, move |x| match places {
            0 => x.unary(UnaryOp::Round),
            _ => (x.clone() * float(&x, factor)).unary(UnaryOp::Round) / float(&x, factor),
        }));
    }
    let places = u32::try_from(places).ok()?;
    if x.data_type().is_integer() {
        return (x.data_type() == call.result).then(|| x.clone());
    }
    let ((_, scale), (_, result_scale)) = (decimal(x.data_type())?, decimal(call.result)?);
    let divisor = power_of_ten(scale.saturating_sub(places), scalar(call.result)?)?;
    (result_scale == scale.min(places))
        .then(|| x.map_value(call.result, 20, move |scope, x| scope.round_div(x, divisor)))
}

pub fn nullif(call: Call<'_>) -> Option<SqlExpr> {
    let [value, unwanted] = call.args else { return None };
    value.clone().shared_in(|value| {
        let differs = not(&is_same(value, unwanted)?)?;
        Some(SqlExpr::rule([value.clone(), differs], call.result, 1, |_, args| {
            let differs = args[1].expr.clone().optional().value_or(build::literal(true));
            args[0].none_unless(differs)
        }))
    })
}

/// `greatest` or `least`, which skip NULLs.
pub fn extreme(call: Call<'_>, op: BinaryOp) -> Option<SqlExpr> {
    let data_type = value_type(call.result).clone();
    let is_uniform = !call.args.is_empty() && call.args.iter().all(|arg| *arg.value_type() == data_type);
    is_uniform.then(|| {
        SqlExpr::rule(call.args.to_vec(), call.result, 3 * call.args.len() as u32, move |scope, args| {
            let key = |arg: &Operand| order_key(arg.expr.clone(), &data_type);
            let best = args[1..].iter().fold(key(&args[0]), |best, arg| better(op, best, key(arg), scope));
            from_order_key(best, &data_type).into()
        })
    })
}

fn better(op: BinaryOp, a: Expr, b: Expr, scope: &mut Scope) -> Expr {
    let (a, b) = (scope.share(a), scope.share(b));
    let or = |first: &Expr, second: &Expr| {
        if first.ty().is_optional() { first.clone().value_or(second.clone()) } else { first.clone() }
    };
    or(&a, &b).binary(op, or(&b, &a))
}

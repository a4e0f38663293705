//! `CAST` and `TRY_CAST`.

use arcweld_ir::{BinaryOp, CastMode, Expr, Scalar, Type, UnaryOp, build};
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::expr::calendar::{DAYS, SECONDS_PER_DAY};
use crate::expr::error::Failure;
use crate::expr::host::numerals;
use crate::expr::operand::{Bounds, OnOverflow, Operand, all, fits, resized, working_type};
use crate::expr::types::{decimal, power_of_ten, scalar, ticks_per_second, value_type};
use crate::expr::{SqlExpr, carrier};

/// What a cast does with a value that its target cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnMisfit {
    /// `CAST` raises an error.
    Fail,
    /// `TRY_CAST` gives NULL.
    Null,
}

impl OnMisfit {
    /// `result` where every check holds. An error is that of the first that does not.
    fn require<const N: usize>(self, checks: [(Expr, &Failure); N], result: Operand) -> Operand {
        match self {
            OnMisfit::Null => result.none_unless(all(checks.map(|(holds, _)| holds))),
            OnMisfit::Fail => checks
                .into_iter()
                .rfold(result, |result, (holds, failure)| result.fail_unless(holds, failure)),
        }
    }

    fn mode(self) -> CastMode {
        if self == OnMisfit::Fail { CastMode::Checked } else { CastMode::Try }
    }

    fn integer(self, value: &Operand, to: Scalar) -> Operand {
        if fits(value.range(), to) {
            value.converted(to)
        } else {
            value.narrowest().cast(self.mode(), to).into()
        }
    }
}

/// `value` as the type `to`.
pub fn cast(value: &SqlExpr, to: &DataType, on_misfit: OnMisfit) -> Option<SqlExpr> {
    let (source, target) = (value.value_type(), value_type(to));
    let is_binary = |data_type: &DataType| carrier(data_type) == Some(Type::Str) && !data_type.is_string();
    let keeps_bytes =
        carrier(source)? == Type::Str && (is_binary(target) || (source.is_string() && target.is_string()));
    if source == target || keeps_bytes {
        return Some(SqlExpr::rule([value.clone()], to, 0, |_, args| args[0].clone()));
    }
    if source.is_string() || target.is_string() {
        return with_text(value, to, on_misfit);
    }
    let cast = Cast { value, to, from_scalar: scalar(source)?, to_scalar: scalar(target)?, on_misfit };
    let is_number = |ty: &DataType| ty.is_integer() || ty.is_floating() || *ty == DataType::Boolean;
    match (decimal(source), decimal(target)) {
        (Some(from), Some(to)) => cast.between_decimals(from, to),
        (Some((_, scale)), None) if target.is_integer() => cast.decimal_to_integer(scale),
        (Some((_, scale)), None) if target.is_floating() => Some(cast.decimal_to_float(scale)),
        (None, Some(to)) if source.is_integer() => cast.integer_to_decimal(to),
        (None, Some(to)) if source.is_floating() => cast.float_to_decimal(to),
        _ if is_number(source) && is_number(target) => Some(cast.between_numbers()),
        _ => cast.temporal(source, target),
    }
}

/// Text as a number or a date, or an integer as text.
fn with_text(value: &SqlExpr, to: &DataType, on_misfit: OnMisfit) -> Option<SqlExpr> {
    const COST: u32 = 40;
    let (function, argument) = match value.value_type() {
        source if source.is_string() => (numerals::parser(value_type(to), on_misfit)?, None),
        DataType::UInt64 => (numerals::printer::<u64>(), None),
        source if source.is_integer() => (numerals::printer::<i64>(), Some(Scalar::I64)),
        _ => return None,
    };
    Some(
        value.map(to, COST, move |value| build::call(&function, [argument.into_iter().fold(value, resized)])),
    )
}

struct Cast<'a> {
    value: &'a SqlExpr,
    to: &'a DataType,
    from_scalar: Scalar,
    to_scalar: Scalar,
    on_misfit: OnMisfit,
}

/// The values whose product with `factor` is in `bounds`, which include zero.
fn before_scaling((low, high): Bounds, factor: i128) -> Bounds {
    (low / factor, high / factor)
}

impl Cast<'_> {
    fn rule(&self, cost: u32, rule: impl Fn(&Operand) -> Operand + Send + Sync + 'static) -> SqlExpr {
        SqlExpr::rule([self.value.clone()], self.to, cost, move |_, args| rule(&args[0]))
    }

    fn between_numbers(&self) -> SqlExpr {
        let Cast { from_scalar: from, to_scalar: to, on_misfit, .. } = *self;
        self.rule(1, move |value| match (from.is_integer(), to.is_integer()) {
            (true, true) => on_misfit.integer(value, to),
            (false, true) if from.is_float() => value.expr.clone().cast(on_misfit.mode(), to).into(),
            _ => value.narrowest().cast(CastMode::Wrapping, to).into(),
        })
    }

    fn decimal_to_integer(&self, scale: u32) -> Option<SqlExpr> {
        let Cast { to_scalar: to, on_misfit, .. } = *self;
        let one = power_of_ten(scale, self.from_scalar)?;
        Some(self.rule(10, move |value| on_misfit.integer(&value.over(one), to)))
    }

    fn decimal_to_float(&self, scale: u32) -> SqlExpr {
        let to = self.to_scalar;
        self.rule(10, move |value| {
            let narrow = value.low_bits(working_type(value.range(), value.scalar()));
            let float =
                narrow.cast(CastMode::Wrapping, Scalar::F64) / build::literal(10f64.powi(scale as i32));
            if to == Scalar::F64 { float } else { float.cast(CastMode::Wrapping, to) }.into()
        })
    }

    /// The target decimal's range, and the error for a value that is out of it.
    fn precision(&self, precision: u32) -> Option<(Bounds, Failure)> {
        let max = power_of_ten(precision, self.to_scalar)? - 1;
        let message = format!("a value is too large to store in a {}", value_type(self.to));
        Some(((-max, max), Failure::invalid_argument(message)))
    }

    fn overflow_message(&self) -> String {
        format!("Cannot cast to {}: the value overflows", value_type(self.to))
    }

    /// Multiplies by `factor` and checks the precision.
    fn scaled_up(&self, factor: i128, precision: u32, overflow: Failure) -> Option<SqlExpr> {
        let Cast { to_scalar: to, on_misfit, .. } = *self;
        let (digits, too_large) = self.precision(precision)?;
        let (representable, allowed) = (before_scaling(to.bounds(), factor), before_scaling(digits, factor));
        let scaled = move |value: &Operand| value.converted(to).times(factor, OnOverflow::Wrap);
        Some(SqlExpr::rule([self.value.clone()], self.to, 4, move |scope, args| {
            let (low, high) = args[0].range();
            if allowed.0 <= low && high <= allowed.1 {
                return scaled(&args[0]);
            }
            scope.lift(args, |_, values| {
                let value = &values[0];
                let checks =
                    [(value.is_within(representable), &overflow), (value.is_within(allowed), &too_large)];
                on_misfit.require(checks, scaled(value)).within(digits.0, digits.1)
            })
        }))
    }

    fn integer_to_decimal(&self, (precision, scale): (u32, u32)) -> Option<SqlExpr> {
        // Arrow wraps an integer that is wider than the decimal, and then checks what is left.
        let factor =
            power_of_ten(scale, self.to_scalar).filter(|_| self.from_scalar.always_fits(self.to_scalar))?;
        self.scaled_up(factor, precision, Failure::overflow(self.overflow_message()))
    }

    /// Like Arrow, this trusts the source's precision where that makes a check needless.
    fn between_decimals(&self, from: (u32, u32), (precision, scale): (u32, u32)) -> Option<SqlExpr> {
        let Cast { to_scalar: to, on_misfit, .. } = *self;
        let overflow = Failure::cast(self.overflow_message());
        if let Some(shift) = scale.checked_sub(from.1) {
            let factor = power_of_ten(shift, to)?;
            if from.0 + shift > precision {
                return self.scaled_up(factor, precision, overflow);
            }
            return Some(self.rule(1, move |value| value.converted(to).times(factor, OnOverflow::Wrap)));
        }
        let divisor = power_of_ten(from.1 - scale, self.from_scalar)?;
        let always_fits = from.0 < precision + (from.1 - scale);
        let (digits, too_large) = self.precision(precision)?;
        Some(self.value.map_value(self.to, 20, move |scope, value| {
            let rounded = scope.round_div(value, divisor);
            if always_fits {
                return rounded.converted(to);
            }
            let rounded = scope.keep(&rounded);
            let checks =
                [(rounded.is_within(to.bounds()), &overflow), (rounded.is_within(digits), &too_large)];
            on_misfit.require(checks, rounded.converted(to)).within(digits.0, digits.1)
        }))
    }

    fn float_to_decimal(&self, (precision, scale): (u32, u32)) -> Option<SqlExpr> {
        let Cast { to_scalar: to, on_misfit, .. } = *self;
        let (digits, too_large) = self.precision(precision)?;
        let overflow = Failure::cast(self.overflow_message());
        Some(self.value.map_value(self.to, 20, move |scope, value| {
            let wide = value.expr.clone().cast(CastMode::Wrapping, Scalar::F64);
            let rounded =
                scope.share((build::literal(10f64.powi(scale as i32)) * wide).unary(UnaryOp::Round));
            let least = to.bounds().0 as f64;
            let is_representable = rounded.clone().binary(BinaryOp::Ge, build::literal(least))
                & rounded.clone().binary(BinaryOp::Lt, build::literal(-least));
            let integer = scope.keep(&rounded.cast(CastMode::Wrapping, to).into());
            let checks = [(is_representable, &overflow), (integer.is_within(digits), &too_large)];
            on_misfit.require(checks, integer).within(digits.0, digits.1)
        }))
    }

    fn temporal(&self, source: &DataType, target: &DataType) -> Option<SqlExpr> {
        use DataType::*;
        let per_day = |unit: &TimeUnit| ticks_per_second(*unit) * SECONDS_PER_DAY;
        match (source, target) {
            (Date32 | Time32(_), Int32 | Int64) | (Date64 | Time64(_), Int64) | (Int32 | Int64, Date32) => {
                Some(self.between_numbers())
            }
            (Timestamp(..) | Duration(_), _) if target.is_integer() => Some(self.between_numbers()),
            (_, Timestamp(..) | Duration(_)) if source.is_integer() => Some(self.between_numbers()),
            (Date32, Date64) => Some(self.finer_unit(per_day(&TimeUnit::Millisecond))),
            (Date32, Timestamp(unit, None)) => Some(self.finer_unit(per_day(unit))),
            (Timestamp(_, None), Timestamp(_, Some(_))) => None,
            (Timestamp(from, _), Timestamp(to, _)) => {
                let (from, to) = (ticks_per_second(*from), ticks_per_second(*to));
                Some(if from < to {
                    self.finer_unit(to / from)
                } else {
                    self.rule(8, move |v| v.over(from / to))
                })
            }
            (Timestamp(unit, None), Date32) => {
                // Arrow raises this one under TRY_CAST too.
                let failure = Failure::cast("Cannot convert a timestamp to a date: it is out of range");
                let per_day = per_day(unit);
                Some(self.value.map_value(self.to, 12, move |scope, value| {
                    let (days, _) = scope.floor_div(value, per_day);
                    days.converted(Scalar::I32).fail_unless(days.is_within(DAYS), &failure)
                }))
            }
            _ => None,
        }
    }

    fn finer_unit(&self, factor: i128) -> SqlExpr {
        let on_misfit = self.on_misfit;
        let failure = Failure::execution(format!(
            "Cannot cast {} value to {}: converted value exceeds the representable i64 range",
            self.value.value_type(),
            value_type(self.to),
        ));
        self.value.map_value(self.to, 3, move |_, value| {
            let is_representable = value.is_within(before_scaling(Scalar::I64.bounds(), factor));
            on_misfit.require(
                [(is_representable, &failure)],
                value.converted(Scalar::I64).times(factor, OnOverflow::Wrap),
            )
        })
    }
}

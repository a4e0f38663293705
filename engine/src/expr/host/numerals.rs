//! Casts between text and numbers or dates. Text is read in place, by Arrow's own parsers.

use std::io::Write;
use std::sync::Arc;

use arcweld_ir::{
    Block, Column, Fallibility, HostFunction, NullPolicy, Number, Primitive, Purity, Signature, Type,
};
use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::compute::kernels::cast_utils::Parser;
use datafusion::arrow::datatypes::*;
use datafusion::arrow::error::ArrowError;

use super::strings::{Strings, Views};
use super::{columns, intern, on_entries, unary_kernel};
use crate::expr::error::to_run_error;
use crate::expr::operators::OnMisfit;

/// The function that reads text as a value of this type, if there is one.
pub fn parser(to: &DataType, on_misfit: OnMisfit) -> Option<Arc<HostFunction>> {
    let parser = match to {
        DataType::Int8 => parser_of::<Int8Type>,
        DataType::Int16 => parser_of::<Int16Type>,
        DataType::Int32 => parser_of::<Int32Type>,
        DataType::Int64 => parser_of::<Int64Type>,
        DataType::UInt8 => parser_of::<UInt8Type>,
        DataType::UInt16 => parser_of::<UInt16Type>,
        DataType::UInt32 => parser_of::<UInt32Type>,
        DataType::UInt64 => parser_of::<UInt64Type>,
        DataType::Float32 => parser_of::<Float32Type>,
        DataType::Float64 => parser_of::<Float64Type>,
        DataType::Date32 => parser_of::<Date32Type>,
        _ => return None,
    };
    Some(parser(on_misfit))
}

fn parser_of<P: Parser<Native: Number>>(on_misfit: OnMisfit) -> Arc<HostFunction> {
    let number = Type::from(P::Native::SCALAR);
    let (result, fallibility) = match on_misfit {
        OnMisfit::Fail => (number, Fallibility::MayFail),
        OnMisfit::Null => (number.optional(), Fallibility::Infallible),
    };
    let signature = Signature {
        params: vec![Type::Str],
        result,
        purity: Purity::Pure,
        fallibility,
        nulls: NullPolicy::Propagate,
    };
    let parse = move |column: &Column<'_>, rows: &[u32]| {
        let strings = Strings::of(column, rows)?;
        let (mut numbers, mut fits) = (Vec::with_capacity(rows.len()), BooleanBufferBuilder::new(rows.len()));
        for row in rows {
            let text = String::from_utf8_lossy(strings.get(*row)?.bytes());
            let number = P::parse(&text);
            if number.is_none() && on_misfit == OnMisfit::Fail {
                let message = format!("Cannot cast string '{text}' to value of {} type", P::DATA_TYPE);
                return Err(to_run_error(ArrowError::CastError(message)));
            }
            fits.append(number.is_some());
            numbers.push(number.unwrap_or_default());
        }
        match on_misfit {
            OnMisfit::Fail => columns::of_numbers(numbers),
            OnMisfit::Null => columns::of_numbers(numbers)?.with_validity(fits.as_slice().to_vec().into(), 0),
        }
    };
    intern::intern("parse", P::DATA_TYPE, signature, || move |block: Block<'_>| on_entries(&block, parse))
}

/// The function that writes an integer's digits.
pub fn printer<T: Number + std::fmt::Display>() -> Arc<HostFunction> {
    unary_kernel("print", (), (T::SCALAR.into(), Type::Str), || {
        |column: &Column<'_>, rows: &[u32]| {
            let mut views = Views::with_capacity(rows.len());
            for number in columns::numbers::<T>(column, rows)? {
                views.write(|text| write!(text, "{number}").expect("a vector takes any bytes"));
            }
            views.finish()
        }
    })
}

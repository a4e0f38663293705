//! The host functions that file tests and random programs call.

use std::sync::{Arc, LazyLock};

use arcweld_ir::Fallibility::{Infallible, MayFail};
use arcweld_ir::NullPolicy::{Pass, Propagate};
use arcweld_ir::Purity::{Pure, Volatile};
use arcweld_ir::Scalar::{F64, I8, I16, I32, I128, U8};
use arcweld_ir::{
    Column, ColumnType, ErrorKind, HostFunction, Primitive, RunError, Signature, Type, Value, Vector,
};

type Computed = Result<Value<'static>, RunError>;

/// Functions with each null policy, purity and fallibility. Only `checked_half` fails: on a negative number.
pub fn host_functions() -> &'static Vec<Arc<HostFunction>> {
    static FUNCTIONS: LazyLock<Vec<Arc<HostFunction>>> = LazyLock::new(|| {
        let lifted = |params: &[Type], result: Type| Signature {
            params: params.to_vec(),
            result,
            purity: Pure,
            fallibility: Infallible,
            nulls: Propagate,
        };
        let passing = |params: &[Type], result| Signature { nulls: Pass, ..lifted(params, result) };
        let int = Type::from(I32);
        let optional_text = Type::Str.optional();
        vec![
            by_row("answer", lifted(&[], Type::I64), |_| Ok(42i64.into())),
            by_row("is_odd", lifted(&[I128.into()], Type::BOOL), |row| {
                Ok((get::<i128>(&row[0])? & 1 == 1).into())
            }),
            by_row("concat", lifted(&[Type::Str, Type::Str], Type::Str), |row| {
                Ok(Value::Str([bytes(&row[0])?, bytes(&row[1])?].concat().into()))
            }),
            by_row("if_finite", lifted(&[F64.into()], Type::from(F64).optional()), |row| {
                Ok(Some(get::<f64>(&row[0])?).filter(|float| float.is_finite()).into())
            }),
            by_row(
                "checked_half",
                Signature { fallibility: MayFail, ..lifted(&[I32.into()], int.clone()) },
                |row| match get::<i32>(&row[0])? {
                    ..0 => Err(RunError::host("a negative number")),
                    number => Ok((number / 2).into()),
                },
            ),
            by_row(
                "volatile_not",
                Signature { purity: Volatile, ..lifted(&[Type::I64], Type::I64) },
                |row| Ok((!get::<i64>(&row[0])?).into()),
            ),
            by_row("or_seven", passing(&[int.clone().optional()], int), |row| {
                Ok(row[0].get().unwrap_or(7).into())
            }),
            by_row("keep_if", passing(&[optional_text.clone(), Type::BOOL], optional_text), |row| {
                Ok(match (&row[0], get(&row[1])?) {
                    (Value::Str(text), true) => Value::Str(text.clone()),
                    _ => Value::None,
                })
            }),
            by_row("repeat", lifted(&[Type::record([I8.into(), U8.into()])], Type::vec(I8)), |row| {
                let Value::Struct(pair) = &row[0] else { return Err(wrong_argument()) };
                Ok(vec![get::<i8>(&pair[0])?; usize::from(get::<u8>(&pair[1])? % 4)].into())
            }),
            by_row("count", passing(&[Type::vec(I16)], Type::I64), |row| {
                let Value::Vector(vector) = &row[0] else { return Err(wrong_argument()) };
                Ok((vector.len() as i64).into())
            }),
        ]
    });
    &FUNCTIONS
}

/// A function that computes each selected row by itself, and checks that its block is as the IR promises.
pub(crate) fn by_row(
    name: &str,
    signature: Signature,
    compute: impl Fn(&[Value<'_>]) -> Computed + Send + Sync + 'static,
) -> Arc<HostFunction> {
    let Signature { params, result, .. } = signature.clone();
    HostFunction::new(name, signature, move |block| {
        let has_form = |(vector, ty): (&Vector<'_>, &Type)| {
            ColumnType::of(ty).is_none() || matches!(vector, Vector::Column(_))
        };
        if !block.selection.is_sorted_by(|a, b| a < b) || !block.arguments.iter().zip(&params).all(has_form) {
            return Err(wrong_argument());
        }
        let row = |at: &u32| {
            let values = block.arguments.iter().map(|vector| vector.get(*at as usize));
            compute(&values.collect::<Result<Vec<_>, _>>()?)
        };
        let results: Vec<_> = block.selection.iter().map(row).collect::<Result<_, _>>()?;
        // Backends must take results in either form.
        match ColumnType::of(&result).filter(|_| results.len() % 3 != 2) {
            Some(ty) => Ok(Column::from_values(ty, &results)?.into()),
            None => Ok(Vector::Items(results.into())),
        }
    })
}

fn wrong_argument() -> RunError {
    RunError::new(ErrorKind::InvalidArgument, "a host function got a block that breaks its signature")
}

fn get<T: Primitive>(value: &Value<'_>) -> Result<T, RunError> {
    value.get().ok_or_else(wrong_argument)
}

fn bytes<'v>(value: &'v Value<'_>) -> Result<&'v [u8], RunError> {
    if let Value::Str(bytes) = value { Ok(bytes) } else { Err(wrong_argument()) }
}

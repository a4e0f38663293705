//! Between the caller's values and the interpreter's.

use std::any::Any;
use std::sync::Arc;

use arcweld_ir::{Column, ColumnType, Dict, FrozenDict, Literal, RunError, Scalar, Type, Value, Vector};

use crate::datum::{Datum, Key, Sequence, Table};
use crate::ill_typed;
use crate::memory::Charge;

/// The dictionary of a frozen state.
#[derive(Debug)]
pub(crate) struct Frozen {
    pub(crate) ty: Type,
    pub(crate) table: Arc<Table<'static>>,
}

impl FrozenDict for Frozen {
    fn ty(&self) -> &Type {
        &self.ty
    }

    fn bytes(&self) -> usize {
        Datum::Dict(self.table.clone()).bytes()
    }

    fn entries(&self) -> Vec<(Value<'static>, Value<'static>)> {
        self.table.export(&self.ty).expect("a state holds rows of its own type, and no column")
    }
}

impl<'a> Datum<'a> {
    /// Columns and the interpreter's own frozen tables are read in place.
    pub(crate) fn import(value: &Value<'a>) -> Result<Self, RunError> {
        let all = |values: &[Value<'a>]| values.iter().map(Datum::import).collect::<Result<Vec<_>, _>>();
        Ok(match value {
            Value::Scalar(literal) => Datum::Scalar(*literal),
            Value::Str(bytes) => Datum::Str(bytes.clone()),
            Value::Simd(lanes) => Datum::Simd(Arc::new(lanes.map(Datum::Scalar))),
            Value::None => Datum::None,
            Value::Struct(fields) => Datum::Struct(all(fields)?.into()),
            Value::Vector(Vector::Items(items)) => {
                Datum::Vector(Sequence::new(all(items)?, Charge::default()))
            }
            Value::Vector(Vector::Column(column)) => Datum::Vector(Sequence::Column(column.clone())),
            Value::Dict(Dict::Frozen(table))
                if let Some(own) = (&**table as &dyn Any).downcast_ref::<Frozen>() =>
            {
                Datum::Dict(own.table.clone())
            }
            Value::Dict(dict) => {
                let mut table = Table::default();
                for (key, value) in dict.entries().iter() {
                    let key = Key::new(&Datum::import(key)?)?.ok_or_else(ill_typed)?;
                    table.entries.insert(key, Datum::import(value)?);
                }
                Datum::Dict(Arc::new(table))
            }
        })
    }

    /// The value, which has type `ty`, in the form that backends return.
    pub(crate) fn export(&self, ty: &Type) -> Result<Value<'static>, RunError> {
        Ok(match (self, ty.required()) {
            (Datum::Scalar(literal), _) => Value::Scalar(*literal),
            (Datum::Str(bytes), _) => Value::Str(bytes.clone()),
            (Datum::None, _) => Value::None,
            (Datum::Simd(lanes), _)
                if let [Some(a), Some(b), Some(c), Some(d)] = lanes.each_ref().map(literal) =>
            {
                Value::Simd(Arc::new([a, b, c, d]))
            }
            (Datum::Struct(fields), Type::Struct(types)) => {
                let fields = fields.iter().zip(&**types).map(|(field, ty)| field.export(ty));
                Value::Struct(fields.collect::<Result<_, _>>()?)
            }
            (Datum::Vector(Sequence::Column(column)), Type::Column(_)) => column.to_shared().into(),
            (Datum::Vector(sequence), Type::Column(ty)) => column(*ty, sequence.iter())?.into(),
            (Datum::Vector(sequence), Type::Vec(element)) => match **element {
                Type::Scalar(scalar) if scalar != Scalar::Bool => {
                    column(ColumnType::of(element).ok_or_else(ill_typed)?, sequence.iter())?.into()
                }
                _ => {
                    let items = sequence.iter().map(|item| item?.export(element));
                    Value::Vector(Vector::Items(items.collect::<Result<_, _>>()?))
                }
            },
            (Datum::Dict(table), ty) => Value::dict(table.export(ty)?),
            _ => return Err(ill_typed()),
        })
    }
}

impl Table<'_> {
    fn export(&self, ty: &Type) -> Result<Vec<(Value<'static>, Value<'static>)>, RunError> {
        let Type::Dict(key_type, value_type) = ty else { return Err(ill_typed()) };
        let entries = self.entries.iter();
        entries.map(|(key, value)| Ok((key.datum().export(key_type)?, value.export(value_type)?))).collect()
    }
}

fn literal(datum: &Datum<'_>) -> Option<Literal> {
    if let Datum::Scalar(literal) = datum { Some(*literal) } else { None }
}

/// A column of these scalars or strings.
pub(crate) fn column<'a>(
    ty: ColumnType,
    items: impl Iterator<Item = Result<Datum<'a>, RunError>>,
) -> Result<Column<'static>, RunError> {
    let element = ty.element();
    let values: Vec<_> = items.map(|item| item?.export(&element)).collect::<Result<_, _>>()?;
    Column::from_values(ty, &values)
}

//! The IR's values as Python objects, and back. Vectors of numbers are NumPy arrays, and are not copied.

use arcweld_ir::{Buffer, Column, Layout, Literal, Scalar, Type, Value, Vector, pack_flags};
use bytes::Bytes;
use pyo3::IntoPyObjectExt;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::error::from_run;

pub fn from_python(object: &Bound<'_, PyAny>, ty: &Type) -> PyResult<Value<'static>> {
    let items = || object.try_iter()?.collect::<PyResult<Vec<_>>>();
    Ok(match ty {
        Type::Opt(_) if object.is_none() => Value::None,
        Type::Opt(inner) => from_python(object, inner)?,
        Type::Scalar(scalar) => Value::Scalar(literal(object, *scalar)?),
        Type::Str => match object.cast::<PyString>() {
            Ok(text) => text.to_str()?.into(),
            Err(_) => Value::Str(object.cast::<PyBytes>()?.as_bytes().into()),
        },
        Type::Struct(fields) if object.len()? == fields.len() => {
            let fields = items()?.into_iter().zip(&**fields).map(|(field, ty)| from_python(&field, ty));
            Value::Struct(fields.collect::<PyResult<_>>()?)
        }
        Type::Dict(key_type, value_type) => {
            let entry = |(key, value)| Ok((from_python(&key, key_type)?, from_python(&value, value_type)?));
            Value::dict(object.cast::<PyDict>()?.iter().map(entry).collect::<PyResult<Vec<_>>>()?)
        }
        _ if let Some(scalar) = array_scalar(ty).filter(|_| object.hasattr("__array__").unwrap_or(false)) => {
            borrow_array(object, scalar)?.into()
        }
        Type::Vec(element) => Value::vector(
            items()?.iter().map(|item| from_python(item, element)).collect::<PyResult<Vec<_>>>()?,
        ),
        _ => return Err(PyTypeError::new_err(format!("this `{}` is no {ty}", object.get_type().name()?))),
    })
}

pub fn to_python<'py>(py: Python<'py>, value: &Value<'static>, ty: &Type) -> PyResult<Bound<'py, PyAny>> {
    match (value, ty.required()) {
        (Value::None, _) => Ok(py.None().into_bound(py)),
        (Value::Scalar(literal), _) => number(py, *literal),
        (Value::Str(bytes), _) => match str::from_utf8(bytes) {
            Ok(text) => text.into_bound_py_any(py),
            Err(_) => Ok(PyBytes::new(py, bytes).into_any()),
        },
        (Value::Simd(lanes), _) => {
            PyTuple::new(py, lanes.iter().map(|lane| number(py, *lane)).collect::<PyResult<Vec<_>>>()?)?
                .into_bound_py_any(py)
        }
        (Value::Struct(fields), Type::Struct(types)) => {
            let fields = fields.iter().zip(&**types).map(|(field, ty)| to_python(py, field, ty));
            PyTuple::new(py, fields.collect::<PyResult<Vec<_>>>()?)?.into_bound_py_any(py)
        }
        (Value::Dict(dict), Type::Dict(key_type, value_type)) => {
            let entries = PyDict::new(py);
            for (key, value) in dict.entries().iter() {
                entries.set_item(to_python(py, key, key_type)?, to_python(py, value, value_type)?)?;
            }
            Ok(entries.into_any())
        }
        (Value::Vector(vector), ty) if let Some(scalar) = array_scalar(ty) => lend_array(py, vector, scalar),
        (Value::Vector(vector), ty) if let Some(element) = ty.element() => {
            let items = vector.iter().map(|item| to_python(py, &item.map_err(from_run)?, &element));
            PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_bound_py_any(py)
        }
        _ => Err(PyTypeError::new_err(format!("Python has no form for {ty}"))),
    }
}

fn literal(object: &Bound<'_, PyAny>, scalar: Scalar) -> PyResult<Literal> {
    Ok(match scalar {
        Scalar::Bool => object.extract::<bool>()?.into(),
        Scalar::F32 => object.extract::<f32>()?.into(),
        Scalar::F64 => object.extract::<f64>()?.into(),
        _ => {
            let (integer, (least, most)) = (object.extract::<i128>()?, scalar.bounds());
            if !(least..=most).contains(&integer) {
                return Err(PyOverflowError::new_err(format!("{integer} is no {scalar}")));
            }
            Literal::from_bits(scalar, integer)
        }
    })
}

fn number(py: Python<'_>, literal: Literal) -> PyResult<Bound<'_, PyAny>> {
    match literal.ty() {
        Scalar::Bool => literal.get::<bool>().into_bound_py_any(py),
        Scalar::F32 => literal.get::<f32>().into_bound_py_any(py),
        Scalar::F64 => literal.get::<f64>().into_bound_py_any(py),
        _ => literal.bits().into_bound_py_any(py),
    }
}

/// The elements of a vector or a column that NumPy has an array for.
fn array_scalar(ty: &Type) -> Option<Scalar> {
    match ty.element()? {
        Type::Scalar(scalar) if scalar != Scalar::I128 => Some(scalar),
        _ => None,
    }
}

/// NumPy's name for a scalar.
fn dtype(scalar: Scalar) -> String {
    let kind = match scalar {
        Scalar::Bool => 'b',
        Scalar::F32 | Scalar::F64 => 'f',
        _ if scalar.bounds().0 < 0 => 'i',
        _ => 'u',
    };
    format!("<{kind}{}", scalar.bytes())
}

/// Keeps a contiguous array alive and in place.
struct Borrowed(PyUntypedBuffer);

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and its exporter keeps it until it is released. As with NumPy's
            // own functions, it is for the caller not to change an array while a call reads it.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }
}

/// An array is copied only if it is strided, or of a type that widens to `scalar`.
fn borrow_array(object: &Bound<'_, PyAny>, scalar: Scalar) -> PyResult<Column<'static>> {
    let numpy = object.py().import("numpy")?;
    if object.is_instance(&numpy.getattr("ma")?.getattr("MaskedArray")?)? {
        return Err(PyTypeError::new_err("a masked array would lose its mask: fill it first"));
    }
    let (order, casting, keeps_class, copies) = ("C", "safe", false, false);
    let array = numpy.call_method1("asarray", (object,))?;
    let buffer = PyUntypedBuffer::get(
        &array.call_method1("astype", (dtype(scalar), order, casting, keeps_class, copies))?,
    )?;
    if buffer.dimensions() != 1 || !buffer.is_c_contiguous() {
        return Err(PyTypeError::new_err(format!("a vector has 1 dimension, not {}", buffer.dimensions())));
    }
    let (len, bytes) = (buffer.item_count(), Bytes::from_owner(Borrowed(buffer)));
    let values = match scalar {
        Scalar::Bool => pack_flags(&bytes.iter().map(|byte| u8::from(*byte != 0)).collect::<Vec<_>>()).into(),
        _ => Buffer::Shared(bytes),
    };
    Column::new(Layout::Fixed(scalar), values, 0, len).map_err(from_run)
}

/// Numbers that a NumPy array reads in place, and keeps alive as its base.
#[pyclass(frozen, module = "arcweld._arcweld")]
struct Lent {
    bytes: Bytes,
    scalar: Scalar,
}

#[pymethods]
impl Lent {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let is_read_only = true;
        let interface = [("version", 3)].into_py_dict(py)?;
        interface.set_item("typestr", dtype(self.scalar))?;
        interface.set_item("shape", (self.bytes.len() / self.scalar.bytes(),))?;
        interface.set_item("data", (self.bytes.as_ptr().expose_provenance(), is_read_only))?;
        Ok(interface)
    }
}

fn lend_array<'py>(py: Python<'py>, vector: &Vector<'static>, scalar: Scalar) -> PyResult<Bound<'py, PyAny>> {
    let size = scalar.bytes();
    let bytes = match vector {
        Vector::Column(column) if scalar != Scalar::Bool && matches!(column.layout(), Layout::Fixed(_)) => {
            let (values, offset) = column.values();
            values.to_shared().slice(offset * size..(offset + column.len()) * size)
        }
        _ => {
            let mut bytes = Vec::with_capacity(vector.len() * size);
            for item in vector.iter() {
                if let Value::Scalar(literal) = item.map_err(from_run)? {
                    bytes.extend(&literal.bits().to_le_bytes()[..size]);
                }
            }
            bytes.into()
        }
    };
    py.import("numpy")?.call_method1("asarray", (Lent { bytes, scalar },))
}

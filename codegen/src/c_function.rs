//! C functions in Weld's convention, `void f(T1 *, .., Result *)`, as host functions.
//!
//! Scalars and structs have C's layout, with a `bool` as a byte. A `vec[T]` is `struct { T *data; int64_t len; }`,
//! and a `str` is such a vector of bytes. The result is copied as soon as the function returns, and the memory
//! that it points to stays the function's own.

use std::ffi::{OsStr, c_void};
use std::sync::Arc;
use std::{mem, ptr, slice};

use arcweld_ir::{
    Block, Buffer, Column, Fallibility, HostFunction, Layout, Literal, NullPolicy, Purity, Request, Resolver,
    RunError, Scalar, Signature, Type, Value, Vector,
};

/// The most parameters that a C function may have, apart from its result.
const MAX_PARAMS: usize = 12;

/// Why a C function cannot be called.
#[derive(Debug, thiserror::Error)]
pub enum CFunctionError {
    /// A library did not load, or lacks the function.
    #[error("{}", std::error::Error::source(.0).unwrap_or(.0))]
    Library(#[from] libloading::Error),
    /// A type is or holds an optional, a `simd`, a column or a dictionary.
    #[error("a C function cannot take or return {0}")]
    Type(Type),
    /// It has too many parameters.
    #[error("a C function takes at most {MAX_PARAMS} arguments, not {0}")]
    Arity(usize),
}

/// Wraps the C function at `address`. Vectors of numbers reach it in place.
///
/// # Safety
///
/// For as long as the result lives, `address` must be a function in Weld's convention with this signature,
/// which any number of threads can call at once. It must not unwind, or write through its arguments. Each
/// vector in its result must stay readable until that thread calls it again.
pub unsafe fn c_function(
    name: &str,
    signature: Signature,
    address: *const c_void,
) -> Result<Arc<HostFunction>, CFunctionError> {
    Callee::new(&signature, address, None).map(|callee| callee.into_host_function(name, signature))
}

/// A shared library, in which [`Program::parse_with`](arcweld_ir::Program::parse_with) finds each `cudf`. Its
/// functions keep it loaded.
#[derive(Clone, Debug)]
pub struct CLibrary(Arc<libloading::Library>);

impl CLibrary {
    /// Loads a library.
    ///
    /// # Safety
    ///
    /// Its initializers run. Each function that is then asked of it, by a program's text too, must be as
    /// [`c_function`] demands for the types that are given there.
    pub unsafe fn open(path: impl AsRef<OsStr>) -> Result<CLibrary, CFunctionError> {
        // SAFETY: the caller vouches for the library.
        Ok(CLibrary(Arc::new(unsafe { libloading::Library::new(path.as_ref()) }?)))
    }

    /// One of its functions.
    pub fn function(&self, name: &str, signature: Signature) -> Result<Arc<HostFunction>, CFunctionError> {
        // SAFETY: any symbol's address is a valid pointer value.
        let address = *unsafe { self.0.get::<*const c_void>(name) }?;
        Ok(Callee::new(&signature, address, Some(self.clone()))?.into_host_function(name, signature))
    }
}

/// Nothing is known of a `cudf`, so it runs once for each row that reaches it, and on no other.
impl Resolver for CLibrary {
    fn resolve(&self, request: &Request<'_>) -> Option<Arc<HostFunction>> {
        let signature = Signature {
            params: request.arguments.iter().map(|argument| argument.required().clone()).collect(),
            result: request.result?.clone(),
            purity: Purity::Volatile,
            fallibility: Fallibility::MayFail,
            nulls: NullPolicy::Propagate,
        };
        self.function(request.name, signature).ok()
    }
}

/// A vector's address and length.
type CVector = [u64; 2];

/// A type as C lays it out.
struct CType {
    size: usize,
    align: usize,
    shape: Shape,
}

enum Shape {
    Scalar(Scalar),
    Str,
    Vec(Box<CType>),
    /// Each field with its offset.
    Struct(Vec<(usize, CType)>),
}

/// Zeroed bytes that are aligned for every type.
struct Memory(Vec<i128>);

impl Memory {
    fn new(bytes: usize) -> Memory {
        Memory(vec![0; bytes.div_ceil(size_of::<i128>())])
    }

    fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

fn bad_value() -> RunError {
    RunError::host("a C function's argument does not have its declared type")
}

impl CType {
    fn of(ty: &Type) -> Result<CType, CFunctionError> {
        let vector = |shape| CType { size: size_of::<CVector>(), align: align_of::<CVector>(), shape };
        Ok(match ty {
            Type::Scalar(scalar) => {
                CType { size: scalar.bytes(), align: scalar.bytes(), shape: Shape::Scalar(*scalar) }
            }
            Type::Str => vector(Shape::Str),
            Type::Vec(element) => vector(Shape::Vec(Box::new(CType::of(element)?))),
            Type::Struct(types) if !types.is_empty() => {
                let (mut size, mut align, mut fields) = (0usize, 1, Vec::new());
                for field in types.iter().map(CType::of) {
                    let field = field?;
                    let offset = size.next_multiple_of(field.align);
                    (size, align) = (offset + field.size, align.max(field.align));
                    fields.push((offset, field));
                }
                CType { size: size.next_multiple_of(align), align, shape: Shape::Struct(fields) }
            }
            _ => return Err(CFunctionError::Type(ty.clone())),
        })
    }

    /// Writes a value at the start of `out`, and adds to `held` whatever that points into.
    fn write<'a>(&self, value: &Value<'a>, out: &mut [u8], held: &mut Held<'a>) -> Result<(), RunError> {
        let (data, len) = match (&self.shape, value) {
            (Shape::Scalar(scalar), Value::Scalar(literal)) if literal.ty() == *scalar => {
                out[..self.size].copy_from_slice(&literal.bits().to_le_bytes()[..self.size]);
                return Ok(());
            }
            (Shape::Struct(fields), Value::Struct(values)) if fields.len() == values.len() => {
                let mut fields = fields.iter().zip(&**values);
                return fields
                    .try_for_each(|((offset, ty), value)| ty.write(value, &mut out[*offset..], held));
            }
            (Shape::Str, Value::Str(bytes)) => (bytes.as_ptr(), bytes.len()),
            (Shape::Vec(element), Value::Vector(vector)) => (element.write_all(vector, held)?, vector.len()),
            _ => return Err(bad_value()),
        };
        held.values.push(value.clone());
        let words: CVector = [data.expose_provenance() as u64, len as u64];
        out[..self.size].copy_from_slice(bytemuck::bytes_of(&words));
        Ok(())
    }

    /// The address of a vector's elements, side by side.
    fn write_all<'a>(&self, vector: &Vector<'a>, held: &mut Held<'a>) -> Result<*const u8, RunError> {
        if let (Shape::Scalar(scalar), Vector::Column(column)) = (&self.shape, vector)
            && matches!(column.layout(), Layout::Fixed(stored) if stored == scalar && *stored != Scalar::Bool)
            && let (buffer, offset) = column.values()
            && buffer.as_ptr().addr().is_multiple_of(self.align)
        {
            return Ok(buffer[offset * self.size..].as_ptr());
        }
        let mut copy = Memory::new(vector.len() * self.size);
        for (item, out) in vector.iter().zip(copy.bytes().chunks_exact_mut(self.size)) {
            self.write(&item?, out, held)?;
        }
        let address = copy.0.as_ptr().cast();
        held.copies.push(copy);
        Ok(address)
    }

    /// Copies out the value at the start of `bytes`.
    ///
    /// # Safety
    ///
    /// Each vector in it must be readable, unless its address is null or its length is negative or absurd.
    unsafe fn read(&self, bytes: &[u8]) -> Result<Value<'static>, RunError> {
        let elements = |element_size: usize| {
            let [address, len] = bytemuck::pod_read_unaligned::<CVector>(&bytes[..self.size]);
            match (len as usize).checked_mul(element_size).filter(|size| isize::try_from(*size).is_ok()) {
                Some(0) => Ok(&[][..]),
                // SAFETY: the caller vouches for such a vector.
                Some(size) if address != 0 => Ok(unsafe {
                    slice::from_raw_parts(ptr::with_exposed_provenance::<u8>(address as usize), size)
                }),
                _ => {
                    Err(RunError::host("a C function returned a vector with a null address or a bad length"))
                }
            }
        };
        Ok(match &self.shape {
            Shape::Scalar(Scalar::Bool) => (bytes[0] != 0).into(),
            Shape::Scalar(scalar) => Value::Scalar(Literal::from_le_bytes(*scalar, &bytes[..self.size])),
            Shape::Str => Value::Str(elements(1)?.into()),
            Shape::Struct(fields) => {
                // SAFETY: the fields are part of this value.
                let fields = fields.iter().map(|(offset, ty)| unsafe { ty.read(&bytes[*offset..]) });
                Value::Struct(fields.collect::<Result<_, _>>()?)
            }
            // SAFETY: the elements are part of this value.
            Shape::Vec(element) => Value::Vector(unsafe { element.read_all(elements(element.size)?) }?),
        })
    }

    /// Copies out values that lie side by side.
    ///
    /// # Safety
    ///
    /// As for [`read`](Self::read).
    unsafe fn read_all(&self, bytes: &[u8]) -> Result<Vector<'static>, RunError> {
        match self.shape {
            Shape::Scalar(scalar) if scalar != Scalar::Bool => {
                let mut copy = Memory::new(bytes.len());
                copy.bytes()[..bytes.len()].copy_from_slice(bytes);
                let buffer = Buffer::from(copy.0);
                Ok(Column::new(Layout::Fixed(scalar), buffer, 0, bytes.len() / self.size)?.into())
            }
            _ => {
                // SAFETY: the caller vouches for each of them.
                let items = bytes.chunks_exact(self.size).map(|item| unsafe { self.read(item) });
                Ok(Vector::Items(items.collect::<Result<_, _>>()?))
            }
        }
    }
}

/// What one call's arguments point into.
#[derive(Default)]
struct Held<'a> {
    values: Vec<Value<'a>>,
    copies: Vec<Memory>,
}

/// A function that whoever made this has vouched for, as [`c_function`] demands.
struct Callee {
    address: usize,
    params: Vec<CType>,
    result: CType,
    _library: Option<CLibrary>,
}

impl Callee {
    fn new(
        signature: &Signature,
        address: *const c_void,
        library: Option<CLibrary>,
    ) -> Result<Callee, CFunctionError> {
        if signature.params.len() > MAX_PARAMS {
            return Err(CFunctionError::Arity(signature.params.len()));
        }
        Ok(Callee {
            address: address.expose_provenance(),
            params: signature.params.iter().map(CType::of).collect::<Result<_, _>>()?,
            result: CType::of(&signature.result)?,
            _library: library,
        })
    }

    fn into_host_function(self, name: &str, signature: Signature) -> Arc<HostFunction> {
        HostFunction::new(name, signature, move |block| self.call_block(block))
    }

    fn call_block(&self, block: Block<'_>) -> Result<Vector<'static>, RunError> {
        if block.arguments.len() != self.params.len() {
            return Err(bad_value());
        }
        let mut arguments: Vec<Memory> = self.params.iter().map(|ty| Memory::new(ty.size)).collect();
        let mut result = Memory::new(self.result.size);
        let mut pointers = [ptr::null_mut(); MAX_PARAMS + 1];
        let mut held = Held::default();
        let mut call_row = |row: &u32| {
            held.values.clear();
            held.copies.clear();
            for (at, (ty, slot)) in self.params.iter().zip(&mut arguments).enumerate() {
                ty.write(&block.arguments[at].get(*row as usize)?, slot.bytes(), &mut held)?;
                pointers[at] = slot.bytes().as_mut_ptr();
            }
            result.0.fill(0);
            pointers[self.params.len()] = result.bytes().as_mut_ptr();
            // SAFETY: there is a live value of the declared type behind each pointer, and the function is as
            // `c_function` demands, so the vectors in its result are readable.
            unsafe {
                call(ptr::with_exposed_provenance(self.address), &pointers[..=self.params.len()]);
                self.result.read(result.bytes())
            }
        };
        Ok(Vector::Items(block.selection.iter().map(&mut call_row).collect::<Result<_, _>>()?))
    }
}

/// # Safety
///
/// `function` must be a C function that takes just these pointers, of which there are up to `MAX_PARAMS + 1`.
unsafe fn call(function: *const c_void, pointers: &[*mut u8]) {
    macro_rules! by_count {
        () => {};
        ($first:ident $($rest:ident)*) => {
            if let [$first, $($rest),*] = *pointers {
                type Function = unsafe extern "C" fn($first: *mut u8, $($rest: *mut u8),*);
                // SAFETY: the caller vouches for the function's type.
                unsafe { mem::transmute::<*const c_void, Function>(function)($first, $($rest),*) };
            } else {
                by_count!($($rest)*);
            }
        };
    }
    by_count!(a b c d e f g h i j k l m);
}

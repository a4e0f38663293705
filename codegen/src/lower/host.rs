//! Calls of host functions. Arguments and results pass through buffers in the workspace.

use std::sync::Arc;

use arcweld_ir::{Expr, HostFunction, NullPolicy, Type};

use super::columns::Reader;
use super::val::Val;
use super::{Lowering, callee};
use crate::runtime::bits::ALL_ROWS;
use crate::runtime::host::{Argument, CallSite, RowBuffer};
use crate::ssa::{Lane, Value};

impl Lowering<'_> {
    pub fn new_buffer(&self, ty: &Type, rows: usize) -> RowBuffer {
        let payload = self.unit.shape(ty.required());
        RowBuffer {
            values_offset: self.unit.reserve(payload.size * rows),
            flags_offset: ty.is_optional().then(|| self.unit.reserve(rows)),
            payload,
        }
    }

    /// Writes the rows from `row` on, one for each of the current lanes.
    pub fn write_buffer(&self, buffer: &RowBuffer, row: Value, val: &Val) {
        let (is_some, payload) = val.unflagged();
        if let Some((is_some, offset)) = is_some.zip(buffer.flags_offset) {
            self.store(self.add(self.workspace, row), offset, is_some);
        }
        self.write(
            &buffer.payload,
            self.element(self.workspace, row, buffer.payload.size),
            buffer.values_offset,
            payload,
        );
    }

    /// Calls a function for the current row alone.
    pub fn host_call(&self, call: &Expr, function: &Arc<HostFunction>, arguments: &[Expr]) -> Val {
        let signature = function.signature();
        let vals: Vec<Val> = arguments.iter().map(|argument| self.expr(argument)).collect();
        let buffers: Vec<_> = signature.params.iter().map(|ty| self.new_buffer(ty, 1)).collect();
        vals.iter().zip(&buffers).for_each(|(val, buffer)| self.write_buffer(buffer, self.word(0), val));
        let flags = vals
            .iter()
            .filter_map(|val| val.unflagged().0)
            .filter(|_| signature.nulls == NullPolicy::Propagate);
        let count =
            self.resize(Lane::I64, flags.fold(self.truth(true), |all, is_some| self.and(all, is_some)));
        let result = self.new_buffer(call.ty(), 1);
        let site = CallSite {
            function: function.clone(),
            arguments: buffers.into_iter().map(Argument::Computed).collect(),
            result: result.clone(),
        };
        self.call_site(site, [self.word(0), self.word(1), self.all_rows(), count]);
        self.read_element(&Reader::Buffer(result), self.word(0))
    }

    /// The selection of every row of a block.
    pub fn all_rows(&self) -> Value {
        self.word(ALL_ROWS.as_ptr() as usize)
    }

    /// `block` is the first row, the count of rows, the selection and its length.
    pub fn call_site(&self, site: CallSite, block: [Value; 4]) {
        self.try_call(callee!(host::call_host), &[&[self.pin(Arc::new(site))], &block[..]].concat());
    }
}

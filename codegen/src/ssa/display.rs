//! The listing of a module.

use std::fmt::{self, Display, Formatter};

use super::{Exit, Function, Inst, Module, Target, Ty, Value};

fn lower(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn list(values: &[Value]) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&lower(self.lane))?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "block{}({})", self.block.0, list(&self.arguments))
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self {
            Inst::Const(bits) => return write!(f, "const {bits:#x}"),
            Inst::Load(address, offset) => return write!(f, "load [{address}{offset:+}]"),
            Inst::Store(address, offset, value) => return write!(f, "store [{address}{offset:+}], {value}"),
            Inst::Prefetch(address, offset) => return write!(f, "prefetch [{address}{offset:+}]"),
            Inst::Extract(vector, lane) => return write!(f, "extract {vector}[{lane}]"),
            Inst::Unzip(a, b, first) => return write!(f, "unzip {a}, {b}, {first}"),
            Inst::FunctionAddress(function) => return write!(f, "address function{}", function.0),
            Inst::Call(callee, arguments) => return write!(f, "call {}({})", callee.name, list(arguments)),
            Inst::Unary(op, _) => lower(op),
            Inst::Binary(op, ..) => lower(op),
            Inst::Compare(condition, ..) => lower(condition),
            Inst::Convert(conversion, _) => lower(conversion),
            Inst::Select(..) => "select".into(),
            Inst::Concat(..) => "concat".into(),
            Inst::Splat(_) => "splat".into(),
            Inst::FromLanes(_) => "fromlanes".into(),
            Inst::MaskToBits(_) => "masktobits".into(),
            Inst::BitsToMask(_) => "bitstomask".into(),
            Inst::Gather(..) => "gather".into(),
        };
        write!(f, "{name} {}", list(&self.operands()))
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "function {} {{", self.name)?;
        for (index, block) in self.blocks.iter().enumerate() {
            let params: Vec<_> =
                block.params.iter().map(|&param| format!("{param}: {}", self.ty(param))).collect();
            writeln!(f, "block{index}({}):{}", params.join(", "), if block.is_cold { " cold" } else { "" })?;
            for (result, inst) in &block.insts {
                match result {
                    Some(result) => writeln!(f, "    {result}: {} = {inst}", self.ty(*result))?,
                    None => writeln!(f, "    {inst}")?,
                }
            }
            match &block.exit {
                Exit::Jump(target) => writeln!(f, "    jump {target}")?,
                Exit::Branch(condition, then, otherwise) => {
                    writeln!(f, "    branch {condition}, {then}, {otherwise}")?
                }
                Exit::Return(value) => writeln!(f, "    return {value}")?,
            }
        }
        writeln!(f, "}}")
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.functions.iter().try_for_each(|function| function.fmt(f))
    }
}

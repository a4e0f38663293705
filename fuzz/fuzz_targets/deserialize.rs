//! The input is a type, a newline and some bytes. They are either invalid data, or a value of that type that
//! keeps its bytes through serializing, and through printing and parsing.

#![no_main]

use arcweld_ir::{ErrorKind, Program, Type, Value, wire};
use libfuzzer_sys::Corpus;

fn split(input: &[u8]) -> Option<(Type, &[u8])> {
    let (ty, bytes) = input.split_at(input.iter().position(|byte| *byte == b'\n')?);
    let program =
        Program::parse(&format!("|b: vec[u8]| deserialize[{}](b)", str::from_utf8(ty).ok()?)).ok()?;
    let is_one_call = program.body().size() == 2;
    is_one_call.then(|| (program.result_type().clone(), &bytes[1..]))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| -> Corpus {
    let Some((ty, bytes)) = split(input) else { return Corpus::Reject };
    match wire::deserialize(bytes, &ty) {
        Ok(value) => {
            assert!(value.fits(&ty));
            let serialize = |value: &Value<'_>| wire::serialize(value, &ty).unwrap();
            let canonical = serialize(&value);
            assert_eq!(canonical.len(), bytes.len());
            assert_eq!(serialize(&wire::deserialize(&canonical, &ty).unwrap()), canonical);
            assert_eq!(serialize(&Value::parse(&value.to_string(), &ty).unwrap()), canonical);
        }
        Err(error) => assert_eq!(error.kind, ErrorKind::InvalidData),
    }
    Corpus::Keep
});

//! Values as text and as bytes.

use arcweld_ir::{ErrorKind, Program, Type, Value, wire};

fn ty(text: &str) -> Type {
    Program::parse(&format!("|x: {text}| x")).unwrap().result_type().clone()
}

fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn a_literal_takes_the_type_that_is_wanted() {
    for (ty_text, text, printed) in [
        ("vec[i64]", "[1, -2, 3L,]", "[1L, -2L, 3L]"),
        ("{u8, f32, f64, bool}", "{0xff, 1, -2.5, true}", "{255u8, 1.0f, -2.5, true}"),
        ("vec[f32]", "[nan, -inf, nan(0xffc00001)]", "[nan_f32, -inf_f32, nan_f32(0xffc00001)]"),
        ("vec[opt[i8]]", "[1, none, some(2)]", "[1i8, none, 2i8]"),
        ("vec[i8]", r#""a\xff""#, "[97i8, -1i8]"),
        ("simd[u16]", "simd(1, 2, 3, 4)", "simd(1u16, 2u16, 3u16, 4u16)"),
        ("dict[str, vec[{}]]", r#"{"b": [{}], "a": []}"#, r#"{"b": [{}], "a": []}"#),
        ("dict[i32, i32]", "{}", "{}"),
        ("column[opt[i128], u8]", "[7, none, 7, -1]", "[7i128, none, 7i128, -1i128]"),
    ] {
        let ty = ty(ty_text);
        let value = Value::parse(text, &ty).unwrap();
        assert!(value.fits(&ty), "{text}");
        assert_eq!(value.to_string(), printed);
        assert_eq!(Value::parse(printed, &ty).unwrap().to_string(), printed);
    }
}

#[test]
fn columns_of_every_encoding_keep_their_values() {
    let strings = r#"["", "twelve bytes", none, "thirteen bytes", "", "a second long string"]"#;
    let booleans = "[true, false, none, true, true, false, false, false, true]";
    let encodings = ["", ", offsets32", ", offsets64", ", i8", ", offsets32, u64"];
    let string_columns = encodings.map(|encoding| (format!("column[opt[str]{encoding}]"), strings));
    for (ty_text, text) in string_columns.into_iter().chain([("column[opt[bool]]".to_owned(), booleans)]) {
        let value = Value::parse(text, &ty(&ty_text)).unwrap();
        assert!(value.fits(&ty(&ty_text)), "{ty_text}");
        assert_eq!(value.to_string(), text);
    }
}

#[test]
fn a_literal_that_does_not_fit_is_refused() {
    let many = format!("{:?}", (0..129).collect::<Vec<_>>());
    for (ty_text, text, message) in [
        ("u8", "256", "`256` does not fit u8"),
        ("i32", "1L", "expected a value of type i32, but found `1L`"),
        ("i32", "1.5", "expected a value of type i32, but found `1.5`"),
        ("column[i32]", "[none]", "expected a value of type i32, but found `none`"),
        ("{i32, i32}", "{1}", "{i32, i32} has 2 fields"),
        ("{i32}", "{1, 2}", "expected `}`, but found `2`"),
        ("simd[i32]", "simd(1)", "simd[i32] has 4 lanes"),
        ("i32", "1 2", "expected the end of the text, but found `2`"),
        ("column[i32, i8]", &many, "invalid argument: 129 distinct values are too many for i8 codes"),
    ] {
        assert_eq!(Value::parse(text, &ty(ty_text)).unwrap_err().message, message);
    }
}

#[test]
fn values_have_one_serialized_form() {
    for (ty_text, text, bytes) in [
        ("{i16, bool, {}}", "{-2, true, {}}", "feff 01 00"),
        ("str", r#""ab""#, "0200000000000000 6162"),
        ("vec[u16]", "[1, 2]", "0200000000000000 0100 0200"),
        ("vec[opt[u8]]", "[none, 7]", "0200000000000000 00 0107"),
        ("simd[u8]", "simd(1, 2, 3, 4)", "01020304"),
        ("dict[u8, bool]", "{9: true, 1: false}", "0200000000000000 0901 0100"),
        (
            "{f32, vec[f32]}",
            "{nan(0xffc00001), [nan(0x7f800001), -0.0]}",
            "0000c07f 0200000000000000 0000c07f 00000080",
        ),
    ] {
        let (ty, bytes) = (ty(ty_text), hex(bytes));
        let value = Value::parse(text, &ty).unwrap();
        assert_eq!(wire::serialize(&value, &ty).unwrap(), bytes, "{text}");
        assert_eq!(wire::deserialize(&bytes, &ty).unwrap(), value);
        for len in 0..bytes.len() {
            assert_eq!(wire::deserialize(&bytes[..len], &ty).unwrap_err().kind, ErrorKind::InvalidData);
        }
    }
}

#[test]
fn a_column_is_serialized_as_a_vector() {
    let vector = ty("vec[i32]");
    let bytes = wire::serialize(&Value::from(vec![5, 6]), &vector).unwrap();
    assert_eq!(wire::deserialize(&bytes, &vector).unwrap().as_slice::<i32>(), Some(&[5, 6][..]));
    for column in [ty("column[i32]"), ty("column[i32, u8]")] {
        let Value::Vector(arcweld_ir::Vector::Column(whole)) = Value::parse("[4, 5, 6, 7]", &column).unwrap()
        else {
            panic!("a column's literal gives a column");
        };
        assert_eq!(wire::serialize(&whole.slice(1, 2).into(), &column).unwrap(), bytes);
    }
}

#[test]
fn bad_bytes_are_invalid_data() {
    for (ty_text, bytes) in [
        ("bool", "02"),
        ("opt[u8]", "0200"),
        ("{}", "01"),
        ("u8", "0000"),
        ("str", "ffffffffffffffff"),
        ("vec[i128]", "0100000000000000 00"),
        ("vec[i64]", "ffffffffffffff7f"),
        ("vec[{}]", "ffffffffffffff7f"),
        ("dict[{}, {{}}]", "0000000000010000 0000"),
    ] {
        assert_eq!(wire::deserialize(&hex(bytes), &ty(ty_text)).unwrap_err().kind, ErrorKind::InvalidData);
    }
}

//! Tables that are built from columns.

use arcweld_ir::{
    Backend, Batch, Cancellation, Column, ColumnType, Dict, ErrorKind, Literal, RunOptions, Scalar, Type,
    Value,
};

use super::{compile, kind_of, parse};
use crate::cache::Cached;

/// Makes the key for a number. Different numbers have different keys.
type KeyOf = fn(i64) -> Value<'static>;

/// Keys for each kind of table: dense and sparse numbers, the ends of a type, strings and optionals.
fn key_shapes() -> [(Type, KeyOf); 7] {
    [
        (Scalar::I32.into(), |n| (n as i32 - 500).into()),
        (Type::I64, |n| n.wrapping_mul(0x2545_f491_4f6c_dd1d).into()),
        (Type::I64, |n| i64::MAX.wrapping_add(n - 3).into()),
        (Scalar::U16.into(), |n| Value::Scalar(Literal::from_bits(Scalar::U16, (!n).into()))),
        (Scalar::I128.into(), |n| (i128::from(n) << 62).into()),
        (Type::Str, |n| format!("{n:0width$}", width = 10 + n as usize % 5).as_str().into()),
        (Type::I64.optional(), |n| (n != 2).then_some(n).into()),
    ]
}

fn column(ty: &Type, values: impl Iterator<Item = Value<'static>>) -> Column<'static> {
    let ty = ColumnType::of(ty).expect("a scalar or a string");
    Column::from_values(ty, &values.collect::<Vec<_>>()).expect("values of the column's type")
}

/// Whatever its keys, and whether or not they repeat, a join table gives each probe just its matches. Its
/// build can be cancelled.
pub fn join_table_finds_every_match(backend: &dyn Backend) {
    let compiler = Cached::new(backend);
    for (key, key_of) in key_shapes() {
        for (rows, distinct, threads) in [(0, 1, 1), (1500, 1500, 1), (1500, 1500, 3), (1500, 200, 3)] {
            // Only even numbers are in the table, so that probes also miss inside its range.
            let number = |row: i64| row % distinct * 2;
            let batch = |rows: &[i64]| Batch {
                rows: rows.len(),
                columns: vec![
                    column(&key, rows.iter().map(|row| key_of(number(*row)))),
                    column(&Type::I64, rows.iter().map(|row| Value::from(*row))),
                ],
            };
            let batches: Vec<_> = (0..rows).collect::<Vec<_>>().chunks(401).map(batch).collect();
            let cancellation = Cancellation::default();
            let build = || backend.join_table(&key, &Type::I64, &batches, threads, &cancellation);
            let table = build().expect("a table");
            cancellation.cancel();
            assert!(
                rows == 0 || kind_of(build()) == Some(ErrorKind::Cancelled),
                "a cancelled table was built"
            );

            let is_unique = *table.ty() == Type::dict(key.clone(), Type::I64);
            let matches = if is_unique { "[lookup(table, k)]" } else { "lookup(table, k)" };
            let program = parse(&format!(
                "|table: {}, ks: vec[{key}]| result(for(ks, merger[{{i64, i64}}, +], |b, i, k|
                   if(keyexists(table, k), for({matches}, b, |sums, j, row| merge(sums, {{1L, i * row}})), b)))",
                table.ty()
            ));
            let arguments = [Value::Dict(Dict::Frozen(table)), column(&key, (0..3100).map(key_of)).into()];
            let checksum: i64 = (0..rows).map(|row| number(row) * row).sum();
            for executable in compile(&compiler, &program) {
                let found = executable.run(&arguments, &RunOptions::default()).expect("a probe");
                assert_eq!(
                    found,
                    Value::record([rows.into(), checksum.into()]),
                    "{distinct} keys: {program}"
                );
            }
        }
    }
}

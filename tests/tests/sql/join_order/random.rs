//! Random joins of tables whose columns have the same names, against stock DataFusion.

use arcweld::BackendChoice;
use arcweld_bench::{Likeness, RowOrder};
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use fastrand::Rng;

use crate::support::{answer, session, setting};

const SIZES: [usize; 5] = [6, 20, 50, 150, 600];
const COLUMNS: [&str; 3] = ["id", "j", "k"];

/// `id` is unique, and decides `name`. The other keys repeat, and one has NULLs.
fn rows(size: usize) -> String {
    let columns =
        "value AS id, value * 7 % 23 AS j, nullif(value % 11, 4) AS k, 'n' || (value * 2 / 3) AS name";
    format!("SELECT {columns} FROM range({size})")
}

struct Writer {
    rng: Rng,
    /// The tables so far, named `r0`, `r1` and so on.
    count: usize,
}

impl Writer {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options[self.rng.usize(..options.len())]
    }

    fn column(&mut self) -> String {
        format!("r{}.{}", self.rng.usize(..self.count), self.pick(&COLUMNS))
    }

    fn source(&mut self) -> String {
        let table = self.rng.usize(..SIZES.len());
        match self.rng.u8(..6) {
            0 => format!(
                "(SELECT j AS id, min(id) AS j, count(k) AS k, max(name) AS name FROM t{table} GROUP BY t{table}.j)"
            ),
            1 => format!("(SELECT * FROM t{table} WHERE id < {})", self.rng.u8(3..30)),
            _ => format!("t{table}"),
        }
    }

    /// Mostly on the unique column, so that results stay small.
    fn condition(&mut self, own: &str) -> String {
        let key = if self.count < 3 { self.pick(&COLUMNS) } else { "id" };
        let mut condition = format!("{own}.{key} = {}", self.column());
        if self.rng.usize(..self.count + 1) == 0 {
            let (column, op) = (self.pick(&COLUMNS), self.pick(&["=", "<>", "<="]));
            condition += &format!(" AND {own}.{column} {op} {}", self.column());
        }
        condition
    }

    fn query(&mut self) -> String {
        let mut from = format!("{} r0", self.source());
        let joins = if self.rng.u8(..8) == 0 { 11 } else { self.rng.usize(1..5) };
        for _ in 0..joins {
            let (own, kind) =
                (format!("r{}", self.count), self.pick(&["", "", "", "", "", "", "LEFT", "RIGHT"]));
            from += &format!(" {kind} JOIN {} {own} ON {}", self.source(), self.condition(&own));
            self.count += 1;
        }
        let mut filter = "true".to_owned();
        for _ in 0..self.rng.usize(..3) {
            let (not, source) = (self.pick(&["", "NOT"]), self.source());
            filter += &format!(" AND {not} EXISTS (SELECT 1 FROM {source} s WHERE {})", self.condition("s"));
        }
        if self.rng.u8(..3) == 0 {
            let keys = format!("{}, r{1}.id, r{1}.name", self.column(), self.rng.usize(..self.count));
            let keys = if self.rng.bool() { &keys } else { keys.split_once(' ').unwrap().1 };
            let calls = format!("count({0}), {1}({0})", self.column(), self.pick(&["sum", "min", "avg"]));
            return format!(
                "SELECT {calls}, arrow_cast(concat_ws(' ', {keys}), 'Utf8') FROM {from} WHERE {filter} GROUP BY {keys}"
            );
        }
        let items: Vec<String> =
            (0..self.rng.usize(..5)).map(|at| format!("{} AS c{at}", self.column())).collect();
        let items = if items.is_empty() { "count(*)".to_owned() } else { items.join(", ") };
        format!("SELECT {items} FROM {from} WHERE {filter}")
    }
}

async fn in_memory(backend: BackendChoice, packs: &str) -> SessionContext {
    let ctx = session(backend, &[("arcweld.reorder_threshold", "0"), ("arcweld.pack_tables", packs)]);
    for (table, size) in SIZES.into_iter().enumerate() {
        answer(&ctx, &format!("CREATE TABLE t{table} AS {}", rows(size))).await;
    }
    ctx
}

#[tokio::test]
async fn any_order_gives_the_stock_answer() {
    let (stock, folder) = (in_memory(BackendChoice::Off, "false").await, tempfile::tempdir().unwrap());
    // Here each join's keys filter the scans below it.
    let options =
        [("arcweld.reorder_threshold", "0"), ("datafusion.execution.parquet.pushdown_filters", "true")];
    let on_files = session(BackendChoice::Interp, &options);
    for name in (0..SIZES.len()).map(|table| format!("t{table}")) {
        let file = folder.path().join(format!("{name}.parquet")).display().to_string();
        stock.table(&name).await.unwrap().write_parquet(&file, Default::default(), None).await.unwrap();
        on_files.register_parquet(&name, &file, ParquetReadOptions::default()).await.unwrap();
    }
    let sessions = [
        ("packed tables", in_memory(BackendChoice::Interp, "true").await),
        ("plain tables", in_memory(BackendChoice::Auto, "false").await),
        ("files", on_files),
    ];
    let (first, rounds) = (setting("ARCWELD_SEED", 0), setting("ARCWELD_ROUNDS", 60));
    let mut with_rows = 0;
    for seed in first..first + rounds {
        let sql = Writer { rng: Rng::with_seed(seed), count: 1 }.query();
        let expected = answer(&stock, &sql).await;
        with_rows += u64::from(expected.batches.iter().any(|batch| batch.num_rows() > 1));
        for (tables, ctx) in &sessions {
            let actual = answer(ctx, &sql).await;
            if let Err(difference) = expected.compare(&actual, RowOrder::of(&sql).unwrap(), Likeness::Strict)
            {
                panic!("seed {seed} differs on {tables}: {sql}: {difference}");
            }
        }
    }
    assert!(with_rows >= rounds / 4, "only {with_rows} queries gave rows");
}

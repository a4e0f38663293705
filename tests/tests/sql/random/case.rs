//! A query with its tables and settings, as SQL, and whether arcweld agrees with stock DataFusion on it.

use std::fmt;
use std::time::Duration;

use arcweld::{BackendChoice, Counters, built_in_backends, counters};
use arcweld_bench::{Answer, Likeness, RowOrder};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::SessionContext;

use super::dice::Dice;
use super::generator::Generator;
use super::tables::Table;
use crate::support::{native_backends, session};

/// Each line is one choice among settings of `datafusion.`.
const SETTINGS: &[&[&str]] = &[
    &[
        "execution.target_partitions = 1",
        "execution.target_partitions = 2",
        "execution.target_partitions = 3",
        "execution.target_partitions = 7",
    ],
    &[
        "",
        "optimizer.hash_join_single_partition_threshold = 0; optimizer.hash_join_single_partition_threshold_rows = 0",
        "optimizer.prefer_hash_join = false",
        "optimizer.join_reordering = false",
    ],
    &["", "", "optimizer.prefer_existing_sort = true", "optimizer.repartition_sorts = false"],
];

/// Stands for a folder of the run's own. As it is printed, it is a folder under the current one.
const FOLDER: &str = "arcweld-case";

/// Only a query that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Case {
    pub dice: Dice,
    settings: Vec<String>,
    /// Statements that only arcweld knows, for before and after the tables are made.
    storage: Vec<String>,
    tier: Vec<String>,
    tables: Vec<String>,
    backend: BackendChoice,
    memory_kib: Option<usize>,
    query: String,
}

pub enum Verdict {
    /// With the plan, if compiled code ran.
    Agrees(Option<String>),
    /// Stock DataFusion has no answer, or neither has one in so little memory.
    Void(String),
    Differs(String),
}

fn set(prefix: &str, assignments: &str) -> Vec<String> {
    assignments.split_terminator("; ").map(|assignment| format!("SET {prefix}.{assignment}")).collect()
}

fn parquet_table(Table { name, query }: &Table) -> [String; 2] {
    let file = format!("'{FOLDER}/{name}.parquet'");
    [
        format!("COPY ({query}) TO {file} OPTIONS ('format.max_row_group_size' 64)"),
        format!("CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION {file}"),
    ]
}

fn tiers() -> Vec<(&'static str, BackendChoice)> {
    let mut tiers: Vec<_> = built_in_backends().iter().map(|backend| (backend.name(), *backend)).collect();
    if !native_backends().is_empty() {
        tiers.extend(
            ["force_switch_batches = 1", "compile_threshold = 500"].map(|how| (how, BackendChoice::Auto)),
        );
    }
    tiers
}

impl Case {
    pub fn new(mut dice: Dice) -> Case {
        let mut settings: Vec<String> =
            SETTINGS.iter().flat_map(|choices| set("datafusion", dice.construct(choices))).collect();
        let batch_rows = dice.pick(&[8192, 1000, 64, 17, 3]);
        let memory_kib = dice.chance(25).then_some(dice.pick(&[4096, 1024, 256, 64]));
        let store = dice.construct(&["MemTable", "packed", "Parquet"]);
        let (how, backend) = dice.named(&tiers());
        let join_order = dice.construct(&["", "reorder_threshold = 0"]);
        let mut generator = Generator::new(dice);
        let query = generator.relation().sql;
        let Generator { dice, tables, most_rows, .. } = generator;

        if batch_rows < 8192 {
            settings
                .push(format!("SET datafusion.execution.batch_size = {}", batch_rows.max(most_rows / 40)));
        }
        let tables = match store {
            "Parquet" => tables.iter().flat_map(parquet_table).collect(),
            _ => {
                tables.iter().map(|Table { name, query }| format!("CREATE TABLE {name} AS {query}")).collect()
            }
        };
        // Stock operators fill a MemTable, so that both engines keep the same buffers under a memory limit.
        let storage = set("arcweld", if store == "MemTable" { "backend = 'off'" } else { "" });
        let mut tier = match backend {
            BackendChoice::Auto => set("arcweld", &format!("backend = 'auto'; {how}")),
            _ => set("arcweld", &format!("backend = '{backend}'")),
        };
        tier.extend(set("arcweld", join_order));
        Case { dice, settings, storage, tier, tables, backend, memory_kib, query }
    }

    /// What arcweld runs before the query.
    fn prelude(&self) -> Vec<String> {
        [&self.settings[..], &self.storage, &self.tables, &self.tier, &limit(self.memory_kib)].concat()
    }

    async fn stock(&self, settings: &[String], memory_kib: Option<usize>) -> Result<Answer> {
        let prelude = [settings, &self.tables, &limit(memory_kib)].concat();
        // Stock drops the sort under an offset that has no limit.
        let query =
            self.query.replace("OFFSET 3", "LIMIT 1000000000 OFFSET 3").replace("/*", "").replace("*/", "");
        Ok(run(session(BackendChoice::Off, &[]), prelude, query).await?.answer)
    }

    /// Whether stock has no plan for the query as it is written.
    async fn stock_refuses(&self) -> bool {
        let prelude = [&self.settings[..], &self.tables].concat();
        run(session(BackendChoice::Off, &[]), prelude, self.query.clone())
            .await
            .is_err_and(|error| is_refusal(&error))
    }

    async fn arcweld(&self) -> Result<Outcome> {
        run(session(BackendChoice::Auto, &[]), self.prelude(), self.query.clone()).await
    }

    pub async fn judge(&self) -> Verdict {
        let expected = match self.stock(&self.settings, None).await {
            Ok(expected) => expected,
            Err(error) => return Verdict::Void(error.to_string()),
        };
        let Outcome { answer: actual, plan, before, after } = match self.arcweld().await {
            Ok(outcome) => outcome,
            Err(error)
                if is_out_of_memory(&error)
                    && (self.holds_two_tables(&error) || !self.lacks_memory_alone().await) =>
            {
                return Verdict::Void("out of memory".to_owned());
            }
            Err(error) if is_refusal(&error) && self.stock_refuses().await => {
                return Verdict::Void(error.to_string());
            }
            Err(error) => return Verdict::Differs(error.to_string()),
        };
        let order = RowOrder::of(&self.query).unwrap();
        if let Err(difference) = expected.compare(&actual, order, Likeness::Strict) {
            // Stock has faults that depend on the plan. Its simplest plan has the last word.
            let simplest = self.stock(&set("datafusion", SETTINGS[0][0]), None).await;
            if !simplest.is_ok_and(|expected| expected.compare(&actual, order, Likeness::Strict).is_ok()) {
                return Verdict::Differs(difference.to_string());
            }
        }
        let must_compile = self.backend != BackendChoice::Auto && self.memory_kib.is_none();
        if after.compile_failures > 0 || (must_compile && after.batches_stock > before.batches_stock) {
            return Verdict::Differs(format!("a pipeline was not compiled: {after:?}\n{plan}"));
        }
        Verdict::Agrees((after.batches(self.backend) > before.batches(self.backend)).then_some(plan))
    }

    /// Whether a stock join was built beside our table, as only forced switches of tier have it.
    fn holds_two_tables(&self, error: &DataFusionError) -> bool {
        self.tier.iter().any(|statement| statement.contains("force_switch_batches"))
            && error.to_string().contains("failed for HashJoinInput")
    }

    /// What a query needs varies with the timing of its threads. So arcweld must keep failing, and stock must keep
    /// finishing, down to half the memory.
    async fn lacks_memory_alone(&self) -> bool {
        for eighths in 4..=8 {
            let memory_kib = self.memory_kib.map(|kib| kib * eighths / 8);
            if self.stock(&self.settings, memory_kib).await.is_err() || self.arcweld().await.is_ok() {
                return false;
            }
        }
        true
    }
}

fn is_refusal(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::Plan(_))
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

fn limit(memory_kib: Option<usize>) -> Vec<String> {
    let assignments = |kib| {
        format!("execution.sort_spill_reservation_bytes = {}; runtime.memory_limit = '{kib}K'", kib * 64)
    };
    set("datafusion", &memory_kib.map(assignments).unwrap_or_default())
}

struct Outcome {
    answer: Answer,
    plan: String,
    before: Counters,
    after: Counters,
}

/// A panic is an error.
async fn run(ctx: SessionContext, prelude: Vec<String>, query: String) -> Result<Outcome> {
    let task = tokio::spawn(async move {
        let folder = tempfile::tempdir()?;
        for statement in prelude {
            Answer::of(&ctx, &statement.replace(FOLDER, &folder.path().to_string_lossy()))
                .await
                .map_err(|error| exec_datafusion_err!("{error} in {statement}"))?;
        }
        let before = counters(&ctx);
        let plan = arcweld::sql(&ctx, &query).await?.create_physical_plan().await?;
        let text = displayable(plan.as_ref()).indent(false).to_string();
        let answer = Answer { schema: plan.schema(), batches: collect(plan, ctx.task_ctx()).await? };
        Ok(Outcome { answer, plan: text, before, after: counters(&ctx) })
    });
    let ended = tokio::time::timeout(PATIENCE, task).await.map_err(|_| exec_datafusion_err!("it hangs"))?;
    ended.map_err(|panic| exec_datafusion_err!("{panic}"))?
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.prelude().iter().chain([&self.query]).try_for_each(|statement| writeln!(f, "{statement};"))
    }
}

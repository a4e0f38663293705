//! Drops rows that cannot be among the first few of their group, before anything is sorted.
//!
//! The rows of a group are dealt into as many classes as the limit allows rows. If each class has a row that comes
//! before some row, that one is past the limit. So one pass folds the best key of each class, and a second keeps
//! the rows that are no worse than one of those: about `k ln k` of a group, for a limit of `k`.

use std::sync::Arc;

use arcweld_ir::{BinaryOp, Builder, CastMode, Expr, Fold, Literal, MergeOp, Op, Scalar, Value, build};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::TryStreamExt;

use super::held::{Held, argument, type_in};
use super::window::Ranking;
use super::{SortKey, narrowed};
use crate::columns::to_array;
use crate::exec::{Batches, Kernels, Merge, Producer, Times, Variables, give_way};
use crate::expr::{order_key, to_datafusion_error};

/// Rows are compared with those in the same round, which ends when they take this much memory.
const ROUND_BYTES: usize = 128 << 20;

/// The workers hold at most one part in this many of a bounded pool. The sort above them needs the rest.
const POOL_DIVISOR: usize = 8;

/// An odd number with well mixed bits, from the golden ratio.
const MIXER: u32 = 0x9e37_79b9;

pub struct GroupLimit {
    pub groups: Vec<usize>,
    /// The first key of the order in a group. It is not a string.
    pub key: SortKey,
    /// The greatest rank that is wanted.
    pub limit: usize,
    pub ranking: Ranking,
    pub schema: SchemaRef,
}

impl GroupLimit {
    /// The greatest limit, as each class takes a field of each group.
    pub const MOST_RANKS: usize = 32;

    pub(super) fn open(self: &Arc<Self>, input: Batches, workers: usize, kernels: &Kernels) -> Batches {
        let consumer = MemoryConsumer::new("ArcweldGroupLimit");
        let mut held = Held::new(consumer, &kernels.context, POOL_DIVISOR * workers, 0);
        held.budget_bytes = held.budget_bytes.min(ROUND_BYTES);
        let (limit, kernels) = (self.clone(), kernels.clone());
        Rounds {
            limit,
            kernels,
            input: Some(input),
            held,
            kept: Vec::new(),
            kept_memory: None,
            is_useful: true,
        }
        .into_batches()
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        [self.key.column].into_iter().chain(self.groups.iter().copied())
    }

    /// A row's key as an integer, and its group.
    fn read(&self, row: &Variables, schema: &Schema) -> (Expr, Expr) {
        let ordered =
            |(value, column): (&Expr, usize)| order_key(value.clone(), schema.field(column).data_type());
        let mut values: Vec<Expr> = row.elements.iter().zip(self.columns()).map(ordered).collect();
        let key = values.remove(0);
        let is_boolean = key.ty().scalar() == Some(Scalar::Bool);
        let key = if is_boolean { key.cast(CastMode::Wrapping, Scalar::U8) } else { key };
        (key, if values.is_empty() { build::literal(0i32) } else { build::record(values) })
    }

    /// Folds a row's key into the best one of its class. A NULL takes no part.
    fn fold_best(&self, row: &Variables, schema: &Schema) -> Merge {
        let (key, group) = self.read(row, schema);
        let scalar = key.ty().scalar().unwrap_or(Scalar::I64);
        let (op, worst) = match self.key.options.descending {
            true => (MergeOp::Max, scalar.bounds().0),
            false => (MergeOp::Min, scalar.bounds().1),
        };
        let worst = build::literal(Literal::from_bits(scalar, worst));
        let key = if key.ty().is_optional() { key.value_or(worst.clone()) } else { key };
        let bests = build::bind("key", key, |key| {
            // Equal keys have one dense rank between them, so they must share a class.
            let seed = match self.ranking {
                Ranking::DenseRank => {
                    build::bind("bits", key.clone().cast(CastMode::Wrapping, Scalar::U64), |bits| {
                        bits.clone() ^ (bits >> build::literal(32u64))
                    })
                }
                Ranking::RowNumber | Ranking::Rank => row.index.clone(),
            };
            let share =
                (seed.cast(CastMode::Wrapping, Scalar::U32) * build::literal(MIXER)) >> build::literal(16u32);
            build::bind(
                "class",
                (share * build::literal(self.limit as u32)) >> build::literal(16u32),
                |class| {
                    let is_in = |each: u32| class.clone().binary(BinaryOp::Eq, build::literal(each));
                    build::record(
                        (0..self.limit as u32)
                            .map(|each| build::select(is_in(each), key.clone(), worst.clone())),
                    )
                },
            )
        });
        let builder = Builder::DictMerger(group.ty().clone(), Fold::new(bests.ty().clone(), &[op]));
        Merge { builder, item: build::record([group, bests]), times: Times::Once }
    }

    /// Writes a row's position, if it is to be kept.
    fn write_kept(&self, row: &Variables, schema: &Schema) -> Merge {
        let (key, group) = self.read(row, schema);
        let (worse, within) = match self.key.options.descending {
            true => (BinaryOp::Min, BinaryOp::Ge),
            false => (BinaryOp::Max, BinaryOp::Le),
        };
        let bound = build::bind("bests", build::apply(Op::Lookup, [row.given[0].clone(), group]), |bests| {
            (1..self.limit)
                .fold(bests.clone().field(0), |worst, each| worst.binary(worse, bests.clone().field(each)))
        });
        let is_kept = key.binary(within, bound);
        let is_kept =
            if is_kept.ty().is_optional() { is_kept.value_or(build::literal(true)) } else { is_kept };
        Merge::write(row.index.clone().cast(CastMode::Wrapping, Scalar::U32), Times::If(is_kept))
    }

    /// The rows to keep, or `None` if `memory` has no room for their groups.
    async fn sift(
        &self,
        batches: &[RecordBatch],
        memory: MemoryReservation,
        kernels: &Kernels,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let schema = batches[0].schema();
        let types = self.columns().map(|column| type_in(batches, column)).collect::<Result<Vec<_>>>()?;
        let mut bests_type = Vec::new();
        let fold = kernels.each_row(&types, &[], |row| {
            let merge = self.fold_best(row, &schema);
            bests_type.push(merge.builder.result());
            merge
        })?;
        let mut state = fold.new_state()?;
        for batch in batches {
            fold.fill(&mut state, batch.num_rows(), &self.arguments(batch)?).await?;
            if memory.try_resize(state.bytes()).is_err() {
                return Ok(None);
            }
            give_way().await;
        }
        let bests = state.freeze().map_err(to_datafusion_error)?;
        let keep = kernels.each_row(&types, &bests_type, |row| self.write_kept(row, &schema))?;
        let mut kept = Vec::new();
        for batch in batches {
            let mut arguments = self.arguments(batch)?;
            arguments.push(bests.clone());
            if let Some(positions) = keep.write(batch.num_rows(), &arguments).await?.first() {
                kept.push(take_record_batch(batch, &to_array(positions, &DataType::UInt32)?)?);
            }
            give_way().await;
        }
        Ok(Some(kept))
    }

    fn arguments<'a>(&self, batch: &'a RecordBatch) -> Result<Vec<Value<'a>>> {
        self.columns().map(|column| argument(batch.column(column))).collect()
    }
}

/// One worker's rows, a round at a time.
struct Rounds {
    limit: Arc<GroupLimit>,
    kernels: Kernels,
    input: Option<Batches>,
    held: Held,
    /// What is left of the last round, last first.
    kept: Vec<RecordBatch>,
    kept_memory: Option<MemoryReservation>,
    /// Whether each round so far has dropped most of its rows.
    is_useful: bool,
}

impl Rounds {
    async fn finish_round(&mut self) -> Result<()> {
        let rows = self.held.rows;
        let (batches, memory) = self.held.take();
        let sifted = match self.is_useful && rows > 0 && self.kernels.repay(rows) {
            true => {
                let sifted = self.limit.sift(&batches, memory.new_empty(), &self.kernels).await;
                self.kernels.unless_refused(sifted)?.flatten()
            }
            false => None,
        };
        self.kept = sifted.unwrap_or(batches);
        self.kept.reverse();
        let kept_rows: usize = self.kept.iter().map(RecordBatch::num_rows).sum();
        self.is_useful &= kept_rows * 2 <= rows;
        self.kept_memory = Some(memory);
        Ok(())
    }
}

impl Producer for Rounds {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.kept.pop() {
                return narrowed(&batch, &self.limit.schema).map(Some);
            }
            self.kept_memory = None;
            let Some(input) = &mut self.input else { return Ok(None) };
            let has_room = input.try_next().await?.map(|batch| self.held.push(batch));
            self.input.take_if(|_| has_room.is_none());
            if has_room != Some(true) || !self.is_useful {
                self.finish_round().await?;
            }
            give_way().await;
        }
    }
}

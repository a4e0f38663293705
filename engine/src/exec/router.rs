//! Chooses what runs each batch of a pipeline: stock operators, or which code.

use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use arcweld_ir::{Builder, Value};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};
use parking_lot::Mutex;

use super::joins::{BuildSides, JoinSizes};
use super::profile::Profile;
use super::screen::{Screen, Tests};
use super::{Assumptions, Eventually, Kernels, is_bounded};
use crate::backends::native_backends;
use crate::emit::{RowCounts, calls_row_by_row, emit};
use crate::operators::Sink;
use crate::operators::join::Table;
use crate::plan::Pipeline;
use crate::tiers::{Code, Threshold, Tier};
use crate::{BackendChoice, CodeCache, Settings};

/// A worker asks again after this many batches: often enough to take up faster code, and seldom enough to share
/// no cache line with the others.
const LEASE_BATCHES: usize = 16;

/// A pipeline is expected to go on for at most this many times as long as it has run, whatever the estimate says.
const MAX_EXTRAPOLATION: f64 = 4.0;

/// What a probe costs a stock join, with the copying of its output, in additions.
const PROBE_COST: usize = 24;

/// A pipeline's program under some assumptions, in one run.
pub struct Variant<S: Sink> {
    pub assumptions: Assumptions,
    pub code: Code,
    pub builders: Vec<Builder>,
    pub parameters: Vec<Value<'static>>,
    pub layout: S::Layout,
    pub counters_passed: Vec<usize>,
    calls_row_by_row: bool,
    /// Empty if the joins have [nominal](Pipeline::nominal_tables) ones.
    tables: Vec<Arc<Table>>,
    screen: OnceLock<Option<Arc<Screen>>>,
}

/// The right to run some batches on one executable, while the variant's assumptions hold.
pub struct Lease<S: Sink> {
    pub variant: Arc<Variant<S>>,
    pub tier: Tier,
    pub batches: usize,
}

/// What the workers of one run of a pipeline share.
pub struct Router<S: Sink> {
    pub pipeline: Arc<Pipeline>,
    pub context: Arc<TaskContext>,
    pub profile: Arc<Mutex<Profile>>,
    pub counts: RowCounts,
    sink: Arc<S>,
    settings: Settings,
    cache: Arc<CodeCache>,
    threshold: Threshold,
    estimate: OnceLock<usize>,
    /// They are built only when compiled code is chosen.
    tables: Eventually<Vec<Arc<Table>>>,
    first_lease: Once,
    state: Mutex<State<S>>,
}

struct State<S: Sink> {
    assumptions: Assumptions,
    /// The variant for those assumptions, once something has needed it.
    variant: Option<Arc<Variant<S>>>,
    routed_batches: usize,
    /// The rows that were routed one batch at a time, which is all of them until code is chosen.
    routed_rows: usize,
    /// Of those, the ones that the cache has been told of.
    reported_rows: usize,
    verdict: Verdict,
    compiled_rows: usize,
    compiled_time: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Undecided,
    Compile,
    CannotCompile,
}

impl<S: Sink> Router<S> {
    pub fn new(
        pipeline: &Arc<Pipeline>,
        sink: &Arc<S>,
        build_sides: &BuildSides,
        context: &Arc<TaskContext>,
        profile: &Arc<Mutex<Profile>>,
        counts: RowCounts,
    ) -> Result<Router<S>> {
        let mut settings = Settings::of(context.session_config().options());
        if sink.needs_code_to_fit() && is_bounded(context) {
            (settings.compile_threshold, settings.force_switch_batches) = (0, 0);
        }
        let cost =
            pipeline.expressions().iter().map(|expr| expr.cost() as usize).sum::<usize>() + sink.cost();
        let cost = cost + pipeline.joins.len() * PROBE_COST;
        let cache = CodeCache::of(context.session_config());
        let state = State {
            assumptions: Assumptions::new(pipeline, &**sink)?,
            variant: None,
            routed_batches: 0,
            routed_rows: 0,
            reported_rows: 0,
            verdict: Verdict::Undecided,
            compiled_rows: 0,
            compiled_time: Duration::ZERO,
        };
        Ok(Router {
            pipeline: pipeline.clone(),
            context: context.clone(),
            profile: profile.clone(),
            counts,
            sink: sink.clone(),
            threshold: Threshold::new(&settings, &cache, cost),
            cache,
            settings,
            estimate: OnceLock::new(),
            tables: build_sides.tables(pipeline.live_columns(&**sink), context),
            first_lease: Once::new(),
            state: Mutex::new(state),
        })
    }

    /// Code for this batch and some after it, or `None` if stock operators are to run it.
    pub async fn route(&self, batch: &RecordBatch, joins: JoinSizes) -> Option<Lease<S>> {
        let lease = self.lease(batch, joins).await.unwrap_or_else(|error| {
            self.state.lock().verdict = Verdict::CannotCompile;
            self.profile.lock().failure = Some(error.strip_backtrace());
            None
        });
        if lease.is_none() {
            self.record(BackendChoice::Off, 1, batch.num_rows());
        }
        lease
    }

    /// Whether a worker that has had code will never be sent to stock operators again, but by a failed compile.
    /// That lets go of the rows that they would need for a join.
    pub fn stays_on_code(&self) -> bool {
        !self.pipeline.joins.is_empty() && self.settings.force_switch_batches == 0
    }

    /// Counts a batch, and gives its number if code is to run it.
    fn admit(&self, batch: &RecordBatch, joins: JoinSizes) -> Result<Option<usize>> {
        let mut state = self.state.lock();
        // Batches for stock operators count too: their partial results must fit the last variant's state.
        if !state.assumptions.hold_for(batch.columns()) {
            state.assumptions.weaken_for(batch.columns());
            state.variant = None;
        }
        let number = state.routed_batches;
        let built_rows = if number == 0 { joins.build_rows } else { 0 };
        state.routed_batches += 1;
        let rows = batch.num_rows().saturating_mul(joins.fan_out).min(usize::MAX >> 16) + built_rows;
        state.routed_rows = state.routed_rows.saturating_add(rows);
        if state.verdict == Verdict::Undecided && self.repays_compile(&mut state, joins)? {
            state.verdict = Verdict::Compile;
        }
        Ok((state.verdict == Verdict::Compile).then_some(number))
    }

    async fn lease(&self, batch: &RecordBatch, joins: JoinSizes) -> Result<Option<Lease<S>>> {
        let Some(number) = self.admit(batch, joins)? else { return Ok(None) };
        self.tables.get().await?;
        let variant = self.last_variant()?;
        if variant.calls_row_by_row && self.threshold.is_set() {
            return not_impl_err!(
                "compiled code would call a function once for each match of a repeated key"
            );
        }
        self.first_lease
            .call_once(|| self.profile.lock().cache_hits += usize::from(variant.code.was_cached()));
        let turn = number.checked_div(self.settings.force_switch_batches);
        let can_meanwhile = self.threshold.is_set() && !self.stays_on_code();

        let (tier, batches) = match (self.settings.backend, turn) {
            (BackendChoice::Auto, Some(turn)) => {
                match native_backends().get(turn % (native_backends().len() + 1)) {
                    Some(choice) => (variant.code.tier_on(*choice), 1),
                    None => return Ok(None),
                }
            }
            // Stock operators get on with the query while another worker compiles.
            (BackendChoice::Auto, None) if can_meanwhile && variant.code.is_compiling() => {
                return Ok(None);
            }
            _ => (variant.code.tier(), LEASE_BATCHES),
        };
        self.profile.lock().compile_time += variant.code.take_compile_time();
        let tier = tier.map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Some(Lease { variant, tier, batches }))
    }

    fn repays_compile(&self, state: &mut State<S>, joins: JoinSizes) -> Result<bool> {
        let estimate = || self.estimate().saturating_mul(joins.fan_out).saturating_add(joins.build_rows);
        if !self.threshold.is_set() {
            return Ok(true);
        }
        if !self.threshold.repays_lookup(state.routed_rows, estimate) {
            return Ok(false);
        }
        let variant = self.variant(state)?;
        let all_rows = variant.code.count_stock_rows(state.routed_rows - state.reported_rows);
        state.reported_rows = state.routed_rows;
        let repays = variant.code.was_cached()
            || self.threshold.repays_compile(
                state.routed_rows,
                all_rows.saturating_sub(state.routed_rows),
                estimate,
            );
        if repays && !self.pipeline.joins.is_empty() {
            // A program with nominal tables is never compiled, so its count of rows tells later runs of the code.
            variant.code.count_stock_rows(self.threshold.break_even_rows().saturating_sub(all_rows));
        }
        Ok(repays)
    }

    /// The source's rows as the planner guessed them, or 0.
    fn estimate(&self) -> usize {
        *self.estimate.get_or_init(|| {
            let statistics = StatisticsContext::new()
                .compute(self.pipeline.planned_source.as_ref(), &StatisticsArgs::new());
            statistics.ok().and_then(|statistics| statistics.num_rows.get_value().copied()).unwrap_or(0)
        })
    }

    fn variant(&self, state: &mut State<S>) -> Result<Arc<Variant<S>>> {
        let tables = self.tables.peek().unwrap_or_default();
        if let Some(variant) = state.variant.as_ref().filter(|variant| variant.tables.len() == tables.len()) {
            return Ok(variant.clone());
        }
        let probed =
            if tables.is_empty() { self.pipeline.nominal_tables(&*self.sink) } else { tables.clone() };
        let emitted = emit(&self.pipeline, &*self.sink, &state.assumptions, &probed, self.counts)?;
        let calls_row_by_row = !tables.is_empty() && calls_row_by_row(&emitted.program);
        let variant = Variant {
            assumptions: state.assumptions.clone(),
            builders: emitted.program.states().into_iter().cloned().collect(),
            parameters: emitted.values()?,
            code: Code::in_cache(&self.cache, emitted.program, &self.settings),
            layout: emitted.layout,
            calls_row_by_row,
            counters_passed: emitted.counters_passed,
            tables,
            screen: OnceLock::new(),
        };
        Ok(state.variant.insert(Arc::new(variant)).clone())
    }

    /// The variant whose assumptions hold for all batches so far.
    pub fn last_variant(&self) -> Result<Arc<Variant<S>>> {
        self.variant(&mut self.state.lock())
    }

    /// The screen for the variant that workers run, if they run one.
    pub fn screen(&self) -> Option<Arc<Screen>> {
        let state = self.state.lock();
        let variant = state.variant.clone().filter(|variant| {
            state.verdict == Verdict::Compile && variant.tables.len() == self.pipeline.joins.len()
        })?;
        drop(state);
        let compile =
            || Tests::of(&self.pipeline)?.compile(&variant.assumptions, &variant.tables, &self.kernels());
        variant.screen.get_or_init(|| compile().map(Arc::new)).clone()
    }

    pub fn kernels(&self) -> Kernels {
        Kernels::new(&self.context, &self.profile)
    }

    /// Takes note of what a worker has run under a lease, and asks for faster code if the rest would repay it.
    pub fn report(&self, lease: &Lease<S>, usage: Usage) {
        self.record(lease.tier.choice, usage.batches, usage.rows);
        self.profile.lock().run_time += usage.time;
        let mut state = self.state.lock();
        state.compiled_rows += usage.rows;
        state.compiled_time += usage.time;
        let (rows, time) = (state.compiled_rows, state.compiled_time);
        drop(state);
        lease.variant.code.ran(usage.time);
        if usage.batches == LEASE_BATCHES && lease.variant.code.can_promote() {
            // With no estimate, or past it, the best guess is that half is done.
            let rows_left = self.estimate().checked_sub(rows).unwrap_or(rows);
            let times_as_long = (rows_left as f64 / rows as f64).min(MAX_EXTRAPOLATION);
            lease.variant.code.expect(time.mul_f64(times_as_long));
        }
    }

    fn record(&self, choice: BackendChoice, batches: usize, rows: usize) {
        self.cache.count(|counters| counters.add_batches(choice, batches));
        self.profile.lock().add_input(choice, rows);
    }
}

/// What a worker has run under one lease.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub batches: usize,
    pub rows: usize,
    pub time: Duration,
}

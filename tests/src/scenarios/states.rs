//! Steps, pauses, and the states that outlive them.

use std::collections::BTreeMap;

use arcweld_ir::{
    Backend, Batch, Cursor, Executable, Partition, Program, Progress, State, StepLimits, Value,
};

use super::{compile, parse};

type States = Vec<Box<dyn State>>;

const SUM_BY_KEY: &str =
    "|s: dictmerger[i64, i64, +], ks: vec[i64], vs: vec[i64]| for(zip(ks, vs), s, |b, i, x| merge(b, x))";

fn new_states(backend: &dyn Backend, program: &Program) -> States {
    program.states().into_iter().map(|builder| backend.new_state(builder).expect("a state")).collect()
}

fn step_all(executable: &dyn Executable, states: &mut States, arguments: &[Value<'_>]) {
    let progress = executable.step(states, arguments, &mut Cursor::default(), StepLimits::NONE);
    assert_eq!(progress.expect("a step"), Progress::Done);
}

fn drain(state: &mut dyn State, partition: Partition, max_rows: usize) -> Vec<Batch<'static>> {
    let batches: Vec<_> = std::iter::from_fn(|| state.drain(partition, max_rows).expect("a drain")).collect();
    assert!(batches.iter().all(|batch| batch.rows <= max_rows), "a batch has more than {max_rows} rows");
    batches
}

/// The rows of batches that have two columns of `i64`.
fn pairs(batches: &[Batch<'_>]) -> Vec<(i64, i64)> {
    let mut pairs = Vec::new();
    for batch in batches {
        let [left, right] =
            [0, 1].map(|index| batch.columns[index].as_slice::<i64>().expect("aligned numbers"));
        pairs.extend(left.iter().copied().zip(right.iter().copied()));
    }
    pairs
}

/// A probe in which one row has thousands of matches pauses among them, and loses and repeats none.
pub fn join_resumes_on_full_output(backend: &dyn Backend) {
    const OUTPUT_ROWS: usize = 100;
    let build = parse("|s: groupmerger[i64, i64], ks: vec[i64]| for(ks, s, |b, i, k| merge(b, {k, i}))");
    let probe = parse(
        "|s: batcher[{i64, i64}], table: dict[i64, vec[i64]], ks: vec[i64]|
           for(ks, s, |b, row, k|
             let found = optlookup(table, k);
             if(found.$0, for(found.$1, b, |out, j, other| merge(out, {row, other})), b))",
    );
    let build_keys: Vec<i64> = (0..6000).map(|row| if row % 4 == 0 { row % 50 } else { 7 }).collect();
    let probe_keys: Vec<i64> = (0..130).map(|row| row % 60).collect();
    let mut expected = Vec::new();
    for (row, key) in (0..).zip(&probe_keys) {
        expected.extend((0..).zip(&build_keys).filter(|other| other.1 == key).map(|(other, _)| (row, other)));
    }

    for (builder, prober) in compile(backend, &build).iter().zip(compile(backend, &probe)) {
        let mut tables = new_states(backend, &build);
        step_all(&**builder, &mut tables, &[build_keys[..].into()]);
        let arguments = [tables.remove(0).freeze().expect("a table"), probe_keys[..].into()];
        let (mut states, mut cursor) = (new_states(backend, &probe), Cursor::default());
        let limits = StepLimits { output_rows: OUTPUT_ROWS, ..StepLimits::NONE };
        let (mut joined, mut pauses_among_matches) = (Vec::new(), 0);
        loop {
            let progress = prober.step(&mut states, &arguments, &mut cursor, limits).expect("a step");
            let rows = pairs(&drain(&mut *states[0], Partition::ALL, usize::MAX));
            assert!(rows.len() <= OUTPUT_ROWS + StepLimits::BLOCK_ROWS, "a step made {} rows", rows.len());
            joined.extend_from_slice(&rows);
            if progress == Progress::Done {
                break;
            }
            assert_eq!((progress, rows.len() >= OUTPUT_ROWS), (Progress::OutputFull, true));
            assert!(joined.len() <= expected.len(), "the probe repeats rows");
            pauses_among_matches += usize::from(cursor.0.get(1).is_some_and(|turn| *turn > 0));
        }
        assert!(pauses_among_matches > 0, "the probe never paused in its inner loop");
        assert!(joined == expected, "the probe made other rows than a nested loop does");
    }
}

/// Workers' groups, drained by partition and absorbed, give each key its whole sum in just one partition.
pub fn groups_drain_and_absorb_by_partition(backend: &dyn Backend) {
    const PARTITIONS: usize = 5;
    let program = parse(SUM_BY_KEY);
    for executable in compile(backend, &program) {
        let mut totals: States = (0..PARTITIONS).flat_map(|_| new_states(backend, &program)).collect();
        let mut expected = BTreeMap::new();
        // The workers' tables differ in size, which must not change where a key goes.
        for distinct in [10, 700, 3000] {
            let (keys, values): (Vec<i64>, Vec<i64>) = (0..4000).map(|row| (row * 7 % distinct, row)).unzip();
            keys.iter().zip(&values).for_each(|(key, value)| *expected.entry(*key).or_insert(0) += value);
            let mut states = new_states(backend, &program);
            step_all(&*executable, &mut states, &[keys.into(), values.into()]);
            for (index, total) in totals.iter_mut().enumerate() {
                let batches = drain(&mut *states[0], Partition { index, count: PARTITIONS }, 64);
                batches.iter().for_each(|batch| total.absorb(batch).expect("an absorb"));
            }
            assert!(drain(&mut *states[0], Partition::ALL, 64).is_empty(), "rows are in no partition");
        }
        let shares: Vec<_> =
            totals.iter_mut().map(|total| pairs(&drain(&mut **total, Partition::ALL, 500))).collect();
        assert!(
            shares.iter().all(|share| share.len() > expected.len() / PARTITIONS / 2),
            "the partitions are uneven"
        );
        let mut groups = shares.concat();
        groups.sort_unstable();
        assert!(groups.into_iter().eq(expected), "a key is missing, split or has a wrong sum");
    }
}

/// Groups keep their sums when they are scattered between steps and gathered, or yielded from state to state.
pub fn groups_move_between_states(backend: &dyn Backend) {
    const PARTITIONS: usize = 4;
    let program = parse(SUM_BY_KEY);
    let [_, executable] = compile(backend, &program);
    let mut expected = BTreeMap::new();
    let mut step = |states: &mut States, keys: Vec<i64>| {
        let values: Vec<i64> = (0..keys.len() as i64).collect();
        keys.iter().zip(&values).for_each(|(key, value)| *expected.entry(*key).or_insert(0) += value);
        step_all(&*executable, states, &[keys.into(), values.into()]);
    };
    let mut totals: States = (0..PARTITIONS).flat_map(|_| new_states(backend, &program)).collect();
    let mut states = new_states(backend, &program);
    // Keys that are new, then keys that repeat at once, and then few keys.
    for (round, run) in (0..).zip([1, 1, 3, 3, 3, 3, 2000]) {
        step(&mut states, (0..15_000).map(|row| (round * 4000 + row / run) * 1009).collect());
        if round % 5 == 0 {
            for (total, parcel) in totals.iter_mut().zip(states[0].scatter(PARTITIONS).expect("parcels")) {
                total.gather(vec![parcel]).expect("a gather");
            }
        }
    }
    for total in &mut totals {
        states[0].yield_to(&mut **total).expect("a yield");
    }
    totals.append(&mut states);
    let shares = totals.iter_mut().flat_map(|total| pairs(&drain(&mut **total, Partition::ALL, 500)));
    // A state may yield all its rows at once, to one that does not have their keys.
    let mut groups = BTreeMap::new();
    shares.for_each(|(key, sum)| *groups.entry(key).or_insert(0) += sum);
    assert!(groups == expected, "a key is missing or has a wrong sum");
}

/// A growing table pauses its step, gives its memory back when drained, and goes on where it stopped.
pub fn step_pauses_for_memory(backend: &dyn Backend) {
    const LIMIT_BYTES: usize = 256 << 10;
    let program = parse(SUM_BY_KEY);
    let keys: Vec<i64> = (0..40_000).collect();
    for executable in compile(backend, &program) {
        let (mut states, mut cursor) = (new_states(backend, &program), Cursor::default());
        let limits = StepLimits { state_bytes: LIMIT_BYTES, ..StepLimits::NONE };
        let arguments = [keys[..].into(), keys[..].into()];
        let mut spilled = Vec::new();
        while executable.step(&mut states, &arguments, &mut cursor, limits).expect("a step") != Progress::Done
        {
            assert!(states[0].bytes() > LIMIT_BYTES, "it paused under the limit");
            spilled.extend(drain(&mut *states[0], Partition::ALL, 8192));
            assert!(states[0].bytes() <= LIMIT_BYTES, "a drained state holds {} bytes", states[0].bytes());
        }
        assert!(!spilled.is_empty(), "it never paused");
        spilled.extend(drain(&mut *states[0], Partition::ALL, 8192));
        let mut groups = pairs(&spilled);
        groups.sort_unstable();
        assert!(groups.into_iter().eq(keys.iter().map(|key| (*key, *key))), "a row is lost or repeated");
    }
}

/// A merger has one row, in partition 0, even if nothing was merged.
pub fn merger_drains_once_after_each_step(backend: &dyn Backend) {
    let program =
        parse("|s: merger[{i64, i64}, {+, max}], xs: vec[i64]| for(xs, s, |b, i, x| merge(b, {x, x}))");
    for executable in compile(backend, &program) {
        let mut states = new_states(backend, &program);
        let rows =
            |states: &mut States, index| pairs(&drain(&mut *states[0], Partition { index, count: 2 }, 10));
        assert_eq!(rows(&mut states, 0), [(0, i64::MIN)]);
        assert_eq!(rows(&mut states, 0), []);
        step_all(&*executable, &mut states, &[vec![3i64, 4].into()]);
        assert_eq!(rows(&mut states, 1), []);
        step_all(&*executable, &mut states, &[vec![1i64].into()]);
        assert_eq!(rows(&mut states, 0), [(8, 4)]);
    }
}

/// After a partial drain, more rows can be merged, and `freeze` gives just those that are left.
pub fn freeze_keeps_undrained_rows(backend: &dyn Backend) {
    let program = parse(
        "|s: {batcher[i64], dictmerger[i64, i64, +]}, xs: vec[i64]|
           for(xs, s, |b, i, x| {merge(b.$0, x), merge(b.$1, {x, 1L})})",
    );
    for executable in compile(backend, &program) {
        let mut states = new_states(backend, &program);
        step_all(&*executable, &mut states, &[(0..10i64).collect::<Vec<_>>().into()]);
        let [first_rows, some_groups] =
            [0, 1].map(|index| states[index].drain(Partition::ALL, 4).expect("a drain").expect("rows"));
        step_all(&*executable, &mut states, &[(0..10i64).collect::<Vec<_>>().into()]);
        let frozen: Vec<_> = states.into_iter().map(|state| state.freeze().expect("a result")).collect();

        assert_eq!(frozen[0], (first_rows.rows as i64..10).chain(0..10).collect::<Vec<_>>().into());
        let drained = pairs(&[some_groups]);
        let count = |key| if drained.contains(&(key, 1)) { 1i64 } else { 2 };
        assert_eq!(frozen[1], Value::dict((0..10i64).map(|key| (key.into(), count(key).into()))));
    }
}

//! The programs, and the data that they run on.

use std::hint::black_box;

use arcweld_ir::{Column, Layout, RunError, Value};

use crate::{RUNS, by_hand, timed};

const MAP_FILTER_SUM: &str = "|numbers: vec[i64], least: i64|
    sum(filter(map(numbers, |x| x * 3L + 1L), |x| x > least))";

const DOT: &str = "|xs: vec[f64], ys: vec[f64]| sum(map(zip(xs, ys), |x| x.$0 * x.$1))";

const HISTOGRAM: &str = "|numbers: vec[i64], zeros: vec[i64]|
    result(for(numbers, vecmerger[i64, +](zeros), |b, i, x| merge(b, {x >> 20L, 1L})))";

const WORD_COUNT: &str = "|words: column[str, offsets32]|
    result(for(words, dictmerger[str, i64, +], |b, i, word| merge(b, {word, 1L})))";

const BLACK_SCHOLES: &str = "macro normal(x) = 0.5 + 0.5 * erf(x * 0.7071067811865476);
    |spots: vec[f64], strikes: vec[f64], years: vec[f64], rate: f64, volatility: f64|
    map(zip(spots, strikes, years), |x|
        let spread = volatility * sqrt(x.$2);
        let d1 = (log(x.$0 / x.$1) + (rate + 0.5 * volatility * volatility) * x.$2) / spread;
        x.$0 * normal(d1) - x.$1 * exp(-rate * x.$2) * normal(d1 - spread))";

const SORT: &str = "|numbers: vec[i64]| sort(numbers, |x, y| compare(x, y))";

/// Numbers are below 2^30, so about half pass the filter, and `x >> 20` is one of these bins.
const LEAST: i64 = 3 << 29;
const BINS: usize = 1 << 10;
const VOCABULARY: usize = 50_000;
const RATE: f64 = 0.02;
const VOLATILITY: f64 = 0.3;

/// Gives the answer of the loop written by hand, and its time in milliseconds.
type ByHand<'a> = Box<dyn Fn() -> (Value<'static>, f64) + 'a>;

pub struct Case<'a> {
    pub name: &'static str,
    pub text: &'static str,
    pub arguments: Vec<Value<'a>>,
    pub by_hand: ByHand<'a>,
}

fn timing<'a, T>(job: impl Fn() -> T + 'a, answer: impl Fn(T) -> Value<'static> + 'a) -> ByHand<'a> {
    Box::new(move || {
        let (result, time) = timed(RUNS, &job);
        (answer(result), time)
    })
}

pub struct Data {
    numbers: Vec<i64>,
    spots: Vec<f64>,
    strikes: Vec<f64>,
    years: Vec<f64>,
    text: Vec<u8>,
    offsets: Vec<i32>,
}

impl Data {
    pub fn generate(count: usize) -> Data {
        let mut state = 1u64;
        let mut between = |low: f64, high: f64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            low + (high - low) * (state >> 11) as f64 / (1u64 << 53) as f64
        };
        let vocabulary: Vec<Vec<u8>> = (0..VOCABULARY)
            .map(|_| (0..between(2.0, 15.0) as usize).map(|_| b'a' + between(0.0, 26.0) as u8).collect())
            .collect();
        let (mut text, mut offsets) = (Vec::new(), vec![0]);
        for _ in 0..count {
            // A word's frequency falls with its rank, as in prose.
            let rank = (VOCABULARY as f64).powf(between(0.0, 1.0)) as usize;
            text.extend(&vocabulary[rank - 1]);
            offsets.push(text.len() as i32);
        }
        let numbers = (0..count).map(|_| between(0.0, f64::from(1 << 30)) as i64).collect();
        let [spots, strikes, years] = [(50.0, 150.0), (50.0, 150.0), (0.1, 3.0)]
            .map(|(low, high)| (0..count).map(|_| between(low, high)).collect());
        Data { numbers, spots, strikes, years, text, offsets }
    }

    pub fn cases(&self) -> Result<Vec<Case<'_>>, RunError> {
        let Data { numbers, spots, strikes, years, text, offsets } = self;
        let words =
            Column::new(Layout::Offsets32(text[..].into()), offsets[..].into(), 0, offsets.len() - 1)?;
        Ok(vec![
            Case {
                name: "map-filter-sum",
                text: MAP_FILTER_SUM,
                arguments: vec![numbers.into(), LEAST.into()],
                by_hand: timing(
                    || by_hand::map_filter_sum(black_box(numbers), black_box(LEAST)),
                    Value::from,
                ),
            },
            Case {
                name: "dot",
                text: DOT,
                arguments: vec![spots.into(), strikes.into()],
                by_hand: timing(|| by_hand::dot(black_box(spots), strikes), Value::from),
            },
            Case {
                name: "histogram",
                text: HISTOGRAM,
                arguments: vec![numbers.into(), vec![0i64; BINS].into()],
                by_hand: timing(|| by_hand::histogram(numbers, black_box(BINS)), Value::from),
            },
            Case {
                name: "word-count",
                text: WORD_COUNT,
                arguments: vec![words.into()],
                by_hand: timing(
                    || by_hand::word_count(text, offsets),
                    |counts| {
                        Value::dict(counts.into_iter().map(|(word, n)| (Value::Str(word.into()), n.into())))
                    },
                ),
            },
            Case {
                name: "black-scholes",
                text: BLACK_SCHOLES,
                arguments: vec![spots.into(), strikes.into(), years.into(), RATE.into(), VOLATILITY.into()],
                by_hand: timing(
                    || by_hand::black_scholes(spots, strikes, years, black_box(RATE), black_box(VOLATILITY)),
                    Value::from,
                ),
            },
            Case {
                name: "sort",
                text: SORT,
                arguments: vec![numbers.into()],
                by_hand: timing(|| by_hand::sort(numbers), Value::from),
            },
        ])
    }
}

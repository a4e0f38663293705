//! Random choices that are written down, so that a case can be shrunk by editing them.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

enum Source {
    Seeded { rng: fastrand::Rng, swarm: u64 },
    Replayed(std::vec::IntoIter<usize>),
}

/// The first of any options is the simplest.
pub struct Dice {
    source: Source,
    tape: Vec<usize>,
    /// The stretches of the tape that each made one part of the case.
    parts: Vec<Range<usize>>,
    pub offered: BTreeSet<&'static str>,
    pub chosen: BTreeSet<&'static str>,
}

impl Dice {
    pub fn seeded(seed: u64) -> Dice {
        let mut rng = fastrand::Rng::with_seed(seed);
        Dice::new(Source::Seeded { swarm: rng.u64(..), rng })
    }

    pub fn replaying(tape: Vec<usize>) -> Dice {
        Dice::new(Source::Replayed(tape.into_iter()))
    }

    fn new(source: Source) -> Dice {
        Dice { source, tape: vec![], parts: vec![], offered: BTreeSet::new(), chosen: BTreeSet::new() }
    }

    fn roll(&mut self, bound: usize, fresh: impl FnOnce(&mut fastrand::Rng, u64) -> usize) -> usize {
        let choice = match &mut self.source {
            Source::Seeded { rng, swarm } => fresh(rng, *swarm),
            Source::Replayed(tape) => tape.next().unwrap_or(0) % bound,
        };
        self.tape.push(choice);
        choice
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.roll(bound, |rng, _| rng.usize(..bound))
    }

    /// True with this chance, in percent.
    pub fn chance(&mut self, percent: usize) -> bool {
        self.roll(2, |rng, _| usize::from(rng.usize(..100) < percent)) == 1
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// One of some named options. Each seed switches a third of all names off.
    pub fn named<T: Clone>(&mut self, options: &[(&'static str, T)]) -> (&'static str, T) {
        let choice = self.roll(options.len(), |rng, swarm| {
            let is_on = |index: &usize| {
                let mut hasher = DefaultHasher::new();
                (swarm, options[*index].0).hash(&mut hasher);
                !hasher.finish().is_multiple_of(3)
            };
            rng.choice((0..options.len()).filter(is_on).collect::<Vec<_>>())
                .unwrap_or_else(|| rng.usize(..options.len()))
        });
        self.offered.extend(options.iter().map(|option| option.0));
        self.chosen.insert(options[choice].0);
        options[choice].clone()
    }

    pub fn construct(&mut self, names: &[&'static str]) -> &'static str {
        self.named(&names.iter().map(|name| (*name, ())).collect::<Vec<_>>()).0
    }

    pub fn position(&self) -> usize {
        self.tape.len()
    }

    pub fn end_part(&mut self, start: usize) {
        self.parts.push(start..self.tape.len());
    }

    /// Tapes that may give a smaller case: with a part in place of one around it, without a part, or with a
    /// simpler choice.
    pub fn simpler_tapes(&self) -> Vec<Vec<usize>> {
        let with = |part: &Range<usize>, choices: &[usize]| {
            [&self.tape[..part.start], choices, &self.tape[part.end..]].concat()
        };
        let mut tapes = vec![];
        for outer in self.parts.iter().rev() {
            let inner = self.parts.iter().filter(|inner| outer.start < inner.start && inner.end <= outer.end);
            let large = inner.filter(|inner| inner.len() >= 10);
            tapes.extend(large.map(|inner| with(outer, &self.tape[inner.clone()])));
            tapes.push(with(outer, &[]));
        }
        for (at, choice) in self.tape.iter().enumerate().filter(|(_, choice)| **choice > 0) {
            tapes.extend([0, choice / 2].map(|simpler| with(&(at..at + 1), &[simpler])));
        }
        tapes.dedup();
        tapes
    }
}

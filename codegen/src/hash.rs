//! The hash of dictionary keys, written once for compiled code and for the runtime, which share tables.

/// Arithmetic on 64-bit words: done at once by the runtime, and emitted by the lowering.
pub(crate) trait Words {
    type Word: Copy;

    fn constant(&self, value: u64) -> Self::Word;
    fn xor(&self, a: Self::Word, b: Self::Word) -> Self::Word;
    fn shift_left(&self, a: Self::Word, bits: u32) -> Self::Word;
    /// The two halves of the 128-bit product, xored.
    fn folded_multiply(&self, a: Self::Word, b: Self::Word) -> Self::Word;
}

/// The first fractional bits of pi and of the golden ratio.
const SEEDS: [u64; 2] = [0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15];

/// Packs the pieces of a key into words, and mixes two words with each multiplication.
pub(crate) struct KeyHasher<'a, W: Words> {
    words: &'a W,
    hash: W::Word,
    pair: [W::Word; 2],
    used_bits: u32,
}

impl<'a, W: Words> KeyHasher<'a, W> {
    pub fn new(words: &'a W) -> Self {
        KeyHasher {
            words,
            hash: words.constant(0),
            pair: SEEDS.map(|seed| words.constant(seed)),
            used_bits: 0,
        }
    }

    /// Adds a word of which only the low `bits` can be set.
    pub fn push(&mut self, piece: W::Word, bits: u32) {
        if self.used_bits % 64 + bits > 64 {
            self.used_bits = self.used_bits.next_multiple_of(64);
        }
        if self.used_bits == 128 {
            *self = KeyHasher { hash: self.finish(), ..KeyHasher::new(self.words) };
        }
        let word = &mut self.pair[self.used_bits as usize / 64];
        *word = self.words.xor(*word, self.words.shift_left(piece, self.used_bits % 64));
        self.used_bits += bits;
    }

    pub fn finish(&self) -> W::Word {
        self.words.folded_multiply(self.words.xor(self.pair[0], self.hash), self.pair[1])
    }
}

/// The hash of a key that is one integer, extended to a word.
pub(crate) fn hash_word<W: Words>(words: &W, word: W::Word) -> W::Word {
    let mut hasher = KeyHasher::new(words);
    hasher.push(word, 64);
    hasher.finish()
}

/// Words that are plain numbers.
pub(crate) struct Eager;

impl Words for Eager {
    type Word = u64;

    fn constant(&self, value: u64) -> u64 {
        value
    }

    fn xor(&self, a: u64, b: u64) -> u64 {
        a ^ b
    }

    fn shift_left(&self, a: u64, bits: u32) -> u64 {
        a << bits
    }

    fn folded_multiply(&self, a: u64, b: u64) -> u64 {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    }
}

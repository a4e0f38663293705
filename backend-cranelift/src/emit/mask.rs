//! Masks. Each stays in the form that made it until an instruction needs another, so that validity bits are
//! combined as bits, and a comparison of 64-bit lanes selects 64-bit lanes with no shuffle.

use arcweld_codegen::ssa::{Binary, Lane};
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

use super::held::{Held, vector_type};
use super::{Emitter, LANES};

const ALL_LANES: i64 = 0b1111;

/// For each pattern of four bits, its mask as `WORDS` words of 32 bits.
#[repr(align(32))]
struct Masks<const WORDS: usize>([[i32; WORDS]; 16]);

impl<const WORDS: usize> Masks<WORDS> {
    const fn new() -> Self {
        let mut masks = [[0; WORDS]; 16];
        let mut index = 0;
        while index < 16 * WORDS {
            let (pattern, word) = (index / WORDS, index % WORDS);
            masks[pattern][word] = -((pattern >> (word * 4 / WORDS)) as i32 & 1);
            index += 1;
        }
        Masks(masks)
    }
}

static NARROW_MASKS: Masks<4> = Masks::new();
static WIDE_MASKS: Masks<8> = Masks::new();

impl Emitter<'_> {
    /// A load from a table is quicker than a broadcast, an `and` and a comparison.
    fn look_up<const WORDS: usize>(&mut self, lane: Lane, masks: &'static Masks<WORDS>, bits: Value) -> Held {
        let table = self.ins().iconst(I64, masks.0.as_ptr() as i64);
        let pattern = self.ins().band_imm_u(bits, ALL_LANES);
        let offset = self.ins().imul_imm_u(pattern, size_of::<[i32; WORDS]>() as i64);
        let address = self.ins().iadd(table, offset);
        let constant = MemFlagsData::trusted().with_readonly(true).with_can_move(true);
        Held::build(lane.times(LANES), |half| {
            self.ins().load(vector_type(lane), constant, address, 16 * i32::from(half))
        })
    }

    /// The mask as an `i32x4`.
    pub(super) fn narrow_mask(&mut self, mask: Held) -> Value {
        match mask {
            Held::One(narrow) => narrow,
            Held::Two(..) => self.low_halves(mask),
            Held::Bits(bits) => self.look_up(Lane::I32, &NARROW_MASKS, bits).low(),
        }
    }

    /// The mask as two `i64x2`.
    fn wide_mask(&mut self, mask: Held) -> Held {
        match mask {
            Held::One(narrow) => Held::Two(
                self.shuffle(I64X2, narrow, narrow, [0, 0, 1, 1]),
                self.shuffle(I64X2, narrow, narrow, [2, 2, 3, 3]),
            ),
            Held::Two(..) => mask,
            Held::Bits(bits) => self.look_up(Lane::I64, &WIDE_MASKS, bits),
        }
    }

    /// The mask, held as a vector of `lane` is.
    pub(super) fn mask_for(&mut self, lane: Lane, mask: Held) -> Held {
        if lane.bits() == 64 { self.wide_mask(mask) } else { Held::One(self.narrow_mask(mask)) }
    }

    /// The mask as the low bits of an `i64`, whose other bits are zero.
    pub(super) fn mask_bits(&mut self, mask: Held) -> Value {
        if let Held::Bits(bits) = mask {
            return self.ins().band_imm_u(bits, ALL_LANES);
        }
        let narrow = self.narrow_mask(mask);
        self.ins().vhigh_bits(I64, narrow)
    }

    pub(super) fn mask_of(&mut self, booleans: [Value; 4]) -> Held {
        let mut bits = self.ins().iconst(I64, 0);
        for (n, boolean) in (0..).zip(booleans) {
            let bit = self.ins().uextend(I64, boolean);
            let bit = self.ins().ishl_imm_u(bit, n as i64);
            bits = self.ins().bor(bits, bit);
        }
        Held::Bits(bits)
    }

    pub(super) fn mask_not(&mut self, mask: Held) -> Held {
        self.map(mask, |this, register| this.ins().bnot(register))
    }

    pub(super) fn mask_logic(&mut self, op: Binary, a: Held, b: Held) -> Held {
        let (a, b) = match (a, b) {
            (Held::Bits(_), Held::Bits(_)) => (a, b),
            (Held::One(_), _) | (_, Held::One(_)) => {
                (self.mask_for(Lane::I32, a), self.mask_for(Lane::I32, b))
            }
            _ => (self.wide_mask(a), self.wide_mask(b)),
        };
        self.zip(a, b, |this, a, b| this.binary(op, a, b))
    }

    pub(super) fn mask_select(&mut self, condition: Held, a: Held, b: Held) -> Held {
        let differences = self.mask_logic(Binary::Xor, a, b);
        let flips = self.mask_logic(Binary::And, condition, differences);
        self.mask_logic(Binary::Xor, b, flips)
    }
}

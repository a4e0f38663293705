//! Masks. Each stays in the form that made it until an instruction needs another, so that validity bits are
//! combined as bits, and a comparison of 64-bit lanes selects 64-bit lanes with no shuffle.

use arcweld_codegen::ssa::{Binary, Lane};
use cranelift_codegen::ir::types::{I32X4, I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};

use super::Emitter;
use super::held::Held;

const ALL_LANES: i64 = 0b1111;

/// For each pattern of bits, a mask of 128 bits.
#[repr(align(16))]
struct Masks<const PATTERNS: usize>([[i32; 4]; PATTERNS]);

impl<const PATTERNS: usize> Masks<PATTERNS> {
    const fn new() -> Self {
        let words_per_lane = 4 / PATTERNS.ilog2() as usize;
        let mut masks = [[0; 4]; PATTERNS];
        let mut index = 0;
        while index < PATTERNS * 4 {
            let (pattern, word) = (index / 4, index % 4);
            masks[pattern][word] = -((pattern >> (word / words_per_lane)) as i32 & 1);
            index += 1;
        }
        Masks(masks)
    }
}

static MASKS_OF_4_LANES: Masks<16> = Masks::new();
static MASKS_OF_2_LANES: Masks<4> = Masks::new();

impl Emitter<'_> {
    /// One load from a table is quicker than a broadcast, an `and` and a comparison.
    fn look_up(&mut self, ty: Type, masks: &'static [[i32; 4]], bits: Value) -> Value {
        let table = self.ins().iconst(I64, masks.as_ptr() as i64);
        let pattern = self.ins().band_imm_u(bits, masks.len() as i64 - 1);
        let offset = self.ins().imul_imm_u(pattern, i64::from(ty.bytes()));
        let address = self.ins().iadd(table, offset);
        self.ins().load(ty, MemFlagsData::trusted().with_readonly().with_can_move(), address, 0)
    }

    /// The mask as an `i32x4`.
    pub(super) fn narrow_mask(&mut self, mask: Held) -> Value {
        match mask {
            Held::One(narrow) => narrow,
            Held::Two(..) => self.low_halves(mask),
            Held::Bits(bits) => self.look_up(I32X4, &MASKS_OF_4_LANES.0, bits),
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
            Held::Bits(low) => {
                let high = self.ins().ushr_imm_u(low, 2);
                self.map(Held::Two(low, high), |this, bits| this.look_up(I64X2, &MASKS_OF_2_LANES.0, bits))
            }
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

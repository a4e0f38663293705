//! Estimates of how many values are distinct: HyperLogLog (Flajolet et al., 2007).

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::common::hash_utils::{HLL_RANDOM_STATE, create_hashes};

/// The standard error is 1.04 over the square root of the count of registers: about 3%.
const INDEX_BITS: u32 = 10;
const REGISTERS: usize = 1 << INDEX_BITS;

/// Each register has the longest run of zeros, plus one, among the hashes that fell to it.
#[derive(Clone)]
pub struct Sketch([u8; REGISTERS]);

impl Default for Sketch {
    fn default() -> Sketch {
        Sketch([0; REGISTERS])
    }
}

impl Sketch {
    /// The sketch of the values that are not NULL.
    pub fn of(array: &ArrayRef) -> Result<Sketch> {
        let mut hashes = vec![0; array.len()];
        create_hashes([array], &HLL_RANDOM_STATE, &mut hashes)?;
        let mut sketch = Sketch::default();
        let mut add = |row: usize| {
            let register = &mut sketch.0[hashes[row] as usize % REGISTERS];
            *register = (*register).max(hashes[row].leading_zeros() as u8 + 1);
        };
        match array.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(&mut add),
            None => (0..array.len()).for_each(&mut add),
        }
        Ok(sketch)
    }

    pub fn merge(&mut self, other: &Sketch) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }

    pub fn estimate(&self) -> usize {
        let registers = REGISTERS as f64;
        let harmonic: f64 = self.0.iter().map(|rank| 0.5f64.powi(i32::from(*rank))).sum();
        let raw = 0.7213 / (1.0 + 1.079 / registers) * registers * registers / harmonic;
        let empty = self.0.iter().filter(|rank| **rank == 0).count();
        // Few values are better counted by the registers that they leave empty.
        let is_sparse = raw <= 2.5 * registers && empty > 0;
        (if is_sparse { registers * (registers / empty as f64).ln() } else { raw }).round() as usize
    }
}

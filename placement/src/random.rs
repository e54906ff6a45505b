//! The random choices of the searches. The seed is fixed, so a problem always gets the same answer.

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

const SEED: u64 = 1;

pub(crate) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub(crate) fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(SEED))
    }

    /// A number from 0 up to, but not including, `bound`.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        // Scaling 32 random bits needs no division, and its bias is too small to matter here.
        ((u64::from(self.0.next_u32()) * bound as u64) >> u32::BITS) as usize
    }

    /// True once in `times`, on average.
    pub(crate) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// True with a chance of so many percent.
    pub(crate) fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// A draw from the exponential distribution of mean 1. Times the temperature, it is how much
    /// worse the Metropolis rule lets a step make things.
    pub(crate) fn exponential(&mut self) -> f64 {
        const OUTCOMES: f64 = (1u64 << u32::BITS) as f64;
        let above_zero = (f64::from(self.0.next_u32()) + 1.0) / OUTCOMES;
        -above_zero.ln()
    }
}

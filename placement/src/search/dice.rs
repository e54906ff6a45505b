//! The search's random choices, from a fixed seed.

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

pub(super) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub(super) fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(1))
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        ((u64::from(self.0.next_u32()) * bound as u64) >> 32) as usize
    }

    pub(super) fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// How much worse a step may make things, at a temperature of 1.
    pub(super) fn allowance(&mut self) -> f64 {
        -((f64::from(self.0.next_u32()) + 1.0) / 4_294_967_296.0).ln()
    }
}

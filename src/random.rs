//! Seeded randomness, for the simulator and for property tests.

/// A SplitMix64 generator.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    /// A number of up to `bits` bits, each length as likely as any other.
    pub fn magnitude(&mut self, bits: usize) -> u64 {
        let len = self.below(bits + 1) as u32;
        self.bits().checked_shr(64 - len).unwrap_or(0)
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    #[cfg(test)]
    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        std::iter::repeat_with(|| self.bits().to_le_bytes()).flatten().take(len).collect()
    }
}

/// Runs `property` once for each seed. A failure names its seed.
#[cfg(test)]
pub fn for_each_seed(seeds: u64, mut property: impl FnMut(&mut Random)) {
    for seed in 0..seeds {
        let run = std::panic::AssertUnwindSafe(|| property(&mut Random::new(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "failed with seed {seed}");
    }
}

//! Seeded randomness for property tests.

/// A SplitMix64 generator.
pub struct Random {
    seed: u64,
    state: u64,
}

/// Runs `property` once for each seed. A failure prints its seed.
pub fn for_each_seed(seeds: u64, mut property: impl FnMut(&mut Random)) {
    (0..seeds).for_each(|seed| property(&mut Random { seed, state: seed }));
}

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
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

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        std::iter::repeat_with(|| self.bits().to_le_bytes()).flatten().take(len).collect()
    }
}

impl Drop for Random {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with seed {}", self.seed);
        }
    }
}

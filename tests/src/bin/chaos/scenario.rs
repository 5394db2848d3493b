//! Everything about one run, from its seed alone, so that the driver and all ranks agree on it.

use std::time::Duration;

use ringmesh_checked::{Case, Kind};
use ringmesh_collectives::Algorithm;

/// Longer than a rank waits before it reports, so that the coordinator gets to judge.
const LONG_DELAY_MS: usize = 600;

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64, stream: usize) -> Self {
        Self(seed.wrapping_mul(0xd134_2543_de82_ef95) ^ (stream as u64) << 48)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % limit
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    /// Below `2^bits`, with every order of magnitude as likely as any other.
    pub fn of_any_magnitude(&mut self, bits: usize) -> usize {
        let limit = 1 << self.below(bits + 1);
        self.below(limit)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Collective(Case),
    /// The same, on the two halves of a split.
    Halves(Case),
    Barrier,
    /// Each rank sends so many elements to the next.
    Ring(usize),
    /// Rank 0 receives so many from any source, from all others.
    Funnel(usize),
    /// Messages between all pairs, all under way at once with an allreduce.
    Overlap(usize),
    /// Each rank sends the next more than its credit, before it receives.
    Flood,
    /// Each rank polls for so many elements from the one before.
    Polling(usize),
    /// The rank with this number computes for so long.
    Compute(usize, Duration),
}

/// A moment in a rank's life: 0 is before init, then one before each operation, and the last before it exits.
pub type Stage = usize;

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub rank: usize,
    pub stage: Stage,
    pub time: Duration,
}

#[derive(Debug)]
pub struct Scenario {
    pub ranks: usize,
    /// A bit for each rank that uses only TCP.
    pub tcp_only: usize,
    pub algorithm: &'static str,
    pub keep_going: bool,
    pub operations: Vec<Operation>,
    /// How many more threads of each rank do the operations too, each on a communicator of its own.
    pub more_threads: usize,
    /// The rank is killed so long after it gets to the stage.
    pub kill: Option<Fault>,
    /// The rank sleeps so long at the stage.
    pub stall: Option<Fault>,
}

impl Scenario {
    pub fn new(seed: u64, healthy: bool) -> Self {
        let random = &mut Random::new(seed, 0);
        let ranks = random.pick(&[2, 2, 3, 3, 4, 5, 6, 8]);
        let operations: Vec<_> = (0..1 + random.below(12)).map(|_| operation(random, ranks)).collect();
        let (rank, last) = (random.below(ranks), operations.len() + 1);
        let (some_operation, some_ranks) = (1 + random.below(last - 1), random.below(1 << ranks));
        let stage = random.pick(&[0, some_operation, some_operation, some_operation, last]);
        let kill_delay = Duration::from_micros(1 + random.of_any_magnitude(13) as u64);
        let stall = Duration::from_millis((LONG_DELAY_MS + random.below(LONG_DELAY_MS)) as u64);
        Self {
            ranks,
            tcp_only: random.pick(&[0, usize::MAX, some_ranks]),
            algorithm: if random.one_in(2) { "auto" } else { random.pick(&Algorithm::ALL).name() },
            keep_going: random.one_in(3),
            operations,
            more_threads: 0,
            kill: (!healthy).then_some(Fault { rank, stage, time: kill_delay }),
            stall: (healthy && random.one_in(3)).then_some(Fault { rank, stage, time: stall }),
        }
    }

    /// A healthy one that lasts a few seconds.
    pub fn for_soak(seed: u64) -> Self {
        let (mut scenario, random) = (Self::new(seed, true), &mut Random::new(!seed, 0));
        for _ in 0..6 {
            let time = Duration::from_millis(random.of_any_magnitude(10) as u64);
            let compute = Operation::Compute(random.below(scenario.ranks), time);
            let polling = Operation::Polling(random.of_any_magnitude(18));
            let traffic = match random.below(24) {
                0 => Operation::Flood,
                1..6 => polling,
                _ => operation(random, scenario.ranks),
            };
            let place = random.below(scenario.operations.len() + 1);
            scenario.operations.splice(place..place, [compute, traffic]);
        }
        Self { more_threads: random.pick(&[0, 0, 1, 2]), ..scenario }
    }
}

fn operation(random: &mut Random, ranks: usize) -> Operation {
    let count = random.of_any_magnitude(18) / if random.one_in(4) { 1 } else { ranks };
    let kind = if random.one_in(5) { random.pick(&Kind::VARYING) } else { random.pick(&Kind::EVEN) };
    let case = Case {
        kind,
        count: if kind.has_blocks() { count / ranks } else { count },
        root: random.below(ranks),
        in_place: random.one_in(2),
        strided: random.one_in(3),
        ordered: random.one_in(4) && count < 1 << 14,
        salt: random.below(1 << 32) as u32,
    };
    match random.below(10) {
        0 => Operation::Halves(case),
        1 => Operation::Barrier,
        2 => Operation::Ring(count),
        3 => Operation::Funnel(count),
        4 => Operation::Overlap(count / ranks),
        _ => Operation::Collective(case),
    }
}

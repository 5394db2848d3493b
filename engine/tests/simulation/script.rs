//! Random programs. All ranks follow one list of steps in its order, so a program cannot deadlock unless a step says so.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Receiving {
    Plainly,
    FromAnySource,
    AfterProbe,
    ByPolling,
    AsFuture,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Barrier,
    Broadcast { root: u32 },
    Allreduce,
    UserReduction,
    Scan,
    AllToAll,
    AllgatherVarying,
}

/// Lengths are in words.
#[derive(Clone, Debug)]
pub enum Step {
    Message {
        from: u32,
        to: u32,
        len: usize,
        synchronous: bool,
        receiving: Receiving,
    },
    /// Each rank starts a message to and from every rank, itself included, and waits for them in any order.
    Exchange {
        len: usize,
    },
    /// With `overlaps`, it is only started, and waited for after the next step.
    Collective {
        kind: Kind,
        len: usize,
        overlaps: bool,
    },
    /// Each rank adds to a word in every rank's window.
    Accumulate,
    Compute {
        rank: u32,
        length: Duration,
    },
    /// Each sends more to the other than its credit allows, before it receives.
    Flood {
        ranks: [u32; 2],
        len: usize,
    },
    UnansweredReceive {
        rank: u32,
        from: Option<u32>,
    },
    /// Each rank looks for a message from the next, in its own way, and sends its own only after `length`.
    UnprovableCycle {
        length: Duration,
    },
    /// Each rank makes so many communicators and uses each. They live while rank 0 keeps the others waiting.
    ManyCommunicators {
        count: usize,
    },
    /// A broadcast from rank 0, for which the other ranks name another type.
    OtherType,
    /// An empty broadcast, which the other ranks leave out.
    LoneEmptyCall {
        rank: u32,
    },
    LoneBarrier {
        rank: u32,
    },
    /// The ranks work, agree and shrink until the work has succeeded on all that are left.
    Recover,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub steps: Vec<Step>,
}

impl Script {
    pub fn random(random: &mut Rng, size: u32) -> Self {
        Self { steps: (0..random.usize(1..8)).map(|_| step(random, size)).collect() }
    }
}

/// Mostly short, and now and then beyond the inline or the eager limit.
fn length(random: &mut Rng) -> usize {
    let longest = [12, 12, 12, 12, 12, 200, 200, 3000][random.usize(..8)];
    random.usize(..longest)
}

fn step(random: &mut Rng, size: u32) -> Step {
    use Receiving::*;
    let rank = random.u32(..size);
    match random.u8(..20) {
        0..8 => Step::Message {
            from: rank,
            to: (rank + random.u32(1..size)) % size,
            len: if random.u8(..100) == 0 { 140_000 } else { length(random) },
            synchronous: random.bool(),
            receiving: [Plainly, FromAnySource, AfterProbe, ByPolling, AsFuture][random.usize(..5)],
        },
        8..10 => Step::Exchange { len: length(random) },
        10..17 => {
            let kinds = [
                Kind::Barrier,
                Kind::Broadcast { root: rank },
                Kind::Allreduce,
                Kind::UserReduction,
                Kind::Scan,
                Kind::AllToAll,
                Kind::AllgatherVarying,
            ];
            Step::Collective { kind: kinds[random.usize(..kinds.len())], len: length(random), overlaps: random.bool() }
        }
        17 => Step::Accumulate,
        _ => Step::Compute { rank, length: Duration::from_millis(random.u64(..1500)) },
    }
}

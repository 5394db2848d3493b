//! Every algorithm of every collective, for 1 to 33 ranks.
//!
//! Up to `EXHAUSTIVE` ranks, each combination of size, operation and placement is proved. Beyond, each operation is,
//! with a seeded draw of the rest. `RINGMESH_PROVE_ALL=1` makes all rank counts exhaustive.

use ringmesh_collectives::{Action, Algorithm, InPlace, Kind, Plan, Shape};

use crate::checker::value::mix;
use crate::checker::{Call, check};
use crate::placements::Placement::{self, *};

const MOST_RANKS: usize = 33;
const EXHAUSTIVE: usize = 7;

/// So large that two of them fill a segment, and a few elements make several chunks.
const HUGE_ELEMENT: usize = 128 << 10;

const FLAT: &[Placement] = &[OneHost, Tcp];
const GROUPED: &[Placement] =
    &[OneOnTcp, Blocks(2), Blocks(4), Cyclic(2), Cyclic(3), Growing, Scattered, Caches(3), Sockets(6, 2)];
const ANY: &[Placement] = &[OneHost, Oversubscribed, Tcp, HostPerRank, Blocks(3), Caches(4), Scattered];

struct Draw(u64);

impl Draw {
    fn below(&mut self, bound: usize) -> usize {
        self.0 += 1;
        mix(self.0) as usize % bound
    }
}

fn operations(kind: Kind) -> Vec<Shape> {
    let plain = Shape::new(kind, 0);
    match kind {
        Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::Scan | Kind::ExclusiveScan => vec![
            plain,
            Shape { commutative: false, ..plain },
            Shape { averages: true, ..plain },
            Shape { widens: true, ..plain },
            Shape { widens: true, averages: true, ..plain },
        ],
        _ => vec![plain],
    }
}

/// Counts and element sizes: nothing, one, fewer than the ranks, uneven shards, and several chunks.
fn sizes(kind: Kind, ranks: usize) -> Vec<(usize, usize)> {
    match kind {
        Kind::Barrier => vec![(0, 1)],
        Kind::Broadcast | Kind::Reduce | Kind::Allreduce => {
            vec![
                (0, 2),
                (1, 2),
                (ranks - 1, 2),
                (2 * ranks + 1, 2),
                (ranks + 1, HUGE_ELEMENT / 8),
                (4 * ranks + 3, HUGE_ELEMENT),
            ]
        }
        _ => vec![(0, 2), (1, 2), (3, 2), (7, HUGE_ELEMENT)],
    }
}

/// Each peer's messages in their order, as (peer, sent, length).
fn messages(plan: &Plan) -> Vec<(u32, bool, usize)> {
    let message = |step: &ringmesh_collectives::Step| match step.action {
        Action::Send { to, from } => Some((to, true, from.len)),
        Action::Recv { from, into, .. } | Action::RecvReduce { from, into, .. } => Some((from, false, into.len)),
        _ => None,
    };
    let mut messages: Vec<_> = plan.steps.iter().filter_map(message).collect();
    messages.sort_by_key(|&(peer, sent, _)| (peer, sent));
    messages
}

/// Proves a call with two buffers, in place, and with a mixture, and that all three have the same messages and bits.
fn prove(mut call: Call, placement: Placement, forced: Option<Algorithm>, draw: &mut Draw) {
    let topology = placement.topology(call.in_place.len());
    let mut first = None;
    for modes in [&[InPlace::No][..], &[InPlace::Yes], &[InPlace::No, InPlace::Yes, InPlace::AtFront]] {
        call.in_place.fill_with(|| modes[draw.below(modes.len())]);
        let plans = call.plans(&topology, forced);
        let context = || format!("{} on {placement:?}, {call:?}", plans[0].algorithm);
        assert!(plans.iter().all(|plan| plan.algorithm == plans[0].algorithm), "ranks chose apart: {}", context());
        let mut results = check(&call, &plans).unwrap_or_else(|fault| panic!("{fault:?}: {}", context()));
        if call.shape.kind == Kind::Scatter {
            results.remove(call.shape.root as usize);
        }
        let outcome = (results, plans.iter().map(messages).collect::<Vec<_>>());
        assert!(*first.get_or_insert_with(|| outcome.clone()) == outcome, "in place differs: {}", context());
    }
}

fn prove_kind(kind: Kind) {
    let exhaustive = if std::env::var_os("RINGMESH_PROVE_ALL").is_some() { MOST_RANKS } else { EXHAUSTIVE };
    let mut draw = Draw(kind as u64);
    let has_plan = |algorithm: &Algorithm| {
        ringmesh_collectives::plan(&Shape::new(kind, 1), &Blocks(2).topology(4), 0, Some(*algorithm)).algorithm
            == *algorithm
    };
    for forced in Algorithm::ALL.into_iter().filter(has_plan).map(Some).chain([None]) {
        let placements = match forced {
            None => ANY,
            Some(Algorithm::Hierarchical) => GROUPED,
            Some(_) => FLAT,
        };
        for ranks in 1..=MOST_RANKS {
            let sizes = sizes(kind, ranks);
            let all: Vec<_> =
                placements.iter().flat_map(|&place| sizes.iter().map(move |&size| (place, size))).collect();
            let operations = operations(kind);
            for &operation in &operations {
                let draws = placements.len().div_ceil(operations.len());
                let drawn: Vec<_> = (0..draws).map(|_| all[draw.below(all.len())]).collect();
                for &(placement, (count, element_size)) in if ranks <= exhaustive { &all } else { &drawn } {
                    let shape = Shape { count, element_size, root: draw.below(ranks) as u32, ..operation };
                    prove(Call::new(shape, ranks), placement, forced, &mut draw);
                }
            }
        }
    }
}

#[test]
fn barrier() {
    prove_kind(Kind::Barrier);
}

#[test]
fn broadcast() {
    prove_kind(Kind::Broadcast);
}

#[test]
fn reduce() {
    prove_kind(Kind::Reduce);
}

#[test]
fn allreduce() {
    prove_kind(Kind::Allreduce);
}

#[test]
fn reduce_scatter() {
    prove_kind(Kind::ReduceScatter);
}

#[test]
fn scans() {
    prove_kind(Kind::Scan);
    prove_kind(Kind::ExclusiveScan);
}

#[test]
fn gather_and_scatter() {
    prove_kind(Kind::Gather);
    prove_kind(Kind::Scatter);
}

#[test]
fn allgather() {
    prove_kind(Kind::Allgather);
}

#[test]
fn all_to_all() {
    prove_kind(Kind::AllToAll);
}

#[test]
fn trees_keep_rank_order_for_every_root() {
    for ranks in 1..=MOST_RANKS {
        for root in 0..ranks as u32 {
            for kind in [Kind::Broadcast, Kind::Reduce, Kind::Gather, Kind::Scatter] {
                let shape = Shape { root, commutative: false, ..Shape::new(kind, 2) };
                prove(Call::new(shape, ranks), OneHost, Some(Algorithm::Tree), &mut Draw(0));
            }
        }
    }
}

#[test]
fn all_to_all_with_more_peers_than_one_round_takes() {
    // The checker tracks 64 ranks' data, so this only looks for a deadlock.
    let shape = Shape { in_place: InPlace::Yes, ..Shape::new(Kind::AllToAll, 1) };
    let plans = Call::new(shape, 150).plans(&Tcp.topology(150), Some(Algorithm::Direct));
    assert!(crate::checker::schedule::events(&plans).is_ok());
    assert!(plans.iter().all(|plan| messages(plan).len() == 2 * 149 && plan.scratch <= 64));
}

#[test]
fn uneven_reduce_scatter() {
    let mut draw = Draw(0);
    for ranks in 1..=MOST_RANKS {
        for operation in operations(Kind::ReduceScatter) {
            for element_size in [2, HUGE_ELEMENT] {
                let counts = Some((0..ranks).map(|_| draw.below(8).saturating_sub(2)).collect());
                prove(
                    Call { counts, ..Call::new(Shape { element_size, ..operation }, ranks) },
                    OneHost,
                    None,
                    &mut draw,
                );
            }
        }
    }
}

//! Rounds, bytes and memory of the chosen plans, up to 4,096 ranks.

use ringmesh_collectives::{Action, Kind, Place, Plan, Shape, estimate, plan};

use crate::checker::{Call, schedule};
use crate::placements::Placement::{self, *};

const PLACEMENTS: [Placement; 5] = [OneHost, Oversubscribed, Tcp, HostPerRank, Blocks(8)];

pub fn floats(kind: Kind, count: usize) -> Shape {
    Shape { element_size: 4, ..Shape::new(kind, count) }
}

/// Each send's receiver and bytes.
pub fn sends<'a>(shape: &'a Shape, plan: &'a Plan) -> impl Iterator<Item = (u32, usize)> + 'a {
    plan.steps.iter().filter_map(|step| match step.action {
        Action::Send { to, from } => {
            Some((to, from.len * if from.place == Place::Wide { 4 } else { shape.element_size }))
        }
        _ => None,
    })
}

/// The longest chain of messages, each of which waits for the one before.
fn rounds(plans: &[Plan]) -> usize {
    let events = schedule::events(plans).expect("no deadlock");
    schedule::hearsay(plans, &events, |_| 0, |rounds| rounds + 1, usize::max).into_iter().max().unwrap_or(0)
}

#[test]
fn small_collectives_take_logarithmic_rounds_and_few_peers() {
    let kinds = [Kind::Barrier, Kind::Broadcast, Kind::Reduce, Kind::Allreduce, Kind::Scan, Kind::Gather];
    for ranks in [2, 3, 8, 33, 256, 1000, 4096_usize] {
        let levels = ranks.next_power_of_two().ilog2() as usize;
        for (kind, placement) in kinds.into_iter().flat_map(|kind| PLACEMENTS.map(|placement| (kind, placement))) {
            let shape = floats(kind, 2);
            let plans = Call::new(shape, ranks).plans(&placement.topology(ranks), None);
            let context = format!("{kind:?} by {} on {ranks} ranks, {placement:?}", plans[0].algorithm);
            assert!(rounds(&plans) <= 2 * levels, "{} rounds: {context}", rounds(&plans));
            assert!(plans.iter().all(|plan| sends(&shape, plan).count() <= 64), "{context}");
        }
    }
}

#[test]
fn small_block_exchanges_send_logarithmically_many_messages() {
    for kind in [Kind::Allgather, Kind::ReduceScatter, Kind::AllToAll] {
        for placement in [Tcp, HostPerRank, Blocks(8)] {
            let shape = floats(kind, 1);
            let plan = plan(&shape, &placement.topology(4096), 1234, None);
            assert!(sends(&shape, &plan).count() <= 2 * 12, "{kind:?} by {}, {placement:?}", plan.algorithm);
        }
    }
}

#[test]
fn short_blocks_of_crowded_hosts_are_allgathered_by_leaders() {
    for (ranks, count) in [(1000, 1), (4096, 8), (4096, 64)] {
        let shape = floats(Kind::Allgather, count);
        for rank in [0, 1, 999] {
            let plan = plan(&shape, &Blocks(64).topology(ranks), rank, None);
            assert!(sends(&shape, &plan).count() <= 128, "{count} elements on {ranks} ranks by {}", plan.algorithm);
        }
    }
}

#[test]
fn large_allreduces_send_the_least_possible() {
    for ranks in [2, 3, 5, 8, 24, 256, 1000, 4096] {
        for (placement, commutative) in
            PLACEMENTS.map(|placement| (placement, true)).into_iter().chain([(OneHost, false)])
        {
            // So that the bound is met exactly and not just up to the rounding of shards.
            let shape = Shape { commutative, ..floats(Kind::Allreduce, (64_usize << 20).next_multiple_of(ranks)) };
            let least = 2 * (ranks - 1) * shape.count / ranks * 4;
            let topology = placement.topology(ranks);
            let sent = |rank: usize| -> usize {
                sends(&shape, &plan(&shape, &topology, rank as u32, None)).map(|(_, bytes)| bytes).sum()
            };
            let most = match placement {
                // Ranks that share cores take as long as their work in all, however it is divided.
                Oversubscribed if ranks < 256 => (0..ranks).map(sent).sum::<usize>().div_ceil(ranks),
                _ => sent(0).max(sent(ranks / 2)).max(sent(ranks - 1)),
            };
            assert!(most <= least, "{most} > {least} on {ranks}, {placement:?}");
        }
    }
}

#[test]
fn working_memory_is_bounded() {
    use ringmesh_collectives::{Algorithm, InPlace};
    for kind in Kind::ALL {
        for (ranks, placement) in [(2, OneHost), (7, Oversubscribed), (48, Tcp), (48, Blocks(20))] {
            let has_blocks =
                matches!(kind, Kind::ReduceScatter | Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::AllToAll);
            let count = (32 << 20) / if has_blocks { ranks } else { 1 };
            let shape = Shape { in_place: InPlace::Yes, ..floats(kind, count) };
            let topology = placement.topology(ranks);
            for (algorithm, rank) in Algorithm::ALL.into_iter().flat_map(|algorithm| [(algorithm, 0), (algorithm, 1)]) {
                let scratch = 4 * plan(&shape, &topology, rank, Some(algorithm)).scratch;
                assert!(scratch <= 20 << 20, "{scratch}: {kind:?} by {algorithm} on {ranks}, {placement:?}");
            }
        }
    }
}

/// Prints the table of `docs/performance.md`. The last three rows are the cells in which the `v` forms relay short blocks.
#[test]
#[ignore = "slow in a debug build"]
fn costs_up_to_100_000_ranks() {
    let calls = [
        (Kind::Allreduce, 8),
        (Kind::Scan, 8),
        (Kind::Allreduce, 64 << 20),
        (Kind::Gather, 256),
        (Kind::Allgather, 32),
        (Kind::AllToAll, 64),
    ];
    for (kind, bytes) in calls {
        print!("| {kind:?}, {bytes} B |");
        for ranks in [128, 4096, 100_000_usize] {
            if kind == Kind::AllToAll && ranks > 4096 {
                // One rank's plan would have millions of steps.
                print!(" - |");
                continue;
            }
            let (shape, topology) = (floats(kind, bytes / 4), Blocks(64).topology(ranks));
            let sampled = [0, 63, ranks / 2, ranks - 1].map(|rank| plan(&shape, &topology, rank as u32, None));
            let messages = sampled.iter().map(|plan| sends(&shape, plan).count()).max().unwrap();
            let sent: usize = sampled.iter().map(|plan| sends(&shape, plan).map(|send| send.1).sum()).max().unwrap();
            let all = || Vec::from_iter((0..ranks as u32).map(|rank| plan(&shape, &topology, rank, None)));
            let rounds =
                if ranks * sampled[0].steps.len() < 10_000_000 { rounds(&all()).to_string() } else { "-".into() };
            print!(
                " {}: {rounds}, {messages}, {sent} B, {:.0?} |",
                sampled[0].algorithm,
                estimate(&shape, &topology, None)
            );
            assert!(bytes > 256 || messages <= 128, "{messages} messages: {kind:?} on {ranks} ranks");
        }
        println!();
    }
}

//! How often the chosen plans carry an element from one host to another.

use ringmesh_collectives::Kind;

use crate::checker::Call;
use crate::placements::Placement::*;
use crate::scale::{floats, sends};

#[test]
fn large_collectives_cross_the_network_as_seldom_as_possible() {
    for (ranks, placement, hosts) in
        [(8, Blocks(4), 2), (9, Cyclic(3), 3), (7, Scattered, 3), (14, Growing, 4), (32, Cyclic(8), 8)]
    {
        assert_eq!(
            (0..ranks as u32).map(|rank| placement.host(rank)).collect::<std::collections::HashSet<_>>().len(),
            hosts
        );
        let least = [
            (Kind::Broadcast, hosts - 1),
            (Kind::Reduce, hosts - 1),
            (Kind::Allreduce, 2 * (hosts - 1)),
            (Kind::Allgather, ranks * (hosts - 1)),
            (Kind::ReduceScatter, ranks * (hosts - 1)),
        ];
        for (kind, crossings) in least {
            let shape = ringmesh_collectives::Shape { root: 3, ..floats(kind, 4 << 20) };
            let plans = Call::new(shape, ranks).plans(&placement.topology(ranks), None);
            let crossing = |(rank, plan)| {
                sends(&shape, plan)
                    .filter(move |&(to, _)| placement.host(to) != placement.host(rank))
                    .map(|(_, bytes)| bytes)
            };
            let crossed: usize = (0..).zip(&plans).flat_map(crossing).sum();
            assert_eq!(crossed, crossings * 4 * shape.count, "{kind:?} by {} on {placement:?}", plans[0].algorithm);
        }
    }
}

#[test]
fn short_collectives_send_few_messages_between_caches_or_hosts() {
    let (ranks, size) = (192, 8);
    for (kind, placement) in [Kind::Barrier, Kind::Broadcast, Kind::Reduce, Kind::Allreduce, Kind::Scan]
        .into_iter()
        .flat_map(|kind| [(kind, Caches(size)), (kind, Blocks(size))])
    {
        let shape = floats(kind, 2);
        let plans = Call::new(shape, ranks).plans(&placement.topology(ranks), None);
        let crosses = |&(rank, plan): &(u32, _)| sends(&shape, plan).any(|(to, _)| to / size != rank / size);
        let talkers = (0..).zip(&plans).filter(crosses).count();
        assert!(
            talkers <= ranks / size as usize,
            "{talkers} ranks: {kind:?} by {} on {placement:?}",
            plans[0].algorithm
        );
    }
}

//! Lists, logical and located reductions, and the nonblocking and persistent forms.

use ringmesh::ErrorKind::{InvalidArgument, InvalidUsage};
use ringmesh::{Op, Receivable, Sendable, testing};

use crate::{LONG, fails, on_both_transports};

#[test]
fn lists_of_unequal_lengths_need_no_counts() {
    on_both_transports(4, |world| {
        let (rank, list) = (world.rank(), |rank: usize| vec![(rank as u8, 0.5f32); [0, 1, LONG / 8, 5][rank]]);
        let all = Vec::from_iter((0..4).map(list));
        for root in 0..4 {
            let mut own = list(rank);
            assert!(world.gather_vec(&own, root)? == (rank == root).then(|| all.clone()));
            assert!(world.scatter_vec(if rank == root { &all } else { &all[..0] }, root)? == own);
            world.broadcast_vec(&mut own, root)?;
            assert!(own == list(root));
        }
        assert!(world.allgather_vec(&list(rank))? == all);
        let outgoing = Vec::from_iter((0..4).map(|to| vec![rank; to]));
        assert_eq!(world.alltoall_vec(&outgoing)?, Vec::from_iter((0..4).map(|from| vec![from; rank])));
        Ok(())
    });
}

/// Among 32 ranks or more, short lists are relayed and long ones go straight.
#[test]
fn lists_among_many_ranks() {
    const SIZE: usize = 33;
    let list = |from: usize, to: usize| vec![from * SIZE + to; [0, 1, 3, 100][(from + to) % 4]];
    testing::run(SIZE, |world| {
        let rank = world.rank();
        let outgoing = Vec::from_iter((0..SIZE).map(|to| list(rank, to)));
        let incoming = Vec::from_iter((0..SIZE).map(|from| list(from, rank)));
        assert_eq!(world.alltoall_vec(&outgoing)?, incoming);
        assert_eq!(world.scatter_vec(&outgoing, 7)?, incoming[7]);
        assert_eq!(world.gather_vec(&outgoing[7], 7)?, (rank == 7).then_some(incoming));
        Ok(())
    });
}

#[test]
fn bools_and_pairs_are_reduced() {
    #[derive(Clone, Copy, Debug, PartialEq, Sendable, Receivable)]
    struct Best {
        score: f32,
        owner: u64,
    }

    testing::run(3, |world| {
        let rank = world.rank();
        assert_eq!(
            [world.all(true)?, world.all(rank > 0)?, world.any(rank == 2)?, world.any(false)?],
            [true, false, true, false]
        );
        let mut flags = [true, rank > 0, rank == 0];
        world.allreduce_bools(&mut flags, Op::LogicalXor)?;
        assert_eq!(flags, [true, false, true]);
        fails(world.allreduce_bools(&mut flags, Op::Sum), InvalidArgument, "not Sum");

        let mut best = [[1.0, 7.0, 7.0][rank], -(rank as f32)].map(|score| Best { score, owner: rank as u64 });
        world.allreduce_in_place(&mut best, Op::MaxLocation)?;
        assert_eq!(best, [Best { score: 7.0, owner: 1 }, Best { score: 0.0, owner: 0 }]);
        let mut least = (5 - rank, rank);
        world.allreduce_in_place(&mut least, Op::MinLocation)?;
        assert_eq!(least, (3, 2));
        fails(
            world.allreduce_in_place(&mut 1.0, Op::MinLocation),
            InvalidArgument,
            "needs (value, index) pairs, not f64",
        );
        fails(world.allreduce_in_place(&mut (1u8, 1u16, 1u16, 1u8), Op::MinLocation), InvalidArgument, "pairs");
        Ok(())
    });
}

#[test]
fn each_collective_gives_the_same_as_a_request_in_a_scope_and_persistently() {
    macro_rules! compare {
        ($world:ident, $data:expr, $blocking:ident $start:ident $scoped:ident $persistent:ident ($($argument:expr),*)) => {{
            let (mut expected, mut scoped) = ($data, $data);
            $world.$blocking(&mut expected $(, $argument)*)?;
            assert_eq!($world.$start($data $(, $argument)*)?.wait()?.0, expected, stringify!($start));
            $world.scope(|scope| scope.$scoped(&mut scoped $(, $argument)*).map(drop))?;
            assert_eq!(scoped, expected, stringify!($scoped));
            let mut persistent = $world.$persistent($data $(, $argument)*)?;
            for _ in 0..2 {
                persistent.input()?.copy_from_slice(&$data);
                persistent.start()?;
                assert_eq!(persistent.output()?, expected, stringify!($persistent));
            }
        }};
    }
    testing::run(3, |world| {
        let data = Vec::from_iter((0..6).map(|index| 10 * world.rank() + index));
        let rooted = data[..if world.rank() == 1 { 6 } else { 2 }].to_vec();
        compare!(world, data.clone(), broadcast start_broadcast broadcast persistent_broadcast(1));
        compare!(world, rooted.clone(), gather_in_place start_gather gather persistent_gather(1));
        compare!(world, rooted.clone(), scatter_in_place start_scatter scatter persistent_scatter(1));
        compare!(world, data.clone(), allgather_in_place start_allgather allgather persistent_allgather());
        compare!(world, data.clone(), alltoall_in_place start_alltoall alltoall persistent_alltoall());
        compare!(world, data.clone(), allreduce_in_place start_allreduce allreduce persistent_allreduce(Op::Sum));
        compare!(world, data.clone(), reduce_in_place start_reduce reduce persistent_reduce(Op::Sum, 2));
        compare!(world, data.clone(), scan_in_place start_scan scan persistent_scan(Op::Sum));
        compare!(world, data.clone(),
            exclusive_scan_in_place start_exclusive_scan exclusive_scan persistent_exclusive_scan(Op::Sum));
        compare!(world, data.clone(),
            reduce_scatter_in_place start_reduce_scatter reduce_scatter persistent_reduce_scatter(Op::Max));
        Ok(())
    });
}

#[test]
fn collectives_with_counts_are_nonblocking_too() {
    testing::run(3, |world| {
        let (rank, counts, all) = (world.rank(), [0, 1, 2], vec![1, 2, 2]);
        let (own, room) = (vec![rank; rank], vec![0; rank]);
        let at_root = if rank == 2 { all.clone() } else { vec![0; 3] };
        let expected = [at_root, own.clone(), all.clone(), vec![rank; 3 * rank], vec![3 * rank; rank]];
        let requests = [
            world.start_gather_varying(own.clone(), vec![0; 3], &counts, 2)?,
            world.start_scatter_varying(all.clone(), &counts, room.clone(), 0)?,
            world.start_allgather_varying(own.clone(), vec![0; 3], &counts)?,
            world.start_alltoall_varying(all.clone(), &counts, vec![0; 3 * rank], &[rank; 3])?,
            world.start_reduce_scatter_varying(all.clone(), &counts, room, Op::Sum)?,
        ];
        assert_eq!(requests.map(|request| request.wait().unwrap().0.1), expected);
        let mut outputs = expected.clone().map(|output| vec![0; output.len()]);
        let [gathered, scattered, everywhere, swapped, sums] = &mut outputs;
        world.scope(|scope| {
            scope.gather_varying(&own, gathered, &counts, 2)?;
            scope.scatter_varying(&all, &counts, scattered, 0)?;
            scope.allgather_varying(&own, everywhere, &counts)?;
            scope.alltoall_varying(&all, &counts, swapped, &[rank; 3])?;
            scope.reduce_scatter_varying(&all, &counts, sums, Op::Sum).map(drop)
        })?;
        assert_eq!(outputs, expected);
        Ok(())
    });
}

#[test]
fn persistent_messages_start_again_and_may_be_dropped_while_active() {
    on_both_transports(2, |world| {
        let other = 1 - world.rank();
        let mut send = world.persistent_send(vec![0; LONG], other, 3)?;
        let mut receive = world.persistent_receive(vec![0; LONG], None, None)?;
        let mut barrier = world.persistent_barrier()?;
        for step in 0..3 {
            send.input()?.fill(step);
            [receive.start(), send.start(), barrier.start()].into_iter().collect::<ringmesh::Result<()>>()?;
            fails(send.start(), InvalidUsage, "still active");
            assert_eq!(receive.wait().map(|status| (status.source, status.tag))?, (other, 3));
            assert!(receive.output()?.iter().all(|&value| value == step));
            barrier.wait()?;
        }
        send.wait().and(receive.start()).and(send.start())?;
        drop((send, receive));
        assert_eq!(world.receive_vec::<i32>(other, 3)?.0.len(), LONG);
        let synchronous = world.start_send_synchronous(1, world.rank(), 0)?;
        assert!(world.start_probe(world.rank(), 0)?.wait()?.1.bytes == 4 && !synchronous.is_done());
        world.receive(&mut 0, world.rank(), 0).and(synchronous.wait()).map(drop)
    });
}

//! Intercommunicators, between the even and the odd ranks.

use ringmesh::ErrorKind::{InvalidArgument, InvalidRank, InvalidUsage};
use ringmesh::{ANY_SOURCE, Communicator, Intercommunicator, Op, Result, Root, testing};

use crate::{fails, on_both_transports};

/// With the world ranks of the remote group.
fn halves(world: &Communicator) -> Result<(Intercommunicator, Vec<usize>)> {
    let parity = world.rank() % 2;
    let inter = world.split(parity, 0)?.intercommunicator(0, world, 1 - parity, 9)?;
    Ok((inter, Vec::from_iter((1 - parity..world.size()).step_by(2))))
}

#[test]
fn messages_name_remote_ranks() {
    on_both_transports(5, |world| {
        let (inter, remote) = halves(&world)?;
        assert_eq!(
            [inter.rank(), inter.size(), inter.remote_size()],
            [world.rank() / 2, 5 - remote.len(), remote.len()]
        );
        fails(inter.send(&0, remote.len(), 0), InvalidRank, "the group has ranks 0 to");
        let twin = inter.duplicate();
        (0..remote.len())
            .try_for_each(|to| inter.send(&world.rank(), to, 0).and(twin.send_value(&world.rank(), to, 0)))?;
        for from in 0..remote.len() {
            let (sender, status) = inter.start_receive(0usize, ANY_SOURCE, 0)?.wait()?;
            assert_eq!(sender, remote[status.source]);
            assert_eq!((twin.probe(from, 0)?.source, twin.receive_value::<usize>(from, 0)?.0), (from, remote[from]));
        }
        inter.barrier()
    });
}

#[test]
fn collectives_cross_between_the_groups() {
    cross_between_the_groups(5);
}

/// A group of 32 ranks or more relays short blocks.
#[test]
fn collectives_cross_between_large_groups() {
    cross_between_the_groups(65);
}

fn cross_between_the_groups(size: usize) {
    testing::run(size, |world| {
        let ((inter, remote), rank) = (halves(&world)?, world.rank());
        let (mut all, mut one) = (vec![0; remote.len()], 0);
        inter.allgather(&rank, &mut all)?;
        inter.allreduce(&rank, &mut one, Op::Sum)?;
        assert_eq!((&all, one), (&remote, remote.iter().sum()));
        assert_eq!(inter.start_allgather(rank, vec![0; remote.len()])?.wait()?.0.1, all);
        assert_eq!(inter.start_allreduce(rank, 0, Op::Sum)?.wait()?.0.1, one);
        let outgoing = Vec::from_iter(remote.iter().map(|to| size * to + rank));
        inter.alltoall(&outgoing, &mut all)?;
        assert_eq!(all, Vec::from_iter(remote.iter().map(|from| size * rank + from)));
        assert_eq!(inter.start_alltoall(outgoing, vec![0; remote.len()])?.wait()?.0.1, all);

        let counts = Vec::from_iter(remote.iter().map(|from| from % 3));
        let expected = Vec::from_iter(remote.iter().flat_map(|&from| vec![from; from % 3]));
        let [mut gathered, mut swapped] = [(); 2].map(|()| vec![0; expected.len()]);
        inter.allgather_varying(&vec![rank; rank % 3], &mut gathered, &counts)?;
        let (outgoing, own_counts) = (vec![rank; rank % 3 * remote.len()], vec![rank % 3; remote.len()]);
        inter.alltoall_varying(&outgoing, &own_counts, &mut swapped, &counts)?;
        assert_eq!([gathered, swapped], [expected.clone(), expected]);
        fails(inter.allreduce(&[rank; 2], &mut one, Op::Sum), InvalidArgument, "16 bytes, but the output 8");
        fails(inter.allreduce(&rank, &mut one, Op::Average), InvalidArgument, "cannot average");

        for world_root in [2, 3] {
            let (is_root, is_leaf) = (rank == world_root, rank % 2 != world_root % 2);
            let root = if is_leaf { Root::Remote(1) } else { Root::Local(1) };
            let (mut copy, mut share, mut sum, mut all) = (rank, 99, 99, vec![99; remote.len()]);
            inter.broadcast(&mut copy, root)?;
            inter.scatter(&remote, &mut share, root)?;
            assert_eq!([copy, share], if is_leaf { [world_root, rank] } else { [rank, 99] });
            inter.gather(&rank, &mut all, root)?;
            inter.reduce(&rank, &mut sum, Op::Sum, root)?;
            assert_eq!((all == remote, sum == remote.iter().sum::<usize>()), (is_root, is_root));
            assert_eq!(inter.start_broadcast(rank, root)?.wait()?.0, copy);
            assert_eq!(inter.start_scatter(remote.clone(), 99, root)?.wait()?.0.1, share);
            assert_eq!(inter.start_gather(rank, vec![99; remote.len()], root)?.wait()?.0.1, all);
            assert_eq!(inter.start_reduce(rank, 99, Op::Sum, root)?.wait()?.0.1, sum);
        }
        let odd_then_even = Vec::from_iter((1..size).step_by(2).chain((0..size).step_by(2)));
        assert_eq!(inter.merge(rank % 2 == 0)?.allgather_vec(&[rank])?.concat(), odd_then_even);
        assert_eq!(inter.split(inter.rank() as u32, 0)?.map(|pair| pair.remote_size()), (rank < size - 1).then_some(1));
        Ok(())
    });
}

#[test]
fn a_leader_with_a_bad_argument_fails_its_group() {
    testing::run(2, |world| {
        let outcome = world.intercommunicator(0, &world, 5, 0);
        if world.rank() == 0 {
            fails(outcome, InvalidRank, "remote leader 5")
        } else {
            fails(outcome, InvalidUsage, "leader")
        }
        world.barrier()
    });
}

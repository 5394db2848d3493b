//! Groups and streams in safe Rust.

use ringmesh::{ErrorKind, Group, Op, Stream, testing};

#[test]
fn a_group_mixes_all_kinds() {
    testing::Job::new(3).tcp_only(|rank| rank == 2).run(|world| {
        let (rank, other) = (world.rank(), world.duplicate());
        let (long, mut from_left) = (vec![rank; 100_000], vec![9; 100_000]);
        let blocks = [rank, 10 + rank, 20 + rank];
        let (mut sum, mut most, mut share, mut told, mut dealt) = (0usize, 0usize, 0usize, rank, 0usize);
        let (mut gathered, mut all, mut turned) = ([0; 3], [0; 3], [0; 3]);
        Group::new()
            .send(&world, &long, (rank + 1) % 3, 4)
            .allreduce(&other, &rank, &mut sum, Op::Sum)
            .reduce(&world, &rank, &mut most, Op::Max, 1)
            .reduce_scatter(&world, &blocks, &mut share, Op::Sum)
            .broadcast(&other, &mut told, 2)
            .gather(&world, &rank, &mut gathered, 0)
            .scatter(&world, &blocks, &mut dealt, 1)
            .allgather(&world, &rank, &mut all)
            .alltoall(&world, &blocks, &mut turned)
            .receive(&world, &mut from_left, (rank + 2) % 3, 4)
            .run()?;
        assert_eq!((sum, most, share, told, dealt), (3, [0, 2, 0][rank], 30 * rank + 3, 2, 10 * rank + 1));
        assert_eq!((all, turned), ([0, 1, 2], [0, 1, 2].map(|from| 10 * rank + from)));
        assert!((rank != 0 || gathered == all) && from_left.iter().all(|&value| value == (rank + 2) % 3));
        Ok(())
    });
}

#[test]
fn direct_calls_keep_their_place_among_queued_ones() {
    testing::run(2, |world| {
        let stream = Stream::new()?;
        let mut value = stream.buffer(vec![1u64]);
        for round in 0..20 {
            stream.group().allreduce_in_place(&world, &mut value, Op::Sum).enqueue()?;
            let mut direct = [round; 2];
            world.allreduce_in_place(&mut direct, Op::Max)?;
        }
        value.write()?[0] += 1;
        assert_eq!(value.read()?, [(1 << 20) + 1]);
        Ok(())
    });
}

#[test]
fn a_buffer_may_go_while_its_call_waits() {
    testing::run(2, |world| {
        let stream = Stream::new()?;
        if world.rank() == 0 {
            let (mut dropped, mut forgotten) = (stream.buffer(vec![0u8; 1 << 20]), stream.buffer(vec![0u8; 8]));
            stream.group().receive(&world, &mut dropped, 1, 0).receive(&world, &mut forgotten, 1, 1).enqueue()?;
            drop(dropped);
            std::mem::forget(forgotten);
            assert!(stream.query().is_none());
            world.barrier()?;
            stream.synchronize()
        } else {
            world.barrier()?;
            world.send(&vec![1u8; 1 << 20], 0, 0)?;
            world.send(&[1u8; 8], 0, 1)
        }
    });
}

#[test]
fn refusals_and_aborts_are_errors() {
    testing::run(1, |world| {
        let (stream, other) = (Stream::new()?, Stream::new()?);
        let (mut buffer, mut value) = (stream.buffer(vec![1]), 0u8);
        let kind = |outcome: ringmesh::Result<()>| outcome.unwrap_err().kind();
        assert_eq!(kind(other.group().broadcast(&world, &mut buffer, 0).enqueue()), ErrorKind::InvalidArgument);
        assert_eq!(kind(Group::new().broadcast(&world, &mut value, 1).run()), ErrorKind::InvalidRank);
        assert_eq!(kind(Group::new().send(&world, &value, 0, 0).run()), ErrorKind::InvalidUsage);
        assert_eq!(
            kind(Group::new().send(&world, &1u16, 0, 0).receive(&world, &mut value, 0, 0).run()),
            ErrorKind::Mismatch
        );

        let aborted = world.duplicate();
        aborted.abort("enough");
        stream.group().broadcast(&aborted, &mut buffer, 0).enqueue()?;
        assert_eq!(kind(buffer.read().map(drop)), ErrorKind::Aborted);
        stream.group().broadcast(&world, &mut buffer, 0).enqueue()?;
        stream.synchronize()
    });
}

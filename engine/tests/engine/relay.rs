//! Exchanges among many ranks, whose short blocks are relayed and whose long ones are not.

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::exchange::Side;
use ringmesh_engine::{Buffer, Collective, Comm, ErrorKind, Pattern, Reducer, Settings};

use crate::{CALL, buffer, on_ranks, on_ranks_with, pattern};

const SIZE: u32 = 35;

/// Runs an exchange in which `len` gives the words from one rank to another, if any, and checks what arrives.
fn check(world: &Comm, following: Pattern, len: impl Fn(u32, u32) -> Option<usize>) {
    let (rank, is_shared) = (world.rank(), matches!(following, Pattern::Allgather { .. } | Pattern::Broadcast(..)));
    let block = |from, to| Some(pattern(from * 100 + if is_shared { 0 } else { to }, len(from, to)?));
    let mut sent = Vec::from_iter((0..SIZE).filter_map(|to| Some((to, block(rank, to)?))));
    let mut received = Vec::from_iter((0..SIZE).filter_map(|from| Some((from, vec![0; len(from, rank)?]))));
    let [sends, receives] = [&mut sent, &mut received]
        .map(|blocks| blocks.iter_mut().map(|(peer, words)| (*peer, buffer(words))).collect());
    world.run(CALL, &Collective::exchange(sends, receives).following(following, SIZE)).unwrap();
    assert!(received.into_iter().all(|(from, words)| Some(words) == block(from, rank)));
}

#[test]
fn blocks_of_any_length_arrive_in_every_pattern() {
    on_ranks(SIZE, |world| {
        let (rank, mixed) = (world.rank(), |seed: u32| [0, 1, 12, 13, 60, 61, 5, 2000][seed as usize % 8]);
        check(&world, Pattern::AllToAll, |from, to| {
            Some(if (from + 1) % SIZE == to { mixed(from) } else { (from + to) as usize % 13 })
        });
        check(&world, Pattern::Allgather { longest: Some(4 * 34) }, |from, _| Some(from as usize));
        check(&world, Pattern::Allgather { longest: None }, |from, _| Some(if from == 3 { 70 } else { 2 }));
        for (root, leaves) in [(7, 0..SIZE), (1, 3..SIZE), (34, 0..33)] {
            if rank != root && !leaves.contains(&rank) {
                (0..4).for_each(|_| world.run(CALL, &Collective::exchange(vec![], vec![])).unwrap());
                continue;
            }
            let edge = |center: u32, leaf: u32| (center == root && leaves.contains(&leaf)).then_some(());
            check(&world, Pattern::Gather(root, leaves.clone()), |from, to| edge(to, from).map(|()| mixed(from)));
            check(&world, Pattern::Scatter(root, leaves.clone()), |from, to| edge(from, to).map(|()| mixed(to)));
            [9, 3000].into_iter().for_each(|len| {
                check(&world, Pattern::Broadcast(root, leaves.clone()), |from, to| edge(from, to).map(|()| len))
            });
        }

        let (mut own, mut sum, all) = ([rank], [0], Side::all(&world));
        let reducer = Reducer::Builtin(Kernel::new(Op::Sum, Basic::U32).unwrap());
        let exchange = Collective::reduce_from(all, all.repeat(&buffer(&mut own)), &buffer(&mut sum), reducer);
        world.run(CALL, &exchange.following(Pattern::Allgather { longest: Some(4) }, SIZE)).unwrap();
        assert_eq!(sum, [(0..SIZE).sum::<u32>()]);

        // A failure of this one leaves the calls above alone, which other ranks may not have finished.
        let world = world.duplicate();
        // A block that is longer than its receiver expects is found out, although no message goes between the two.
        let (mut own, mut words) = ([0; 2], [0; SIZE as usize]);
        let (sends, all_words) = (vec![(0, buffer(&mut own[..1 + usize::from(rank == 20)]))], buffer(&mut words));
        let receives =
            (0..SIZE).filter(|_| rank == 0).map(|from| (from, all_words.slice(4 * from as usize, 4))).collect();
        let gathered =
            world.run(CALL, &Collective::exchange(sends, receives).following(Pattern::Gather(0, 0..SIZE), SIZE));
        assert_eq!(
            gathered.and_then(|()| world.run(CALL, &Collective::Barrier)).unwrap_err().kind(),
            ErrorKind::Mismatch
        );
    });
}

#[test]
fn an_empty_call_before_it_is_no_mismatch() {
    on_ranks_with(Settings { strict: true, ..Settings::default() }, SIZE, |world| {
        world.run(CALL, &Collective::Broadcast { buffer: Buffer::EMPTY, root: 0 }).unwrap();
        check(&world, Pattern::Allgather { longest: Some(4) }, |_, _| Some(1));
    });
}

#[test]
fn cells_of_another_size_give_no_wrong_blocks() {
    on_ranks(SIZE, |world| {
        let (side, rank) = (world.duplicate(), world.rank());
        let (mut own, mut words) = ([rank], [0; 9 * SIZE as usize]);
        let (all, room) = (buffer(&mut words), if rank == 5 { 36 } else { 4 });
        let blocks = (0..SIZE).map(|from| (from, all.slice(36 * from as usize, room))).collect();
        let allgather = Collective::allgather_varying(&side, Side::all(&side), Some(buffer(&mut own)), blocks);
        match side.run(CALL, &allgather) {
            Ok(()) => assert!(words.into_iter().step_by(9).eq(0..SIZE), "{words:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Mismatch),
        }
        world.run(CALL, &Collective::Barrier).unwrap();
    });
}

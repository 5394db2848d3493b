//! Short collectives of one host, once they go through slots.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Collective, Comm, CustomOp, Error, ErrorKind, Reducer};

use crate::{CALL, buffer, on_ranks, pattern, shared_bytes_sent};

fn allreduce(words: &mut [u32], reducer: Reducer) -> Collective {
    Collective::Allreduce { input: None, output: buffer(words), reducer }
}

fn sum_of(basic: Basic) -> Reducer {
    Reducer::Builtin(Kernel::new(Op::Sum, basic).unwrap())
}

/// Appends the right operand's digits to the left one's, so that the result spells out their order.
struct Append;

impl CustomOp for Append {
    fn element_size(&self) -> usize {
        4
    }

    fn commutative(&self) -> bool {
        false
    }

    fn apply(&self, left: &[u8], right: &mut [u8]) {
        let [first, second] = [left, right].map(|bytes| u32::from_ne_bytes(bytes.try_into().unwrap()));
        right.copy_from_slice(&(first * 10u32.pow(second.ilog10() + 1) + second).to_ne_bytes());
    }
}

fn ranks_in_order(comm: &Comm) -> u32 {
    (1..=comm.size()).fold(0, |digits, rank| 10 * digits + rank)
}

/// Returns a duplicate whose allreduces no longer send any message, where its ranks share memory. A sum of floats has
/// the same bits all the while.
fn with_slots(world: &Comm) -> Comm {
    let (comm, mut first) = (world.duplicate(), None);
    for _ in 0..5000 {
        let before = shared_bytes_sent(&comm);
        let mut sum = [(1.0 / (1.5 + 3.0f32.powi(comm.rank() as i32))).to_bits()];
        comm.run(CALL, &allreduce(&mut sum, sum_of(Basic::F32))).unwrap();
        assert_eq!(sum, *first.get_or_insert(sum));
        let mut senders = [u32::from(shared_bytes_sent(&comm) != before)];
        comm.run(CALL, &allreduce(&mut senders, sum_of(Basic::U32))).unwrap();
        if senders == [0] {
            return comm;
        }
    }
    panic!("the communicator got no slots");
}

#[test]
fn every_kind_and_length_gives_its_result() {
    for size in [2, 3, 9] {
        on_ranks(size, |world| {
            let (comm, rank, ranks) = (with_slots(&world), world.rank(), size as usize);
            for (round, len) in (0..).zip([1, 2, 8, 9, 100, 113, 114, 1024, 1025].repeat(3)) {
                let block = |from: u32, to: u32| pattern(round * 1000 + from * 10 + to, len);
                let mut sums = vec![rank + round; len];
                comm.run(CALL, &allreduce(&mut sums, sum_of(Basic::U32))).unwrap();
                assert_eq!(sums, vec![(0..size).sum::<u32>() + size * round; len]);

                let (mut own, mut all) = (block(rank, 0), vec![0; ranks * len]);
                comm.run(CALL, &Collective::Allgather { input: Some(buffer(&mut own)), output: buffer(&mut all) })
                    .unwrap();
                assert!(all.iter().copied().eq((0..size).flat_map(|from| block(from, 0))));

                let mut all = Vec::from_iter((0..size).flat_map(|to| block(rank, to)));
                comm.run(CALL, &Collective::AllToAll { input: None, output: buffer(&mut all) }).unwrap();
                assert!(all.iter().copied().eq((0..size).flat_map(|from| block(from, rank))));

                let mut digits = [rank + 1];
                comm.run(CALL, &allreduce(&mut digits, Reducer::Custom(Arc::new(Append)))).unwrap();
                assert_eq!(digits, [ranks_in_order(&comm)]);
                comm.run(CALL, &Collective::Broadcast { buffer: buffer(&mut own), root: round % size }).unwrap();
                comm.run(CALL, &Collective::Barrier).unwrap();
            }
        });
    }
}

#[test]
fn more_calls_than_slots_may_be_in_progress_and_outlive_their_communicator() {
    on_ranks(4, |world| {
        let (comm, rank) = (with_slots(&world), world.rank());
        let mut words = Vec::from_iter((0..100).map(|call| [rank + if call % 7 == 0 { 1 } else { call }]));
        sleep(Duration::from_millis(10 * u64::from(rank)));
        let requests = Vec::from_iter((0..).zip(&mut words).map(|(call, word)| {
            let reducer = if call % 7 == 0 { Reducer::Custom(Arc::new(Append)) } else { sum_of(Basic::U32) };
            // Each rank blocks in other calls.
            match call % 30 == 20 + rank {
                true => comm.run(CALL, &allreduce(word, reducer)).map(|()| None).unwrap(),
                false => Some(comm.start(CALL, &allreduce(word, reducer)).unwrap()),
            }
        }));
        drop(comm);
        requests.into_iter().rev().flatten().for_each(|request| _ = world.engine().wait(CALL, request).unwrap());
        assert!((0..).zip(words).all(|(call, word)| word == [if call % 7 == 0 { 1234 } else { 6 + 4 * call }]));
    });
}

#[test]
fn a_post_wakes_a_rank_that_sleeps_and_a_call_goes_on_while_its_caller_is_away() {
    on_ranks(3, |world| {
        let (comm, engine) = (with_slots(&world), world.engine());
        for late in 0..3 {
            if comm.rank() == late {
                // By then the others have reported their wait, and have no timer left.
                sleep(Duration::from_millis(if late == 0 { 700 } else { 30 }));
            }
            let request = comm.start(CALL, &Collective::Barrier).unwrap();
            while late == 2 && !engine.is_done(request) {
                sleep(Duration::from_millis(50));
            }
            engine.wait(CALL, request).unwrap();
        }
    });
}

#[test]
fn a_mismatch_is_found_in_a_slot_and_beside_one() {
    on_ranks(3, |world| {
        for (odd_one, what) in [(Some(2), "counts"), (Some(5000), "counts"), (None, "calls")] {
            let comm = with_slots(&world);
            let mut words = vec![0; odd_one.filter(|_| comm.rank() == 1).unwrap_or(1)];
            let collective = match odd_one {
                None if comm.rank() == 1 => Collective::Broadcast { buffer: buffer(&mut words), root: 1 },
                _ => allreduce(&mut words, sum_of(Basic::U32)),
            };
            let error = comm.run(CALL, &collective).and_then(|()| comm.run(CALL, &Collective::Barrier)).unwrap_err();
            assert!(error.kind() == ErrorKind::Mismatch && error.to_string().contains(what), "{error}");
        }
    });
}

#[test]
fn a_revocation_ends_calls_that_wait_and_calls_that_are_held_back() {
    on_ranks(3, |world| {
        let comm = with_slots(&world);
        let start = || comm.start(CALL, &Collective::Barrier).unwrap();
        let requests = Vec::from_iter((0..if comm.rank() == 0 { 0 } else { 20 }).map(|_| start()));
        world.run(CALL, &Collective::Barrier).unwrap();
        if comm.rank() == 0 {
            comm.revoke(Error::new(ErrorKind::Aborted, "enough"));
        }
        for request in requests {
            assert_eq!(world.engine().wait(CALL, request).unwrap_err().kind(), ErrorKind::Aborted);
        }
        drop(comm);
        with_slots(&world);
    });
}

#[test]
fn a_deadlock_is_found_through_a_call_that_is_held_back() {
    on_ranks(3, |world| {
        world.engine().promise_one_caller();
        let comm = with_slots(&world);
        let error = match comm.rank() {
            0 => world.receive(CALL, &buffer(&mut [0]), Some(1), Some(4)).map(drop),
            _ => {
                (0..20).for_each(|_| world.engine().detach(comm.start(CALL, &Collective::Barrier).unwrap()));
                comm.run(CALL, &Collective::Barrier)
            }
        };
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Stuck);
    });
}

#[test]
fn a_communicator_goes_on_with_messages_if_one_rank_has_too_many_slots() {
    on_ranks(3, |world| {
        let pair = world.subset(&[1, 2]);
        let many = Vec::from_iter(pair.iter().flat_map(|pair| (0..64).map(|_| with_slots(pair))));
        let comm = world.duplicate();
        for round in 0..200 {
            let (before, mut sum) = (shared_bytes_sent(&comm), [round]);
            comm.run(CALL, &allreduce(&mut sum, sum_of(Basic::U32))).unwrap();
            assert!(sum == [3 * round] && (before.is_none() || shared_bytes_sent(&comm) > before));
        }
        drop(many);
        with_slots(&world);
    });
}

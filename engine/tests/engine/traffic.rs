//! Messages of every protocol and size arrive whole and in order.

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Collective, Reducer, SendMode};

use crate::{CALL, buffer, on_ranks, pattern};

/// Around each limit: a cell, a piece, a chunk, the eager limit, a data frame.
const LENGTHS: [usize; 12] = [0, 1, 8, 9, 1024, 1025, 2049, 8193, 70_000, 131_071, 131_072, 600_001];

#[test]
fn every_length_arrives_early_late_and_at_oneself() {
    on_ranks(3, |world| {
        let (engine, rank) = (world.engine(), world.rank());
        for (step, early) in [(0, false), (1, false), (0, true), (1, true), (2, true)] {
            let (to, from) = ((rank + step) % 3, (rank + 3 - step) % 3);
            for len in LENGTHS {
                let (mut sent, mut received) = (pattern(rank, len), vec![0; len + 1]);
                let send = world.start_send(CALL, &buffer(&mut sent), to, 7, SendMode::Standard).unwrap();
                if early {
                    assert_eq!(world.probe(CALL, None, Some(7), true).unwrap().unwrap().tag, 7);
                }
                let status = world.receive(CALL, &buffer(&mut received), Some(from), None).unwrap();
                engine.wait(CALL, send).unwrap();
                assert_eq!((status.source, status.tag, status.bytes, status.truncated), (from, 7, 4 * len, false));
                assert!(received[..len] == pattern(from, len) && received[len] == 0, "{len} words");
            }
        }
    });
}

#[test]
fn a_flood_beyond_the_credit_starves_no_posted_receive() {
    const MESSAGES: usize = 3000;
    on_ranks(2, |world| {
        let engine = world.engine();
        if world.rank() == 0 {
            let mut messages: Vec<_> = (0..=MESSAGES as u32).map(|i| pattern(i, 500)).collect();
            let start = |(tag, words): (i32, &mut Vec<u32>)| {
                world.start_send(CALL, &buffer(words), 1, tag, SendMode::Standard).unwrap()
            };
            let requests: Vec<_> = (0..).zip(&mut messages).map(start).collect();
            requests.into_iter().for_each(|request| _ = engine.wait(CALL, request).unwrap());
        } else {
            for tag in (0..=MESSAGES as i32).rev() {
                let mut words = vec![0; 500];
                world.receive(CALL, &buffer(&mut words), None, Some(tag)).unwrap();
                assert_eq!(words, pattern(tag as u32, 500));
            }
        }
    });
}

#[test]
fn a_transfer_advances_while_its_sender_is_away() {
    let received = std::sync::Barrier::new(2);
    on_ranks(2, |world| {
        let mut words = pattern(world.rank(), 1 << 20);
        if world.rank() == 0 {
            let send = world.start_send(CALL, &buffer(&mut words), 1, 0, SendMode::Standard).unwrap();
            received.wait();
            world.engine().wait(CALL, send).unwrap();
        } else {
            world.receive(CALL, &buffer(&mut words), Some(0), Some(0)).unwrap();
            received.wait();
            assert!(words == pattern(0, 1 << 20));
        }
    });
}

#[test]
fn unmatched_operations_can_be_cancelled() {
    on_ranks(2, |world| {
        let (engine, peer, mut word) = (world.engine(), 1 - world.rank(), [5]);
        let receive = world.start_receive(CALL, &buffer(&mut word), None, Some(1)).unwrap();
        let send = world.start_send(CALL, &buffer(&mut word), peer, 2, SendMode::Synchronous).unwrap();
        for request in [receive, send] {
            engine.cancel(request);
            assert!(engine.wait(CALL, request).unwrap().cancelled);
        }
        world.run(CALL, &Collective::Barrier).unwrap();
        assert_eq!(world.probe(CALL, None, None, false).unwrap(), None);
    });
}

#[test]
fn threads_of_one_rank_wait_side_by_side() {
    on_ranks(2, |world| {
        let comms: Vec<_> = (0..4).map(|_| world.duplicate()).collect();
        std::thread::scope(|scope| {
            for (index, comm) in (0..).zip(&comms) {
                scope.spawn(move || {
                    for round in 0..60 {
                        if round % 20 == index && comm.rank() == 0 {
                            // Long enough for the other rank's threads to fall asleep.
                            std::thread::sleep(std::time::Duration::from_millis(8));
                        }
                        let mut words = vec![round + index; 1 + 5000 * (round as usize % 3)];
                        let reducer = Reducer::Builtin(Kernel::new(Op::Sum, Basic::U32).unwrap());
                        comm.run(CALL, &Collective::Allreduce { input: None, output: buffer(&mut words), reducer })
                            .unwrap();
                        assert!(words.iter().all(|&word| word == 2 * (round + index)));
                    }
                });
            }
        });
    });
}

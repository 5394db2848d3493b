//! Each collective, under each algorithm, against a sequential result.

use ringmesh::testing::{self, Job};
use ringmesh::{Communicator, CustomOp, Op, Receivable, Result, Selection, Sendable};
use ringmesh_checked::{Case, Kind};
use ringmesh_collectives::Algorithm;
use ringmesh_tests::{Program, TRANSPORTS};

/// Of a whole buffer: enough for several chunks, and a prime.
const LARGE: usize = 50_021;
/// Enough to use up the credit of a sender.
const HUGE: usize = 2_000_003;

/// All forms of the collectives for which `algorithm` has a plan; with `auto`, of all.
fn check_all(world: &Communicator, algorithm: &str) -> Result<()> {
    let is_in_use =
        || algorithm == "auto" || world.comm().latest_algorithm().is_some_and(|used| used.name() == algorithm);
    let mut salt = 0;
    world.barrier()?;
    for kind in Kind::EVEN.into_iter().chain(Kind::VARYING.into_iter().filter(|_| algorithm == "auto")) {
        let mut run = |count, in_place, strided, ordered| {
            salt += 1;
            Case { kind, count, root: salt as usize % world.size(), in_place, strided, ordered, salt }.run(world)
        };
        run(37, false, false, false)?;
        if !is_in_use() {
            continue;
        }
        for in_place in [false, true] {
            run(0, in_place, false, false)?;
            run(1, in_place, in_place, false)?;
            run(211, in_place, true, false)?;
            run(
                if kind.has_blocks() { LARGE / world.size() } else { LARGE },
                in_place,
                algorithm == "auto" && !in_place,
                false,
            )?;
            if kind.reduces() {
                run(13, in_place, in_place, true)?;
            }
        }
    }
    Ok(())
}

fn on_processes(ranks: usize) {
    let program = Program::rust(|world| check_all(&world, &Program::arguments()[0]));
    for transport in TRANSPORTS {
        for algorithm in Algorithm::ALL.map(Algorithm::name).into_iter().chain(["auto"]) {
            program.job(ranks, transport).env("RINGMESH_ALGORITHM", algorithm).arg(algorithm).run().success();
        }
    }
}

#[test]
fn on_one_process() {
    on_processes(1);
}

#[test]
fn on_two_processes() {
    on_processes(2);
}

#[test]
fn on_three_processes() {
    on_processes(3);
}

#[test]
fn on_five_processes() {
    on_processes(5);
}

#[test]
fn on_eight_processes() {
    on_processes(8);
}

#[test]
fn on_buffers_of_megabytes() {
    let program = Program::rust(|world| {
        (0..).zip(Kind::EVEN).try_for_each(|(salt, kind)| {
            let count = if kind.has_blocks() { HUGE / world.size() } else { HUGE };
            Case { kind, count, root: 1, in_place: salt % 2 == 0, strided: false, ordered: false, salt }.run(&world)
        })
    });
    for transport in TRANSPORTS {
        program.job(3, transport).run().success();
    }
}

#[test]
fn on_ranks_of_which_only_some_share_memory() {
    for algorithm in ["hierarchical", "auto"] {
        Job::new(5).tcp_only(|rank| rank % 2 == 1).algorithm(algorithm).run(|world| check_all(&world, algorithm));
    }
}

#[test]
fn a_barrier_holds_all_until_the_last_has_come() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    for algorithm in Algorithm::ALL {
        let arrived = AtomicUsize::new(0);
        Job::new(5).algorithm(algorithm.name()).run(|world| {
            for round in 0..5 {
                if world.rank() == round {
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
                arrived.fetch_add(1, SeqCst);
                world.barrier()?;
                assert!(arrived.load(SeqCst) >= 5 * (round + 1), "{algorithm:?}");
            }
            Ok(())
        });
    }
}

#[test]
fn splits_order_by_key_and_keep_their_traffic_apart() {
    testing::run(5, |world| {
        let part = world.split(world.rank() % 2, 9 - world.rank())?;
        let members: Vec<_> = (0..).map_while(|rank| part.world_rank(rank)).collect();
        assert_eq!(members, [&[4, 2, 0][..], &[3, 1]][world.rank() % 2]);
        let mut gathered = vec![0; part.size()];
        part.allgather(&world.rank(), &mut gathered)?;
        assert_eq!(gathered, members);

        let (twin, here) = (world.duplicate(), world.split_by_host());
        assert_eq!((here.rank(), here.size(), here.host(4), here.host(5)), (world.rank(), 5, world.host(0), None));
        twin.send(&1, world.rank(), 0)?;
        world.send(&2, world.rank(), 0)?;
        assert_eq!([world.receive_vec::<i32>(None, 0)?.0, twin.receive_vec(None, 0)?.0], [[2], [1]]);
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Sendable, Receivable)]
struct Bid {
    price: f64,
    bidder: u8,
}

#[test]
fn structs_are_gathered_into_a_column_and_reduced_by_a_function() {
    let highest = CustomOp::commutative(|a: Bid, b: Bid| if a.price > b.price { a } else { b });
    testing::run(3, |world| {
        let bid = |rank: usize, lot: usize| Bid { price: ((rank + lot) % 3) as f64, bidder: rank as u8 };
        let mut table = [bid(9, 0); 6];
        world.allgather(&bid(world.rank(), 0), &mut Selection::block(&[3, 2], &[0..3, 1..2])?.view_mut(&mut table)?)?;
        assert_eq!(table, [9, 0, 9, 1, 9, 2].map(|rank| bid(rank, 0)));

        let mut lots: Vec<_> = (0..2000).map(|lot| bid(world.rank(), lot)).collect();
        world.allreduce_in_place(&mut lots, &highest)?;
        assert!(lots.iter().enumerate().all(|(lot, won)| *won == bid((5 - lot % 3) % 3, lot)));
        Ok(())
    });
}

#[test]
fn nonblocking_collectives_overlap() {
    testing::run(3, |world| {
        let rank = world.rank();
        let (barrier, sum) = (world.start_barrier()?, world.start_allreduce(vec![rank; 50_000], Op::Sum)?);
        let (news, all) = (world.start_broadcast(rank, 2)?, world.start_allgather([rank; 3])?);
        assert_eq!((all.wait()?.0, news.wait()?.0, sum.wait()?.0), ([0, 1, 2], 2, vec![3; 50_000]));
        barrier.wait()?;

        let (mut most, mut news, mut all) = (rank, rank, [rank; 3]);
        world.scope(|scope| {
            scope.allreduce(&mut most, Op::Max)?;
            scope.broadcast(&mut news, 1)?;
            scope.allgather(&mut all).map(drop)
        })?;
        assert_eq!((most, news, all), (2, 1, [0, 1, 2]));
        Ok(())
    });
}

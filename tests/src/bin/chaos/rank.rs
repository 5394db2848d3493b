//! One rank of a run. It checks every result, and panics with "wrong result" at a bad one.

use std::time::Duration;
use std::{mem, ptr, thread};

use ringmesh::{ANY_SOURCE, Communicator, ErrorKind, Op, Result};
use ringmesh_checked::Case;

use crate::scenario::{Operation, Random, Scenario, Stage};

/// Together they exceed the largest window of credit.
const FLOOD_MESSAGES: usize = 100;
const FLOOD_COUNT: usize = 12_000;

pub fn run(scenario: &Scenario, seed: u64) -> Result<()> {
    let rank = std::env::var("RINGMESH_RANK").ok().and_then(|rank| rank.parse().ok()).expect("the launcher sets it");
    if scenario.tcp_only >> rank & 1 == 1 {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("RINGMESH_TRANSPORT", "tcp") };
    }
    if scenario.kill.is_some_and(|kill| kill.rank == rank) {
        // Handlers run last to first, so the rank can be killed while it finalizes, but cannot exit first.
        // SAFETY: the handler is a function of this program.
        unsafe { libc::atexit(await_death) };
    }
    let mut random = Random::new(seed, 1 + rank);
    let mut reach = |stage: Stage| {
        if random.one_in(3) {
            thread::sleep(Duration::from_micros(random.of_any_magnitude(12) as u64));
        }
        scenario.stall.iter().filter(|at| (at.rank, at.stage) == (rank, stage)).for_each(|at| thread::sleep(at.time));
        scenario.kill.iter().filter(|at| (at.rank, at.stage) == (rank, stage)).for_each(|at| die_in(at.time));
    };

    reach(0);
    let world = ringmesh::init()?;
    let outcome = thread::scope(|scope| {
        let start = |own: Communicator| {
            scope.spawn(move || {
                (1..).zip(&scenario.operations).try_for_each(|(tag, operation)| perform(&own, operation, tag))
            })
        };
        let threads = Vec::from_iter((0..scenario.more_threads).map(|_| start(world.duplicate())));
        (1..).zip(&scenario.operations).try_for_each(|(stage, operation)| {
            reach(stage);
            perform(&world, operation, stage as u32)
        })?;
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    });
    match outcome {
        Err(error) if scenario.keep_going && scenario.kill.is_some() => {
            assert!(matches!(error.kind(), ErrorKind::PeerLost | ErrorKind::Aborted), "wrong error: {error}");
            regroup(&world)?;
        }
        outcome => outcome?,
    }
    println!("done {rank}");
    reach(scenario.operations.len() + 1);
    Ok(())
}

/// A kernel timer kills the rank at any point of its code. A thread for that would keep deadlocks from being detected.
fn die_in(time: Duration) {
    // SAFETY: all zeros are valid for these C structs, and each pointer is to a live local or may be null.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, libc::timer_t) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
        let mut when: libc::itimerspec = mem::zeroed();
        when.it_value.tv_nsec = time.subsec_nanos().into();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        assert_eq!(libc::timer_settime(timer, 0, &when, ptr::null_mut()), 0);
    }
}

extern "C" fn await_death() {
    thread::sleep(Duration::from_secs(5));
}

fn regroup(world: &Communicator) -> Result<()> {
    let mut left = world.survivors()?;
    loop {
        let members = (0..left.size()).filter_map(|rank| left.world_rank(rank));
        let (expected, mut sum) = (members.map(|rank| 1u32 << rank).sum::<u32>(), 1u32 << world.rank());
        match left.allreduce_in_place(&mut sum, Op::Sum) {
            Ok(()) => {
                assert_eq!(sum, expected, "wrong result among the survivors");
                return Ok(());
            }
            Err(_) => left = left.survivors()?,
        }
    }
}

fn message(from: usize, to: usize, tag: u32, count: usize) -> Vec<u32> {
    let first = (from * 31 + to) as u32 * 1_000_003 + tag;
    (first..first + count as u32).collect()
}

fn perform(world: &Communicator, operation: &Operation, tag: u32) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let check =
        |got: &[u32], from, count| assert!(got == message(from, rank, tag, count), "wrong result: {operation:?}");
    match *operation {
        Operation::Collective(case) => case.run(world)?,
        Operation::Halves(case) => {
            let half = world.split(rank % 2, size - rank)?;
            // A rank that recovers from an error must not leave its half waiting. After the barrier, all have their half.
            let outcome = world.barrier().and_then(|()| Case { root: case.root % half.size(), ..case }.run(&half));
            outcome.inspect_err(|_| half.abort("a rank was lost"))?;
        }
        Operation::Barrier => world.barrier()?,
        Operation::Ring(count) => {
            let (next, previous, mut got) = ((rank + 1) % size, (rank + size - 1) % size, vec![0; count]);
            world.send_receive(&message(rank, next, tag, count), next, &mut got, previous, tag)?;
            check(&got, previous, count);
        }
        Operation::Funnel(count) if rank > 0 => world.send(&message(rank, 0, tag, count), 0, tag)?,
        Operation::Funnel(count) => {
            for _ in 1..size {
                let (got, status) = world.receive_vec(ANY_SOURCE, tag)?;
                check(&got, status.source, count);
            }
        }
        Operation::Compute(busy, time) => thread::sleep(if rank == busy { time } else { Duration::ZERO }),
        Operation::Flood => {
            let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
            let (sent, expected) = (message(rank, next, tag, FLOOD_COUNT), message(previous, rank, tag, FLOOD_COUNT));
            (0..FLOOD_MESSAGES).try_for_each(|_| world.send(&sent, next, tag))?;
            for _ in 0..FLOOD_MESSAGES {
                assert!(world.receive_vec::<u32>(previous, tag)?.0 == expected, "wrong result: {operation:?}");
            }
        }
        Operation::Polling(count) => {
            let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
            let sending = world.start_send(message(rank, next, tag, count), next, tag)?;
            while world.try_probe(previous, tag)?.is_none() {
                thread::sleep(Duration::from_millis(1));
            }
            check(&world.receive_vec(previous, tag)?.0, previous, count);
            sending.wait()?;
        }
        Operation::Overlap(count) => {
            let sum = world.start_allreduce(vec![rank; count], Op::Sum)?;
            let outgoing = Vec::from_iter((0..size).map(|to| message(rank, to, tag, count)));
            let mut incoming = vec![vec![0; count]; size];
            world.scope(|scope| {
                for (peer, (data, into)) in outgoing.iter().zip(&mut incoming).enumerate() {
                    scope.send(data, peer, tag)?;
                    scope.receive(into, peer, tag)?;
                }
                Ok(())
            })?;
            incoming.iter().enumerate().for_each(|(from, got)| check(got, from, count));
            assert!(sum.wait()?.0 == vec![size * (size - 1) / 2; count], "wrong result: {operation:?}");
        }
    }
    Ok(())
}

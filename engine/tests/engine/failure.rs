//! A failure reaches every rank, and lets go of the buffers.

use ringmesh_engine::{Collective, Error, ErrorKind, SendMode};

use crate::{CALL, buffer, on_ranks, pattern};

#[test]
fn a_mismatch_fails_every_rank_with_both_values() {
    on_ranks(3, |world| {
        let mut words = vec![0; if world.rank() == 2 { 300_003 } else { 9 }];
        let outcome = world.run(CALL, &Collective::Allgather { input: None, output: buffer(&mut words) });
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
        for part in ["allgather", "rank 2", "count 3,", "count 100001,"] {
            assert!(error.to_string().contains(part), "{error}");
        }
    });
}

#[test]
fn revoking_in_mid_transfer_spares_other_communicators() {
    on_ranks(2, |world| {
        let (engine, peer) = (world.engine(), 1 - world.rank());
        for passes in 0..20 {
            let doomed = world.duplicate();
            let (mut sent, mut received) = (vec![1; 1 << 20], vec![0; 1 << 20]);
            let started = [
                doomed.start_receive(CALL, &buffer(&mut received), Some(peer), None),
                doomed.start_send(CALL, &buffer(&mut sent), peer, 0, SendMode::Standard),
            ];
            if world.rank() == 0 {
                (0..passes * 3).for_each(|_| engine.progress());
                doomed.revoke(Error::new(ErrorKind::Aborted, "enough"));
            }
            let outcomes = started.map(|request| engine.wait(CALL, request?));
            assert!(
                outcomes
                    .iter()
                    .all(|outcome| outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Aborted))
            );
            assert!(outcomes[0].is_err() || received.iter().all(|&word| word == 1));
            sent.fill(2);
            received.fill(3);

            let mut words = pattern(world.rank(), 50_000);
            world.run(CALL, &Collective::Broadcast { buffer: buffer(&mut words), root: 0 }).unwrap();
            world.run(CALL, &Collective::Barrier).unwrap();
            assert!(words == pattern(0, 50_000) && received.iter().all(|&word| word == 3));
        }
    });
}

#[test]
fn a_cycle_of_receives_is_a_deadlock() {
    on_ranks(2, |world| {
        world.engine().promise_one_caller();
        let error = world.receive(CALL, &buffer(&mut [0]), Some(1 - world.rank()), Some(4)).unwrap_err();
        assert!(error.kind() == ErrorKind::Stuck && error.to_string().contains("tag 4"), "{error}");
    });
}

//! How Rust ranks end, and whom the launcher blames.

use std::time::Duration;

use ringmesh::{CustomOp, ErrorKind, Op};
use ringmesh_tests::{Program, TRANSPORTS};

#[test]
fn a_rank_needs_no_call_to_finalize() {
    let program = Program::rust(|world| {
        world.barrier()?;
        println!("{} of {} {:?}", world.rank(), world.size(), Program::arguments());
        Ok(())
    });
    for transport in TRANSPORTS {
        assert_eq!(program.job(2, transport).arg("x").run().sorted_lines(), [r#"0 of 2 ["x"]"#, r#"1 of 2 ["x"]"#]);
    }
}

#[test]
fn a_panic_is_shown_and_names_its_rank() {
    let program = Program::rust(|world| if world.rank() == 1 { panic!("boom") } else { world.barrier() });
    for transport in TRANSPORTS {
        program.job(3, transport).run().fails(101, &["boom", "ringmesh: rank 1 on "]);
    }
}

#[test]
fn a_panic_does_not_wait_for_operations_under_way() {
    let program = Program::rust(|world| {
        if world.rank() != 1 {
            return world.barrier();
        }
        let (side, long) = (world.duplicate(), vec![0u8; 1 << 20]);
        let _requests = (side.start_send(long.clone(), 0, 0)?, side.start_barrier()?);
        side.scope(|scope| scope.send(&long, 2, 0).map(|_| panic!("boom")))
    });
    for transport in TRANSPORTS {
        program.job(3, transport).run().fails(101, &["boom", "ringmesh: rank 1 on "]);
    }
}

#[test]
fn an_error_from_main_is_the_first_cause() {
    let program = Program::rust(|world| {
        if world.rank() != 1 {
            return world.allreduce_in_place(&mut 1, Op::Sum);
        }
        // The others' messages arrive, and the communicator is dropped long before the error is printed.
        let outcome = world.send(&1, 9, 0);
        drop(world);
        std::thread::sleep(Duration::from_millis(50));
        outcome
    });
    for transport in TRANSPORTS {
        let outcome = program.job(3, transport).run();
        outcome.fails(1, &["Error: send on rank 1 (", "rank 9 is out of range", "ringmesh: rank 1 on "]);
        assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    }
}

#[test]
fn a_rank_that_skips_a_collective_fails_the_job() {
    let program = Program::rust(|world| {
        world.barrier()?;
        if world.rank().to_string() == Program::arguments()[0] {
            std::thread::sleep(Duration::from_millis(50));
        }
        if world.rank() == 0 { world.broadcast(&mut 1, 0) } else { Ok(()) }
    });
    for transport in TRANSPORTS {
        for late in ["0", "1"] {
            program.job(2, transport).arg(late).run().fails(1, &["mismatched collective", "finalize"]);
        }
    }
}

#[test]
fn a_deadlock_shows_the_source_lines() {
    let program = Program::rust(|world| {
        // The test runner has a thread of its own, which for all the engine knows could still send.
        world.comm().engine().promise_one_caller();
        world.receive(&mut 0, 1 - world.rank(), 0).map(drop)
    });
    program.job(2, "auto").run().fails(1, &["deadlock", "receive", &format!("{}:", file!())]);
}

#[test]
fn aborting_the_job_gives_its_status_and_reason() {
    let program =
        Program::rust(|world| if world.rank() == 2 { world.abort_job(9, "bad mesh") } else { world.barrier() });
    program.job(3, "auto").run().fails(9, &["rank 2 on ", "bad mesh"]);
}

#[test]
fn a_panic_in_a_reduction_ends_the_job() {
    let program = Program::rust(|world| {
        world.allreduce_in_place(&mut 1u8, &CustomOp::commutative(|_: u8, _| panic!("no sum")))?;
        println!("it went on");
        Ok(())
    });
    let outcome = program.job(3, "auto").run();
    outcome.fails(101, &["no sum", "reduction function panicked"]);
    assert!(!outcome.stdout.contains("it went on"));
}

#[test]
fn survivors_agree_although_ranks_die_and_finish_meanwhile() {
    let program = Program::rust(|world| {
        world.barrier().ok();
        match world.rank() {
            1 => std::process::exit(5),
            3 | 4 => {
                assert_eq!(world.barrier().unwrap_err().kind(), ErrorKind::PeerLost);
                std::thread::sleep(Duration::from_millis(30));
                std::process::exit(if world.rank() == 3 { 6 } else { 0 })
            }
            _ => assert_eq!(world.barrier().unwrap_err().kind(), ErrorKind::PeerLost),
        }
        let (left, mut all) = (world.survivors()?, [0; 3]);
        left.allgather(&world.rank(), &mut all)?;
        println!("{all:?}");
        Ok(())
    });
    for transport in TRANSPORTS {
        let outcome = program.job(6, transport).flag("--keep-going").run();
        outcome.fails(5, &["rank 1 on ", "rank 3 on "]);
        assert_eq!(outcome.stdout, "[0, 2, 5]\n".repeat(3), "{outcome}");
    }
}

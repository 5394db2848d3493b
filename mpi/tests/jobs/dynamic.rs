//! Jobs that grow, meet and lose ranks; sessions; the tools interface.

use std::thread;

use ringmesh_tests::{Finish, TRANSPORTS};

use crate::{named, passes};

#[test]
fn spawning_from_a_job_and_from_a_lone_process() {
    passes("spawn", &[2]);
    assert_eq!(named("spawn").alone().finish().success(), "passed on 1\n");
}

#[test]
fn a_failure_of_spawned_ranks_is_diagnosed() {
    let program = named("spawn");
    program.job(2, "auto").arg("crash").run().fails(9, &["rank 2 on ", "status 9"]);
    program.job(1, "auto").arg("stuck").run().fails(1, &["deadlock", "MPI_Recv"]);
    program.alone().arg("crash").finish().fails(58, &["status 9", "MPI_Recv"]);
    program.alone().arg("leave").finish().fails(16, &["deadlock", "MPI_Recv", "rank 0 of another job has finalized"]);
    let left_waiting = program.alone().args(["stuck", "and finalize"]).finish();
    assert!(left_waiting.stderr.contains("MPI_Recv") && left_waiting.stderr.contains("finalized"), "{left_waiting}");
}

#[test]
fn separate_jobs_meet_by_a_published_name() {
    let (program, home) = (named("ports"), tempfile::tempdir().unwrap());
    let job = |role, ranks, transport| program.job(ranks, transport).env("HOME", home.path()).arg(role).arg("ocean");
    for transport in TRANSPORTS {
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(job("server", 2, transport).run().success(), "passed on 2\n"));
            assert_eq!(job("client", 3, transport).run().success(), "passed on 3\n");
        });
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn sessions() {
    passes("sessions", &[3]);
}

#[test]
fn tools() {
    passes("tools", &[2]);
}

#[test]
fn an_acknowledged_death_does_not_fail_the_job() {
    let program = named("failures");
    for transport in TRANSPORTS {
        let outcome = program.job(4, transport).flag("--keep-going").run();
        outcome.fails(0, &["rank 3 on ", "SIGKILL"]);
        assert_eq!(outcome.stdout, "passed on 4\n", "{outcome}");
    }
}

#[test]
fn killed_ranks_are_replaced() {
    let program = named("replace");
    for (seed, transport) in (0..8).zip(TRANSPORTS.into_iter().cycle()) {
        let outcome = program.job(4, transport).flag("--keep-going").arg(seed.to_string()).run();
        outcome.fails(0, &["SIGKILL"]);
        assert_eq!(outcome.stdout, "passed on 4\n", "{outcome}");
    }
}

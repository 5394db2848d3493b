//! Jobs that must go on although they look wrong, and wrong ones that must not go unnoticed.

use std::sync::LazyLock;

use ringmesh_tests::{Program, TRANSPORTS};

use crate::named;

static SLOPPY: LazyLock<Program> = LazyLock::new(|| named("sloppy"));
static UNUSUAL: LazyLock<Program> = LazyLock::new(|| named("unusual"));

#[test]
fn harmless_mismatches_give_the_right_data_and_one_warning_of_each_kind() {
    let on_three = TRANSPORTS.map(|transport| SLOPPY.job(3, transport));
    for job in on_three.into_iter().chain([SLOPPY.job(6, "auto").env("RINGMESH_ALGORITHM", "tree")]) {
        let outcome = job.run();
        outcome.fails(
            0,
            &["the types differ", "the counts differ", "the empty calls before it differ", "buffers overlap"],
        );
        assert_eq!(outcome.stderr.matches("ringmesh: warning: ").count(), 4, "{outcome}");
    }
}

#[test]
fn a_warning_shows_both_sides() {
    let words =
        ["MPI_Allreduce", "rank 0 called allreduce (count 1, type i32", "rank 1 called allreduce (count 1, type u32"];
    SLOPPY.job(2, "auto").arg("sum_sign").run().fails(0, &words);
}

fn assert_fails(job: ringmesh_tests::Job, word: &str) {
    let outcome = job.run();
    assert!(outcome.status != 0 && outcome.stderr.contains(word), "expected {word:?}, but {outcome}");
}

#[test]
fn strict_checks_make_each_an_error() {
    let strictly = |name| SLOPPY.job(2, "auto").env("RINGMESH_CHECKS", "strict").arg(name);
    for (names, word) in [
        ("bcast_type sum_sign gatherv_type", "the types differ"),
        ("bcast_room", "the counts differ"),
        ("gatherv_room scatter_room gather_room allgather_room alltoall_room", "12 bytes"),
        ("empty_calls", "after an empty allreduce"),
        ("sendrecv_overlap strided_overlap alltoall_overlap allreduce_overlap", "buffers overlap"),
    ] {
        names.split(' ').for_each(|name| assert_fails(strictly(name), word));
    }
    strictly("interleaved").run().success();
}

#[test]
fn mismatches_that_lose_or_misread_data_stay_fatal() {
    for (name, word) in [
        ("bcast_short", "the counts differ"),
        ("gatherv_short", "the counts differ"),
        ("max_sign", "the types differ"),
        ("sum_empty", "after an empty allreduce"),
    ] {
        assert_fails(SLOPPY.job(2, "auto").arg(name), word);
    }
}

#[test]
fn unusual_but_healthy_jobs_end_well() {
    for transport in TRANSPORTS {
        for name in ["rounding", "intercomms", "self_sends", "call_in_op"] {
            assert_eq!(UNUSUAL.job(2, transport).arg(name).run().success(), "passed on 2\n");
        }
    }
    for name in ["freed_grequest", "cancel_many", "free_many"] {
        assert_eq!(UNUSUAL.job(1, "auto").arg(name).run().success(), "passed on 1\n");
    }
}

#[test]
fn a_rank_that_nobody_needs_may_exit_without_finalizing() {
    for (ranks, transport) in [(2, "auto"), (5, "tcp")] {
        let outcome = UNUSUAL.job(ranks, transport).arg("no_finalize").run();
        assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{outcome}");
    }
}

#[test]
fn a_signal_handler_may_wait_while_the_call_that_it_interrupted_sleeps() {
    UNUSUAL.job(2, "auto").arg("wait_in_handler").run().success();
}

#[test]
fn a_shared_window_waits_for_descriptors_in_flight_to_land() {
    UNUSUAL.job(2, "auto").arg("descriptors_in_flight").run().success();
}

#[test]
#[ignore = "the note comes after 10 s"]
fn every_kind_of_test_call_shows_in_a_cycle() {
    let words = ["possible deadlock", "in MPI_Testall", "in MPI_Testany", "in MPI_Parrived"];
    UNUSUAL.job(3, "auto").arg("polling_cycle").run().fails(0, &words);
}

#[test]
fn the_limit_on_buffering_is_raised_for_ranks_that_wait_or_poll() {
    for transport in TRANSPORTS {
        let outcome = UNUSUAL.job(2, transport).arg("flood").run();
        outcome.fails(0, &["The limit is raised"]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn misuse_that_would_hang_ends_the_job_and_says_why() {
    for (name, word) in [
        ("bad_buffer", "SIGSEGV"),
        ("call_in_handler", "a call from a signal handler"),
        ("threads_in_barrier", "two threads of rank 0 are in a collective"),
    ] {
        TRANSPORTS.into_iter().for_each(|transport| assert_fails(UNUSUAL.job(2, transport).arg(name), word));
    }
}

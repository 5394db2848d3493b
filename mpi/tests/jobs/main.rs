//! Tests of the installed library: C programs from `tests/programs`, built with `mpicc` and run with `mpiexec`.

mod generated;
mod harness;

use std::fs;

use harness::{Program, TRANSPORTS, repository};

/// Runs a program that checks itself.
fn passes(name: &str, sizes: &[u32]) {
    let program = Program::named(name);
    for (ranks, transport) in sizes.iter().flat_map(|&ranks| TRANSPORTS.map(|transport| (ranks, transport))) {
        let job = program.run(ranks, transport, &[]);
        assert!(job.status == Some(0) && job.stdout == format!("passed on {ranks}\n"), "{ranks} by {transport}: {job}");
    }
}

#[test]
fn messages() {
    passes("messages", &[1, 2, 3]);
}

#[test]
fn collectives() {
    passes("collectives", &[1, 2, 5]);
}

#[test]
fn communicators() {
    passes("communicators", &[2, 5]);
}

#[test]
fn datatypes() {
    passes("datatypes", &[2]);
}

#[test]
fn invalid_arguments() {
    passes("invalid", &[2]);
}

#[test]
fn threads() {
    passes("threads", &[1, 3]);
}

#[test]
fn profiler() {
    passes("profiler", &[2]);
}

#[test]
fn a_fatal_error_ends_the_job_and_names_the_call() {
    let program = Program::named("fatal");
    for (scenario, status, words) in [
        ("bad_rank", 6, ["rank 1", "MPI_Send", "dest is 42"]),
        ("missing", 55, ["rank 1", "MPI_Comm_join", "MPI_ERR_UNSUPPORTED_OPERATION"]),
        ("abort", 7, ["rank 1", "MPI_Abort", "7"]),
        ("before_init", 16, ["MPI_Comm_rank", "before MPI_Init", "MPI_ERR_OTHER"]),
        ("after_finalize", 16, ["MPI_Barrier", "after MPI_Finalize", "MPI_ERR_OTHER"]),
    ] {
        let job = program.run(2, "auto", &[scenario]);
        assert!(job.status == Some(status) && words.iter().all(|word| job.stderr.contains(word)), "{scenario}: {job}");
        assert_eq!(job.stdout.contains("last words"), scenario != "before_init", "{scenario}: {job}");
    }
}

#[test]
fn the_example_in_the_manual_runs() {
    let manual = fs::read_to_string(repository().join("docs/mpi.md")).unwrap();
    let source = manual.split_once("```c\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    let job = Program::from_source("manual", source).run(4, "auto", &[]);
    assert!(job.status == Some(0) && job.stdout == "4 ranks, sum 6\n", "{job}");
}

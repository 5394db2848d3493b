//! Tests of the installed library: C programs from `tests/programs`, built with `mpicc` and run as jobs.

mod diagnosis;
mod dynamic;
mod files;
mod generated;
mod mpich;
mod substitution;

use std::fs;

use ringmesh_tests::{Finish, Program, TRANSPORTS, repository, scratch};

fn named(name: &str) -> Program {
    Program::c(format!("mpi/tests/programs/{name}.c"), &["-pthread", "-lm"])
}

fn from_source(name: &str, source: &str) -> Program {
    let path = scratch().join(format!("{name}.c"));
    fs::write(&path, source).unwrap();
    Program::c(path, &[])
}

/// Runs a program that checks itself.
fn passes(name: &str, sizes: &[usize]) {
    let program = named(name);
    for (ranks, transport) in sizes.iter().flat_map(|&ranks| TRANSPORTS.map(|transport| (ranks, transport))) {
        assert_eq!(program.job(ranks, transport).run().success(), format!("passed on {ranks}\n"));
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
fn fortran_entry_points_need_no_fortran_compiler() {
    let program = Program::c("mpi/tests/programs/fortran_entries.c", &["-lmpifort_abi"]);
    assert_eq!(program.job(2, "auto").run().success(), "passed on 2\n");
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
    let program = named("fatal");
    for (scenario, status, words) in [
        ("bad_rank", 6, ["rank 1", "MPI_Send", "dest is 42"]),
        ("spawn", 53, ["rank 1", "MPI_Comm_spawn", "./none"]),
        ("file", 42, ["rank 1", "MPI_File_delete", "/none"]),
        ("abort", 7, ["rank 1", "MPI_Abort", "7"]),
        ("before_init", 16, ["MPI_Comm_rank", "before MPI_Init", "MPI_ERR_OTHER"]),
        ("after_finalize", 16, ["MPI_Barrier", "after MPI_Finalize", "MPI_ERR_OTHER"]),
    ] {
        let outcome = program.job(2, "auto").arg(scenario).run();
        outcome.fails(status, &words);
        assert_eq!(outcome.stdout.contains("last words"), scenario != "before_init", "{outcome}");
    }
}

#[test]
fn the_examples_in_the_manual_run() {
    let example = |page: &str| {
        let manual = fs::read_to_string(repository().join(format!("docs/{page}.md"))).unwrap();
        let source = manual.split_once("```c\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
        from_source(&format!("{page}_manual"), source)
    };
    assert_eq!(example("mpi").job(4, "auto").run().success(), "4 ranks, sum 6\n");
    assert_eq!(example("spawning").alone().finish().success(), "4 workers\n");
    let recovered = example("recovery").job(4, "auto").flag("--keep-going").run();
    recovered.fails(0, &["rank 2 on "]);
    assert_eq!(recovered.stdout, "3 workers\n");
}

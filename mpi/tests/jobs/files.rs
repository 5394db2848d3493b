//! MPI-IO from C.

use std::fs;

use ringmesh_tests::{Outcome, Program, TRANSPORTS, repository};

use crate::{from_source, named};

/// Runs a program that checks itself, in an empty folder that it must leave empty.
pub fn run_in_folder(program: &Program, ranks: usize, transport: &str, arguments: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let job = program.job(ranks, transport).arg(folder.path());
    let outcome = arguments.iter().fold(job, |job, argument| job.arg(argument)).run();
    assert_eq!(outcome.stdout, format!("passed on {ranks}\n"), "{outcome}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    outcome
}

#[test]
fn every_form_of_access() {
    let program = named("files");
    for (ranks, transport) in [(1, "auto"), (3, "auto"), (2, "tcp")] {
        run_in_folder(&program, ranks, transport, &[]).success();
    }
}

#[test]
fn data_representations() {
    run_in_folder(&named("file_representations"), 2, "auto", &[]).success();
}

#[test]
fn a_fault_on_one_rank_is_an_error_on_all() {
    let program = Program::c("mpi/tests/programs/file_faults.c", &["-rdynamic"]);
    for (transport, file_system) in TRANSPORTS.into_iter().zip(["local", "remote"]) {
        let outcome = run_in_folder(&program, 3, transport, &[file_system]);
        assert_eq!(outcome.stderr.matches("MPI_File_write_all returns an error").count(), 1, "{outcome}");
        assert_eq!(outcome.status, 0, "{outcome}");
    }
    program.job(3, "auto").arg(".").arg("deadlock").run().fails(1, &["deadlock", "MPI_Barrier"]);
}

#[test]
fn the_example_in_the_manual_runs() {
    let manual = fs::read_to_string(repository().join("docs/files.md")).unwrap();
    let source = manual.split_once("```c\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("columns.bin");
    from_source("files_manual", source).job(4, "auto").arg(&path).run().success();
    assert_eq!(fs::read(path).unwrap(), Vec::from_iter((0..32).flat_map(|value| f64::from(value).to_ne_bytes())));
}

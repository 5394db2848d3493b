//! The MPI face's windows, by C programs that check themselves.

use std::fs;

use ringmesh_tests::{Program, TRANSPORTS, repository, scratch};

#[test]
fn every_flavour_works_on_every_transport() {
    let program = Program::c("mpi/tests/programs/windows.c", &[]);
    assert_eq!(program.job(1, "auto").run().success(), "passed on 1\n");
    for transport in TRANSPORTS {
        assert_eq!(program.job(3, transport).run().success(), "passed on 3\n");
    }
    assert_eq!(program.job(4, "auto").arg("mixed").run().success(), "passed on 4\n");
}

#[test]
fn a_rank_that_stalls_or_dies_in_an_update_hangs_nobody() {
    let program = Program::c("mpi/tests/programs/window_faults.c", &[]);
    assert_eq!(program.job(4, "auto").run().success(), "passed on 4\n");
    let outcome = program.job(4, "auto").flag("--keep-going").arg("dies").run();
    outcome.fails(9, &["rank 2 on "]);
    assert_eq!(outcome.stdout, "freed\n".repeat(3), "{outcome}");
}

#[test]
fn the_example_in_the_manual_runs() {
    let manual = fs::read_to_string(repository().join("docs/windows.md")).unwrap();
    let source = scratch().join("windows-manual.c");
    fs::write(&source, manual.split_once("```c\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0).unwrap();
    assert_eq!(Program::c(source, &[]).job(4, "auto").run().success(), "4\n");
}

//! The C programs of `eccl/`, and the headers against the library.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use ringmesh_tests::{Finish, Outcome, Program, TRANSPORTS, prefix, repository};

/// Keeps the service behind a unique id on loopback.
const INTERFACE: [&str; 2] = ["RINGMESH_INTERFACE", "lo"];

fn program(name: &str) -> Program {
    Program::c(format!("eccl/{name}.c"), &["-std=c99", "-pthread", "-leccl"])
}

fn launched(program: &Program, ranks: usize, transport: &str) -> Outcome {
    program.job(ranks, transport).env(INTERFACE[0], INTERFACE[1]).run()
}

fn alone(program: &Program, arguments: &[&str], transport: &str) -> Outcome {
    program.alone().args(arguments).env("RINGMESH_TRANSPORT", transport).env(INTERFACE[0], INTERFACE[1]).finish()
}

#[test]
fn every_collective_type_op_and_in_place_form() {
    let program = program("tests/values");
    TRANSPORTS.iter().for_each(|transport| _ = launched(&program, 5, transport).success());
}

#[test]
fn uneven_collectives_among_many_ranks() {
    launched(&program("tests/many_ranks"), 33, "auto").success();
}

#[test]
fn streams_groups_and_splits_keep_their_order() {
    let program = program("tests/ordering");
    TRANSPORTS.iter().for_each(|transport| _ = launched(&program, 3, transport).success());
}

#[test]
fn bad_calls_are_refused_and_nothing_leaks() {
    let program = program("tests/one_thread");
    for transport in TRANSPORTS {
        alone(&program, &[], transport).success();
        alone(&program, &["20"], transport).success();
    }
}

#[test]
fn configs_inits_that_do_not_block_finalize_and_shrink() {
    let program = program("tests/lifecycle");
    for transport in TRANSPORTS {
        let outcome = alone(&program, &[], transport);
        let warning = "ringmesh: warning: ignoring minCTAs, maxCTAs in ecclConfig_t: there is no GPU to tune\n";
        assert!(outcome.status == 0 && outcome.stderr == warning, "{outcome}");
    }
}

#[test]
fn events_and_copies_keep_the_order_of_streams() {
    alone(&program("tests/events"), &[], "auto").success();
}

#[test]
fn a_failed_peer_is_an_error_and_abort_always_returns() {
    let program = program("tests/failures");
    for transport in TRANSPORTS {
        for case in ["stop", "stop-grouped", "stop-queued", "stop-destroy", "die", "abort", "destroy", "absent"] {
            let outcome = alone(&program, &[case], transport);
            assert!(outcome.status == 0 && !outcome.stderr.contains("failures.c"), "{outcome}");
        }
        for case in ["survive", "shrink"] {
            let job = program.job(3, transport).flag("--keep-going").env(INTERFACE[0], INTERFACE[1]);
            let outcome = job.arg(case).run();
            assert!(outcome.status == 7 && outcome.stdout == "went on with 2\n".repeat(2), "{outcome}");
        }
    }
}

#[test]
fn the_examples_run() {
    let expected = [0, 1, 2].map(|rank| format!("rank {rank}: the sum is 3"));
    for name in ["launched", "with_mpi", "processes", "threads", "one_thread"] {
        let program = program(&format!("examples/{name}"));
        for transport in TRANSPORTS {
            let needs_launcher = matches!(name, "launched" | "with_mpi");
            let outcome =
                if needs_launcher { launched(&program, 3, transport) } else { alone(&program, &[], transport) };
            assert_eq!(outcome.sorted_lines(), expected, "{name} over {transport}");
        }
    }
}

#[test]
fn the_headers_declare_what_the_library_exports() {
    let mut declared = BTreeSet::new();
    for header in ["eccl.h", "tops_runtime.h"] {
        let text = fs::read_to_string(repository().join("eccl/include").join(header)).unwrap();
        let starts = ["ecclResult_t ", "topsError_t ", "const char *", "void "];
        let rests = text.lines().filter_map(|line| starts.iter().find_map(|start| line.strip_prefix(start)));
        declared.extend(rests.map(|rest| rest.split('(').next().unwrap().to_owned()));
    }
    let symbols =
        Command::new("nm").args(["-D", "--defined-only"]).arg(prefix().join("lib/libeccl.so")).finish().success();
    let exported: BTreeSet<_> = symbols.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect();
    assert!(declared.contains("ecclAllReduce"));
    assert_eq!(declared, exported);
}

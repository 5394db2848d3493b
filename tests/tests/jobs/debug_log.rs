//! `RINGMESH_LOG=debug` names each choice with its reason, and each fallback with its cause.

use std::sync::LazyLock;

use ringmesh_tests::{Job, Outcome, Program};

fn job(transport: &str) -> Job {
    static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::c("mpi/tests/programs/choices.c", &["-rdynamic"]));
    PROGRAM.job(2, transport).env("RINGMESH_LOG", "debug")
}

/// For each entry, one line of the log has all its words.
#[track_caller]
fn assert_logs(outcome: &Outcome, entries: &[&[&str]]) {
    assert_eq!(outcome.status, 0, "{outcome}");
    for words in entries {
        let has_all = |line: &str| line.starts_with("ringmesh: debug: ") && words.iter().all(|it| line.contains(it));
        assert!(outcome.stderr.lines().any(has_all), "no line has {words:?}: {outcome}");
    }
}

/// Whether the job asked for huge pages, or said that this kernel has none.
fn wants_huge_pages(outcome: &Outcome) -> bool {
    outcome.stdout.contains("huge pages") || outcome.stderr.contains("this kernel offers no huge pages")
}

#[test]
fn each_choice_is_told_with_its_reason() {
    assert_logs(
        &job("auto").run(),
        &[
            &["listens at [127.0.0.1:", "all ranks are on this host"],
            &["rank 0 links to rank 1 by shared memory, since they share a host", "may take a single copy"],
            &["frames of about", "start with the method"],
            &["Allreduce of 4 bytes among 2 ranks", "algorithm: the cost model finds it cheapest"],
            &["an exchange sends each block straight to its peer, since"],
            &["rank 1 on ", " bound", ", because "],
        ],
    );
    assert_logs(
        &job("tcp").flag("--algorithm=ring").flag("--no-bind").run(),
        &[
            &["rank 0 links to rank 1 by TCP at 127.0.0.1:", "since RINGMESH_TRANSPORT is tcp"],
            &["Allreduce", "the ring algorithm: RINGMESH_ALGORITHM names it"],
            &["Barrier", "family has no plan"],
            &["rank 1 on ", "is not bound, because binding is turned off"],
        ],
    );
    job("auto").flag("--log=off").run().success();
}

#[test]
fn no_fallback_is_silent() {
    assert_logs(&job("auto").arg("process_vm_readv").run(), &[&["cannot read the memory of process", "not permitted"]]);
    assert_logs(&job("auto").arg("madvise").run(), &[&["stays in small pages: "]]);
    assert_logs(
        &job("auto").arg("memfd_create").run(),
        &[&["cannot make a shared segment", "not permitted"], &["rank 0 links to rank 1 by TCP", "shared memory"]],
    );
    assert_logs(&job("auto").arg("none").arg("memfd_create").run(), &[&["part of a window is not in shared memory"]]);
}

#[test]
fn single_copy_and_huge_pages_can_each_be_turned_off() {
    let outcome = job("auto").run();
    assert!(outcome.stdout.contains("single copy") && wants_huge_pages(&outcome), "{outcome}");

    let outcome = job("auto").flag("--single-copy=off").run();
    assert_logs(&outcome, &[&["no single copy, since RINGMESH_SINGLE_COPY is off"]]);
    assert!(!outcome.stdout.contains("single copy"), "{outcome}");

    let outcome = job("auto").env("RINGMESH_HUGE_PAGES", "off").run();
    assert_logs(&outcome, &[&["since RINGMESH_HUGE_PAGES is off"]]);
    assert!(outcome.stdout == "single copy\n" && !wants_huge_pages(&outcome), "{outcome}");
}

//! Input and output behave as if the program ran alone, and lines stay whole.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::harness::*;

#[test]
fn rank_0_gets_the_input_and_the_others_its_end() {
    for (place, program) in PLACES.into_iter().flat_map(|place| [(place, "wc -l"), (place, "sleep 0.2; wc -l")]) {
        let mut numbers = Command::new("seq").arg("400000").stdout(Stdio::piped()).spawn().unwrap();
        let counts = script(place, 3, &["--label"], program).stdin(numbers.stdout.take().unwrap()).finish();
        assert_eq!(counts.sorted_lines(), ["[0] 400000", "[1] 0", "[2] 0"]);
        numbers.wait().unwrap();
    }
}

#[test]
fn endless_input_that_nobody_reads_does_not_hold_the_job() {
    for place in PLACES {
        assert_eq!(script(place, 2, &[], "sleep 0.1").stdin(File::open("/dev/zero").unwrap()).finish().success(), "");
    }
}

#[test]
fn the_bytes_that_come_out_are_the_bytes_written() {
    let folder = tempfile::tempdir().unwrap();
    let (given, got) = (folder.path().join("given"), folder.path().join("got"));
    let bytes: Vec<u8> = (0..3_000_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    fs::write(&given, &bytes).unwrap();
    for place in PLACES {
        let mut cat = run(place, 2);
        cat.arg("cat").stdin(File::open(&given).unwrap()).stdout(File::create(&got).unwrap());
        assert!(cat.status().unwrap().success());
        assert!(fs::read(&got).unwrap() == bytes);
    }
}

#[test]
fn an_unfinished_line_is_shown_while_the_rank_runs() {
    for place in PLACES {
        for (flags, start, shown, rest) in [(&[][..], "10%%\\r", "10%\r", "CD\n"), (&["-l"], "AB", "[0] AB", "CD\n")] {
            let program = format!("printf '{start}'; read answer; echo CD");
            let mut job = script(place, 1, flags, &program).stdin(Stdio::piped()).start();
            let mut first = vec![0; shown.len()];
            job.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
            assert_eq!(first, shown.as_bytes());
            job.child.stdin.take().unwrap().write_all(b"\n").unwrap();
            assert_eq!(job.finish().success(), rest);
        }
    }
}

#[test]
fn long_lines_never_mix_even_with_a_slow_reader() {
    let program = "yes $(printf %010000d 0 | tr 0 $RINGMESH_RANK) | head -n 1000";
    for place in PLACES {
        let job = script(place, 4, &[], program).start();
        std::thread::sleep(std::time::Duration::from_millis(300));
        let lines = job.finish().sorted_lines();
        assert_eq!(lines.len(), 4000);
        for (rank, lines) in lines.chunks(1000).enumerate() {
            let expected = rank.to_string().repeat(10_000);
            assert!(lines.iter().all(|line| *line == expected), "a line of rank {rank} is torn");
        }
    }
}

#[test]
fn a_flood_from_another_rank_does_not_break_a_line_that_pauses() {
    let program = "if [ $RINGMESH_RANK = 0 ]; then printf start; : >shown; sleep 0.3; echo end
        else until [ -e shown ]; do sleep 0.01; done; sleep 0.15; yes $(printf %0999d 1) | head -n 30000; fi";
    let folder = tempfile::tempdir().unwrap();
    let lines = script(Place::Local, 2, &[], program).current_dir(&folder).finish().sorted_lines();
    assert_eq!((lines.len(), lines[30_000].as_str()), (30_001, "startend"));
}

#[test]
fn the_streams_stay_apart_or_keep_their_order_when_joined() {
    let program = "echo 1; echo 2 >&2; echo 3; echo 4 >&2";
    for place in PLACES {
        let apart = script(place, 1, &[], program).finish();
        assert_eq!((apart.stdout.as_str(), apart.stderr.as_str()), ("1\n3\n", "2\n4\n"));
        let joined = tempfile::NamedTempFile::new().unwrap();
        let handle = || joined.as_file().try_clone().unwrap();
        assert!(script(place, 1, &[], program).stdout(handle()).stderr(handle()).status().unwrap().success());
        assert_eq!(fs::read_to_string(&joined).unwrap(), "1\n2\n3\n4\n");
    }
}

#[test]
fn ranks_see_a_terminal_only_where_the_user_has_one() {
    let program = "for stream in 1 2; do if test -t $stream; then echo yes >&2; else echo no >&2; fi; done";
    let terminal = nix::pty::openpty(None, None).unwrap();
    let output = script(Place::Local, 1, &[], program).stdout(terminal.slave).output().unwrap();
    assert_eq!(output.stderr, b"yes\nno\n");
}

#[test]
fn each_rank_can_have_a_file() {
    let program = "echo out $RINGMESH_RANK; echo err >&2";
    for place in PLACES {
        let folder = tempfile::tempdir().unwrap();
        let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
        for flags in [&["--output", "logs/%r.log"][..], &["--output", "%r.out", "--error", "all.err"]] {
            assert_eq!(script(place, 2, flags, program).current_dir(&folder).finish().success(), "");
        }
        assert_eq!([read("logs/0.log"), read("logs/1.log")], ["out 0\nerr\n", "out 1\nerr\n"]);
        assert_eq!([read("1.out"), read("all.err")], ["out 1\n", "err\nerr\n"]);
    }
    script(Place::Local, 1, &["--output", "/dev/null/%r"], "").finish().fails(1, &["cannot create /dev/null/0"]);
}

#[test]
fn a_closed_output_ends_the_job() {
    for place in PLACES {
        let mut job = script(place, 2, &[], "exec yes $$").start();
        let pids = job.pids(1);
        job.stdout = None;
        job.finish().fails(141, &["standard output was closed"]);
        all_end(&pids);
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let output = script(Place::Local, 1, &[], "echo a").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"));
}

#[test]
fn a_reader_that_stalls_costs_no_memory_and_cannot_block_a_signal() {
    let mut job = script(Place::Local, 2, &[], "exec yes $$").start();
    let pids = job.pids(1);
    std::thread::sleep(std::time::Duration::from_millis(500));
    let pages = fs::read_to_string(format!("/proc/{}/statm", job.child.id())).unwrap();
    assert!(pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096 < 64 << 20);
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait().code(), Some(143));
    all_end(&pids);
}

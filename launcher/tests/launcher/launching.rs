//! Ranks get the arguments, environment, directory and cores that they should.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::harness::*;

#[test]
fn arguments_arrive_unchanged() {
    for place in PLACES {
        let words = ["printf", "[%s]", "", "a  b", "\"q\"", "$HOME", "-n", "9", "--", ":", "--help"];
        assert_eq!(run(place, 1).args(words).finish().success(), "[][a  b][\"q\"][$HOME][-n][9][--][:][--help]");
        let mut not_utf8 = script(place, 1, &[], "printf %s \"$0\" | od -An -tx1");
        assert_eq!(not_utf8.arg(OsStr::from_bytes(b"\xff\n")).finish().success().trim(), "ff 0a");
    }
}

#[test]
fn directory_and_environment_are_the_users() {
    let folder = tempfile::Builder::new().prefix("my run").tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    for place in PLACES {
        let lines = script(place, 2, &[], "pwd; printenv V").current_dir(&folder).env("V", "a=b; c\\").finish();
        let path = folder.to_str().unwrap();
        assert_eq!(lines.sorted_lines(), [path, path, "a=b; c\\", "a=b; c\\"]);
    }
}

#[test]
fn a_relative_program_is_found_from_the_ranks_directory() {
    let folder = tempfile::tempdir().unwrap();
    write_program(&folder.path().join("sub/hello"), "echo \"${PWD##*/} $A\"");
    for place in PLACES {
        let words = ["--directory", "sub", "-x", "A=1", "./hello"];
        assert_eq!(run(place, 1).current_dir(&folder).args(words).finish().success(), "sub 1\n");
    }
}

#[test]
fn ranks_know_who_they_are() {
    let show = "echo $RINGMESH_RANK $RINGMESH_SIZE $RINGMESH_LOCAL_RANK";
    assert_eq!(script(Place::Local, 3, &[], show).finish().sorted_lines(), ["0 3 0", "1 3 1", "2 3 2"]);
    assert_eq!(script(Place::Remote, 3, &[], show).finish().sorted_lines(), ["0 3 0", "1 3 1", "2 3 0"]);
    let dealt = script(Place::Remote, 3, &["--placement", "round-robin"], show).finish();
    assert_eq!(dealt.sorted_lines(), ["0 3 0", "1 3 0", "2 3 1"]);
}

#[test]
fn flags_become_the_ranks_settings() {
    let flags = ["--transport", "tcp", "--timeout", "2.5", "--ports", "50000-50019", "--algorithm", "ring"];
    let show = "echo $RINGMESH_TRANSPORT $RINGMESH_TIMEOUT $RINGMESH_PORTS $RINGMESH_ALGORITHM";
    for place in PLACES {
        assert_eq!(script(place, 1, &flags, show).finish().success(), "tcp 2.5 50000-50019 ring\n");
    }
}

#[test]
fn what_cannot_start_gives_one_clear_error() {
    for place in PLACES {
        run(place, 4).arg("./absent").finish().fails(127, &["./absent", "No such file"]);
        run(place, 4).arg("absent-from-path").finish().fails(127, &["absent-from-path"]);
        run(place, 4).arg("/etc/passwd").finish().fails(126, &["/etc/passwd", "Permission denied"]);
        run(place, 2).args(["--directory", "/absent dir", "true"]).finish().fails(1, &["directory /absent dir"]);
    }
}

#[test]
fn ranks_divide_the_cores_unless_told_not_to() {
    let cores = std::thread::available_parallelism().unwrap().get() as u32;
    let show = "grep Cpus_allowed_list /proc/self/status";
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let ours = status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap();
    let mut shares = script(Place::Local, cores, &[], show).finish().sorted_lines();
    shares.dedup();
    assert_eq!(shares.len(), cores as usize);
    for (ranks, flags) in [(cores, &["--no-bind"][..]), (cores + 1, &[]), (1, &[])] {
        assert_eq!(script(Place::Local, ranks, flags, show).finish().sorted_lines(), vec![ours; ranks as usize]);
    }
}

fn under_limit(limit: &str, job: &str) -> Outcome {
    Command::new("sh")
        .args(["-c", &format!("ulimit {limit}; exec \"$0\" run --host localhost {job}"), RINGMESH])
        .finish()
}

#[test]
fn running_out_of_descriptors_names_the_cure() {
    under_limit("-n 40", "-n 40 sleep 100").fails(1, &["ulimit -n"]);
}

#[test]
fn a_low_soft_limit_is_no_obstacle_and_ranks_keep_it() {
    assert_eq!(under_limit("-S -n 30", "-n 20 sh -c 'ulimit -n'").sorted_lines(), vec!["30"; 20]);
}

#[test]
fn a_rank_may_launch_a_job_of_its_own() {
    let inner = format!("'{RINGMESH}' run -n 2 sh -c 'echo $RINGMESH_RANK of $RINGMESH_SIZE'");
    assert_eq!(script(Place::Local, 1, &[], &inner).finish().sorted_lines(), ["0 of 2", "1 of 2"]);
}

#[test]
fn a_ranks_script_may_run_programs_in_turn() {
    let program = format!("'{RINGMESH}' doctor --as-rank --trial speed");
    for place in PLACES {
        assert_eq!(
            script(place, 2, &[], &format!("{program}; {program}")).finish().success().matches("latency").count(),
            2
        );
    }
    let outcome = script(Place::Local, 2, &[], &format!("{program}; [ $RINGMESH_RANK = 1 ] || {program}")).finish();
    assert!(outcome.status == Some(1) && outcome.stderr.contains("exited without joining"), "{outcome:?}");
}

#[test]
fn ranks_get_other_launchers_variables_and_one_meeting_place() {
    let show = "echo $RANK $LOCAL_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR";
    let expected = ["0 0 0 0 2 127.0.0.1", "1 1 1 1 2 127.0.0.1"];
    assert_eq!(script(Place::Local, 2, &[], show).env_remove("MASTER_ADDR").finish().sorted_lines(), expected);
    let mut job = ringmesh(&["run", "-n", "1", "--host", "localhost:5", "printenv", "OMPI_UNIVERSE_SIZE"]);
    assert_eq!(job.finish().success(), "5\n");
    let ports = script(Place::Remote, 2, &[], "echo $MASTER_PORT").env_remove("MASTER_PORT").finish().sorted_lines();
    assert!(ports[0] == ports[1] && ports[0].parse::<u16>().is_ok(), "{ports:?}");
    assert_eq!(script(Place::Remote, 1, &[], "echo $MASTER_PORT").env("MASTER_PORT", "7").finish().success(), "7\n");
}

#[test]
fn hosts_are_asked_for_their_shapes_and_report_their_bindings() {
    let cores = ringmesh_bootstrap::hardware::Topology::usable().count(ringmesh_bootstrap::hardware::Unit::Core);
    let mut job = ringmesh(&["run", "--host", "far1.invalid,far2.invalid", "--remote-shell", FAKE_SSH]);
    let outcome = job.args(["--map-by", "ppr:1:core", "--report-bindings", "true"]).finish();
    assert_eq!((outcome.status, outcome.stderr.matches(" is bound to ").count()), (Some(0), 2 * cores), "{outcome:?}");
    assert!(outcome.stderr.contains(&format!("rank {cores} on far2.invalid is bound to package 0,")), "{outcome:?}");
    let mut job = ringmesh(&["run", "--host", "far1.invalid:*,far2.invalid", "--remote-shell", FAKE_SSH, "echo"]);
    assert_eq!(job.finish().success().len(), cores + 1);
    let logged = script(Place::Local, 1, &["--log", "debug"], "true").finish();
    assert!(logged.stderr.contains("is not bound, because it is the only rank"), "{logged:?}");
}

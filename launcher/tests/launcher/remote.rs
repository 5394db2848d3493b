//! Reaching hosts: sending the agent and the program, and hosts that fail or fall silent.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::*;

/// A job on two hosts whose remote shell first runs `login`, with the host's name in `$0`.
fn after_login(command: &mut Command, login: &str) -> Outcome {
    let shell = shlex::try_join(["sh", "-c", &format!("{login}\nexec \"$@\"")]).unwrap();
    command.env("RINGMESH_HOST", "good.invalid,bad.invalid").env("RINGMESH_REMOTE_SHELL", shell).finish()
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn a_host_that_cannot_be_reached_is_named_and_the_others_are_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let login = "if [ $0 = bad.invalid ]; then
        until [ -s pid ]; do sleep 0.01; done; echo 'Permission denied (publickey).' >&2; exit 255; fi";
    let mut job = ringmesh(&["run", "sh", "-c", "echo $$ >pid; exec sleep 100"]);
    after_login(job.current_dir(&folder), login).fails(1, &["bad.invalid", "Permission denied (publickey)"]);
    assert_eq!(state_of(fs::read_to_string(folder.path().join("pid")).unwrap().trim().parse().unwrap()), None);
}

#[test]
fn a_host_that_never_answers_is_given_up() {
    let mut job = ringmesh(&["run", "--join-timeout", "0.3", "true"]);
    after_login(&mut job, "exec sleep 100").fails(1, &["good.invalid", "no answer", "--join-timeout"]);
}

#[test]
fn a_missing_remote_shell_is_named() {
    let words = ["run", "--host", "a.invalid", "--remote-shell", "absent-ssh -q", "true"];
    ringmesh(&words).finish().fails(127, &["absent-ssh", "a.invalid"]);
}

#[test]
fn a_host_with_another_version_is_sent_the_agent_and_keeps_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (launcher, scratch) = (folder.path().join("bin/ringmesh"), folder.path().join("tmp"));
    install(RINGMESH, &launcher);
    write_program(&folder.path().join("old"), "echo ringmesh 0.0.1 link 0");
    fs::create_dir(&scratch).unwrap();
    let login = "ln -sf ../old bin/ringmesh; export TMPDIR=$PWD/tmp PATH=$PWD/bin:/usr/bin:/bin";
    let mut job = Command::new(&launcher);
    job.args(["run", "sh", "-c", "readlink /proc/$PPID/exe"]).current_dir(&folder);
    let agents = after_login(&mut job, login).sorted_lines();
    assert!(agents.len() == 2 && agents.iter().all(|agent| agent.contains("/tmp/ringmesh.")), "{agents:?}");
    assert!(is_empty(&scratch));
}

#[test]
fn copy_sends_the_program_and_removes_it_afterwards() {
    let (folder, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write_program(&folder.path().join("hello"), "echo \"$0\" \"$1\"");
    let login = format!("export TMPDIR='{}'", scratch.path().display());
    let copies = after_login(ringmesh(&["run", "--copy", "./hello", "x"]).current_dir(&folder), &login).sorted_lines();
    assert_eq!(copies.len(), 2);
    assert!(copies.iter().all(|line| line.starts_with(scratch.path().to_str().unwrap()) && line.ends_with("/hello x")));
    assert!(is_empty(scratch.path()));
    after_login(&mut ringmesh(&["run", "--copy", "./absent"]), "").fails(127, &["./absent"]);
}

#[test]
fn a_silent_host_is_lost_but_a_stopped_rank_is_not() {
    let mut job = script(Place::Remote, 1, &["--host-timeout", "1.5"], "echo $PPID $$; kill -STOP $$").start();
    let pids = job.pids(1);
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(job.child.try_wait().unwrap().is_none());
    kill(Pid::from_raw(pids[0]), Signal::SIGSTOP).unwrap();
    job.wait();
    let _ = kill(Pid::from_raw(pids[0]), Signal::SIGCONT);
    job.finish().fails(1, &["lost host", "silent"]);
    all_end(&pids);
}

#[test]
fn an_agent_ends_its_ranks_when_the_launcher_falls_silent() {
    let mut job = script(Place::Remote, 1, &["--host-timeout", "1.5"], "echo $$; exec sleep 100").start();
    let pids = job.pids(1);
    job.signal(Signal::SIGSTOP);
    all_end(&pids);
    job.signal(Signal::SIGCONT);
    job.finish().fails(1, &["silent"]);
}

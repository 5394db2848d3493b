//! Agents that start agents.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::*;

/// Seven hosts in three levels. `login` runs first, with the host in `$0` and the host that logs in to it in `$HOSTNAME`.
fn job(login: &str, flags: &[&str], script: &str) -> Command {
    let login = format!("{login}\nexec env -i PATH=/usr/bin:/bin HOSTNAME=$0 HOST=${{HOSTNAME:-launcher}} \"$@\"");
    let shell = shlex::try_join(["sh", "-c", &login]).unwrap();
    let mut job = ringmesh(&["run", "--host", "n[1-7].invalid", "--fan-out", "2", "--remote-shell", &shell]);
    job.env_remove("HOSTNAME").args(flags).args(["sh", "-c", script]);
    job
}

const SHOW_PARENT: &str = "echo ${HOSTNAME%.*} ${HOST%.*}";

#[test]
fn no_host_starts_more_than_the_fan_out() {
    let expected = ["n1 launcher", "n2 n1", "n3 n1", "n4 launcher", "n5 n4", "n6 n4", "n7 n6"];
    assert_eq!(job("", &[], SHOW_PARENT).finish().sorted_lines(), expected);
}

#[test]
fn input_output_files_and_messages_pass_through_the_tree() {
    let mut numbers = Command::new("seq").arg("300000").stdout(std::process::Stdio::piped()).spawn().unwrap();
    let counted =
        job("", &["--stdin", "all", "--copy"], "wc -l; seq 20000").stdin(numbers.stdout.take().unwrap()).finish();
    numbers.wait().unwrap();
    let lines = counted.sorted_lines();
    assert_eq!((lines.len(), lines.iter().filter(|line| *line == "300000").count()), (7 * 20_001, 7));

    let mut demo = job("", &["--interface", "lo"], &format!("exec '{RINGMESH}' demo counter --as-rank"));
    assert_eq!(demo.finish().status, Some(0));
}

#[test]
fn hosts_that_only_the_launcher_can_reach_are_started_from_there() {
    let outcome = job("[ -z \"$HOSTNAME\" ] || { echo 'Permission denied' >&2; exit 255; }", &[], SHOW_PARENT).finish();
    outcome.fails(0, &["cannot start", "from here", "Permission denied"]);
    assert_eq!(outcome.stdout.matches("launcher").count(), 7);
    let outcome = job("[ $0 != n7.invalid ] || exit 255", &[], "true").finish();
    assert!(outcome.status == Some(1) && outcome.stderr.contains("cannot start on n7.invalid"), "{outcome:?}");
}

#[test]
fn a_lost_host_is_named_with_its_branch_and_leaves_nothing() {
    for (victim, words) in
        [(3, "lost host n4.invalid and 3 more that it had started (ranks 3-6)"), (6, "n7.invalid (rank 6)")]
    {
        let mut running = job("", &[], "echo $RINGMESH_RANK $PPID $$; exec sleep 100").start();
        let numbers = running.pids(7);
        let ranks = numbers.as_chunks::<3>().0;
        kill(Pid::from_raw(ranks.iter().find(|rank| rank[0] == victim).unwrap()[1]), Signal::SIGKILL).unwrap();
        running.finish().fails(1, &[words]);
        all_end(&Vec::from_iter(ranks.iter().flat_map(|rank| [rank[1], rank[2]])));
    }
}

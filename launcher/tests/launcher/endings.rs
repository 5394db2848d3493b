//! However a job ends, the first cause decides the status and nothing is left running.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::*;

/// Prints its own id and those of a child and of a daemon, then waits. None of them heeds a polite request.
const STUBBORN: &str = "trap '' INT TERM; sleep 100 & child=$!; setsid sleep 100 & echo $$ $child $!; wait";

#[test]
fn the_first_failure_gives_the_status_and_is_named() {
    let only_rank_2 = |action: &str| format!("test $RINGMESH_RANK = 2 && {action}; exec sleep 100");
    for place in PLACES {
        script(place, 4, &[], &only_rank_2("exit 3")).finish().fails(3, &["rank 2", "status 3"]);
        let crash = only_rank_2("ulimit -c 0 && kill -SEGV $$");
        script(place, 4, &[], &crash).finish().fails(139, &["rank 2", "SIGSEGV"]);
    }
}

#[test]
fn last_words_come_before_the_verdict() {
    for place in PLACES {
        let outcome = script(place, 1, &[], "printf unfinished >&2; exit 4").finish();
        assert!(outcome.stderr.starts_with("unfinished\nringmesh: rank 0"), "{outcome:?}");
    }
}

#[test]
fn a_signal_to_the_launcher_leaves_nothing() {
    std::thread::scope(|scope| {
        for place in PLACES {
            for (signal, status) in [(Signal::SIGINT, Some(130)), (Signal::SIGTERM, Some(143)), (Signal::SIGKILL, None)]
            {
                scope.spawn(move || {
                    let mut job = script(place, 3, &[], STUBBORN).start();
                    let pids = job.pids(3);
                    job.signal(signal);
                    assert_eq!(job.wait().code(), status);
                    all_end(&pids);
                });
            }
        }
    });
}

#[test]
fn a_normal_end_leaves_nothing() {
    for place in PLACES {
        let mut job = script(place, 2, &[], "sleep 100 & child=$!; setsid sleep 100 & echo $child $!").start();
        let pids = job.pids(2);
        job.finish().success();
        assert!(pids.iter().all(|&pid| state_of(pid).is_none()));
    }
}

#[test]
fn a_killed_agent_takes_its_ranks_along_and_is_named() {
    for place in PLACES {
        let mut job = script(place, 1, &[], "echo $PPID $$; exec sleep 100").start();
        let pids = job.pids(1);
        kill(Pid::from_raw(pids[0]), Signal::SIGKILL).unwrap();
        job.finish().fails(1, &["lost host"]);
        all_end(&pids);
    }
}

#[test]
fn ranks_get_the_launchers_signals() {
    let program = "trap 'echo usr1' USR1; trap 'echo term; exit' TERM; echo ready; while :; do sleep 0.05 & wait; done";
    for place in PLACES {
        let mut job = script(place, 1, &[], program).start();
        assert_eq!(job.line(), "ready");
        job.signal(Signal::SIGUSR1);
        assert_eq!(job.line(), "usr1");
        job.signal(Signal::SIGTERM);
        assert_eq!(job.line(), "term");
    }
}

#[test]
fn suspending_the_launcher_suspends_the_ranks() {
    for place in PLACES {
        let mut job = script(place, 2, &[], "echo $$; exec sleep 100").start();
        let mut pids = job.pids(2);
        pids.push(job.child.id() as i32);
        job.signal(Signal::SIGTSTP);
        eventually("all are stopped", || pids.iter().all(|&pid| state_of(pid) == Some('T')));
        job.signal(Signal::SIGCONT);
        eventually("all run again", || pids.iter().all(|&pid| state_of(pid) == Some('S')));
    }
}

#[test]
fn with_keep_going_the_others_finish() {
    let program = "test $RINGMESH_RANK = 1 && exit 5; sleep 0.3; echo done";
    for place in PLACES {
        let outcome = script(place, 3, &["--keep-going"], program).finish();
        assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(5), "done\ndone\n"));
        assert!(outcome.stderr.contains("rank 1"), "{outcome:?}");
    }
}

#[test]
fn an_idle_launcher_and_its_agent_never_wake() {
    let mut job = script(Place::Local, 2, &[], "echo $PPID; exec sleep 100").start();
    let pids = [job.pids(2)[0], job.child.id() as i32];
    let wakings = || {
        let switches = |status: String| status.lines().find(|line| line.starts_with("voluntary")).unwrap().to_owned();
        pids.map(|pid| switches(std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap()))
    };
    eventually("a second passes with no waking", || {
        let before = wakings();
        std::thread::sleep(std::time::Duration::from_millis(1100));
        before == wakings()
    });
}

/// The agent's parent, which is the process that was started as the agent.
fn keeper_of(agent: i32) -> i32 {
    let stat = std::fs::read_to_string(format!("/proc/{agent}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn whichever_half_of_an_agent_is_killed_no_child_is_left() {
    for (place, kills_keeper) in PLACES.into_iter().flat_map(|place| [(place, false), (place, true)]) {
        let mut job = script(place, 1, &[], &format!("echo $PPID; {STUBBORN}")).start();
        let pids = job.pids(2);
        kill(Pid::from_raw(if kills_keeper { keeper_of(pids[0]) } else { pids[0] }), Signal::SIGKILL).unwrap();
        job.finish().fails(1, &["lost host"]);
        all_end(&pids);
    }
}

#[test]
fn a_schedulers_signal_to_its_own_task_reaches_the_ranks_with_the_whole_grace() {
    let program = "trap 'echo usr1' USR1; trap 'sleep 1.3; echo saved; exit' TERM; echo $PPID; while :; do sleep 0.05 & wait; done";
    let mut job = script(Place::Remote, 1, &["--grace", "20"], program).start();
    let task = Pid::from_raw(keeper_of(job.pids(1)[0]));
    kill(task, Signal::SIGUSR1).unwrap();
    assert_eq!(job.line(), "usr1");
    kill(task, Signal::SIGTERM).unwrap();
    assert_eq!(job.line(), "saved");
    job.finish().fails(143, &["SIGTERM"]);
}

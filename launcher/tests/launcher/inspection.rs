//! `ringmesh ps`, `ringmesh doctor` and `--trace`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn ps_shows_each_ranks_process_and_state() {
    let program = "test $RINGMESH_RANK = 2 && exit; test $RINGMESH_RANK = 1 && echo $$ && kill -STOP $$; sleep 100";
    for place in PLACES {
        let mut job = script(place, 3, &[], program).start();
        let (stopped, id) = (job.pids(1)[0], job.child.id().to_string());
        let mut jobs = Value::Null;
        eventually("ps shows the three states", || {
            jobs = serde_json::from_str(&ringmesh(&["ps", "--json", &id]).finish().success()).unwrap();
            [0, 1, 2].map(|rank| jobs[0]["ranks"][rank]["state"].clone()) == ["starting", "stopped", "exited"]
        });
        assert_eq!((&jobs[0]["job"], &jobs[0]["ranks"][1]["pid"]), (&json!(job.child.id()), &json!(stopped)));
        let table = ringmesh(&["ps", &id]).finish().success();
        assert!(table.lines().any(|line| line.contains("rank 1") && line.contains("stopped")), "{table}");

        job.signal(Signal::SIGTERM);
        job.wait();
        ringmesh(&["ps", &id]).finish().fails(1, &["no job", &id]);
    }
}

#[test]
fn the_doctor_measures_a_healthy_host_and_names_the_cure_for_another() {
    let refusal = "sh -c 'echo \"$0: Permission denied (publickey).\" >&2; exit 255'";
    let outcome = ringmesh(&["doctor", "--host", "localhost,me@far.invalid", "--remote-shell", refusal]).finish();
    outcome.fails(1, &["1 of 2 hosts"]);
    for words in ["localhost: ok", RINGMESH, "shared memory within", " MB/s", "ssh-copy-id me@far.invalid"] {
        assert!(outcome.stdout.contains(words), "{words} is not in {outcome:?}");
    }
}

#[test]
fn a_trace_holds_the_calls_of_every_rank() {
    for place in PLACES {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut job = run(place, 2);
        let outcome =
            job.arg("--trace").arg(file.path()).args([RINGMESH, "doctor", "--as-rank", "--trial", "speed"]).finish();
        assert!(outcome.status == Some(0) && outcome.stderr.contains("between calls"), "{outcome:?}");
        let trace: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        for (process, call) in [(1, "send"), (2, "receive")] {
            let mut events = trace["traceEvents"].as_array().unwrap().iter();
            assert!(events.any(|event| event["pid"] == process && event["name"] == call && event["dur"].is_number()));
        }
    }
    script(Place::Local, 1, &["--trace", "/absent/trace"], "echo ran")
        .finish()
        .fails(1, &["cannot create /absent/trace"]);
}

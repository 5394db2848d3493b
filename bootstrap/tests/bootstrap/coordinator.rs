//! Each verdict, on a job whose ranks and clock the test plays.

use std::time::{Duration, Instant};

use ringmesh_bootstrap::control::{Joining, ToRank};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event, Exit};
use ringmesh_bootstrap::{Card, Down, Mark, RankState, Report, Traffic, Up, Wait};

use crate::support::{assert_says, report, wait};

struct Job {
    coordinator: Coordinator,
    now: Instant,
    /// What each rank answers to a probe, if anything.
    answers: Vec<Option<Up>>,
    /// Everything but probes.
    heard: Vec<Vec<ToRank>>,
    notes: Vec<String>,
    end: Option<(i32, String)>,
}

impl Job {
    fn launch(size: usize, keep_going: bool) -> Job {
        let coordinator = Coordinator::new((0..size).map(|rank| ["a", "b"][rank / 2 % 2].into()).collect(), keep_going);
        let (answers, heard) = (vec![None; size], vec![Vec::new(); size]);
        Job { coordinator, now: Instant::now(), answers, heard, notes: Vec::new(), end: None }
    }

    fn running(size: usize, keep_going: bool, timeout: Option<u64>) -> Job {
        let mut job = Job::launch(size, keep_going);
        (0..size as u32).for_each(|rank| job.join(rank, timeout));
        assert!(job.heard.iter_mut().all(|heard| matches!(heard.pop(), Some(ToRank::Start { .. }))));
        job
    }

    fn join(&mut self, rank: u32, timeout: Option<u64>) {
        self.event(rank, Event::Joined(Joining { timeout: timeout.map(Duration::from_secs), ..Joining::default() }));
    }

    fn event(&mut self, rank: u32, event: Event) {
        self.coordinator.handle(self.now, rank, event);
        self.settle();
    }

    fn exit(&mut self, rank: u32, exit: Exit) {
        self.answers[rank as usize] = None;
        self.event(rank, Event::Closed);
        self.event(rank, Event::Exited(exit));
    }

    fn say(&mut self, rank: u32, up: Up) {
        self.answers[rank as usize] = Some(up.clone());
        self.event(rank, Event::Up(up));
    }

    fn wait(&mut self, rank: u32, wait: Wait) {
        self.say(rank, report(RankState::Waiting(wait)));
    }

    fn mark(&mut self, rank: u32, sequence: u64, digest: u64, types: u64, text: &str) {
        let marks = vec![Mark { communicator: 1, sequence, digest, types, text: text.to_owned() }];
        self.say(rank, Up::Report(Report { state: RankState::Finalized, traffic: Vec::new(), marks }));
    }

    fn pass(&mut self, seconds: u64) {
        let until = self.now + Duration::from_secs(seconds);
        while self.now < until {
            let next = self.coordinator.deadline().map_or(until, |deadline| deadline.min(until));
            assert!(next > self.now, "a deadline in the past would make the owner spin");
            for answer in self.answers.iter_mut().flatten() {
                if let Up::Report(Report { state: RankState::Waiting(wait), .. }) = answer {
                    wait.waited += next - self.now;
                }
            }
            self.now = next;
            self.settle();
        }
    }

    fn settle(&mut self) {
        let actions = self.coordinator.actions(self.now);
        for action in &actions {
            assert_eq!(self.end, None, "an action after the end");
            match action.clone() {
                Action::Note(text) => self.notes.push(text),
                Action::End { status, message } => self.end = Some((status, message.unwrap_or_default())),
                Action::Send { ranks, message } => ranks.into_iter().for_each(|rank| self.deliver(rank, &message)),
            }
        }
        if !actions.is_empty() {
            self.settle();
        }
    }

    fn deliver(&mut self, rank: u32, message: &ToRank) {
        match (message, self.answers[rank as usize].clone()) {
            (ToRank::Down(Down::Probe), Some(up)) => self.coordinator.handle(self.now, rank, Event::Up(up)),
            (ToRank::Down(Down::Probe), None) => {}
            _ => self.heard[rank as usize].push(message.clone()),
        }
    }

    #[track_caller]
    fn assert_ends(&mut self, status: i32, phrases: &[&str]) -> String {
        self.pass(1);
        let (actual, message) = self.end.clone().expect("the job goes on");
        assert_says(&message, phrases);
        assert_eq!(actual, status, "{message}");
        message
    }

    #[track_caller]
    fn assert_goes_on(&mut self) {
        self.pass(30);
        assert_eq!(self.end, None);
    }
}

#[test]
fn programs_that_never_join_or_all_skip_finalize_succeed() {
    for mut job in [Job::launch(4, false), Job::running(4, false, None)] {
        (0..4).for_each(|rank| job.exit(rank, Exit::Code(0)));
        assert_eq!((job.end, job.notes), (Some((0, String::new())), vec![]));
    }
}

#[test]
fn the_first_cause_decides() {
    let abort = |status| Event::Up(Up::Abort { status, message: "MPI_Abort".to_owned() });
    for (event, status, phrase) in [
        (Event::Exited(Exit::Code(3)), 3, "rank 2 on b exited with status 3"),
        (Event::Exited(Exit::Signal(11)), 139, "rank 2 on b was killed by SIGSEGV"),
        (Event::Vanished { why: "its host was silent".to_owned() }, 1, "rank 2 on b was lost: its host was silent"),
        (abort(7), 7, "rank 2 on b aborted the job with status 7: MPI_Abort"),
        (abort(256), 1, "aborted"),
    ] {
        let mut job = Job::running(4, false, None);
        job.event(2, event);
        job.exit(0, Exit::Signal(9));
        job.assert_ends(status, &[phrase]);
    }
}

#[test]
fn an_exit_before_init_fails_once_another_rank_joins() {
    let mut job = Job::launch(3, false);
    job.exit(2, Exit::Code(0));
    job.assert_goes_on();
    job.join(0, None);
    job.assert_ends(1, &["rank 2 on b exited without joining", "MPI_Init"]);
}

#[test]
fn a_slow_start_earns_a_note_or_the_timeout() {
    let mut job = Job::launch(3, false);
    job.join(0, None);
    job.pass(1000);
    assert_eq!((job.notes.len(), &job.end), (1, &None));
    assert_says(&job.notes[0], &["60 s", "ranks 1 and 2 on a, b"]);
    job.join(1, Some(5));
    job.pass(5);
    job.assert_ends(1, &["rank 2 on b did not join", "RINGMESH_TIMEOUT"]);
}

#[test]
fn an_exit_without_finalize_fails_the_job_if_the_rank_is_needed() {
    let mut job = Job::running(3, false, None);
    job.exit(2, Exit::Code(0));
    job.wait(0, wait("MPI_Allreduce", &[2]));
    job.assert_ends(1, &["rank 2 on b exited without finalizing", "MPI_Finalize", "in MPI_Allreduce"]);

    let mut job = Job::running(3, false, None);
    job.exit(2, Exit::Code(0));
    job.assert_goes_on();
    assert!(matches!(job.heard[0][..], [ToRank::Down(Down::Lost { rank: 2, .. })]));
    job.exit(0, Exit::Code(4));
    job.assert_ends(4, &["rank 2 on b exited without finalizing", "after that, rank 0"]);
}

#[test]
fn survivors_keep_going_and_the_status_is_the_first_failure() {
    let mut job = Job::running(3, true, None);
    job.exit(1, Exit::Signal(9));
    job.assert_goes_on();
    let why = "rank 1 on a was killed by SIGKILL (signal 9)".to_owned();
    assert_eq!(job.heard[2], [ToRank::Down(Down::Lost { rank: 1, why: why.clone() })]);
    assert_eq!(job.notes, [why]);
    job.exit(0, Exit::Code(2));
    job.exit(2, Exit::Code(0));
    job.assert_ends(137, &[]);
}

#[test]
fn with_keep_going_a_failure_before_the_start_fails_each_init() {
    let mut job = Job::launch(3, true);
    job.join(0, None);
    job.exit(1, Exit::Code(3));
    job.join(2, None);
    for rank in [0, 2] {
        let [ToRank::Down(Down::Fail { message })] = &job.heard[rank][..] else { panic!("{:?}", job.heard) };
        assert_says(message, &["cannot start", "rank 1 on a exited with status 3"]);
    }
}

#[test]
fn with_keep_going_a_deadlock_fails_the_calls_once() {
    let mut job = Job::running(2, true, None);
    for rank in [0, 1, 0, 1] {
        job.wait(rank, wait("recv", &[1 - rank]));
    }
    job.assert_goes_on();
    assert!(matches!(job.heard[0][..], [ToRank::Down(Down::Fail { .. })]));
    assert_eq!(job.notes.len(), 1);
}

#[test]
fn a_mismatch_names_both_sides() {
    let mut job = Job::running(4, false, None);
    job.mark(0, 5, 10, 0, "MPI_Allreduce of 117 i32");
    job.mark(1, 5, 10, 0, "MPI_Allreduce of 117 i32");
    job.mark(3, 6, 12, 0, "MPI_Barrier");
    job.mark(2, 5, 11, 0, "MPI_Allreduce of 173 i32");
    job.assert_ends(
        1,
        &["mismatch", "ranks 0 and 1 called MPI_Allreduce of 117", "rank 2 called MPI_Allreduce of 173"],
    );
}

#[test]
fn untyped_data_matches_any_type_but_hides_no_mismatch() {
    let mut job = Job::running(4, false, None);
    job.mark(0, 1, 10, 0, "bytes");
    job.mark(1, 1, 10, 3, "i32");
    job.mark(3, 1, 10, 0, "bytes");
    job.assert_goes_on();
    job.mark(2, 1, 10, 4, "f32");
    job.assert_ends(1, &["types differ", "rank 1 called i32", "rank 2 called f32"]);
}

#[test]
fn a_cycle_gives_the_table_in_the_manual() {
    let mut job = Job::running(6, false, None);
    let at = |wait: Wait, line| Wait {
        location: Some(format!("src/main.rs:{line}")),
        waited: Duration::from_millis(500),
        ..wait
    };
    for rank in 2..5 {
        job.wait(rank, at(wait("barrier", &[rank - 1]), 21));
    }
    job.say(5, report(RankState::Computing));
    for rank in 0..2 {
        job.wait(rank, at(wait("receive", &[1 - rank]), 14));
    }
    assert_says(&include_str!("../../../docs/diagnosis.md"), &[&job.assert_ends(1, &["deadlock"])]);
}

#[test]
fn a_wait_on_a_finalized_rank_is_a_deadlock_once_its_frames_have_arrived() {
    let mut job = Job::running(3, false, None);
    let with = |state, peer, sent, received| {
        Up::Report(Report { state, traffic: vec![Traffic { peer, sent, received }], marks: Vec::new() })
    };
    job.say(2, with(RankState::Finalized, 0, 2, 0));
    job.say(0, with(RankState::Waiting(wait("MPI_Barrier", &[2])), 2, 1, 1));
    job.assert_goes_on();
    job.say(0, with(RankState::Waiting(Wait { epoch: 1, ..wait("MPI_Barrier", &[2]) }), 2, 1, 2));
    job.assert_ends(1, &["rank 2 on b finalized", "rank 0", "in MPI_Barrier"]);
}

#[test]
fn a_wait_that_anything_could_end_earns_one_note() {
    let stuck = || wait("MPI_Recv", &[1]);
    for doubtful in
        [Wait { certain: false, ..stuck() }, Wait { also: vec![2], ..stuck() }, wait("MPI_Recv", &[1, 2, 99])]
    {
        let mut job = Job::running(3, false, None);
        job.wait(0, doubtful);
        job.wait(1, wait("MPI_Send", &[0]));
        job.pass(59);
        assert!(job.notes.is_empty());
        job.pass(1000);
        assert_eq!((job.notes.len(), &job.end), (1, &None));
        assert_says(&job.notes[0], &["waited 60", "in MPI_Recv", "in MPI_Send", "computing", "--timeout"]);
    }
}

#[test]
fn a_stale_report_earns_nothing() {
    let mut job = Job::running(2, false, None);
    job.wait(0, wait("MPI_Recv", &[1]));
    job.answers[0] = None;
    job.wait(1, wait("MPI_Recv", &[0]));
    job.answers[1] = None;
    job.pass(1000);
    assert_eq!((job.end, job.notes), (None, vec![]));
}

#[test]
fn a_timeout_says_who_has_not_entered() {
    let mut job = Job::running(4, false, Some(5));
    for (rank, needs) in [(0, 2), (1, 3), (3, 2)] {
        job.wait(rank, wait("allreduce", &[needs]));
    }
    job.pass(5);
    assert_eq!(job.end, None);
    job.say(1, job.answers[1].clone().unwrap());
    job.assert_ends(1, &["ranks 0, 1 and 3 have waited 5 s in allreduce; rank 2 on b has not entered it", "computing"]);
}

#[test]
fn the_table_shows_every_state_and_stays_short() {
    let mut job = Job::running(1000, false, None);
    (4..1000).for_each(|rank| {
        job.coordinator.handle(job.now, rank, Event::Up(report(RankState::Waiting(wait("barrier", &[rank - 1])))))
    });
    job.event(1, Event::Stopped(true));
    job.say(2, report(RankState::Finalized));
    let table = job.coordinator.table(job.now);
    assert_eq!(table.to_string().lines().count(), 5, "{table}");
    assert_says(&table, &["ranks 0 and 3", "computing", "stopped", "finalized", "ranks 4-999"]);
    assert_says(&serde_json::to_string(&table).unwrap(), &[r#""state":"stopped""#, r#""waits_for":[3]"#]);
    job.coordinator.probe_all();
    assert!(!job.coordinator.all_answered());
}

#[test]
fn ranks_bound_to_a_core_each_pool_them() {
    let mut job = Job::launch(3, false);
    for (rank, host_key) in [(0, 1), (1, 1), (2, 2)] {
        let card = Card { host_key, cores: 1, ..Card::default() };
        job.event(rank, Event::Joined(Joining { card, bound_to: vec![rank as u16], ..Joining::default() }));
    }
    let [ToRank::Start { cards, .. }] = &job.heard[0][..] else { panic!("no cards") };
    assert_eq!(cards.iter().map(|card| card.cores).collect::<Vec<_>>(), [2, 2, 1]);
}

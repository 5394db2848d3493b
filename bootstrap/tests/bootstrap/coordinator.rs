//! Each verdict, on a job whose ranks and clock the test plays.

use std::time::{Duration, Instant};

use ringmesh_bootstrap::control::{Joining, ToRank};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event, Exit};
use ringmesh_bootstrap::{Card, Cause, CollectiveCall, Down, RankState, Report, Traffic, Up, Wait, WaitKind};

use crate::support::{assert_says, report, wait};

struct Scripted {
    coordinator: Coordinator,
    now: Instant,
    /// What each rank answers to a probe, if anything.
    answers: Vec<Option<Up>>,
    /// Everything but probes.
    heard: Vec<Vec<ToRank>>,
    notes: Vec<String>,
    end: Option<(i32, String)>,
    cause: Option<Cause>,
}

impl Scripted {
    fn launch(size: usize, keep_going: bool) -> Scripted {
        let coordinator = Coordinator::new((0..size).map(|rank| ["a", "b"][rank / 2 % 2].into()).collect(), keep_going);
        let (answers, heard) = (vec![None; size], vec![Vec::new(); size]);
        Scripted { coordinator, now: Instant::now(), answers, heard, notes: Vec::new(), end: None, cause: None }
    }

    fn running(size: usize, keep_going: bool, timeout: Option<u64>) -> Scripted {
        let mut job = Scripted::launch(size, keep_going);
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

    fn finalize_after(&mut self, rank: u32, sequence: u64, digest: u64, types: u64, text: &str) {
        let collectives = vec![CollectiveCall { communicator: 1, sequence, digest, types, text: text.to_owned() }];
        self.say(rank, Up::Report(Report { state: RankState::Finalized, traffic: Vec::new(), collectives }));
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
                Action::End { status, verdict } => {
                    self.cause = verdict.as_ref().map(|verdict| verdict.cause);
                    self.end = Some((status, verdict.map(|verdict| verdict.message).unwrap_or_default()));
                }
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
    for mut job in [Scripted::launch(4, false), Scripted::running(4, false, None)] {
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
        let mut job = Scripted::running(4, false, None);
        job.event(2, event);
        job.exit(0, Exit::Signal(9));
        job.assert_ends(status, &[phrase]);
    }
}

#[test]
fn an_exit_before_init_fails_once_another_rank_joins() {
    let mut job = Scripted::launch(3, false);
    job.exit(2, Exit::Code(0));
    job.assert_goes_on();
    job.join(0, None);
    job.assert_ends(1, &["rank 2 on b exited without joining", "MPI_Init"]);
}

#[test]
fn a_slow_start_earns_a_note_or_the_timeout() {
    let mut job = Scripted::launch(3, false);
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
    let mut job = Scripted::running(3, false, None);
    job.exit(2, Exit::Code(0));
    job.wait(0, wait("MPI_Allreduce", &[2]));
    job.assert_ends(1, &["rank 2 on b exited without finalizing", "MPI_Finalize", "in MPI_Allreduce"]);

    let mut job = Scripted::running(3, false, None);
    job.exit(2, Exit::Code(0));
    job.assert_goes_on();
    assert_eq!(job.heard[0], [Down::Finalized { rank: 2 }, Down::SkipFinalBarrier].map(ToRank::Down));
    job.exit(0, Exit::Code(4));
    job.assert_ends(4, &["rank 2 on b exited without finalizing", "after that, rank 0"]);
}

#[test]
fn survivors_keep_going_and_the_status_is_the_first_failure() {
    let mut job = Scripted::running(3, true, None);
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
    let mut job = Scripted::launch(3, true);
    job.join(0, None);
    job.exit(1, Exit::Code(3));
    job.join(2, None);
    for rank in [0, 2] {
        let [ToRank::Down(Down::Fail(verdict))] = &job.heard[rank][..] else { panic!("{:?}", job.heard) };
        assert_eq!(verdict.cause, Cause::RankFailed);
        assert_says(verdict, &["cannot start", "rank 1 on a exited with status 3"]);
    }
}

#[test]
fn with_keep_going_a_deadlock_fails_the_calls_once() {
    let mut job = Scripted::running(2, true, None);
    for rank in [0, 1, 0, 1] {
        job.wait(rank, wait("recv", &[1 - rank]));
    }
    job.assert_goes_on();
    assert!(matches!(&job.heard[0][..], [ToRank::Down(Down::Fail(verdict))] if verdict.cause == Cause::Deadlock));
    assert_eq!(job.notes.len(), 1);
}

#[test]
fn a_mismatch_names_both_sides() {
    let mut job = Scripted::running(4, false, None);
    job.finalize_after(0, 5, 10, 0, "MPI_Allreduce of 117 i32");
    job.finalize_after(1, 5, 10, 0, "MPI_Allreduce of 117 i32");
    job.finalize_after(3, 6, 12, 0, "MPI_Barrier");
    job.finalize_after(2, 5, 11, 0, "MPI_Allreduce of 173 i32");
    job.assert_ends(
        1,
        &["mismatch", "ranks 0 and 1 called MPI_Allreduce of 117", "rank 2 called MPI_Allreduce of 173"],
    );
    assert_eq!(job.cause, Some(Cause::Mismatch));
}

#[test]
fn untyped_data_matches_any_type_but_hides_no_mismatch() {
    let mut job = Scripted::running(4, false, None);
    job.finalize_after(0, 1, 10, 0, "bytes");
    job.finalize_after(1, 1, 10, 3, "i32");
    job.finalize_after(3, 1, 10, 0, "bytes");
    job.assert_goes_on();
    job.finalize_after(2, 1, 10, 4, "f32");
    job.assert_ends(1, &["types differ", "rank 1 called i32", "rank 2 called f32"]);
}

#[test]
fn a_cycle_gives_the_table_in_the_manual() {
    let mut job = Scripted::running(6, false, None);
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
fn a_wait_that_word_of_a_finalize_ends_is_no_deadlock() {
    let mut job = Scripted::running(2, false, None);
    job.wait(0, wait("agree", &[1]));
    job.coordinator.probe_all();
    job.settle();
    job.answers[0] = Some(report(RankState::Computing));
    job.say(1, report(RankState::Finalized));
    job.assert_goes_on();
}

#[test]
fn a_wait_on_a_finalized_rank_is_a_deadlock_once_its_frames_have_arrived() {
    let mut job = Scripted::running(3, false, None);
    let with = |state, peer, sent, received| {
        Up::Report(Report { state, traffic: vec![Traffic { peer, sent, received }], collectives: Vec::new() })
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
    for doubtful in [Wait { also: vec![2], ..stuck() }, wait("MPI_Recv", &[1, 2, 99])] {
        let mut job = Scripted::running(3, false, None);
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
    let mut job = Scripted::running(2, false, None);
    job.wait(0, wait("MPI_Recv", &[1]));
    job.answers[0] = None;
    job.wait(1, wait("MPI_Recv", &[0]));
    job.answers[1] = None;
    job.pass(1000);
    assert_eq!((job.end, job.notes), (None, vec![]));
}

#[test]
fn a_timeout_says_who_has_not_entered() {
    let mut job = Scripted::running(4, false, Some(5));
    for (rank, needs) in [(0, 2), (1, 3), (3, 2)] {
        job.wait(rank, wait("allreduce", &[needs]));
    }
    job.pass(5);
    assert_eq!(job.end, None);
    job.say(1, job.answers[1].clone().unwrap());
    job.assert_ends(1, &["ranks 0, 1 and 3 have waited 5 s in allreduce; rank 2 on b has not entered it", "computing"]);
    assert_eq!(job.cause, Some(Cause::Timeout));
}

#[test]
fn the_table_shows_every_state_and_stays_short() {
    let mut job = Scripted::running(1000, false, None);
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
    let mut job = Scripted::launch(3, false);
    for (rank, host_key) in [(0, 1), (1, 1), (2, 2)] {
        let card = Card { host_key, cores: 1, ..Card::default() };
        job.event(rank, Event::Joined(Joining { card, bound_to: vec![rank as u16], ..Joining::default() }));
    }
    let [ToRank::Start { cards, .. }] = &job.heard[0][..] else { panic!("no cards") };
    assert_eq!(cards.iter().map(|card| card.cores).collect::<Vec<_>>(), [2, 2, 1]);
}

#[test]
fn a_cycle_that_cannot_be_proved_gets_the_table_soon_and_ends_nothing() {
    let mut job = Scripted::running(2, false, Some(1));
    for (rank, call) in [(0, "MPI_Test"), (1, "MPI_Iprobe")] {
        job.wait(rank, Wait { certain: false, kind: WaitKind::Polling, ..wait(call, &[1 - rank]) });
    }
    job.pass(9);
    assert!(job.notes.is_empty());
    job.pass(2);
    assert_says(&job.notes[0], &["possible deadlock", "ranks 0 and 1", "in MPI_Test", "in MPI_Iprobe"]);
    job.assert_goes_on();
    assert_eq!(job.notes.len(), 1);
}

#[test]
fn a_buffer_limit_is_raised_only_if_it_blocks_the_job() {
    let throttling = |peer, certain| Wait { throttled: vec![peer], certain, ..wait("MPI_Send", &[peer]) };
    for certain in [true, false] {
        let mut job = Scripted::running(3, false, None);
        (0..2).for_each(|rank| job.wait(rank, throttling(1 - rank, certain)));
        job.assert_goes_on();
        assert!(job.heard.iter().all(|heard| heard[..] == [ToRank::Down(Down::RaiseBufferLimit)]));
        (0..2).for_each(|rank| job.wait(rank, Wait { epoch: 1, ..throttling(1 - rank, certain) }));
        job.assert_goes_on();
        assert_eq!((job.heard[0].len(), job.notes.len()), (2, 1));
        (0..2).for_each(|rank| job.wait(rank, Wait { epoch: 2, ..wait("MPI_Send", &[1 - rank]) }));
        job.assert_ends(1, &["deadlock"]);
    }

    let mut job = Scripted::running(3, false, None);
    job.wait(0, wait("MPI_Send", &[1]));
    job.wait(1, Wait { throttled: vec![0], ..wait("MPI_Recv", &[2]) });
    job.assert_goes_on();
    assert!(job.heard[1].is_empty(), "the receiver is only slow");
}

#[test]
fn a_rank_that_exited_unfinalized_fails_only_waits_that_cannot_end() {
    let any = |needs| Wait { kind: WaitKind::Any, ..wait("MPI_Recv", needs) };
    for (wait, ends) in [
        (any(&[1, 2]), false),
        (Wait { certain: false, ..any(&[2]) }, false),
        (Wait { draining: true, ..wait("MPI_Recv", &[2]) }, false),
        (any(&[2]), true),
        (Wait { certain: false, ..wait("MPI_Barrier", &[1, 2]) }, true),
    ] {
        let mut job = Scripted::running(3, false, None);
        job.exit(2, Exit::Code(0));
        job.pass(1);
        job.wait(0, wait.clone());
        job.pass(30);
        assert_eq!(job.cause, ends.then_some(Cause::RankLeft), "{wait:?}");
    }
}

#[test]
fn a_broken_link_is_blamed_only_if_the_peer_lives() {
    let broken = || Event::Up(Up::LinkBroken { peer: 2, why: "no answer".to_owned() });
    let mut job = Scripted::running(3, false, None);
    job.event(0, broken());
    job.assert_goes_on();
    job.exit(2, Exit::Signal(9));
    job.assert_ends(137, &["rank 2 on b was killed"]);

    let mut job = Scripted::running(3, false, None);
    job.say(2, report(RankState::Computing));
    job.event(0, broken());
    job.assert_ends(1, &["between a and b is cut", "rank 0 on a cannot reach rank 2 on b", "both reach the launcher"]);
    assert_eq!(job.cause, Some(Cause::Unreachable));
}

#[test]
fn time_in_which_the_coordinator_did_not_run_is_no_timeout() {
    let mut job = Scripted::launch(2, false);
    job.join(0, Some(4));
    job.now += Duration::from_secs(100);
    job.settle();
    job.pass(3);
    assert_eq!(job.end, None);
    job.assert_ends(1, &["rank 1 on a did not join"]);
}

#[test]
fn each_topic_gets_one_warning() {
    let mut job = Scripted::running(3, false, None);
    for (rank, topic) in [(0, "types"), (1, "types"), (2, "counts")] {
        job.event(rank, Event::Up(Up::Warning { topic: topic.to_owned(), message: format!("from {rank}") }));
    }
    assert_eq!(job.notes, ["warning: from 0", "warning: from 2"]);
}

#[test]
fn an_explanation_goes_to_the_asker_and_fails_nothing() {
    let mut job = Scripted::running(3, false, None);
    job.event(0, Event::Up(Up::Explain(wait("allreduce", &[2]))));
    job.assert_goes_on();
    let [ToRank::Down(Down::Explanation { text })] = &job.heard[0][..] else { panic!("{:?}", job.heard) };
    assert_says(text, &["rank 2 on b has not entered it"]);
    assert!(job.heard[1].is_empty() && job.notes.is_empty());
}

impl Scripted {
    fn spawn(&mut self, ranks: usize) {
        self.coordinator.add_world(self.now, vec!["c".into(); ranks], Duration::from_secs(60));
        self.answers.extend(vec![None; ranks]);
        self.heard.extend(vec![Vec::new(); ranks]);
    }

    fn finish(&mut self, rank: u32) {
        self.say(rank, report(RankState::Finalized));
        self.exit(rank, Exit::Code(0));
    }
}

#[test]
fn a_deadlock_between_parents_and_spawned_ranks_is_found() {
    let mut job = Scripted::running(1, false, None);
    job.spawn(2);
    (1..3).for_each(|rank| job.join(rank, None));
    assert_eq!(job.coordinator.take_spawned()[0].outcome.as_ref().map(Vec::len), Ok(2));
    job.finish(1);
    job.wait(0, wait("MPI_Recv", &[2]));
    job.wait(2, wait("MPI_Ssend", &[0]));
    job.pass(5);
    assert_eq!(job.cause, Some(Cause::Deadlock));
}

#[test]
fn a_world_that_cannot_start_is_an_error_for_its_parent_alone() {
    for (exit, why) in [(Some(Exit::Code(0)), "exited before"), (Some(Exit::Signal(11)), "SIGSEGV"), (None, "60")] {
        let mut job = Scripted::running(1, false, None);
        job.spawn(2);
        job.join(1, None);
        exit.into_iter().for_each(|exit| job.exit(2, exit));
        job.pass(61);
        assert_says(job.coordinator.take_spawned()[0].outcome.as_ref().unwrap_err(), &["rank 2 on c", why]);
        (1..3).for_each(|rank| job.exit(rank, Exit::Signal(9)));
        job.finish(0);
        assert_eq!(job.end.unwrap().0, 0);
    }
}

#[test]
fn only_deaths_that_nobody_acknowledged_fail_a_job_that_keeps_going() {
    for (acknowledged, status) in [(vec![], 137), (vec![1], 7), (vec![1, 2], 0)] {
        let mut job = Scripted::running(3, true, None);
        job.exit(1, Exit::Signal(9));
        job.exit(2, Exit::Code(7));
        job.event(0, Event::Up(Up::Acknowledged(acknowledged)));
        job.finish(0);
        assert_eq!(job.end.unwrap().0, status);
    }
}

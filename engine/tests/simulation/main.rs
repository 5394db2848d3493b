//! Whole jobs on one thread: real engines and the real coordinator, under a virtual clock and seeded faults.
//!
//! A failure prints its seed. `SEEDS=17..18 cargo test -p ringmesh-engine --test simulation` replays it, and a longer
//! range searches further.

mod agreement;
mod job;
mod program;
mod scheduler;
mod script;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use job::{Fault, Job, Outcome};
use ringmesh_bootstrap::Cause;
use script::{Script, Step};

fn for_each_seed(default: Range<u64>, check: impl Fn(&mut Rng)) {
    let parse = |text: String| text.split_once("..").map(|(start, end)| start.parse().unwrap()..end.parse().unwrap());
    for seed in std::env::var("SEEDS").map_or(default, |text| parse(text).expect("SEEDS is FIRST..END")) {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "replay this with SEEDS={seed}..{}", seed + 1);
    }
}

/// A moment at which a job is likely to be running.
fn moment(random: &mut Rng) -> Duration {
    let longest = 1 << random.u32(6..22);
    Duration::from_micros(random.u64(..longest))
}

/// Things that delay a job and must never end it.
fn delays(random: &mut Rng, size: u32) -> Vec<(Duration, Fault)> {
    let delay = |_| {
        let (rank, peer, length) = (random.u32(..size), random.u32(..size), Duration::from_millis(random.u64(..3000)));
        let faults =
            [Fault::StopRank(rank, length), Fault::StallLink(rank, peer, length), Fault::StallControl(rank, length)];
        (moment(random), faults[random.usize(..faults.len())])
    };
    (0..3).map(delay).collect()
}

fn random_job(random: &mut Rng) -> Job {
    let size = random.u32(2..=5);
    let mut faults = delays(random, size);
    faults.truncate(random.usize(..=faults.len()));
    Job {
        size,
        first_world: if random.u8(..4) == 0 { random.u32(1..size) } else { size },
        threads: (0..if random.u8(..4) == 0 { 3 } else { 1 }).map(|_| Script::random(random, size)).collect(),
        faults,
        deaths: Vec::new(),
        keep_going: false,
        timeout: None,
        seed: random.u64(..),
    }
}

fn assert_success(outcome: &Outcome) {
    assert!(outcome.status == 0 && outcome.verdict.is_none() && outcome.errors.is_empty(), "{outcome:#?}");
}

#[test]
fn a_healthy_job_gets_the_right_data_and_is_never_ended() {
    for_each_seed(0..900, |random| assert_success(&random_job(random).run()));
}

#[test]
fn a_frozen_job_outlives_its_timeout() {
    for_each_seed(0..200, |random| {
        let mut job = Job { timeout: Some(Duration::from_secs(50)), ..random_job(random) };
        job.faults.push((moment(random), Fault::FreezeJob(Duration::from_secs(3600))));
        assert_success(&job.run());
    });
}

#[test]
fn sends_beyond_the_credit_are_no_deadlock() {
    for_each_seed(0..30, |random| {
        let mut job = random_job(random);
        let steps = &mut job.threads[0].steps;
        // The longer messages are beyond the eager limit of a small window, as between two worlds.
        let flood = Step::Flood { ranks: [0, job.size - 1], len: if random.bool() { 4000 } else { 100_000 } };
        steps.insert(random.usize(..=steps.len()), flood);
        assert_success(&job.run());
    });
}

/// A random job of one thread a rank, with these steps somewhere in it.
fn job_with(random: &mut Rng, steps: impl FnOnce(u32) -> Vec<Step>) -> Job {
    let mut job = random_job(random);
    job.threads.truncate(1);
    let place = random.usize(..=job.threads[0].steps.len());
    job.threads[0].steps.splice(place..place, steps(job.size));
    job
}

const BARRIER: Step = Step::Collective { kind: script::Kind::Barrier, len: 0, overlaps: false };

#[test]
fn a_cycle_that_cannot_be_proved_gets_one_table_and_goes_on() {
    for_each_seed(0..20, |random| {
        let job = job_with(random, |_| vec![BARRIER, Step::UnprovableCycle { length: Duration::from_secs(25) }]);
        let outcome = job.run();
        assert_success(&outcome);
        let calls = [
            "in test (receive",
            "in probe (probe",
            "in await (receive",
            "in wait_until (receive",
            "in short_wait (receive",
        ];
        let shows_all = |note: &str| calls.iter().take(job.size as usize).all(|call| note.contains(call));
        assert!(
            matches!(&outcome.notes[..], [note] if note.contains("possible deadlock") && shows_all(note)),
            "{outcome:#?}"
        );
    });
}

#[test]
fn a_harmless_mismatch_gets_one_warning() {
    for_each_seed(0..100, |random| {
        let is_type = random.bool();
        let sloppy = |size| if is_type { Step::OtherType } else { Step::LoneEmptyCall { rank: size - 1 } };
        let outcome = job_with(random, |size| vec![sloppy(size), BARRIER, sloppy(size), BARRIER]).run();
        assert_success(&outcome);
        assert!(matches!(&outcome.notes[..], [note] if note.starts_with("warning: ")), "{outcome:#?}");
    });
}

#[test]
fn a_report_does_not_grow_with_the_communicators() {
    for_each_seed(0..2, |random| {
        assert_success(&job_with(random, |_| vec![Step::ManyCommunicators { count: 400 }]).run())
    });
}

#[test]
fn a_stuck_job_is_reported() {
    for_each_seed(0..600, |random| {
        let mut job = random_job(random);
        let (rank, other) = (random.u32(..job.size), random.u32(..job.size));
        let wrong = match random.u8(..3) {
            0 => Step::UnansweredReceive { rank, from: Some(other) },
            1 => Step::UnansweredReceive { rank, from: None },
            _ => Step::LoneBarrier { rank },
        };
        let steps = &mut job.threads[0].steps;
        steps.insert(random.usize(..=steps.len()), wrong);
        let outcome = job.run();
        let cause = outcome.verdict.as_ref().map(|verdict| verdict.cause);
        assert!(
            matches!(cause, Some(Cause::Deadlock | Cause::Mismatch))
                || outcome.errors.iter().any(|error| error.contains("mismatch")),
            "{outcome:#?}"
        );
    });
}

#[test]
fn a_death_fails_only_what_involves_the_dead() {
    for_each_seed(0..700, |random| {
        let mut job = Job { keep_going: true, ..random_job(random) };
        (0..random.u32(1..job.size))
            .for_each(|_| job.faults.push((moment(random), Fault::Kill(random.u32(..job.size)))));
        let outcome = job.run();
        assert!(outcome.verdict.is_none() && outcome.errors.is_empty(), "{outcome:#?}");
    });
}

#[test]
fn a_lost_link_is_named() {
    for_each_seed(0..400, |random| {
        let mut job = random_job(random);
        let rank = random.u32(1..job.size);
        job.faults.push((moment(random), Fault::CutLink(rank, random.u32(..rank))));
        let outcome = job.run();
        match &outcome.verdict {
            Some(verdict) => assert_eq!(verdict.cause, Cause::Unreachable, "{outcome:#?}"),
            None => assert_success(&outcome),
        }
    });
}

#[test]
fn a_seed_decides_everything() {
    for_each_seed(0..30, |random| assert_eq!(random_job(&mut random.clone()).run(), random_job(random).run()));
}

//! `cargo xtask chaos`: seeded jobs of random operations, in which a rank is killed or merely delayed.
//!
//! A job with a killed rank must end, name that rank, and give no wrong result as a success. A healthy one must end
//! with no diagnostic. Neither may leave a process or a file behind.

mod rank;
mod scenario;
mod soak;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use clap::Parser;
use ringmesh_tests::{Finish, Outcome, prefix, shielded};
use scenario::Scenario;

/// A job takes a second or two at most.
const HANG: Duration = Duration::from_secs(60);
/// How long after the launcher's end a rank may still be alive.
const TEAR_DOWN: Duration = Duration::from_secs(2);
/// All processes of a run have it, with a value of their own.
const MARK: &str = "CHAOS_RUN";

#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos", about = "Kills or delays random ranks of random jobs, and judges the ends")]
struct Options {
    /// How many jobs with a killed rank, and how many healthy ones
    #[arg(long, value_name = "N", default_value = "100")]
    runs: u64,
    /// The seed of the first of each
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// How many jobs at a time
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u32).range(1..))]
    jobs: u32,
    /// The install whose launcher is used [default: a debug install of this checkout]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Instead, run healthy jobs for so long, while processes are stopped, packets lost and cores taken
    #[arg(long, value_name = "MINUTES")]
    soak: Option<f64>,
    /// This process is in the namespaces of a soak.
    #[arg(long, hide = true)]
    inside: bool,
    /// Be a rank of a healthy job, or of another.
    #[arg(long, hide = true)]
    as_rank: Option<bool>,
}

fn main() -> ringmesh::Result<ExitCode> {
    let options = Options::parse();
    if let Some(healthy) = options.as_rank {
        let scenario =
            if options.inside { Scenario::for_soak(options.seed) } else { Scenario::new(options.seed, healthy) };
        return rank::run(&scenario, options.seed).map(|()| ExitCode::SUCCESS);
    }
    if let Some(minutes) = options.soak.filter(|_| options.inside) {
        return Ok(soak::run(minutes, options.seed));
    }
    let launcher = options.prefix.clone().unwrap_or_else(|| prefix().to_owned()).join("bin/ringmesh");
    if let Some(minutes) = options.soak {
        let outcome = soak::enter(&launcher, minutes, options.seed);
        return Ok(outcome
            .inspect_err(|error| eprintln!("cannot start the soak: {error}"))
            .unwrap_or(ExitCode::FAILURE));
    }
    let (next, failures) = (AtomicU64::new(0), [AtomicU64::new(0), AtomicU64::new(0)]);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for number in numbers.take_while(|number| number / 2 < options.runs) {
            let (seed, healthy) = (options.seed.wrapping_add(number / 2), number % 2 == 1);
            if let Err(fault) = run(&launcher, seed, healthy) {
                failures[usize::from(healthy)].fetch_add(1, Ordering::Relaxed);
                println!("FAILED, again with --seed {seed} --runs 1: {fault}\n{:?}\n", Scenario::new(seed, healthy));
            }
        }
    };
    thread::scope(|scope| (0..options.jobs).for_each(|_| _ = scope.spawn(work)));
    let [killed, healthy] = failures.map(AtomicU64::into_inner);
    println!("{0} runs with a killed rank: {killed} failed\n{0} healthy runs: {healthy} failed", options.runs);
    Ok(if killed + healthy == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(launcher: &std::path::Path, seed: u64, healthy: bool) -> Result<(), String> {
    let scenario = Scenario::new(seed, healthy);
    let folder = tempfile::tempdir().map_err(|error| format!("no temporary folder: {error}"))?;
    let mark = format!("{}-{seed}-{healthy}", std::process::id());
    let shared_before = files_in("/dev/shm");
    let mut command = shielded(launcher);
    command.args(["run", "-n", &scenario.ranks.to_string(), "--algorithm", scenario.algorithm]);
    command.args(scenario.keep_going.then_some("--keep-going")).env(MARK, &mark).env("TMPDIR", folder.path());
    command.arg(env::current_exe().map_err(|error| error.to_string())?);
    command.args(["--seed", &seed.to_string(), "--as-rank", &healthy.to_string()]);

    let outcome = command.finish_within(HANG).map_err(|outcome| format!("it hung: {outcome}"))?;
    judge(&scenario, &outcome).map_err(|fault| format!("{fault}: {outcome}"))?;
    let ended = Instant::now();
    while let Some(process) = marked_process(&format!("{MARK}={mark}\0")) {
        if ended.elapsed() > TEAR_DOWN {
            return Err(format!("process {} was left behind", process.display()));
        }
        thread::sleep(Duration::from_millis(10));
    }
    match (&files_in("/dev/shm") - &shared_before).into_iter().chain(files_in(folder.path())).next() {
        Some(file) => Err(format!("the file {} was left behind", file.display())),
        None => Ok(()),
    }
}

fn judge(scenario: &Scenario, outcome: &Outcome) -> Result<(), &'static str> {
    let is_done = |rank: usize| outcome.stdout.contains(&format!("done {rank}\n"));
    let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    require(!outcome.stderr.contains("panicked"), "a wrong result, or a panic")?;
    let Some(kill) = scenario.kill else {
        require(outcome.status == 0 && outcome.stderr.is_empty(), "a false diagnosis")?;
        return require((0..scenario.ranks).all(is_done), "a rank did not get to its end");
    };
    let verdict = outcome.stderr.lines().find(|line| line.starts_with("ringmesh: ")).unwrap_or_default();
    let names_victim = verdict.contains(&format!("rank {} on ", kill.rank));
    require(outcome.status == 128 + libc::SIGKILL && names_victim, "the killed rank is not the first cause")?;
    let went_on = (0..scenario.ranks).all(|rank| rank == kill.rank || is_done(rank));
    require(!scenario.keep_going || went_on || outcome.stderr.contains("the job cannot start"), "survivors gave up")
}

fn files_in(folder: impl AsRef<std::path::Path>) -> BTreeSet<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

fn marked_process(variable: &str) -> Option<OsString> {
    let has_mark = |process: &OsString| {
        let environment = fs::read(PathBuf::from("/proc").join(process).join("environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains(variable)
    };
    files_in("/proc").into_iter().find(has_mark)
}

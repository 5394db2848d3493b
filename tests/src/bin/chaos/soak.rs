//! `--soak`: healthy jobs, one after the other, while their processes are stopped, their packets lost and their cores
//! taken. Every job must end well.
//!
//! It runs as a user who is not root, in namespaces of its own, so that its signals and outages reach nothing else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use ringmesh_tests::{Finish, shielded};

use crate::scenario::{Random, Scenario};
use crate::{HANG, files_in};

const NOBODY: u32 = 65534;
/// Short, so that disturbances come close to it.
const HOST_TIMEOUT: &str = "4";
const LONGEST_DISTURBANCE_MS: usize = 3000;

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    StopOne,
    FreezeAll,
    /// As Ctrl-Z does.
    Suspend,
    PacketLoss,
    CpuLoad,
}

use Disturbance::*;
const DISTURBANCES: [Disturbance; 5] = [StopOne, FreezeAll, Suspend, PacketLoss, CpuLoad];

/// Starts this program again in the namespaces, from copies that any user can run.
pub fn enter(launcher: &Path, minutes: f64, seed: u64) -> io::Result<ExitCode> {
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?;
    fs::copy(launcher, folder.path().join("ringmesh"))?;
    fs::copy(env::current_exe()?, folder.path().join("chaos"))?;
    let mut command = Command::new("unshare");
    command.args(
        "--map-current-user --keep-caps --net --pid --fork --kill-child --mount-proc ./chaos --inside".split(' '),
    );
    command.args(["--soak", &minutes.to_string(), "--seed", &seed.to_string()]).current_dir(folder.path());
    // SAFETY: it has no precondition.
    if unsafe { libc::geteuid() } == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The first process of the namespaces.
pub fn run(minutes: f64, first_seed: u64) -> ExitCode {
    assert_eq!(std::process::id(), 1, "a soak signals every process that it sees, so it needs a PID namespace");
    configure("ip link set lo up");
    let (began, mut counts, mut runs, mut failures) = (Instant::now(), [0; DISTURBANCES.len()], 0, 0);
    while began.elapsed().as_secs_f64() < 60.0 * minutes {
        let (seed, has_ended) = (first_seed.wrapping_add(runs), AtomicBool::new(false));
        let fault = thread::scope(|scope| {
            scope.spawn(|| disturb(Random::new(seed, usize::from(u16::MAX)), &has_ended, &mut counts));
            let fault = run_job(seed);
            has_ended.store(true, Ordering::Relaxed);
            fault
        });
        runs += 1;
        if let Some(fault) = fault {
            failures += 1;
            println!("FAILED, again with --soak 0.01 --seed {seed}: {fault}\n");
        }
    }
    println!(
        "{runs} runs in {:.1} minutes: {failures} false verdicts, hangs or wrong results",
        began.elapsed().as_secs_f64() / 60.0
    );
    println!("{:?}", Vec::from_iter(DISTURBANCES.iter().zip(counts)));
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_job(seed: u64) -> Option<String> {
    let scenario = Scenario::for_soak(seed);
    let mut command = shielded(Path::new("setpriv"));
    command.args(["--ambient-caps", "-all", "--inh-caps", "-all", "./ringmesh", "run", "--host-timeout", HOST_TIMEOUT]);
    command.args(["-n", &scenario.ranks.to_string(), "--algorithm", scenario.algorithm]);
    command.args(["./chaos", "--as-rank", "true", "--inside", "--seed", &seed.to_string()]);
    match command.finish_within(3 * HANG) {
        Err(outcome) => Some(format!("it hung: {outcome}")),
        Ok(outcome) => {
            let all_done = (0..scenario.ranks).all(|rank| outcome.stdout.contains(&format!("done {rank}\n")));
            let is_quiet = outcome.stderr.lines().all(|line| line.contains("The limit is raised"));
            (outcome.status != 0 || !all_done || !is_quiet).then(|| outcome.to_string())
        }
    }
}

fn disturb(mut random: Random, has_ended: &AtomicBool, counts: &mut [u64]) {
    loop {
        thread::sleep(Duration::from_millis(random.below(800) as u64));
        let processes = other_processes();
        if has_ended.load(Ordering::Relaxed) {
            return;
        }
        let Some(&launcher) = processes.first() else { continue };
        let (kind, length) =
            (random.below(DISTURBANCES.len()), random.below(LONGEST_DISTURBANCE_MS) >> random.below(3));
        let length = Duration::from_millis(length as u64);
        counts[kind] += 1;
        match DISTURBANCES[kind] {
            StopOne => pause(&[processes[random.below(processes.len())]], libc::SIGSTOP, length),
            FreezeAll => pause(&processes, libc::SIGSTOP, length),
            Suspend => pause(&[launcher], libc::SIGTSTP, length),
            PacketLoss => {
                configure("tc qdisc add dev lo root pfifo limit 0");
                thread::sleep(length);
                configure("tc qdisc del dev lo root");
            }
            CpuLoad => {
                let end = Instant::now() + length / 4;
                let spin = || while Instant::now() < end {};
                let cores = thread::available_parallelism().map_or(1, usize::from);
                thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(spin)));
            }
        }
    }
}

/// All that this process has started, the oldest first.
fn other_processes() -> Vec<i32> {
    let mut ids =
        Vec::from_iter(files_in("/proc").iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|&id| id > 1));
    ids.sort_unstable();
    ids
}

fn pause(processes: &[i32], signal: i32, length: Duration) {
    // SAFETY: it has no precondition.
    let send = |signal| processes.iter().for_each(|&id| _ = unsafe { libc::kill(id, signal) });
    send(signal);
    thread::sleep(length);
    send(libc::SIGCONT);
    // A launcher that was slow to act on SIGTSTP stops itself only now.
    if signal == libc::SIGTSTP {
        thread::sleep(Duration::from_millis(100));
        send(libc::SIGCONT);
    }
}

fn configure(line: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("PATH=$PATH:/usr/sbin:/sbin; {line}")]).finish().success();
}

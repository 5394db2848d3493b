//! `ringmesh doctor`: tries each host with real little jobs, and names the cure for what fails.
//!
//! Each trial is a launcher in a process of its own, so that one bad host hides nothing about the others.

mod cures;
mod probes;

use std::fmt::Write;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use ringmesh_bootstrap::{VERSION, settings};
use serde::de::DeserializeOwned;

use probes::{Description, Probe, Speed};

use crate::error::Context;
use crate::hosts::{Host, JobHosts, merge, without_user};
use crate::system::own_program;
use crate::tree::Access;
use crate::{Error, HostOptions, JobOptions, Result, cli, launch_self};

/// How many hosts are logged in to at once.
const AT_ONCE: usize = 32;
/// How long a trial waits for a host or a message, in seconds, unless the user has set that.
const PATIENCE: &str = "20";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use only these network interfaces
    #[arg(long, env = settings::INTERFACE, value_name = "NAMES")]
    interface: Option<String>,
    /// Listen only on these TCP ports
    #[arg(long, env = settings::PORTS, value_name = "FIRST-LAST")]
    ports: Option<String>,
    /// Launch one trial, with the options in the environment
    #[arg(long, hide = true)]
    trial: Option<Probe>,
    /// Be a rank of that trial
    #[arg(long, hide = true)]
    as_rank: bool,
    #[command(flatten)]
    hosts: HostOptions,
}

pub(crate) fn examine(options: &Options) -> Result<()> {
    match options.trial {
        Some(probe) if options.as_rank => return cli::print(&probe.run()?),
        Some(probe) => {
            let arguments = ["doctor", "--as-rank", "--trial", probe.name()];
            return launch_self(&JobOptions::from_flags("ringmesh", Vec::new())?, 1, &arguments);
        }
        None => {}
    }
    let job = JobOptions { hosts: options.hosts.clone(), ..JobOptions::from_flags("ringmesh", Vec::new())? };
    let job = cli::with_cluster_variables(job)?;
    let job_hosts = JobHosts::new(&job.hosts, &job.foreign)?;
    let mut hosts = Vec::from_iter(
        merge(&job_hosts.entries).into_iter().map(|it| Host { name: it.name, slots: it.slots.unwrap_or(1) }),
    );
    hosts.retain(|host| host.slots > 0);
    let (mut first_working, mut troubled) = (None, 0);
    for batch in hosts.chunks(AT_ONCE) {
        for (host, visit) in batch.iter().zip(visit_all(options, batch)) {
            let mut chart = Chart::default();
            match visit {
                Ok((description, seconds)) => {
                    chart.describe(host, &description);
                    chart.add(
                        "reached",
                        match job_hosts.access(&host.name) {
                            Access::Local => "directly".to_owned(),
                            access => format!("by {} in {seconds:.2} s", job_hosts.starter_name(access)),
                        },
                    );
                    // One pair at a time, so that they do not compete for the first host's link.
                    let first: &Host = first_working.get_or_insert(host);
                    match options.trial_on(&[first, host], Probe::Speed) {
                        Ok(speed) => chart.add_speed(first, &speed),
                        Err(error) => chart.add_problem(&error.message, cures::for_network(host, &error.message)),
                    }
                }
                Err(error) => chart.add_problem(&error.message, cures::for_login(host, &error.message)),
            }
            troubled += usize::from(!chart.problems.is_empty());
            let verdict = if chart.problems.is_empty() { "ok" } else { "cannot run a job" };
            cli::print(&format!("{}: {verdict}\n{}{}", host.name, chart.facts, chart.problems))?;
        }
    }
    match troubled {
        0 => Ok(()),
        _ => Err(Error::new(format!("{troubled} of {} hosts cannot run a job", hosts.len()))),
    }
}

/// What each host says of itself, and the seconds that it took to ask.
fn visit_all(options: &Options, hosts: &[Host]) -> Vec<Result<(Description, f64)>> {
    let visit = |host| {
        let began = Instant::now();
        Ok((options.trial_on(&[host], Probe::Describe)?, began.elapsed().as_secs_f64()))
    };
    thread::scope(|scope| {
        let visits: Vec<_> = hosts.iter().map(|host| scope.spawn(move || visit(host))).collect();
        visits.into_iter().map(|visit| visit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

impl Options {
    /// Runs a probe with a rank for each of `hosts`.
    fn trial_on<Finding: DeserializeOwned>(&self, hosts: &[&Host], probe: Probe) -> Result<Finding> {
        let mut command = Command::new(own_program());
        command.args(["doctor", "--trial", probe.name()]).stdin(Stdio::null());
        for shaping in [
            "HOSTFILE",
            "PER_HOST",
            "DRY_RUN",
            "LABEL",
            "OUTPUT",
            "ERROR",
            "TRACE",
            "KEEP_GOING",
            "MAP_BY",
            "RANKFILE",
            "GDB",
        ] {
            command.env_remove(format!("RINGMESH_{shaping}"));
        }
        command.env("RINGMESH_HOST", hosts.iter().map(|host| host.name.as_str()).collect::<Vec<_>>().join(","));
        let given = [
            ("RINGMESH_REMOTE_SHELL", &self.hosts.remote_shell),
            (settings::INTERFACE, &self.interface),
            (settings::PORTS, &self.ports),
        ];
        command.envs(given.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        let unset =
            [settings::JOIN_TIMEOUT, settings::TIMEOUT].into_iter().filter(|name| std::env::var_os(name).is_none());
        command.envs(unset.map(|name| (name, PATIENCE)));
        command.envs(std::env::current_dir().map(|directory| (probes::DIRECTORY_VARIABLE, directory)));

        let output = command.output().context("cannot start a trial")?;
        let said = String::from_utf8_lossy(&output.stderr);
        let finding = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
        let mut causes = said.lines().filter_map(|line| line.strip_prefix("ringmesh: "));
        let cause = causes.find(|line| !line.starts_with("still waiting"));
        finding.ok_or_else(|| Error::new(cause.unwrap_or(said.trim())))
    }
}

/// What is printed about one host.
#[derive(Default)]
struct Chart {
    facts: String,
    problems: String,
}

impl Chart {
    fn add(&mut self, heading: &str, text: String) {
        let _ = writeln!(self.facts, "  {heading:10}{text}");
    }

    fn add_problem(&mut self, problem: &str, cure: String) {
        let _ = writeln!(self.problems, "  problem   {problem}\n  cure      {cure}");
    }

    fn describe(&mut self, host: &Host, description: &Description) {
        let Description { cores, open_files, program, other_version, missing_directory } = description;
        self.add(
            "ringmesh",
            match (program, other_version) {
                (Some(path), _) => format!("{VERSION} at {path}"),
                (None, Some(other)) => format!("it has {other}, so each job sends {VERSION}"),
                (None, None) => format!("not installed, so each job sends {VERSION}"),
            },
        );
        self.add("limits", format!("{cores} cores, {open_files} open files"));
        if host.slots > *cores {
            self.add("note", format!("{} slots are more than its cores, so ranks will take turns", host.slots));
        }
        if let Some(directory) = missing_directory {
            self.add("note", format!("it lacks {directory}, so jobs from here need --copy or --directory"));
        }
    }

    fn add_speed(&mut self, from: &Host, speed: &Speed) {
        let route = match &speed.address {
            Some(address) => format!("{} reaches it at {address}", without_user(&from.name)),
            None => "shared memory within the host".to_owned(),
        };
        let (microseconds, megabytes) = (speed.latency_seconds * 1e6, speed.bytes_per_second / 1e6);
        self.add("messages", format!("{route}: latency {microseconds:.1} µs, bandwidth {megabytes:.0} MB/s"));
    }
}

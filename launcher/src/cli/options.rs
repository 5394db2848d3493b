//! The options of a job. Each has one flag and one variable.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use clap::{Args, Command, ValueHint};
use ringmesh_bootstrap::{Settings, settings};
use ringmesh_collectives::Algorithm;

use super::ForeignOptions;
use crate::hosts::{MAX_RANKS, Placement};
use crate::{Error, RankSet, Result};

const LONGEST_GRACE: f64 = 86_400.0;
const LONGEST_JOB: f64 = 1e9;

/// Which hosts there are, and how to reach them.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Hosts", about = None, long_about = None)]
pub struct HostOptions {
    /// Hosts and their slots, such as a:2,n[01-04],user@b
    #[arg(long, short = 'H', env = "RINGMESH_HOST", value_name = "LIST", value_hint = ValueHint::Hostname)]
    pub host: Vec<String>,
    /// A file with a host on each line, as `a slots=2` or `a:2`
    #[arg(long, env = "RINGMESH_HOSTFILE", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// What reaches a host [default: the scheduler's own starter, or else ssh]
    #[arg(long, env = "RINGMESH_REMOTE_SHELL", value_name = "COMMAND")]
    pub remote_shell: Option<String>,
}

/// How to run a job, whatever its program.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct JobOptions {
    /// How many ranks [default: one for each slot, or for each core of this host]
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_ranks, allow_negative_numbers = true)]
    pub ranks: Option<u32>,
    /// Set a variable for the ranks, or pass on one that belongs to a login
    #[arg(short = 'x', long = "env", value_name = "NAME[=VALUE]")]
    #[arg(value_parser = OsStringValueParser::new().try_map(Variable::parse))]
    pub variables: Vec<Variable>,
    /// Where the ranks start [default: here]
    #[arg(long, env = "RINGMESH_DIRECTORY", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub directory: Option<PathBuf>,
    /// Show which rank would run where, and start nothing
    #[arg(long, env = "RINGMESH_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Let programs load the MPI library that they were built with, in place of ringmesh's
    #[arg(long, env = "RINGMESH_KEEP_MPI_LIBRARY", value_parser = BoolishValueParser::new())]
    pub keep_mpi_library: bool,

    /// The hosts.
    #[command(flatten)]
    pub hosts: HostOptions,
    /// Give every host this many slots
    #[arg(long, env = "RINGMESH_PER_HOST", value_name = "N", value_parser = parse_ranks, help_heading = "Hosts")]
    pub per_host: Option<u32>,
    /// The most hosts that the launcher, or a host that it has started, starts itself [default: 32]
    #[arg(long, env = "RINGMESH_FAN_OUT", value_name = "N", value_parser = parse_ranks, help_heading = "Hosts")]
    pub fan_out: Option<u32>,
    /// Send the program to the hosts, for a cluster with no shared disk
    #[arg(long, env = "RINGMESH_COPY", value_parser = BoolishValueParser::new(), help_heading = "Hosts")]
    pub copy: bool,

    /// How ranks are dealt to hosts
    #[arg(long, env = "RINGMESH_PLACEMENT", value_name = "HOW", default_value = "block", help_heading = "Placement")]
    pub placement: Placement,
    /// Deal ranks to hosts and their parts, as in numa, ppr:2:package or slot:PE=4
    #[arg(long, env = "RINGMESH_MAP_BY", value_name = "POLICY", help_heading = "Placement")]
    pub map_by: Vec<String>,
    /// Number the ranks by slot, node, fill, span or a unit
    #[arg(long, env = "RINGMESH_RANK_BY", value_name = "POLICY", help_heading = "Placement")]
    pub rank_by: Option<String>,
    /// Bind each rank to a hwthread, core, l2cache, l3cache, numa or package [default: an equal share]
    #[arg(long, env = "RINGMESH_BIND_TO", value_name = "POLICY", help_heading = "Placement")]
    pub bind_to: Option<String>,
    /// Do not bind ranks
    #[arg(long, env = "RINGMESH_NO_BIND", value_parser = BoolishValueParser::new(), help_heading = "Placement")]
    pub no_bind: bool,
    /// Use only these cores of each host, such as 0-3,8
    #[arg(long, env = "RINGMESH_CPU_SET", value_name = "LIST", help_heading = "Placement")]
    pub cpu_set: Option<String>,
    /// A file with a line such as `rank 0=a slot=0-1` for each rank
    #[arg(long, env = "RINGMESH_RANKFILE", value_name = "FILE", help_heading = "Placement")]
    pub rankfile: Option<PathBuf>,
    /// Say where each rank is bound
    #[arg(long, env = "RINGMESH_REPORT_BINDINGS", value_parser = BoolishValueParser::new(), help_heading = "Placement")]
    pub report_bindings: bool,

    /// The ranks that get standard input: all, none, or a list such as 0,2-3
    #[arg(long, env = "RINGMESH_STDIN", value_name = "RANKS", default_value = "0", help_heading = "Output")]
    pub stdin: RankSet,
    /// Start each line with its rank
    #[arg(short, long, env = "RINGMESH_LABEL", value_parser = BoolishValueParser::new(), help_heading = "Output")]
    pub label: bool,
    /// Write the ranks' output to files; %r is the rank and %h its host
    #[arg(long, env = "RINGMESH_OUTPUT", value_name = "PATTERN", help_heading = "Output")]
    pub output: Option<String>,
    /// The same for standard error [default: with --output]
    #[arg(long, env = "RINGMESH_ERROR", value_name = "PATTERN", help_heading = "Output")]
    pub error: Option<String>,
    /// Write a timeline of all calls for Perfetto, and say where the time went
    #[arg(long, env = settings::TRACE, value_name = "FILE", help_heading = "Output")]
    pub trace: Option<PathBuf>,
    /// With debug, say on stderr what was chosen and why [default: off]
    #[arg(long, env = settings::LOG, value_name = "off|debug", help_heading = "Output")]
    pub log: Option<String>,

    /// Run this rank under gdb, and give it the terminal
    #[arg(long, env = "RINGMESH_GDB", value_name = "RANK", help_heading = "Failures")]
    pub gdb: Option<u32>,
    /// End the job when it has run this long, in seconds or as `[[DAYS:]HOURS:]MINUTES:SECONDS`
    #[arg(long, env = "RINGMESH_TIME_LIMIT", value_name = "TIME", value_parser = parse_time, help_heading = "Failures")]
    pub time_limit: Option<Duration>,
    /// Fail when a rank waits longer than this in one call
    #[arg(long, env = settings::TIMEOUT, value_name = "SECONDS", help_heading = "Failures")]
    pub timeout: Option<String>,
    /// With strict, a mismatch that would get a warning is an error [default: default]
    #[arg(long, env = settings::CHECKS, value_name = "default|strict", help_heading = "Failures")]
    pub checks: Option<String>,
    /// When a rank fails, give the others an error and let them go on
    #[arg(long, env = "RINGMESH_KEEP_GOING", value_parser = BoolishValueParser::new(), help_heading = "Failures")]
    pub keep_going: bool,
    /// How long a host may be silent [default: 15]
    #[arg(long, env = settings::HOST_TIMEOUT, value_name = "SECONDS", help_heading = "Failures")]
    pub host_timeout: Option<String>,
    /// How long a host may take to answer at the start [default: 300]
    #[arg(long, env = settings::JOIN_TIMEOUT, value_name = "SECONDS", help_heading = "Failures")]
    pub join_timeout: Option<String>,
    /// How long ranks get to end after Ctrl-C or SIGTERM
    #[arg(long, env = "RINGMESH_GRACE", value_name = "SECONDS", default_value = "1", value_parser = parse_grace)]
    #[arg(help_heading = "Failures")]
    pub grace: Duration,

    /// auto, or tcp to use no shared memory
    #[arg(long, env = settings::TRANSPORT, value_name = "NAME", help_heading = "Communication")]
    pub transport: Option<String>,
    /// auto, or the family of collective algorithms to force
    #[arg(long, env = settings::ALGORITHM, value_name = "NAME", help_heading = "Communication")]
    pub algorithm: Option<String>,
    /// Use only these network interfaces
    #[arg(long, env = settings::INTERFACE, value_name = "NAMES", help_heading = "Communication")]
    pub interface: Option<String>,
    /// Listen only on these TCP ports
    #[arg(long, env = settings::PORTS, value_name = "FIRST-LAST", help_heading = "Communication")]
    pub ports: Option<String>,
    /// With off, ranks of a host never copy straight from each other's memory [default: auto]
    #[arg(long, env = settings::SINGLE_COPY, value_name = "auto|off", help_heading = "Communication")]
    pub single_copy: Option<String>,
    /// With off, much-used message buffers are never moved to huge pages [default: auto]
    #[arg(long, env = settings::HUGE_PAGES, value_name = "auto|off", help_heading = "Communication")]
    pub huge_pages: Option<String>,

    #[arg(skip)]
    pub(crate) foreign: ForeignOptions,
}

impl HostOptions {
    pub(crate) fn names_hosts(&self) -> bool {
        !self.host.is_empty() || self.hostfile.is_some()
    }
}

impl JobOptions {
    /// The command line of `mpiexec`, or of its other `name`, once other launchers' flags are translated.
    pub(super) fn command(name: &'static str) -> Command {
        JobOptions::augment_args(Command::new(name).version(ringmesh_bootstrap::VERSION))
            .about("Starts a ringmesh job. It also takes the flags of Open MPI's, MPICH's and Intel MPI's launchers.")
            .override_usage(format!("{name} [OPTIONS] PROGRAM [ARGUMENTS]... [: [-n N] PROGRAM [ARGUMENTS]...]..."))
    }

    /// The options that these flags and our environment give.
    pub(crate) fn from_flags(name: &'static str, flags: Vec<OsString>) -> Result<JobOptions> {
        let command = JobOptions::command(name).display_name("ringmesh").args_override_self(true).no_binary_name(true);
        super::parse(skip_empty_variables(command), flags)
    }

    /// Takes from `fallback` what other launchers' variables can set, where it is not set here.
    pub(super) fn fill_from(&mut self, fallback: JobOptions) {
        if !self.hosts.names_hosts() {
            (self.hosts.host, self.hosts.hostfile) = (fallback.hosts.host, fallback.hosts.hostfile);
        }
        for (ours, theirs) in [
            (&mut self.hosts.remote_shell, fallback.hosts.remote_shell),
            (&mut self.rank_by, fallback.rank_by),
            (&mut self.bind_to, fallback.bind_to),
            (&mut self.cpu_set, fallback.cpu_set),
            (&mut self.log, fallback.log),
            (&mut self.join_timeout, fallback.join_timeout),
            (&mut self.transport, fallback.transport),
            (&mut self.interface, fallback.interface),
            (&mut self.ports, fallback.ports),
        ] {
            *ours = ours.take().or(theirs);
        }
        self.per_host = self.per_host.or(fallback.per_host);
        self.fan_out = self.fan_out.or(fallback.fan_out);
        self.time_limit = self.time_limit.or(fallback.time_limit);
        self.report_bindings |= fallback.report_bindings;
        // Later words of these lists override earlier ones.
        let has_mapping = self.map_by.iter().any(|policy| !policy.starts_with(':'));
        self.map_by.splice(..0, fallback.map_by.into_iter().filter(|policy| policy.starts_with(':') || !has_mapping));
        self.variables.splice(..0, fallback.variables);
    }

    /// The variables through which ranks learn of the options that concern them.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let texts = [
            (settings::TRANSPORT, &self.transport),
            (settings::ALGORITHM, &self.algorithm),
            (settings::TIMEOUT, &self.timeout),
            (settings::CHECKS, &self.checks),
            (settings::JOIN_TIMEOUT, &self.join_timeout),
            (settings::HOST_TIMEOUT, &self.host_timeout),
            (settings::INTERFACE, &self.interface),
            (settings::PORTS, &self.ports),
            (settings::LOG, &self.log),
            (settings::SINGLE_COPY, &self.single_copy),
            (settings::HUGE_PAGES, &self.huge_pages),
        ];
        let trace = self.trace.as_ref().map(|path| (settings::TRACE, PathBuf::from(".").join(path).into()));
        texts.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.into()))).chain(trace)
    }

    /// Reads those as a rank will, so that a bad value is one error and not one from each rank.
    pub(crate) fn checked_settings(&self) -> Result<Settings> {
        let lookup = |name: &str| self.settings().find(|(known, _)| *known == name)?.1.into_string().ok();
        let checked = Settings::from_lookup(lookup)?;
        checked.algorithm.as_deref().map(str::parse::<Algorithm>).transpose().map_err(Error::usage)?;
        Ok(checked)
    }
}

/// An empty variable counts as unset.
pub(super) fn skip_empty_variables(command: Command) -> Command {
    command.mut_args(|argument| match argument.get_env().and_then(env::var_os) {
        Some(value) if value.is_empty() => argument.env(None),
        _ => argument,
    })
}

/// A variable for the ranks' environment.
#[derive(Clone, Debug)]
pub struct Variable {
    name: OsString,
    /// None for the value that it has here.
    value: Option<OsString>,
}

impl Variable {
    pub(crate) fn set(name: OsString, value: OsString) -> Variable {
        Variable { name, value: Some(value) }
    }

    /// Reads `NAME=VALUE` or `NAME`.
    pub fn parse(text: OsString) -> std::result::Result<Variable, String> {
        let bytes = text.into_vec();
        let mut parts = bytes.splitn(2, |&byte| byte == b'=').map(|part| OsString::from_vec(part.to_vec()));
        let name = parts.next().filter(|name| !name.is_empty()).ok_or("a variable needs a name")?;
        Ok(Variable { name, value: parts.next() })
    }

    pub(crate) fn resolve(&self) -> Option<(OsString, OsString)> {
        Some((self.name.clone(), self.value.clone().or_else(|| env::var_os(&self.name))?))
    }
}

pub(super) fn parse_ranks(text: &str) -> std::result::Result<u32, String> {
    let ranks = text.parse().ok().filter(|ranks| (1..=MAX_RANKS).contains(ranks));
    ranks.ok_or_else(|| format!("it must be a number from 1 to {MAX_RANKS}"))
}

fn parse_time(text: &str) -> std::result::Result<Duration, String> {
    let fields = text.trim().rsplit(':').map(|field| field.parse().ok().filter(|&field: &f64| field >= 0.0));
    let seconds: Option<f64> =
        fields.zip([1.0, 60.0, 3600.0, 86_400.0, f64::NAN]).map(|(field, unit)| Some(field? * unit)).sum();
    let seconds = seconds.filter(|&seconds| seconds > 0.0 && seconds <= LONGEST_JOB);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "it must be a positive number of seconds, or a time such as 1:30:00".to_owned())
}

fn parse_grace(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=LONGEST_GRACE).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("it must be from 0 to {LONGEST_GRACE} seconds"))
}

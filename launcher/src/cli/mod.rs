//! The command line: which name we were called by, and what is wanted.

mod foreign;
mod man;
mod mpiexec;
mod options;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, ValueHint};
use ringmesh_bootstrap::dynamic::OWN_LAUNCHER_COMMAND;

pub(crate) use foreign::{ForeignOptions, StarterChoice};
pub(crate) use mpiexec::with_cluster_variables;
use options::skip_empty_variables;
pub use options::{HostOptions, JobOptions, Variable};

use crate::compiler::{self, Language};
use crate::error::Context;
use crate::job::{Launch, Program};
use crate::tree::callback;
use crate::{Error, Result, agent, bench, demo, doctor, ps};

#[derive(Parser)]
#[command(name = "ringmesh", version, about = "Starts, watches and measures message-passing jobs", long_about = None)]
#[command(args_override_self = true)]
enum Command {
    /// Run a program as the ranks of a job, here or on many hosts
    Run(Box<RunOptions>),
    /// Measure a collective at many sizes, and check its results
    Bench(Box<bench::Options>),
    /// Watch a small job that needs no program of yours
    Demo(Box<demo::Options>),
    /// Show what each rank of your running jobs is doing
    Ps(ps::Options),
    /// Check whether some hosts can run a job, and say what to do if not
    Doctor(doctor::Options),
    /// Print the script that completes this command's words in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct RunOptions {
    /// The program and its arguments. `: -n N PROGRAM` adds another program to the job
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    job: JobOptions,
}

/// Does what a whole command line asks, the program's name included.
pub(crate) fn execute(mut words: Vec<OsString>) -> Result<()> {
    let called = if words.is_empty() { OsString::new() } else { words.remove(0) };
    match (Path::new(&called).file_name().and_then(OsStr::to_str), &words[..]) {
        (Some("mpiexec" | "mpiexec.hydra"), _) => run_as_mpiexec("mpiexec", words),
        (Some("mpirun"), _) => run_as_mpiexec("mpirun", words),
        (Some("mpicc"), _) => print(&compiler::wrap(Language::C, words)?),
        (Some("mpicxx" | "mpic++"), _) => print(&compiler::wrap(Language::Cxx, words)?),
        (Some("mpifort" | "mpif90" | "mpif77"), _) => print(&compiler::wrap(Language::Fortran, words)?),
        (_, [command, role]) if command == "agent" => agent::main(role),
        (_, [command, words @ ..]) if command == callback::NEAR_END => callback::near_end(words),
        (_, [command, file, shell]) if command == callback::FAR_END => callback::far_end(Path::new(file), shell),
        (_, [command, version]) if command == OWN_LAUNCHER_COMMAND => {
            ringmesh_bootstrap::check_version(&version.to_string_lossy())?;
            Launch::run_for_parent(with_cluster_variables(JobOptions::from_flags("ringmesh", Vec::new())?)?)
        }
        // Not in the help: only the install needs it.
        (_, [command, folder]) if command == "man-pages" => man::write(Path::new(folder)),
        _ => run_as_ringmesh(words),
    }
}

fn run_as_ringmesh(words: Vec<OsString>) -> Result<()> {
    let command = Command::command().bin_name("ringmesh").no_binary_name(true).mut_subcommands(skip_empty_variables);
    match parse(command, words)? {
        Command::Run(options) => run(*options),
        Command::Bench(options) => bench::run(&options),
        Command::Demo(options) => demo::run(&options),
        Command::Ps(options) => ps::show(&options),
        Command::Doctor(options) => doctor::examine(&options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "ringmesh", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
}

/// A colon is an ordinary argument here, unless a count follows it.
fn run(RunOptions { mut command, job: options }: RunOptions) -> Result<()> {
    let colon = command.windows(2).skip(1).position(|pair| pair[0] == ":" && (pair[1] == "-n" || pair[1] == "-np"));
    let others = colon.map(|before| command.split_off(before + 1)).unwrap_or_default();
    let first = Program { command, ranks: options.ranks, ..Program::default() };
    let translation = mpiexec::translate(Some(first), others)?;
    if let Some(flag) = translation.first_job_flag {
        return Err(Error::usage(format!("{flag} is for the whole job, so it goes before the first program")));
    }
    let options = with_cluster_variables(options)?;
    Launch { options, programs: translation.programs, runs_ringmesh: false, sets_torch_variables: true }.run()
}

fn run_as_mpiexec(name: &'static str, words: Vec<OsString>) -> Result<()> {
    let mpiexec::Translation { flags, foreign, mut programs, .. } = mpiexec::translate(None, words)?;
    let mut options = JobOptions::from_flags(name, flags)?;
    options.foreign = ForeignOptions { is_mpiexec: true, ..foreign };
    let Some((first, others)) = programs.split_first_mut() else {
        return Err(Error::usage(format!("no program is named; try `{name} -n 4 PROGRAM`, or --help")));
    };
    // The first program's hosts are the whole job's, where other programs would otherwise have none.
    if !options.hosts.names_hosts() && (others.is_empty() || others.iter().any(|program| program.hosts.is_empty())) {
        options.hosts.host = std::mem::take(&mut first.hosts);
    }
    let options = mpiexec::with_variables(options, &programs)?;
    for program in &mut programs {
        program.command.splice(..0, options.foreign.wrapper.iter().map(OsString::from));
    }
    Launch { options, programs, runs_ringmesh: false, sets_torch_variables: false }.run()
}

/// A bad value becomes an error of one line. For anything else, clap's own advice is better.
fn parse<T: FromArgMatches>(command: clap::Command, words: Vec<OsString>) -> Result<T> {
    command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        if error.kind() != ErrorKind::ValueValidation {
            error.exit()
        }
        Error::usage(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Like `println!`, with an error in place of a panic.
pub(crate) fn print(text: &str) -> Result<()> {
    printed(writeln!(io::stdout(), "{}", text.trim_end()))
}

/// Our own words on standard error, before a job has its output.
pub(crate) fn note(text: &str) {
    write_error_line(&format!("ringmesh: {text}"));
}

/// One write, and no panic if the stream is closed.
fn write_error_line(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// What the outcome of a write to standard output means for the command.
pub(crate) fn printed(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Error::with_status(128 + libc::SIGPIPE as u8, ""))
        }
        outcome => outcome.context("cannot write to standard output"),
    }
}

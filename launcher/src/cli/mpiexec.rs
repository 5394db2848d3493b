//! The command lines of Open MPI's and MPICH's launchers, translated into ours.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;

use clap::Args;

use super::options::{JobOptions, Variable, parse_ranks};
use crate::error::Context;
use crate::job::Program;
use crate::{Error, Result};

/// What a flag means to us.
#[derive(Clone, Copy)]
enum Meaning {
    Ranks,
    Hosts,
    Directory,
    /// `-x NAME[=VALUE]`: for the whole job, unless it comes after a colon.
    Export,
    /// `-env NAME VALUE`.
    ProgramVariable,
    /// `-genv NAME VALUE`.
    JobVariable,
    VariableList,
    MapBy,
    BindTo,
    Output,
    OutputFolder,
    Parameter,
    ProgramFile,
    /// One of our flags, with the value that follows.
    Renamed(&'static str),
    /// These words of ours.
    Means(&'static str),
    /// Needless here, as are so many values after it.
    Ignored(usize),
}

/// Each name may have one dash or two.
const SPELLINGS: &[(&[&str], Meaning)] = &[
    (&["n", "np", "c", "ranks"], Meaning::Ranks),
    (&["H", "host", "hosts"], Meaning::Hosts),
    (&["wdir", "wd", "directory"], Meaning::Directory),
    (&["x"], Meaning::Export),
    (&["env"], Meaning::ProgramVariable),
    (&["genv"], Meaning::JobVariable),
    (&["genvlist", "envlist"], Meaning::VariableList),
    (&["map-by", "rank-by"], Meaning::MapBy),
    (&["bind-to", "binding"], Meaning::BindTo),
    (&["output"], Meaning::Output),
    (&["output-filename", "output-directory"], Meaning::OutputFolder),
    (&["mca", "gmca", "omca", "prtemca", "pmixmca", "gpmixmca"], Meaning::Parameter),
    (&["configfile", "app"], Meaning::ProgramFile),
    (&["f", "machinefile", "machine", "default-hostfile"], Meaning::Renamed("--hostfile")),
    (&["N", "ppn", "npernode", "perhost"], Meaning::Renamed("--per-host")),
    (&["iface"], Meaning::Renamed("--interface")),
    (&["launcher-exec", "bootstrap-exec"], Meaning::Renamed("--remote-shell")),
    (&["outfile-pattern", "outfile"], Meaning::Renamed("--output")),
    (&["errfile-pattern", "errfile"], Meaning::Renamed("--error")),
    (&["pernode"], Meaning::Means("--per-host=1")),
    (&["l", "prepend-rank", "tag-output"], Meaning::Means("--label")),
    (&["rr", "bynode"], Meaning::Means("--placement=round-robin")),
    (&["bind-to-none"], Meaning::Means("--no-bind")),
    (&["s", "preload-binary"], Meaning::Means("--copy")),
    (&["disable-auto-cleanup", "enable-recovery"], Meaning::Means("--keep-going")),
    (&["do-not-launch"], Meaning::Means("--dry-run")),
    (&["h", "help"], Meaning::Means("--help")),
    (&["V", "version"], Meaning::Means("--version")),
    (&["oversubscribe", "nooversubscribe", "allow-run-as-root", "use-hwthread-cpus"], Meaning::Ignored(0)),
    (&["byslot", "bycore", "bysocket", "bind-to-core", "bind-to-socket", "noprefix"], Meaning::Ignored(0)),
    (&["genvall", "envall", "q", "quiet", "v", "verbose", "print-all-exitcodes"], Meaning::Ignored(0)),
    (&["report-bindings", "display-map", "display-allocation", "print-rank-map"], Meaning::Ignored(0)),
    (&["prefix", "launcher", "bootstrap", "rmk", "display", "tune", "membind"], Meaning::Ignored(1)),
];

/// A command line taken apart.
#[derive(Default)]
pub(super) struct Translation {
    /// Our own flags, for the whole job.
    pub flags: Vec<OsString>,
    pub programs: Vec<Program>,
    words: VecDeque<OsString>,
    current: Program,
    has_read_file: bool,
}

/// Reads `FLAGS PROGRAM ARGS [: FLAGS PROGRAM ARGS]...`, or what follows a `first` program that is already read.
pub(super) fn translate(first: Option<Program>, words: Vec<OsString>) -> Result<Translation> {
    let mut state = Translation { words: words.into(), current: first.unwrap_or_default(), ..Translation::default() };
    while let Some(word) = state.words.pop_front() {
        let reads_flags = state.current.command.is_empty();
        match word.to_str() {
            Some(":") => state.end_program()?,
            Some("--") if reads_flags => state.current.command.extend(state.words.pop_front()),
            Some(flag) if reads_flags && flag.starts_with('-') => state.flag(flag)?,
            _ => state.current.command.push(word),
        }
    }
    if !state.programs.is_empty() || !state.current.command.is_empty() {
        state.end_program()?;
    }
    Ok(state)
}

impl Translation {
    fn end_program(&mut self) -> Result<()> {
        if self.current.command.is_empty() {
            return Err(Error::usage("a lone ':' separates programs, and one side of it names none"));
        }
        self.programs.push(std::mem::take(&mut self.current));
        Ok(())
    }

    fn flag(&mut self, word: &str) -> Result<()> {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let name = flag.strip_prefix("--").unwrap_or(&flag[1..]);
        if let Some(count) = flag.strip_prefix("-n").filter(|count| count.parse::<u32>().is_ok()) {
            self.words.push_front(count.into());
            return self.flag("-n");
        }
        attached.into_iter().for_each(|value| self.words.push_front(value.into()));
        let unread = self.words.len();
        match SPELLINGS.iter().find(|(names, _)| names.contains(&name)) {
            Some(&(_, meaning)) => self.apply(meaning, flag)?,
            None => self.own_flag(flag, name)?,
        }
        if attached.is_some() && self.words.len() == unread {
            return Err(Error::usage(format!("{flag} takes no value")));
        }
        Ok(())
    }

    fn own_flag(&mut self, flag: &str, name: &str) -> Result<()> {
        let ours = JobOptions::augment_args(clap::Command::new("mpiexec"));
        let Some(argument) = ours.get_arguments().find(|argument| argument.get_long() == Some(name)) else {
            return Err(Error::usage(format!("unknown option {flag}; --help lists the options")));
        };
        if argument.get_action().takes_values() {
            return self.value(flag).map(|value| self.pass(&format!("--{name}"), value));
        }
        self.flags.push(format!("--{name}").into());
        Ok(())
    }

    fn apply(&mut self, meaning: Meaning, flag: &str) -> Result<()> {
        match meaning {
            Meaning::Ranks => {
                let count = self.text(flag)?;
                let invalid = |why| Error::usage(format!("invalid value '{count}' for {flag}: {why}"));
                self.current.ranks = Some(parse_ranks(&count).map_err(invalid)?);
            }
            Meaning::Hosts => {
                let list = self.text(flag)?;
                self.current.hosts.push(list);
            }
            Meaning::Directory => self.current.directory = Some(self.value(flag)?.into()),
            Meaning::Export if self.programs.is_empty() => self.value(flag).map(|value| self.pass("--env", value))?,
            Meaning::Export => {
                let variable = Variable::parse(self.value(flag)?).map_err(Error::usage)?;
                self.current.environment.push(variable);
            }
            Meaning::ProgramVariable => {
                let variable = Variable::parse(self.assignment(flag)?).map_err(Error::usage)?;
                self.current.environment.push(variable);
            }
            Meaning::JobVariable => self.assignment(flag).map(|value| self.pass("--env", value))?,
            Meaning::VariableList => self.text(flag)?.split(',').for_each(|name| self.pass("--env", name)),
            Meaning::MapBy => self.map_by(flag)?,
            Meaning::BindTo => {
                let unbound = self.text(flag)?.starts_with("none");
                self.flags.extend(unbound.then(|| "--no-bind".into()));
            }
            Meaning::Output => self.output(flag)?,
            Meaning::OutputFolder => self.text(flag).map(|folder| self.output_folder(&folder))?,
            Meaning::Parameter => {
                let (name, value) = (self.text(flag)?, self.value(flag)?);
                if ["plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent"].contains(&name.as_str()) {
                    self.pass("--remote-shell", value);
                }
            }
            Meaning::ProgramFile => self.program_file(flag)?,
            Meaning::Renamed(ours) => self.value(flag).map(|value| self.pass(ours, value))?,
            Meaning::Means(ours) => self.flags.push(ours.into()),
            Meaning::Ignored(values) => (0..values).try_for_each(|_| self.value(flag).map(drop))?,
        }
        Ok(())
    }

    fn map_by(&mut self, flag: &str) -> Result<()> {
        let policy = self.text(flag)?.to_ascii_lowercase();
        match policy.split(':').collect::<Vec<_>>()[..] {
            ["node", ..] => self.pass("--placement", "round-robin"),
            ["ppr", count, "node", ..] => self.pass("--per-host", count),
            ["ppr" | "seq" | "rankfile", ..] => {
                return Err(Error::usage(format!("{flag} {policy} is not supported; use ppr:N:node or a hostfile")));
            }
            // Whatever is smaller than a node only orders the ranks within a host.
            _ => {}
        }
        Ok(())
    }

    /// Open MPI's list of directives, or our own file name.
    fn output(&mut self, flag: &str) -> Result<()> {
        let value = self.text(flag)?;
        for directive in value.split(',').map(|directive| directive.split(':').next().unwrap_or_default()) {
            let (name, path) = directive.split_once('=').unwrap_or((directive, ""));
            match name.to_ascii_lowercase().as_str() {
                "tag" | "tag-detailed" | "tag-fullname" | "rank" => self.flags.push("--label".into()),
                "dir" | "directory" => self.output_folder(path),
                "file" => self.pass("--output", format!("{path}.%r")),
                "timestamp" | "merge" | "merge-stderr-to-stdout" | "raw" | "xml" => {}
                _ => {
                    self.pass("--output", value.as_str());
                    break;
                }
            }
        }
        Ok(())
    }

    fn output_folder(&mut self, folder: &str) {
        self.pass("--output", format!("{folder}/1/rank.%r/stdout"));
        self.pass("--error", format!("{folder}/1/rank.%r/stderr"));
    }

    /// Each line of the file is one program with its flags.
    fn program_file(&mut self, flag: &str) -> Result<()> {
        let path = self.text(flag)?;
        if std::mem::replace(&mut self.has_read_file, true) {
            return Err(Error::usage(format!("{flag} may be given only once")));
        }
        let text = fs::read_to_string(&path).context(format_args!("cannot read {path}"))?;
        let mut lines = Vec::new();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let unclosed = || Error::usage(format!("{path}, line {}: a quotation is not closed", index + 1));
            lines.extend(Some(shlex::split(line).ok_or_else(unclosed)?).filter(|words| !words.is_empty()));
        }
        self.words.extend(lines.join(&":".to_owned()).into_iter().map(OsString::from));
        Ok(())
    }

    fn pass(&mut self, flag: &str, value: impl Into<OsString>) {
        let mut word = OsString::from(format!("{flag}="));
        word.push(value.into());
        self.flags.push(word);
    }

    fn value(&mut self, flag: &str) -> Result<OsString> {
        self.words.pop_front().ok_or_else(|| Error::usage(format!("{flag} needs a value")))
    }

    fn text(&mut self, flag: &str) -> Result<String> {
        self.value(flag)?.into_string().map_err(|_| Error::usage(format!("the value of {flag} is not valid UTF-8")))
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn assignment(&mut self, flag: &str) -> Result<OsString> {
        let mut assignment = self.value(flag)?;
        if !assignment.as_encoded_bytes().contains(&b'=') {
            assignment.push("=");
            assignment.push(self.value(flag)?);
        }
        Ok(assignment)
    }
}

//! The command lines of Open MPI's, MPICH's and Intel's launchers, translated into ours.

mod intel;
mod special;
mod table;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};

use clap::Args;

use table::{Effect, Row, Section};
pub(crate) use variables::with_cluster_variables;
pub(super) use variables::with_variables;

use super::ForeignOptions;
use super::options::JobOptions;
use crate::job::Program;
use crate::{Error, Result};

/// Spellings that ringmesh has in common with Open MPI, and that Hydra's users do not write.
const WHOLE_HOST_FLAGS: [&str; 4] = ["-H", "--host", "--hostfile", "--machinefile"];
/// Open MPI takes these for one program. Here they hold for the whole job.
const PLACEMENT_FLAGS: [&str; 6] = ["--map-by", "--rank-by", "--bind-to", "--cpu-set", "--per-host", "--rankfile"];

/// A command line taken apart.
#[derive(Default)]
pub(super) struct Translation {
    /// Our own flags, for the whole job.
    pub flags: Vec<OsString>,
    pub foreign: ForeignOptions,
    pub programs: Vec<Program>,
    /// The first flag that is for the whole job, as it was typed.
    pub first_job_flag: Option<String>,
    words: VecDeque<OsString>,
    current: Program,
    has_read_file: bool,
    has_hostfile: bool,
    intel: intel::Pinning,
}

/// Reads `FLAGS PROGRAM ARGS [: FLAGS PROGRAM ARGS]...`, or what follows a `first` program that is already read.
pub(super) fn translate(first: Option<Program>, words: Vec<OsString>) -> Result<Translation> {
    Translation { words: words.into(), current: first.unwrap_or_default(), ..Translation::default() }.read_all()
}

impl Translation {
    fn read_all(mut self) -> Result<Translation> {
        while let Some(word) = self.words.pop_front() {
            let reads_flags = self.current.command.is_empty();
            match word.to_str() {
                Some(":") => self.end_program()?,
                Some("--") if reads_flags => self.current.command.extend(self.words.pop_front()),
                Some(flag) if reads_flags && flag.starts_with('-') => self.typed_flag(flag)?,
                _ => self.current.command.push(word),
            }
        }
        if !self.programs.is_empty() || !self.current.command.is_empty() {
            self.end_program()?;
        }
        self.apply_pinning();
        Ok(self)
    }

    fn end_program(&mut self) -> Result<()> {
        if self.current.command.is_empty() {
            return Err(Error::usage("a lone ':' separates programs, and one side of it names none"));
        }
        self.programs.push(std::mem::take(&mut self.current));
        Ok(())
    }

    fn typed_flag(&mut self, word: &str) -> Result<()> {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let name = flag.strip_prefix("--").unwrap_or(&flag[1..]);
        if let Some(count) = flag.strip_prefix("-n").filter(|count| count.parse::<u32>().is_ok()) {
            self.words.push_front(count.into());
            return self.typed_flag("-n");
        }
        let row = Section::Flags.find(name);
        let is_ours_too = ["timeout", "output", "stdin"].contains(&name);
        self.foreign.is_open_mpi |= flag == "--map-by" || row.is_some_and(Row::is_only_open_mpis) && !is_ours_too;
        self.foreign.merges_hosts |= WHOLE_HOST_FLAGS.contains(&flag);
        if !row.is_some_and(|row| ["n", "host", "wdir", "env", "x"].contains(&row.first_name())) {
            self.first_job_flag.get_or_insert_with(|| flag.to_owned());
        }

        let places = |row: Row| PLACEMENT_FLAGS.iter().any(|ours| row.effect.stands_for(ours));
        if !self.programs.is_empty() && row.is_some_and(places) {
            self.ignore(format!("the ':' before {flag} (which holds for the whole job)"));
        }

        attached.into_iter().for_each(|value| self.words.push_front(value.into()));
        let unread = self.words.len();
        match row {
            Some(row) => self.apply(row, flag)?,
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

    /// `flag` is how the user spelled it.
    fn apply(&mut self, row: Row, flag: &str) -> Result<()> {
        if row.effect == Effect::Special {
            return self.special(row.first_name(), flag);
        }
        let values: Vec<OsString> = row.values().map(|_| self.value(flag)).collect::<Result<_>>()?;
        match row.effect {
            Effect::SameAs(words) => return self.substitute(words, row.values().zip(&values).next(), flag),
            Effect::Ignored => self.ignore(flag),
            Effect::NotNeeded | Effect::Special => {}
        }
        Ok(())
    }

    /// Does what a flag and its value from the table say. With two dashes it is ours; with one, another row's.
    fn substitute(&mut self, words: &str, value: Option<(&str, &OsString)>, spelling: &str) -> Result<()> {
        let (flag, pattern) = words.split_once(' ').map_or((words, None), |(flag, pattern)| (flag, Some(pattern)));
        let argument =
            pattern.map(|pattern| match value.and_then(|(name, value)| Some((pattern.split_once(name)?, value))) {
                Some(((before, after), value)) => [OsStr::new(before), value, OsStr::new(after)].join(OsStr::new("")),
                None => pattern.into(),
            });
        match (Section::Flags.find(&flag[1..]), argument) {
            (Some(row), argument) => {
                argument.into_iter().for_each(|argument| self.words.push_front(argument));
                return self.apply(row, spelling);
            }
            (None, Some(argument)) => self.pass(flag, argument),
            (None, None) => self.flags.push(flag.into()),
        }
        Ok(())
    }

    /// Notes that something has no effect.
    fn ignore(&mut self, what: impl Into<String>) {
        self.foreign.ignored.push(what.into());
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

    fn parsed<T>(&mut self, flag: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        let text = self.text(flag)?;
        parse(&text).map_err(|why| Error::usage(format!("invalid value '{text}' for {flag}: {why}")))
    }
}

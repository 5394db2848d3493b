//! The flags that are more than another spelling of one of ours.
//!
//! Variables are applied after flags, so where both set one of the `ForeignOptions`, the first value stands.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Translation;
use crate::cli::StarterChoice;
use crate::cli::options::{Variable, parse_ranks};
use crate::hosts::{self, MAX_RANKS, Scheduler};
use crate::placement::complete;
use crate::{Error, RankSet, Result};

impl Translation {
    /// `name` is the first of its row, and `flag` the user's spelling.
    pub(super) fn special(&mut self, name: &str, flag: &str) -> Result<()> {
        match name {
            "n" => self.current.ranks = Some(self.parsed(flag, parse_ranks)?),
            "host" => self.text(flag).map(|list| self.current.hosts.push(list))?,
            "wdir" => self.current.directory = Some(self.value(flag)?.into()),
            "path" => self.foreign.search_path = Some(self.value(flag)?),
            "configfile" => self.program_file(flag)?,
            "initial-errhandler" => self.needless_if(flag, &["mpi_errors_are_fatal", "abort", "fatal"])?,
            "memory-alloc-kinds" => self.needless_if(flag, &["mpi", "system"])?,
            "membind" => self.needless_if(flag, &["none", "firsttouch"])?,
            "exec-agent" => self.foreign.wrapper = self.parsed(flag, words)?,
            "s" if self.next_is::<RankSet>() => self.value(flag).map(|ranks| self.pass("--stdin", ranks))?,
            "s" => self.flags.push("--copy".into()),
            "gdb" if self.next_is::<u32>() => self.value(flag).map(|rank| self.pass("--gdb", rank))?,
            "gdb" => self.pass("--gdb", "0"),
            "timeout" => {
                self.foreign.names_timeout = true;
                self.value(flag).map(|seconds| self.pass("--timeout", seconds))?;
            }
            "with-ft" => match self.text(flag)?.to_ascii_lowercase().as_str() {
                "no" | "false" | "0" => {}
                _ => self.flags.push("--keep-going".into()),
            },
            "get-stack-traces" => self.foreign.stacks_at_time_limit = true,
            "runtime-options" => self.text(flag)?.split(',').try_for_each(|option| self.runtime_option(option))?,
            _ => return self.special_for_hosts(name, flag),
        }
        Ok(())
    }

    fn special_for_hosts(&mut self, name: &str, flag: &str) -> Result<()> {
        match name {
            "default-hostfile" => {
                self.value(flag).map(|path| _ = self.foreign.default_hostfile.get_or_insert(path.into()))?
            }
            "add-host" => self.text(flag).map(|list| self.foreign.added_hosts.push(list))?,
            "add-hostfile" => self.hostfile_as_list(flag).map(|list| self.foreign.added_hosts.push(list))?,
            "f" if self.has_hostfile && !self.programs.is_empty() => {
                self.hostfile_as_list(flag).map(|list| self.current.hosts.push(list))?
            }
            "f" => {
                self.has_hostfile = true;
                self.value(flag).map(|path| self.pass("--hostfile", path))?;
            }
            "binding" => self.text(flag).map(|policy| self.binding(&policy, flag))?,
            "rankmap" => self.foreign.rank_map = self.parsed(flag, rank_map)?,
            "order-nodes" => {
                let order = |text: &str| {
                    complete(text, &["ascending", "descending"]).ok_or("it must be ascending or descending".to_owned())
                };
                self.foreign.sorts_descending = Some(self.parsed(flag, order)? == "descending");
            }
            "gpus-per-proc" | "usize" if !self.next_is::<u32>() => self.needless_if(flag, &["auto", "system"])?,
            "gpus-per-proc" => {
                self.foreign.gpus_per_rank = Some(
                    self.parsed(flag, |count| count.parse::<u8>().map_err(|_| "it must be from 0 to 255".to_owned()))?
                        .into(),
                )
            }
            "usize" => self.parsed(flag, parse_ranks).map(|size| _ = self.foreign.universe_size.get_or_insert(size))?,
            "launcher" => {
                let name = self.text(flag)?;
                let choice = match name.as_str() {
                    "ssh" => Some(StarterChoice::Ssh),
                    // Open MPI's component of that name runs ssh.
                    "rsh" => Some(if flag.contains("MCA") || flag.contains("mca") {
                        StarterChoice::Ssh
                    } else {
                        StarterChoice::Rsh
                    }),
                    "fork" => Some(StarterChoice::Fork),
                    _ => Scheduler::from_name(&name).filter(|&it| it != Scheduler::Other).map(StarterChoice::Scheduler),
                };
                self.foreign.ignored.extend(choice.is_none().then(|| format!("{flag} {name}")));
                self.foreign.starter = self.foreign.starter.or(choice);
            }
            "bootstrap-exec-args" => {
                self.parsed(flag, words).map(|words| self.foreign.remote_shell_arguments.extend(words))?
            }
            "enable-x" => self.foreign.remote_shell_arguments.push("-X".to_owned()),
            "rmk" => {
                match (self.text(flag)?.as_str(), self.foreign.scheduler.is_some() || self.foreign.ignores_scheduler) {
                    (_, true) => {}
                    ("user", _) => self.foreign.ignores_scheduler = true,
                    (name, _) => match Scheduler::from_name(name) {
                        None => self.ignore(format!("{flag} {name}")),
                        scheduler => self.foreign.scheduler = scheduler,
                    },
                }
            }
            _ => return self.special_for_environment(name, flag),
        }
        Ok(())
    }

    fn special_for_environment(&mut self, name: &str, flag: &str) -> Result<()> {
        match name {
            "env" => {
                let variable = Variable::parse(self.assignment(flag)?).map_err(Error::usage)?;
                self.current.environment.push(variable);
            }
            "genv" => self.assignment(flag).map(|assignment| self.pass("--env", assignment))?,
            "x" => self.value(flag).and_then(|variable| self.export(variable))?,
            "unset-env" => self.value(flag).map(|name| self.foreign.unset.extend(matching(name)))?,
            "genvexcl" => {
                self.text(flag).map(|names| self.foreign.unset.extend(names.split(',').map(OsString::from)))?
            }
            "prepend-env" | "append-env" => {
                let (variable, added) = (self.text(flag)?, self.value(flag)?);
                let (variable, separator) =
                    variable.strip_suffix(']').and_then(|it| it.split_once('[')).unwrap_or((&variable, ":"));
                let mut parts = Vec::from_iter(env::var_os(variable).filter(|value| !value.is_empty()));
                parts.insert(if name == "prepend-env" { 0 } else { parts.len() }, added);
                self.export([variable.into(), parts.join(OsStr::new(separator))].join(OsStr::new("=")))?;
            }
            "genvlist" => {
                self.text(flag)?.split(',').for_each(|name| self.pass("--env", name));
                self.foreign.withholds_environment = true;
            }
            "envlist" => {
                for name in self.text(flag)?.split(',') {
                    self.current.environment.push(Variable::parse(name.into()).map_err(Error::usage)?);
                }
                self.current.withholds_environment = true;
            }
            "envnone" => self.current.withholds_environment = true,
            "genvnone" => self.foreign.withholds_environment = true,
            "mca" => {
                let (name, value) = (self.text(flag)?, self.value(flag)?);
                self.foreign.parameters.push((name, value));
            }
            _ => return self.special_for_output(name, flag),
        }
        Ok(())
    }

    fn special_for_output(&mut self, name: &str, flag: &str) -> Result<()> {
        match name {
            "prepend-pattern" => self.foreign.label_pattern = Some(self.text(flag)?),
            "tag-output" => self.output("tag"),
            "timestamp-output" => self.output("timestamp"),
            "merge-stderr-to-stdout" => self.output("merge"),
            "output" => self.text(flag).map(|list| self.output(&list))?,
            "output-filename" => {
                self.text(flag).map(|folder| self.output_files(&folder, ["/1/rank.%r/stdout", "/1/rank.%r/stderr"]))?
            }
            "output-from" => self.foreign.shown_ranks = Some(self.parsed(flag, str::parse)?),
            "print-all-exitcodes" => self.foreign.prints_exit_codes = true,
            "display-map" => self.foreign.shows_map = true,
            "display-allocation" => self.foreign.shows_hosts = true,
            "display" => self.text(flag)?.split(',').for_each(|item| self.display(item)),
            "report-pid" => self.foreign.pid_channel = Some(self.value(flag)?),
            "q" => self.foreign.is_quiet = true,
            _ => return Err(Error::usage(format!("unknown option {flag}"))),
        }
        Ok(())
    }

    fn hostfile_as_list(&mut self, flag: &str) -> Result<String> {
        let path = self.text(flag)?;
        let entries = hosts::hostfile_entries(&path, &hosts::read(Path::new(&path))?)?;
        Ok(Vec::from_iter(entries.iter().map(hosts::Entry::listed)).join(","))
    }

    /// For the whole job, unless it comes after a colon.
    pub(super) fn export(&mut self, variable: OsString) -> Result<()> {
        for variable in matching(variable) {
            match self.programs.is_empty() {
                true => self.pass("--env", variable),
                false => self.current.environment.push(Variable::parse(variable).map_err(Error::usage)?),
            }
        }
        Ok(())
    }

    /// Takes a list, of which only the `usual` items are what happens anyway.
    fn needless_if(&mut self, flag: &str, usual: &[&str]) -> Result<()> {
        let list = self.text(flag)?;
        if !list.split(',').all(|item| usual.iter().any(|usual| item.eq_ignore_ascii_case(usual))) {
            self.ignore(format!("{flag} {list}"));
        }
        Ok(())
    }

    fn next_is<T: std::str::FromStr>(&self) -> bool {
        self.words.front().and_then(|word| word.to_str()).is_some_and(|word| word.parse::<T>().is_ok())
    }

    fn runtime_option(&mut self, option: &str) -> Result<()> {
        let (name, value) = option.split_once('=').unwrap_or((option, "true"));
        let names = [
            "donotlaunch",
            "recoverable",
            "timeout",
            "spawn-timeout",
            "exec-agent",
            "get-stack-traces",
            "report-state-on-timeout",
            "fwd-environment",
            "error-nonzero-status",
            "aggregate-help-messages",
        ];
        match (complete(name, &names), super::variables::is_on(value)) {
            (Some("timeout"), _) => self.pass("--time-limit", value),
            (Some("spawn-timeout"), _) => self.pass("--join-timeout", value),
            (Some("exec-agent"), _) => self.foreign.wrapper = words(value).map_err(Error::usage)?,
            (Some("donotlaunch"), true) => self.flags.push("--dry-run".into()),
            (Some("recoverable"), true) => self.flags.push("--keep-going".into()),
            (Some("get-stack-traces"), is_on) => self.foreign.stacks_at_time_limit = is_on,
            (Some("fwd-environment"), is_on) => self.foreign.withholds_environment = !is_on,
            (Some("donotlaunch" | "recoverable"), false) | (Some(_), true) => {}
            _ => self.ignore(format!("--runtime-options {option}")),
        }
        Ok(())
    }

    fn display(&mut self, item: &str) {
        match complete(item.split(':').next().unwrap_or_default(), &["map", "map-devel", "allocation", "bindings"]) {
            Some("allocation") => self.foreign.shows_hosts = true,
            Some("bindings") => self.flags.push("--report-bindings".into()),
            Some(_) => self.foreign.shows_map = true,
            None => self.ignore(format!("--display {item}")),
        }
    }

    /// Open MPI's list of directives, or our own file name.
    fn output(&mut self, list: &str) {
        for directive in list.split(',') {
            let (name, path) =
                directive.split_once('=').unwrap_or((directive.split(':').next().unwrap_or_default(), ""));
            match name.to_ascii_lowercase().as_str() {
                "tag" | "tag-fullname" => self.foreign.tag = Some("[1,%r]"),
                "tag-detailed" => self.foreign.tag = Some("[1,%r][%h]"),
                "rank" => self.foreign.tag = Some("[%r]"),
                "timestamp" => self.foreign.has_timestamps = true,
                "merge" | "merge-stderr-to-stdout" => self.foreign.merges_stderr = true,
                "dir" | "directory" => self.output_files(path, ["/1/rank.%r/stdout", "/1/rank.%r/stderr"]),
                "file" => self.output_files(path, [".%r"; 2]),
                "raw" | "xml" => self.ignore(format!("--output {name}")),
                _ => return self.pass("--output", list),
            }
        }
    }

    fn output_files(&mut self, path: &str, endings: [&str; 2]) {
        let (path, qualifiers) = path.split_once(':').unwrap_or((path, ""));
        self.foreign.copies_output = !qualifiers.to_ascii_lowercase().contains("nocopy");
        self.pass("--output", format!("{path}{}", endings[0]));
        self.pass("--error", format!("{path}{}", endings[1]));
    }

    /// Each line of the file is one program with its flags. A line of flags alone goes with the next.
    fn program_file(&mut self, flag: &str) -> Result<()> {
        let path = self.text(flag)?;
        if std::mem::replace(&mut self.has_read_file, true) {
            return Err(Error::usage(format!("{flag} may be given only once")));
        }
        let text = hosts::decode(&hosts::read(Path::new(&path))?).replace("\r\n", "\n");
        let (mut programs, mut line) = (Vec::<Vec<String>>::new(), String::new());
        for (number, piece) in (1..).zip(text.split(['\n', '\r']).chain([""])) {
            let continued = piece.trim_end().strip_suffix('\\').filter(|_| !piece.trim_start().starts_with('#'));
            line.extend([continued.unwrap_or(piece), " "]);
            if continued.is_none() {
                let split = words(&std::mem::take(&mut line))
                    .map_err(|why| Error::usage(format!("{path}, line {number}: {why}")))?;
                match programs.last_mut().filter(|last| !names_program(last)) {
                    Some(flags) => flags.extend(split),
                    None => programs.push(split),
                }
            }
        }
        programs.retain(|words| !words.is_empty());
        if programs.is_empty() && self.words.is_empty() && self.programs.is_empty() {
            return Err(Error::usage(format!("{path} names no program")));
        }
        self.words.extend(programs.join(&":".to_owned()).into_iter().map(OsString::from));
        Ok(())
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

/// Whether these words end with a program, and not with flags or a colon. A mistake in them is reported later.
fn names_program(words: &[String]) -> bool {
    let trial =
        Translation { has_read_file: true, words: words.iter().map(OsString::from).collect(), ..Default::default() };
    words.last().is_some_and(|last| last != ":") && trial.read_all().map_or(true, |read| !read.programs.is_empty())
}

fn words(text: &str) -> Result<Vec<String>, String> {
    shlex::split(text).ok_or_else(|| "a quotation is not closed".to_owned())
}

/// The variables that `NAME*` stands for, or else the word itself.
fn matching(word: OsString) -> Vec<OsString> {
    match word.to_str().and_then(|word| word.strip_suffix('*')).filter(|start| !start.contains('=')) {
        Some(start) => {
            env::vars_os().map(|(name, _)| name).filter(|name| name.to_string_lossy().starts_with(start)).collect()
        }
        None => vec![word],
    }
}

/// `0,0,1`, or blocks of `(first host,hosts,ranks on each)` as in `PMI_process_mapping`.
fn rank_map(text: &str) -> Result<Vec<usize>, String> {
    let wrong = || "it must be a list of hosts' numbers, or (vector,(FIRST,HOSTS,RANKS),...)".to_owned();
    let numbers = text.split([',', '(', ')', ' ']).filter(|word| !word.is_empty() && *word != "vector");
    let numbers: Vec<usize> =
        numbers.map(|word| word.parse::<u32>().map(|it| it as usize).map_err(|_| wrong())).collect::<Result<_, _>>()?;
    let hosts: Vec<usize> = match numbers.as_chunks() {
        _ if !text.contains('(') => numbers,
        (blocks, []) if blocks.iter().all(|&[_, _, each]| each > 0) => {
            let block = |&[first, count, each]: &[usize; 3]| {
                (first..first + count).flat_map(move |host| std::iter::repeat_n(host, each))
            };
            blocks.iter().flat_map(block).take(MAX_RANKS as usize).collect()
        }
        _ => Vec::new(),
    };
    if hosts.is_empty() { Err(wrong()) } else { Ok(hosts) }
}

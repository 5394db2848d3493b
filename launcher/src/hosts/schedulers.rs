//! The allocation that a scheduler has given us: its hosts, and its own way to start a process on one.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use super::hostfile::{hostfile_entries, list_entries, text_lines};
use super::{Entry, read, slurm, variable};
use crate::tree::{SchedulerTool, SlurmShare};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scheduler {
    Slurm,
    Pbs,
    GridEngine,
    Lsf,
    /// One that only gives a file of hosts: Cobalt, LoadLeveler or OAR.
    Other,
}

pub(super) struct Allocation {
    pub scheduler: Scheduler,
    pub entries: Vec<Entry>,
    /// Under Slurm, by host.
    pub shares: HashMap<String, SlurmShare>,
}

impl Scheduler {
    const ALL: [Scheduler; 5] =
        [Scheduler::Slurm, Scheduler::Pbs, Scheduler::GridEngine, Scheduler::Lsf, Scheduler::Other];

    /// Reads Hydra's names for a scheduler or its starter.
    pub(crate) fn from_name(name: &str) -> Option<Scheduler> {
        Some(match name {
            "slurm" | "srun" => Scheduler::Slurm,
            "pbs" | "pbsdsh" | "tm" => Scheduler::Pbs,
            "sge" | "qrsh" => Scheduler::GridEngine,
            "lsf" | "blaunch" => Scheduler::Lsf,
            "cobalt" | "ll" => Scheduler::Other,
            _ => return None,
        })
    }

    /// Its starter and where that is installed, or else the one that it should have.
    pub(super) fn tool(self) -> Option<(SchedulerTool, Option<PathBuf>)> {
        let folder = |name: &str, below: &str| variable(name).map(|root| Path::new(&root).join(below));
        let (tools, folder): (&[SchedulerTool], _) = match self {
            Scheduler::Slurm => (&[SchedulerTool::Srun(SlurmShare { group: None, gpus: None })], None),
            Scheduler::Pbs => (&[SchedulerTool::PbsTmrsh, SchedulerTool::Pbsdsh], folder("PBS_EXEC", "bin")),
            Scheduler::GridEngine => {
                (&[SchedulerTool::Qrsh], folder("SGE_ROOT", &format!("bin/{}", variable("ARC").unwrap_or_default())))
            }
            Scheduler::Lsf => (&[SchedulerTool::Blaunch], folder("LSF_BINDIR", "")),
            Scheduler::Other => return None,
        };
        let search_path = env::var_os("PATH").unwrap_or_default();
        let folders = Vec::from_iter(folder.into_iter().chain(env::split_paths(&search_path)));
        let find =
            |tool: &SchedulerTool| folders.iter().map(|folder| folder.join(tool.name())).find(|path| path.is_file());
        tools.iter().find_map(|tool| Some((*tool, Some(find(tool)?)))).or(Some((tools[0], None)))
    }

    fn allocation(self) -> Result<Option<Allocation>> {
        let entries = match self {
            Scheduler::Slurm => return slurm::current_allocation(),
            Scheduler::Pbs => from_file(&["PBS_NODEFILE"], hostfile_entries)?,
            Scheduler::GridEngine => from_file(&["PE_HOSTFILE"], grid_engine_entries)?,
            Scheduler::Lsf => lsf_entries()?,
            Scheduler::Other => from_file(&["COBALT_NODEFILE", "LOADL_HOSTFILE", "OAR_NODEFILE"], hostfile_entries)?,
        };
        Ok(entries.map(|entries| Allocation { scheduler: self, entries, shares: HashMap::new() }))
    }
}

/// That of the `preferred` scheduler, or else of the first whose variables are set.
pub(super) fn current_allocation(preferred: Option<Scheduler>) -> Result<Option<Allocation>> {
    preferred.into_iter().chain(Scheduler::ALL).find_map(|scheduler| scheduler.allocation().transpose()).transpose()
}

/// Reads the file that the first of these variables names. A line is one slot unless it says otherwise.
fn from_file(names: &[&str], parse: fn(&str, &[u8]) -> Result<Vec<Entry>>) -> Result<Option<Vec<Entry>>> {
    let Some((name, path)) = names.iter().find_map(|name| Some((name, variable(name)?))) else { return Ok(None) };
    let entries = read(Path::new(&path)).and_then(|contents| parse(&path, &contents));
    let entries = entries.map_err(|error| Error::usage(format!("{error} (named by {name})")))?;
    Ok(Some(entries.into_iter().map(Entry::with_a_slot).collect()))
}

/// Each line is a host, its slots, a queue and a range of processors.
fn grid_engine_entries(file_name: &str, contents: &[u8]) -> Result<Vec<Entry>> {
    let mut text = String::new();
    for (number, line) in text_lines(contents) {
        text.extend(std::iter::repeat_n('\n', number - 1 - text.matches('\n').count()));
        text += &line.split_whitespace().take(2).collect::<Vec<_>>().join(" slots=");
    }
    hostfile_entries(file_name, text.as_bytes())
}

/// A rank file is the user's own order. The variables are dropped by LSF when they grow too long.
fn lsf_entries() -> Result<Option<Vec<Entry>>> {
    if variable("LSB_DJOB_RANKFILE").is_some_and(|path| Path::new(&path).exists()) {
        return from_file(&["LSB_DJOB_RANKFILE"], hostfile_entries);
    }
    let words = |name| variable(name).map(|text| Vec::from_iter(text.split_whitespace().map(str::to_owned)));
    let (name, list) = match (words("LSB_MCPU_HOSTS"), variable("LSB_DJOB_HOSTFILE"), words("LSB_HOSTS")) {
        (Some(pairs), ..) => (
            "LSB_MCPU_HOSTS",
            Vec::from_iter(pairs.chunks(2).map(|pair| format!("{}:{}", pair[0], pair[1..].concat()))),
        ),
        (None, None, Some(names)) => ("LSB_HOSTS", Vec::from_iter(names.iter().map(|name| format!("{name}:1")))),
        _ => return from_file(&["LSB_DJOB_HOSTFILE", "LSB_DJOB_RANKFILE"], hostfile_entries),
    };
    list_entries(&list.join(",")).map(Some).map_err(|error| Error::usage(format!("{name}: {error}")))
}

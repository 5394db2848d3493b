//! The environment of a rank.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;

use ringmesh_bootstrap::control::{AGENT_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};

use super::local_world::LocalWorld;
use crate::environment::{describes_login, describes_task, is_ours};
use crate::link::{Invocation, World};
use crate::tree::{Access, SchedulerTool};

/// The names of a rank's number and of the count, in its world and then on its host, as each launcher has them.
type Names = [&'static str; 4];

const FOR_ALL: [Names; 3] = [
    [RANK_VARIABLE, SIZE_VARIABLE, "RINGMESH_LOCAL_RANK", "RINGMESH_LOCAL_SIZE"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"],
];
const FOR_TORCH: Names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"];

const GPUS: &str = "CUDA_VISIBLE_DEVICES";

/// With these of an outer job, a PMI client would not use our connection.
const OF_ANOTHER_PMI_SERVER: [&str; 4] = ["PMI_PORT", "PMI_ID", "PMI_JOBID", "PMI_SPAWNED"];

pub(super) struct Variables(BTreeMap<OsString, OsString>);

impl Variables {
    /// The agent's own, under the launcher's, under those that the options set.
    pub(super) fn inherited(world: &World, invocation: &Invocation, access: Access) -> Variables {
        let mut variables: BTreeMap<_, _> = env::vars_os().collect();
        for (name, value) in &world.launcher_environment {
            let applies = match access {
                Access::Local => false,
                _ if describes_login(name) || invocation.withholds_environment && !is_ours(name) => false,
                Access::Scheduler(_) => !describes_task(name) || is_job_request(name, &variables),
                Access::RemoteShell => true,
            };
            if applies {
                variables.insert(name.clone(), value.clone());
            }
        }
        variables
            .retain(|name, _| !OF_ANOTHER_PMI_SERVER.iter().any(|other| name == other) && !world.unset.contains(name));
        variables.extend(world.environment.iter().chain(&invocation.environment).cloned());
        Variables(variables)
    }

    /// Adds who the rank is, and how it joins its job.
    pub(super) fn describe_rank(&mut self, world: &LocalWorld, local_rank: usize, access: Access, pmi: RawFd) {
        let (rank, size) = (world.assignment.ranks[local_rank].0 as usize, world.spec.welcome.size as usize);
        let (host_index, for_torch) = (world.assignment.host_index as usize, world.spec.sets_torch_variables);
        let mut numbers = vec![("OMPI_COMM_WORLD_NODE_RANK", local_rank), ("PMI_FD", pmi as usize)];
        for names in FOR_ALL.into_iter().chain(for_torch.then_some(FOR_TORCH)) {
            numbers.extend(names.into_iter().zip([rank, size, local_rank, world.local_size()]));
        }
        numbers.push(("OMPI_UNIVERSE_SIZE", size.max(world.spec.welcome.world.slots as usize)));
        numbers.extend(for_torch.then_some(("GROUP_RANK", host_index)));
        // Those of the agent's step would tell every rank that it is the first.
        if matches!(access, Access::Scheduler(SchedulerTool::Srun(_))) {
            numbers.extend([("SLURM_PROCID", rank), ("SLURM_LOCALID", local_rank), ("SLURM_NODEID", host_index)]);
            numbers.extend([("SLURM_NTASKS", size), ("SLURM_NPROCS", size)]);
        }
        numbers.into_iter().for_each(|(name, number)| self.set(name, number.to_string()));
        self.set(AGENT_VARIABLE, &world.socket_name);
        world.spec.gpus_per_rank.into_iter().for_each(|count| self.choose_gpus(local_rank * count, count));
    }

    /// So many from the `first` on, of those that the host shows to the job.
    fn choose_gpus(&mut self, first: usize, count: usize) {
        let visible = self.get(GPUS).map(|list| list.to_string_lossy().into_owned()).unwrap_or_default();
        let visible = Vec::from_iter(visible.split(',').filter(|gpu| !gpu.is_empty()));
        let gpu = |index: usize| {
            if visible.is_empty() { index.to_string() } else { visible[index % visible.len()].to_owned() }
        };
        self.set(GPUS, Vec::from_iter((first..first + count).map(gpu)).join(","));
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub(super) fn into_pairs(self) -> impl Iterator<Item = (OsString, OsString)> {
        self.0.into_iter()
    }
}

/// Whether it is one of the job's requests to Slurm that were kept from `srun`.
fn is_job_request(name: &OsStr, own: &BTreeMap<OsString, OsString>) -> bool {
    name.as_encoded_bytes().starts_with(b"SLURM_") && !own.contains_key(name)
}

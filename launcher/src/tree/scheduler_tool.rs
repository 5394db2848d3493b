//! The commands with which a scheduler starts a process on a host of its allocation, and accounts for it.

use std::process::Command;

use serde::{Deserialize, Serialize};

/// What `srun` would apply to our one task, were they left in its environment.
const SLURM_STEP_SHAPES: [&str; 24] = [
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_MEM_BIND",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
];

/// What `srun` must be told of one node's part in the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SlurmShare {
    /// Its component of a heterogeneous job.
    pub group: Option<u32>,
    /// Its GPUs, unless the job asked for so many on each node, which a step inherits.
    pub gpus: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SchedulerTool {
    /// Slurm's.
    Srun(SlurmShare),
    /// LSF's.
    Blaunch,
    /// Grid Engine's.
    Qrsh,
    /// That of PBS Professional and OpenPBS.
    PbsTmrsh,
    /// Torque's.
    Pbsdsh,
}

impl SchedulerTool {
    pub(crate) fn name(self) -> &'static str {
        match self {
            SchedulerTool::Srun(_) => "srun",
            SchedulerTool::Blaunch => "blaunch",
            SchedulerTool::Qrsh => "qrsh",
            SchedulerTool::PbsTmrsh => "pbs_tmrsh",
            SchedulerTool::Pbsdsh => "pbsdsh",
        }
    }

    /// PBS gives a task no input, and sends its output to the job's files.
    pub(super) fn connects_streams(self) -> bool {
        !matches!(self, SchedulerTool::PbsTmrsh | SchedulerTool::Pbsdsh)
    }

    /// Adds all that comes before the remote command.
    pub(super) fn prepare(self, command: &mut Command, host: &str) {
        match self {
            // One step of one task, which has all of the job's share of that node.
            SchedulerTool::Srun(SlurmShare { group, gpus }) => {
                command.args(["--nodes=1", "--ntasks=1", "--cpu-bind=none", "--mpi=none", "--unbuffered", "--quiet"]);
                command.args(["--job-name=ringmesh", "--export=ALL"]).arg(format!("--nodelist={host}"));
                command.args(group.map(|group| format!("--het-group={group}")));
                command
                    .args(gpus.map(|gpus| if gpus == 0 { "--gres=none".to_owned() } else { format!("--gpus={gpus}") }));
                // As variables, since older versions have neither these flags nor any need of them.
                command.env("SLURM_OVERLAP", "1").env("SLURM_WHOLE", "1");
                for name in SLURM_STEP_SHAPES {
                    command.env_remove(name);
                    group.into_iter().for_each(|group| _ = command.env_remove(format!("{name}_HET_GROUP_{group}")));
                }
            }
            SchedulerTool::Blaunch | SchedulerTool::PbsTmrsh => _ = command.arg(host),
            SchedulerTool::Qrsh => _ = command.args(["-inherit", "-V", host]),
            SchedulerTool::Pbsdsh => _ = command.args(["-h", host]),
        }
    }
}

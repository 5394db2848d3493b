//! Which of the launcher's variables hold on another host.

use std::ffi::OsStr;

/// In these lists, a name that ends with an underscore stands for all that begin with it.
const OF_THE_LOGIN: [&str; 15] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "HOST",
    "HOSTNAME",
    "KRB5CCNAME",
    "LOGNAME",
    "PMI_",
    "SHLVL",
    "SSH_",
    "TMPDIR",
    "USER",
    "XAUTHORITY",
    "XDG_RUNTIME_",
    "XDG_SESSION_",
];

const OF_THE_TASK: [&str; 13] = [
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "JOB_",
    "LSB_",
    "LSF_",
    "PBS_",
    "ROCR_VISIBLE_DEVICES",
    "SGE_",
    "SLURMD_",
    "SLURM_",
    "TMP",
    "ZE_AFFINITY_MASK",
];

/// Those of Slurm's variables that our one-task steps overwrite, and that a rank should see as the job has them.
const OF_THE_SLURM_JOB: [&str; 9] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_JOB_NAME",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NNODES",
    "SLURM_NODELIST",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_TASKS_PER_NODE",
];

/// Whether a variable describes a host or a login, and not the user's work.
pub(crate) fn describes_login(name: &OsStr) -> bool {
    name == "_" || is_in(&OF_THE_LOGIN, name)
}

/// Whether a scheduler sets this variable for each task that it starts, as with the GPUs of the task's host.
pub(crate) fn describes_task(name: &OsStr) -> bool {
    is_in(&OF_THE_TASK, name) && !is_in(&OF_THE_SLURM_JOB, name)
}

fn is_in(list: &[&str], name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    list.iter().any(|known| if known.ends_with('_') { name.starts_with(known) } else { name == *known })
}

/// Whether it is a setting of ringmesh, which remote ranks always get.
pub(crate) fn is_ours(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"RINGMESH_")
}

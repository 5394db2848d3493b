//! Tells from the environment who started this process.

use std::net::IpAddr;
use std::str::FromStr;

use super::{check_place, master, pmi};
use crate::control::{AGENT_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};
use crate::settings::{self, bad_value};
use crate::{Error, Result, Secret};

pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug)]
pub(super) enum Origin {
    Alone,
    Agent { socket: String, rank: u32 },
    Pmi(pmi::Variables),
    Pmix,
    Master(master::Variables),
}

const MASTER_VARIABLES: [&str; 4] = ["RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"];
const USE_OURS: &str = "start the program with `ringmesh run` or ringmesh's own mpiexec";

/// Variables that count a job's processes, and what to do if there is no way to meet the others.
const FOREIGN_SIZES: [(&str, &str); 6] = [
    (SIZE_VARIABLE, "pass RINGMESH_AGENT on to the program too"),
    ("OMPI_COMM_WORLD_SIZE", USE_OURS),
    ("MV2_COMM_WORLD_SIZE", USE_OURS),
    ("PMI_SIZE", USE_OURS),
    ("WORLD_SIZE", "set all of RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT"),
    ("SLURM_STEP_NUM_TASKS", "use `srun --mpi=pmi2` or `--mpi=pmix`, or `ringmesh run` inside the allocation"),
];

/// Variables of launchers that give no count.
const FOREIGN_SIGNS: [&str; 4] = ["PMIX_RANK", "PMI_PORT", "PALS_RANKID", "ALPS_APP_PE"];

pub(super) fn origin(get: Lookup<'_>) -> Result<Origin> {
    if let Some(socket) = get(AGENT_VARIABLE) {
        return Ok(Origin::Agent { socket, rank: number(get, RANK_VARIABLE)? });
    }
    let has_master = MASTER_VARIABLES.iter().all(|name| get(name).is_some());
    let is_under_torchrun = has_master && get("TORCHELASTIC_RUN_ID").is_some();
    // With both, the nearer launcher counts: torchrun is started by srun, and mpiexec inside a pod.
    if get("PMI_FD").is_some() && !is_under_torchrun {
        return pmi_variables(get).map(Origin::Pmi);
    }
    if get("PMIX_RANK").is_some() && get("PMIX_NAMESPACE").is_some() && !is_under_torchrun {
        return Ok(Origin::Pmix);
    }
    if has_master {
        let job = master_variables(get)?;
        if job.size > 1 {
            return Ok(Origin::Master(job));
        }
        if get("TORCHELASTIC_RUN_ID").is_some() {
            return Ok(Origin::Alone);
        }
    }
    refuse_foreign_launchers(get)?;
    Ok(Origin::Alone)
}

fn pmi_variables(get: Lookup<'_>) -> Result<pmi::Variables> {
    let (rank, size) = place(get, "PMI_RANK", "PMI_SIZE")?;
    let one_host = match number::<u32>(get, "MPI_LOCALNRANKS") {
        Ok(local) => local == size,
        Err(_) => get("SLURM_STEP_NUM_NODES").as_deref() == Some("1"),
    };
    Ok(pmi::Variables { descriptor: number(get, "PMI_FD")?, rank, size, one_host })
}

fn master_variables(get: Lookup<'_>) -> Result<master::Variables> {
    let (rank, size) = place(get, "RANK", "WORLD_SIZE")?;
    let text = |name| get(name).unwrap_or_default();
    let port = number(get, "MASTER_PORT").ok().filter(|&port: &u16| port > 0);
    let port = port.ok_or_else(|| bad_value("MASTER_PORT", &text("MASTER_PORT"), "a port from 1 to 65535"))?;
    let host = text("MASTER_ADDR").trim().trim_matches(['[', ']']).to_owned();
    let one_host = match number::<u32>(get, "LOCAL_WORLD_SIZE") {
        Ok(local) => local == size,
        Err(_) => host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
    };
    // Not MASTER_ADDR, which may be spelled otherwise on each host, nor the restart count, which is each agent's own.
    let secret = Secret::agreed(&[&text(settings::SECRET), &text("TORCHELASTIC_RUN_ID"), &port.to_string()]);
    let port_is_held = text("TORCHELASTIC_USE_AGENT_STORE").eq_ignore_ascii_case("true");
    Ok(master::Variables { rank, size, host, port, port_is_held, one_host, secret })
}

fn refuse_foreign_launchers(get: Lookup<'_>) -> Result<()> {
    let refuse = |name: &str, value: &str, cure: &str| {
        Err(Error::usage(format!(
            "{name}={value} says that this process is part of a larger job, but its launcher gives ringmesh no way \
             to meet the other ranks: {cure}. To run it as rank 0 of 1, unset {name}"
        )))
    };
    let mut counted = false;
    for (name, cure) in FOREIGN_SIZES {
        match get(name) {
            Some(value) if value.trim() == "1" => counted = true,
            Some(value) => return refuse(name, &value, cure),
            None => {}
        }
    }
    match FOREIGN_SIGNS.iter().find_map(|name| Some((name, get(name)?))) {
        Some((name, value)) if !counted => refuse(name, &value, USE_OURS),
        _ => Ok(()),
    }
}

fn place(get: Lookup<'_>, rank_name: &str, size_name: &str) -> Result<(u32, u32)> {
    let (rank, size) = (number(get, rank_name)?, number(get, size_name)?);
    check_place(rank, size).map_err(|error| Error::argument(format!("{rank_name} and {size_name}: {error}")))?;
    Ok((rank, size))
}

fn number<T: FromStr>(get: Lookup<'_>, name: &str) -> Result<T> {
    let value = get(name).unwrap_or_default();
    value.trim().parse().map_err(|_| bad_value(name, &value, "a whole number, 0 or more"))
}

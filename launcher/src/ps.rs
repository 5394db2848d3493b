//! `ringmesh ps`: asks the user's launchers on this host what their ranks are doing.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;
use std::{fs, thread};

use crate::error::Context;
use crate::job::{STACKS_REQUEST, STACKS_TIME, Snapshot, socket_prefix};
use crate::{Error, Result, cli};

/// A launcher answers within a fraction of this, unless it is suspended.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only this job, named by its launcher's process id
    job: Option<u32>,
    /// Print an array of jobs, each with an entry for every rank
    #[arg(long)]
    json: bool,
    /// Also show the stack of each thread, taken with eu-stack or gdb on its host
    #[arg(long)]
    stacks: bool,
}

pub(crate) fn show(options: &Options) -> Result<()> {
    let launchers = launchers(options.job)?;
    let answers: Vec<_> = thread::scope(|scope| {
        let asking: Vec<_> =
            launchers.iter().map(|(name, &job)| scope.spawn(move || (job, ask(name, options.stacks)))).collect();
        asking.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    let (mut snapshots, mut silent) = (Vec::new(), Vec::new());
    for (job, answer) in answers {
        match answer {
            Ok(snapshot) => snapshots.push(snapshot),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => silent.push(job.to_string()),
            // It has just ended, or was never ours.
            Err(_) => {}
        }
    }
    match options.job {
        Some(job) if snapshots.is_empty() && silent.is_empty() => {
            return Err(Error::new(format!("no job of yours on this host has the launcher {job}")));
        }
        _ if options.json => cli::print(&serde_json::to_string_pretty(&snapshots).context("cannot write JSON")?)?,
        _ if snapshots.is_empty() && silent.is_empty() => cli::print("No job of yours was launched from this host.")?,
        _ => cli::print(&snapshots.iter().map(describe).collect::<Vec<_>>().join("\n\n"))?,
    }
    match silent.join(", ") {
        jobs if jobs.is_empty() => Ok(()),
        jobs => Err(Error::new(format!("no answer from job {jobs}: is its launcher suspended?"))),
    }
}

/// Each launcher's socket name and process id. Abstract sockets vanish with their process, so none is stale.
fn launchers(wanted: Option<u32>) -> Result<BTreeMap<String, u32>> {
    let sockets = fs::read("/proc/net/unix").context("cannot list the sockets in /proc/net/unix")?;
    let prefix = socket_prefix();
    let launcher = |line: &str| {
        let name = line.rsplit_once(" @")?.1;
        let job = name.strip_prefix(&prefix)?.split('.').next()?.parse().ok()?;
        wanted.is_none_or(|wanted| wanted == job).then(|| (name.to_owned(), job))
    };
    Ok(String::from_utf8_lossy(&sockets).lines().filter_map(launcher).collect())
}

fn ask(name: &str, stacks: bool) -> io::Result<Snapshot> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if !ringmesh_bootstrap::net::same_user(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.set_read_timeout(Some(if stacks { PATIENCE + STACKS_TIME } else { PATIENCE }))?;
    (&stream).write_all(if stacks { STACKS_REQUEST } else { "\n" }.as_bytes())?;
    Ok(serde_json::from_reader(BufReader::new(stream))?)
}

fn describe(snapshot @ Snapshot { job, command, seconds, .. }: &Snapshot) -> String {
    format!("job {job}, running for {seconds:.0} s: {command}\n{snapshot}")
}

//! What the ranks of the doctor's trials do. Rank 0 prints its finding as JSON.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::{SockaddrStorage, getpeername};
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::{Error, Result};

/// Holds the doctor's own directory, which a job would start in.
pub(super) const DIRECTORY_VARIABLE: &str = "RINGMESH_DOCTOR_DIRECTORY";

/// Each measurement stops after about this long, however slow the link.
const MEASURING_TIME: Duration = Duration::from_millis(100);
const MOST_ROUND_TRIPS: usize = 1000;
const LARGEST_MESSAGE: usize = 16 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Probe {
    Describe,
    Speed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub cores: u32,
    pub open_files: u64,
    /// Where our version is installed. None if the launcher had to send it.
    pub program: Option<String>,
    pub other_version: Option<String>,
    pub missing_directory: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Speed {
    /// Rank 1's end of the TCP connection, if the mesh made one.
    pub address: Option<String>,
    /// One way.
    pub latency_seconds: f64,
    pub bytes_per_second: f64,
}

impl Probe {
    pub(super) fn name(self) -> &'static str {
        match self {
            Probe::Describe => "describe",
            Probe::Speed => "speed",
        }
    }

    pub(super) fn run(self) -> Result<String> {
        match self {
            Probe::Describe => serde_json::to_string(&describe()?),
            Probe::Speed => match measure().map_err(Error::new)? {
                Some(speed) => serde_json::to_string(&speed),
                None => Ok(String::new()),
            },
        }
        .context("cannot write JSON")
    }
}

fn describe() -> Result<Description> {
    let installed = Command::new("ringmesh").arg("--version").output().ok().filter(|output| output.status.success());
    Ok(Description {
        cores: ringmesh_bootstrap::usable_cores(),
        open_files: getrlimit(Resource::RLIMIT_NOFILE).context("cannot read a limit")?.0,
        program: env::current_exe().ok().filter(|path| path.exists()).map(|path| path.display().to_string()),
        other_version: installed.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        missing_directory: env::var(DIRECTORY_VARIABLE).ok().filter(|directory| !Path::new(directory).is_dir()),
    })
}

/// Rank 1 answers each message with a byte, until an empty one comes.
fn measure() -> ringmesh::Result<Option<Speed>> {
    let world = ringmesh::init()?;
    let mut bytes = vec![1u8; LARGEST_MESSAGE];
    let mut speed = None;
    if world.rank() == 0 {
        let mut round_trip = |length: usize| {
            let began = Instant::now();
            world
                .send(&bytes[..length], 1, 0)
                .and_then(|()| world.receive(&mut bytes[..1], 1, 0))
                .map(|_| began.elapsed())
        };
        // The first one connects.
        round_trip(1)?;
        let (mut times, began) = (Vec::new(), Instant::now());
        while times.is_empty() || times.len() < MOST_ROUND_TRIPS && began.elapsed() < MEASURING_TIME {
            times.push(round_trip(1)?);
        }
        times.sort();
        let (mut length, mut bytes_per_second, began) = (64 << 10, 0.0, Instant::now());
        while began.elapsed() < MEASURING_TIME {
            bytes_per_second = f64::max(bytes_per_second, length as f64 / round_trip(length)?.as_secs_f64());
            length = LARGEST_MESSAGE.min(4 * length);
        }
        let latency_seconds = times[times.len() / 2].as_secs_f64() / 2.0;
        speed = Some(Speed { address: tcp_peer(), latency_seconds, bytes_per_second });
        world.send(&bytes[..0], 1, 0)?;
    } else {
        while world.receive(&mut bytes[..], 0, 0)?.count::<u8>() > 0 {
            world.send(&bytes[..1], 0, 0)?;
        }
    }
    world.finalize().map(|()| speed)
}

/// A rank of a two-rank job has at most one TCP connection.
fn tcp_peer() -> Option<String> {
    let descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten();
    descriptors.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find_map(|descriptor| {
        let peer: SockaddrStorage = getpeername(descriptor).ok()?;
        let v6 = || peer.as_sockaddr_in6().map(|address| address.ip().to_canonical().to_string());
        peer.as_sockaddr_in().map(|address| address.ip().to_string()).or_else(v6)
    })
}

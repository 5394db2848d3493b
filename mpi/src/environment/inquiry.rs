//! Versions, the host and the clock.

use std::sync::LazyLock;
use std::time::Instant;

use super::lifecycle::running_engine;
use crate::abi::*;
use crate::errors::Result;
use crate::info::Info;

pub fn get_version(version: Out<i32>, subversion: Out<i32>) -> Result<()> {
    version.set(VERSION);
    subversion.set(SUBVERSION);
    Ok(())
}

pub fn get_library_version(version: TextOut, length: Out<i32>, abi: Abi) -> Result<()> {
    let name = if abi == Abi::Standard { "standard" } else { "MPICH" };
    let text = format!("ringmesh {}, MPI {VERSION}.{SUBVERSION}, {name} ABI", env!("CARGO_PKG_VERSION"));
    length.set(version.write(text, MAX_LIBRARY_VERSION_STRING as usize)?);
    Ok(())
}

/// -1 is the standard's answer for any other ABI. Bindings such as mpi4py choose their module by it.
pub fn abi_get_version(major: Out<i32>, minor: Out<i32>, abi: Abi) -> Result<()> {
    major.set(if abi == Abi::Standard { ABI_VERSION } else { -1 });
    minor.set(if abi == Abi::Standard { ABI_SUBVERSION } else { -1 });
    Ok(())
}

pub fn abi_get_info(info: Out<InfoHandle>) -> Result<()> {
    ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"]
        .into_iter()
        .map(|key| (key, size_of::<i64>().to_string()))
        .collect::<Info>()
        .hand_out(info)
}

pub fn get_processor_name(name: TextOut, length: Out<i32>, abi: Abi) -> Result<()> {
    let engine = running_engine()?;
    length.set(name.write(engine.host_of(engine.rank()), abi.max_processor_name())?);
    Ok(())
}

/// Empty: the library knows no hardware below the level of a host.
pub fn get_hw_resource_info(info: Out<InfoHandle>) -> Result<()> {
    crate::comm::create::hardware_resources().hand_out(info)
}

/// Counts from its first call, so that a `double` keeps every nanosecond for months.
pub fn wtime() -> f64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_secs_f64()
}

pub fn wtick() -> f64 {
    let mut resolution = libc::timespec { tv_sec: 0, tv_nsec: 1 };
    // SAFETY: the pointer is to a live variable.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC, &mut resolution) };
    resolution.tv_sec as f64 + resolution.tv_nsec as f64 * 1e-9
}

/// Exists for profilers to replace.
pub fn pcontrol(_level: i32) -> Result<()> {
    Ok(())
}

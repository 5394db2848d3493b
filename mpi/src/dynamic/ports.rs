//! Ports, and meeting another group at one or over a socket.

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringmesh_engine::Call;
use ringmesh_engine::dynamic::{self, Port};

use super::{classed, hand_out_meeting, string};
use crate::abi::*;
use crate::environment::lifecycle::running_engine;
use crate::errors::{Error, Result, natural};
use crate::info::Info;
use crate::objects::lock;

static PORTS: Mutex<Vec<Arc<Port>>> = Mutex::new(Vec::new());

pub fn open_port(info: InfoHandle, name: TextOut, abi: Abi) -> Result<()> {
    Info::hints(info)?;
    let port = Port::open(running_engine()?).map_err(classed(ERR_PORT))?;
    name.write(port.name(), abi.max_port_name())?;
    lock(&PORTS).push(Arc::new(port));
    Ok(())
}

/// The error does not quote the name, which may hold a secret.
fn find(name: Text) -> Result<Arc<Port>> {
    let name = string(name)?;
    let found = lock(&PORTS).iter().find(|port| port.name() == name.trim()).cloned();
    found.ok_or_else(|| Error::new(ERR_PORT, "port_name names no port that this process has open".to_owned()))
}

pub fn close_port(name: Text) -> Result<()> {
    let port = find(name)?;
    port.close();
    lock(&PORTS).retain(|open| !Arc::ptr_eq(open, &port));
    Ok(())
}

/// Turns away the clients that still wait.
pub fn close_all() {
    drop(std::mem::take(&mut *lock(&PORTS)));
}

/// MPICH's key, in seconds.
fn timeout(info: InfoHandle) -> Result<Option<Duration>> {
    let parse = |text: &str| {
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        seconds.ok_or_else(|| Error::new(ERR_INFO_VALUE, format!("timeout is {text:?}, but must be in seconds")))
    };
    Info::hints(info)?.text("timeout").map(parse).transpose()
}

type New = Out<CommHandle>;

pub fn comm_accept(port: Text, info: InfoHandle, root: i32, comm: CommHandle, new: New, call: Call) -> Result<()> {
    hand_out_meeting((comm, root, call), ERR_PORT, new, |caller, root, at_root| {
        dynamic::accept(caller, root, || Ok((at_root.check(find(port))?, at_root.check(timeout(info))?)))
    })
}

pub fn comm_connect(port: Text, info: InfoHandle, root: i32, comm: CommHandle, new: New, call: Call) -> Result<()> {
    hand_out_meeting((comm, root, call), ERR_PORT, new, |caller, root, at_root| {
        dynamic::connect(caller, root, || Ok((at_root.check(string(port))?, at_root.check(timeout(info))?)))
    })
}

pub fn comm_join(fd: i32, new: New, call: Call) -> Result<()> {
    natural(fd, ERR_ARG, "fd")?;
    // SAFETY: the standard demands a socket that stays open during the call. Any other number makes `dup` fail.
    let socket = unsafe { BorrowedFd::borrow_raw(fd) };
    hand_out_meeting((COMM_SELF, 0, call), ERR_OTHER, new, |caller, _, _| dynamic::join(caller, socket))
}

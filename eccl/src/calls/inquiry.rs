//! Questions about the library, a communicator and errors.

use std::ffi::{c_char, c_int};

use ringmesh_engine::{Result, Settings};

use crate::abi::{Code, Out};
use crate::communicator::{COMMUNICATORS, Communicator, state};
use crate::error::{boundary, latest_text};
use crate::handles::Handle;

const VERSION: c_int = decimal(env!("CARGO_PKG_VERSION_MAJOR")) * 10000
    + decimal(env!("CARGO_PKG_VERSION_MINOR")) * 100
    + decimal(env!("CARGO_PKG_VERSION_PATCH"));

const fn decimal(digits: &str) -> c_int {
    match c_int::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("a version is made of numbers"),
    }
}

fn tell(name: &str, comm: Handle, out: Out<c_int>, read: impl FnOnce(&Communicator) -> Result<c_int>) -> Code {
    boundary(name, comm, || {
        let answer = read(&*COMMUNICATORS.get(comm)?)?;
        out.checked("the pointer for the answer").map(|out| out.set(answer))
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclGetVersion")]
extern "C" fn ecclGetVersion(version: Out<c_int>) -> Code {
    boundary("ecclGetVersion", Handle::NULL, || version.checked("version").map(|version| version.set(VERSION)))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommCount")]
extern "C" fn ecclCommCount(comm: Handle, count: Out<c_int>) -> Code {
    tell("ecclCommCount", comm, count, |this| Ok(this.member()?.size() as c_int))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommDevice")]
extern "C" fn ecclCommDevice(comm: Handle, device: Out<c_int>) -> Code {
    tell("ecclCommDevice", comm, device, |this| Ok(this.device))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommCuDevice")]
extern "C" fn ecclCommCuDevice(comm: Handle, device: Out<c_int>) -> Code {
    tell("ecclCommCuDevice", comm, device, |this| Ok(this.device))
}

#[unsafe(export_name = "ringmesh_eccl__ecclResetDebugInit")]
extern "C" fn ecclResetDebugInit() {
    boundary("ecclResetDebugInit", Handle::NULL, || Ok(Settings::from_environment().map(drop)?));
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommUserRank")]
extern "C" fn ecclCommUserRank(comm: Handle, rank: Out<c_int>) -> Code {
    tell("ecclCommUserRank", comm, rank, |this| Ok(this.member()?.rank() as c_int))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommGetAsyncError")]
extern "C" fn ecclCommGetAsyncError(comm: Handle, error: Out<Code>) -> Code {
    boundary("ecclCommGetAsyncError", comm, || {
        let state = state(comm)?;
        error.checked("error").map(|error| error.set(state))
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclGetLastError")]
extern "C" fn ecclGetLastError(comm: Handle) -> *const c_char {
    // A failure in the background counts as the latest, even if nobody has asked for it yet.
    boundary("ecclGetLastError", comm, || state(comm).map(drop).or(Ok(())));
    latest_text(comm)
}

#[unsafe(export_name = "ringmesh_eccl__ecclGetErrorString")]
extern "C" fn ecclGetErrorString(result: c_int) -> *const c_char {
    let text = match result {
        0 => c"no error",
        1 => c"a call of the tops runtime failed",
        2 => c"system error: a rank, the network or the operating system failed",
        3 => c"internal error: a fault in the library",
        4 => c"invalid argument",
        5 => c"invalid usage: the calls are out of order, or the ranks disagree",
        7 => c"in progress: ask ecclCommGetAsyncError until it gives another result",
        _ => c"unknown result code",
    };
    text.as_ptr()
}

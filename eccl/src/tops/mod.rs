//! The functions of `tops_runtime.h`. A device is only a number, and its memory is the host's.

mod event;
mod memory;
mod stream;

use std::cell::Cell;
use std::ffi::{c_char, c_int};

pub use memory::{allocate, free};
use ringmesh_engine::Result;
pub use stream::queue_of;

use crate::abi::{Code, Out, at_least};
use crate::error::boundary;
use crate::handles::Handle;

/// `topsError_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
enum Status {
    Success = 0,
    InvalidValue = 1,
    OutOfMemory = 2,
    InvalidDevice = 101,
    InvalidHandle = 400,
    NotReady = 600,
    OperationFailed = 719,
}

thread_local!(static DEVICE: Cell<c_int> = const { Cell::new(0) });

/// The calling thread's device.
pub fn device() -> c_int {
    DEVICE.get()
}

/// Runs one step of the function `name`. If it fails, `ecclGetLastError` has the text.
fn attempt<T>(name: &str, failure: Status, step: impl FnOnce() -> Result<T>) -> Result<T, Status> {
    let mut value = None;
    let code = boundary(name, Handle::NULL, || step().map(|done| value = Some(done)));
    value.filter(|_| code == Code::Success).ok_or(failure)
}

fn status(body: impl FnOnce() -> Result<(), Status>) -> Status {
    body().err().unwrap_or(Status::Success)
}

fn tell(name: &str, out: Out<c_int>, value: impl FnOnce() -> c_int) -> Status {
    let step = || out.checked("the pointer for the answer").map(|out| out.set(value()));
    status(|| attempt(name, Status::InvalidValue, step))
}

#[unsafe(export_name = "ringmesh_eccl__topsSetDevice")]
extern "C" fn topsSetDevice(device: c_int) -> Status {
    let step = || at_least("the device", device, 0).map(|_| DEVICE.set(device));
    status(|| attempt("topsSetDevice", Status::InvalidDevice, step))
}

#[unsafe(export_name = "ringmesh_eccl__topsGetDevice")]
extern "C" fn topsGetDevice(out: Out<c_int>) -> Status {
    tell("topsGetDevice", out, device)
}

#[unsafe(export_name = "ringmesh_eccl__topsGetDeviceCount")]
extern "C" fn topsGetDeviceCount(count: Out<c_int>) -> Status {
    tell("topsGetDeviceCount", count, || ringmesh_bootstrap::usable_cores() as c_int)
}

#[unsafe(export_name = "ringmesh_eccl__topsGetErrorString")]
extern "C" fn topsGetErrorString(error: c_int) -> *const c_char {
    let texts = [
        (Status::Success, c"no error"),
        (Status::InvalidValue, c"invalid argument"),
        (Status::OutOfMemory, c"out of memory or threads"),
        (Status::InvalidDevice, c"invalid device number"),
        (Status::InvalidHandle, c"invalid stream or event"),
        (Status::NotReady, c"the stream is still busy"),
        (Status::OperationFailed, c"an operation on the stream failed"),
    ];
    texts.iter().find(|known| known.0 as c_int == error).map_or(c"unknown error code", |known| known.1).as_ptr()
}

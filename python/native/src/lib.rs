//! The part of `libringmesh.so.0` that the PyTorch backend calls through ctypes. It knows nothing of Python or PyTorch,
//! so one build serves all their versions. It is private to the package, and may change in any release.

mod exports;
mod job;
mod memory;
mod operation;

use std::sync::{Mutex, MutexGuard, PoisonError};

use ringmesh_engine::{Error, ErrorKind};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn invalid(text: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, text)
}

//! Memory.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use ringmesh_engine::{Error, ErrorKind, Result};

use super::{Status, attempt, status};
use crate::abi::{Out, below};
use crate::error::{invalid, lock};

/// What programs for accelerators count on.
const ALIGNMENT: usize = 256;
/// How many values `topsMemcpyKind` has.
const DIRECTIONS: usize = 5;

/// The addresses in use, so that a wrong free is an error. Inverted, so that leak checkers still see a leak.
static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

fn allocate(size: usize) -> Result<*mut c_void> {
    let mut memory = ptr::null_mut();
    if size > 0 {
        // SAFETY: the alignment is a power of two, and a multiple of a pointer's size.
        if unsafe { libc::posix_memalign(&mut memory, ALIGNMENT, size) } != 0 {
            return Err(Error::new(ErrorKind::System, format!("no memory for {size} bytes")));
        }
        lock(&ALLOCATED).insert(!memory.addr());
    }
    Ok(memory)
}

fn check(name: &str, memory: *const c_void, size: usize) -> Result<()> {
    match size {
        1.. if memory.is_null() => Err(invalid(format!("{name} is null, but must hold {size} bytes"))),
        _ if size > isize::MAX as usize => Err(invalid(format!("{size} bytes cannot fit in memory"))),
        _ => Ok(()),
    }
}

#[unsafe(export_name = "ringmesh_eccl__topsMalloc")]
extern "C" fn topsMalloc(memory: Out<*mut c_void>, size: usize) -> Status {
    status(|| {
        let place = attempt("topsMalloc", Status::InvalidValue, || memory.checked("the pointer for the answer"))?;
        place.set(ptr::null_mut());
        attempt("topsMalloc", Status::OutOfMemory, || allocate(size)).map(|memory| place.set(memory))
    })
}

#[unsafe(export_name = "ringmesh_eccl__topsFree")]
extern "C" fn topsFree(memory: *mut c_void) -> Status {
    let step = || {
        if !memory.is_null() && !lock(&ALLOCATED).remove(&!memory.addr()) {
            return Err(invalid(format!("{memory:p} is not from topsMalloc, or has been freed")));
        }
        // SAFETY: it is null, or came from `posix_memalign` and has not been freed.
        unsafe { libc::free(memory) };
        Ok(())
    };
    status(|| attempt("topsFree", Status::InvalidValue, step))
}

#[unsafe(export_name = "ringmesh_eccl__topsMemset")]
extern "C" fn topsMemset(memory: *mut c_void, value: c_int, size: usize) -> Status {
    // SAFETY: C promises `size` writable bytes.
    let step = || check("memory", memory, size).map(|()| unsafe { memory.cast::<u8>().write_bytes(value as u8, size) });
    status(|| attempt("topsMemset", Status::InvalidValue, step))
}

#[unsafe(export_name = "ringmesh_eccl__topsMemcpy")]
extern "C" fn topsMemcpy(to: *mut c_void, from: *const c_void, size: usize, direction: c_int) -> Status {
    let step = || {
        below("direction", direction, DIRECTIONS)?;
        check("to", to, size).and(check("from", from, size))?;
        // SAFETY: C promises `size` bytes at both.
        unsafe { to.cast::<u8>().copy_from(from.cast(), size) };
        Ok(())
    };
    status(|| attempt("topsMemcpy", Status::InvalidValue, step))
}

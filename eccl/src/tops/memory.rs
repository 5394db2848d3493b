//! Memory.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use ringmesh_engine::{Error, ErrorKind, Result};

use super::stream::in_order;
use super::{Status, attempt, status};
use crate::abi::{Out, below};
use crate::error::{invalid, lock};
use crate::handles::Handle;
use crate::host_memory;

/// What programs for accelerators count on.
const ALIGNMENT: usize = 256;
/// How many values `topsMemcpyKind` has.
const DIRECTIONS: usize = 5;

/// The addresses in use, so that a wrong free is an error. Inverted, so that leak checkers still see a leak.
static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn allocate(size: usize) -> Result<*mut c_void> {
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

pub fn free(memory: *mut c_void) -> Result<()> {
    if !memory.is_null() && !lock(&ALLOCATED).remove(&!memory.addr()) {
        return Err(invalid(format!("{memory:p} is not from topsMalloc or ecclMemAlloc, or has been freed")));
    }
    // SAFETY: it is null, or came from `posix_memalign` and has not been freed.
    unsafe { libc::free(memory) };
    Ok(())
}

/// A pointer argument. Only C makes one, and so promises that it is valid until the call's work has been done.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Bytes(*mut u8);

// SAFETY: C's promise holds for the thread of a stream too.
unsafe impl Send for Bytes {}

impl Bytes {
    fn check(self, name: &str, size: usize) -> Result<()> {
        match size {
            0 => Ok(()),
            _ if self.0.is_null() => Err(invalid(format!("{name} is null, but must hold {size} bytes"))),
            _ if size > isize::MAX as usize => Err(invalid(format!("{size} bytes cannot fit in memory"))),
            _ => host_memory::check(name, self.0),
        }
    }

    fn get(self) -> *mut u8 {
        self.0
    }
}

fn set(name: &str, memory: Bytes, value: c_int, size: usize, stream: Handle) -> Status {
    status(|| {
        attempt(name, Status::InvalidValue, || memory.check("memory", size))?;
        in_order(name, stream, move || {
            // SAFETY: C promises `size` writable bytes.
            unsafe { memory.get().write_bytes(value as u8, size) };
            Ok(())
        })
    })
}

fn copy(name: &str, to: Bytes, from: Bytes, size: usize, direction: c_int, stream: Handle) -> Status {
    status(|| {
        let check =
            || below("direction", direction, DIRECTIONS).and(to.check("to", size)).and(from.check("from", size));
        attempt(name, Status::InvalidValue, check)?;
        in_order(name, stream, move || {
            // SAFETY: C promises `size` bytes at both.
            unsafe { to.get().copy_from(from.get(), size) };
            Ok(())
        })
    })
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
    status(|| attempt("topsFree", Status::InvalidValue, || free(memory)))
}

#[unsafe(export_name = "ringmesh_eccl__topsMemset")]
extern "C" fn topsMemset(memory: Bytes, value: c_int, size: usize) -> Status {
    set("topsMemset", memory, value, size, Handle::NULL)
}

#[unsafe(export_name = "ringmesh_eccl__topsMemsetAsync")]
extern "C" fn topsMemsetAsync(memory: Bytes, value: c_int, size: usize, stream: Handle) -> Status {
    set("topsMemsetAsync", memory, value, size, stream)
}

#[unsafe(export_name = "ringmesh_eccl__topsMemcpy")]
extern "C" fn topsMemcpy(to: Bytes, from: Bytes, size: usize, direction: c_int) -> Status {
    copy("topsMemcpy", to, from, size, direction, Handle::NULL)
}

#[unsafe(export_name = "ringmesh_eccl__topsMemcpyAsync")]
extern "C" fn topsMemcpyAsync(to: Bytes, from: Bytes, size: usize, direction: c_int, stream: Handle) -> Status {
    copy("topsMemcpyAsync", to, from, size, direction, stream)
}

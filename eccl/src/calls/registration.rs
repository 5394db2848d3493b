//! Allocating and registering buffers. All host memory is equally fast, so a registration is only checked and noted.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringmesh_datatypes::Basic;
use ringmesh_engine::Result;

use super::memory::Address;
use crate::abi::{Code, Out, below};
use crate::communicator::COMMUNICATORS;
use crate::error::{boundary, invalid, lock};
use crate::handles::Handle;
use crate::tops::{allocate, free};

/// `ECCL_WIN_DEFAULT` and `ECCL_WIN_COLL_SYMMETRIC`.
const WINDOW_FLAGS: usize = 2;

fn register(comm: Handle, buffer: Address, size: usize, handle: Out<usize>) -> Result<()> {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    let (this, place) = (COMMUNICATORS.get(comm)?, handle.checked("the pointer for the handle")?);
    place.set(0);
    buffer.blocks("buff", 1, size, Basic::Byte)?;
    let handle = NEXT.fetch_add(1, Relaxed);
    lock(&this.member()?.registrations).insert(handle);
    place.set(handle);
    Ok(())
}

fn deregister(comm: Handle, handle: usize) -> Result<()> {
    if lock(&COMMUNICATORS.get(comm)?.member()?.registrations).remove(&handle) || handle == 0 {
        return Ok(());
    }
    Err(invalid(format!("{handle:#x} was not registered with this communicator, or has been deregistered")))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommRegister")]
extern "C" fn ecclCommRegister(comm: Handle, buffer: Address, size: usize, handle: Out<usize>) -> Code {
    boundary("ecclCommRegister", comm, || register(comm, buffer, size, handle))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommDeregister")]
extern "C" fn ecclCommDeregister(comm: Handle, handle: usize) -> Code {
    boundary("ecclCommDeregister", comm, || deregister(comm, handle))
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommWindowRegister")]
extern "C" fn ecclCommWindowRegister(
    comm: Handle,
    buffer: Address,
    size: usize,
    window: Out<usize>,
    flags: c_int,
) -> Code {
    boundary("ecclCommWindowRegister", comm, || {
        below("winFlags", flags, WINDOW_FLAGS)?;
        register(comm, buffer, size, window)
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommWindowDeregister")]
extern "C" fn ecclCommWindowDeregister(comm: Handle, window: usize) -> Code {
    boundary("ecclCommWindowDeregister", comm, || deregister(comm, window))
}

#[unsafe(export_name = "ringmesh_eccl__ecclMemAlloc")]
extern "C" fn ecclMemAlloc(memory: Out<*mut c_void>, size: usize) -> Code {
    boundary("ecclMemAlloc", Handle::NULL, || {
        let place = memory.checked("the pointer for the answer")?;
        place.set(std::ptr::null_mut());
        allocate(size).map(|memory| place.set(memory))
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclMemFree")]
extern "C" fn ecclMemFree(memory: *mut c_void) -> Code {
    boundary("ecclMemFree", Handle::NULL, || free(memory))
}

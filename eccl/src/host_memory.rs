//! Tells a device pointer from host memory, with no help from a GPU's driver.
//!
//! A driver reserves the addresses of device memory in the process and leaves them inaccessible, so the kernel can tell.

use std::ffi::c_void;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringmesh_engine::Result;

use crate::error::invalid;

/// No page is smaller.
const PAGE: usize = 4096;
/// A prime, so that buffers at round distances do not evict each other.
const REMEMBERED: usize = 4093;

/// The addresses of the last bytes of pages that were found readable. It spares most calls the system call.
static READABLE: [AtomicUsize; REMEMBERED] = [const { AtomicUsize::new(0) }; REMEMBERED];

/// Fails if the processor cannot read the first byte of the argument `name`.
#[inline(always)]
pub fn check(name: &str, start: *const u8) -> Result<()> {
    let (page, entry) = (start.addr() | (PAGE - 1), &READABLE[start.addr() / PAGE % REMEMBERED]);
    if entry.load(Relaxed) == page { Ok(()) } else { ask_kernel(name, start).map(|()| entry.store(page, Relaxed)) }
}

#[cold]
fn ask_kernel(name: &str, start: *const u8) -> Result<()> {
    let faulted = |result: i64| result < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
    let mut byte = 0u8;
    let [local, remote] =
        [&raw mut byte, start.cast_mut()].map(|base| libc::iovec { iov_base: base.cast(), iov_len: 1 });
    let (word, no_time) = (start.map_addr(|address| address & !3), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the kernel checks `start` itself. It writes only `byte`, and the wait has no time to last.
    let unreadable = unsafe {
        // This read is one that memory checkers let pass on uninitialized bytes, but it also fails on mapped registers
        // and frames that the processor can read. The second is exact.
        faulted(libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) as i64)
            && faulted(libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, 0, &raw const no_time))
    };
    if unreadable {
        let start = start.cast::<c_void>();
        return Err(invalid(format!(
            "{name} ({start:p}) is not host memory: the CPU cannot read it. If it is a device pointer, copy the data to \
             the host first; ringmesh does not work on GPU memory"
        )));
    }
    Ok(())
}

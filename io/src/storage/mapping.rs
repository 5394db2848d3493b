//! A range of a local file's page cache, mapped so that scattered pieces cost no system call each.

use std::fs::File;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::{self, NonNull};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use ringmesh_engine::Buffer;

use crate::Direction;
use crate::memory::copy_pieces_raw;
use crate::view::Pieces;

/// A multiple of every page size, and the size of the page cache's largest folios on the usual machines.
const ALIGNMENT: usize = 2 << 20;

pub struct Mapping {
    start: NonNull<libc::c_void>,
    len: usize,
    /// From the start of the mapping to the end of the part that is used.
    file: Range<usize>,
    direction: Direction,
}

impl Mapping {
    /// Whether the kernel can fault pages in ahead of their use, which it can since Linux 5.14.
    pub fn is_possible() -> bool {
        // SAFETY: an empty range touches nothing.
        unsafe { libc::madvise(ptr::null_mut(), 0, libc::MADV_POPULATE_WRITE) == 0 }
    }

    /// Maps `span`, which lies within the file. Its pages are faulted in here, where a full disk or a failed read is an
    /// error rather than a signal.
    pub fn new(file: &File, span: Range<usize>, direction: Direction) -> nix::Result<Self> {
        let (protection, advice) = match direction {
            Direction::Read => (ProtFlags::PROT_READ, libc::MADV_POPULATE_READ),
            Direction::Write => (ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, libc::MADV_POPULATE_WRITE),
        };
        let offset = span.start - span.start % ALIGNMENT;
        // A folio that is only partly mapped takes a fault for each page, and each fault may work on the whole folio.
        let end = span.end.next_multiple_of(ALIGNMENT);
        let len = NonZeroUsize::new(end - offset).ok_or(Errno::EINVAL)?;
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let start = unsafe { mmap(None, len, protection, MapFlags::MAP_SHARED, file, offset as i64) }?;
        let mapping = Self { start, len: len.get(), file: offset..span.end, direction };
        // SAFETY: `sysconf` has no preconditions, and the range lies in the mapping.
        Errno::result(unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let unused = (span.start - offset) / page * page;
            libc::madvise(start.as_ptr().byte_add(unused), span.end - offset - unused, advice)
        })?;
        Ok(mapping)
    }

    /// Moves `pieces`, which lie in the mapping, and touches no byte between them.
    pub fn copy(&self, pieces: Pieces, memory: &Buffer) {
        let image = ptr::slice_from_raw_parts_mut(self.start.as_ptr().cast(), self.file.len());
        // SAFETY: it is mapped for this direction.
        unsafe { copy_pieces_raw(self.direction, pieces, memory, image, self.file.start) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping that `new` made, and no pointer into it is left.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}

//! Mapped memory that has no name, so that nothing is left behind and `/dev/shm` does not matter.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MRemapFlags, MapFlags, ProtFlags, mmap, mmap_anonymous, mremap, munmap};
use nix::sys::stat::{Mode, fchmod, fstat};

const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

/// A zeroed, page-aligned mapping. Pages cost nothing until they are touched.
pub struct Segment {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to no thread, and this type only hands out its address.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Makes a segment, and the descriptor by which other processes can [`Segment::open`] it.
    pub fn create(len: usize) -> io::Result<(Self, OwnedFd)> {
        let file = File::from(memfd_create(c"ringmesh", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        fchmod(&file, Mode::S_IRUSR | Mode::S_IWUSR)?;
        file.set_len(len as u64)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL))?;
        Ok((Self::open(file.as_fd(), len)?, file.into()))
    }

    /// Maps all of a segment, which must have at least `least` bytes and be unable to shrink (that would be a SIGBUS).
    pub fn open(file: BorrowedFd, least: usize) -> io::Result<Self> {
        let sealed = fcntl(file, FcntlArg::F_GET_SEALS)? & SealFlag::F_SEAL_SHRINK.bits() != 0;
        let len = NonZeroUsize::new(fstat(file)?.st_size as usize).filter(|len| sealed && len.get() >= least);
        let len = len.ok_or_else(|| io::Error::other("a shared segment is too short or not sealed"))?;
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let base = unsafe { mmap(None, len, READ_WRITE, MapFlags::MAP_SHARED, file, 0) }?;
        Ok(Self { base: base.cast(), len: len.get() })
    }

    /// Makes a segment for this process alone.
    pub fn private(len: usize) -> io::Result<Self> {
        let len = NonZeroUsize::new(len).unwrap_or(NonZeroUsize::MIN);
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let base = unsafe { mmap_anonymous(None, len, READ_WRITE, MapFlags::MAP_PRIVATE) }?;
        Ok(Self { base: base.cast(), len: len.get() })
    }

    /// Maps `range` of a shared segment, of which this mapping need only hold the start. The range starts at a page,
    /// and must lie within the segment.
    pub(crate) fn map_part(&self, range: Range<usize>) -> io::Result<Self> {
        // SAFETY: with an old length of 0 this makes a second mapping, at an address that the kernel picks.
        let base = unsafe { mremap(self.base.cast(), 0, range.end, MRemapFlags::MREMAP_MAYMOVE, None) }?;
        if range.start > 0 {
            drop(Self { base: base.cast(), len: range.start });
        }
        // SAFETY: the offset lies in the new mapping.
        Ok(Self { base: unsafe { base.cast().add(range.start) }, len: range.len() })
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    /// The length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping that the constructor made, and whoever uses it keeps `self` alive.
        let _ = unsafe { munmap(self.base.cast(), self.len) };
    }
}

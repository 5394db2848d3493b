//! What a file system's caches allow.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::sys::statfs::fstatfs;

/// The prefixes by which ROMIO's users name a file system. Here the kernel is asked instead.
const PREFIXES: [&str; 9] = ["ufs", "nfs", "xfs", "lustre", "gpfs", "panfs", "pvfs2", "beegfs", "quobyte"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// On this host. `in_place` if a page that has its blocks can be written again without needing space.
    Local { in_place: bool },
    /// Coherent between hosts, and striped by `lfs setstripe`.
    Lustre,
    /// Coherent between hosts.
    Parallel,
    /// Each host caches by itself, and may write back whole pages of which it changed only a part.
    Nfs,
    /// Nothing is known of it, so each host may cache by itself.
    Other,
}

impl FileSystem {
    pub fn of(file: impl AsFd) -> Self {
        const EXT: u32 = 0xef53;
        const XFS: u32 = 0x5846_5342;
        const TMPFS: u32 = 0x0102_1994;
        const RAMFS: u32 = 0x8584_58f6;
        const OVERLAY: u32 = 0x794c_7630;
        const BTRFS: u32 = 0x9123_683e;
        const F2FS: u32 = 0xf2f5_2010;
        const ZFS: u32 = 0x2fc1_2fc1;
        const LUSTRE: u32 = 0x0bd0_0bd0;
        const GPFS: u32 = 0x4750_4653;
        const CEPH: u32 = 0x00c3_6400;
        const PANFS: u32 = 0xaad7_aaea;
        const GFS2: u32 = 0x0116_1970;
        const OCFS2: u32 = 0x7461_636f;
        const NFS: u32 = 0x6969;
        match fstatfs(file).map_or(0, |facts| facts.filesystem_type().0 as u32) {
            EXT | XFS | TMPFS | RAMFS | OVERLAY => Self::Local { in_place: true },
            BTRFS | F2FS | ZFS => Self::Local { in_place: false },
            LUSTRE => Self::Lustre,
            GPFS | CEPH | PANFS | GFS2 | OCFS2 => Self::Parallel,
            NFS => Self::Nfs,
            _ => Self::Other,
        }
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::Local { .. })
    }
}

/// The size that the server knows, where `fstat` would answer from this host's cache.
pub fn uncached_size(file: impl AsFd) -> io::Result<u64> {
    let (mut facts, flags) = (MaybeUninit::<libc::statx>::zeroed(), libc::AT_EMPTY_PATH | libc::AT_STATX_FORCE_SYNC);
    // SAFETY: the kernel fills `facts`, for which zeros are valid too. Older C libraries have no wrapper.
    unsafe {
        let descriptor = file.as_fd().as_raw_fd();
        Errno::result(libc::syscall(
            libc::SYS_statx,
            descriptor,
            c"".as_ptr(),
            flags,
            libc::STATX_SIZE,
            &raw mut facts,
        ))?;
        Ok(facts.assume_init().stx_size)
    }
}

/// A file's name without a prefix such as `ufs:`.
pub fn without_prefix(name: &[u8]) -> &[u8] {
    let is_known = |prefix: &[u8]| PREFIXES.iter().any(|known| prefix.eq_ignore_ascii_case(known.as_bytes()));
    match name.iter().position(|&byte| byte == b':') {
        Some(colon) if is_known(&name[..colon]) => &name[colon + 1..],
        _ => name,
    }
}

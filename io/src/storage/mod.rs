//! One rank's descriptor of a file.

mod mapping;
mod system;

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{FcntlArg, OFlag, PosixFadviseAdvice, fcntl, posix_fadvise, posix_fallocate};

use self::mapping::Mapping;
pub use self::system::FileSystem;
use crate::{Direction, Error, Mode, Result};

pub struct Storage {
    file: fs::File,
    /// Absolute, since the program may change its directory before the file is deleted.
    pub path: PathBuf,
    pub system: FileSystem,
    /// The size of write that the file system prefers.
    pub block_size: usize,
    pub inode: u64,
    pub can_map: bool,
    /// Other hosts may write the file behind this host's cache.
    pub cached_apart: bool,
    /// Whether this rank has written since the file was last synced.
    dirty: AtomicBool,
}

/// The path that a program means by a file name.
pub fn path_of(name: &Path) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(system::without_prefix(name.as_os_str().as_bytes())));
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// The error of a call on a path, which names the folder if that is what is missing.
pub fn path_error(verb: &str, path: &Path, cause: io::Error) -> Error {
    let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists()).last();
    match missing.filter(|_| cause.kind() == io::ErrorKind::NotFound) {
        Some(folder) => Error::system(format_args!("{verb} {path:?}, as there is no folder {folder:?}"), cause),
        None => Error::system(format_args!("{verb} {path:?}"), cause),
    }
}

/// The descriptor, and whether it can be read.
fn open(path: &Path, mode: Mode, permissions: u32) -> io::Result<(fs::File, bool)> {
    let create = if mode.create { libc::O_CREAT | if mode.exclusive { libc::O_EXCL } else { 0 } } else { 0 };
    let open = |read| OpenOptions::new().read(read).write(mode.write).custom_flags(create).mode(permissions).open(path);
    // Mapping needs the right to read.
    match open(true) {
        Err(error) if !mode.read && error.kind() == io::ErrorKind::PermissionDenied => Ok((open(false)?, false)),
        outcome => Ok((outcome?, true)),
    }
}

impl Storage {
    /// `several_hosts` says whether ranks on other hosts may use the file too.
    pub fn open(name: &Path, mode: Mode, permissions: u32, several_hosts: bool) -> Result<Self> {
        let path = path_of(name);
        if several_hosts && let Some(folder) = path.parent() {
            // NFS remembers that a name was missing until its folder is opened again.
            let _ = fs::File::open(folder);
        }
        let refused = |cause| path_error("open", &path, cause);
        let (file, readable) = open(&path, mode, permissions).map_err(refused)?;
        let (facts, system) = (file.metadata().map_err(refused)?, FileSystem::of(&file));
        if facts.is_dir() {
            return Err(refused(io::Error::from_raw_os_error(libc::EISDIR)));
        }
        // NFS puts no condition on the alignment of direct access.
        let direct = system == FileSystem::Nfs && several_hosts && mode.write && facts.is_file();
        if direct {
            fcntl(&file, FcntlArg::F_SETFL(OFlag::O_DIRECT)).map_err(|cause| refused(cause.into()))?;
        }
        let can_map =
            system == FileSystem::Local { in_place: true } && facts.is_file() && readable && Mapping::is_possible();
        let cached_apart = several_hosts && !direct && matches!(system, FileSystem::Nfs | FileSystem::Other);
        tracing::debug!(?path, ?system, direct, can_map, cached_apart, "opened a file");
        let (block_size, inode) = ((facts.blksize() as usize).max(1), facts.ino());
        Ok(Self { file, path, system, block_size, inode, can_map, cached_apart, dirty: false.into() })
    }

    fn failed(&self, verb: impl std::fmt::Display, cause: impl Into<io::Error>) -> Error {
        Error::system(format_args!("{verb} {:?}", self.path), cause)
    }

    /// Fills `into` unless the file ends first, and returns how many bytes there were.
    pub fn read(&self, into: &mut [u8], offset: usize) -> Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.file.read_at(&mut into[done..], (offset + done) as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => {
                    return Err(self.failed(format_args!("read {} bytes at byte {offset} of", into.len()), cause));
                }
            }
        }
        Ok(done)
    }

    /// Writes all of `bytes`, resuming after a short write.
    pub fn write(&self, bytes: &[u8], offset: usize) -> Result<()> {
        let outcome = self.file.write_all_at(bytes, offset as u64);
        self.dirty.store(true, Ordering::Release);
        outcome.map_err(|cause| self.failed(format_args!("write {} bytes at byte {offset} of", bytes.len()), cause))
    }

    /// Makes the file reach the byte `last`, which the caller must then write. Unlike `ftruncate`, this cannot undo
    /// another rank's growing the file.
    pub fn extend_to(&self, last: usize) -> Result<()> {
        let outcome = self.file.write_all_at(&[0], last as u64);
        outcome.map_err(|cause| self.failed(format_args!("write up to byte {last} of"), cause))
    }

    /// `None` if that fails. The same access by system calls then tells whether the file is to blame.
    pub fn map(&self, span: Range<usize>, direction: Direction) -> Option<Mapping> {
        let mapping = Mapping::new(&self.file, span, direction);
        mapping.inspect_err(|cause| tracing::debug!(path = ?self.path, %cause, "cannot map a file")).ok()
    }

    pub fn size(&self) -> Result<usize> {
        if !self.system.is_local()
            && let Ok(size) = system::uncached_size(&self.file)
        {
            return Ok(size as usize);
        }
        Ok(self.file.metadata().map_err(|cause| self.failed("get the size of", cause))?.len() as usize)
    }

    pub fn set_size(&self, size: usize) -> Result<()> {
        self.file.set_len(size as u64).map_err(|cause| self.failed(format_args!("set to {size} bytes"), cause))
    }

    pub fn preallocate(&self, size: usize) -> Result<()> {
        let outcome = if size == 0 { Ok(()) } else { posix_fallocate(&self.file, 0, size as i64) };
        outcome.map_err(|cause| self.failed(format_args!("allocate {size} bytes for"), cause))
    }

    pub fn sync(&self) -> Result<()> {
        self.dirty.store(false, Ordering::Release);
        match self.file.sync_all() {
            // A device such as /dev/null has nothing to store.
            Err(cause) if cause.raw_os_error() != Some(libc::EINVAL) => Err(self.failed("sync", cause)),
            _ => Ok(()),
        }
    }

    /// Makes what this rank has written visible to other hosts.
    pub fn publish(&self) -> Result<()> {
        if self.cached_apart && self.dirty.load(Ordering::Acquire) { self.sync() } else { Ok(()) }
    }

    /// Makes what other hosts have published visible here.
    pub fn refresh(&self) {
        if self.cached_apart {
            let _ = posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
            let _ = self.size();
        }
    }

    /// Network file systems report failed writes as late as this.
    pub fn close(self) -> Result<()> {
        let published = self.publish();
        let Self { file, path, .. } = self;
        published.and(nix::unistd::close(file).map_err(|cause| Error::system(format_args!("close {path:?}"), cause)))
    }
}

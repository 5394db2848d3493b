//! Published names that other jobs of this user can find: one private file each, in the home directory.
//!
//! The publisher holds a lock on its file, so a name whose publisher was killed is known to be stale.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

const PREFIX: &str = ".ringmesh-name-";

/// A published name. Dropping it withdraws the name.
#[derive(Debug)]
pub struct NameFile {
    path: PathBuf,
    file: File,
}

impl NameFile {
    /// Fails if a process that still runs has published `service`.
    pub fn publish(home: &Path, service: &str, port: &str) -> Result<NameFile> {
        if NameFile::look_up(home, service).is_some() {
            return Err(Error::usage(format!("{service:?} is published already")));
        }
        let path = path_of(home, service);
        let create = || -> io::Result<File> {
            let mut draft = tempfile::Builder::new().prefix(PREFIX).tempfile_in(home)?;
            // Where the file system has no locks, the name counts as live until it is withdrawn.
            let _ = draft.as_file().try_lock();
            draft.write_all(port.as_bytes())?;
            draft.as_file().sync_data()?;
            Ok(draft.persist_noclobber(&path)?)
        };
        let failed = |error| Error::io(format_args!("cannot publish {service:?} in {}", home.display()), &error);
        Ok(NameFile { file: create().map_err(failed)?, path })
    }

    /// What `service` stands for. It removes a stale file.
    pub fn look_up(home: &Path, service: &str) -> Option<String> {
        let path = path_of(home, service);
        let mut file = File::open(&path).ok()?;
        file.metadata().ok().filter(|about| about.uid() == nix::unistd::geteuid().as_raw())?;
        match file.try_lock_shared() {
            Ok(()) => {
                drop(NameFile { path, file });
                None
            }
            Err(TryLockError::WouldBlock | TryLockError::Error(_)) => {
                let mut port = String::new();
                file.read_to_string(&mut port).ok().map(|_| port)
            }
        }
    }

    /// Withdraws `service` if it stands for `port`, whoever published it, and says whether it did.
    pub fn withdraw(home: &Path, service: &str, port: &str) -> bool {
        NameFile::look_up(home, service).is_some_and(|known| known == port)
            && fs::remove_file(path_of(home, service)).is_ok()
    }
}

impl Drop for NameFile {
    /// By now the path may lead to another publisher's file.
    fn drop(&mut self) {
        let inode = |about: io::Result<fs::Metadata>| about.ok().map(|about| about.ino());
        if inode(fs::metadata(&self.path)) == inode(self.file.metadata()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn path_of(home: &Path, service: &str) -> PathBuf {
    home.join(format!("{PREFIX}{}", &blake3::hash(service.as_bytes()).to_hex()[..32]))
}

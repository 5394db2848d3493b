//! Installs the man pages.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::install::{about, copy, replace, repository};

/// Each page, and the other commands that it describes.
const ALIASES: [(&str, &[&str]); 2] =
    [("mpiexec.1", &["mpirun", "mpiexec.hydra"]), ("mpicc.1", &["mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"])];

/// Fills `share/man/man1`. The installed command writes its own pages.
pub(crate) fn install_pages(prefix: &Path) -> io::Result<()> {
    let (folder, program) = (prefix.join("share/man/man1"), prefix.join("bin/ringmesh"));
    fs::create_dir_all(&folder).map_err(about(&folder))?;
    if !Command::new(&program).arg("man-pages").arg(&folder).status().map_err(about(&program))?.success() {
        return Err(io::Error::other("the man pages could not be made"));
    }
    copy(&repository().join("docs/mpicc.1"), &folder.join("mpicc.1"))?;
    for (page, commands) in ALIASES {
        for command in commands {
            replace(&folder.join(format!("{command}.1")), |path| symlink(page, path))?;
        }
    }
    Ok(())
}

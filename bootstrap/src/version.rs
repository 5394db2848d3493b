//! All processes of a job have exactly the same version.

use crate::{Error, Result};

/// The version of ringmesh.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Refuses any version but ours, naming both.
pub fn check_version(theirs: &str) -> Result<()> {
    if theirs == VERSION {
        return Ok(());
    }
    let theirs: String = theirs.escape_default().take(32).collect();
    Err(Error::usage(format!(
        "ringmesh version {theirs} cannot work with version {VERSION}: all parts of a job need the same version"
    )))
}

/// Major, minor and patch, as handshakes and ids carry them.
pub(crate) fn packed() -> [u8; 3] {
    [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")]
        .map(|part| part.parse().unwrap_or(u8::MAX))
}

pub(crate) fn check_packed(theirs: [u8; 3]) -> Result<()> {
    let [major, minor, patch] = theirs;
    if theirs == packed() { Ok(()) } else { check_version(&format!("{major}.{minor}.{patch}")) }
}

//! Builds and starts the chaos run, which lives in the `tests` crate because it is a ringmesh program.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::Profile;
use crate::install::build;

/// Becomes the chaos run, and returns only if that cannot be built or started.
pub fn chaos(arguments: &[OsString]) -> io::Result<()> {
    let program = build(Profile::Debug, &["chaos"], &[])?.remove("chaos");
    Err(Command::new(program.ok_or_else(|| io::Error::other("cargo built no chaos program"))?).args(arguments).exec())
}

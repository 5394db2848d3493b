//! The `ringmesh` command, which is also `mpiexec`, `mpirun`, `mpicc` and `mpicxx`.
//!
//! It is a library so that its parsers can be fuzzed, and makes no promise of stability as one.

mod agent;
mod bench;
mod cli;
mod compiler;
mod demo;
mod doctor;
mod error;
pub mod hosts;
mod job;
mod link;
mod output;
mod ps;
mod system;
mod table;

use std::io::Write;
use std::process::ExitCode;

pub use cli::{HostOptions, JobOptions, Variable};
pub use error::{Error, Result};
pub use job::launch_self;

/// Runs this process's command line, and reports a failure on standard error.
pub fn main() -> ExitCode {
    let Err(error) = cli::execute(std::env::args_os().collect()) else { return ExitCode::SUCCESS };
    if !error.message.is_empty() {
        let _ = std::io::stderr().write_all(format!("ringmesh: {error}\n").as_bytes());
    }
    ExitCode::from(error.status)
}

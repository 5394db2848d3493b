//! The `ringmesh` command, which is also `mpiexec`, `mpirun`, `mpicc` and `mpicxx`.
//!
//! It is a library so that its parsers can be fuzzed, and makes no promise of stability as one.

mod agent;
mod bench;
mod cli;
mod compiler;
mod demo;
mod doctor;
mod environment;
mod error;
pub mod hosts;
mod job;
mod link;
mod output;
mod placement;
mod ps;
mod rank_set;
mod system;
mod table;
mod tree;

use std::process::ExitCode;

pub use cli::{HostOptions, JobOptions, Variable};
pub use error::{Error, Result};
pub use job::launch_self;
pub use rank_set::RankSet;

/// Runs this process's command line, and reports a failure on standard error.
pub fn main() -> ExitCode {
    let Err(error) = cli::execute(std::env::args_os().collect()) else { return ExitCode::SUCCESS };
    if !error.message.is_empty() {
        cli::note(&error.message);
    }
    ExitCode::from(error.status)
}

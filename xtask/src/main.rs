//! `cargo xtask`: installs ringmesh.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use xtask::Profile;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Installs and checks ringmesh")]
enum Task {
    /// Build the command and the C libraries, and put them with their headers in a folder
    Install {
        /// The folder that gets bin/, include/ and lib/. It can be moved afterwards
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
        /// Build without optimisation
        #[arg(long)]
        debug: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Install { prefix, debug } => {
            xtask::install(&prefix, if debug { Profile::Debug } else { Profile::Release })
                .map(|()| eprintln!("Installed in {0}. Add {0}/bin to PATH.", prefix.display()))
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error}");
            ExitCode::FAILURE
        }
    }
}

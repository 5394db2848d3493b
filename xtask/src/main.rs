//! `cargo xtask`: installs and checks ringmesh.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use xtask::{Platform, Profile};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Installs and checks ringmesh")]
enum Task {
    /// Build the command and the C libraries, and put them with their headers in a folder
    Install {
        /// The folder that gets bin/, include/, lib/ and share/man/. It can be moved afterwards
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
        /// Build without optimisation
        #[arg(long)]
        debug: bool,
    },
    /// Build a wheel of the same and the Python package, for every Python 3 on Linux with glibc 2.28 or later
    Wheel {
        /// The folder that gets the wheel
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Build for this machine's glibc instead, and download no linker
        #[arg(long)]
        native: bool,
        /// Build without optimisation
        #[arg(long)]
        debug: bool,
    },
    /// Kill or delay random ranks of random jobs, and judge how the jobs end
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let profile = |debug| if debug { Profile::Debug } else { Profile::Release };
    let outcome = match Task::parse() {
        Task::Install { prefix, debug } => xtask::install(&prefix, profile(debug))
            .map(|()| eprintln!("Installed in {0}. Add {0}/bin to PATH.", prefix.display())),
        Task::Wheel { out, native, debug } => {
            xtask::wheel(&out, if native { Platform::Native } else { Platform::Manylinux }, profile(debug))
        }
        Task::Chaos { arguments } => xtask::chaos(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error}");
            ExitCode::FAILURE
        }
    }
}

//! Makes the man pages from the same definitions as `--help`.

use std::fs;
use std::path::Path;

use clap::CommandFactory;
use clap_mangen::Man;

use super::{Command, JobOptions};
use crate::Result;
use crate::error::Context;

/// Writes `ringmesh.1`, a page for each subcommand, and `mpiexec.1` into `folder`.
pub(super) fn write(folder: &Path) -> Result<()> {
    let failure = || format!("cannot write the man pages to {}", folder.display());
    clap_mangen::generate_to(Command::command(), folder).context(failure())?;

    // The generated synopsis would lack the program, which is not one of clap's arguments.
    let page = Man::new(JobOptions::command("mpiexec")).source(format!("ringmesh {}", ringmesh_bootstrap::VERSION));
    let mut text = Vec::new();
    page.render_title(&mut text).and_then(|()| page.render_name_section(&mut text)).context(failure())?;
    let usage = JobOptions::command("mpiexec").render_usage().to_string();
    text.extend(format!(".SH SYNOPSIS\n{}\n", usage.trim_start_matches("Usage: ").replace('-', "\\-")).bytes());
    page.render_options_section(&mut text).and_then(|()| fs::write(folder.join("mpiexec.1"), text)).context(failure())
}

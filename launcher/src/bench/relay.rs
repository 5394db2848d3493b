//! Runs a sweep as a job, and listens to rank 0.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::thread;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::dup2_stdout;

use super::{Event, Sweep};
use crate::error::Context;
use crate::{Error, JobOptions, Result, launch_self};

/// Follows the job's output. Other threads of the launcher may still hold the pipe then, so its end cannot serve.
const END: &str = "\0";

/// Calls `show` with each event as it comes, and with the real standard output, which the job's is kept from.
pub(crate) fn relay(
    options: &JobOptions,
    default_ranks: u32,
    sweep: &Sweep,
    mut show: impl FnMut(Event, &mut File) -> io::Result<()> + Send,
) -> Result<()> {
    let options = JobOptions { label: false, output: None, ..options.clone() };
    let sweep = serde_json::to_string(sweep).map_err(Error::new)?;
    let cannot = "cannot listen to the ranks";
    let real_output = io::stdout().as_fd().try_clone_to_owned().context(cannot)?;
    let mut out = File::from(real_output.try_clone().context(cannot)?);
    let (reader, mut writer) = io::pipe().context(cannot)?;
    // If this fails, the pipe closes, and the job ends as any does whose output is closed.
    let listen = move || -> io::Result<()> {
        for line in BufReader::new(reader).lines() {
            match line? {
                line if line.ends_with(END) => break,
                line => match serde_json::from_str(&line) {
                    Ok(event) => show(event, &mut out)?,
                    Err(_) => writeln!(out, "{line}")?,
                },
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        // The listener inherits this mask, so that signals go to the launcher's thread.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).context(cannot)?;
        let listener = thread::Builder::new().spawn_scoped(scope, listen);
        let redirected = mask.thread_set_mask().and_then(|()| dup2_stdout(&writer)).context(cannot);
        let outcome = redirected.and_then(|()| launch_self(&options, default_ranks, &["bench", "--as-rank", &sweep]));
        let _ = writeln!(writer, "{END}");
        dup2_stdout(&real_output).context(cannot)?;
        let shown = listener.context(cannot)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        crate::cli::printed(shown).and(outcome)
    })
}

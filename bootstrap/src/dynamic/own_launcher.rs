//! Spawning from a process that our launcher did not start: it starts one, for that world alone.
//!
//! The launcher's standard input is a socket. It reads one [`Ask::Spawn`] there and answers it, and it ends its ranks
//! if the socket closes without an [`Ask::Confirm`].

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use socket2::{Domain, Socket, Type};

use super::{Answer, Ask, SpawnRequest, port};
use crate::control::{FromRank, Up};
use crate::join::Wire;
use crate::{Error, Result, VERSION};

/// The first argument of such a launcher. The second is the caller's version.
pub const OWN_LAUNCHER_COMMAND: &str = "launch-for-parent";

/// A launcher that this process started. Dropping it ends its ranks.
#[derive(Debug)]
pub struct OwnLauncher {
    process: Child,
    wire: Wire,
}

impl OwnLauncher {
    /// Starts the `ringmesh` command, and waits for its answer to `request`.
    pub fn start(request: SpawnRequest, is_wanted: &dyn Fn() -> bool) -> Result<(OwnLauncher, Answer)> {
        let program = &ringmesh_command();
        let start = || {
            let (ours, theirs) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
            ours.set_nonblocking(true)?;
            let process =
                Command::new(program).args([OWN_LAUNCHER_COMMAND, VERSION]).stdin(OwnedFd::from(theirs)).spawn()?;
            Ok(OwnLauncher { process, wire: Wire::new(ours) })
        };
        let failed = |error| Error::io(format_args!("cannot spawn through the launcher {}", program.display()), &error);
        let mut launcher = start().map_err(failed)?;
        let answer = port::ask(&mut launcher.wire, Ask::Spawn(request), is_wanted).map_err(failed)?;
        Ok((launcher, answer))
    }

    /// Whether it has ended, and so have its ranks.
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    /// Lets its ranks run to their end, and waits for that, as the shell would wait for a launcher.
    pub fn finish(mut self) {
        let _ = self.wire.send(&FromRank::Up(Up::Ask(0, Ask::Confirm)));
        let _ = self.process.wait();
    }
}

/// The `ringmesh` that was installed or built with the file that holds this code, or else the one in `PATH`.
fn ringmesh_command() -> PathBuf {
    let (address, maps) = (ringmesh_command as *const () as usize, std::fs::read_to_string("/proc/self/maps"));
    let holds_this_code = |line: &&str| {
        let mut ends = line.split([' ', '-']).map(|hex| usize::from_str_radix(hex, 16).unwrap_or(0));
        (ends.next().unwrap_or(0)..ends.next().unwrap_or(0)).contains(&address)
    };
    let line = maps.as_deref().unwrap_or_default().lines().find(holds_this_code);
    let folder = line.and_then(|line| Path::new(&line[line.find('/')?..]).parent());
    let mut beside =
        folder.into_iter().flat_map(|folder| ["../bin/ringmesh", "ringmesh"].map(|name| folder.join(name)));
    beside.find(|path| path.is_file()).unwrap_or_else(|| "ringmesh".into())
}

//! The commands that start an agent: directly, through the user's remote shell, or through a scheduler.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::{cell::OnceCell, env};

use nix::sys::signal::Signal;

use super::{Access, Target, TreeSettings, callback};
use crate::environment::describes_login;
use crate::error::Context;
use crate::link::{Environment, IDENTITY, Link};
use crate::system::{ChildSetup, OpenFiles, own_program, set_nonblocking};
use crate::{Error, Result};

/// What the remote script prints, before the host's system and processor, when it finds no fitting agent.
pub(super) const AGENT_WANTED: &str = "@ringmesh-agent-wanted";

/// A process whose standard streams lead to an agent.
pub(super) struct Started {
    pub process: Child,
    pub link: Link,
    /// What `ssh` or `srun`, and the remote shell, write to standard error.
    pub error_pipe: Option<File>,
}

pub(super) struct Starter {
    remote_shell: Vec<String>,
    tool_path: Option<PathBuf>,
    /// In an agent: the launcher's, in which the user's remote shell and the scheduler's commands are known to work.
    environment: Option<Environment>,
    setup: ChildSetup,
    own_bytes: OnceCell<Rc<Vec<u8>>>,
}

impl Starter {
    pub(super) fn new(settings: &TreeSettings, open_files: Option<OpenFiles>) -> Starter {
        let mut remote_shell = settings.remote_shell.clone();
        if settings.is_of_relay() && Path::new(&remote_shell[0]).ends_with("ssh") {
            // No user is there to answer a prompt, and a shared master would be killed with this job.
            remote_shell.extend(["-oBatchMode=yes", "-oControlMaster=no"].map(str::to_owned));
        }
        Starter {
            remote_shell,
            tool_path: settings.tool_path.clone(),
            environment: settings.launcher_environment.clone(),
            setup: ChildSetup { open_files, ..ChildSetup::default() },
            own_bytes: OnceCell::new(),
        }
    }

    /// The name of the program that reaches a host, for messages.
    pub(super) fn program(&self, access: Access) -> &str {
        match access {
            Access::Local => "the agent",
            Access::RemoteShell => &self.remote_shell[0],
            Access::Scheduler(tool) => tool.name(),
        }
    }

    pub(super) fn start(&self, &Target { ref name, access, .. }: &Target) -> Result<Started> {
        let environment = self.environment.iter().flatten().cloned();
        let started = match access {
            Access::Local => self.start_local(),
            Access::RemoteShell => {
                let mut command = Command::new(&self.remote_shell[0]);
                command.envs(environment.filter(|(name, _)| !describes_login(name)));
                command.args(&self.remote_shell[1..]).arg(name);
                // With its parent gone it has no purpose, and on a dead network it would never notice.
                self.start_remote(command, ChildSetup { parent_death: Some(Signal::SIGTERM), ..self.setup })
            }
            Access::Scheduler(tool) => {
                let program = self.tool_path.as_deref().unwrap_or(Path::new(tool.name()));
                let mut command =
                    if tool.connects_streams() { Command::new(program) } else { callback::command(program) };
                if self.environment.is_some() {
                    command.env_clear().envs(environment);
                }
                tool.prepare(&mut command, name);
                // It has handlers of its own for the terminal's keys, so it must not see them.
                command.process_group(0);
                self.start_remote(command, self.setup)
            }
        };
        started.map_err(|error| Error::cannot_run(self.program(access), format_args!(" for {name}"), error))
    }

    /// The link is the agent's standard output, both ways, so that rank 0 can inherit our standard input.
    fn start_local(&self) -> io::Result<Started> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(own_program());
        command.arg0("ringmesh").args(["agent", "local"]).stdout(OwnedFd::from(theirs));
        // With nothing to set up the standard library can use `posix_spawn`, which is quicker than `fork`.
        let process =
            if self.setup.open_files.is_none() { command.spawn()? } else { self.setup.spawn(&mut command)? };
        Ok(Started { process, link: Link::new(ours.try_clone()?.into(), ours.into())?, error_pipe: None })
    }

    /// The remote command is a bare `sh`, which reads our script: no login shell's quoting can get in the way.
    fn start_remote(&self, mut command: Command, setup: ChildSetup) -> io::Result<Started> {
        let ((reader, stdout), (stdin, writer), (error_pipe, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        set_nonblocking(&error_pipe)?;
        let mut link = Link::new(reader.into(), writer.into())?;
        link.send_bytes(Rc::new(script()?.into_bytes()));
        command.arg("/bin/sh").stdin(stdin).stdout(stdout).stderr(Stdio::from(stderr));
        // The agent must not take the user's own login for the connection that leads to it.
        command.env_remove(crate::link::SSH_CONNECTION);
        let process = ChildSetup { ignores_keys: true, ..setup }.spawn(&mut command)?;
        Ok(Started { process, link, error_pipe: Some(OwnedFd::from(error_pipe).into()) })
    }

    /// This very program, for a host whose script asked for it and named its `system`.
    pub(super) fn agent_for(&self, system: &str) -> Result<Rc<Vec<u8>>> {
        let ours = format!("Linux {}", env::consts::ARCH);
        if system != ours {
            return Err(Error::new(format!(
                "it lacks {IDENTITY}, and ours is built for {ours} and not {system}: install ringmesh there"
            )));
        }
        if let Some(bytes) = self.own_bytes.get() {
            return Ok(bytes.clone());
        }
        let bytes = fs::read(own_program()).context("cannot read the ringmesh program")?;
        Ok(self.own_bytes.get_or_init(|| Rc::new(bytes)).clone())
    }
}

/// Becomes an agent of our version: the one at our own path, one in `PATH`, or else one that we send.
///
/// The shell reads the whole of a compound command before it runs any of it, and we send nothing more until it asks,
/// so it cannot swallow what is meant for the agent.
fn script() -> io::Result<String> {
    let program = own_program();
    let size = fs::metadata(&program)?.len();
    let path = program.to_str().filter(|path| !path.starts_with("/proc/")).and_then(|path| shlex::try_quote(path).ok());
    let path = path.unwrap_or_default();
    Ok(format!(
        r#"{{
for ringmesh_agent in {path} ringmesh; do
    [ "$("$ringmesh_agent" agent identify 2>/dev/null </dev/null)" = '{IDENTITY}' ] &&
        exec "$ringmesh_agent" agent remote
done
for ringmesh_folder in "${{TMPDIR:-/tmp}}" /tmp /dev/shm "$HOME"; do
    ringmesh_agent=$(mktemp "$ringmesh_folder/ringmesh.XXXXXX" 2>/dev/null) || continue
    trap 'rm -f "$ringmesh_agent"' EXIT
    if chmod 700 "$ringmesh_agent" && [ -x "$ringmesh_agent" ]; then
        printf '\n%s\n' "{AGENT_WANTED} $(uname -sm)"
        head -c {size} >"$ringmesh_agent" && [ "$(wc -c <"$ringmesh_agent")" -eq {size} ] &&
            "$ringmesh_agent" agent identify >/dev/null </dev/null && exec "$ringmesh_agent" agent sent
        exit 1
    fi
    rm -f "$ringmesh_agent"
done
echo 'no temporary folder can hold a program: install ringmesh there' >&2
exit 1
}}
"#
    ))
}

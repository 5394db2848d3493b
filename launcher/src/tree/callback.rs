//! A remote shell made of a starter that connects no streams, as PBS's do not.
//!
//! The near end listens, and has the starter run the far end, which calls back and becomes a shell on that connection.
//! Its addresses and secret lie in a file that only the user can read, so the hosts must share a disk, and ringmesh.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use nix::sys::signal::Signal;
use ringmesh_bootstrap::handshake::Handshake;
use ringmesh_bootstrap::{Secret, Settings, net};
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::system::{ChildSetup, ENDING_SIGNALS, Signals, Watch, own_program};
use crate::{Error, Result};

/// The first argument of the near end, before the starter's command, and of the far end, before the file.
pub(crate) const NEAR_END: &str = "await-callback";
pub(crate) const FAR_END: &str = "call-back";

/// How long one address or one stranger may hold things up.
const ATTEMPT_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Invitation {
    addresses: Vec<SocketAddr>,
    secret: Secret,
}

/// The near end. The starter's arguments and the remote command are still to be added.
pub(super) fn command(starter: &Path) -> Command {
    let mut command = Command::new(own_program());
    command.arg(NEAR_END).arg(starter);
    command
}

/// `words` are the starter, its arguments and the remote shell.
pub(crate) fn near_end(words: &[OsString]) -> Result<()> {
    let [starter, arguments @ .., shell] = words else {
        return Err(Error::usage("a callback is started by `ringmesh run`"));
    };
    let (listener, addresses) = net::listen(&Settings::from_environment()?, false)?;
    let invitation = Invitation { addresses, secret: Secret::random() };
    let signals = Signals::take(&ENDING_SIGNALS)?;
    let mut folders = env::current_dir().into_iter().chain(env::var_os("HOME").map(PathBuf::from));
    let file =
        folders.find_map(|folder| tempfile::Builder::new().prefix(".ringmesh-callback.").tempfile_in(folder).ok());
    let file =
        file.ok_or_else(|| Error::new("cannot write a file here or in the home folder: pass --remote-shell ssh"))?;
    serde_json::to_writer(&file, &invitation)
        .map_err(io::Error::from)
        .and_then(|()| file.as_file().sync_all())
        .context("cannot write a file")?;

    let mut command = Command::new(starter);
    command.args(arguments).arg(own_program()).arg(FAR_END).arg(file.path()).arg(shell);
    let setup = ChildSetup { parent_death: Some(Signal::SIGTERM), ..ChildSetup::default() };
    let started = setup.spawn(command.stdin(Stdio::null()).stdout(io::stderr()));
    let mut process = started.map_err(|error| Error::cannot_run(starter, "", error))?;
    let stream = await_call(&listener, &invitation.secret, &signals, &mut process)?;
    drop((file, listener, signals));
    relay(stream).context("the connection broke")?;
    process.wait().map(drop).context("cannot wait for the starter")
}

fn await_call(listener: &TcpListener, secret: &Secret, signals: &Signals, starter: &mut Child) -> Result<TcpStream> {
    loop {
        let mut watch = Watch::new();
        watch.readable(listener, ());
        watch.readable(signals, ());
        watch.wait()?;
        if let Ok(stream) = listener.accept().and_then(|(stream, _)| prove(stream, Handshake::accept(secret, 0))) {
            return Ok(stream);
        }
        if signals.next().is_some_and(|received| received.signal != Signal::SIGCHLD) {
            return Err(Error::new(""));
        }
        if let Ok(Some(status)) = starter.try_wait() {
            return Err(Error::new(format!(
                "the host did not call back ({status}); it needs ringmesh and this folder at the same paths"
            )));
        }
    }
}

fn relay(stream: TcpStream) -> io::Result<()> {
    let mut outward = stream.try_clone()?;
    thread::Builder::new()
        .spawn(move || io::copy(&mut io::stdin(), &mut outward).and(outward.shutdown(Shutdown::Write)))?;
    let (mut buffer, mut stdout) = (vec![0; 64 << 10], io::stdout());
    while let count @ 1.. = (&stream).read(&mut buffer)? {
        stdout.write_all(&buffer[..count]).and_then(|()| stdout.flush())?;
    }
    Ok(())
}

/// Returns only if it fails.
pub(crate) fn far_end(file: &Path, shell: &OsString) -> Result<()> {
    let invitation = fs::read(file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    let Invitation { addresses, secret } = invitation.context(format_args!("cannot read {}", file.display()))?;
    let call = |address: &SocketAddr| {
        prove(TcpStream::connect_timeout(address, ATTEMPT_TIME)?, Handshake::dial(&secret, 1, 0))
    };
    let stream = net::worth_dialing(&addresses, false).iter().find_map(|address| call(address).ok());
    let stream = OwnedFd::from(stream.ok_or_else(|| Error::new("cannot reach the launcher's host"))?);
    let input = stream.try_clone().context("cannot use the connection")?;
    Err(Error::cannot_run(shell, "", Command::new(shell).stdin(input).stdout(stream).exec()))
}

fn prove(mut stream: TcpStream, mut handshake: Handshake) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(ATTEMPT_TIME))?;
    loop {
        stream.write_all(&handshake.take_output())?;
        let mut bytes = vec![0; handshake.wants()];
        if bytes.is_empty() {
            return stream.set_read_timeout(None).map(|()| stream);
        }
        stream.read_exact(&mut bytes)?;
        handshake.feed(&bytes).map_err(io::Error::other)?;
    }
}

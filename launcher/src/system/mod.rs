//! What the launcher and the agent need from the operating system. All `unsafe` code of the crate is in here.

mod child;
mod poller;
mod signals;
mod watch;

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

pub(crate) use child::{ChildSetup, OpenFiles, cpu_set, exit_of, fork, next_child_change};
pub(crate) use poller::Poller;
pub(crate) use signals::{ENDING_SIGNALS, FORWARDED_SIGNALS, Signals, die_of};
pub(crate) use watch::Watch;

/// Only for descriptors that no other process shares.
pub(crate) fn set_nonblocking(descriptor: impl AsFd) -> nix::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(&descriptor, FcntlArg::F_GETFL)?);
    fcntl(descriptor, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK)).map(drop)
}

/// Takes the first free descriptor from `least` on, so that nothing else gets its number.
pub(crate) fn reserve_descriptor(least: RawFd) -> io::Result<OwnedFd> {
    let number = fcntl(std::fs::File::open("/dev/null")?, FcntlArg::F_DUPFD_CLOEXEC(least))?;
    // SAFETY: the call has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

/// Whether a nonblocking call should simply be made again later.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Appends what a nonblocking source has now, up to `limit` bytes. False once it has ended, which a terminal does with an error.
pub(crate) fn read_available(source: impl Read, limit: usize, bytes: &mut Vec<u8>) -> bool {
    match source.take(limit as u64).read_to_end(bytes) {
        Ok(count) => count == limit,
        Err(error) => is_transient(&error),
    }
}

/// The rows and columns of a terminal; nothing for any other file.
pub(crate) fn terminal_size(descriptor: impl AsFd) -> Option<(u16, u16)> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`, and the descriptor is borrowed for the call.
    let status = unsafe { libc::ioctl(descriptor.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
    (status == 0).then_some((size.ws_row, size.ws_col))
}

/// The local time, as `Tue Dec 29 03:29:23 2026`.
pub(crate) fn local_time() -> String {
    let mut text = [0u8; 64];
    // SAFETY: all zeroes is a valid `tm`, and each call writes only to what it is given, within the stated size.
    let length = unsafe {
        let mut parts: libc::tm = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%a %b %e %T %Y".as_ptr(), &parts)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}

/// A path to the running program that works even if its file has since been removed or replaced.
pub(crate) fn own_program() -> std::path::PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// A nonblocking listener on an abstract socket, which leaves no file. Its name is `prefix` and a random part.
pub(crate) fn listen_abstract(prefix: &str) -> io::Result<(UnixListener, String)> {
    let name = format!("{prefix}{:016x}", getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    listener.set_nonblocking(true)?;
    Ok((listener, name))
}

/// The next connection from our own user, nonblocking. Anyone else's is dropped.
pub(crate) fn accept_own_user(listener: &UnixListener) -> io::Result<Option<UnixStream>> {
    match listener.accept() {
        Ok((stream, _)) if ringmesh_bootstrap::net::same_user(&stream) => {
            stream.set_nonblocking(true).map(|()| Some(stream))
        }
        Err(error) if !is_transient(&error) && error.kind() != io::ErrorKind::ConnectionAborted => Err(error),
        _ => Ok(None),
    }
}

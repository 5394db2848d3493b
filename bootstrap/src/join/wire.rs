//! A rank's end of a control connection. No call raises SIGPIPE, and all survive interruptions.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc::MSG_NOSIGNAL;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::Socket;

use crate::Timer;
use crate::control::{Decoder, FromRank, ToRank, encode};
use crate::fork::NotInChildren;
use crate::net::read_some;

/// A nonblocking socket and the message that is arriving on it.
#[derive(Debug)]
pub(crate) struct Wire {
    pub outlet: Outlet,
    pub decoder: Decoder,
}

#[derive(Debug)]
pub(crate) struct Outlet {
    _not_in_children: NotInChildren,
    socket: Socket,
    opened_by: u32,
}

impl Wire {
    pub fn new(socket: Socket) -> Wire {
        Wire {
            outlet: Outlet { _not_in_children: NotInChildren::new(&socket), socket, opened_by: std::process::id() },
            decoder: Decoder::default(),
        }
    }

    pub fn send(&self, message: &FromRank) -> io::Result<()> {
        self.outlet.write(&encode(message))
    }

    /// The next message, or `None` after `limit`.
    pub fn receive(&mut self, limit: Option<Duration>) -> io::Result<Option<ToRank>> {
        self.outlet.receive(&mut self.decoder, limit)
    }
}

impl Outlet {
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        write_all(&self.socket, bytes)
    }

    /// Reads what is there, up to the length of `buffer`. The end of the stream is an error.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        read_some(&self.socket, buffer)
    }

    /// Never reads beyond the message, so that the socket stays readable while any message is left.
    pub fn try_receive(&self, decoder: &mut Decoder) -> io::Result<Option<ToRank>> {
        let mut buffer = [0; 4096];
        loop {
            if let Some(message) = decoder.pop().map_err(io::Error::other)? {
                return Ok(Some(message));
            }
            let wanted = decoder.wants().min(buffer.len());
            let Some(length) = self.read(&mut buffer[..wanted])? else { return Ok(None) };
            decoder.push(&buffer[..length]);
        }
    }

    pub fn receive(&self, decoder: &mut Decoder, limit: Option<Duration>) -> io::Result<Option<ToRank>> {
        let mut timer = limit.map(|limit| Timer::start(Instant::now(), limit));
        loop {
            let message = self.try_receive(decoder)?;
            if message.is_some() || !wait(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], timer.as_mut())? {
                return Ok(message);
            }
        }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }
}

impl AsFd for Outlet {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Outlet {
    /// A forked child's copy of the descriptor must neither keep the connection open nor end it.
    fn drop(&mut self) {
        if self.opened_by == std::process::id() {
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }
}

pub(crate) fn write_all(socket: &Socket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match socket.send_with_flags(bytes, MSG_NOSIGNAL) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                wait(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)], None)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Sleeps until one of `sockets` is ready, or returns false when the timer expires.
pub(crate) fn wait(sockets: &mut [PollFd<'_>], mut timer: Option<&mut Timer>) -> io::Result<bool> {
    loop {
        let timeout = timer.as_ref().map_or(PollTimeout::NONE, |timer| {
            let milliseconds = timer.deadline().saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
            PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
        });
        let ready = poll(sockets, timeout);
        let expired = timer.as_mut().is_some_and(|timer| timer.expired(Instant::now()));
        match ready {
            Ok(1..) => return Ok(true),
            Ok(_) if expired => return Ok(false),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

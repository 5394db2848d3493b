//! The exchange of introductions over a socket that the program has connected.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, recv};
use socket2::Socket;

use super::{CANCEL_CHECK, Introduction, given_up};
use crate::control::{Decoder, encode};
use crate::join::wire;
use crate::{Error, Result};

/// Both ends call this. It reads no byte beyond the other's introduction, and leaves the socket's flags as they are.
pub fn exchange_over(socket: OwnedFd, ours: &Introduction, is_wanted: &dyn Fn() -> bool) -> Result<Introduction> {
    let socket = Socket::from(socket);
    let failed = |error| Error::io("cannot meet the process at the other end of the socket", &error);
    wire::write_all(&socket, &encode(ours)).map_err(failed)?;
    let (mut decoder, mut buffer) = (Decoder::default(), [0; 4096]);
    while is_wanted() {
        if let Some(theirs) = decoder.pop()? {
            return Ok(theirs);
        }
        let readable = &mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
        wire::wait(readable, Some(&mut crate::Timer::start(Instant::now(), CANCEL_CHECK))).map_err(failed)?;
        let wanted = decoder.wants().min(buffer.len());
        match recv(socket.as_raw_fd(), &mut buffer[..wanted], MsgFlags::MSG_DONTWAIT).map_err(io::Error::from) {
            Ok(0) => return Err(failed(ErrorKind::UnexpectedEof.into())),
            Ok(length) => decoder.push(&buffer[..length]),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(failed(error)),
        }
    }
    Err(given_up())
}

//! Socket calls that retry when interrupted and never raise SIGPIPE.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use socket2::Socket;

#[inline]
fn uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub fn send(socket: &Socket, bytes: &[u8]) -> io::Result<usize> {
    uninterrupted(|| socket.send_with_flags(bytes, libc::MSG_NOSIGNAL))
}

pub fn send_vectored(socket: &Socket, runs: &[IoSlice]) -> io::Result<usize> {
    let runs = &runs[..runs.len().min(libc::UIO_MAXIOV as usize)];
    uninterrupted(|| socket.send_vectored_with_flags(runs, libc::MSG_NOSIGNAL))
}

pub fn receive(mut socket: &Socket, room: &mut [u8]) -> io::Result<usize> {
    uninterrupted(|| io::Read::read(&mut socket, room))
}

pub fn receive_uninit(socket: &Socket, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    uninterrupted(|| socket.recv(room))
}

/// Bytes that the kernel holds because the peer has not acknowledged them.
pub fn unacknowledged(socket: &Socket) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: TIOCOUTQ writes one int through the pointer, and leaves it at 0 on failure.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
    count as usize
}

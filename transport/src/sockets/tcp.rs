//! A TCP socket as a byte stream. Its calls retry when interrupted, and never raise SIGPIPE.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use socket2::Socket;

use crate::stream::ByteStream;

#[inline]
fn uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

impl ByteStream for Socket {
    #[inline]
    fn send(&mut self, runs: &[IoSlice]) -> io::Result<usize> {
        uninterrupted(|| match runs {
            [bytes] => self.send_with_flags(bytes, libc::MSG_NOSIGNAL),
            _ => self.send_vectored_with_flags(&runs[..runs.len().min(libc::UIO_MAXIOV as usize)], libc::MSG_NOSIGNAL),
        })
    }

    #[inline]
    fn receive(&mut self, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
        uninterrupted(|| self.recv(room))
    }

    fn unacknowledged(&self) -> usize {
        let mut count: libc::c_int = 0;
        // SAFETY: TIOCOUTQ writes one int through the pointer, and leaves it at 0 on failure.
        unsafe { libc::ioctl(self.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
        count as usize
    }
}

//! A TCP socket as a byte stream. Its calls retry when interrupted, and never raise SIGPIPE.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};

use crate::stream::ByteStream;

/// Longer than any round trip.
const ANSWER_TIME: Duration = Duration::from_secs(1);
/// TCP's pauses between retransmissions grow no further.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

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

    /// The pauses between retransmissions double, so the latest is as long as all before it. An outage is proved to
    /// have lasted only up to the latest retransmission, and only once that has had time to be answered.
    fn is_silent(&self, limit: Duration) -> bool {
        // SAFETY: all zeros are a valid `tcp_info`, and the kernel writes no more than `len` bytes of it.
        let info = unsafe {
            let (mut info, mut len) = (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as u32);
            libc::getsockopt(self.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &raw mut len);
            info
        };
        let milliseconds = |count: u32| Duration::from_millis(count.into());
        info.tcpi_retransmits > 0
            && Duration::from_micros(info.tcpi_rto.into()) >= (limit + ANSWER_TIME).min(LONGEST_PAUSE)
            && milliseconds(info.tcpi_last_ack_recv) >= limit
            && milliseconds(info.tcpi_last_data_sent) >= ANSWER_TIME
    }
}

/// Makes an idle connection fail once its probes have had no answer for more than `host_timeout`. The kernel of a peer
/// that is stopped still answers them.
pub(super) fn keep_alive(socket: &Socket, host_timeout: Duration) -> io::Result<()> {
    // The kernel takes whole seconds, up to 32,767.
    let seconds = |part: u64| (host_timeout.as_secs() / part).clamp(1, 32_767);
    let probes = (host_timeout.as_secs().div_ceil(seconds(15)) + 2).min(127) as u32;
    let [idle, interval] = [3, 15].map(|part| Duration::from_secs(seconds(part)));
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(probes))
}

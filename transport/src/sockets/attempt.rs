//! One connection, from its first byte until it becomes a link or is dropped.
//!
//! The dialer proves the acceptor's secret. It then sends the id of its own job, which on a local socket carries the
//! rings and its pool. The acceptor answers with a byte of verdict, which carries its own pool.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::errno::Errno;
use ringmesh_bootstrap::Timer;
use ringmesh_bootstrap::handshake::Handshake;
use socket2::Socket;

use crate::descriptors;
use crate::shm::Segment;

/// The id of the dialer's job, and the descriptors that came with it.
pub(super) type Introduction = (u64, Vec<OwnedFd>);

pub(super) struct Attempt {
    pub socket: Socket,
    pub local: bool,
    /// The peer that was dialed and the address, or `None` for a connection that came in.
    pub dialed: Option<(u32, String)>,
    /// Orders attempts by age.
    pub serial: u64,
    /// The rings that this dialer has offered.
    pub rings: Option<Segment>,
    pub offered: bool,
    /// Runs once its descriptors have been refused.
    pub deferred: Option<Timer>,
    /// What a dialer has sent. It waits here while the address book lacks that peer.
    pub introduction: Option<Introduction>,
    pub handshake: Handshake,
    pub output: Vec<u8>,
}

impl Attempt {
    /// Takes the handshake as far as it goes, and returns the peer's number once it is proven. Never reads past its end.
    pub fn prove(&mut self) -> io::Result<u32> {
        loop {
            self.output.extend(self.handshake.take_output());
            while !self.output.is_empty() {
                let sent = self.socket.send_with_flags(&self.output, libc::MSG_NOSIGNAL)?;
                self.output.drain(..sent);
            }
            if let Some(peer) = self.handshake.peer() {
                return Ok(peer);
            }
            let mut bytes = vec![0; self.handshake.wants()];
            match (&self.socket).read(&mut bytes)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                len => self.handshake.feed(&bytes[..len]).map_err(|error| {
                    // A peer of another version gets our greeting, so that it can name both.
                    let _ = self.socket.send_with_flags(&self.handshake.take_output(), libc::MSG_NOSIGNAL);
                    io::Error::other(error.to_string())
                })?,
            }
        }
    }

    pub fn send_with_files(&self, bytes: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
        descriptors::send(&self.socket, bytes, files)
    }

    /// A message this short is never cut in two.
    pub fn receive_with_files<const N: usize>(&self) -> io::Result<([u8; N], Vec<OwnedFd>)> {
        let mut bytes = [0; N];
        match descriptors::receive(&self.socket, &mut bytes)? {
            (len, _) if len < N => Err(ErrorKind::UnexpectedEof.into()),
            (_, files) => Ok((bytes, files.ok_or(Errno::EMFILE)?)),
        }
    }
}

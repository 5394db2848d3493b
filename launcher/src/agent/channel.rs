//! The agent's end of a rank's control channel.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use ringmesh_bootstrap::control::{Decoder, FromRank};

use crate::link::Outbox;
use crate::system::{Watch, read_available};

pub(super) struct Channel {
    stream: UnixStream,
    decoder: Decoder,
    outbox: Outbox,
    open: bool,
}

impl Channel {
    pub(super) fn new(stream: UnixStream) -> Channel {
        Channel { stream, decoder: Decoder::default(), outbox: Outbox::default(), open: true }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open
    }

    /// The process that connected.
    pub(super) fn process(&self) -> Option<Pid> {
        getsockopt(&self.stream, PeerCredentials).ok().map(|peer| Pid::from_raw(peer.pid()))
    }

    pub(super) fn watch_unsent<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        self.outbox.watch(&self.stream, watch, event);
    }

    pub(super) fn send(&mut self, encoded: Rc<Vec<u8>>) {
        self.outbox.push(encoded);
        self.flush();
    }

    /// Returns how many bytes are still unsent.
    pub(super) fn flush(&mut self) -> usize {
        self.outbox.flush(&self.stream);
        self.outbox.backlog()
    }

    /// The messages that have arrived. A malformed one closes the channel.
    pub(super) fn receive(&mut self) -> Vec<FromRank> {
        let mut bytes = Vec::new();
        // More than a socket holds, so one call reads all that a dead rank sent.
        self.open = read_available(&self.stream, 4 << 20, &mut bytes);
        self.decoder.push(&bytes);
        let mut messages = Vec::new();
        while let Ok(Some(message)) = self.decoder.pop().inspect_err(|_| self.open = false) {
            messages.push(message);
        }
        messages
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

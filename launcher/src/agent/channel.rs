//! The agent's end of a rank's control channel.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use ringmesh_bootstrap::control::{Decoder, FromRank};

use crate::link::Outbox;
use crate::system::{Watch, is_transient};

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

    /// The process that connected. Behind a wrapper script, that is not the one that we started.
    pub(super) fn process(&self) -> Option<Pid> {
        getsockopt(&self.stream, PeerCredentials).ok().map(|peer| Pid::from_raw(peer.pid()))
    }

    pub(super) fn watch<'a, Event: Copy>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        watch.readable(&self.stream, event);
        self.outbox.watch(&self.stream, watch, event);
    }

    pub(super) fn send(&mut self, encoded: Rc<Vec<u8>>) {
        self.outbox.push(encoded);
        self.outbox.flush(&self.stream);
    }

    /// Goes on sending, and returns the messages that have arrived. A malformed one closes the channel.
    pub(super) fn exchange(&mut self) -> Vec<FromRank> {
        self.outbox.flush(&self.stream);
        // More than a socket holds, so one call reads all that a dead rank sent.
        let (limit, mut bytes) = (4 << 20, Vec::new());
        self.open = match (&self.stream).take(limit).read_to_end(&mut bytes) {
            Ok(count) => count as u64 == limit,
            Err(error) => is_transient(&error),
        };
        self.decoder.push(&bytes);
        let mut messages = Vec::new();
        while let Ok(Some(message)) = self.decoder.pop().inspect_err(|_| self.open = false) {
            messages.push(message);
        }
        messages
    }
}

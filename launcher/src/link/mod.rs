//! The connection between an agent and its parent, which is the launcher or another agent.
//!
//! It is a socket pair on the launcher's own host, and the standard input and output of `ssh` or `srun` elsewhere.
//! The agent's greeting line comes first, and then frames.

mod frame;
mod heartbeat;
mod host_probe;
mod messages;
mod outbox;
mod world;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::rc::Rc;

pub(crate) use frame::{EVERY_NODE, Frame, NEIGHBOUR, NodeId};
pub(crate) use heartbeat::Heartbeat;
pub(crate) use host_probe::{SSH_CONNECTION, ssh_addresses};
pub(crate) use messages::*;
pub(crate) use outbox::Outbox;
pub(crate) use world::*;

use crate::system::{Watch, is_transient, set_nonblocking};

/// A launcher works only with an agent that says the same. Raise the number whenever a message changes.
pub(crate) const IDENTITY: &str = concat!("ringmesh ", env!("CARGO_PKG_VERSION"), " link 2");
/// The agent's first line. Whatever a remote shell printed before it is skipped.
pub(crate) const GREETING: &str = "@ringmesh-agent-ready";

const READ_SIZE: usize = 64 << 10;

/// One end of a link. It never blocks.
pub(crate) struct Link {
    input: File,
    /// Grows only by what has really arrived, whatever a frame claims.
    received: Vec<u8>,
    consumed: usize,
    output: File,
    outbox: Outbox,
}

impl Link {
    pub(crate) fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Link> {
        set_nonblocking(&input)?;
        set_nonblocking(&output)?;
        Ok(Link {
            input: input.into(),
            received: Vec::new(),
            consumed: 0,
            output: output.into(),
            outbox: Outbox::default(),
        })
    }

    pub(crate) fn send(&mut self, frame: &Frame) {
        self.outbox.push(frame.bytes());
    }

    /// Queues what comes before the greeting.
    pub(crate) fn send_bytes(&mut self, bytes: Rc<Vec<u8>>) {
        self.outbox.push(bytes);
    }

    pub(crate) fn flush(&mut self) {
        self.outbox.flush(&self.output);
    }

    pub(crate) fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    pub(crate) fn watch_input<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        watch.readable(&self.input, event);
    }

    pub(crate) fn watch_output<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        self.outbox.watch(&self.output, watch, event);
    }

    /// Reads some of what has arrived. False once the other end is gone.
    pub(crate) fn fill(&mut self) -> bool {
        self.received.drain(..self.consumed);
        self.consumed = 0;
        match (&self.input).take(READ_SIZE as u64).read_to_end(&mut self.received) {
            Ok(count) => count > 0,
            Err(error) => is_transient(&error),
        }
    }

    /// The next whole line, for the time before the greeting.
    pub(crate) fn next_line(&mut self) -> Option<String> {
        let rest = &self.received[self.consumed..];
        let end = rest.iter().position(|&byte| byte == b'\n')?;
        self.consumed += end + 1;
        Some(String::from_utf8_lossy(&rest[..end]).into_owned())
    }

    /// The next whole frame.
    pub(crate) fn next(&mut self) -> Option<Frame> {
        Frame::first_in(&self.received[self.consumed..]).inspect(|frame| self.consumed += frame.bytes().len())
    }
}

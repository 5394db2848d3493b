//! The connection between the launcher and the agent of one host.
//!
//! It is a socket pair on the launcher's own host, and the standard input and output of `ssh` or `srun` elsewhere.
//! After the agent's greeting line, each frame is two lengths, a message in JSON, and a payload of raw bytes.

mod heartbeat;
mod messages;
mod outbox;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use heartbeat::Heartbeat;
pub(crate) use messages::*;
pub(crate) use outbox::Outbox;

use crate::system::{Watch, is_transient, set_nonblocking};

/// A launcher works only with an agent that says the same. Raise the number whenever a message changes.
pub(crate) const IDENTITY: &str = concat!("ringmesh ", env!("CARGO_PKG_VERSION"), " link 1");
/// The agent's first line. Whatever a remote shell printed before it is skipped.
pub(crate) const GREETING: &str = "@ringmesh-agent-ready";

const PREFIX: usize = 8;
const READ_SIZE: usize = 64 << 10;

/// The bytes of one frame. They are shared, since the same frame often goes to every host.
pub(crate) fn frame(message: &impl Serialize, payload: &[u8]) -> Rc<Vec<u8>> {
    let mut bytes = Vec::with_capacity(PREFIX + 64 + payload.len());
    bytes.resize(PREFIX, 0);
    serde_json::to_writer(&mut bytes, message).expect("the link's messages are plain data");
    let length = (bytes.len() - PREFIX) as u32;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes[4..PREFIX].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    bytes.extend_from_slice(payload);
    Rc::new(bytes)
}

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

    pub(crate) fn send(&mut self, message: &impl Serialize, payload: &[u8]) {
        self.outbox.push(frame(message, payload));
    }

    /// Queues a ready-made frame, or what comes before the greeting.
    pub(crate) fn send_bytes(&mut self, bytes: Rc<Vec<u8>>) {
        self.outbox.push(bytes);
    }

    pub(crate) fn flush(&mut self) {
        self.outbox.flush(&self.output);
    }

    pub(crate) fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    pub(crate) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, readable: Event, writable: Event) {
        watch.readable(&self.input, readable);
        self.outbox.watch(&self.output, watch, writable);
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
    pub(crate) fn next<Message: DeserializeOwned>(&mut self) -> serde_json::Result<Option<(Message, Vec<u8>)>> {
        let Some((prefix, rest)) = self.received[self.consumed..].split_first_chunk::<PREFIX>() else {
            return Ok(None);
        };
        let [message, payload] = [0, 1].map(|index| u32::from_le_bytes(prefix.as_chunks().0[index]) as usize);
        let Some(body) = rest.get(..message + payload) else { return Ok(None) };
        self.consumed += PREFIX + body.len();
        Ok(Some((serde_json::from_slice(&body[..message])?, body[message..].to_vec())))
    }
}

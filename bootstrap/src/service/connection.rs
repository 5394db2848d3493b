//! One connection to the rendezvous service, from its handshake on.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use socket2::SockRef;

use super::SERVICE;
use crate::Secret;
use crate::control::{Decoder, FromRank};
use crate::fork::NotInChildren;
use crate::handshake::Handshake;

#[expect(clippy::large_enum_variant, reason = "nearly all values are messages")]
pub(crate) enum Incoming {
    /// The other end has proven the secret.
    Proven,
    Message(FromRank),
}

pub(crate) struct Connection {
    _not_in_children: NotInChildren,
    pub stream: TcpStream,
    pub opened: Instant,
    handshake: Handshake,
    decoder: Decoder,
    /// Shared, because a job's cards go to all its ranks.
    output: VecDeque<Arc<[u8]>>,
    written: usize,
}

impl Connection {
    pub fn new(stream: TcpStream, secret: &Secret) -> Connection {
        let (decoder, output) = Default::default();
        let handshake = Handshake::accept(secret, SERVICE);
        let _not_in_children = NotInChildren::new(&stream);
        Connection { _not_in_children, stream, opened: Instant::now(), handshake, decoder, output, written: 0 }
    }

    /// The rank that the other end has proven to be.
    pub fn rank(&self) -> Option<u32> {
        self.handshake.peer()
    }

    /// The next thing that has arrived. An unauthenticated peer gets no further than the handshake's few bytes.
    pub fn receive(&mut self) -> io::Result<Option<Incoming>> {
        let mut buffer = [0; 4096];
        while self.rank().is_none() {
            let Some(length) = self.read(&mut buffer[..self.handshake.wants()])? else { return Ok(None) };
            let fed = self.handshake.feed(&buffer[..length]);
            let output = self.handshake.take_output();
            self.queue(output.into());
            self.flush()?;
            fed.map_err(io::Error::other)?;
            if self.rank().is_some() {
                return Ok(Some(Incoming::Proven));
            }
        }
        loop {
            if let Some(message) = self.decoder.pop().map_err(io::Error::other)? {
                return Ok(Some(Incoming::Message(message)));
            }
            let Some(length) = self.read(&mut buffer)? else { return Ok(None) };
            self.decoder.push(&buffer[..length]);
        }
    }

    pub fn queue(&mut self, bytes: Arc<[u8]>) {
        if !bytes.is_empty() {
            self.output.push_back(bytes);
        }
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(bytes) = self.output.front() {
            match self.stream.write(&bytes[self.written..]) {
                Ok(length) if self.written + length < bytes.len() => self.written += length,
                Ok(_) => {
                    self.output.pop_front();
                    self.written = 0;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    self.output.clear();
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Makes the close a reset, which leaves no port in TIME_WAIT: thousands of short jobs would use them all up.
    /// Only for a peer that needs nothing more from us.
    pub fn reset_on_close(&self) {
        let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        crate::net::read_some(&SockRef::from(&self.stream), buffer)
    }
}

impl Drop for Connection {
    /// A forked child's copy of the descriptor would otherwise keep the connection open.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}

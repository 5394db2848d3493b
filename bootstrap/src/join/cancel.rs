//! Lets another thread end a join that waits for the other ranks.

use std::net::Shutdown;

use socket2::Socket;

use super::Ticket;
use crate::{Error, Result};

/// A second handle on a ticket's control connection.
#[derive(Debug)]
pub struct Canceller(Socket);

impl Ticket {
    /// `None` for a lone rank, whose join never waits.
    pub fn canceller(&self) -> Result<Option<Canceller>> {
        let socket = self.wire.as_ref().map(|wire| wire.outlet.socket().try_clone()).transpose();
        Ok(socket.map_err(|error| Error::io("cannot duplicate a socket", &error))?.map(Canceller))
    }
}

impl Canceller {
    /// Closes the connection, so that the join fails here and the coordinator sees this rank go.
    pub fn cancel(self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
